//! The clock that a copy's staleness is timed by.

/// Nanoseconds since some fixed moment. Unlike an `Instant`, it goes on while the machine sleeps, so
/// a copy that wakes knows that it is stale.
#[cfg(unix)]
#[inline]
pub(crate) fn now() -> u64 {
    use nix::time::ClockId;
    #[cfg(any(target_os = "linux", target_os = "android"))]
    const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;
    // Without a clock, every copy is stale.
    CLOCK.now().map_or(u64::MAX, |it| it.tv_sec() as u64 * 1_000_000_000 + it.tv_nsec() as u64)
}

/// On Windows an `Instant` goes on while the machine sleeps.
#[cfg(not(unix))]
pub(crate) fn now() -> u64 {
    use std::{sync::LazyLock, time::Instant};
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}
