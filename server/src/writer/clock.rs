//! The running time, as one writer keeps it.

use std::time::Duration;

use tokio::time::Instant;

use crate::catalog::{Catalog, Moment, RunningTime, millis};
use crate::store::Store;

/// It goes on from the time that the catalog has, so the time without a writer does not count.
#[derive(Clone, Copy)]
pub(super) struct WriterClock {
    start: RunningTime,
    began: Instant,
}

impl WriterClock {
    /// Every earlier writer's changes must have been applied.
    pub(super) fn resume(store: &Store) -> Self {
        Self { start: store.manifest.catalog(Catalog::time).running, began: Instant::now() }
    }

    pub(super) fn running_time(self) -> RunningTime {
        self.start + millis(self.began.elapsed())
    }

    pub(super) fn now(self, store: &Store) -> Moment {
        Moment { running: self.running_time(), wall: store.wall_time() }
    }

    pub(super) fn instant_of(self, time: RunningTime) -> Instant {
        self.began + Duration::from_millis(time.saturating_sub(self.start))
    }
}
