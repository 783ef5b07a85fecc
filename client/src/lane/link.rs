//! One gRPC stream of batches, from its opening to its end.

use std::time::Duration;

use bloomsmith_proto::{
    AddStreamRequest, AddStreamResponse, Batch, ContainsStreamRequest, ContainsStreamResponse,
};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use super::Op;
use crate::connection::{Connection, Stub};
use crate::reply::Outcome;

pub(super) struct Message {
    pub name: String,
    pub batch: Batch,
    pub retry: bool,
}

type Replies = BoxStream<'static, Result<Outcome, Status>>;

pub(super) enum Link {
    Closed,
    /// Nothing is sent before the server has taken the stream, so a failure to connect leaves no
    /// add in doubt.
    Opening(BoxFuture<'static, Result<Link, Status>>),
    Open(mpsc::UnboundedSender<Message>, Replies),
}

pub(super) enum Event {
    Opened,
    Reply(Outcome),
    Ended(Status),
}

impl Link {
    pub fn open_after(pause: Duration, connection: &Connection, op: Op) -> Self {
        let stub = connection.stub();
        Self::Opening(Box::pin(async move {
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            let (messages, outbox) = mpsc::unbounded_channel();
            let outbox = UnboundedReceiverStream::new(outbox);
            let replies = match op {
                Op::Add => add(stub, outbox, false).await?,
                Op::AddWithoutAnswers => add(stub, outbox, true).await?,
                Op::Contains => contains(stub, outbox).await?,
            };
            Ok(Self::Open(messages, replies))
        }))
    }

    /// Waits for what happens next. Safe to cancel.
    pub async fn event(&mut self) -> Event {
        let status = match self {
            Self::Closed => return std::future::pending().await,
            Self::Opening(opening) => match opening.await {
                Ok(open) => {
                    *self = open;
                    return Event::Opened;
                }
                Err(status) => status,
            },
            Self::Open(_, replies) => match replies.next().await {
                Some(Ok(outcome)) => return Event::Reply(outcome),
                Some(Err(status)) => status,
                None => Status::unavailable("the stream ended early"),
            },
        };
        *self = Self::Closed;
        Event::Ended(status)
    }

    /// Ends the stream in order. Dropping it would show as a cancelled call on the server.
    pub async fn close(self) {
        if let Self::Open(messages, mut replies) = self {
            drop(messages);
            replies.next().await;
        }
    }
}

type Outbox = UnboundedReceiverStream<Message>;

async fn add(mut stub: Stub, outbox: Outbox, skip_new: bool) -> Result<Replies, Status> {
    let requests = outbox.map(move |Message { name, batch, retry }| AddStreamRequest {
        name,
        batch: Some(batch),
        retry,
        bitmap: true,
        skip_new,
        consistency: 0,
    });
    let outcome = |reply: AddStreamResponse| Outcome {
        bitmap: reply.is_new_bitmap,
        offset: 0,
        new_count: reply.new_count,
        uncertain: reply.uncertain,
        over_capacity: reply.over_capacity.then_some(reply.estimated_fp_rate),
    };
    Ok(stub.add_stream(requests).await?.into_inner().map_ok(outcome).boxed())
}

async fn contains(mut stub: Stub, outbox: Outbox) -> Result<Replies, Status> {
    let requests = outbox.map(|Message { name, batch, .. }| ContainsStreamRequest {
        name,
        batch: Some(batch),
        bitmap: true,
        consistency: 0,
    });
    let outcome = |reply: ContainsStreamResponse| Outcome {
        bitmap: reply.maybe_bitmap,
        ..Outcome::default()
    };
    Ok(stub.contains_stream(requests).await?.into_inner().map_ok(outcome).boxed())
}
