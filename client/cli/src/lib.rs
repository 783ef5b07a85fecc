//! The client commands of the `bloomsmith` binary, built on the SDK. Those that need no server
//! use the filter crate.

#![forbid(unsafe_code)]

mod args;
mod commands;
mod describe;
pub mod environment;
mod failure;
mod field_path;
mod input;
mod output;
mod progress;
pub mod values;

use std::process::ExitCode;

use bloomsmith_client::ErrorKind;

pub use args::{Command, Options};
pub use commands::signals::interruption;
use environment::Origins;
use failure::{exit_status, kind_of};

/// Runs a command to its end, prints any error, and returns the exit status.
pub fn run(options: Options, command: Command, origins: &Origins) -> ExitCode {
    let token_hint = options.security.token_hint();
    match block_on(workers(&command), commands::run(options, command)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            let mut message = origins.explain(&error);
            if kind_of(&error) == Some(ErrorKind::Unauthenticated)
                && let Some(hint) = token_hint
            {
                message += &format!(". {hint}");
            }
            output::error(&message);
            exit_status(&error).into()
        }
    }
}

/// A command blocks its own thread on its output, so the connection gets another.
fn workers(command: &Command) -> usize {
    match command {
        Command::Bench(_) => std::thread::available_parallelism().map_or(1, usize::from),
        _ => 1,
    }
}

fn block_on(
    workers: usize,
    command: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    let result = runtime.block_on(command);
    // A read of an idle standard input cannot be cancelled, and must not be waited for.
    runtime.shutdown_background();
    result
}
