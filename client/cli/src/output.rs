//! Results on standard output; warnings and errors on standard error.

use std::fmt::Display;
use std::fs::Metadata;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use same_file::Handle;
use serde_json::Value;

/// Whoever read the results has had enough, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct ClosedPipe;

pub fn stdout_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}

pub fn stdout_metadata() -> io::Result<Metadata> {
    Handle::stdout()?.as_file().metadata()
}

pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(stdout_error)
}

/// Prints a command's result in the form that was asked for.
pub fn report(as_json: bool, json: Value, text: impl Display) -> Result<()> {
    let result = if as_json { format!("{json:#}\n") } else { format!("{text}\n") };
    write(result.as_bytes())
}

/// For a summary that must not mix with the keys on standard output.
pub fn note(message: impl Display) {
    write_diagnostic("note", &message.to_string());
}

pub fn warn(message: impl Display) {
    write_diagnostic("warning", &message.to_string());
}

pub fn error(message: &str) {
    write_diagnostic("error", message);
}

fn write_diagnostic(level: &str, message: &str) {
    // With standard error closed there is nowhere left to say so.
    let _ = io::stderr().write_all(format!("{level}: {}\n", printable(message)).as_bytes());
}

/// Escapes what a terminal would obey instead of showing.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\t' {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Prints keys, with one write for a whole batch.
pub struct KeyPrinter {
    buffer: Vec<u8>,
    at_terminal: bool,
}

impl KeyPrinter {
    pub fn new() -> Self {
        // A pipe that takes a whole batch spares a wait for its reader. Any other output refuses.
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(io::stdout(), 1 << 20);
        Self { buffer: Vec::new(), at_terminal: io::stdout().is_terminal() }
    }

    #[inline(always)]
    pub fn line(&mut self, label: &str, key: &[u8]) {
        self.buffer.extend_from_slice(label.as_bytes());
        if self.at_terminal {
            self.push_escaped(key);
        } else {
            self.buffer.extend_from_slice(key);
        }
        self.buffer.push(b'\n');
    }

    #[cold]
    fn push_escaped(&mut self, key: &[u8]) {
        // A record keeps the CR of its line ending.
        for chunk in key.strip_suffix(b"\r").unwrap_or(key).utf8_chunks() {
            self.buffer.extend(printable(chunk.valid()).bytes());
            self.buffer.extend(chunk.invalid().escape_ascii());
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        write(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_cannot_drive_a_terminal() {
        let mut printer = KeyPrinter { buffer: Vec::new(), at_terminal: true };
        printer.line("no\t", b"\x1b[2Jcaf\xc3\xa9\t\r\x9b");
        assert_eq!(String::from_utf8(printer.buffer).unwrap(), "no\t\\u{1b}[2Jcafé\t\\r\\x9b\n");
    }
}
