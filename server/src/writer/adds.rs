//! The one add, in two steps: set the bits, which alone can be refused, and then make them last.

use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{Error as FilterError, Placement};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::expiry::Expiry;
use super::filter_changes::FilterChanges;
use super::in_flight::{AddPermit, InFlight};
use crate::catalog::{Name, Uid};
use crate::error::{Error, Result};
use crate::replication::Replica;
use crate::store::{AddedBatch, FilterEntry, HashedKeys, Hashes, Keys, Store, Ticket};

/// For how long an add is repeated, if each try takes longer than its slot or its lease lasts.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Adder {
    store: Arc<Store>,
    durability: Durability,
    /// None for a `local` add, whose filter needs no lease.
    expiry: Option<Arc<Expiry>>,
}

/// Who must have an add's keys before it is acknowledged.
enum Durability {
    OwnDisk,
    /// The replica's own disk. The others are sent the keys, and not waited for.
    Local(Arc<Replica>),
    Majority {
        in_flight: Arc<InFlight>,
        /// Ends the waits before any bit is set.
        abandoned: CancellationToken,
    },
}

/// What an add came to.
pub(crate) struct AddOutcome {
    pub(crate) new: Vec<bool>,
    pub(crate) placement: Placement,
    pub(crate) rate_over_capacity: Option<f64>,
    /// The end of the keys' slot or of the filter's lease, if it has either.
    pub(crate) acknowledge_by: Option<Instant>,
    /// The filter is a part, and the first part holds its lease.
    pub(crate) is_leased_elsewhere: bool,
}

/// An add whose bits are set, and which must not be acknowledged yet.
pub(crate) struct UnconfirmedAdd {
    pub(crate) outcome: AddOutcome,
    pub(crate) ticket: Ticket,
    /// For the filter's own chain.
    hashes: Hashes,
    hashed: HashedKeys,
    permit: Option<AddPermit>,
}

impl AddOutcome {
    /// Keys that were `present` elsewhere before the add are not new. An empty list changes nothing.
    pub(crate) fn mark_seen(&mut self, present: &[bool]) {
        debug_assert!(
            present.is_empty() || present.len() == self.new.len(),
            "one flag for each key"
        );
        for (is_new, was_present) in self.new.iter_mut().zip(present) {
            *is_new &= !was_present;
        }
    }

    /// A window and an idle time count from the acknowledgement, so keys whose slot or lease has
    /// ended by now are added again. Which were new is still for the first add to say.
    pub(crate) async fn renew_if_late<F: Future<Output = Result<Self>>>(
        mut self,
        add_again: impl Fn() -> F,
    ) -> Result<Self> {
        let began = Instant::now();
        while self.acknowledge_by.is_some_and(|end| end <= Instant::now()) {
            if began.elapsed() > RENEWAL_TIMEOUT {
                let why = "storing the keys takes longer than a fifth of the filter's window, or \
                           than its idle time to live allows";
                return Err(Error::Interrupted(why.into()));
            }
            let renewed = add_again().await.map_err(Error::after_a_change)?;
            self = Self { new: self.new, ..renewed };
        }
        Ok(self)
    }
}

impl Adder {
    /// For a single server.
    pub(crate) fn alone(store: Arc<Store>, changes: &FilterChanges) -> Self {
        Self { store, durability: Durability::OwnDisk, expiry: Some(Arc::clone(&changes.expiry)) }
    }

    pub(crate) fn local(replica: Arc<Replica>) -> Self {
        let store = Arc::clone(&replica.me.store);
        Self { store, durability: Durability::Local(replica), expiry: None }
    }

    pub(super) fn at_majority(
        in_flight: Arc<InFlight>,
        changes: &FilterChanges,
        abandoned: CancellationToken,
    ) -> Self {
        let store = Arc::clone(&in_flight.tenure.store);
        let expiry = Some(Arc::clone(&changes.expiry));
        Self { store, durability: Durability::Majority { in_flight, abandoned }, expiry }
    }

    /// This decides which keys are new. After an error no bit has changed.
    pub(crate) async fn set_bits(
        &self,
        name: &Name,
        entry: &Arc<FilterEntry>,
        keys: Arc<dyn Keys>,
    ) -> Result<UnconfirmedAdd> {
        let (AddedBatch { added, ticket, hashes, hashed }, permit) = match &self.durability {
            Durability::OwnDisk | Durability::Local(_) => {
                (self.store.add_batch(entry, keys, None, || Ok(())).await?, None)
            }
            Durability::Majority { in_flight, abandoned } => {
                let (added, permit) = add_within_claim(in_flight, abandoned, entry, keys).await?;
                (added, Some(permit))
            }
        };
        if let Durability::Local(replica) = &self.durability {
            replica.writes.write_without_waiting(entry.uid, &hashes, &added.placement);
        }
        let time_left = entry.filter.replication().time_left_in(added.placement.slot);
        let slot_end = time_left.map(|left| Instant::now() + left);
        let lease_end = self.expiry.as_ref().and_then(|expiry| expiry.deadline(entry));
        let outcome = AddOutcome {
            new: added.new,
            placement: added.placement,
            rate_over_capacity: entry.rate_if_over_capacity(name),
            acknowledge_by: slot_end.into_iter().chain(lease_end).min(),
            is_leased_elsewhere: entry.is_leased_elsewhere(),
        };
        Ok(UnconfirmedAdd { outcome, ticket, hashes, hashed, permit })
    }

    /// Returns once the keys are on every disk that must have them.
    pub(super) async fn confirm(&self, uid: Uid, add: UnconfirmedAdd) -> Result<AddOutcome> {
        let UnconfirmedAdd { outcome, ticket, hashes, permit, .. } = add;
        let stored = match &self.durability {
            Durability::OwnDisk | Durability::Local(_) => ticket.durable().await,
            Durability::Majority { in_flight, .. } => {
                let tenure = &in_flight.tenure;
                let writes = &tenure.replica.writes;
                writes
                    .write_to_majority(tenure.term, uid, &hashes, &outcome.placement, &ticket)
                    .await
            }
        };
        stored.map_err(Error::after_a_change)?;
        if let Some(permit) = permit {
            permit.note_at_majority();
        }
        Ok(outcome)
    }

    /// [`confirm`](Self::confirm), and again if that was too slow for a slot or a lease.
    pub(crate) async fn confirm_in_time(
        &self,
        name: &Name,
        entry: &Arc<FilterEntry>,
        add: UnconfirmedAdd,
    ) -> Result<AddOutcome> {
        let hashes: Arc<dyn Keys> = Arc::new(add.hashed.clone());
        let add_again = || async {
            if let Some(expiry) = &self.expiry {
                expiry.renew_if_needed(name, entry).await?;
            }
            let add = self.set_bits(name, entry, Arc::clone(&hashes)).await?;
            self.confirm(entry.uid, add).await
        };
        self.confirm(entry.uid, add).await?.renew_if_late(add_again).await
    }
}

/// Only a refused try tells how large the filter must grow, so that is claimed for a second.
async fn add_within_claim(
    in_flight: &InFlight,
    abandoned: &CancellationToken,
    entry: &Arc<FilterEntry>,
    keys: Arc<dyn Keys>,
) -> Result<(AddedBatch, AddPermit)> {
    let mut needed_bytes = 0;
    loop {
        let mut permit =
            unless_abandoned(abandoned, in_flight.permit_add(entry, &keys, needed_bytes)).await?;
        let (tenure, window) = (Arc::clone(&in_flight.tenure), entry.window());
        let check = move || {
            tenure.check_still_writer()?;
            tenure.replica.clocks.check_may_pick_slot(window)
        };
        let store = &in_flight.tenure.store;
        match store.add_batch(entry, Arc::clone(&keys), Some(permit.max_bytes), check).await {
            Ok(added) => {
                permit.note_bits_set();
                return Ok((added, permit));
            }
            Err(Error::Filter(FilterError::OverCap { needed, .. })) => needed_bytes = needed,
            Err(error) => return Err(error),
        }
    }
}

pub(super) async fn unless_abandoned<T>(
    abandoned: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let outcome = abandoned.run_until_cancelled(work).await;
    outcome.unwrap_or_else(|| Err(Error::NoWriter("its caller has gone".into())))
}
