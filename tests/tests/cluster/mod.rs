//! Replicas as real processes, through the SDK and the CLI.

mod bases;
mod budget;
mod clocks;
mod dedup;
mod disks;
mod growth;
mod identity;
mod joining;
mod lifecycle;
pub mod machines;
mod membership;
mod outages;
mod packs;
mod partitions;
mod recovery;
mod releases;
mod searches;
pub mod support;
mod transfers;
mod writer;
