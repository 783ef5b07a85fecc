//! Some of the keys of a block.

use crate::geometry::STRIPES;

/// The kernel works on this many keys at a time: their hashes stay in the first-level cache, and
/// a stripe's lock is taken once for about 64 of them.
pub(crate) const BLOCK: usize = 1024;

/// Positions in a block of keys.
pub(crate) struct Selection {
    keys: [u16; BLOCK],
    len: usize,
}

pub(super) struct Iter<'a>(std::slice::Iter<'a, u16>);

impl Iterator for Iter<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        self.0.next().map(|&key| key.into())
    }
}

impl Selection {
    #[inline]
    pub(super) fn none() -> Self {
        Self { keys: [0; BLOCK], len: 0 }
    }

    /// Every key of a block of `len`.
    #[inline]
    pub(crate) fn all(len: usize) -> Self {
        const EVERY_KEY: [u16; BLOCK] = {
            let (mut keys, mut key) = ([0; BLOCK], 0);
            while key < BLOCK {
                keys[key] = key as u16;
                key += 1;
            }
            keys
        };
        Self { keys: EVERY_KEY, len }
    }

    /// Has no branch on `wanted`, which cannot be predicted.
    #[inline(always)]
    pub(crate) fn retain(&mut self, wanted: impl Fn(usize) -> bool) {
        let mut kept = 0;
        for at in 0..self.len.min(BLOCK) {
            let key = self.keys[at];
            self.keys[kept % BLOCK] = key;
            kept += usize::from(wanted(key.into()));
        }
        self.len = kept;
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn iter(&self) -> Iter<'_> {
        Iter(self.keys[..self.len].iter())
    }

    /// Puts the keys into `grouped` stripe by stripe, and returns how many each stripe has. Equal
    /// keys keep their order, so that the first is the new one.
    #[inline(always)]
    pub(super) fn group_into(
        &self,
        grouped: &mut Self,
        stripe: impl Fn(usize) -> usize,
    ) -> [usize; STRIPES] {
        let mut counts = [0; STRIPES];
        // A key's stripe, and its rank there.
        let mut places = [(0u8, 0u16); BLOCK];
        for (key, place) in self.iter().zip(&mut places) {
            let stripe = stripe(key);
            *place = (stripe as u8, counts[stripe] as u16);
            counts[stripe] += 1;
        }
        let mut starts = counts;
        starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for (key, &(stripe, rank)) in self.iter().zip(&places) {
            let at = starts[usize::from(stripe) % STRIPES] + usize::from(rank);
            grouped.keys[at % BLOCK] = key as u16;
        }
        grouped.len = self.len;
        counts
    }
}
