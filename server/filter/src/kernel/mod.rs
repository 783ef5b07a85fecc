//! The bits of one layer, and the loops that test and set them.
//!
//! A probe of a large filter misses the cache. So each loop locates and prefetches its lines some
//! way ahead of using them, and the misses overlap.

mod cpu;
mod pipeline;
mod probe;
mod selection;

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

pub(crate) use cpu::with_cpu;
use cpu::{Cpu, Lines};
use pipeline::{Pipeline, Spot};
use probe::Probe;
pub(crate) use selection::{BLOCK, Selection};

use crate::KeyHash;
use crate::geometry::{Geometry, LINE_WORDS};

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
        let by_stripe;
        let mut keys = keys;
        if self.stripes.len() > 1 && keys.len() > 2 {
            by_stripe = keys.grouped_by(|key| probe::stripe(block[key]));
            keys = &by_stripe;
        }
        with_cpu(
            #[inline(always)]
            |cpu| self.insert_with(cpu, block, keys, changed),
        )
    }

    /// One pass for each probe, over the keys that are still in question: most absent keys fail
    /// the first, and never cost a second miss.
    #[inline(always)]
    fn find_with(&self, cpu: Cpu, block: &[KeyHash], keys: &mut Selection, present: &mut [bool]) {
        let lines = &*self.lines;
        let mut pipeline = Pipeline::new(lines);
        let Some((last, earlier)) = self.probes.split_last() else { return };
        for &probe in earlier {
            let mut passed = Selection::none();
            let mut passing = passed.appender();
            pipeline.run(
                keys.iter().map(
                    #[inline(always)]
                    |key| probe.locate(block[key], key),
                ),
                #[inline(always)]
                |spot| passing.push_if(spot.key(), cpu.test(&lines[spot.line], spot.pattern)),
            );
            drop(passing);
            keys.copy_from(&passed);
            if keys.len() == 0 {
                return;
            }
        }
        let last = *last;
        pipeline.run(
            keys.iter().map(
                #[inline(always)]
                |key| last.locate(block[key], key),
            ),
            #[inline(always)]
            |spot| present[spot.key()] = cpu.test(&lines[spot.line], spot.pattern),
        );
    }

    /// A key's probes are consecutive, so all are made under one hold of its stripe's lock.
    #[inline(always)]
    fn insert_with(
        &self,
        cpu: Cpu,
        block: &[KeyHash],
        keys: &Selection,
        changed: &mut [bool],
    ) -> u64 {
        let (lines, stripes) = (&*self.lines, &*self.stripes);
        let (mut held, mut guard) = (usize::MAX, None);
        let mut added = 0;
        let mut pipeline = Pipeline::new(lines);
        let mut write = inlined(
            #[inline(always)]
            |spot: Spot| {
                let stripe = probe::stripe(block[spot.key()]) & (stripes.len() - 1);
                if stripe != held {
                    guard = None;
                    (held, guard) = (stripe, Some(stripes[stripe].0.lock()));
                }
                let bits = cpu.set(&lines[spot.line], spot.pattern);
                added += u64::from(bits);
                changed[spot.key()] |= bits != 0;
            },
        );
        // The usual filter has one probe, and is spared the inner loop.
        if let [only] = *self.probes {
            let spots = keys.iter().map(
                #[inline(always)]
                |key| only.locate(block[key], key),
            );
            pipeline.run(spots, write);
        } else {
            for key in keys.iter() {
                for probe in &self.probes {
                    pipeline.push(probe.locate(block[key], key), &mut write);
                }
            }
            pipeline.drain(&mut write);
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

/// Lets a named closure carry `#[inline(always)]`, which Rust allows only on an argument.
#[inline(always)]
fn inlined<F>(closure: F) -> F {
    closure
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
