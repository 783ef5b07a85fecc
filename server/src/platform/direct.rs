//! Writing past the page cache. Filling pages that nobody will read takes several times the
//! processor time of the write itself.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{OFlags, fcntl_setfl};

#[cfg(target_os = "linux")]
const DIRECT: OFlags = OFlags::DIRECT;
#[cfg(not(target_os = "linux"))]
const DIRECT: OFlags = OFlags::empty();

/// Of the memory that a direct write comes from.
const ALIGNMENT: usize = 4096;

/// Bounds the buffer, and is still enough to keep a disk's queue full.
const MAX_PIECE_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(super) struct DirectWriter {
    buffer: Vec<u8>,
}

impl DirectWriter {
    /// Nothing else may use `file` meanwhile. It still needs a sync.
    pub(super) fn write_all_at(&mut self, file: &File, bytes: &[u8], at: u64) -> io::Result<()> {
        let outcome = self.write_pieces(file, bytes, at);
        fcntl_setfl(file, OFlags::empty())?;
        match outcome {
            // The file system has no direct writes, or needs larger blocks for them.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                file.write_all_at(bytes, at)
            }
            outcome => outcome,
        }
    }

    fn write_pieces(&mut self, file: &File, bytes: &[u8], at: u64) -> io::Result<()> {
        fcntl_setfl(file, DIRECT)?;
        let needed = bytes.len().min(MAX_PIECE_BYTES) + ALIGNMENT;
        if self.buffer.len() < needed {
            self.buffer = vec![0; needed.next_power_of_two().min(MAX_PIECE_BYTES + ALIGNMENT)];
        }
        let start = self.buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        for (piece, at) in bytes.chunks(MAX_PIECE_BYTES).zip((at..).step_by(MAX_PIECE_BYTES)) {
            let aligned = &mut self.buffer[start..][..piece.len()];
            aligned.copy_from_slice(piece);
            file.write_all_at(aligned, at)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn direct_and_cached_writes_read_back_in_their_order_whatever_their_alignment() {
        let file = tempfile::tempfile().unwrap();
        let mut writer = DirectWriter::default();
        let mut rng = fastrand::Rng::with_seed(1);
        for (at, length) in [(0, 8192), (4096, 5 << 20), (8192, 4096), (7, 4096), (4096, 100)] {
            file.write_all_at(&[1; 5000], at).unwrap();
            let mut bytes = vec![0; length];
            rng.fill(&mut bytes);
            writer.write_all_at(&file, &bytes, at).unwrap();
            let mut read = vec![0; length - 1];
            file.read_exact_at(&mut read, at + 1).unwrap();
            assert!(read == bytes[1..], "{length} bytes at {at}");
        }
    }
}
