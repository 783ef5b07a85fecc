//! Every suite but the simulation. docs/testing.md says what each one drives.
//!
//! They share one binary so that it is linked once, and so that tests which mostly wait overlap with
//! the others: cargo runs one test binary at a time.

// A helper that cannot do its job fails the test that called it.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod cli;
mod cluster;
mod contract;
mod durability;
mod following;
mod limits;
mod outside;
mod proxies;
mod recipes;
mod sdk;
mod security;
mod shards;
mod tenants;
