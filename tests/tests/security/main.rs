//! TLS, tokens, logs and the admin port, with real processes and certificates.

// A helper that cannot do its job fails the test that called it.
#![allow(clippy::unwrap_used, clippy::panic)]

mod admin;
mod cli;
mod logs;
mod merges;
mod replicas;
mod roles;
#[allow(dead_code)]
#[path = "../cli/run.rs"]
mod run;
mod start;
mod support;
mod tls;
mod tokens;
