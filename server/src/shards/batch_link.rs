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
    callers: Mutex<Option<BTreeMap<u64, Caller>>>,
    /// Never 0, which marks a query.
    next_number: AtomicU64,
}

struct Caller {
    reply: oneshot::Sender<Option<Decision>>,
    /// It holds a quota. Were that given back once the caller has gone, nothing would bound the
    /// requests that wait for a slow server.
    _whole_batch: Arc<dyn Keys>,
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
                let _ = caller.reply.send(reply.decision);
            }
        }
    }

    pub(crate) fn new_sequence(self: Arc<Self>) -> RemoteSequence {
        RemoteSequence { number: self.next_number.fetch_add(1, Relaxed), link: self }
    }

    /// Sends `keys` now, which are a share of `whole_batch`.
    pub(crate) fn contains(
        self: &Arc<Self>,
        keys: &PartKeys,
        whole_batch: &Arc<dyn Keys>,
    ) -> impl Future<Output = Result<Vec<bool>>> + use<> {
        let (count, decision) = (keys.count(), self.send(keys, whole_batch, 0));
        async move {
            let found = decision.await?.new;
            bitmap::unpack(&found, count).ok_or_else(|| malformed("its length"))
        }
    }

    fn send(
        self: &Arc<Self>,
        keys: &PartKeys,
        whole_batch: &Arc<dyn Keys>,
        sequence: u64,
    ) -> impl Future<Output = Result<Decision>> + use<> {
        let number = self.next_number.fetch_add(1, Relaxed);
        let (replier, reply) = oneshot::channel();
        let caller = Caller { reply: replier, _whole_batch: Arc::clone(whole_batch) };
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

    /// Sends `keys` now, which are a share of `whole_batch`.
    pub(crate) fn add(
        &self,
        keys: &PartKeys,
        whole_batch: &Arc<dyn Keys>,
    ) -> impl Future<Output = Result<AddOutcome>> + use<> {
        let (count, sent) = (keys.count(), Instant::now());
        let decision = self.link.send(keys, whole_batch, self.number);
        async move { wire_forms::decode_add_outcome(decision.await?, count, sent) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::{Name, Uid};
    use crate::store::HashedKeys;

    #[test]
    fn a_batch_whose_caller_has_gone_is_held_for_as_long_as_its_request() {
        let (requests, _unsent) = mpsc::unbounded_channel();
        let link = Arc::new(BatchLink {
            shard: 1,
            address: String::new(),
            requests,
            callers: Mutex::new(Some(BTreeMap::new())),
            next_number: 1.into(),
        });
        let name = Name::trusted("f".into());
        let keys =
            PartKeys { name, uid: Uid::nil(), hashes: HashedKeys::default(), is_local: false };
        let whole_batch: Arc<dyn Keys> = Arc::new(HashedKeys::default());

        drop(link.contains(&keys, &whole_batch));
        drop(Arc::clone(&link).new_sequence().add(&keys, &whole_batch));
        assert_eq!(Arc::strong_count(&whole_batch), 3);
        drop(link);
        assert_eq!(Arc::strong_count(&whole_batch), 1);
    }
}
