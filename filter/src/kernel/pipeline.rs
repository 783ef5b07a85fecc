//! Overlapping cache misses.

use super::cpu::{self, Line};
use super::probe::Probe;
use crate::KeyHash;

/// Enough misses in flight to hide main memory's latency, on a core that can have over a hundred.
/// Their lines take 8 KiB, so they stay in any first-level cache.
pub(super) const LINES_AHEAD: usize = 128;

/// A line, and a key's bits in it.
pub(super) type Location<'a> = (&'a Line, u64);

/// Calls `visit` with the position of each of `keys`, in order, and its location for each of
/// `probes`. Each line is prefetched some way ahead of its turn.
#[inline(always)]
pub(super) fn for_each_key<'a, K>(
    lines: &'a [Line],
    probes: &[impl Probe],
    keys: &[K],
    hash: impl Fn(&K) -> KeyHash,
    mut visit: impl FnMut(usize, &[Location<'a>]),
) {
    let width = probes.len();
    // One key's lines are in use while the others' load.
    let ahead = (LINES_AHEAD - 1).div_ceil(width) + 1;
    let unset = (&lines[0], 0);
    let (mut one_each, mut several_each);
    // The locations of the keys whose lines are loading. A visited key gives its place to the next.
    let ring = if width == 1 {
        one_each = [unset; LINES_AHEAD];
        &mut one_each[..]
    } else {
        several_each = vec![unset; ahead.min(keys.len()) * width];
        &mut several_each[..]
    };

    let (first, rest) = keys.split_at(ahead.min(keys.len()));
    for (key, locations) in first.iter().zip(ring.chunks_exact_mut(width)) {
        locate(lines, probes, hash(key), locations);
    }
    let mut at = 0;
    for run in rest.chunks(ahead) {
        for (key, locations) in run.iter().zip(ring.chunks_exact_mut(width)) {
            visit(at, locations);
            locate(lines, probes, hash(key), locations);
            at += 1;
        }
    }
    for at in rest.len()..keys.len() {
        visit(at, &ring[at % ahead * width..][..width]);
    }
}

#[inline(always)]
fn locate<'a>(
    lines: &'a [Line],
    probes: &[impl Probe],
    hash: KeyHash,
    locations: &mut [Location<'a>],
) {
    for (probe, location) in probes.iter().zip(locations) {
        let (line, bits) = probe.locate(hash);
        *location = (&lines[line], bits);
        cpu::prefetch(location.0);
    }
}
