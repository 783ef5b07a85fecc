//! The receiving end: `WriterService`.

use std::collections::BTreeMap;
use std::sync::Arc;

use bloomsmith_proto::replica::forward_request::Work;
use bloomsmith_proto::replica::writer_service_server::{WriterService, WriterServiceServer};
use bloomsmith_proto::replica::{
    Decision, ForwardRequest, ForwardResponse, KeepMergingRequest, KeepMergingResponse,
    TransferRequest, TransferResponse,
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

use super::wire_forms::{self, Followed, Imported, Merged, Transfer};
use crate::error::Result;
use crate::pipeline::latest_reports;
use crate::replication::protocol::{MAX_REPLICA_MESSAGE_BYTES, check_protocol};
use crate::replication::{Replica, Term, sender_of};
use crate::subscriptions::Sources;
use crate::writer::{BatchOrder, BatchTurn, MergeSource, Pull, WriterRole};

#[derive(Clone)]
pub(crate) struct WriterRpc {
    replica: Arc<Replica>,
    role: Arc<WriterRole>,
    sources: Arc<Sources>,
    stopping: CancellationToken,
}

/// Its streams end once `stopping` is cancelled and all that they have read is answered.
pub(crate) fn writer_rpc(
    replica: Arc<Replica>,
    role: Arc<WriterRole>,
    sources: Arc<Sources>,
    stopping: CancellationToken,
) -> InterceptedService<WriterServiceServer<WriterRpc>, impl Interceptor + Clone> {
    let server = WriterServiceServer::new(WriterRpc { replica, role, sources, stopping });
    InterceptedService::new(
        server.max_decoding_message_size(MAX_REPLICA_MESSAGE_BYTES),
        check_protocol,
    )
}

#[tonic::async_trait]
impl WriterService for WriterRpc {
    type ForwardStream = BoxStream<'static, Result<ForwardResponse, Status>>;
    type KeepMergingStream = BoxStream<'static, Result<KeepMergingResponse, Status>>;

    async fn forward(
        &self,
        request: Request<Streaming<ForwardRequest>>,
    ) -> Result<Response<Self::ForwardStream>, Status> {
        sender_of(&self.replica, &request)?;
        let inbox =
            Inbox { rpc: Arc::new(self.clone()), orders: BTreeMap::new(), running: JoinSet::new() };
        let (replies, outbox) = mpsc::unbounded_channel();
        tokio::spawn(inbox.run(request.into_inner(), replies));
        Ok(Response::new(UnboundedReceiverStream::new(outbox).map(Ok).boxed()))
    }

    async fn transfer(
        &self,
        request: Request<Streaming<TransferRequest>>,
    ) -> Result<Response<TransferResponse>, Status> {
        sender_of(&self.replica, &request)?;
        let outcome = self.decide_transfer(request.into_inner()).await;
        let decision = wire_forms::encode_outcome(outcome, self.replica.me.version());
        Ok(Response::new(TransferResponse { decision: Some(decision) }))
    }

    async fn keep_merging(
        &self,
        request: Request<KeepMergingRequest>,
    ) -> Result<Response<Self::KeepMergingStream>, Status> {
        sender_of(&self.replica, &request)?;
        let KeepMergingRequest { term, json } = request.into_inner();
        let rpc = self.clone();
        let reports = latest_reports(move |report| async move {
            let elected = rpc.role.writer_in(term.unwrap_or_default().into()).await?;
            wire_forms::decode::<Pull>(&json)?.follow(&elected.changes, &rpc.sources, &report).await
        });
        let replica = Arc::clone(&self.replica);
        let replies = reports.map(move |progress| {
            let outcome = progress.and_then(|it| wire_forms::encode_result(&Followed::from(it)));
            let decision = wire_forms::encode_outcome(outcome, replica.me.version());
            Ok(KeepMergingResponse { decision: Some(decision) })
        });
        Ok(Response::new(replies.take_until(self.stopping.clone().cancelled_owned()).boxed()))
    }
}

impl WriterRpc {
    async fn decide(&self, term: Term, work: Work, turn: BatchTurn) -> Result<Decision> {
        let received = Instant::now();
        let elected = self.role.writer_in(term).await?;
        match work {
            Work::Add(add) => {
                let outcome = elected.add(wire_forms::decode_batch(add)?, turn).await?;
                Ok(wire_forms::encode_add_outcome(outcome, received))
            }
            Work::CommandJson(json) => {
                let record = elected.changes.execute(wire_forms::decode(&json)?).await?;
                wire_forms::encode_result(&record)
            }
            Work::Abandon(_) => Ok(Decision::default()),
        }
    }

    async fn decide_transfer(&self, mut requests: Streaming<TransferRequest>) -> Result<Decision> {
        let first = requests.message().await?.unwrap_or_default();
        let elected = self.role.writer_in(first.term.unwrap_or_default().into()).await?;
        let changes = &elected.changes;
        let receive_file = async {
            let pieces = requests.map_ok(|request| request.data).err_into();
            self.replica
                .me
                .store
                .spool_pieces(pieces)
                .await
                .map_err(|error| changes.as_refusal(error))
        };
        match wire_forms::decode(&first.json)? {
            Transfer::Imports(imports) => {
                let outcomes = changes.import(imports, receive_file.await?).await?;
                let outcomes: Vec<_> = outcomes.into_iter().map(Imported::from).collect();
                wire_forms::encode_result(&outcomes)
            }
            Transfer::Merge { name, source, options } => {
                let source = match source {
                    Some(source) => MergeSource::Filter(source),
                    None => MergeSource::File(receive_file.await?),
                };
                let outcome = changes.merge(&name, source, options).await?;
                wire_forms::encode_result(&Merged::from(outcome))
            }
            Transfer::Pull(pull) => {
                wire_forms::encode_result(&Merged::from(pull.merge(changes, &self.sources).await?))
            }
        }
    }
}

/// One replica's stream. That replica bounds what it sends.
struct Inbox {
    rpc: Arc<WriterRpc>,
    /// By the id that the sender gave.
    orders: BTreeMap<u64, OpenOrder>,
    /// Each ends with the id of its order and its reply, unless it is abandoned.
    running: JoinSet<Option<(u64, ForwardResponse)>>,
}

#[derive(Default)]
struct OpenOrder {
    batches: BatchOrder,
    /// Its requests that are running or have failed. One that failed must go on refusing the rest.
    unsuccessful: usize,
    abandoned: CancellationToken,
}

impl Inbox {
    async fn run(
        mut self,
        mut requests: Streaming<ForwardRequest>,
        replies: mpsc::UnboundedSender<ForwardResponse>,
    ) {
        let stopping = self.rpc.stopping.clone();
        loop {
            let is_reading = !stopping.is_cancelled();
            tokio::select! {
                biased;
                Some(joined) = self.running.join_next() => {
                    let Ok(finished) = joined else { return };
                    if let Some((order_id, reply)) = finished {
                        self.note_finished(order_id, &reply);
                        // If the sender has gone, so have its requests.
                        let _ = replies.send(reply);
                    }
                }
                () = stopping.cancelled(), if is_reading => {}
                request = requests.message(), if is_reading => {
                    // Otherwise nobody is left to hear of what is running.
                    let Ok(Some(request)) = request else { return };
                    self.start(request);
                }
                else => return,
            }
        }
    }

    fn start(&mut self, request: ForwardRequest) {
        let ForwardRequest { sequence: order_id, number, term, work } = request;
        let Some(work) = work.filter(|work| !matches!(work, Work::Abandon(_))) else {
            if let Some(order) = self.orders.remove(&order_id) {
                order.abandoned.cancel();
            }
            return;
        };
        let order = self.orders.entry(order_id).or_default();
        order.unsuccessful += 1;
        let turn = order.batches.next_turn();
        let rpc = Arc::clone(&self.rpc);
        self.running.spawn(order.abandoned.clone().run_until_cancelled_owned(async move {
            let outcome = rpc.decide(term.unwrap_or_default().into(), work, turn).await;
            let decision = wire_forms::encode_outcome(outcome, rpc.replica.me.version());
            (order_id, ForwardResponse { number, decision: Some(decision) })
        }));
    }

    fn note_finished(&mut self, order_id: u64, reply: &ForwardResponse) {
        let has_succeeded =
            reply.decision.as_ref().is_some_and(|decision| decision.failure.is_empty());
        if has_succeeded && let Some(order) = self.orders.get_mut(&order_id) {
            order.unsuccessful -= 1;
            if order.unsuccessful == 0 {
                self.orders.remove(&order_id);
            }
        }
    }
}
