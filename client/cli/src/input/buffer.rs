//! Text that has been read and not yet used. It ends at the first NUL.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter};

use super::fault::Fault;

/// One read makes one batch, so a file gives large batches and a slow pipe never waits.
pub const READ_BYTES: usize = 256 << 10;

pub struct Buffer {
    source: Box<dyn Read>,
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    is_any_consumed: bool,
    is_nul_next: bool,
}

impl Buffer {
    pub fn new(source: Box<dyn Read>) -> Self {
        let bytes = Vec::new();
        Self { source, bytes, start: 0, end: 0, is_any_consumed: false, is_nul_next: false }
    }

    #[inline]
    pub fn unused(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.start += count;
        self.is_any_consumed |= count > 0;
    }

    /// Reads once, and gives the number of new bytes. That is 0 at the end of the input.
    pub fn fill(&mut self) -> Result<usize, Fault> {
        if self.is_nul_next {
            return Err(self.nul_fault());
        }
        self.make_room();
        let count = self.read()?;
        let Some(before_nul) = memchr(0, &self.bytes[self.end..][..count]) else {
            self.end += count;
            return Ok(count);
        };
        self.end += before_nul;
        self.is_nul_next = true;
        // A binary file may have an LF before its first NUL, and an add cannot be undone.
        let is_binary = !self.is_any_consumed && str::from_utf8(self.unused()).is_err();
        if before_nul == 0 || is_binary {
            return Err(self.nul_fault());
        }
        Ok(before_nul)
    }

    /// For a last line that has no ending.
    pub fn push_line_feed(&mut self) {
        self.bytes.truncate(self.end);
        self.bytes.push(b'\n');
        self.end += 1;
    }

    fn make_room(&mut self) {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        self.bytes.resize(self.bytes.len().max(self.end + READ_BYTES), 0);
    }

    fn read(&mut self) -> io::Result<usize> {
        loop {
            match self.source.read(&mut self.bytes[self.end..][..READ_BYTES]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }

    fn nul_fault(&self) -> Fault {
        Fault::Nul { lines_ahead: memchr_iter(b'\n', self.unused()).count() as u64 }
    }
}
