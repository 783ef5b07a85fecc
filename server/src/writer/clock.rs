//! The running time, as one writer keeps it.
//!
//! It counts only time in which an add could have renewed its filter. So it stands still while the
//! disk takes no keys, and while the process is frozen.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::catalog::{Catalog, Moment, RunningTime, millis};
use crate::store::Store;

const TICK_PERIOD: Duration = Duration::from_millis(100);

/// The most that counts of the time between two ticks.
const MAX_STEP: Duration = Duration::from_millis(500);

/// It goes on from the time that the catalog has, so the time without a writer does not count.
#[derive(Clone)]
pub(super) struct WriterClock {
    start: RunningTime,
    last_tick: Arc<Mutex<Tick>>,
}

struct Tick {
    instant: Instant,
    /// What had been counted by then.
    counted: Duration,
    /// How much more may be counted before the next tick.
    max_step: Duration,
}

impl Tick {
    fn new(store: &Store, instant: Instant, counted: Duration) -> Self {
        let takes_keys = store.disk_guard.check_takes_keys().is_ok();
        Self { instant, counted, max_step: if takes_keys { MAX_STEP } else { Duration::ZERO } }
    }

    fn counted_at(&self, now: Instant) -> Duration {
        self.counted + now.duration_since(self.instant).min(self.max_step)
    }
}

impl WriterClock {
    /// Every earlier writer's changes must have been applied.
    pub(super) fn resume(store: &Store) -> Self {
        let start = store.manifest.catalog(Catalog::time).running;
        let first_tick = Tick::new(store, Instant::now(), Duration::ZERO);
        Self { start, last_tick: Arc::new(Mutex::new(first_tick)) }
    }

    /// Runs until it is dropped. Without it, the clock stops.
    pub(super) async fn keep_ticking(&self, store: &Store) {
        loop {
            sleep(TICK_PERIOD).await;
            // The time is read under the lock, so that no reader has seen a later one.
            let mut last_tick = self.last_tick.lock();
            let now = Instant::now();
            *last_tick = Tick::new(store, now, last_tick.counted_at(now));
        }
    }

    pub(super) fn running_time(&self) -> RunningTime {
        self.start + millis(self.last_tick.lock().counted_at(Instant::now()))
    }

    pub(super) fn now(&self, store: &Store) -> Moment {
        Moment { running: self.running_time(), wall: store.wall_time() }
    }

    /// The earliest at which it can read `time`, or the present if it has done so.
    pub(super) fn instant_of(&self, time: RunningTime) -> Instant {
        // Taken first, so that a delay here makes the result earlier.
        let now = Instant::now();
        let counted = self.last_tick.lock().counted_at(Instant::now());
        now + Duration::from_millis(time.saturating_sub(self.start)).saturating_sub(counted)
    }
}
