//! The rule from a key's hash to its bits. Stored filters depend on every detail of it.

use super::cpu::{NO_BITS, Pattern};
use super::pipeline::Spot;
use crate::geometry::{Geometry, Layout};
use crate::{GuavaStrategy, KeyHash};

const STRIPE_SHIFT: u32 = 60;
const SALT_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
const MIX_MASK: u64 = 0xe703_7ed1_a0b4_28db;
const BIT_NUMBERS: u64 = 0x3f3f_3f3f_3f3f_3f3f;

/// One of the cache lines that a key touches.
#[derive(Clone, Copy)]
pub(super) enum Probe {
    /// Up to eight bits of one line in a section.
    Section { salt: u64, first_line: u64, lines: u64, stripe_mask: u64, unused_words: Pattern },
    /// One bit anywhere.
    Guava { strategy: GuavaStrategy, number: u64, bits: u64 },
}

/// The stripe of all of a key's lines, in a layer that has stripes.
#[inline(always)]
pub(super) fn stripe(hash: KeyHash) -> usize {
    (hash.high >> STRIPE_SHIFT) as usize
}

impl Probe {
    /// The probes of layer `index`.
    pub(super) fn all(geometry: &Geometry, index: u8) -> Box<[Self]> {
        let section = |at: u32| Self::Section {
            salt: SALT_STEP.wrapping_mul(u64::from(index) * 8 + u64::from(at)),
            first_line: u64::from(at) * geometry.section_lines(),
            lines: geometry.section_lines(),
            stripe_mask: if geometry.stripes() > 1 { u64::MAX << STRIPE_SHIFT } else { 0 },
            unused_words: NO_BITS.unbounded_shl(8 * geometry.section_hashes(at)),
        };
        match geometry.layout {
            Layout::Lines => (0..geometry.sections()).map(section).collect(),
            Layout::Guava(strategy) => (0..geometry.hashes.into())
                .map(|number| Self::Guava { strategy, number, bits: geometry.bits() })
                .collect(),
        }
    }

    #[inline(always)]
    pub(super) fn locate(self, hash: KeyHash, key: usize) -> Spot {
        let KeyHash { low, high } = hash;
        let (line, pattern) = match self {
            Self::Section { salt, first_line, lines, stripe_mask, unused_words } => {
                // The first probe has 128 fresh bits. Every other one remixes them.
                let (place, bits) = match salt {
                    0 => (high, low),
                    _ => (high & stripe_mask | mix(high, salt) & !stripe_mask, mix(low, salt)),
                };
                let line = (u128::from(place) * u128::from(lines)) >> 64;
                let unused = unused_words.rotate_left(8 * (place % 8) as u32);
                (first_line + line as u64, bits & BIT_NUMBERS | unused)
            }
            Self::Guava { strategy, number, bits } => {
                let bit = guava_index(strategy, hash, number) % bits;
                let word = bit / 64 % 8;
                (bit / 512, NO_BITS ^ ((64 + bit % 64) << (8 * word)))
            }
        };
        Spot { line: line as usize, pattern, key: key as u16 }
    }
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
