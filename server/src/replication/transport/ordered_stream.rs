//! A held stream to one replica, whose replies come in the order of its requests.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tonic::{Response, Status, Streaming};

/// All that a frozen replica costs. It is twice what calls can have in flight, so only a replica
/// that no call is waiting for is ever passed over.
const MAX_UNANSWERED_BYTES: usize = 24 << 20;

/// A batch that is hashed in many ways is larger, and counts as this, or it could never be sent.
const MAX_COUNTED_BYTES: usize = MAX_UNANSWERED_BYTES / 4;

/// What a request holds besides its encoded bytes.
const REQUEST_OVERHEAD_BYTES: usize = 256;

pub(crate) struct OrderedStream<Request, Reply> {
    queue: mpsc::UnboundedSender<(Request, Waiter<Reply>)>,
    free_bytes: Arc<Semaphore>,
    ended: CancellationToken,
}

struct Waiter<Reply> {
    /// Runs even if the caller has its majority and is gone.
    on_reply: Box<dyn FnOnce(&Reply) + Send>,
    caller: oneshot::Sender<Reply>,
    _bytes: OwnedSemaphorePermit,
}

/// Hands each request to the connection, and its waiter to the task that reads the replies. One
/// step does both, so the waiters are in the order of the wire.
pub(super) struct Outbox<Request, Reply> {
    queued: mpsc::UnboundedReceiver<(Request, Waiter<Reply>)>,
    sent: mpsc::UnboundedSender<Waiter<Reply>>,
}

impl<Request, Reply> Stream for Outbox<Request, Reply> {
    type Item = Request;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Request>> {
        let Some((request, waiter)) = ready!(self.queued.poll_recv(context)) else {
            return Poll::Ready(None);
        };
        let is_reply_awaited = self.sent.send(waiter).is_ok();
        Poll::Ready(is_reply_awaited.then_some(request))
    }
}

impl<Request: prost::Message + 'static, Reply: Send + 'static> OrderedStream<Request, Reply> {
    /// Lasts until `ended` is cancelled, and cancels that if it breaks. Without `is_open` it
    /// refuses every request.
    pub(super) fn new<F>(
        is_open: bool,
        ended: &CancellationToken,
        call: impl FnOnce(Outbox<Request, Reply>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Response<Streaming<Reply>>, Status>> + Send,
    {
        let (queue, queued) = mpsc::unbounded_channel();
        let (sent, waiters) = mpsc::unbounded_channel();
        if is_open {
            let end_contact = ended.clone().drop_guard();
            tokio::spawn(ended.clone().run_until_cancelled_owned(async move {
                let _end_contact = end_contact;
                if let Ok(replies) = call(Outbox { queued, sent }).await {
                    hand_out_replies(replies.into_inner(), waiters).await;
                }
            }));
        }
        let free_bytes = Arc::new(Semaphore::new(MAX_UNANSWERED_BYTES));
        Self { queue, free_bytes, ended: ended.clone() }
    }

    /// Queues `request` now, or fails: a replica that is far behind catches up better by repair.
    pub(crate) fn send<OnReply: FnOnce(&Reply) + Send + 'static>(
        &self,
        request: Request,
        on_reply: OnReply,
    ) -> impl Future<Output = Result<Reply, String>> + Send + use<Request, Reply, OnReply> {
        let bytes = (request.encoded_len() + REQUEST_OVERHEAD_BYTES).min(MAX_COUNTED_BYTES) as u32;
        let mut reply = None;
        if let Ok(permit) = Arc::clone(&self.free_bytes).try_acquire_many_owned(bytes) {
            let (caller, receiver) = oneshot::channel();
            let waiter = Waiter { on_reply: Box::new(on_reply), caller, _bytes: permit };
            // If the stream has ended, dropping the waiter ends the wait.
            let _ = self.queue.send((request, waiter));
            reply = Some(receiver);
        }
        let ended = self.ended.clone();
        async move {
            let reply = reply.ok_or("it is too far behind")?;
            match ended.run_until_cancelled(reply).await {
                Some(Ok(reply)) => Ok(reply),
                Some(Err(_)) | None => Err("it went out of touch".into()),
            }
        }
    }
}

/// Returns when the stream ends, breaks, or has a reply that nobody asked for.
async fn hand_out_replies<Reply>(
    mut replies: Streaming<Reply>,
    mut waiters: mpsc::UnboundedReceiver<Waiter<Reply>>,
) {
    while let Ok(Some(reply)) = replies.message().await
        && let Ok(Waiter { on_reply, caller, .. }) = waiters.try_recv()
    {
        on_reply(&reply);
        // The caller may have its majority already.
        let _ = caller.send(reply);
    }
}
