//! The shape of one layer's bits.
//!
//! A native layer is cut into one *section* for each cache line that a key touches, so that its
//! lines are distinct and independent. A large section is cut into 16 *stripes*, and all of a
//! key's lines lie in the stripe that its hash picks, so one lock covers them.

use std::f64::consts::LN_2;

use libm::{log, round};

use crate::{GuavaStrategy, RedisHash, Scheme, SparkVersion};

pub(crate) const LINE_WORDS: usize = 8;
pub(crate) const LINE_BITS: u64 = 512;
pub(crate) const STRIPES: usize = 16;

/// The words of one cache line.
pub(crate) type Words = [u64; LINE_WORDS];

/// Smaller sections have one stripe: they gain little, and stripes would fill unevenly.
const MIN_STRIPED_LINES: u64 = 4096;

/// How a hash picks a layer's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Layout {
    Lines,
    Guava(GuavaStrategy),
    RedisBloom(RedisHash),
    Spark(SparkVersion),
}

impl Layout {
    pub(crate) fn of(scheme: Scheme) -> Self {
        match scheme {
            Scheme::Native { .. } => Self::Lines,
            Scheme::Guava { strategy, .. } => Self::Guava(strategy),
            Scheme::RedisBloom { hash, .. } => Self::RedisBloom(hash),
            Scheme::Spark { version, .. } => Self::Spark(version),
        }
    }

    pub(crate) fn max_hashes(self) -> u32 {
        if self == Self::Lines { 64 } else { 255 }
    }
}

/// The shape of one layer's bits. It is a pure function of the spec and the layer's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Geometry {
    pub(crate) layout: Layout,
    pub(crate) words: u64,
    pub(crate) hashes: u32,
    /// At the end of the last word. Only RedisBloom's layers have any.
    unused_bits: u8,
}

impl Geometry {
    /// The smallest native geometry with at least `section_lines` lines in each section.
    pub(crate) fn native(section_lines: u64, hashes: u32) -> Self {
        let lines = section_lines.next_multiple_of(stripes(section_lines) as u64);
        let words = lines.saturating_mul(u64::from(sections(hashes)) * LINE_WORDS as u64);
        Self { layout: Layout::Lines, words, hashes, unused_bits: 0 }
    }

    /// The largest native geometry with at most `lines` lines in all.
    pub(crate) fn native_within(lines: u64, hashes: u32) -> Self {
        let section_lines = lines / u64::from(sections(hashes));
        Self::native(section_lines - section_lines % stripes(section_lines) as u64, hashes)
    }

    /// The geometry of at least `bits` bits in a layout that puts each of a key's bits anywhere.
    pub(crate) fn scattered(layout: Layout, bits: u64, hashes: u32) -> Self {
        let is_exact = matches!(layout, Layout::RedisBloom(_));
        let unused_bits = if is_exact { (bits.wrapping_neg() % 64) as u8 } else { 0 };
        Self { layout, words: bits.div_ceil(64), hashes, unused_bits }
    }

    /// Guava's geometry of at least `bits` bits.
    pub(crate) fn guava(strategy: GuavaStrategy, bits: u64, hashes: u32) -> Self {
        Self::scattered(Layout::Guava(strategy), bits, hashes)
    }

    /// The geometry that Guava's `BloomFilter.create` picks, with the same roundings.
    pub(crate) fn guava_for_capacity(strategy: GuavaStrategy, capacity: u64, fp_rate: f64) -> Self {
        let bits = (-(capacity as f64) * log(fp_rate) / (LN_2 * LN_2)) as u64;
        let hashes = round(-log(fp_rate) / LN_2) as u32;
        Self::guava(strategy, bits.max(1), hashes.max(1))
    }

    /// The number of bits.
    pub fn bits(&self) -> u64 {
        self.words.saturating_mul(64) - u64::from(self.unused_bits)
    }

    /// The bits that keys can reach. An index of 32 signed bits leaves the rest unused.
    pub(crate) fn reachable_bits(&self) -> u64 {
        match self.layout {
            Layout::Guava(GuavaStrategy::Mitz32) | Layout::Spark(SparkVersion::V1) => {
                self.bits().min(1 << 31)
            }
            _ => self.bits(),
        }
    }

    /// How many bits a key sets.
    pub fn hashes(&self) -> u32 {
        self.hashes
    }

    /// The memory that the bits take.
    pub fn bytes(&self) -> u128 {
        u128::from(self.lines()) * 64
    }

    pub(crate) fn lines(&self) -> u64 {
        self.words.div_ceil(LINE_WORDS as u64)
    }

    /// Scattered bits are one section.
    pub(crate) fn sections(&self) -> u32 {
        if self.layout == Layout::Lines { sections(self.hashes) } else { 1 }
    }

    /// How many lines a key touches.
    pub(crate) fn lines_per_key(&self) -> u32 {
        if self.layout == Layout::Lines { sections(self.hashes) } else { self.hashes }
    }

    pub(crate) fn section_lines(&self) -> u64 {
        self.lines() / u64::from(self.sections())
    }

    /// How many bits a key sets in its line of a native section: 1 to 8, shared out evenly.
    pub(crate) fn section_hashes(&self, section: u32) -> u32 {
        (self.hashes + self.sections() - 1 - section) / self.sections()
    }

    pub(crate) fn stripes(&self) -> usize {
        if self.layout == Layout::Lines { stripes(self.section_lines()) } else { 1 }
    }

    /// Whether Guava could hold it.
    pub(crate) fn fits_guava(&self) -> bool {
        self.hashes > 0 && i32::try_from(self.words).is_ok_and(|words| words > 0)
    }
}

/// A key sets at most one bit in each word of a line.
pub(crate) fn sections(hashes: u32) -> u32 {
    hashes.div_ceil(LINE_WORDS as u32)
}

fn stripes(section_lines: u64) -> usize {
    if section_lines < MIN_STRIPED_LINES { 1 } else { STRIPES }
}
