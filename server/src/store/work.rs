//! Where the work on a batch runs: in place if it is short, otherwise off the async runtime.

use std::sync::Arc;

use bloomsmith_filter::{Added, Budget, KeyHash, Spec};

use super::{Entry, Store, Ticket};
use crate::error::Result;

/// A batch of up to this many keys takes about as long as handing it to another thread would.
const MAX_INLINE_KEYS: usize = 16_384;

/// One for each core, if the memory allows.
pub(super) fn workers(budget: &Budget) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    ((budget.limit() / (128 << 20)) as usize).clamp(2, cores + 1)
}

/// The keys of one request.
pub(crate) trait Keys: Send + Sync + 'static {
    fn count(&self) -> usize;
    fn hash(&self, spec: &Spec) -> Result<Vec<KeyHash>>;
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
        let worker = Arc::clone(&self.workers).acquire_owned().await;
        self.blocking(move |store| (work(store), drop(worker)).0).await
    }

    /// Adds the `keys` hashes that `hashes` makes, once the disk has room for them.
    pub(crate) async fn add_batch<H: AsRef<[KeyHash]> + Send + 'static>(
        self: &Arc<Self>,
        entry: &Arc<Entry>,
        keys: usize,
        hashes: impl FnOnce(&Spec) -> Result<H> + Send + 'static,
    ) -> Result<(Added, Ticket)> {
        let target = Arc::clone(entry);
        if keys > MAX_INLINE_KEYS {
            // The worker first, or all that queue for one would have been let past the disk's limit.
            let worker = Arc::clone(&self.workers).acquire_owned().await;
            self.room().await;
            let add =
                move |store: &Self| store.add(&target, hashes(target.filter.spec())?.as_ref());
            return self.blocking(move |store| (add(store), drop(worker)).0).await;
        }
        self.room().await;
        let hashes = hashes(entry.filter.spec())?;
        match self.try_add(entry, hashes.as_ref()) {
            Some(done) => Ok(done),
            None => self.blocking(move |store| store.add(&target, hashes.as_ref())).await,
        }
    }
}
