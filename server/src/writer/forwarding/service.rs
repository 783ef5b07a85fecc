//! The receiving end.

use std::collections::BTreeMap;
use std::sync::Arc;

use bloomsmith_filter::WhenTooFull;
use bloomsmith_proto::replica::forward_request::Work;
use bloomsmith_proto::replica::writer_service_server::{WriterService, WriterServiceServer};
use bloomsmith_proto::replica::{
    Decision, ForwardRequest, ForwardResponse, TransferRequest, TransferResponse,
};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status, Streaming};

use super::wire_forms::{self, Merged, Transfer};
use crate::error::Result;
use crate::replication::{MAX_MESSAGE_BYTES, Term, check_protocol};
use crate::store::MergeOptions;
use crate::writer::adds::Turn;
use crate::writer::{MergeSource, Router};

pub(crate) struct Service {
    router: Arc<Router>,
    stopping: CancellationToken,
}

/// Its streams end once `stopping` is cancelled and all that they have read is answered.
pub(crate) fn service(
    router: Arc<Router>,
    stopping: CancellationToken,
) -> InterceptedService<WriterServiceServer<Service>, impl Interceptor + Clone> {
    let service = WriterServiceServer::new(Service { router, stopping });
    InterceptedService::new(service.max_decoding_message_size(MAX_MESSAGE_BYTES), check_protocol)
}

/// One replica's stream. That replica bounds what it sends.
struct Inbox {
    router: Arc<Router>,
    sequences: BTreeMap<u64, OpenSequence>,
    /// Each ends with its sequence and its reply, unless it is abandoned.
    running: JoinSet<Option<(u64, ForwardResponse)>>,
}

#[derive(Default)]
struct OpenSequence {
    order: Turn,
    /// Its requests that are running or have failed. One that failed must go on refusing the rest.
    unsuccessful: usize,
    abandoned: CancellationToken,
}

type Replies = mpsc::UnboundedSender<Result<ForwardResponse, Status>>;

impl Inbox {
    async fn run(
        mut self,
        mut requests: Streaming<ForwardRequest>,
        replies: Replies,
        stopping: CancellationToken,
    ) {
        loop {
            let is_reading = !stopping.is_cancelled();
            tokio::select! {
                biased;
                Some(done) = self.running.join_next() => match done {
                    Ok(Some((sequence, reply))) => {
                        self.note_end(sequence, &reply);
                        let _ = replies.send(Ok(reply));
                    }
                    Ok(None) => {}
                    Err(_) => return,
                },
                () = stopping.cancelled(), if is_reading => {}
                request = requests.message(), if is_reading => match request {
                    Ok(Some(request)) => self.start(request),
                    // Nobody is left to hear of what is running.
                    _ => return,
                },
                else => return,
            }
        }
    }

    fn start(&mut self, ForwardRequest { sequence: id, number, term, work }: ForwardRequest) {
        let Some(work) = work.filter(|work| !matches!(work, Work::Abandon(_))) else {
            self.sequences.remove(&id).inspect(|sequence| sequence.abandoned.cancel());
            return;
        };
        let sequence = self.sequences.entry(id).or_default();
        sequence.unsuccessful += 1;
        let turn = sequence.order.next();
        let router = Arc::clone(&self.router);
        self.running.spawn(sequence.abandoned.clone().run_until_cancelled_owned(async move {
            let outcome = decide(&router, term.unwrap_or_default().into(), work, turn).await;
            let decision = wire_forms::encode_outcome(outcome, router.store.version());
            (id, ForwardResponse { number, decision: Some(decision) })
        }));
    }

    fn note_end(&mut self, id: u64, reply: &ForwardResponse) {
        if reply.decision.as_ref().is_some_and(|decision| decision.failure.is_empty())
            && let Some(sequence) = self.sequences.get_mut(&id)
        {
            sequence.unsuccessful -= 1;
            if sequence.unsuccessful == 0 {
                self.sequences.remove(&id);
            }
        }
    }
}

async fn decide(router: &Router, term: Term, work: Work, turn: Turn) -> Result<Decision> {
    let received = Instant::now();
    let office = router.office_in(term).await?;
    match work {
        Work::Add(add) => {
            let answer = office.tenure.add(wire_forms::decode_batch(add)?, turn).await?;
            Ok(wire_forms::encode_answer(answer, received))
        }
        Work::CommandJson(json) => {
            wire_forms::encode_result(&office.writer.execute(wire_forms::decode(&json)?).await?)
        }
        Work::Abandon(_) => Ok(Decision::default()),
    }
}

async fn transfer(router: &Router, mut requests: Streaming<TransferRequest>) -> Result<Decision> {
    let first = requests.message().await?.unwrap_or_default();
    let office = router.office_in(first.term.unwrap_or_default().into()).await?;
    let writer = &office.writer;
    let pieces = requests.map_ok(|request| request.data).err_into();
    let file =
        async { router.store.spool_pieces(pieces).await.map_err(|it| office.tenure.refusal(it)) };
    match wire_forms::decode(&first.json)? {
        Transfer::Import { name } => {
            wire_forms::encode_result(&writer.import(name, file.await?).await?)
        }
        Transfer::Merge { name, source, force, dry_run } => {
            let source = match source {
                Some(source) => MergeSource::Filter(source),
                None => MergeSource::File(file.await?),
            };
            let when_too_full = if force { WhenTooFull::Force } else { WhenTooFull::Refuse };
            let merged =
                writer.merge(&name, source, MergeOptions { when_too_full, dry_run }).await?;
            wire_forms::encode_result(&Merged::from(merged))
        }
    }
}

#[tonic::async_trait]
impl WriterService for Service {
    type ForwardStream = BoxStream<'static, Result<ForwardResponse, Status>>;

    async fn forward(
        &self,
        request: Request<Streaming<ForwardRequest>>,
    ) -> Result<Response<Self::ForwardStream>, Status> {
        self.router.replica.sender_of(&request)?;
        let router = Arc::clone(&self.router);
        let inbox = Inbox { router, sequences: BTreeMap::new(), running: JoinSet::new() };
        let (replies, outbox) = mpsc::unbounded_channel();
        tokio::spawn(inbox.run(request.into_inner(), replies, self.stopping.clone()));
        Ok(Response::new(UnboundedReceiverStream::new(outbox).boxed()))
    }

    async fn transfer(
        &self,
        request: Request<Streaming<TransferRequest>>,
    ) -> Result<Response<TransferResponse>, Status> {
        self.router.replica.sender_of(&request)?;
        let outcome = transfer(&self.router, request.into_inner()).await;
        let decision = wire_forms::encode_outcome(outcome, self.router.store.version());
        Ok(Response::new(TransferResponse { decision: Some(decision) }))
    }
}
