//! A file that is appended to in frames, and in which damage can be told from a torn end.
//!
//! A frame is one write, synced before the next begins, and starts on a block of its own, so a
//! power cut can tear only the last. A bad frame with a sound header after it is therefore damage.

use std::io::{self, Read};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::platform::{Cursor, File};

const MAGIC: [u8; 8] = *b"BLOOMSML";

/// What is written. Version 1 has the same frames, and a part of what they can hold.
pub(crate) const VERSION: u32 = 2;

const HEADER_BYTES: usize = 40;
const BLOCK_BYTES: usize = 4096;

/// Larger frames would lose more by following zeros than their sync would gain.
const SMALL_FRAME_BYTES: u64 = 16 << 10;

/// A file keeps as many zeros ahead as it has bytes, up to this.
const MAX_ZEROS_AHEAD: u64 = 1 << 20;

/// A frame being filled.
pub(crate) struct Frame(Vec<u8>);

impl Default for Frame {
    fn default() -> Self {
        Self(vec![0; HEADER_BYTES])
    }
}

impl Frame {
    /// The frame so far, to which to append.
    pub(crate) fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }

    pub(crate) fn payload_bytes(&self) -> usize {
        self.0.len() - HEADER_BYTES
    }

    pub(crate) fn clear(&mut self) {
        self.0.truncate(HEADER_BYTES);
    }
}

/// `number` is the file's, so that a frame of another file, or from elsewhere in this one, fails.
fn header(
    version: u32,
    number: u64,
    offset: u64,
    length: u32,
    checksum: u64,
) -> [u8; HEADER_BYTES] {
    let fields = [
        &MAGIC[..],
        &version.to_le_bytes(),
        &length.to_le_bytes(),
        &offset.to_le_bytes(),
        &checksum.to_le_bytes(),
    ]
    .concat();
    let mut header = [0; HEADER_BYTES];
    header[..32].copy_from_slice(&fields);
    header[32..].copy_from_slice(&xxh3_64_with_seed(&fields, number).to_le_bytes());
    header
}

pub(crate) fn padded(payload_bytes: usize) -> usize {
    (HEADER_BYTES + payload_bytes).next_multiple_of(BLOCK_BYTES)
}

pub(crate) struct FrameWriter {
    file: Box<dyn File>,
    number: u64,
    end: u64,
    /// How far the file may reach with zeros, if it keeps any ahead.
    zeros_end: Option<u64>,
    is_untouched: bool,
}

impl FrameWriter {
    /// Starts an empty file.
    pub(crate) fn new(file: Box<dyn File>, number: u64) -> Self {
        Self { file, number, end: 0, zeros_end: None, is_untouched: true }
    }

    /// Makes small frames overwrite zeros. Their sync then has no new length to record, which halves
    /// its time. The zeros read as a torn end, so [`trim`](Self::trim) must precede a next file.
    pub(crate) fn keeping_zeros_ahead(self) -> Self {
        Self { zeros_end: Some(0), ..self }
    }

    /// No write has been tried.
    pub(crate) fn is_untouched(&self) -> bool {
        self.is_untouched
    }

    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    /// The bytes that are synced.
    pub(crate) fn length(&self) -> u64 {
        self.end
    }

    /// Writes and syncs `frame`. After an error the file must not be written again: what a failed
    /// sync left on disk is unknown.
    pub(crate) fn append(&mut self, frame: &mut Frame) -> io::Result<()> {
        let written = self.write(frame)?;
        if written <= SMALL_FRAME_BYTES {
            self.renew_zeros(self.end + written)?;
        }
        self.file.sync()?;
        self.end += written;
        Ok(())
    }

    fn renew_zeros(&mut self, start: u64) -> io::Result<()> {
        if self.zeros_end.is_none_or(|zeros_end| start <= zeros_end) {
            return Ok(());
        }
        let zeros = vec![0; self.end.min(MAX_ZEROS_AHEAD) as usize];
        self.zeros_end = Some(start + zeros.len() as u64);
        // A disk that has no space for them may yet have some for frames.
        self.file.write_all_at(&zeros, start).or_else(|_| self.file.truncate(start))
    }

    /// Durably removes any zeros ahead.
    pub(crate) fn trim(&mut self) -> io::Result<()> {
        if self.zeros_end.is_some_and(|zeros_end| zeros_end > self.end) {
            self.file.truncate(self.end)?;
            self.file.sync()?;
            self.zeros_end = Some(self.end);
        }
        Ok(())
    }

    /// Follows the last frame with an empty one, so that damage to it no longer looks torn. This
    /// is not synced, and the next frame takes its place.
    pub(crate) fn seal(&mut self) -> io::Result<()> {
        self.write(&mut Frame::default()).map(drop)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    fn write(&mut self, Frame(bytes): &mut Frame) -> io::Result<u64> {
        debug_assert!(self.end.is_multiple_of(BLOCK_BYTES as u64), "a frame starts a block");
        self.is_untouched = false;
        let payload = &bytes[HEADER_BYTES..];
        let length = u32::try_from(payload.len()).map_err(io::Error::other)?;
        let header = header(VERSION, self.number, self.end, length, xxh3_64(payload));
        bytes[..HEADER_BYTES].copy_from_slice(&header);
        bytes.resize(padded(length as usize), 0);
        if bytes.len() as u64 > SMALL_FRAME_BYTES {
            self.file.write_uncached_at(bytes, self.end)?;
        } else {
            self.file.write_all_at(bytes, self.end)?;
        }
        Ok(bytes.len() as u64)
    }
}

/// What a file has at some offset.
pub(crate) enum Found<'a> {
    Sound(&'a [u8]),
    /// The header is sound, but the payload is not.
    BadPayload(&'a [u8]),
    /// A block where a header should be, or a frame that the file's end cuts short.
    BadHeader,
}

/// Visits each frame, with its offset. After a bad header it tries each following block.
pub(crate) fn scan<E: From<io::Error>>(
    file: &dyn File,
    number: u64,
    mut visit: impl FnMut(u64, Found<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let end = file.length()?;
    let mut offset = 0;
    let mut payload = Vec::new();
    while offset < end {
        let mut cursor = Cursor::new(file, offset);
        let mut stored = [0; HEADER_BYTES];
        cursor.read_exact(&mut stored[..(end - offset).min(HEADER_BYTES as u64) as usize])?;
        let length = u32::from_le_bytes(field(&stored, 12));
        let checksum = u64::from_le_bytes(field(&stored, 24));
        let version = u32::from_le_bytes(field(&stored, 8)).clamp(1, VERSION);
        if stored != header(version, number, offset, length, checksum) {
            visit(offset, Found::BadHeader)?;
            offset += BLOCK_BYTES as u64;
            continue;
        }
        if end - offset < HEADER_BYTES as u64 + u64::from(length) {
            return visit(offset, Found::BadHeader);
        }
        payload.resize(length as usize, 0);
        cursor.read_exact(&mut payload)?;
        let sound = xxh3_64(&payload) == checksum;
        visit(offset, if sound { Found::Sound(&payload) } else { Found::BadPayload(&payload) })?;
        offset += padded(length as usize) as u64;
    }
    Ok(())
}

/// Whether the file has sound frames up to `length`.
pub(crate) fn is_sound(file: &dyn File, number: u64, length: u64) -> bool {
    let mut end = 0;
    let scanned = scan(file, number, |offset, found| {
        if let Found::Sound(payload) = found
            && offset == end
        {
            end += padded(payload.len()) as u64;
        }
        io::Result::Ok(())
    });
    scanned.is_ok() && end >= length
}

/// The format version of the file's first frame, if that is sound and unknown. Every version has
/// the magic, the version and the header's checksum in the same places.
pub(crate) fn other_version(file: &dyn File, number: u64) -> io::Result<Option<u32>> {
    let mut stored = [0; HEADER_BYTES];
    file.read_at(&mut stored, 0)?;
    let is_sound = xxh3_64_with_seed(&stored[..32], number).to_le_bytes() == stored[32..];
    let version = u32::from_le_bytes(field(&stored, 8));
    Ok((is_sound && !(1..=VERSION).contains(&version)).then_some(version))
}

/// Cuts the file after its last sound frame, whose offset and payload size are `last`, and writes that frame again.
/// A killed process can leave it readable but not on disk, as can a failed sync.
pub(crate) fn make_durable(file: &dyn File, last: Option<(u64, usize)>) -> io::Result<()> {
    let (offset, frame_bytes) = match last {
        Some((offset, payload_bytes)) => (offset, padded(payload_bytes)),
        None => (0, 0),
    };
    let mut bytes = vec![0; frame_bytes];
    file.truncate(offset + bytes.len() as u64)?;
    Cursor::new(file, offset).read_exact(&mut bytes)?;
    file.write_all_at(&bytes, offset)?;
    file.sync()
}

fn field<const N: usize>(header: &[u8; HEADER_BYTES], at: usize) -> [u8; N] {
    std::array::from_fn(|byte| header[at + byte])
}
