//! The SDK and the command line through real nginx. Run them with `--ignored`.

mod limits;
mod restarts;
mod set_up;

use std::process::Command;

use bloomsmith_tests::bloomsmith;
use bloomsmith_tests::nginx::Nginx;

use crate::cli::run::Cli;

impl Cli for Nginx {
    fn cmd(&self, words: &str) -> Command {
        let mut command = bloomsmith();
        command.args(["--server", &self.addr]).args(words.split_whitespace());
        command
    }
}
