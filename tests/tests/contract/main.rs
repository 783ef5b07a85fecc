//! The gRPC contract, checked against real servers with the generated stub.

// A helper that cannot do its job fails the test that called it.
#![allow(clippy::unwrap_used)]

mod batches;
mod budget;
mod discovery;
mod errors;
mod files;
mod fullness;
mod lifecycle;
mod load;
mod merges;
mod mock_peer;
mod peers;
mod specs;
mod streams;
mod support;
mod windows;
