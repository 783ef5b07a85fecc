//! Splits text into lines, a read at a time.

use std::io::Read;

use memchr::{memchr, memchr_iter};

use super::buffer::Buffer;
use super::fault::{Fault, MAX_RECORD_BYTES};

pub struct Lines {
    buffer: Buffer,
    /// How many bytes the latest read gave.
    fresh_count: usize,
    number: u64,
}

impl Lines {
    pub fn new(text: Box<dyn Read>) -> Self {
        Self { buffer: Buffer::new(text), fresh_count: 0, number: 1 }
    }

    /// The number of the line being read, which after a fault is the faulty one.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Reads once, and gives the new bytes. Call [`split`](Self::split) next.
    pub fn fill(&mut self) -> Result<&[u8], Fault> {
        self.fresh_count = self.buffer.fill()?;
        let text = self.buffer.unused();
        Ok(&text[text.len() - self.fresh_count..])
    }

    /// Visits each line that the latest read completed, with its number and without its LF. False
    /// at the end of the input.
    #[inline]
    pub fn split(
        &mut self,
        mut visit: impl FnMut(&[u8], u64) -> Result<(), Fault>,
    ) -> Result<bool, Fault> {
        let text = self.buffer.unused();
        let fresh = text.len() - self.fresh_count;
        let mut start = 0;
        for at in memchr_iter(b'\n', &text[fresh..]) {
            if fresh + at - start > MAX_RECORD_BYTES {
                return Err(Fault::RecordTooLong);
            }
            visit(&text[start..fresh + at], self.number)?;
            self.number += 1;
            start = fresh + at + 1;
        }

        let rest = &text[start..];
        let is_too_long = rest.len() > MAX_RECORD_BYTES;
        if self.fresh_count > 0 && !is_too_long {
            self.buffer.consume(start);
            return Ok(true);
        }
        if self.number == 1 && memchr(b'\r', without_cr(rest)).is_some() {
            return Err(Fault::LoneCrEndings);
        }
        if is_too_long {
            return Err(Fault::RecordTooLong);
        }
        visit(rest, self.number)?;
        Ok(false)
    }
}

#[inline]
pub fn without_cr(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}
