//! Just enough of Redis's protocol, with so little work for each key that the client never limits
//! the server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

const TIMEOUT: Duration = Duration::from_secs(60);
const NO: [u8; 4] = *b":0\r\n";
const YES: [u8; 4] = *b":1\r\n";

pub fn start_command(words: usize) -> Vec<u8> {
    format!("*{words}\r\n").into_bytes()
}

pub fn push_word(command: &mut Vec<u8>, word: &[u8]) {
    // Writing to memory cannot fail.
    let _ = write!(command, "${}\r\n", word.len());
    command.extend_from_slice(word);
    command.extend_from_slice(b"\r\n");
}

pub struct Connection {
    socket: BufReader<TcpStream>,
    buffer: Vec<u8>,
}

impl Connection {
    pub fn open(addr: &str) -> Result<Self> {
        let socket =
            TcpStream::connect(addr).with_context(|| format!("cannot reach Redis at {addr}"))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        Ok(Self { socket: BufReader::with_capacity(64 << 10, socket), buffer: Vec::new() })
    }

    pub fn is_loopback(&self) -> Result<bool> {
        Ok(self.socket.get_ref().peer_addr()?.ip().is_loopback())
    }

    pub fn send(&mut self, commands: &[u8]) -> Result<()> {
        Ok(self.socket.get_mut().write_all(commands)?)
    }

    /// Runs a command, and gives its reply as text; of an array, the last element.
    pub fn call(&mut self, words: &[&str]) -> Result<String> {
        let mut command = start_command(words.len());
        words.iter().for_each(|word| push_word(&mut command, word.as_bytes()));
        self.send(&command)?;
        self.text().with_context(|| words.join(" "))
    }

    /// Reads the answer for one key.
    pub fn answer(&mut self) -> Result<bool> {
        match self.line()? {
            (":", "0") => Ok(false),
            (":", "1") => Ok(true),
            (kind, rest) => bail!("Redis answered {kind}{rest:?}"),
        }
    }

    /// Sends all commands without waiting, and counts the yeses among the answers for `keys` keys.
    pub fn pipeline(&mut self, commands: &[u8], keys: usize) -> Result<usize> {
        let socket = self.socket.get_ref().try_clone()?;
        std::thread::scope(|scope| {
            // If this fails, so does the reading.
            scope.spawn(|| (&socket).write_all(commands));
            // Frees a writer that nobody is listening to any more.
            self.count_yes(keys).inspect_err(|_| drop(socket.shutdown(Shutdown::Both)))
        })
    }

    fn count_yes(&mut self, mut keys: usize) -> Result<usize> {
        let mut yes = 0;
        while keys > 0 {
            let (kind, length) = self.line()?;
            ensure!(kind == "*", "Redis answered {kind}{length:?}");
            let length: usize = length.parse()?;
            keys = keys.checked_sub(length).context("Redis gave too many answers")?;
            let (answers, _) = self.bytes(length * YES.len())?.as_chunks();
            let count = |wanted| answers.iter().filter(|&&answer| answer == wanted).count();
            ensure!(count(YES) + count(NO) == length, "Redis refused some keys of a batch");
            yes += count(YES);
        }
        Ok(yes)
    }

    fn text(&mut self) -> Result<String> {
        match self.line()? {
            ("+" | ":", text) => Ok(text.to_owned()),
            ("$", length) => {
                let length: usize = length.parse()?;
                Ok(str::from_utf8(&self.bytes(length + 2)?[..length])?.to_owned())
            }
            ("*", length) => {
                (0..length.parse::<usize>()?).try_fold(String::new(), |_, _| self.text())
            }
            (kind, rest) => bail!("Redis answered {kind}{rest:?}"),
        }
    }

    /// The next line: the character that gives its kind, and the rest.
    fn line(&mut self) -> Result<(&str, &str)> {
        self.buffer.clear();
        self.socket.read_until(b'\n', &mut self.buffer)?;
        let line = str::from_utf8(&self.buffer)?.trim_end();
        line.split_at_checked(1).context("Redis closed the connection")
    }

    fn bytes(&mut self, length: usize) -> Result<&[u8]> {
        self.buffer.resize(length, 0);
        self.socket.read_exact(&mut self.buffer)?;
        Ok(&self.buffer)
    }
}
