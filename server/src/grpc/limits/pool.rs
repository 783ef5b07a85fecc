//! Something scarce that calls queue for. A client that stalls while others queue loses its
//! connection, so it cannot hold them up.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How long a client may keep a lease waiting while others queue, and while none does.
const PATIENCE_IF_WANTED: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) struct Pool {
    name: &'static str,
    free: Arc<Semaphore>,
    queued: AtomicUsize,
    next_lease: AtomicU64,
    /// The leases that wait for their client: since when, and how to hang up on it.
    waiting: Mutex<HashMap<u64, (Instant, CancellationToken)>>,
}

/// A share of a pool, given back on drop.
pub(crate) struct Lease {
    pool: Arc<Pool>,
    id: u64,
    hang_up: CancellationToken,
    /// Without one, the lease is an overdraft and counts as queued.
    permit: Option<OwnedSemaphorePermit>,
}

impl Pool {
    pub(super) fn new(name: &'static str, size: usize) -> Arc<Self> {
        let (queued, next_lease, waiting) = Default::default();
        Arc::new(Self { name, free: Arc::new(Semaphore::new(size)), queued, next_lease, waiting })
    }

    /// Waits for `amount`, in turn. `hang_up` closes the caller's connection.
    pub(crate) async fn lease(self: &Arc<Self>, amount: u32, hang_up: &CancellationToken) -> Lease {
        let mut lease = self.overdraw(amount, hang_up);
        if lease.permit.is_none() {
            // The semaphore is never closed.
            lease.permit = Arc::clone(&self.free).acquire_many_owned(amount).await.ok();
            self.queued.fetch_sub(1, Relaxed);
        }
        lease
    }

    /// Takes `amount` at once, even if it is not free: for memory that is already in use.
    pub(super) fn overdraw(self: &Arc<Self>, amount: u32, hang_up: &CancellationToken) -> Lease {
        let permit = Arc::clone(&self.free).try_acquire_many_owned(amount).ok();
        self.queued.fetch_add(permit.is_none().into(), Relaxed);
        let id = self.next_lease.fetch_add(1, Relaxed);
        Lease { pool: Arc::clone(self), id, hang_up: hang_up.clone(), permit }
    }

    pub(crate) fn hang_up_on_stalled_clients(&self) {
        let patience = if self.queued.load(Relaxed) > 0 { PATIENCE_IF_WANTED } else { PATIENCE };
        for (since, hang_up) in self.waiting.lock().values() {
            if since.elapsed() > patience && !hang_up.is_cancelled() {
                tracing::warn!(
                    limit = self.name,
                    "closing a connection that stalled for {patience:?}"
                );
                hang_up.cancel();
            }
        }
    }
}

impl Lease {
    /// From now on it is the client's turn to send or to read.
    pub(crate) fn wait_for_client(&self) {
        self.pool.waiting.lock().insert(self.id, (Instant::now(), self.hang_up.clone()));
    }

    pub(crate) fn client_is_done(&self) {
        self.pool.waiting.lock().remove(&self.id);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.client_is_done();
        self.pool.queued.fetch_sub(self.permit.is_none().into(), Relaxed);
    }
}
