//! Some bits of one layer, in a form that needs no key and no hash. docs/format.md specifies it.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use crate::chunk::{Chunk, LINE_BYTES};
use crate::kernel::line_bits::{LineBits, push, split};
use crate::kernel::{pattern_words, with_cpu};
use crate::{FileError, LayerAddress};

const DENSE: u8 = 0;
const SPARSE: u8 = 1;

/// Bits that were set in a layer, in any order.
#[derive(Clone, Debug, PartialEq)]
pub struct LayerBits {
    /// Which layer.
    pub layer: LayerAddress,
    /// The bits.
    pub bits: Vec<LineBits>,
}

/// Bits for one layer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    /// The lines of which it has every bit. Empty if it has only some bits, of any lines.
    pub(crate) lines: Range<usize>,
    pub(crate) body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Body {
    /// Little-endian words.
    Dense(Vec<u8>),
    Sparse(Vec<LineBits>),
}

impl Patch {
    /// Some bits, of any lines.
    pub fn of_bits(bits: Vec<LineBits>) -> Self {
        Self { lines: 0..0, body: Body::Sparse(bits) }
    }

    /// All that `lines` have.
    pub(crate) fn of_bits_in(lines: Range<usize>, bits: Vec<LineBits>) -> Self {
        Self { lines, body: Body::Sparse(bits) }
    }

    /// The lines of `chunk`, in the shorter form.
    pub(crate) fn of_chunk(chunk: &Chunk<'_>) -> Self {
        let most = chunk.bytes.len() / size_of::<LineBits>() / 2;
        let is_sparse = with_cpu(
            #[inline(always)]
            |_| {
                let mut needed = 0;
                chunk.lines().all(|words| {
                    needed += words.into_iter().map(u64::count_ones).max().unwrap_or(0) as usize;
                    needed <= most
                })
            },
        );
        if !is_sparse {
            return Self { lines: chunk.range(), body: Body::Dense(chunk.bytes.to_vec()) };
        }
        let mut bits = Vec::new();
        chunk.range().zip(chunk.lines()).for_each(|(line, words)| push(line, words, &mut bits));
        Self::of_bits_in(chunk.range(), bits)
    }

    /// The inverse of [`of_bits`](Self::of_bits). `None` for a patch in the dense form.
    pub fn into_bits(self) -> Option<Vec<LineBits>> {
        match self.body {
            Body::Sparse(bits) => Some(bits),
            Body::Dense(_) => None,
        }
    }

    /// About how long [`to_bytes`](Self::to_bytes) is.
    pub fn size_bytes(&self) -> usize {
        32 + self.body_bytes().len()
    }

    /// As it is sent and stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.size_bytes());
        bytes.push(if matches!(self.body, Body::Dense(_)) { DENSE } else { SPARSE });
        bytes.extend((self.lines.start as u64).to_le_bytes());
        bytes.extend((self.lines.len() as u32).to_le_bytes());
        bytes.extend_from_slice(self.body_bytes());
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        Self::parse(bytes).ok_or(FileError::BadPatch)
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (fields, checksum) = bytes.split_last_chunk()?;
        if xxh3_64(fields).to_le_bytes() != *checksum {
            return None;
        }
        let (&form, fields) = fields.split_first()?;
        let (first, fields) = fields.split_first_chunk()?;
        let (count, body) = fields.split_first_chunk()?;
        let first = usize::try_from(u64::from_le_bytes(*first)).ok()?;
        let lines = first..first.checked_add(u32::from_le_bytes(*count) as usize)?;
        let is_within = |bits: &LineBits| lines.is_empty() || lines.contains(&split(bits).0);
        let body = match (form, body.as_chunks()) {
            (DENSE, _) if Some(body.len()) == lines.len().checked_mul(LINE_BYTES) => {
                Body::Dense(body.to_vec())
            }
            (SPARSE, (bits, [])) if bits.iter().all(is_within) => Body::Sparse(bits.to_vec()),
            _ => return None,
        };
        Some(Self { lines, body })
    }

    fn body_bytes(&self) -> &[u8] {
        match &self.body {
            Body::Dense(words) => words,
            Body::Sparse(bits) => bits.as_flattened(),
        }
    }

    /// Makes `out`, which is as long as its lines, a copy of them.
    pub(crate) fn copy_to(&self, out: &mut [u8]) {
        let bits = match &self.body {
            Body::Dense(words) => return out.copy_from_slice(words),
            Body::Sparse(bits) => bits,
        };
        out.fill(0);
        let (lines, _) = out.as_chunks_mut::<LINE_BYTES>();
        for (line, pattern) in bits.iter().map(split) {
            let (words, _) = lines[line - self.lines.start].as_chunks_mut();
            for (word, bit) in words.iter_mut().zip(pattern_words(pattern)) {
                *word = (u64::from_le_bytes(*word) | bit).to_le_bytes();
            }
        }
    }
}
