//! Running one stage of a stream ahead of the next.

use std::convert::Infallible;
use std::future::ready;
use std::pin::pin;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_stream::wrappers::WatchStream;
use tokio_util::task::AbortOnDropHandle;

use crate::error::Result;

/// Pulls `stage` on a task of its own, while what waits to be taken weighs less than `max_weight`.
///
/// A task, because a stage that was polled only on demand could be left waiting for ever by a
/// client that does not read, and with a lock or a permit that others need.
pub(crate) fn run_ahead<T: Send + 'static>(
    stage: impl Stream<Item = T> + Send + 'static,
    max_weight: usize,
    weight_of: impl Fn(&T) -> usize + Send + 'static,
) -> impl Stream<Item = T> + Send {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        let mut stage = pin!(stage);
        let free = Arc::new(Semaphore::new(max_weight));
        while let Some(item) = stage.next().await {
            let weight = weight_of(&item).min(max_weight) as u32;
            let permit = Arc::clone(&free).acquire_many_owned(weight).await;
            if sender.send((item, permit)).is_err() {
                return;
            }
        }
    }));
    stream::poll_fn(move |context| {
        // The stream owns the task, so dropping it stops the stage.
        let _task = &task;
        receiver.poll_recv(context).map(|next| next.map(|(item, _permit)| item))
    })
}

/// Runs the work that `start` gives on a task of its own, and yields the latest of what it reports,
/// and then its error. So it goes on even if nobody reads.
pub(crate) fn latest_reports<T, F>(
    start: impl FnOnce(Box<dyn Fn(T) + Send + Sync>) -> F,
) -> impl Stream<Item = Result<T>> + Send
where
    T: Copy + Send + Sync + 'static,
    F: Future<Output = Result<Infallible>> + Send + 'static,
{
    let (sender, reports) = watch::channel(None);
    let report = move |latest| {
        sender.send_replace(Some(latest));
    };
    let task = AbortOnDropHandle::new(tokio::spawn(start(Box::new(report))));
    let reports = WatchStream::from_changes(reports).filter_map(|it| ready(it.map(Ok)));
    reports.chain(stream::once(async { match task.await?? {} }))
}
