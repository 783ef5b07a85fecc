//! Sending the other replicas keys whose bits are set here: every hash, with its layer.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bloomsmith_filter::{KeyHash, Placement};
use bloomsmith_proto::replica::{WriteRequest, WriteResponse};
use tokio::time::Instant;

use super::quorum::{Miss, Round, judge};
use super::{Lead, Replica, Term, hash_bytes, uid_bytes};
use crate::error::Result;
use crate::store::{Ticket, Uid};

/// Longer than a query's, since it waits for disks.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

impl Replica {
    /// Returns once a majority that is still in `term` has the keys on disk. `own` is their ticket
    /// in this replica's log.
    pub(crate) async fn write(
        &self,
        term: Term,
        uid: Uid,
        hashes: &[KeyHash],
        placement: &Placement,
        own: &Ticket,
    ) -> Result<()> {
        let request = write_request(uid, hashes, placement);
        let window = self.store.entry(uid).and_then(|entry| entry.filter.spec().window);
        let began = Instant::now();
        loop {
            let round = self.round(Some(began), Some(term));
            let round = round.inspect_err(|_| self.links.owe_everyone())?;
            let round = round.for_window(window);
            let asked = round.write(uid, &request);
            if round.gather(own.durable(), asked, Some(WRITE_TIMEOUT)).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// Whether it may have keys of `local` adds that the writer lacks. Those from before this run
    /// are part of the repair that it owes.
    pub(crate) fn may_have_unshared_keys(&self) -> bool {
        let is_owed = match self.writer() {
            Some(Lead::Here(_)) => return false,
            Some(Lead::At(_, writer)) => writer.debt.lock().since.is_some(),
            None => true,
        };
        is_owed || self.took_local_add.load(SeqCst)
    }

    /// Sends keys of a `local` add on their way. What does not arrive is left to repair.
    pub(crate) fn write_unawaited(&self, uid: Uid, hashes: &[KeyHash], placement: &Placement) {
        self.took_local_add.store(true, SeqCst);
        // A later membership is owed everything anyway.
        if let Ok(round) = self.round(None, None) {
            drop(round.write(uid, &write_request(uid, hashes, placement)));
        }
    }
}

fn write_request(uid: Uid, hashes: &[KeyHash], placement: &Placement) -> WriteRequest {
    WriteRequest {
        stamp: None,
        uid: uid_bytes(uid),
        hashes: hash_bytes(hashes),
        slot: placement.slot,
        layers: placement.layers.clone().into(),
    }
}

impl Round<'_> {
    fn write(
        &self,
        uid: Uid,
        request: &WriteRequest,
    ) -> Vec<(u64, impl Future<Output = Result<(), Miss>> + use<>)> {
        let stamp = Some(self.stamp());
        self.owe_the_skewed(uid);
        self.ask(|contact| {
            let owed = contact.owe(uid);
            let settle = |reply: &WriteResponse| {
                if judge(reply.verdict.as_ref()).is_ok() {
                    owed.arrived();
                }
            };
            let reply = contact.writes.send(WriteRequest { stamp, ..request.clone() }, settle);
            async move { judge(reply.await?.verdict.as_ref()) }
        })
    }
}
