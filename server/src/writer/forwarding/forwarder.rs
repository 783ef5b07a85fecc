//! The sending end: a held stream to the writer of one term.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bloomsmith_filter::MergeReport;
use bloomsmith_proto::replica::forward_request::Work;
use bloomsmith_proto::replica::{Decision, ForwardRequest, TransferRequest};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;

use super::wire_forms::{self, Merged, Transfer};
use crate::error::{Error, Result};
use crate::replication::{Contact, Replica, Term, not_the_writer};
use crate::store::{Command, MergeOptions, Name, Record, Spool, Store, Uid};
use crate::writer::MergeSource;
use crate::writer::adds::{Answer, HashedBatch};

/// A writer that hands over has answered all, but on another connection than Raft's.
const LAST_REPLIES: Duration = Duration::from_millis(100);

const WATCH_PERIOD: Duration = Duration::from_millis(100);

pub(in crate::writer) struct Forwarder {
    term: Term,
    contact: Arc<Contact>,
    requests: mpsc::UnboundedSender<ForwardRequest>,
    /// By number. None once the stream has ended.
    awaited: Mutex<Option<BTreeMap<u64, oneshot::Sender<Option<Decision>>>>>,
    next_number: AtomicU64,
    ended: CancellationToken,
}

/// Requests that the writer applies in order.
pub(in crate::writer) struct RemoteSequence {
    forwarder: Arc<Forwarder>,
    id: u64,
    /// The writer remembers the sequence until it is abandoned, unless all have succeeded.
    unsuccessful: Arc<AtomicUsize>,
}

fn lost() -> Error {
    Error::Interrupted("the writer was lost before it answered".into())
}

fn transfer_requests(
    first: TransferRequest,
    pieces: BoxStream<'static, Bytes>,
) -> impl Stream<Item = TransferRequest> + Send {
    stream::iter([first]).chain(pieces.map(|data| TransferRequest { data, ..Default::default() }))
}

impl Forwarder {
    pub(in crate::writer) fn open(
        replica: Arc<Replica>,
        term: Term,
        contact: Arc<Contact>,
    ) -> Arc<Self> {
        let (requests, outbox) = mpsc::unbounded_channel();
        let forwarder = Arc::new(Self {
            term,
            ended: contact.ended.child_token(),
            contact,
            requests,
            awaited: Mutex::new(Some(BTreeMap::new())),
            next_number: AtomicU64::new(0),
        });
        let running = Arc::clone(&forwarder);
        tokio::spawn(async move {
            let superseded = async {
                replica.term_ended(term).await;
                sleep(LAST_REPLIES).await;
            };
            let cut_off = async {
                while replica.check_writer_in_reach().is_ok() {
                    sleep(WATCH_PERIOD).await;
                }
            };
            tokio::select! {
                biased;
                _ = running.read_replies(outbox) => {}
                () = running.ended.cancelled() => {}
                () = superseded => {}
                () = cut_off => {}
            }
            running.ended.cancel();
            *running.awaited.lock() = None;
        });
        forwarder
    }

    async fn read_replies(&self, outbox: mpsc::UnboundedReceiver<ForwardRequest>) -> Option<()> {
        let outbox = UnboundedReceiverStream::new(outbox);
        let outbox = outbox.take_until(self.ended.clone().cancelled_owned());
        let mut replies = self.contact.as_writer.clone().forward(outbox).await.ok()?.into_inner();
        loop {
            let reply = replies.message().await.ok()??;
            if let Some(caller) = self.awaited.lock().as_mut()?.remove(&reply.number) {
                let _ = caller.send(reply.decision);
            }
        }
    }

    pub(in crate::writer) fn leads_to(&self, term: Term) -> bool {
        self.term == term && !self.ended.is_cancelled()
    }

    pub(in crate::writer) fn sequence(self: Arc<Self>) -> RemoteSequence {
        let id = self.next_number.fetch_add(1, SeqCst);
        RemoteSequence { forwarder: self, id, unsuccessful: Arc::default() }
    }

    /// Each of these three returns the writer's version too.
    pub(in crate::writer) async fn execute(
        self: Arc<Self>,
        command: &Command,
    ) -> Result<(Record, u64)> {
        let sequence = self.sequence();
        let decision = sequence.send(Work::CommandJson(wire_forms::encode(command)?)).await?;
        wire_forms::decode_result(&decision)
    }

    pub(in crate::writer) async fn import(
        &self,
        store: &Arc<Store>,
        name: Name,
        file: Spool,
    ) -> Result<(Record, u64)> {
        wire_forms::decode_result(
            &self.transfer(store, Transfer::Import { name }, Some(file)).await?,
        )
    }

    pub(in crate::writer) async fn merge(
        &self,
        store: &Arc<Store>,
        name: &Name,
        source: MergeSource,
        options: MergeOptions,
    ) -> Result<((Uid, MergeReport), u64)> {
        let (source, file) = match source {
            MergeSource::Filter(source) => (Some(source), None),
            MergeSource::File(file) => (None, Some(file)),
        };
        let decision = self.transfer(store, Transfer::merge(name, source, options), file).await?;
        let (merged, version) = wire_forms::decode_result::<Merged>(&decision)?;
        Ok((merged.into(), version))
    }

    async fn transfer(
        &self,
        store: &Arc<Store>,
        transfer: Transfer,
        file: Option<Spool>,
    ) -> Result<Decision> {
        let open = |store: &Store| {
            let Some(file) = file else { return Ok(None) };
            let native = store.in_native_format(file)?;
            Ok(Some((native.open()?, native)))
        };
        let (file, _spool) = store.blocking(open).await?.unzip();
        let json = wire_forms::encode(&transfer)?;
        let first =
            TransferRequest { term: Some(self.term.into()), json, data: Default::default() };
        let pieces = file.map_or_else(|| stream::empty().boxed(), |file| store.read_pieces(file));
        let mut stub = self.contact.as_writer.clone();
        let call = self.contact.call(stub.transfer(transfer_requests(first, pieces)));
        let reply = self.ended.run_until_cancelled(call).await.ok_or_else(lost)?;
        wire_forms::decode_outcome(reply.map_err(Error::Interrupted)?.decision)
    }

    fn request(&self, sequence: u64, number: u64, work: Work) {
        let request =
            ForwardRequest { sequence, number, term: Some(self.term.into()), work: Some(work) };
        // If the stream has ended, so will the wait for the reply.
        let _ = self.requests.send(request);
    }
}

impl RemoteSequence {
    /// Sends `batch` now.
    pub(in crate::writer) fn add(
        &self,
        batch: HashedBatch,
    ) -> impl Future<Output = Result<Answer>> + use<> {
        let keys = batch.hashes.len();
        let sent = Instant::now();
        let decision = self.send(Work::Add(wire_forms::encode_batch(&batch)));
        async move { wire_forms::decode_answer(decision.await?, keys, sent) }
    }

    fn send(&self, work: Work) -> impl Future<Output = Result<Decision>> + use<> {
        let forwarder = &self.forwarder;
        let number = forwarder.next_number.fetch_add(1, SeqCst);
        let (reply, replied) = oneshot::channel();
        let is_open =
            forwarder.awaited.lock().as_mut().map(|it| it.insert(number, reply)).is_some();
        if is_open {
            self.unsuccessful.fetch_add(1, SeqCst);
            forwarder.request(self.id, number, work);
        }
        let forget = scopeguard::guard(Arc::clone(forwarder), move |forwarder| {
            forwarder.awaited.lock().iter_mut().for_each(|awaited| drop(awaited.remove(&number)));
        });
        let unsuccessful = Arc::clone(&self.unsuccessful);
        async move {
            let _forget = forget;
            if !is_open {
                return Err(not_the_writer());
            }
            let decision = wire_forms::decode_outcome(replied.await.map_err(|_| lost())?)?;
            unsuccessful.fetch_sub(1, SeqCst);
            Ok(decision)
        }
    }
}

impl Drop for RemoteSequence {
    fn drop(&mut self) {
        if self.unsuccessful.load(SeqCst) > 0 {
            self.forwarder.request(self.id, 0, Work::Abandon(true));
        }
    }
}
