//! What the end-to-end tests and the benchmarks share.

// A helper that cannot do its job fails the test that called it.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod child;
pub mod cluster;
pub mod nginx;
mod proxy;
pub mod remote;
pub mod secrets;
mod server;
mod sim_disk;
pub mod wait;

pub use child::KilledOnDrop;
pub use proxy::{Flow, Proxy};
pub use server::{Server, Stub, bloomsmith};
pub use sim_disk::{Fault, SimDisk, SyncKind};

/// What RedisBloom 8.8 dumps after `BF.RESERVE v 1e-9 40` and adds of 0 to 99. It has two layers.
pub const REDIS_DUMP: &[u8] = include_bytes!("redisbloom.dump");
