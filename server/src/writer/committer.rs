//! Taking requests from the queue and storing what is decided. One group at a time is decided and
//! stored, so each is decided on the exact state, and all in a group share their syncs.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;

use super::clock::WriterClock;
use super::decisions::{Decisions, HeldReplies, decide};
use super::in_flight::InFlight;
use super::queue::QueuedRequests;
use super::tenure::Tenure;
use crate::error::{Error, Result};
use crate::limits::StorageLimits;
use crate::store::Store;

/// A group that no majority has stored by then is stuck. It covers a slow disk or two.
const AGREEMENT_TIMEOUT: Duration = Duration::from_secs(5);
const DISK_POLL_PERIOD: Duration = Duration::from_millis(500);

/// For a single server. Ends when the queue is dropped.
pub(super) async fn commit_alone(
    mut requests: QueuedRequests,
    store: Arc<Store>,
    limits: StorageLimits,
    clock: WriterClock,
) {
    while let Some(group) = requests.next_group().await {
        let clock = clock.clone();
        let decide_and_apply = move |store: &Store| {
            let decisions = decide(store, limits, &clock, group);
            let outcome = store.changes.apply(&decisions.changes, None);
            drop(decisions.held);
            decisions.claim_replies.send(&outcome);
            decisions.replies.send(&outcome);
            Ok(decisions.postponed)
        };
        requests.postponed = store.blocking(decide_and_apply).await.unwrap_or_default();
    }
}

/// For the writer of a cluster, where Raft stands between deciding and applying.
pub(super) struct RaftCommitter {
    pub(super) requests: QueuedRequests,
    pub(super) tenure: Arc<Tenure>,
    pub(super) in_flight: Arc<InFlight>,
}

impl RaftCommitter {
    /// Ends with the tenure.
    pub(super) async fn run(mut self) {
        loop {
            let group = tokio::select! {
                biased;
                () = self.tenure.ended.cancelled() => break,
                Some(group) = self.requests.next_group() => group,
            };
            if self.tenure.check_still_writer().is_err() {
                for request in group {
                    request.refuse(Error::writer_is_changing());
                }
                continue;
            }
            let limits = self.tenure.replica.membership.common_limits();
            let clock = self.tenure.clock.clone();
            let deciding =
                self.tenure.store.blocking(move |store| Ok(decide(store, limits, &clock, group)));
            let Ok(mut decisions) = deciding.await else { continue };
            self.requests.postponed = std::mem::take(&mut decisions.postponed);
            if decisions.changes.is_empty() {
                // A majority must confirm that no later writer knows better.
                self.reply_once_confirmed(decisions.replies, Error::before_any_change);
            } else {
                self.commit(decisions).await;
            }
        }
        self.requests.close();
        self.requests.refuse_all(Error::writer_is_changing).await;
    }

    /// Returns once the changes have been applied here or never will be, or the tenure has ended.
    async fn commit(&mut self, decisions: Decisions) {
        let Decisions { changes, names, new_uids, claim_replies, replies, held: _held, .. } =
            decisions;
        let tenure = Arc::clone(&self.tenure);
        for uid in new_uids {
            self.in_flight.note_created(uid);
        }
        tenure.set_changing_names(names);

        // None once they are sent, which shows that a majority has stored the changes.
        let claim_replies = Mutex::new(Some(claim_replies));
        let reply_to_claims = |outcome: &Result<()>| {
            let unsent = claim_replies.lock().take();
            unsent.unwrap_or_default().send(outcome);
        };
        let mut applied =
            pin!(tenure.replica.raft.commit(tenure.term, changes, || reply_to_claims(&Ok(()))));
        let stuck = async {
            sleep(AGREEMENT_TIMEOUT).await;
            // Once it is agreed, only a failing disk keeps it from being applied.
            while claim_replies.lock().is_none() && tenure.store.disk_guard.check_writable().is_ok()
            {
                sleep(DISK_POLL_PERIOD).await;
            }
        };
        let interrupted = |why: &str| Err(Error::Interrupted(why.into()));
        let (outcome, is_stuck) = tokio::select! {
            biased;
            outcome = &mut applied => (outcome, false),
            () = tenure.ended.cancelled() => (interrupted("the writer lost its place"), true),
            () = stuck => (interrupted("no majority stored it in time"), true),
        };
        if outcome.is_ok() {
            // Queries take a name's meaning from a majority, so that must have applied the changes
            // before anyone hears of them.
            self.reply_once_confirmed(replies, Error::after_a_change);
        } else {
            reply_to_claims(&outcome);
            replies.send(&outcome);
        }
        if is_stuck {
            // The next group could not be decided without knowing what became of this one.
            let behind = || Error::NoWriter("an earlier change is stuck".into());
            tokio::select! {
                biased;
                _ = applied => {}
                () = tenure.ended.cancelled() => return,
                () = self.requests.refuse_all(behind) => {}
            }
        }
        tenure.set_changing_names(BTreeSet::new());
    }

    /// Replies once a majority in this term has this replica's catalog. The next group does not wait.
    fn reply_once_confirmed(&self, replies: HeldReplies, explain: fn(Error) -> Error) {
        if replies.is_empty() {
            return;
        }
        let tenure = Arc::clone(&self.tenure);
        tokio::spawn(async move {
            let outcome = tenure.replica.queries.sync_catalog(Some(tenure.term)).await;
            replies.send(&outcome.map_err(explain));
        });
    }
}
