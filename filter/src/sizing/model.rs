//! What random keys do to a layer, on average.
//!
//! The classic formula ignores that some lines get more keys than others, and is ten times too
//! hopeful at 32 bits a key. This model is exact for one stripe, down to a layer of one line.
//! Uneven stripes add under 0.2% to the rate.
//!
//! All functions come from `libm`, which gives the same results on every platform.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use libm::{exp, expm1, log1p, pow};

use crate::SparkVersion;
use crate::geometry::{Geometry, LINE_WORDS, Layout};

/// The terms of the inclusion-exclusion sum for a line in which a key sets `index + 1` bits.
///
/// For each subset of the bits that a query tests, a term has the subset's sign and the chance
/// that one key in the same line sets any bit of it. Equal terms are added up.
static INCLUSION_EXCLUSION_TERMS: LazyLock<[Vec<(f64, f64)>; LINE_WORDS]> =
    LazyLock::new(|| std::array::from_fn(|index| terms(index as u32 + 1)));

fn terms(bits: u32) -> Vec<(f64, f64)> {
    const CERTAIN: u64 = 64u64.pow(8);
    let words = u8::MAX >> (8 - bits);
    let mut weights = BTreeMap::<u64, i32>::new();
    for subset in 0..=words {
        let hits = |rotation| {
            let shared = (subset & words.rotate_left(rotation)).count_ones();
            CERTAIN - 63u64.pow(shared) * 64u64.pow(8 - shared)
        };
        let sign = if subset.count_ones() % 2 == 0 { 1 } else { -1 };
        *weights.entry((0..8).map(hits).sum()).or_default() += sign;
    }
    let term = |(hits, weight)| (f64::from(weight), hits as f64 / (8 * CERTAIN) as f64);
    weights.into_iter().map(term).collect()
}

/// The chance that a query passes a section of `lines` lines, once `keys` keys have each set
/// `bits` bits in one of them. Rounding leaves an error of about 1e-14.
pub(super) fn section_rate(lines: u64, bits: u32, keys: f64) -> f64 {
    let term = |&(weight, hit): &(f64, f64)| weight * exp(keys * log1p(-hit / lines as f64));
    INCLUSION_EXCLUSION_TERMS[bits as usize - 1].iter().map(term).sum::<f64>().clamp(0.0, 1.0)
}

/// The false-positive rate after `keys` keys.
pub(crate) fn rate(geometry: &Geometry, keys: f64) -> f64 {
    match geometry.layout {
        Layout::Lines => (0..geometry.sections())
            .map(|at| section_rate(geometry.section_lines(), geometry.section_hashes(at), keys))
            .product(),
        _ => scattered_rate(geometry, fill(geometry, keys)),
    }
}

/// The rate of a layer whose keys put each bit anywhere, when `fill` of its bits are set.
pub(crate) fn scattered_rate(geometry: &Geometry, fill: f64) -> f64 {
    (pow(fill, geometry.hashes.into()) + short_cycle_rate(geometry, fill)).min(1.0)
}

/// The bits of such a key lie at equal steps, and some steps come back to the same few bits. This is
/// what that adds to the rate, which matters only in a small layer. The factors are fitted to
/// simulated layers of 4 to 60 hashes. Guava's layers report what Guava does, and so leave it out.
pub(crate) fn short_cycle_rate(geometry: &Geometry, fill: f64) -> f64 {
    let factor = match geometry.layout {
        Layout::RedisBloom(_) => 2.0,
        Layout::Spark(SparkVersion::V1) => 0.7,
        Layout::Spark(SparkVersion::V2) => 6.0,
        Layout::Lines | Layout::Guava(_) => 0.0,
    };
    factor * fill * fill / geometry.reachable_bits() as f64
}

/// The share of bits that are set after `keys` keys.
pub(crate) fn fill(geometry: &Geometry, keys: f64) -> f64 {
    -expm1(keys * log_of_miss(geometry))
}

/// The number of keys that sets `set_bits` bits. Finite even when all are set.
pub(crate) fn keys(geometry: &Geometry, set_bits: u64) -> f64 {
    let bits = geometry.reachable_bits() as f64;
    log1p(-(set_bits as f64).min(bits - 0.5) / bits) / log_of_miss(geometry)
}

/// The logarithm of the chance that one key leaves a given bit alone.
fn log_of_miss(geometry: &Geometry) -> f64 {
    let hashes = f64::from(geometry.hashes);
    let bits = geometry.reachable_bits() as f64;
    match geometry.layout {
        Layout::Lines => log1p(-hashes / bits),
        _ => hashes * log1p(-1.0 / bits),
    }
}
