//! The rule from a key's hash to its bits. Stored filters depend on every detail of it.

use super::cpu::{NO_BITS, Pattern};
use crate::geometry::{Geometry, Layout};
use crate::{GuavaStrategy, KeyHash};

const STRIPE_SHIFT: u32 = 60;
const SALT_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
const MIX_MASK: u64 = 0xe703_7ed1_a0b4_28db;
const BIT_NUMBERS: u64 = 0x3f3f_3f3f_3f3f_3f3f;

/// One of the cache lines that a key touches.
#[derive(Clone, Copy)]
pub(super) enum Probe {
    /// The first section of the first layer, which uses the hash as it is.
    First(Section),
    /// Any other section, which remixes the hash so that its positions are independent.
    Remixed { section: Section, first_line: usize, salt: u64, stripe_mask: u64 },
    /// One bit anywhere.
    Guava { strategy: GuavaStrategy, number: u64, bits: u64, reciprocal: u64 },
}

#[derive(Clone, Copy)]
pub(super) struct Section {
    lines: u64,
    unused_words: Pattern,
}

/// The stripe of all of a key's lines, in a layer that has stripes.
#[inline(always)]
pub(super) fn stripe(hash: KeyHash) -> usize {
    (hash.high >> STRIPE_SHIFT) as usize
}

impl Probe {
    /// The probes of layer `index`.
    pub(super) fn all(geometry: &Geometry, index: u8) -> Box<[Self]> {
        let (lines, bits) = (geometry.section_lines(), geometry.bits());
        let native = |at: u32| {
            let unused_words = NO_BITS.unbounded_shl(8 * geometry.section_hashes(at));
            let section = Section { lines, unused_words };
            match u64::from(index) * 8 + u64::from(at) {
                0 => Self::First(section),
                number => Self::Remixed {
                    section,
                    first_line: at as usize * lines as usize,
                    salt: number.wrapping_mul(SALT_STEP),
                    stripe_mask: if geometry.stripes() > 1 { u64::MAX << STRIPE_SHIFT } else { 0 },
                },
            }
        };
        match geometry.layout {
            Layout::Lines => (0..geometry.sections()).map(native).collect(),
            Layout::Guava(strategy) => (0..geometry.hashes.into())
                .map(|number| Self::Guava { strategy, number, bits, reciprocal: u64::MAX / bits })
                .collect(),
        }
    }

    /// Calls `work` from a place of its own for each kind of probe, so that a loop inside it is
    /// compiled once for each, with no branch on the kind.
    #[inline(always)]
    #[allow(clippy::match_same_arms)]
    pub(super) fn specialize<T>(self, work: impl FnOnce(Self) -> T) -> T {
        match self {
            Self::First(_) => work(self),
            Self::Remixed { .. } => work(self),
            Self::Guava { .. } => work(self),
        }
    }

    /// The line, and the bits in it.
    #[inline(always)]
    pub(super) fn locate(self, hash: KeyHash) -> (usize, Pattern) {
        let KeyHash { low, high } = hash;
        match self {
            Self::First(section) => section.locate(high, low),
            Self::Remixed { section, first_line, salt, stripe_mask } => {
                let place = high & stripe_mask | mix(high, salt) & !stripe_mask;
                let (line, pattern) = section.locate(place, mix(low, salt));
                (first_line + line, pattern)
            }
            Self::Guava { strategy, number, bits, reciprocal } => {
                // The index modulo `bits`. It is below 2^63, so the quotient is at most 1 short.
                let index = guava_index(strategy, hash, number);
                let rest = index - high_half(index, reciprocal) * bits;
                let bit = rest.min(rest.wrapping_sub(bits));
                ((bit / 512) as usize, NO_BITS ^ ((64 + bit % 64) << (bit / 64 % 8 * 8)))
            }
        }
    }
}

impl Section {
    #[inline(always)]
    fn locate(self, place: u64, bits: u64) -> (usize, Pattern) {
        let unused = self.unused_words.rotate_left(8 * (place % 8) as u32);
        (high_half(place, self.lines) as usize, bits & BIT_NUMBERS | unused)
    }
}

#[inline(always)]
fn high_half(a: u64, b: u64) -> u64 {
    ((u128::from(a) * u128::from(b)) >> 64) as u64
}

#[inline(always)]
fn mix(half: u64, salt: u64) -> u64 {
    let salted = half.wrapping_add(salt);
    let product = u128::from(salted) * u128::from(salted ^ MIX_MASK);
    (product >> 64) as u64 ^ product as u64
}

#[inline(always)]
fn guava_index(strategy: GuavaStrategy, KeyHash { low, high }: KeyHash, number: u64) -> u64 {
    match strategy {
        GuavaStrategy::Mitz64 => low.wrapping_add(number.wrapping_mul(high)) & i64::MAX as u64,
        GuavaStrategy::Mitz32 => {
            let sum = low.wrapping_add((number + 1).wrapping_mul(low >> 32)) as i32;
            (if sum < 0 { !sum } else { sum }) as u64
        }
    }
}
