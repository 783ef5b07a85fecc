//! Sending the other replicas keys whose bits are set here: every hash, with its layer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bloomsmith_filter::Placement;
use bloomsmith_proto::replica::{WriteRequest, WriteResponse};
use tokio::time::Instant;

use super::quorum::{Miss, Quorum, Round, RoundEnd, check_verdict};
use crate::catalog::Uid;
use crate::error::Result;
use crate::replication::control::leadership::{Leadership, WriterLocation};
use crate::replication::control::this_replica::ThisReplica;
use crate::replication::protocol::{ReplicaId, Term, uid_bytes};
use crate::store::{Hashes, Ticket};

/// Longer than a query's, since it waits for disks.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Writes {
    pub(crate) me: Arc<ThisReplica>,
    pub(crate) leadership: Arc<Leadership>,
    pub(crate) quorum: Arc<Quorum>,
    /// In this run.
    pub(crate) took_local_add: AtomicBool,
}

impl Writes {
    /// Returns once a majority that is still in `term` has the keys on disk. No add at `majority`
    /// is acknowledged in any other way. `own` is their ticket in this replica's log.
    pub(crate) async fn write_to_majority(
        &self,
        term: Term,
        uid: Uid,
        hashes: &Hashes,
        placement: &Placement,
        own: &Ticket,
    ) -> Result<()> {
        let request = write_request(uid, hashes, placement);
        let window = self.me.store.filters.by_uid(uid).and_then(|entry| entry.window());
        let began = Instant::now();
        loop {
            let round = match self.quorum.round(Some(began), Some(term)) {
                Ok(round) => round.for_window(window),
                Err(error) => {
                    // The bits are set here, and now no request takes them anywhere.
                    self.me.links.repair_everyone();
                    return Err(error);
                }
            };
            let asked = send_to_all(&round, uid, &request);
            // The round began after the bits were set, and in `term`. So this replica counts on the
            // same condition as the others do in `Responder::write`.
            if let RoundEnd::Majority(_) =
                round.gather(own.durable(), asked, Some(WRITE_TIMEOUT)).await?
            {
                return Ok(());
            }
        }
    }

    /// Sends keys of a `local` add on their way. What does not arrive is left to repair.
    pub(crate) fn write_without_waiting(&self, uid: Uid, hashes: &Hashes, placement: &Placement) {
        self.took_local_add.store(true, SeqCst);
        // Without a round it is no member, and a later membership gets a full repair anyway.
        if let Ok(round) = self.quorum.round(None, None) {
            send_to_all(&round, uid, &write_request(uid, hashes, placement));
        }
    }

    /// Whether it may have keys of `local` adds that the writer lacks. Those from before this run
    /// are part of its backlog for the writer.
    pub(crate) fn may_have_unshared_keys(&self) -> bool {
        match self.leadership.writer() {
            Some(WriterLocation::Here(_)) => false,
            Some(WriterLocation::Remote(_, writer)) => {
                writer.backlog.since().is_some() || self.took_local_add.load(SeqCst)
            }
            None => true,
        }
    }
}

fn write_request(uid: Uid, hashes: &Hashes, placement: &Placement) -> WriteRequest {
    WriteRequest {
        stamp: None,
        uid: uid_bytes(uid),
        hashes: hashes.to_bytes(),
        slot: placement.slot,
        layers: placement.layers.clone().into(),
    }
}

/// The requests go out whether or not their replies are awaited.
fn send_to_all(
    round: &Round<'_>,
    uid: Uid,
    request: &WriteRequest,
) -> Vec<(ReplicaId, impl Future<Output = Result<(), Miss>> + use<>)> {
    let stamp = Some(round.stamp());
    round.repair_skewed_later(uid);
    round.ask(|contact| {
        let delivery = contact.backlog.track_delivery(uid);
        let on_reply = |reply: &WriteResponse| {
            if check_verdict(reply.verdict.as_ref()).is_ok() {
                delivery.confirm();
            }
        };
        let reply = contact.writes.send(WriteRequest { stamp, ..request.clone() }, on_reply);
        async move { check_verdict(reply.await?.verdict.as_ref()) }
    })
}
