//! The sending end: a held stream to the writer of one term.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bloomsmith_proto::replica::forward_request::Work;
use bloomsmith_proto::replica::{Decision, ForwardRequest, KeepMergingRequest, TransferRequest};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;

use super::wire_forms::{self, AtVersion, Followed, Imported, Merged, Transfer};
use crate::catalog::{Command, Name, Record};
use crate::error::{Error, Result};
use crate::replication::{Contact, Replica, Term};
use crate::store::{Keys, MergeOptions, Spool, Store};
use crate::writer::{
    AddOutcome, FollowProgress, HashedBatch, Import, MergeOutcome, MergeSource, Pull,
};

/// A writer that hands over has answered all, but on another connection than Raft's.
const LAST_REPLIES_WAIT: Duration = Duration::from_millis(100);

const REACH_POLL_PERIOD: Duration = Duration::from_millis(100);

pub(super) struct Forwarder {
    replica: Arc<Replica>,
    term: Term,
    contact: Arc<Contact>,
    requests: mpsc::UnboundedSender<ForwardRequest>,
    /// By the number of their request. None once the stream has ended.
    callers: Mutex<Option<BTreeMap<u64, oneshot::Sender<Option<Decision>>>>>,
    next_number: AtomicU64,
    ended: CancellationToken,
}

/// Requests that the writer applies in order.
pub(super) struct RemoteOrder {
    forwarder: Arc<Forwarder>,
    id: u64,
    /// Its requests that are running or have failed. While there is one, the writer remembers the
    /// order, so it must be told when that is abandoned.
    unsuccessful: Arc<AtomicUsize>,
}

impl Forwarder {
    pub(super) fn open(replica: Arc<Replica>, term: Term, contact: Arc<Contact>) -> Arc<Self> {
        let (requests, outbox) = mpsc::unbounded_channel();
        let forwarder = Arc::new(Self {
            replica,
            term,
            ended: contact.ended.child_token(),
            contact,
            requests,
            callers: Mutex::new(Some(BTreeMap::new())),
            next_number: AtomicU64::new(0),
        });
        tokio::spawn(Arc::clone(&forwarder).run(outbox));
        forwarder
    }

    async fn run(self: Arc<Self>, outbox: mpsc::UnboundedReceiver<ForwardRequest>) {
        let superseded = async {
            self.replica.raft.term_ended(self.term).await;
            sleep(LAST_REPLIES_WAIT).await;
        };
        let cut_off = async {
            while self.replica.leadership.check_writer_in_reach().is_ok() {
                sleep(REACH_POLL_PERIOD).await;
            }
        };
        tokio::select! {
            biased;
            () = self.exchange(outbox) => {}
            () = self.ended.cancelled() => {}
            () = superseded => {}
            () = cut_off => {}
        }
        self.ended.cancel();
        // Each that still waits learns that the fate of its change is unknown.
        *self.callers.lock() = None;
    }

    /// Returns when the stream ends or breaks.
    async fn exchange(&self, outbox: mpsc::UnboundedReceiver<ForwardRequest>) {
        let outbox =
            UnboundedReceiverStream::new(outbox).take_until(self.ended.clone().cancelled_owned());
        let Ok(replies) = self.contact.writer_stub.clone().forward(outbox).await else { return };
        let mut replies = replies.into_inner();
        while let Ok(Some(reply)) = replies.message().await {
            if let Some(caller) = self.take_caller(reply.number) {
                // It may be leaving just now.
                let _ = caller.send(reply.decision);
            }
        }
    }

    pub(super) fn leads_to(&self, term: Term) -> bool {
        self.term == term && !self.ended.is_cancelled()
    }

    pub(super) fn new_order(self: Arc<Self>) -> RemoteOrder {
        let id = self.next_number.fetch_add(1, SeqCst);
        RemoteOrder { forwarder: self, id, unsuccessful: Arc::default() }
    }

    pub(super) async fn execute(
        self: Arc<Self>,
        command: &Command,
    ) -> Result<AtVersion<Option<Record>>> {
        let order = self.new_order();
        let decision = order.send(Work::CommandJson(wire_forms::encode(command)?)).await?;
        wire_forms::decode_result(&decision)
    }

    pub(super) async fn import(
        &self,
        imports: Vec<Import>,
        spool: Spool,
    ) -> Result<AtVersion<Vec<Imported>>> {
        let decision = self.transfer(Transfer::Imports(imports), Some(spool)).await?;
        wire_forms::decode_result(&decision)
    }

    pub(super) async fn merge(
        &self,
        name: &Name,
        source: MergeSource,
        options: MergeOptions,
    ) -> Result<AtVersion<MergeOutcome>> {
        let (source, file) = match source {
            MergeSource::Filter(source) => (Some(source), None),
            MergeSource::File(file) => (None, Some(file)),
        };
        let merge = Transfer::Merge { name: name.clone(), source, options };
        decode_merged(&self.transfer(merge, file).await?)
    }

    pub(super) async fn pull(&self, pull: &Pull) -> Result<AtVersion<MergeOutcome>> {
        decode_merged(&self.transfer(Transfer::Pull(pull.clone()), None).await?)
    }

    pub(super) async fn follow(
        &self,
        pull: &Pull,
        report: &(impl Fn(FollowProgress) + Sync),
    ) -> Result<Infallible> {
        let request =
            KeepMergingRequest { term: Some(self.term.into()), json: wire_forms::encode(pull)? };
        let follow = async {
            let mut stub = self.contact.writer_stub.clone();
            let called = self.contact.call(stub.keep_merging(request)).await;
            let mut replies = called.map_err(Error::Interrupted)?;
            while let Ok(Some(reply)) = replies.message().await {
                let decision = wire_forms::decode_outcome(reply.decision)?;
                report(wire_forms::decode_result::<Followed>(&decision)?.result.into_progress()?);
            }
            Err(writer_was_lost())
        };
        self.ended.run_until_cancelled(follow).await.ok_or_else(writer_was_lost)?
    }

    /// A call of its own, so that a file does not hold up the stream.
    async fn transfer(&self, transfer: Transfer, file: Option<Spool>) -> Result<Decision> {
        let store = &self.replica.me.store;
        let open = |_: &Store| file.map(|spool| Ok((spool.open()?, spool))).transpose();
        // The spool removes its file when it is dropped.
        let (file, _spool) = store.blocking(open).await?.unzip();
        let pieces = file.map_or_else(|| stream::empty().boxed(), |file| store.read_pieces(file));
        let json = wire_forms::encode(&transfer)?;
        let first = TransferRequest { term: Some(self.term.into()), json, data: Bytes::new() };
        let mut stub = self.contact.writer_stub.clone();
        let call = self.contact.call(stub.transfer(transfer_requests(first, pieces)));
        let reply = self.ended.run_until_cancelled(call).await.ok_or_else(writer_was_lost)?;
        wire_forms::decode_outcome(reply.map_err(Error::Interrupted)?.decision)
    }

    /// None if the stream has ended.
    fn add_caller(&self, number: u64) -> Option<oneshot::Receiver<Option<Decision>>> {
        let (caller, reply) = oneshot::channel();
        self.callers.lock().as_mut()?.insert(number, caller);
        Some(reply)
    }

    fn take_caller(&self, number: u64) -> Option<oneshot::Sender<Option<Decision>>> {
        self.callers.lock().as_mut()?.remove(&number)
    }

    fn queue_request(&self, order: u64, number: u64, work: Work) {
        let term = Some(self.term.into());
        // If the stream has ended, so will the wait for the reply.
        let _ =
            self.requests.send(ForwardRequest { sequence: order, number, term, work: Some(work) });
    }
}

impl RemoteOrder {
    /// Sends `batch` now.
    pub(super) fn add(
        &self,
        batch: HashedBatch,
    ) -> impl Future<Output = Result<AddOutcome>> + use<> {
        let keys = batch.hashes.count();
        let sent = Instant::now();
        let decision = self.send(Work::Add(wire_forms::encode_batch(&batch)));
        async move { wire_forms::decode_add_outcome(decision.await?, keys, sent) }
    }

    fn send(&self, work: Work) -> impl Future<Output = Result<Decision>> + use<> {
        let number = self.forwarder.next_number.fetch_add(1, SeqCst);
        let reply = self.forwarder.add_caller(number);
        if reply.is_some() {
            self.unsuccessful.fetch_add(1, SeqCst);
            self.forwarder.queue_request(self.id, number, work);
        }
        let forget_caller = scopeguard::guard(Arc::clone(&self.forwarder), move |forwarder| {
            forwarder.take_caller(number);
        });
        let unsuccessful = Arc::clone(&self.unsuccessful);
        async move {
            let _forget_caller = forget_caller;
            // It was never sent, so it may go to the next writer.
            let reply = reply.ok_or_else(Error::writer_is_changing)?;
            let decision = wire_forms::decode_outcome(reply.await.map_err(|_| writer_was_lost())?)?;
            unsuccessful.fetch_sub(1, SeqCst);
            Ok(decision)
        }
    }
}

impl Drop for RemoteOrder {
    fn drop(&mut self) {
        if self.unsuccessful.load(SeqCst) > 0 {
            self.forwarder.queue_request(self.id, 0, Work::Abandon(true));
        }
    }
}

fn writer_was_lost() -> Error {
    Error::Interrupted("the writer was lost before it answered".into())
}

fn transfer_requests(
    first: TransferRequest,
    pieces: BoxStream<'static, Bytes>,
) -> impl Stream<Item = TransferRequest> + Send {
    stream::iter([first]).chain(pieces.map(|data| TransferRequest { data, ..Default::default() }))
}

fn decode_merged(decision: &Decision) -> Result<AtVersion<MergeOutcome>> {
    let merged = wire_forms::decode_result::<Merged>(decision)?;
    Ok(AtVersion { result: merged.result.into(), version: merged.version })
}
