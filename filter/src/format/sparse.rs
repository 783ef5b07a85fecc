//! A file with only some lines of a filter, as patches. A server keeps one for a merge, and never
//! takes one from a caller. docs/storage.md describes it.

use std::io::Read;
use std::ops::Range;

use super::checksums::{CHECKSUM_BYTES, Checksums};
use super::header::{Encoding, Header};
use crate::chunk::{CHUNK_LINES, Chunk, LINE_BYTES, Span};
use crate::kernel::line_bits;
use crate::{Error, FileError, LineBits, Patch};

const MAGIC: [u8; 8] = *b"BLOOMSMS";

/// The most that precedes the first record.
pub(crate) const MAX_START_BYTES: usize = MAGIC.len() + Header::MAX_BYTES;

/// In place of a layer, in the record that ends the file.
const END: u32 = u32::MAX;

/// A chunk in which every bit is set, in the sparse form, with some to spare.
const MAX_PATCH_BYTES: usize = CHUNK_LINES * 65 * size_of::<LineBits>();

/// Makes a sparse file, a part at a time.
pub struct SparseEncoder {
    /// How many lines each layer has.
    layer_lines: Vec<usize>,
    /// The layer and the line after the last patch.
    next: (usize, usize),
    checksums: Checksums,
    bytes: Vec<u8>,
}

impl SparseEncoder {
    /// For a filter with the spec and the layers of `header`.
    pub fn new(header: &Header) -> Self {
        let bytes = [&MAGIC[..], &header.to_bytes()].concat();
        Self {
            layer_lines: header.layers.iter().map(|it| it.geometry.lines() as usize).collect(),
            next: (0, 0),
            checksums: Checksums::after(&bytes),
            bytes,
        }
    }

    /// Takes whole lines of the layer at this position. They must come after all earlier ones, and
    /// lie within one branch.
    pub fn push(&mut self, layer: usize, patch: &Patch) -> Result<(), FileError> {
        let Range { start, end } = patch.lines;
        let is_in_place = (layer, start) >= self.next
            && start < end
            && self.layer_lines.get(layer).is_some_and(|&lines| end <= lines)
            && start / CHUNK_LINES == (end - 1) / CHUNK_LINES;
        if !is_in_place || patch.size_bytes() > MAX_PATCH_BYTES {
            return Err(FileError::BadPatch);
        }
        self.next = (layer, end);
        self.push_record(layer as u32, &patch.to_bytes());
        Ok(())
    }

    /// Takes all the bits that there will be for the layer at this position, in any order.
    pub fn push_bits(&mut self, layer: usize, mut bits: Vec<LineBits>) -> Result<(), FileError> {
        let line = |bits: &LineBits| line_bits::split(bits).0;
        bits.sort_unstable_by_key(line);
        for in_chunk in
            bits.chunk_by(|one, next| line(one) / CHUNK_LINES == line(next) / CHUNK_LINES)
        {
            let lines = line(&in_chunk[0])..line(&in_chunk[in_chunk.len() - 1]) + 1;
            // By way of the words, since a bit can come any number of times.
            let mut bytes = vec![0; lines.len() * LINE_BYTES];
            let first_line = lines.start;
            Patch::of_bits_in(lines, in_chunk.to_vec()).copy_to(&mut bytes);
            self.push(layer, &Patch::of_chunk(&Chunk { layer, first_line, bytes: &bytes }))?;
        }
        Ok(())
    }

    /// How many bytes [`take`](Self::take) would give.
    pub fn ready_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The next part of the file.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    /// The last part of the file.
    pub fn finish(mut self) -> Vec<u8> {
        self.push_record(END, &[]);
        self.bytes
    }

    fn push_record(&mut self, layer: u32, patch: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend([layer, patch.len() as u32].map(u32::to_le_bytes).as_flattened());
        self.bytes.extend_from_slice(patch);
        let checksum = self.checksums.next(&self.bytes[start..]);
        self.bytes.extend(checksum);
    }
}

/// The header, if `start` is that of a sparse file.
pub(crate) fn parse(start: &[u8]) -> Result<Option<Header>, FileError> {
    let Some(rest) = start.strip_prefix(&MAGIC) else { return Ok(None) };
    let header = Header::from_bytes(rest)?;
    let start = start[..MAGIC.len() + header.start().len()].to_vec();
    Ok(Some(Header { encoding: Encoding::Sparse { start }, ..header }))
}

/// Visits every chunk. `file` is just past the header. `fill` gives a chunk as it is where the file
/// has no patch.
pub(crate) fn read_chunks(
    file: impl Read,
    header: &Header,
    fill: &dyn Fn(Span, &mut Vec<u8>),
    visit: &mut dyn FnMut(Chunk<'_>),
) -> Result<(), Error> {
    let start = header.start();
    let mut records = Records { file, checksums: Checksums::after(start), offset: start.len() };
    let mut next = records.next()?;
    let mut bytes = Vec::new();
    for span in header.spans() {
        fill(span, &mut bytes);
        let lines = span.lines();
        let is_here = |(layer, patch): &mut (usize, Patch)| {
            *layer == span.layer
                && lines.contains(&patch.lines.start)
                && patch.lines.end <= lines.end
        };
        while let Some((_, patch)) = next.take_if(is_here) {
            let first = (patch.lines.start - lines.start) * LINE_BYTES;
            patch.copy_to(&mut bytes[first..][..patch.lines.len() * LINE_BYTES]);
            next = records.next()?;
        }
        bytes[span.words * 8..].fill(0);
        visit(span.chunk(&bytes));
    }
    if next.is_some() { Err(FileError::BadPatch.into()) } else { Ok(()) }
}

/// For [`read_chunks`], where a line without a patch has no bit.
pub(crate) fn fill_with_zeros(span: Span, bytes: &mut Vec<u8>) {
    bytes.clear();
    bytes.resize(span.padded_bytes(), 0);
}

struct Records<R> {
    file: R,
    checksums: Checksums,
    offset: usize,
}

impl<R: Read> Records<R> {
    /// `None` for the last, after which the file must end.
    fn next(&mut self) -> Result<Option<(usize, Patch)>, Error> {
        let damaged = Error::from(FileError::Checksum(self.offset as u64));
        let mut record = Vec::new();
        self.read(8, &mut record)?;
        let ([layer, length], []) = record.as_chunks() else { return Err(damaged) };
        let (layer, length) = (u32::from_le_bytes(*layer), u32::from_le_bytes(*length) as usize);
        self.read(length.min(MAX_PATCH_BYTES) + CHECKSUM_BYTES, &mut record)?;
        let (fields, checksum) = record.split_at(record.len() - CHECKSUM_BYTES);
        if fields.len() != 8 + length || self.checksums.next(fields) != checksum {
            return Err(damaged);
        }
        self.offset += record.len();
        if layer == END {
            return if self.file.read(&mut [0])? == 0 { Ok(None) } else { Err(damaged) };
        }
        let patch = Patch::from_bytes(&fields[8..])?;
        if patch.lines.is_empty() { Err(damaged) } else { Ok(Some((layer as usize, patch))) }
    }

    /// Appends fewer bytes if the file ends.
    fn read(&mut self, count: usize, out: &mut Vec<u8>) -> std::io::Result<usize> {
        out.reserve(count);
        self.file.by_ref().take(count as u64).read_to_end(out)
    }
}
