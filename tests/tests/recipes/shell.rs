//! A POSIX shell, in a directory of its own, with `bloomsmith` set to call a test's server.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use bloomsmith_tests::{Server, bloomsmith};
use tempfile::TempDir;

use crate::cli::run::{Ended, feed};

pub struct Shell {
    dir: TempDir,
    server: String,
}

impl Shell {
    pub fn of(server: &Server) -> Self {
        let shell = Self { dir: TempDir::new().unwrap(), server: server.addr().into() };
        fs::create_dir(shell.path("bin")).unwrap();
        let binary = bloomsmith().get_program().to_owned();
        std::os::unix::fs::symlink(binary, shell.path("bin/bloomsmith")).unwrap();
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn run(&self, script: &str) -> Ended {
        feed(&mut self.command(script), "")
    }

    pub fn command(&self, script: &str) -> Command {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = [self.path("bin")].into_iter().chain(std::env::split_paths(&inherited));
        let mut command = Command::new("sh");
        command.current_dir(&self.dir).args(["-c", script]).env_clear();
        command.env("PATH", std::env::join_paths(path).unwrap());
        command.env("BLOOMSMITH_SERVER", &self.server);
        command
    }
}
