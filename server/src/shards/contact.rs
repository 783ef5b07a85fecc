//! One listed server: whether it answers, and the connections to it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bloomsmith_proto::replica::{RunRequest, RunResponse};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryFutureExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Code, Status, Streaming};

use super::batch_link::BatchLink;
use super::discovery::Position;
use super::wire::{self, Introduction, Piece, Pieces, ShardStub, lost, meant_for};
use crate::catalog::Seat;
use crate::error::{Error, Result};
use crate::limits::MAX_STREAMS_PER_CONNECTION;
use crate::replication::Dialer;

/// A frozen server holds up calls for at most these two together.
const ASK_PERIOD: Duration = Duration::from_millis(500);
const ANSWER_TIMEOUT: Duration = Duration::from_millis(1500);

/// For a server that is not ready, has a list of another length, or does not answer.
const IMPATIENT_ASK_PERIOD: Duration = Duration::from_millis(100);

/// Well below the limit, since a stream that has ended here may not have there.
const TASKS_PER_CONNECTION: usize = MAX_STREAMS_PER_CONNECTION as usize / 2;

pub(super) struct Contact {
    pub(super) shard: u16,
    pub(super) address: String,
    dialer: Arc<Dialer>,
    heard: Mutex<Heard>,
}

/// The latest of a server.
#[derive(Clone)]
pub(super) enum Heard {
    Nothing {
        since: Instant,
        cause: String,
    },
    /// It answers, but was started without `--shards`.
    Unsharded {
        since: Instant,
    },
    Answer(Arc<Introduction>, Arc<Connections>),
}

/// Those to one server, for as long as it answers.
pub(super) struct Connections {
    shard: u16,
    address: String,
    dialer: Arc<Dialer>,
    ended: CancellationToken,
    batches: Mutex<Option<Arc<BatchLink>>>,
    /// Each running task holds the one that it uses.
    for_tasks: Mutex<Vec<Arc<ShardStub>>>,
}

struct RunningTask {
    connections: Arc<Connections>,
    replies: Streaming<RunResponse>,
    _stub: Arc<ShardStub>,
    /// Its requests could otherwise keep the call open.
    _end_requests: DropGuard,
}

/// A type of its own, since the compiler cannot prove that a call with the boxed stream is `Send`.
struct Requests(BoxStream<'static, RunRequest>);

impl Contact {
    pub(super) fn new(shard: u16, address: String, dialer: Arc<Dialer>) -> Self {
        let cause = "it has not answered yet".into();
        Self {
            shard,
            address,
            dialer,
            heard: Heard::Nothing { since: Instant::now(), cause }.into(),
        }
    }

    pub(super) fn heard(&self) -> Heard {
        match &*self.heard.lock() {
            Heard::Answer(_, connections) if connections.ended.is_cancelled() => {
                Heard::Nothing { since: Instant::now(), cause: "its connection broke".into() }
            }
            heard => heard.clone(),
        }
    }

    /// Asks the server how it is, until this is dropped.
    pub(super) async fn watch(&self, position: &Position) {
        loop {
            let failure = self.watch_while_it_answers(position).await;
            let since = match self.heard() {
                Heard::Nothing { since, .. } | Heard::Unsharded { since } => since,
                Heard::Answer(..) => Instant::now(),
            };
            *self.heard.lock() = match failure {
                Some(cause) => Heard::Nothing { since, cause },
                None => Heard::Unsharded { since },
            };
            sleep(IMPATIENT_ASK_PERIOD).await;
        }
    }

    /// Returns why it does not, or None for a server that has no shards.
    async fn watch_while_it_answers(&self, position: &Position) -> Option<String> {
        let connections = Arc::new(Connections {
            shard: self.shard,
            address: self.address.clone(),
            dialer: Arc::clone(&self.dialer),
            ended: CancellationToken::new(),
            batches: Mutex::default(),
            for_tasks: Mutex::default(),
        });
        let _end_its_calls = connections.ended.clone().drop_guard();
        let mut stub = match connections.dial() {
            Ok(stub) => stub,
            Err(error) => return Some(error.to_string()),
        };
        loop {
            let introduction = match timeout(
                ANSWER_TIMEOUT,
                wire::introduce(&mut stub, &position.address),
            )
            .await
            {
                Ok(Ok(introduction)) => introduction,
                Ok(Err(status)) if status.code() == Code::Unimplemented => return None,
                Ok(Err(status)) => return Some(self.dialer.explain(&status)),
                Err(_) => return Some("it does not answer".into()),
            };
            // The connection would stay with that server, long after the name is mended.
            if let Some(other) = introduction.address()
                && other != self.address
                && position.list.shard_of(other).is_some()
            {
                return Some(format!("that name leads to the server at {other}"));
            }
            let is_ready = introduction.shard_count == position.list.count()
                && introduction
                    .state
                    .as_ref()
                    .is_some_and(|it| it.health.majority && it.seat.is_some());
            *self.heard.lock() = Heard::Answer(introduction.into(), Arc::clone(&connections));
            let pause = sleep(if is_ready { ASK_PERIOD } else { IMPATIENT_ASK_PERIOD });
            if connections.ended.run_until_cancelled(pause).await.is_none() {
                return Some("its connection broke".into());
            }
        }
    }
}

impl Connections {
    pub(super) fn batches(&self, seat: Seat) -> Result<Arc<BatchLink>> {
        let mut batches = self.batches.lock();
        if let Some(link) = &*batches {
            return Ok(Arc::clone(link));
        }
        let link = BatchLink::open(self.dial()?, seat, self.address.clone(), self.ended.clone());
        Ok(Arc::clone(batches.insert(link)))
    }

    /// The replies to a task, whose first piece says what it is. Dropping them stops it.
    pub(super) fn run(
        self: Arc<Self>,
        seat: Seat,
        pieces: BoxStream<'static, Piece>,
    ) -> Result<Pieces> {
        let stub = self.stub_for_a_task()?;
        let dropped = CancellationToken::new();
        let pieces = pieces.map(Piece::into_request).take_until(dropped.clone().cancelled_owned());
        let end_requests = dropped.drop_guard();
        let (request, mut calling) =
            (meant_for(seat, Requests(pieces.boxed())), ShardStub::clone(&stub));

        let start = async move {
            let replies = self.while_in_touch(calling.run(request)).await?.into_inner();
            let task = RunningTask {
                connections: self,
                replies,
                _stub: stub,
                _end_requests: end_requests,
            };
            Ok(stream::try_unfold(task, RunningTask::next_reply))
        };
        Ok(start.try_flatten_stream().boxed())
    }

    /// A failure makes later calls go to another replica, until this one answers again.
    async fn while_in_touch<T>(&self, call: impl Future<Output = Result<T, Status>>) -> Result<T> {
        if let Some(Ok(reply)) = self.ended.run_until_cancelled(call).await {
            return Ok(reply);
        }
        self.ended.cancel();
        Err(lost(self.shard, &self.address))
    }

    fn stub_for_a_task(&self) -> Result<Arc<ShardStub>> {
        let mut stubs = self.for_tasks.lock();
        if let Some(stub) = stubs.iter().find(|it| Arc::strong_count(it) <= TASKS_PER_CONNECTION) {
            return Ok(Arc::clone(stub));
        }
        let stub = Arc::new(self.dial()?);
        stubs.push(Arc::clone(&stub));
        Ok(stub)
    }

    fn dial(&self) -> Result<ShardStub> {
        let channel = self.dialer.dial(&self.address);
        let channel = channel.map_err(|cause| Error::ShardDown { shard: self.shard, cause })?;
        Ok(wire::stub(&self.dialer, channel))
    }
}

impl RunningTask {
    async fn next_reply(mut self) -> Result<Option<(Piece, Self)>> {
        let reply = self.connections.while_in_touch(self.replies.message()).await?;
        Ok(reply.map(Piece::decode_outcome).transpose()?.map(|piece| (piece, self)))
    }
}

impl Stream for Requests {
    type Item = RunRequest;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<RunRequest>> {
        self.0.poll_next_unpin(context)
    }
}
