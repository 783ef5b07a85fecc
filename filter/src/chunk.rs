//! The pieces in which a layer's bits are copied: to a file, from a file, or to another filter.

use std::ops::Range;

use crate::geometry::{Geometry, Words};

/// 256 KiB: it stays in the cache, and a merge holds a stripe's lock for microseconds.
pub(crate) const CHUNK_WORDS: usize = 1 << 15;

pub(crate) const LINE_BYTES: usize = size_of::<Words>();

pub(crate) const CHUNK_LINES: usize = CHUNK_WORDS * 8 / LINE_BYTES;

/// Copies are compared by branches of 64 KiB first, so the digests of a gigabyte take 128 KiB.
pub const BRANCH_LINES: usize = 1024;

/// Branches that differ are compared by leaves of 1 KiB, so one key that differs costs 1.5 KiB.
pub const LEAF_LINES: usize = 16;

/// How many leaves a whole branch has.
pub const LEAVES_PER_BRANCH: usize = BRANCH_LINES / LEAF_LINES;

/// Consecutive lines of one layer.
pub(crate) struct Chunk<'a> {
    /// The layer's position in the header.
    pub(crate) layer: usize,
    pub(crate) first_line: usize,
    /// Little-endian words, padded with zeros to whole lines.
    pub(crate) bytes: &'a [u8],
}

impl Chunk<'_> {
    pub(crate) fn range(&self) -> Range<usize> {
        self.first_line..self.first_line + self.bytes.len() / LINE_BYTES
    }

    #[inline(always)]
    pub(crate) fn lines(&self) -> impl ExactSizeIterator<Item = Words> {
        self.bytes.as_chunks().0.iter().map(words)
    }

    /// Some of its lines.
    pub(crate) fn part(&self, lines: Range<usize>) -> Chunk<'_> {
        let bytes = &self.bytes[(lines.start - self.first_line) * LINE_BYTES..];
        Chunk {
            layer: self.layer,
            first_line: lines.start,
            bytes: &bytes[..lines.len() * LINE_BYTES],
        }
    }

    /// The words of `line`, which is in [`range`](Self::range).
    pub(crate) fn line(&self, line: usize) -> Words {
        words(&self.bytes.as_chunks().0[line - self.first_line])
    }
}

#[inline(always)]
fn words(line: &[u8; LINE_BYTES]) -> Words {
    let (words, _) = line.as_chunks();
    std::array::from_fn(|word| u64::from_le_bytes(words[word]))
}

/// Where a chunk lies.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) layer: usize,
    pub(crate) first_line: usize,
    pub(crate) words: usize,
}

impl Span {
    /// The chunks of layers of these geometries, in order.
    pub(crate) fn all(geometries: Vec<Geometry>) -> impl Iterator<Item = Self> + Send {
        geometries.into_iter().enumerate().flat_map(|(layer, geometry)| {
            (0..geometry.words).step_by(CHUNK_WORDS).map(move |first| Self {
                layer,
                first_line: (first / 8) as usize,
                words: (geometry.words - first).min(CHUNK_WORDS as u64) as usize,
            })
        })
    }

    /// The chunk's length, padded to whole lines.
    pub(crate) fn padded_bytes(self) -> usize {
        (self.words * 8).next_multiple_of(LINE_BYTES)
    }

    pub(crate) fn lines(self) -> Range<usize> {
        self.first_line..self.first_line + self.padded_bytes() / LINE_BYTES
    }

    pub(crate) fn chunk(self, bytes: &[u8]) -> Chunk<'_> {
        Chunk { layer: self.layer, first_line: self.first_line, bytes }
    }
}
