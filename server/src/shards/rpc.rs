//! The receiving end: `ShardService`.

use std::sync::Arc;

use bloomsmith_proto::bitmap;
use bloomsmith_proto::replica::shard_service_server::{ShardService, ShardServiceServer};
use bloomsmith_proto::replica::{
    BatchesRequest, BatchesResponse, Decision, IntroduceRequest, IntroduceResponse, RunRequest,
    RunResponse,
};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status, Streaming};

use super::list::ShardList;
use super::sequences::Sequences;
use super::server::ShardServer;
use super::wire::{Introduction, PartKeys, Piece, seat_meant};
use crate::error::{Error, Result};
use crate::replication::protocol::{MAX_REPLICA_MESSAGE_BYTES, check_protocol};
use crate::routing::wire_forms;
use crate::writer::AddOutcome;

pub(crate) struct ShardRpc {
    list: ShardList,
    run_id: u64,
    /// None while the server starts.
    server: Option<Arc<dyn ShardServer>>,
    stopping: CancellationToken,
}

/// Its streams of batches end once `stopping` is cancelled and all that they have read is answered.
pub(crate) fn shard_rpc(
    list: ShardList,
    run_id: u64,
    server: Option<Arc<dyn ShardServer>>,
    stopping: CancellationToken,
) -> InterceptedService<ShardServiceServer<ShardRpc>, impl Interceptor + Clone> {
    let service = ShardServiceServer::new(ShardRpc { list, run_id, server, stopping });
    InterceptedService::new(
        service.max_decoding_message_size(MAX_REPLICA_MESSAGE_BYTES),
        check_protocol,
    )
}

#[tonic::async_trait]
impl ShardService for ShardRpc {
    type BatchesStream = BoxStream<'static, Result<BatchesResponse, Status>>;
    type RunStream = BoxStream<'static, Result<RunResponse, Status>>;

    async fn introduce(
        &self,
        request: Request<IntroduceRequest>,
    ) -> Result<Response<IntroduceResponse>, Status> {
        let caller = request.into_inner().address;
        let introduction = Introduction {
            run_id: self.run_id,
            shard_count: self.list.count(),
            shard_of_caller: self.list.shard_of(&caller),
            state: self.server.as_ref().map(|server| server.state()),
        };
        Ok(Response::new(IntroduceResponse { json: wire_forms::encode(&introduction)? }))
    }

    async fn batches(
        &self,
        request: Request<Streaming<BatchesRequest>>,
    ) -> Result<Response<Self::BatchesStream>, Status> {
        let server = self.server_meant(&request)?;
        let inbox =
            Inbox { server, sequences: Sequences::default(), running: FuturesUnordered::new() };
        let (replies, outbox) = mpsc::unbounded_channel();
        tokio::spawn(inbox.run(request.into_inner(), replies, self.stopping.clone()));
        Ok(Response::new(UnboundedReceiverStream::new(outbox).map(Ok).boxed()))
    }

    async fn run(
        &self,
        request: Request<Streaming<RunRequest>>,
    ) -> Result<Response<Self::RunStream>, Status> {
        let server = self.server_meant(&request);
        let mut pieces = request.into_inner().map(|request| Piece::decode(request?.piece)).boxed();
        let first =
            pieces.next().await.unwrap_or_else(|| Err(wire_forms::malformed("it is empty")));
        let replies = match (server, first) {
            (Ok(server), Ok(first)) => server.run(first, pieces),
            (Err(error), _) | (_, Err(error)) => stream::iter([Err(error)]).boxed(),
        };
        Ok(Response::new(replies.map(Piece::encode_outcome).map(Ok).boxed()))
    }
}

impl ShardRpc {
    fn server_meant<T>(&self, request: &Request<T>) -> Result<Arc<dyn ShardServer>> {
        let seat = seat_meant(request).ok_or_else(|| wire_forms::malformed("its seat"))?;
        let server = self.server.clone().ok_or(Error::NotReady(" yet: it is starting"));
        let checked = server.and_then(|server| server.check_seat(seat).map(|()| server));
        checked.map_err(|error| error.on_shard(seat.shard))
    }
}

/// One server's stream. That server bounds what it sends.
struct Inbox {
    server: Arc<dyn ShardServer>,
    sequences: Sequences,
    /// Each ends with its request's sequence and number. They share this task, since waking
    /// another costs more than most of them do.
    running: FuturesUnordered<BoxFuture<'static, (u64, u64, Result<Decision>)>>,
}

impl Inbox {
    async fn run(
        mut self,
        mut requests: Streaming<BatchesRequest>,
        replies: mpsc::UnboundedSender<BatchesResponse>,
        stopping: CancellationToken,
    ) {
        loop {
            let is_reading = !stopping.is_cancelled();
            tokio::select! {
                biased;
                Some((sequence, number, outcome)) = self.running.next() => {
                    self.sequences.note_finished(sequence, outcome.is_err());
                    let decision = Some(wire_forms::encode_outcome(outcome, 0));
                    // If the sender has gone, so have its requests.
                    let _ = replies.send(BatchesResponse { number, decision });
                }
                () = stopping.cancelled(), if is_reading => {}
                request = requests.message(), if is_reading => {
                    let Ok(Some(request)) = request else { return };
                    self.start(request);
                }
                else => return,
            }
        }
    }

    fn start(&mut self, batch: BatchesRequest) {
        let BatchesRequest { number, sequence, .. } = batch;
        let deciding = match sequence {
            0 => self.start_query(batch),
            _ => self.start_add(batch),
        };
        self.running.push(deciding.map(move |outcome| (sequence, number, outcome)).boxed());
    }

    fn start_query(&self, batch: BatchesRequest) -> BoxFuture<'static, Result<Decision>> {
        let server = Arc::clone(&self.server);
        Box::pin(async move {
            let present = server.contains(PartKeys::decode(batch)?).await?;
            Ok(Decision { new: bitmap::pack(&present).into(), ..Decision::default() })
        })
    }

    fn start_add(&mut self, batch: BatchesRequest) -> BoxFuture<'static, Result<Decision>> {
        let turn = self.sequences.next_turn(batch.sequence);
        let (server, received) = (Arc::clone(&self.server), Instant::now());
        async move {
            let outcome = server.add(PartKeys::decode(batch)?, turn?).await?;
            let outcome = AddOutcome { placement: Default::default(), ..outcome };
            Ok(wire_forms::encode_add_outcome(outcome, received))
        }
        .boxed()
    }
}
