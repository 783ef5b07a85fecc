//! Splits a stream into keys, a read at a time.

use std::io::{self, Read};

use bloomsmith_proto::limits::MAX_KEY_BYTES;
use memchr::{memchr, memchr_iter, memchr2};

/// One read makes one batch, so a file gives large batches and a slow pipe never waits.
pub const READ_BYTES: usize = 256 << 10;

/// Why a line is not a key. The message follows "line N".
#[derive(Debug, thiserror::Error)]
pub enum LineFault {
    #[error("is over the limit for a key, {MAX_KEY_BYTES} bytes")]
    TooLong,
    #[error("holds lone CRs and has no LF: to make them line endings, use tr '\\r' '\\n'")]
    LoneCrEndings,
    #[error("is {value}, but this filter takes {expected}")]
    WrongType { value: String, expected: &'static str },
    #[error("cannot be read: {0}")]
    Read(#[from] io::Error),
}

/// A byte that is allowed in a key, but more often means that the input is not lines of text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StrayByte {
    pub line: u64,
    pub byte: u8,
}

pub struct Lines<R> {
    source: R,
    buffer: Vec<u8>,
    /// The length of the unfinished line at the start of the buffer.
    kept: usize,
    number: u64,
    /// Input without CR and NUL, the usual kind, is spared a search of every line.
    seen_cr_or_nul: bool,
    first_stray: Option<StrayByte>,
}

impl<R: Read> Lines<R> {
    pub fn new(source: R) -> Self {
        let buffer = vec![0; MAX_KEY_BYTES + b"\r".len() + READ_BYTES];
        Self { source, buffer, kept: 0, number: 1, seen_cr_or_nul: false, first_stray: None }
    }

    /// The number of the line being read, which after a fault is the faulty one.
    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn first_stray(&self) -> Option<StrayByte> {
        self.first_stray
    }

    /// Reads once, and visits each key that this completes. False at the end of the input.
    pub fn read(
        &mut self,
        mut visit: impl FnMut(&[u8]) -> Result<(), LineFault>,
    ) -> Result<bool, LineFault> {
        let fresh = self.kept;
        let end = self.kept + self.fill()?;
        self.seen_cr_or_nul |= memchr2(b'\r', 0, &self.buffer[fresh..end]).is_some();

        let buffer = &self.buffer[..end];
        let mut finish = |line: &[u8], number| {
            let key = without_cr(line);
            if self.seen_cr_or_nul && self.first_stray.is_none() {
                self.first_stray =
                    memchr2(b'\r', 0, key).map(|at| StrayByte { line: number, byte: key[at] });
            }
            match key.len() {
                0 => Ok(()),
                1..=MAX_KEY_BYTES => visit(key),
                _ => Err(LineFault::TooLong),
            }
        };
        let mut start = 0;
        for at in memchr_iter(b'\n', &buffer[fresh..]) {
            finish(&buffer[start..fresh + at], self.number)?;
            self.number += 1;
            start = fresh + at + 1;
        }

        let rest = &buffer[start..];
        // A line with no ending is the last one, or is already too long and fails in `finish`.
        let is_at_end = fresh == end;
        if is_at_end || without_cr(rest).len() > MAX_KEY_BYTES {
            if self.number == 1 && memchr(b'\r', without_cr(rest)).is_some() {
                return Err(LineFault::LoneCrEndings);
            }
            finish(rest, self.number)?;
            return Ok(false);
        }
        self.buffer.copy_within(start..end, 0);
        self.kept = end - start;
        debug_assert!(self.kept + READ_BYTES <= self.buffer.len(), "the next read must fit");
        Ok(true)
    }

    fn fill(&mut self) -> io::Result<usize> {
        loop {
            match self.source.read(&mut self.buffer[self.kept..][..READ_BYTES]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }
}

fn without_cr(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use super::super::decode::decode;
    use super::*;

    /// Hands out at most `.1` bytes a read.
    struct Trickle<'a>(&'a [u8], u64);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.by_ref().take(self.1).read(buffer)
        }
    }

    fn keys(source: impl Read) -> Result<Vec<Vec<u8>>, (u64, LineFault)> {
        let mut lines = Lines::new(decode(BufReader::new(source)).unwrap());
        let mut keys = Vec::new();
        let mut keep = |key: &[u8]| {
            keys.push(key.to_vec());
            Ok(())
        };
        while lines.read(&mut keep).map_err(|fault| (lines.number(), fault))? {}
        Ok(keys)
    }

    #[test]
    fn keys_do_not_depend_on_where_reads_end() {
        let text = "a\r\n\r\nGrüße 🌸\n\n b \r\nlast";
        let expected = ["a", "Grüße 🌸", " b ", "last"].map(str::as_bytes);
        let marked = format!("\u{feff}{text}");
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for input in [text.as_bytes(), marked.as_bytes(), &utf16] {
            for step in 1..=input.len() as u64 {
                assert_eq!(keys(Trickle(input, step)).unwrap(), expected, "step {step}");
            }
        }
    }

    #[test]
    fn a_mark_alone_is_no_key() {
        for input in [&b""[..], b"\xEF\xBB\xBF", b"\xFF\xFE", b"\xFE\xFF", b"\xFF\xFE\n\0"] {
            assert!(keys(input).unwrap().is_empty(), "{input:?}");
        }
    }

    #[test]
    fn the_limit_does_not_count_the_line_ending() {
        let longest = vec![b'x'; MAX_KEY_BYTES];
        for ending in [&b""[..], b"\n", b"\r\n"] {
            assert!(keys(longest.chain(ending)).unwrap() == [&longest[..]]);
            let over = keys(b"a\nx".chain(&longest[..]).chain(ending));
            assert!(matches!(over, Err((2, LineFault::TooLong))));
        }
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert!(matches!(keys(io::repeat(b'x')), Err((1, LineFault::TooLong))));
    }
}
