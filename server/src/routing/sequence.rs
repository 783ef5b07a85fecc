//! Keeping the batches of one call in order on their way to the writer, through changes of writer.
//!
//! A batch need not wait for the reply to the one before. It follows on the same route, where the
//! writer applies them in order and refuses all behind one that it refuses. Those that are refused
//! then go to the next writer, again each behind the one before.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::forwarder::RemoteOrder;
use crate::error::{Error, Result};
use crate::limits::KeyPermit;
use crate::writer::{AddOutcome, BatchOrder, ElectedWriter, HashedBatch};

/// A way to one writer that keeps batches in order.
pub(super) enum OrderedRoute {
    Here(Arc<ElectedWriter>, Mutex<BatchOrder>),
    Remote(RemoteOrder),
}

impl OrderedRoute {
    /// Gives `batch` its turn now.
    pub(super) fn send(&self, batch: HashedBatch) -> BoxFuture<'static, Result<AddOutcome>> {
        match self {
            Self::Here(writer, order) => {
                Arc::clone(writer).add(batch, order.lock().next_turn()).boxed()
            }
            Self::Remote(order) => order.add(batch).boxed(),
        }
    }
}

/// How far a batch has got, for the one behind it.
#[derive(Clone)]
pub(super) enum BatchState {
    Unsent,
    Sent(Arc<OrderedRoute>),
    Applied,
}

/// The batches of one call so far.
#[derive(Default)]
pub(crate) struct Sequence {
    last: Option<watch::Receiver<BatchState>>,
}

/// One batch of a sequence. Dropping it before it is applied fails all behind it.
pub(crate) struct SequencedBatch {
    pub(super) earlier: Sequence,
    state: watch::Sender<BatchState>,
    _quota: KeyPermit,
}

impl Sequence {
    pub(super) fn push(&mut self, quota: KeyPermit) -> SequencedBatch {
        let (state, receiver) = watch::channel(BatchState::Unsent);
        let earlier = Self { last: self.last.replace(receiver) };
        SequencedBatch { earlier, state, _quota: quota }
    }

    /// Waits until every batch so far has been applied.
    pub(crate) async fn wait_until_applied(&mut self) -> Result<()> {
        self.wait_for(|state| matches!(state, BatchState::Applied)).await?;
        Ok(())
    }

    /// The route on which the next batch must follow. None once it may take any. `refused_on` is
    /// one that has refused it already, and so will refuse it again.
    pub(super) async fn route_to_follow(
        &mut self,
        refused_on: Option<&Arc<OrderedRoute>>,
    ) -> Result<Option<Arc<OrderedRoute>>> {
        let may_follow = |state: &BatchState| match state {
            BatchState::Unsent => false,
            BatchState::Sent(route) => {
                refused_on.is_none_or(|refused| !Arc::ptr_eq(refused, route))
            }
            BatchState::Applied => true,
        };
        match self.wait_for(may_follow).await? {
            BatchState::Sent(route) => Ok(Some(route)),
            BatchState::Unsent | BatchState::Applied => Ok(None),
        }
    }

    async fn wait_for(&mut self, holds: impl FnMut(&BatchState) -> bool) -> Result<BatchState> {
        let Some(last) = &mut self.last else { return Ok(BatchState::Applied) };
        let state = last.wait_for(holds).await.map(|state| state.clone());
        state.map_err(|_| Error::earlier_batch_failed())
    }
}

impl SequencedBatch {
    pub(super) fn set_state(&self, state: BatchState) {
        self.state.send_replace(state);
    }
}
