//! Limits, clients that stall or flood, and shutdown, against real processes.

mod cgroup;
mod counts;
mod crowd;
pub mod raw;
mod shutdown;
mod stalls;
