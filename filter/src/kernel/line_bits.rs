//! The sparse form of a layer's bits. Stored logs and subscribers depend on every detail of it.

use super::cpu::{Pattern, pattern_words};
use crate::geometry::{Geometry, LINE_WORDS, Words};
use crate::{Error, FileError};

const LINE_NUMBER_BYTES: usize = 5;

/// Up to one bit in each word of one line: the line's number in five little-endian bytes, and then
/// for each word the number of its bit, or 64 for none.
pub type LineBits = [u8; LINE_NUMBER_BYTES + LINE_WORDS];

/// Fails unless a layer of `geometry` has every one of `bits`.
pub(crate) fn check_within(geometry: &Geometry, bits: &[LineBits]) -> Result<(), Error> {
    let whole_lines = (geometry.words / LINE_WORDS as u64) as usize;
    let words_in_last = (geometry.words % LINE_WORDS as u64) as usize;
    let is_within = |(line, pattern)| {
        let fits_last = || pattern_words(pattern)[words_in_last..].iter().all(|&word| word == 0);
        line < whole_lines || (line == whole_lines && words_in_last > 0 && fits_last())
    };
    if bits.iter().map(split).all(is_within) { Ok(()) } else { Err(FileError::BadPatch.into()) }
}

#[inline(always)]
pub(crate) fn join(line: usize, pattern: Pattern) -> LineBits {
    let mut bits = LineBits::default();
    bits[..LINE_NUMBER_BYTES].copy_from_slice(&(line as u64).to_le_bytes()[..LINE_NUMBER_BYTES]);
    bits[LINE_NUMBER_BYTES..].copy_from_slice(&pattern.to_le_bytes());
    bits
}

#[inline(always)]
pub(crate) fn split(bits: &LineBits) -> (usize, Pattern) {
    let [a, b, c, d, e, pattern @ ..] = *bits;
    (u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]) as usize, Pattern::from_le_bytes(pattern))
}

/// Appends the bits of `words`, which are those of `line`.
#[inline(always)]
pub(crate) fn push(line: usize, mut words: Words, out: &mut Vec<LineBits>) {
    while words != Words::default() {
        // A word with no bit has 64 trailing zeros, which is how a pattern says none.
        let pattern = Pattern::from_le_bytes(words.map(|word| word.trailing_zeros() as u8));
        out.push(join(line, pattern));
        words = words.map(|word| word & word.wrapping_sub(1));
    }
}
