//! What a server does for the other shards, and for itself as one of them.

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::wire::{PartKeys, Piece, Pieces, ServerState};
use crate::catalog::Seat;
use crate::error::{Error, Result};
use crate::routing::Sequence;
use crate::writer::AddOutcome;

pub(crate) trait ShardServer: Send + Sync + 'static {
    fn state(&self) -> ServerState;

    /// Fails unless it is that shard.
    fn check_seat(&self, seat: Seat) -> Result<()>;

    fn add(&self, keys: PartKeys, turn: AddTurn) -> BoxFuture<'static, Result<AddOutcome>>;

    fn contains(&self, keys: PartKeys) -> BoxFuture<'static, Result<Vec<bool>>>;

    /// Does the task that `first` has.
    fn run(&self, first: Piece, rest: Pieces) -> Pieces;
}

/// The adds that one call has sent to one part so far.
#[derive(Default)]
pub(crate) struct AddOrder {
    last: Option<oneshot::Receiver<Sequence>>,
}

/// An add's place in an [`AddOrder`]. Dropping it unused refuses all behind it.
pub(crate) struct AddTurn {
    earlier: Option<oneshot::Receiver<Sequence>>,
    next: oneshot::Sender<Sequence>,
}

impl AddOrder {
    pub(crate) fn next_turn(&mut self) -> AddTurn {
        let (next, last) = oneshot::channel();
        AddTurn { earlier: self.last.replace(last), next }
    }
}

impl AddTurn {
    /// Waits until the add before has started.
    pub(crate) async fn wait(&mut self) -> Result<Sequence> {
        let Some(earlier) = self.earlier.take() else { return Ok(Sequence::default()) };
        earlier.await.map_err(|_| Error::earlier_batch_failed())
    }

    pub(crate) fn pass_on(self, sequence: Sequence) {
        // There may be no next.
        let _ = self.next.send(sequence);
    }
}
