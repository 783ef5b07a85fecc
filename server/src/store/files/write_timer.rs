//! Noticing a disk that hangs, which gives no error.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// For a file that has one write at a time.
#[derive(Default)]
pub(super) struct WriteTimer {
    began: Mutex<Option<Instant>>,
}

impl WriteTimer {
    pub(super) fn time<T>(&self, write: impl FnOnce() -> T) -> T {
        *self.began.lock() = Some(Instant::now());
        let outcome = write();
        *self.began.lock() = None;
        outcome
    }

    /// Of the write in progress. Zero if there is none.
    pub(super) fn elapsed(&self) -> Duration {
        self.began.lock().map_or(Duration::ZERO, |began| began.elapsed())
    }
}
