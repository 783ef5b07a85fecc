//! TLS, tokens, logs and the admin port, with real processes and certificates.

mod admin;
mod audit;
mod certificates;
mod cli;
mod logs;
mod merges;
mod replicas;
mod roles;
mod scopes;
mod start;
pub mod support;
mod tls;
mod tokens;
mod warnings;
