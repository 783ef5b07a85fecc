//! One replica's time as the writer of its cluster: one term of Raft.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::flights::Flights;
use super::queue::Queue;
use crate::admission::Admission;
use crate::error::{Error, Result};
use crate::platform::Safeguard;
use crate::replication::{Lead, Replica, Term, not_the_writer};
use crate::store::{ClaimChange, Command, Entry, Name, Store, TenureId, Uid};

/// Enough to hide a sync and a round trip, and at least the largest batch. All filters together may
/// have twice as many.
pub(super) const MAX_KEYS_IN_FLIGHT_PER_FILTER: u64 = 1 << 18;

const UPKEEP_PERIOD: Duration = Duration::from_millis(50);

/// A filter gives back what it has claimed and has not needed for one to two of these.
const CLAIM_PERIOD: Duration = Duration::from_secs(2);

/// How long an add waits for a command on its filter's name.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(2);

/// How long each step before a hand-over may take.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Tenure {
    pub(super) store: Arc<Store>,
    pub(super) replica: Arc<Replica>,
    pub(super) term: Term,
    pub(super) id: TenureId,
    pub(super) began: Instant,
    pub(super) queue: Queue,
    pub(super) flights: Flights,
    /// Bounds the keys in flight.
    pub(super) admission: Admission,
    /// Names whose command other replicas may have applied, while this one has not.
    pub(super) changing: watch::Sender<BTreeSet<Name>>,
    pub(super) ended: CancellationToken,
    /// Shared by adds and commands from their decision to their end. A hand-over takes it alone.
    deciding: RwLock<()>,
    /// It has every key that was or will be acknowledged, of every filter.
    is_caught_up: AtomicBool,
    /// It has every bit that earlier writers set, even those that nobody acknowledged.
    has_inherited_all: AtomicBool,
    /// Its disk has refused a change, which another replica's may take.
    pub(super) was_failed_by_disk: AtomicBool,
}

pub(super) fn renamed() -> Error {
    Error::NoWriter("the name means another filter to the writer".into())
}

impl Tenure {
    pub(super) fn begin(store: Arc<Store>, replica: Arc<Replica>, term: Term) -> Arc<Self> {
        let (queue, requests) = Queue::new();
        let tenure = Arc::new(Self {
            id: store.version(),
            is_caught_up: (!store.platform().keeps(Safeguard::CatchUp)).into(),
            store,
            replica,
            term,
            began: Instant::now(),
            queue,
            flights: Flights::default(),
            admission: Admission::new(MAX_KEYS_IN_FLIGHT_PER_FILTER as usize),
            changing: Default::default(),
            ended: CancellationToken::new(),
            deciding: RwLock::new(()),
            has_inherited_all: false.into(),
            was_failed_by_disk: false.into(),
        });
        tokio::spawn(requests.decide_in(Arc::clone(&tenure)));
        tenure
    }

    /// Looks after the claims, until it is dropped.
    pub(super) async fn keep_up(&self) {
        self.delete_broken_imports();
        let claims = async {
            loop {
                sleep(CLAIM_PERIOD).await;
                // If that fails they stay in flight, until the next turn.
                let _ = self.flights.land_stranded(self).await;
                self.flights.lower_claims(self);
            }
        };
        tokio::join!(self.inherit(), claims);
    }

    /// Waits for the repairs that a new term sets off.
    async fn inherit(&self) {
        let finish_merges = |store: &Store| {
            store.all_entries().iter().try_for_each(|entry| store.finish_merges(entry))
        };
        while !self.replica.has_copy_from_majority(self.term)
            || self.store.blocking(finish_merges).await.is_err()
        {
            sleep(UPKEEP_PERIOD).await;
        }
        self.is_caught_up.store(true, SeqCst);

        while !self.replica.has_copy_from_everyone(self.term) {
            sleep(UPKEEP_PERIOD).await;
        }
        self.has_inherited_all.store(true, SeqCst);
        self.flights.drop_inheritance();
        if self.store.claims(|claims| claims.iter().any(|(_, it)| it.keys_before(self.id) > 0)) {
            drop(self.queue.withdraw_claim(ClaimChange::Landed { first: 0, last: self.id - 1 }));
        }
    }

    /// The first release built an import under a name that starts with a space, so a directory
    /// that it wrote can hold one that broke off.
    fn delete_broken_imports(&self) {
        for (name, _) in self.store.list(" ", "", usize::MAX) {
            let queue = self.queue.clone();
            tokio::spawn(async move {
                queue.command(Command::Delete { name, expected: None }, None).await
            });
        }
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.is_caught_up.load(SeqCst)
    }

    pub(super) fn has_inherited_all(&self) -> bool {
        self.has_inherited_all.load(SeqCst)
    }

    /// This only spares the cluster bits that could never be acknowledged. What keeps a deposed
    /// writer from acknowledging is that a majority is no longer in its term.
    pub(super) fn check_in_office(&self) -> Result<()> {
        match self.replica.writer() {
            Some(Lead::Here(term)) if term == self.term => self.replica.check_member(),
            _ => Err(not_the_writer()),
        }
        .map_err(|_| not_the_writer())
    }

    pub(super) fn begin_deciding(&self) -> Result<RwLockReadGuard<'_, ()>> {
        self.deciding.try_read().map_err(|_| not_the_writer())
    }

    /// The filter of `uid`, if `name` means it.
    ///
    /// A majority can apply a clear before the writer does, and show it to a client. An add that
    /// the client sends then must not go to the old filter, so it waits for the command.
    pub(super) async fn resolve(&self, name: &Name, uid: Uid) -> Result<Arc<Entry>> {
        if self.changing.borrow().contains(name) {
            let mut changing = self.changing.subscribe();
            let settled = changing.wait_for(|names| !names.contains(name));
            timeout(COMMAND_TIMEOUT, settled).await.map(drop).map_err(|_| renamed())?;
        }
        self.store.get(name).ok().filter(|entry| entry.uid == uid).ok_or_else(renamed)
    }

    /// `error` as the end of a call that has changed nothing. If only this replica is to blame, it
    /// is one after which the call waits for the next writer.
    pub(super) fn refusal(&self, error: Error) -> Error {
        match error {
            Error::Storage(_) if self.replica.heir().is_some() => {
                self.was_failed_by_disk.store(true, SeqCst);
                Error::NoWriter(error.to_string())
            }
            Error::NotReady(_) | Error::Outside(_) => not_the_writer(),
            error => error.before_any_change(),
        }
    }

    /// Lets what has been decided end, and hands the lead to another replica, if one is fit.
    pub(super) async fn hand_over(&self) {
        let Some(heir) = self.replica.heir() else { return };
        let alone = timeout(DRAIN_TIMEOUT, self.deciding.write()).await;
        let is_own = |(tenure, _): &(TenureId, u64)| *tenure == self.id;
        if alone.is_ok()
            && self.flights.have_all_landed()
            && self.store.check_writable().is_ok()
            && self.store.claims(|claims| claims.iter().any(|(_, it)| it.keys.iter().any(is_own)))
        {
            // Or the heir would leave room for keys that it will never see.
            self.flights.forget_claimed_keys();
            let landed = ClaimChange::Landed { first: self.id, last: self.id };
            let _ = timeout(DRAIN_TIMEOUT, self.queue.withdraw_claim(landed)).await;
        }
        self.replica.hand_over(heir).await;
    }
}
