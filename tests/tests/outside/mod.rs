//! Tests against programs and data from outside. Run them with `--ignored`; one whose program is
//! missing fails.

mod alerts;
mod grpcurl;
mod guava;
mod spark;
mod word_lists;

use std::process::Command;

/// The standard output of a command that must succeed.
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
