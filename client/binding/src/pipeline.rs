//! Bulk: batches that the language pushes in, and answers that it takes out in order.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bloomsmith_client::{BulkSummary, Filter, KeyBatch};
use futures_util::{Stream, StreamExt, TryStreamExt};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, mpsc, watch};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::task::AbortOnDropHandle;

use crate::keys::code_of;
use crate::{Op, Result};

/// Enough to keep a server busy while it syncs its log.
const MAX_UNANSWERED_BATCHES: usize = 64;

/// A stream of its own. Dropping it withdraws the batches that have not been sent.
///
/// To bound memory, take an answer before each further batch while it [is full](Self::is_full).
pub struct Pipeline {
    batches: mpsc::UnboundedSender<KeyBatch>,
    answers: Mutex<mpsc::UnboundedReceiver<Result<Vec<u8>>>>,
    unanswered: AtomicUsize,
    summary: watch::Receiver<BulkSummary>,
    _task: AbortOnDropHandle<()>,
}

impl Pipeline {
    /// It makes progress whenever `runtime` runs.
    pub fn start(filter: Filter, op: Op, runtime: &Handle) -> Self {
        let (batches, inbox) = mpsc::unbounded_channel();
        let (outbox, answers) = mpsc::unbounded_channel();
        let (totals, summary) = watch::channel(BulkSummary::default());
        let inbox = UnboundedReceiverStream::new(inbox);
        let task = runtime.spawn(async move {
            match op {
                Op::Add => {
                    let answers = filter.add_batches(inbox).map_ok(|reply| {
                        totals.send_modify(|summary| summary.record(&reply));
                        reply.answers().map(code_of).collect()
                    });
                    forward(answers, outbox).await;
                }
                Op::Contains => {
                    let replies = filter.contains_batches(inbox);
                    let answers = replies.map_ok(|reply| reply.answers().map(u8::from).collect());
                    forward(answers, outbox).await;
                }
            }
        });
        Self {
            batches,
            answers: Mutex::new(answers),
            unanswered: AtomicUsize::new(0),
            summary,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// Queues a batch that is at most [full](KeyBatch::is_full). Even an empty one is answered, and
    /// finds out whether the filter exists.
    pub fn send(&self, batch: KeyBatch) {
        self.unanswered.fetch_add(1, Relaxed);
        // If it has failed, its answers say why.
        let _ = self.batches.send(batch);
    }

    /// The batches whose answers have not been taken.
    pub fn unanswered(&self) -> usize {
        self.unanswered.load(Relaxed)
    }

    /// Whether an answer should be taken before the next batch is sent.
    pub fn is_full(&self) -> bool {
        self.unanswered() >= MAX_UNANSWERED_BATCHES
    }

    /// The answers to the oldest batch, or None once it has ended. An error ends it. Safe to cancel.
    pub async fn next(&self) -> Result<Option<Vec<u8>>> {
        let Some(answers) = self.answers.lock().await.recv().await else {
            return if self.unanswered() == 0 { Ok(None) } else { Err(crate::Error::abandoned()) };
        };
        self.unanswered.fetch_sub(1, Relaxed);
        answers.map(Some)
    }

    /// Of the adds that have been answered.
    pub fn summary(&self) -> BulkSummary {
        *self.summary.borrow()
    }
}

async fn forward(
    mut answers: impl Stream<Item = bloomsmith_client::Result<Vec<u8>>> + Unpin,
    outbox: mpsc::UnboundedSender<Result<Vec<u8>>>,
) {
    while let Some(answer) = answers.next().await {
        // If nobody listens, this task is about to be aborted.
        let _ = outbox.send(answer.map_err(Into::into));
    }
}
