//! Changes to the catalog and to claims wait in one queue, from which the committer takes them in
//! groups.

use tokio::sync::{mpsc, oneshot};

use crate::catalog::{ClaimChange, Command, PreparedId, Record, TenureId, Uid};
use crate::error::{Error, Result};

/// Bounds the size of an entry in Raft's log, and how long a claim waits behind creates.
pub(super) const MAX_GROUP: usize = 1024;

/// Whatever must live until it is known whether a change was applied.
pub(super) type Held = Box<dyn Send>;

pub(super) type Replier<T> = oneshot::Sender<Result<T>>;

pub(super) struct ClaimRequest {
    pub(super) uid: Uid,
    pub(super) tenure: TenureId,
    pub(super) keys: u64,
    pub(super) needed_bytes: u64,
    /// Granted instead while memory is plentiful, which saves later claims.
    pub(super) ample_bytes: u64,
}

pub(super) enum ChangeRequest {
    /// With `import`, a create whose filter is prepared.
    Command {
        command: Command,
        import: Option<Held>,
        reply: Replier<Option<Record>>,
    },
    Merge {
        uid: Uid,
        prepared: PreparedId,
        held: Held,
        reply: Replier<()>,
    },
    /// The reply has the bytes granted.
    Claim {
        claim: ClaimRequest,
        reply: Replier<u64>,
    },
    LowerClaim {
        change: ClaimChange,
        reply: Replier<()>,
    },
    NoteTime {
        reply: Replier<()>,
    },
}

impl ChangeRequest {
    /// Whether its caller has gone, and nothing needs it done all the same.
    pub(super) fn is_abandoned(&self) -> bool {
        match self {
            Self::Command { reply, .. } => reply.is_closed(),
            Self::Merge { reply, .. } | Self::NoteTime { reply } => reply.is_closed(),
            Self::Claim { reply, .. } => reply.is_closed(),
            Self::LowerClaim { .. } => false,
        }
    }

    pub(super) fn refuse(self, error: Error) {
        match self {
            Self::Command { reply, .. } => send_reply(reply, Err(error)),
            Self::Claim { reply, .. } => send_reply(reply, Err(error)),
            Self::Merge { reply, .. }
            | Self::LowerClaim { reply, .. }
            | Self::NoteTime { reply } => send_reply(reply, Err(error)),
        }
    }
}

pub(super) fn send_reply<T>(reply: Replier<T>, outcome: Result<T>) {
    // The caller may have gone.
    let _ = reply.send(outcome);
}

#[derive(Clone)]
pub(super) struct Queue(mpsc::UnboundedSender<ChangeRequest>);

/// The committer's end of the queue.
pub(super) struct QueuedRequests {
    queued: mpsc::UnboundedReceiver<ChangeRequest>,
    /// They go first in the next group.
    pub(super) postponed: Vec<ChangeRequest>,
}

impl Queue {
    /// It has no bound of its own: its callers are calls in progress, which have one.
    pub(super) fn new() -> (Self, QueuedRequests) {
        let (sender, queued) = mpsc::unbounded_channel();
        (Self(sender), QueuedRequests { queued, postponed: Vec::new() })
    }

    pub(super) async fn command(
        &self,
        command: Command,
        import: Option<Held>,
    ) -> Result<Option<Record>> {
        let (reply, replied) = oneshot::channel();
        self.send(ChangeRequest::Command { command, import, reply });
        wait_for_reply(replied).await
    }

    pub(super) async fn merge(&self, uid: Uid, prepared: PreparedId, held: Held) -> Result<()> {
        let (reply, replied) = oneshot::channel();
        self.send(ChangeRequest::Merge { uid, prepared, held, reply });
        wait_for_reply(replied).await
    }

    pub(super) async fn note_time(&self) -> Result<()> {
        let (reply, replied) = oneshot::channel();
        self.send(ChangeRequest::NoteTime { reply });
        wait_for_reply(replied).await
    }

    /// Returns the bytes granted. A claim changes no filter, whatever becomes of it.
    pub(super) async fn claim(&self, claim: ClaimRequest) -> Result<u64> {
        let (reply, replied) = oneshot::channel();
        self.send(ChangeRequest::Claim { claim, reply });
        wait_for_reply(replied).await.map_err(Error::before_any_change)
    }

    /// Queues `change` now, whether or not the reply is awaited.
    pub(super) fn lower_claim(&self, change: ClaimChange) -> oneshot::Receiver<Result<()>> {
        let (reply, replied) = oneshot::channel();
        self.send(ChangeRequest::LowerClaim { change, reply });
        replied
    }

    fn send(&self, request: ChangeRequest) {
        if let Err(mpsc::error::SendError(request)) = self.0.send(request) {
            request.refuse(Error::writer_is_changing());
        }
    }
}

async fn wait_for_reply<T>(replied: oneshot::Receiver<Result<T>>) -> Result<T> {
    replied.await.unwrap_or_else(|_| Err(Error::Interrupted("the writer stopped".into())))
}

impl QueuedRequests {
    /// All that are waiting, once there is one. None when the queue is closed and empty.
    pub(super) async fn next_group(&mut self) -> Option<Vec<ChangeRequest>> {
        if self.postponed.is_empty() {
            self.postponed.push(self.queued.recv().await?);
        }
        let mut requests = std::mem::take(&mut self.postponed);
        // On top of the postponed ones, or commands that wait for one name would keep out all others.
        requests.extend(std::iter::from_fn(|| self.queued.try_recv().ok()).take(MAX_GROUP));
        Some(requests)
    }

    pub(super) fn close(&mut self) {
        self.queued.close();
    }

    /// Ends once the queue is closed.
    pub(super) async fn refuse_all(&mut self, error: impl Fn() -> Error) {
        while let Some(requests) = self.next_group().await {
            for request in requests {
                request.refuse(error());
            }
        }
    }
}
