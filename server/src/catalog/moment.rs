//! The catalog's two kinds of time.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Milliseconds of *running time*: how long the catalog has had a writer, by the writers'
/// monotonic clocks. It never runs faster than real time, so what expires by it is never early.
pub type RunningTime = u64;

/// Milliseconds since the Unix epoch, by some server's clock. It is only ever shown.
pub type WallTime = u64;

/// One moment, in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub running: RunningTime,
    pub wall: WallTime,
}

impl Moment {
    /// What the wall clock will read at `time`, if the service runs until then.
    pub(crate) fn wall_time_at(self, time: RunningTime) -> WallTime {
        self.wall.saturating_add(time).saturating_sub(self.running)
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

pub(crate) fn wall_time(time: SystemTime) -> WallTime {
    millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}
