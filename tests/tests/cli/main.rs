//! The client commands, through the real binary and a real server.

// A helper that cannot do its job fails the test that called it.
#![allow(clippy::expect_used, clippy::unwrap_used)]

mod backup;
mod bench;
mod catalog;
mod cluster;
#[path = "../sdk/front.rs"]
mod front;
mod gate;
mod input;
mod keys;
mod pipes;
mod restore;
mod run;
mod transfer;
mod usage;
