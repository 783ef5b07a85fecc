//! This replica as the writer of one term: its adds at a majority, catching up on earlier writers,
//! and handing over.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::adds::{AddOutcome, Adder, unless_abandoned};
use super::committer::RaftCommitter;
use super::filter_changes::FilterChanges;
use super::in_flight::{Announcement, InFlight, MAX_KEYS_IN_FLIGHT_PER_FILTER};
use super::order::BatchTurn;
use super::queue::Queue;
use super::tenure::{Tenure, name_has_changed};
use crate::catalog::{Claim, ClaimChange, Command, Name, Uid};
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::limits::{KeyPermit, KeyQuota};
use crate::replication::{Replica, Term};
use crate::store::{FilterEntry, HashedKeys, Keys, Store};

const CATCH_UP_POLL_PERIOD: Duration = Duration::from_millis(50);

const FITNESS_POLL_PERIOD: Duration = Duration::from_millis(100);

/// A filter gives back what it has claimed and has not needed for one to two of these.
const CLAIM_PERIOD: Duration = Duration::from_secs(2);

/// How long each step before a hand-over may take.
const HAND_OVER_STEP_TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) struct ElectedWriter {
    pub(super) tenure: Arc<Tenure>,
    queue: Queue,
    in_flight: Arc<InFlight>,
    /// Bounds the keys in flight.
    quota: KeyQuota,
    pub(crate) changes: FilterChanges,
}

/// Keys for the writer of a cluster, hashed for the filter of `uid`.
#[derive(Clone)]
pub(crate) struct HashedBatch {
    pub(crate) name: Name,
    pub(crate) uid: Uid,
    pub(crate) hashes: HashedKeys,
}

/// An add that has only its bits left to set.
struct ReadyAdd {
    entry: Arc<FilterEntry>,
    announced: Announcement,
    /// Empty if the writer has every key itself.
    present_elsewhere: Vec<bool>,
    _quota: KeyPermit,
}

impl ElectedWriter {
    pub(super) fn begin(replica: Arc<Replica>, term: Term) -> Arc<Self> {
        let tenure = Arc::new(Tenure::new(replica, term));
        let (queue, requests) = Queue::new();
        let in_flight = Arc::new(InFlight::new(tenure.clone(), queue.clone()));
        let committer =
            RaftCommitter { requests, tenure: tenure.clone(), in_flight: in_flight.clone() };
        tokio::spawn(committer.run());
        let changes = FilterChanges::in_cluster(queue.clone(), in_flight.clone());
        let quota = KeyQuota::new(MAX_KEYS_IN_FLIGHT_PER_FILTER as usize);
        Arc::new(Self { tenure, queue, in_flight, quota, changes })
    }

    /// Adds at a majority. Dropping this stops the add, unless its bits are being set.
    pub(crate) async fn add(
        self: Arc<Self>,
        batch: HashedBatch,
        turn: BatchTurn,
    ) -> Result<AddOutcome> {
        let abandoned = CancellationToken::new();
        let _abandon_on_drop = abandoned.clone().drop_guard();
        // A task, since bits that are set must go on to the other replicas.
        let task = tokio::spawn(async move { self.add_to_the_end(batch, turn, abandoned).await });
        task.await.unwrap_or_else(|error| Err(Error::Interrupted(error.to_string())))
    }

    async fn add_to_the_end(
        &self,
        batch: HashedBatch,
        mut turn: BatchTurn,
        abandoned: CancellationToken,
    ) -> Result<AddOutcome> {
        let refusal = |error| self.tenure.as_refusal(error);
        let ready = unless_abandoned(&abandoned, self.get_ready(&batch, &mut turn))
            .await
            .map_err(refusal)?;
        let _deciding = self.tenure.begin_deciding()?;
        let adder = Adder::at_majority(Arc::clone(&self.in_flight), &self.changes, abandoned);
        let added = adder.set_bits(&batch.name, &ready.entry, Arc::new(batch.hashes)).await;
        if added.as_ref().is_err_and(|error| error.reason() == ErrorReason::OverCap) {
            // A majority must confirm that no later writer has raised the cap.
            let Tenure { replica, term, .. } = &*self.tenure;
            replica.queries.sync_catalog(Some(*term)).await.map_err(refusal)?;
        }
        let mut add = added.map_err(refusal)?;
        turn.pass_on();
        drop(ready.announced);
        add.outcome.mark_seen(&ready.present_elsewhere);
        adder.confirm(batch.uid, add).await
    }

    async fn get_ready(&self, batch: &HashedBatch, turn: &mut BatchTurn) -> Result<ReadyAdd> {
        let HashedBatch { name, uid, hashes } = batch;
        let entry = self.tenure.resolve(name, *uid).await?;
        let announced = self.in_flight.announce(&entry, hashes.count());
        // Before its turn, so that the renewals of one stream share a write.
        self.changes.expiry.renew_if_needed(name, &entry).await.map_err(look_up_again)?;
        // Before any bit is set, or the keys of this very add could be found there.
        let present_elsewhere = if announced.is_caught_up() {
            Vec::new()
        } else {
            self.find_at_majority(batch).await?
        };
        turn.wait().await?;
        // After the turn, or later batches could take the quota that an earlier one waits for.
        let quota = self.quota.acquire(name, hashes.count()).await;
        Ok(ReadyAdd { entry, announced, present_elsewhere, _quota: quota })
    }

    /// A new writer may lack keys that an earlier one acknowledged, and must not call those new.
    async fn find_at_majority(&self, batch: &HashedBatch) -> Result<Vec<bool>> {
        let keys = Arc::new(batch.hashes.clone());
        let found = self
            .tenure
            .replica
            .queries
            .look_up(&batch.name, Some(keys), Some(self.tenure.term))
            .await
            .map_err(look_up_again)?;
        if found.entry.uid != batch.uid {
            return Err(name_has_changed());
        }
        Ok(found.present)
    }

    /// Catches up, and looks after the claims and expiry, until its term is over.
    pub(super) async fn run(&self) {
        self.delete_broken_imports();
        let expiry = Arc::clone(&self.changes.expiry);
        tokio::select! {
            biased;
            () = self.tenure.replica.raft.term_ended(self.tenure.term) => {}
            () = self.stay_while_fit() => {}
            _ = async { tokio::join!(self.inherit(), self.keep_claims_low(), expiry.run()) } => {}
        }
    }

    async fn stay_while_fit(&self) {
        let replica = &self.tenure.replica;
        while replica.raft.own_term() == Some(self.tenure.term) {
            if self.tenure.take_disk_refusal() || !replica.status.is_fit_to_write() {
                self.hand_over().await;
            }
            sleep(FITNESS_POLL_PERIOD).await;
        }
    }

    async fn keep_claims_low(&self) {
        loop {
            sleep(CLAIM_PERIOD).await;
            // If that fails they stay in flight, until the next pass.
            let _ = self.in_flight.spread_failed().await;
            self.in_flight.lower_claims();
        }
    }

    /// Waits for the repairs that a new term sets off.
    async fn inherit(&self) {
        let Tenure { store, replica, term, id, .. } = &*self.tenure;
        let finish_merges = |store: &Store| {
            store.filters.all().iter().try_for_each(|entry| store.bits.finish_merges(entry))
        };
        while !replica.repair.has_copy_from_majority(*term)
            || store.blocking(finish_merges).await.is_err()
        {
            sleep(CATCH_UP_POLL_PERIOD).await;
        }
        self.tenure.note_caught_up();

        while !replica.repair.has_copy_from_everyone(*term) {
            sleep(CATCH_UP_POLL_PERIOD).await;
        }
        self.tenure.note_inherited_all();
        self.in_flight.drop_inheritance();
        if self.has_claim(|claim| claim.keys_before(*id) > 0) {
            self.queue.lower_claim(ClaimChange::KeysStored { first: 0, last: id - 1 });
        }
    }

    /// The first release built an import under a name that starts with a space, so a directory
    /// that it wrote can hold one that broke off.
    fn delete_broken_imports(&self) {
        for (name, _) in self.tenure.store.filters.list(" ", "", usize::MAX) {
            let queue = self.queue.clone();
            tokio::spawn(async move {
                queue.command(Command::Delete { name, expected: None }, None).await
            });
        }
    }

    /// Lets the adds and commands that have begun end, and hands the lead to another replica, if one is fit.
    pub(super) async fn hand_over(&self) {
        let Tenure { store, replica, id, .. } = &*self.tenure;
        let Some(successor) = replica.leadership.best_successor() else { return };
        let stopped = timeout(HAND_OVER_STEP_TIMEOUT, self.tenure.stop_deciding()).await;
        if stopped.is_ok()
            && self.in_flight.is_empty()
            && store.disk_guard.check_writable().is_ok()
            && self.has_claim(|claim| claim.keys_of(*id) > 0)
        {
            // Or the successor would set aside for keys that it will never see.
            self.in_flight.forget_claimed_keys();
            let lowered = self.queue.lower_claim(ClaimChange::KeysStored { first: *id, last: *id });
            let _ = timeout(HAND_OVER_STEP_TIMEOUT, lowered).await;
        }
        replica.raft.hand_over(successor).await;
    }

    fn has_claim(&self, holds: impl Fn(&Claim) -> bool) -> bool {
        self.tenure.store.manifest.claims(|claims| claims.iter().any(|(_, claim)| holds(claim)))
    }
}

/// A template may make another filter for the name, so it is for the sender to find what it means.
fn look_up_again(error: Error) -> Error {
    if error.is_filter_gone() { name_has_changed() } else { error }
}
