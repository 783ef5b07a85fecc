//! Changes to the catalog and to claims wait in one queue. One batch of them at a time is decided
//! and stored, so each is decided on the exact state, and all in a batch share their syncs.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use super::batch::{Batch, ClaimRequest, Held, Reply, Request};
use super::tenure::Tenure;
use crate::error::{Error, Result};
use crate::replication::{Capacity, not_the_writer};
use crate::store::{ClaimChange, Command, PreparedId, Record, Store, Uid};

/// Bounds the size of an entry in Raft's log, and how long a claim waits behind creates.
const MAX_BATCH: usize = 1024;

/// A batch that no majority has stored by then is stuck. It covers a slow disk or two.
const AGREEMENT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Queue(mpsc::UnboundedSender<Request>);

pub(super) struct Requests {
    queued: mpsc::UnboundedReceiver<Request>,
    postponed: Vec<Request>,
}

impl Queue {
    /// It has no bound of its own: its callers are calls in progress, which have one.
    pub(super) fn new() -> (Self, Requests) {
        let (sender, queued) = mpsc::unbounded_channel();
        (Self(sender), Requests { queued, postponed: Vec::new() })
    }

    pub(super) async fn command(&self, command: Command, import: Option<Held>) -> Result<Record> {
        self.submit(|reply| Request::Command { command, import, reply }).await
    }

    pub(super) async fn merge(&self, uid: Uid, prepared: PreparedId, held: Held) -> Result<()> {
        self.submit(|reply| Request::Merge { uid, prepared, held, reply }).await
    }

    /// Returns the bytes granted. A claim changes no filter, whatever becomes of it.
    pub(super) async fn claim(&self, claim: ClaimRequest) -> Result<u64> {
        self.submit(|reply| Request::Claim { claim, reply }).await.map_err(Error::before_any_change)
    }

    /// Queues `change` now, whether or not the result is awaited.
    pub(super) fn withdraw_claim(
        &self,
        change: ClaimChange,
    ) -> impl Future<Output = Result<()>> + use<> {
        let (reply, replied) = oneshot::channel();
        self.send(Request::WithdrawClaim { change, reply });
        answer(replied)
    }

    async fn submit<T>(
        &self,
        request: impl FnOnce(oneshot::Sender<Result<T>>) -> Request,
    ) -> Result<T> {
        let (reply, replied) = oneshot::channel();
        self.send(request(reply));
        answer(replied).await
    }

    fn send(&self, request: Request) {
        if let Err(mpsc::error::SendError(request)) = self.0.send(request) {
            request.refuse(not_the_writer());
        }
    }
}

async fn answer<T>(replied: oneshot::Receiver<Result<T>>) -> Result<T> {
    replied.await.unwrap_or_else(|_| Err(Error::Interrupted("the writer stopped".into())))
}

impl Requests {
    /// Ends when the queue is dropped.
    pub(super) async fn decide_alone(mut self, store: Arc<Store>, capacity: Capacity) {
        while let Some(requests) = self.next().await {
            let decide_and_apply = move |store: &Store| {
                let batch = Batch::decide(store, capacity, requests);
                let outcome = store.apply(&batch.changes, None);
                drop(batch.held);
                tell(batch.replies, &outcome);
                Ok(batch.postponed)
            };
            self.postponed = store.blocking(decide_and_apply).await.unwrap_or_default();
        }
    }

    /// Ends with the tenure.
    pub(super) async fn decide_in(mut self, tenure: Arc<Tenure>) {
        loop {
            let requests = tokio::select! {
                biased;
                () = tenure.ended.cancelled() => break,
                Some(requests) = self.next() => requests,
            };
            if tenure.check_in_office().is_err() {
                requests.into_iter().for_each(|request| request.refuse(not_the_writer()));
                continue;
            }
            let capacity = tenure.replica.capacity();
            let decide = move |store: &Store| Ok(Batch::decide(store, capacity, requests));
            if let Ok(mut batch) = tenure.store.blocking(decide).await {
                self.postponed = std::mem::take(&mut batch.postponed);
                self.commit(&tenure, batch).await;
            }
        }
        self.queued.close();
        self.refuse_all(not_the_writer).await;
    }

    async fn next(&mut self) -> Option<Vec<Request>> {
        if self.postponed.is_empty() {
            self.postponed.push(self.queued.recv().await?);
        }
        let mut requests = std::mem::take(&mut self.postponed);
        // Commands that wait for one name must not keep out those on others.
        requests.extend(std::iter::from_fn(|| self.queued.try_recv().ok()).take(MAX_BATCH));
        Some(requests)
    }

    /// Returns once the batch has been applied here or never will be, or the tenure has ended.
    async fn commit(&mut self, tenure: &Arc<Tenure>, batch: Batch) {
        let Batch { changes, names, new_uids, claim_replies, replies, held: _held, .. } = batch;
        let claim_replies = parking_lot::Mutex::new(Some(claim_replies));
        let tell_claimants = |outcome: &Result<()>| {
            tell(claim_replies.lock().take().unwrap_or_default(), outcome);
        };
        let is_change = !changes.is_empty();
        if is_change {
            new_uids.into_iter().for_each(|uid| tenure.flights.note_created(tenure, uid));
            tenure.changing.send_replace(names);
            let mut applied =
                pin!(tenure.replica.commit(tenure.term, changes, || tell_claimants(&Ok(()))));
            let stuck = async {
                sleep(AGREEMENT_TIMEOUT).await;
                // Once it is agreed, only a failing disk keeps it from being applied.
                while claim_replies.lock().is_none() && tenure.store.check_writable().is_ok() {
                    sleep(AGREEMENT_TIMEOUT / 10).await;
                }
            };
            let (outcome, is_open) = tokio::select! {
                biased;
                outcome = &mut applied => (outcome, false),
                () = tenure.ended.cancelled() => (Err(interrupted("the writer lost its place")), true),
                () = stuck => (Err(interrupted("no majority stored it in time")), true),
            };
            if outcome.is_err() {
                tell_claimants(&outcome);
                tell(replies, &outcome);
                if is_open {
                    // The next batch could not be decided without knowing what became of this one.
                    let behind = || Error::NoWriter("an earlier change is stuck".into());
                    tokio::select! {
                        biased;
                        _ = applied => {}
                        () = tenure.ended.cancelled() => return,
                        () = self.refuse_all(behind) => {}
                    }
                }
                tenure.changing.send_replace(Default::default());
                return;
            }
            tenure.changing.send_replace(Default::default());
        }
        if !replies.is_empty() {
            tokio::spawn(tell_once_applied(Arc::clone(tenure), replies, is_change));
        }
    }

    /// Ends once the queue is closed.
    async fn refuse_all(&mut self, error: impl Fn() -> Error) {
        while let Some(requests) = self.next().await {
            requests.into_iter().for_each(|request| request.refuse(error()));
        }
    }
}

/// Queries take a name's meaning from a majority, so that must have applied a change before anyone
/// hears of it. Without a change, it must confirm that no later writer knows better.
async fn tell_once_applied(tenure: Arc<Tenure>, replies: Vec<Reply>, is_change: bool) {
    let outcome = tenure.replica.barrier(Some(tenure.term)).await;
    let explain = if is_change { Error::after_a_change } else { Error::before_any_change };
    tell(replies, &outcome.map_err(explain));
}

fn interrupted(why: &str) -> Error {
    Error::Interrupted(why.into())
}

fn tell(replies: Vec<Reply>, outcome: &Result<()>) {
    replies.into_iter().for_each(|reply| reply(outcome.as_ref().err()));
}
