//! The bits of one layer, and the loops that test and set them.
//!
//! A probe of a large filter misses the cache. So each loop locates and prefetches its lines some
//! way ahead of using them, and the misses overlap.

mod cpu;
mod probe;
mod selection;

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

pub(crate) use cpu::with_cpu;
use cpu::{Cpu, Line, Lines};
use probe::Probe;
pub(crate) use selection::{BLOCK, Selection};

use crate::KeyHash;
use crate::geometry::{Geometry, LINE_WORDS, STRIPES};

/// Enough misses in flight to hide main memory's latency.
const LINES_AHEAD: usize = 32;

/// The words of one cache line.
pub(crate) type Words = [u64; LINE_WORDS];

/// Each has a cache line to itself, so that writers of different stripes share nothing.
#[derive(Default)]
#[repr(align(64))]
struct StripeLock(Mutex<()>);

/// An array of bits. Writers lock a stripe and use plain stores, which is cheaper than eight
/// atomic ORs a key, and lets only one of two racing adds see a bit change. Readers take no lock.
pub(crate) struct Bits {
    lines: Lines,
    probes: Box<[Probe]>,
    stripes: Box<[StripeLock]>,
    stripe_lines: usize,
}

impl Bits {
    /// All clear. `index` is the layer's, and gives it positions of its own for each key.
    pub(crate) fn new(geometry: &Geometry, index: u8) -> std::io::Result<Self> {
        Ok(Self {
            lines: Lines::zeroed(geometry.lines() as usize)?,
            probes: Probe::all(geometry, index),
            stripes: (0..geometry.stripes()).map(|_| StripeLock::default()).collect(),
            stripe_lines: geometry.section_lines() as usize / geometry.stripes(),
        })
    }

    /// Sets `present` for each key of `keys` whose bits are all set. Uses up `keys`.
    pub(crate) fn find(&self, block: &[KeyHash], keys: &mut Selection, present: &mut [bool]) {
        with_cpu(
            #[inline(always)]
            |cpu| self.find_with(cpu, block, keys, present),
        );
    }

    /// Sets the bits of each key of `keys`, and `changed` for each that lacked one. Returns how
    /// many bits changed.
    pub(crate) fn insert(&self, block: &[KeyHash], keys: &Selection, changed: &mut [bool]) -> u64 {
        with_cpu(
            #[inline(always)]
            |cpu| self.insert_with(cpu, block, keys, changed),
        )
    }

    /// One pass for each probe, over the keys that are still in question: most absent keys fail
    /// the first, and never cost a second miss.
    #[inline(always)]
    fn find_with(&self, cpu: Cpu, block: &[KeyHash], keys: &mut Selection, present: &mut [bool]) {
        let (lines, present) = (&*self.lines, &mut present[..block.len()]);
        for (done, probe) in self.probes.iter().enumerate() {
            if done > 0 {
                keys.retain(|key| present[key]);
            }
            probe.specialize(
                #[inline(always)]
                |probe| {
                    let mut ahead = Lookahead::start(lines, block, [probe], keys);
                    for key in keys.iter() {
                        ahead.advance();
                        let (line, pattern) = probe.locate(block[key]);
                        present[key] = cpu.test(&lines[line], pattern);
                    }
                },
            );
        }
    }

    #[inline(always)]
    fn insert_with(
        &self,
        cpu: Cpu,
        block: &[KeyHash],
        keys: &Selection,
        changed: &mut [bool],
    ) -> u64 {
        match *self.probes {
            // The usual filter has one probe, and is spared the inner loop.
            [only] => only.specialize(
                #[inline(always)]
                |only| self.insert_by_stripe(cpu, [only], block, keys, changed),
            ),
            ref all => self.insert_by_stripe(cpu, all, block, keys, changed),
        }
    }

    /// All of a key's probes are made under one hold of its stripe's lock.
    #[inline(always)]
    fn insert_by_stripe(
        &self,
        cpu: Cpu,
        probes: impl AsRef<[Probe]> + Copy,
        block: &[KeyHash],
        keys: &Selection,
        changed: &mut [bool],
    ) -> u64 {
        let (lines, changed) = (&*self.lines, &mut changed[..block.len()]);
        let (mut keys, mut counts) = (keys, [0; STRIPES]);
        let mut grouped;
        if self.stripes.len() > 1 {
            grouped = Selection::none();
            counts = keys.group_into(&mut grouped, |key| probe::stripe(block[key]));
            keys = &grouped;
        } else {
            counts[0] = keys.len();
        }

        let mut ahead = Lookahead::start(lines, block, probes, keys);
        let (mut keys, mut added) = (keys.iter(), 0);
        for (stripe, count) in self.stripes.iter().zip(counts).filter(|&(_, count)| count > 0) {
            let _guard = stripe.0.lock();
            for key in keys.by_ref().take(count) {
                ahead.advance();
                let mut bits = 0;
                for probe in probes.as_ref() {
                    let (line, pattern) = probe.locate(block[key]);
                    bits += cpu.set(&lines[line], pattern);
                }
                added += u64::from(bits);
                changed[key] = bits != 0;
            }
        }
        added
    }

    /// The current words of a line.
    #[inline(always)]
    pub(crate) fn line(&self, line: usize) -> Words {
        let words = &self.lines[line].0;
        std::array::from_fn(|word| words[word].load(Relaxed))
    }

    /// ORs `source` into the lines from `first` on. Returns how many bits changed.
    pub(crate) fn or(&self, first: usize, mut source: impl ExactSizeIterator<Item = Words>) -> u64 {
        let (mut at, end) = (first, first + source.len());
        let mut added = 0;
        while at < end {
            let run = at / self.stripe_lines;
            let lines = &self.lines[at..end.min((run + 1) * self.stripe_lines)];
            let _guard = self.stripes[run % self.stripes.len()].0.lock();
            added += with_cpu(
                #[inline(always)]
                |_| lines.iter().zip(&mut source).map(|(line, words)| line.or(words)).sum::<u64>(),
            );
            at += lines.len();
        }
        added
    }
}

/// Prefetches the lines of keys that a loop has yet to reach. Locating a line twice is cheaper
/// than remembering it.
struct Lookahead<'a, P> {
    lines: &'a [Line],
    block: &'a [KeyHash],
    probes: P,
    keys: selection::Iter<'a>,
}

impl<'a, P: AsRef<[Probe]>> Lookahead<'a, P> {
    #[inline(always)]
    fn start(lines: &'a [Line], block: &'a [KeyHash], probes: P, keys: &'a Selection) -> Self {
        let distance = LINES_AHEAD.div_ceil(probes.as_ref().len()).min(keys.len());
        let mut ahead = Self { lines, block, probes, keys: keys.iter() };
        for _ in 0..distance {
            ahead.advance();
        }
        ahead
    }

    #[inline(always)]
    fn advance(&mut self) {
        if let Some(key) = self.keys.next() {
            for probe in self.probes.as_ref() {
                cpu::prefetch(self.lines, probe.locate(self.block[key]).0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_portable_path_sets_and_finds_the_same_bits() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut random = || -> Vec<_> {
            (0..BLOCK).map(|_| KeyHash { low: rng.u64(..), high: rng.u64(..) }).collect()
        };
        for hashes in 1..=20 {
            let geometry = Geometry::native(16, hashes);
            let [best, portable] = [(); 2].map(|()| Bits::new(&geometry, 0).unwrap());
            let (block, all) = (random(), || Selection::all(BLOCK));
            let (mut ours, mut theirs) = ([false; BLOCK], [false; BLOCK]);
            assert_eq!(
                best.insert(&block, &all(), &mut ours),
                portable.insert_with(Cpu::PORTABLE, &block, &all(), &mut theirs),
            );
            assert_eq!(ours, theirs);
            assert!((0..geometry.lines() as usize).all(|at| best.line(at) == portable.line(at)));

            for block in [block, random()] {
                let (mut ours, mut theirs) = ([false; BLOCK], [false; BLOCK]);
                best.find(&block, &mut all(), &mut ours);
                portable.find_with(Cpu::PORTABLE, &block, &mut all(), &mut theirs);
                assert_eq!(ours, theirs);
            }
        }
    }
}
