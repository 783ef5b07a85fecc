//! Limits, clients that stall or flood, and shutdown, against real processes.

// A helper that cannot do its job fails the test that called it.
#![allow(clippy::expect_used, clippy::unwrap_used)]

mod cgroup;
mod counts;
mod crowd;
mod raw;
mod shutdown;
mod stalls;
#[allow(dead_code, unused_imports)]
#[path = "../contract/support.rs"]
mod support;
