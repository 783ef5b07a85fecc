//! A file or standard input.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use same_file::Handle;

use crate::progress::Progress;

pub struct Source {
    pub file: File,
    /// What messages call it.
    pub label: String,
}

impl Source {
    /// Opens a file, or for `-` standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let (file, label) = if path == "-" {
            let stdin = Handle::stdin().and_then(|stdin| stdin.as_file().try_clone());
            (stdin, "standard input".to_owned())
        } else {
            (File::open(path), path.display().to_string())
        };
        let file = file.and_then(refuse_directory);
        Ok(Self { file: file.with_context(|| format!("cannot open {label}"))?, label })
    }

    /// A bar for reading all of it, unless someone is typing it.
    pub fn progress(&self) -> Progress {
        if self.file.is_terminal() {
            return Progress::hidden();
        }
        Progress::bytes(self.length())
    }

    fn length(&self) -> Option<u64> {
        let regular = self.file.metadata().ok().filter(|metadata| metadata.is_file());
        regular.map(|metadata| metadata.len())
    }
}

fn refuse_directory(file: File) -> io::Result<File> {
    if file.metadata()?.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(file) }
}

/// Checks that every file opens, so that a misspelt one is found before any key is added. Gives a
/// bar for reading them all.
pub fn check_all(paths: &[PathBuf]) -> Result<Progress> {
    let mut total = Some(0_u64);
    let mut is_typed = false;
    for path in paths {
        // To open a FIFO and close it again would end its writer.
        if path != "-" && fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            total = None;
            continue;
        }
        let source = Source::open(path)?;
        is_typed |= source.file.is_terminal();
        total = total.zip(source.length()).map(|(sum, length)| sum.saturating_add(length));
    }
    Ok(if is_typed { Progress::hidden() } else { Progress::bytes(total) })
}
