//! Where the work on a batch runs: in place if it is short, otherwise off the async runtime.

use std::sync::Arc;

use bloomsmith_filter::{Added, Budget, KeyHash, Spec};
use tokio::sync::Semaphore;

use super::{Entry, Store, Ticket};
use crate::error::Result;

/// A batch of up to this many keys takes about as long as handing it to another thread would.
const MAX_INLINE_KEYS: usize = 16_384;

/// One for each core, if the memory allows.
pub(super) fn workers(budget: &Budget) -> Arc<Semaphore> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Arc::new(Semaphore::new(((budget.limit() / (128 << 20)) as usize).clamp(2, cores + 1)))
}

/// The keys of one request.
pub(crate) trait Keys: Send + Sync + 'static {
    fn count(&self) -> usize;
    fn hash(&self, spec: &Spec) -> Result<Hashes>;
}

/// The keys of one request, hashed for one filter.
pub(crate) type Hashes = Arc<Vec<KeyHash>>;

impl Keys for Hashes {
    fn count(&self) -> usize {
        self.len()
    }

    fn hash(&self, _: &Spec) -> Result<Hashes> {
        Ok(Arc::clone(self))
    }
}

impl Store {
    /// Runs `work` without blocking the async runtime.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = Arc::clone(self);
        self.platform.workers.run(move || work(&store)).await
    }

    /// Runs `work`, whose time follows `keys`. A large batch's hashes take megabytes, so only a
    /// few are worked on at once.
    pub(crate) async fn work_on<T: Send + 'static>(
        self: &Arc<Self>,
        keys: usize,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if keys <= MAX_INLINE_KEYS {
            return work(self);
        }
        let worker = Arc::clone(&self.query_workers).acquire_owned().await;
        self.blocking(move |store| (work(store), drop(worker)).0).await
    }

    /// The hashes of `keys` for the filter of `entry`.
    pub(crate) async fn hash(
        self: &Arc<Self>,
        entry: &Entry,
        keys: Arc<dyn Keys>,
    ) -> Result<Hashes> {
        let spec = *entry.filter.spec();
        self.work_on(keys.count(), move |_| keys.hash(&spec)).await
    }

    /// Adds the `keys` hashes that `hashes` makes, once the disk has room for them. That runs on
    /// the adding thread just before the bits are set, so it can also be a last check.
    pub(crate) async fn add_batch(
        self: &Arc<Self>,
        entry: &Arc<Entry>,
        keys: usize,
        max_bytes: u64,
        hashes: impl Fn(&Spec) -> Result<Hashes> + Send + 'static,
    ) -> Result<(Added, Ticket, Hashes)> {
        let mut worker = None;
        if keys > MAX_INLINE_KEYS {
            // The worker first, or all that queue for one would have been let past the disk's limit.
            worker = Arc::clone(&self.add_workers).acquire_owned().await.ok();
        }
        self.room().await;
        if keys <= MAX_INLINE_KEYS {
            let hashes = hashes(entry.filter.spec())?;
            if let Some((added, ticket)) = self.try_add(entry, &hashes) {
                return Ok((added, ticket, hashes));
            }
        }
        let entry = Arc::clone(entry);
        let add = move |store: &Self| {
            let _worker = worker;
            let hashes = hashes(entry.filter.spec())?;
            let (added, ticket) = store.add(&entry, &hashes, max_bytes)?;
            Ok((added, ticket, hashes))
        };
        self.blocking(add).await
    }
}
