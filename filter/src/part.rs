//! The parts of a sharded filter. Each is a filter of its own, with the keys that belong to it.

use crate::{KeyHash, Size, Spec};

/// The most parts that a filter can have.
pub const MAX_PARTS: u16 = 256;

/// A part is sized for this many standard deviations above an even share of the keys.
const SPARE_DEVIATIONS: u64 = 4;

// Stored filters depend on these.
const LOW_MASK: u64 = 0xa076_1d64_78bd_642f;
const HIGH_MASK: u64 = 0x8ebc_6af0_9c88_c6e3;

/// One of the parts of a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Part {
    /// From 0.
    pub index: u16,
    /// How many the filter has.
    pub count: u16,
}

impl Part {
    /// All of a filter that is not sharded.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Each of `count` parts, in order.
    pub fn all(count: u16) -> impl Iterator<Item = Self> + Clone {
        (0..count).map(move |index| Self { index, count })
    }
}

impl Default for Part {
    fn default() -> Self {
        Self::WHOLE
    }
}

impl KeyHash {
    /// The index of the part that has this key, in a filter of `count` parts. The hash must be that
    /// of the filter's own chain.
    #[inline]
    pub fn part(self, count: u16) -> u16 {
        // Either half alone also picks lines or bits, of which a part would then use only some.
        let product = u128::from(self.low() ^ LOW_MASK) * u128::from(self.high() ^ HIGH_MASK);
        let mixed = (product >> 64) as u64 ^ product as u64;
        (((mixed >> 32) * u64::from(count)) >> 32) as u16
    }
}

impl Size {
    /// Its capacity, or its bits.
    pub fn amount(self) -> u64 {
        match self {
            Self::Capacity { capacity, .. } => capacity,
            Self::Raw { bits, .. } => bits,
        }
    }
}

impl Spec {
    /// How many parts a new filter of this spec has on so many shards. One in Guava's scheme stays
    /// whole, since Guava could not read parts.
    pub fn part_count_on(&self, shards: u16) -> u16 {
        if self.is_native() { shards.max(1) } else { 1 }
    }

    /// The spec of each part, if a filter of this spec has `count`.
    pub fn of_part(self, count: u16) -> Self {
        if count <= 1 {
            return self;
        }
        let even_share = self.size.amount().div_ceil(count.into());
        self.with_amount(match self.size {
            Size::Capacity { .. } => even_share + SPARE_DEVIATIONS * even_share.isqrt(),
            Size::Raw { .. } => even_share,
        })
    }

    /// This spec with another [`amount`](Size::amount).
    pub fn with_amount(self, amount: u64) -> Self {
        let size = match self.size {
            Size::Capacity { fp_rate, .. } => Size::Capacity { capacity: amount, fp_rate },
            Size::Raw { hashes, .. } => Size::Raw { bits: amount, hashes },
        };
        Self { size, ..self }
    }
}
