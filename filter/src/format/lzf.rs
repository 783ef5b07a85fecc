//! Unpacks LZF, in which Redis stores long strings. The crates for it need a whole string in memory,
//! and a layer can have gigabytes.

use std::io::{self, Read};

/// How far back a copy can reach.
const HISTORY_BYTES: usize = 8192;

/// No byte unpacks to more.
pub(super) const MAX_EXPANSION: u64 = 88;

pub(super) struct Unpacker<R> {
    packed: R,
    /// Some of what has been read, and then what is unpacked and not read yet.
    unpacked: Vec<u8>,
    read_bytes: usize,
}

impl<R: Read> Unpacker<R> {
    pub(super) fn new(packed: R) -> Self {
        Self { packed, unpacked: Vec::new(), read_bytes: 0 }
    }

    fn unpack_run(&mut self) -> io::Result<()> {
        let control = self.byte()?;
        let (length, low_bits) = (control >> 5, control & 31);
        if length == 0 {
            let start = self.unpacked.len();
            self.unpacked.resize(start + low_bits + 1, 0);
            return self.packed.read_exact(&mut self.unpacked[start..]);
        }
        let mut length = 2 + if length == 7 { 7 + self.byte()? } else { length };
        let distance = (low_bits << 8 | self.byte()?) + 1;
        let from = self.unpacked.len().checked_sub(distance).ok_or(io::ErrorKind::InvalidData)?;
        // A copy may overlap its own result, which then repeats.
        while length > 0 {
            let part = length.min(self.unpacked.len() - from);
            self.unpacked.extend_from_within(from..from + part);
            length -= part;
        }
        Ok(())
    }

    fn byte(&mut self) -> io::Result<usize> {
        let mut byte = [0];
        self.packed.read_exact(&mut byte)?;
        Ok(byte[0].into())
    }
}

/// It fills all of `out`, or fails.
impl<R: Read> Read for Unpacker<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.unpacked.drain(..self.read_bytes.saturating_sub(HISTORY_BYTES));
        let start = self.read_bytes.min(HISTORY_BYTES);
        self.read_bytes = start + out.len();
        while self.unpacked.len() < self.read_bytes {
            self.unpack_run()?;
        }
        out.copy_from_slice(&self.unpacked[start..self.read_bytes]);
        Ok(out.len())
    }
}
