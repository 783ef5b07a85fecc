//! The recipes of docs/recipes.md, run as the page shows them.

// A helper that cannot do its job fails the test that called it.
#![allow(clippy::expect_used, clippy::unwrap_used)]

mod page;
mod queue;
mod revocation;
#[path = "../cli/run.rs"]
#[allow(dead_code, reason = "the CLI's tests use the rest")]
mod run;
mod shell;
mod union;
