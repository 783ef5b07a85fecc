//! The `bloomsmith` command: a Bloom filter server, and the client commands of `bloomsmith-cli`.
//!
//! Dependencies point one way: `serve` → `server` → `grpc` → `service` → `shards` → `routing` →
//! `writer` → `subscriptions` → `replication` → `store` → `catalog`, `platform` and
//! `bloomsmith-filter`. docs/internals.md is the guide.

mod admin;
mod contract;
#[cfg(test)]
mod golden;
mod grpc;
mod limits;
mod metrics;
mod peers;
mod pipeline;
mod quoted;
mod replication;
mod routing;
mod rpc_status;
mod serve;
mod service;
mod shards;
mod subscriptions;
mod writer;

// Public for this workspace's tests, which run the server on simulated disks. Not a stable API.
#[doc(hidden)]
pub mod catalog;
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

use bloomsmith_cli::environment::{self, Origins};
use clap::parser::ValueSource;
use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

/// Small calls and small filters are mostly allocation. glibc's allocator is slower at that, and
/// keeps what a burst has freed.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    Client(Box<bloomsmith_cli::Command>),
    /// Print a script that completes this command in a shell
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let (Arguments { options, command }, origins) = parse();
    let outcome = match command {
        Command::Client(command) => return bloomsmith_cli::run(options, *command, &origins),
        Command::Serve(options) => serve::run(*options),
        Command::Completions { shell } => print_completions(shell),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // With standard error gone too, only the exit status can tell.
    let _ = writeln!(std::io::stderr(), "error: {}", origins.explain(&error));
    ExitCode::FAILURE
}

/// The client's flags are global, so that they may stand before or after a command. `serve` takes
/// only those that it declares itself: the others are kept out of its help, and refused.
fn parse() -> (Arguments, Origins) {
    let command = Arguments::command();
    let serve = command.find_subcommand("serve").into_iter().flat_map(|it| it.get_arguments());
    let own: Vec<_> = serve.map(Arg::get_id).collect();
    let foreign = command.get_arguments().filter(|flag| !own.contains(&flag.get_id()));
    let foreign: Vec<_> = foreign.map(|flag| flag.clone().hide(true)).collect();
    let command = command.mut_subcommand("serve", |serve| serve.args(&foreign));
    let (matches, origins) = environment::parse(command);
    let is_given = |flag: &&Arg| {
        matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    if matches.subcommand_name() == Some("serve")
        && let Some(flag) = foreign.iter().find(is_given).and_then(Arg::get_long)
    {
        let message = format!("--{flag} is for client commands: see `bloomsmith serve --help`");
        clap::Error::raw(clap::error::ErrorKind::UnknownArgument, message + "\n").exit();
    }
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    (arguments, origins)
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
