//! The gRPC contract, checked against real servers with the generated stub.

mod batches;
mod budget;
mod compression;
mod discovery;
mod errors;
mod files;
pub mod foreign_files;
mod fullness;
mod imports;
mod lifecycle;
mod load;
mod merges;
mod mock_peer;
mod peers;
pub mod searches;
mod specs;
mod stacks;
mod streams;
pub mod support;
mod windows;
