//! The `bloomsmith` command: a Bloom filter server, and the client commands of `bloomsmith-cli`.
//!
//! Dependencies point one way: `serve` → `server` → `grpc` → `node` → `replication` → `store` →
//! `platform` and `bloomsmith-filter`.

mod admin;
mod grpc;
mod metrics;
mod node;
mod peer;
mod pipeline;
mod replication;
mod serve;

// Public for this workspace's tests, which run the server on simulated disks. Not a stable API.
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod platform;
#[doc(hidden)]
pub mod security;
#[doc(hidden)]
pub mod server;
#[doc(hidden)]
pub mod store;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// A fast Bloom filter service: run a server, or talk to one.
#[derive(Parser)]
#[command(name = "bloomsmith", version)]
struct Arguments {
    #[command(flatten)]
    options: bloomsmith_cli::Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a server
    Serve(Box<serve::Options>),
    #[command(flatten)]
    Client(bloomsmith_cli::Command),
    /// Print a script that completes this command in a shell
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Arguments { options, command } = Arguments::parse();
    let outcome = match command {
        Command::Client(command) => return bloomsmith_cli::run(options, command),
        Command::Serve(options) => serve::run(*options),
        Command::Completions { shell } => print_completions(shell),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // With standard error gone too, only the exit status can tell.
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // `generate` panics if its writer fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "bloomsmith", &mut script);
    match std::io::stdout().write_all(&script) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
