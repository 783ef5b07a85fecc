//! The rule from a key's hash to its bits. Stored filters depend on every detail of it.

use super::cpu::{Cpu, Line, NO_BITS, Pattern};
use crate::geometry::{Geometry, LINE_BITS, Layout};
use crate::{GuavaStrategy, KeyHash, SparkVersion};

const STRIPE_SHIFT: u32 = 60;
const SALT_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
const MIX_MASK: u64 = 0xe703_7ed1_a0b4_28db;
pub(super) const BIT_NUMBERS: u64 = 0x3f3f_3f3f_3f3f_3f3f;

/// One of the cache lines that a key touches.
pub(super) trait Probe: Copy {
    /// No other probe reaches its lines, so the order of probes does not decide which key is new.
    const HAS_OWN_LINES: bool;

    /// The line, and the key's bits in it, in the form that `test` and `set` take.
    fn locate(self, hash: KeyHash) -> (usize, u64);

    /// Calls `work` from a place of its own for each branch of `locate`, so that a loop inside it
    /// is compiled once for each, without the branch.
    fn specialize<T>(self, work: impl FnOnce(Self) -> T) -> T;

    /// The bits as a pattern, which tells nothing more of the hash.
    fn pattern(bits: u64) -> Pattern;

    /// Whether all of the bits are set.
    fn test(cpu: Cpu, line: &Line, bits: u64) -> bool;

    /// Sets the bits and counts those that changed. Writers must exclude each other.
    fn set(cpu: Cpu, line: &Line, bits: u64) -> u32;
}

/// The stripe of all of a key's lines, in a layer that has stripes.
#[inline(always)]
pub(super) fn stripe(hash: KeyHash) -> usize {
    (hash.high() >> STRIPE_SHIFT) as usize
}

/// Up to eight bits in one line of a native section.
#[derive(Clone, Copy)]
pub(super) struct Native {
    first_line: usize,
    lines: u64,
    unused_words: Pattern,
    /// Makes positions independent of other sections'. With 0 the hash is used as it is.
    salt: u64,
    stripe_mask: u64,
}

impl Native {
    /// The probes of layer `index`.
    pub(super) fn all(geometry: &Geometry, index: u8) -> Box<[Self]> {
        let lines = geometry.section_lines();
        let probe = |section: u32| Self {
            first_line: section as usize * lines as usize,
            lines,
            unused_words: NO_BITS.unbounded_shl(8 * geometry.section_hashes(section)),
            salt: (u64::from(index) * 8 + u64::from(section)).wrapping_mul(SALT_STEP),
            stripe_mask: if geometry.stripes() > 1 { u64::MAX << STRIPE_SHIFT } else { 0 },
        };
        (0..geometry.sections()).map(probe).collect()
    }
}

impl Probe for Native {
    const HAS_OWN_LINES: bool = true;

    #[inline(always)]
    fn locate(self, hash: KeyHash) -> (usize, Pattern) {
        let (low, high) = (hash.low(), hash.high());
        let Self { salt, stripe_mask, .. } = self;
        // `place` picks the line by its high bits, and by its low three the first word that is
        // used. Each byte of `picks` picks a bit in one word. Salting keeps the stripe.
        let (place, picks) = match salt {
            0 => (high, low),
            _ => (high & stripe_mask | mix(high, salt) & !stripe_mask, mix(low, salt)),
        };
        let unused = self.unused_words.rotate_left(8 * (place % 8) as u32);
        (self.first_line + high_half(place, self.lines) as usize, picks & BIT_NUMBERS | unused)
    }

    #[inline(always)]
    fn specialize<T>(self, work: impl FnOnce(Self) -> T) -> T {
        match self.salt {
            0 => work(Self { salt: 0, first_line: 0, ..self }),
            _ => work(self),
        }
    }

    #[inline(always)]
    fn pattern(pattern: Pattern) -> Pattern {
        let unused = pattern & NO_BITS;
        let numbers_of_unused = unused - (unused >> 6);
        pattern & !numbers_of_unused
    }

    #[inline(always)]
    fn test(cpu: Cpu, line: &Line, pattern: Pattern) -> bool {
        cpu.test(line, pattern)
    }

    #[inline(always)]
    fn set(cpu: Cpu, line: &Line, pattern: Pattern) -> u32 {
        cpu.set(line, pattern)
    }
}

/// One bit anywhere, as the filters of other programs have it.
#[derive(Clone, Copy)]
pub(super) struct Scattered {
    rule: IndexRule,
    number: u64,
    bits: u64,
    reciprocal: u64,
}

/// How the two halves of a hash give the index of each of a key's bits.
#[derive(Clone, Copy)]
enum IndexRule {
    /// RedisBloom's.
    Sum64,
    /// Guava's.
    Sum63,
    /// The older one of both Guava and Spark.
    SignedSum32,
    /// Spark's newer one.
    SignedSum64,
}

impl Scattered {
    pub(super) fn all(geometry: &Geometry) -> Box<[Self]> {
        let rule = match geometry.layout {
            Layout::Lines | Layout::RedisBloom(_) => IndexRule::Sum64,
            Layout::Guava(GuavaStrategy::Mitz64) => IndexRule::Sum63,
            Layout::Guava(GuavaStrategy::Mitz32) | Layout::Spark(SparkVersion::V1) => {
                IndexRule::SignedSum32
            }
            Layout::Spark(SparkVersion::V2) => IndexRule::SignedSum64,
        };
        let bits = geometry.bits();
        let probe = |number| Self { rule, number, bits, reciprocal: u64::MAX / bits };
        (0..geometry.hashes.into()).map(probe).collect()
    }

    #[inline(always)]
    fn index(self, hash: KeyHash) -> u64 {
        let (low, high) = (hash.low(), hash.high());
        let sum = low.wrapping_add(self.number.wrapping_mul(high));
        let (first, step) = (i64::from(low as i32), i64::from((low >> 32) as i32));
        let steps = (self.number as i64 + 1) * step;
        let signed = match self.rule {
            IndexRule::Sum64 => return sum,
            IndexRule::Sum63 => return sum & i64::MAX as u64,
            IndexRule::SignedSum32 => i64::from((first + steps) as i32),
            IndexRule::SignedSum64 => first * i64::from(i32::MAX) + steps,
        };
        (if signed < 0 { !signed } else { signed }) as u64
    }
}

impl Probe for Scattered {
    const HAS_OWN_LINES: bool = false;

    #[inline(always)]
    fn locate(self, hash: KeyHash) -> (usize, u64) {
        // The index modulo `bits`. The quotient is at most 1 short.
        let index = self.index(hash);
        let rest = index - high_half(index, self.reciprocal) * self.bits;
        let bit = rest.min(rest.wrapping_sub(self.bits));
        ((bit / LINE_BITS) as usize, bit)
    }

    #[inline(always)]
    fn specialize<T>(self, work: impl FnOnce(Self) -> T) -> T {
        match self.rule {
            IndexRule::Sum64 => work(Self { rule: IndexRule::Sum64, ..self }),
            IndexRule::Sum63 => work(Self { rule: IndexRule::Sum63, ..self }),
            IndexRule::SignedSum32 => work(Self { rule: IndexRule::SignedSum32, ..self }),
            IndexRule::SignedSum64 => work(Self { rule: IndexRule::SignedSum64, ..self }),
        }
    }

    #[inline(always)]
    fn pattern(bit: u64) -> Pattern {
        let mut pattern = NO_BITS.to_le_bytes();
        pattern[(bit % LINE_BITS / 64) as usize] = (bit % 64) as u8;
        Pattern::from_le_bytes(pattern)
    }

    #[inline(always)]
    fn test(_: Cpu, line: &Line, bit: u64) -> bool {
        line.has_bit(bit)
    }

    #[inline(always)]
    fn set(_: Cpu, line: &Line, bit: u64) -> u32 {
        line.set_bit(bit).into()
    }
}

#[inline(always)]
pub(super) fn high_half(a: u64, b: u64) -> u64 {
    ((u128::from(a) * u128::from(b)) >> 64) as u64
}

#[inline(always)]
fn mix(half: u64, salt: u64) -> u64 {
    let salted = half.wrapping_add(salt);
    let product = u128::from(salted) * u128::from(salted ^ MIX_MASK);
    (product >> 64) as u64 ^ product as u64
}
