//! Replicas as real processes, through the SDK and the CLI.

// A helper that cannot do its job fails the test that called it.
#![allow(clippy::expect_used, clippy::unwrap_used)]

mod budget;
mod clocks;
mod dedup;
mod disks;
mod growth;
mod identity;
mod joining;
mod lifecycle;
mod machines;
mod membership;
mod outages;
mod partitions;
mod recovery;
mod releases;
#[path = "../cli/run.rs"]
#[allow(dead_code, reason = "the CLI's tests use the rest")]
mod run;
mod support;
mod transfers;
mod writer;
