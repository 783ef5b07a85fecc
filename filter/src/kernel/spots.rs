//! The 80 bits of a hash that matter to a first layer of one section, where the probe uses the hash
//! as it is. Stored logs depend on every detail of this.

use super::probe::{BIT_NUMBERS, high_half};
use crate::KeyHash;
use crate::geometry::{Geometry, Layout};

const SPOT_BYTES: usize = 10;

/// A line's number shares 32 bits with the 3 that rotate the unused words.
const MAX_LINES: u64 = 1 << 29;

/// Closing the gaps between the bit numbers takes three rounds. In each, the bits outside the mask
/// move down by the shift.
const PACKING_ROUNDS: [(u64, u32); 3] =
    [(0x00ff_00ff_00ff_00ff, 2), (0x0000_ffff_0000_ffff, 4), (0x0000_0000_ffff_ffff, 8)];

/// The inverse: the bits outside the mask move up.
const UNPACKING_ROUNDS: [(u64, u32); 3] =
    [(0x0000_0000_00ff_ffff, 8), (0x0000_0fff_0000_0fff, 4), (0x003f_003f_003f_003f, 2)];

/// Writes and reads spots for one layer. A *spot* is a key's line and its bits in that line.
#[derive(Clone, Copy)]
pub(crate) struct Spots {
    lines: u64,
}

impl Spots {
    /// `geometry` is that of a first layer.
    pub(crate) fn of(geometry: &Geometry) -> Option<Self> {
        let has_one_line = geometry.layout == Layout::Lines && geometry.sections() == 1;
        (has_one_line && geometry.lines() <= MAX_LINES).then(|| Self { lines: geometry.lines() })
    }

    pub(crate) fn write(self, hashes: &[KeyHash], out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + hashes.len() * SPOT_BYTES, 0);
        for (spot, hash) in out[start..].as_chunks_mut::<SPOT_BYTES>().0.iter_mut().zip(hashes) {
            let place = (high_half(hash.high(), self.lines) << 3) | (hash.high() % 8);
            let close =
                |bits: u64, (mask, shift): (u64, u32)| bits & mask | (bits & !mask) >> shift;
            let bits = PACKING_ROUNDS.into_iter().fold(hash.low() & BIT_NUMBERS, close);
            spot[..4].copy_from_slice(&place.to_le_bytes()[..4]);
            spot[4..].copy_from_slice(&bits.to_le_bytes()[..6]);
        }
    }

    /// Hashes that have these spots in this layer, and mean nothing in any other.
    pub(crate) fn read(self, bytes: &[u8]) -> Option<Vec<KeyHash>> {
        let (spots, []) = bytes.as_chunks::<SPOT_BYTES>() else { return None };
        let step = u64::MAX / self.lines;
        let mut hashes = Vec::with_capacity(spots.len());
        for spot in spots {
            let place = u64::from(u32::from_le_bytes(*spot.first_chunk()?));
            let bits = u64::from_le_bytes(*spot.last_chunk()?) >> 16;
            let line = place >> 3;
            if line >= self.lines {
                return None;
            }
            // The middle of the line's range of hashes, far from any rounding.
            let high = ((line * step + step / 2) & !7) | (place % 8);
            let low = UNPACKING_ROUNDS
                .into_iter()
                .fold(bits, |bits, (mask, shift)| bits & mask | (bits & !mask) << shift);
            hashes.push(KeyHash::from_halves(low, high));
        }
        Some(hashes)
    }
}

#[cfg(test)]
mod tests {
    use super::super::probe::{Native, Probe, stripe};
    use super::*;

    #[test]
    fn a_spot_stands_for_its_hash_at_any_size() {
        let mut rng = fastrand::Rng::with_seed(1);
        for lines in [1, 3, 4096, 1_000_003, MAX_LINES - 16, MAX_LINES] {
            let geometry = Geometry::native(lines, 5);
            let spots = Spots::of(&geometry).unwrap();
            let probe = Native::all(&geometry, 0)[0];
            let highs = [0, u64::MAX, 1 << 60, (1 << 60) - 1].into_iter();
            let highs: Vec<_> = highs.chain((0..1000).map(|_| rng.u64(..))).collect();
            let hashes: Vec<_> =
                highs.iter().map(|&high| KeyHash::from_halves(rng.u64(..), high)).collect();
            let mut bytes = Vec::new();
            spots.write(&hashes, &mut bytes);
            let effect = |&hash| (probe.locate(hash), stripe(hash) % geometry.stripes());
            assert!(spots.read(&bytes).unwrap().iter().map(effect).eq(hashes.iter().map(effect)));
        }
        assert!(Spots::of(&Geometry::native(MAX_LINES + 1, 5)).is_none());
    }
}
