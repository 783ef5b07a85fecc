//! A held stream of batches to one server, which all calls share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bloomsmith_proto::bitmap;
use bloomsmith_proto::replica::{BatchesRequest, Decision};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;

use super::wire::{PartKeys, ShardStub, lost, meant_for};
use crate::catalog::Seat;
use crate::error::{Error, Result};
use crate::routing::wire_forms::{self, malformed};
use crate::store::Keys;
use crate::writer::AddOutcome;

pub(crate) struct BatchLink {
    shard: u16,
    address: String,
    requests: mpsc::UnboundedSender<BatchesRequest>,
    /// By the number of their request. None once the stream has ended.
    callers: Mutex<Option<BTreeMap<u64, oneshot::Sender<Option<Decision>>>>>,
    /// Never 0, which marks a query.
    next_number: AtomicU64,
}

/// Adds that the server applies in order.
pub(crate) struct RemoteSequence {
    link: Arc<BatchLink>,
    number: u64,
}

impl BatchLink {
    /// It ends with `ended`, and cancels that if it breaks first.
    pub(super) fn open(
        stub: ShardStub,
        seat: Seat,
        address: String,
        ended: CancellationToken,
    ) -> Arc<Self> {
        let (requests, outbox) = mpsc::unbounded_channel();
        let callers = Mutex::new(Some(BTreeMap::new()));
        let link =
            Arc::new(Self { shard: seat.shard, address, requests, callers, next_number: 1.into() });
        let running = Arc::clone(&link);
        tokio::spawn(async move {
            let outbox =
                UnboundedReceiverStream::new(outbox).take_until(ended.clone().cancelled_owned());
            ended.run_until_cancelled(running.exchange(stub, seat, outbox)).await;
            ended.cancel();
            // Each that still waits learns that the fate of its batch is unknown.
            *running.callers.lock() = None;
        });
        link
    }

    /// Returns when the stream ends or breaks.
    async fn exchange(
        &self,
        mut stub: ShardStub,
        seat: Seat,
        outbox: impl futures_util::Stream<Item = BatchesRequest> + Send + 'static,
    ) {
        let Ok(replies) = stub.batches(meant_for(seat, outbox)).await else { return };
        let mut replies = replies.into_inner();
        while let Ok(Some(reply)) = replies.message().await {
            let caller = self.callers.lock().as_mut().and_then(|all| all.remove(&reply.number));
            if let Some(caller) = caller {
                // It may have gone.
                let _ = caller.send(reply.decision);
            }
        }
    }

    pub(crate) fn new_sequence(self: Arc<Self>) -> RemoteSequence {
        RemoteSequence { number: self.next_number.fetch_add(1, Relaxed), link: self }
    }

    /// Sends `keys` now.
    pub(crate) fn contains(
        self: &Arc<Self>,
        keys: &PartKeys,
    ) -> impl Future<Output = Result<Vec<bool>>> + use<> {
        let (count, decision) = (keys.count(), self.send(keys, 0));
        async move {
            let found = decision.await?.new;
            bitmap::unpack(&found, count).ok_or_else(|| malformed("its length"))
        }
    }

    fn send(
        self: &Arc<Self>,
        keys: &PartKeys,
        sequence: u64,
    ) -> impl Future<Output = Result<Decision>> + use<> {
        let number = self.next_number.fetch_add(1, Relaxed);
        let (caller, reply) = oneshot::channel();
        let is_open = self.callers.lock().as_mut().map(|all| all.insert(number, caller)).is_some();
        let is_sent = is_open && self.requests.send(keys.encode(number, sequence)).is_ok();
        let link = Arc::clone(self);
        async move {
            if !is_sent {
                return Err(Error::NoWriter(format!(
                    "the connection to {} had ended",
                    link.address
                )));
            }
            wire_forms::decode_outcome(reply.await.map_err(|_| lost(link.shard, &link.address))?)
        }
    }
}

impl RemoteSequence {
    pub(crate) fn has_ended(&self) -> bool {
        self.link.callers.lock().is_none()
    }

    /// Sends `keys` now.
    pub(crate) fn add(&self, keys: &PartKeys) -> impl Future<Output = Result<AddOutcome>> + use<> {
        let (count, sent) = (keys.count(), Instant::now());
        let decision = self.link.send(keys, self.number);
        async move { wire_forms::decode_add_outcome(decision.await?, count, sent) }
    }
}
