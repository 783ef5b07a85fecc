//! The bits of one layer, and the loops that test and set them.

mod cpu;
mod find;
mod insert;
pub(crate) mod line_bits;
mod pipeline;
mod probe;
mod selection;
mod spots;

use std::sync::Arc;

use cpu::{Cpu, Line, Lines, Pattern};
pub(crate) use cpu::{Paging, pattern_words, with_cpu};
use insert::StripeLocks;
use line_bits::LineBits;
use probe::Probe;
pub(crate) use selection::BLOCK_KEYS;
pub(crate) use spots::Spots;

use crate::KeyHash;
use crate::chunk::{Chunk, LINE_BYTES};
use crate::geometry::{Geometry, Layout, Words};
use crate::memo::Memo;

enum Probes {
    Native(Box<[probe::Native]>),
    Scattered(Box<[probe::Scattered]>),
}

impl Probes {
    fn shared(geometry: &Geometry, index: u8) -> Arc<Self> {
        thread_local!(static KNOWN: Memo<(Geometry, u8), Arc<Probes>> = const { Memo::new() });
        let compute = || match geometry.layout {
            Layout::Lines => Self::Native(probe::Native::all(geometry, index)),
            _ => Self::Scattered(probe::Scattered::all(geometry)),
        };
        KNOWN.with(|known| known.get_or((*geometry, index), || compute().into()))
    }
}

/// Compiles `$work` for each kind of probe and of processor, and runs the right one.
macro_rules! dispatch {
    ($bits:expr, |$cpu:ident, $probes:ident| $work:expr) => {
        match &*$bits.probes {
            Probes::Native($probes) => with_cpu(
                #[inline(always)]
                |$cpu| $work,
            ),
            Probes::Scattered($probes) => with_cpu(
                #[inline(always)]
                |$cpu| $work,
            ),
        }
    };
}

/// An array of bits. Writers lock a stripe and use plain stores, which is cheaper than eight
/// atomic ORs a key, and lets only one of two racing adds see a bit change. Readers take no lock.
pub(crate) struct Bits {
    lines: Lines,
    probes: Arc<Probes>,
    stripes: StripeLocks,
    stripe_lines: usize,
}

impl Bits {
    /// All clear. `index` is the layer's, and gives it positions of its own for each key.
    pub(crate) fn new(geometry: &Geometry, index: u8, paging: Paging) -> std::io::Result<Self> {
        // The insert loop picks a stripe with a mask, and `or` needs stripes of equal length.
        debug_assert!(geometry.stripes().is_power_of_two());
        debug_assert!(geometry.section_lines().is_multiple_of(geometry.stripes() as u64));
        Ok(Self {
            lines: Lines::zeroed(geometry.lines() as usize, paging)?,
            probes: Probes::shared(geometry, index),
            stripes: StripeLocks::new(geometry.stripes()),
            stripe_lines: geometry.section_lines() as usize / geometry.stripes(),
        })
    }

    /// Whether all of the key's bits are set.
    pub(crate) fn has(&self, hash: KeyHash) -> bool {
        dispatch!(self, |cpu, probes| find::one(cpu, &self.lines, probes, hash))
    }

    /// Of the flagged keys of a block, leaves flagged those whose bits are all set.
    pub(crate) fn find(&self, block: &[KeyHash], flags: &mut [bool]) {
        dispatch!(self, |cpu, probes| find::flagged(cpu, &self.lines, probes, block, flags));
    }

    /// Sets the bits of the flagged keys of a block, and leaves flagged those that lacked one.
    /// Returns how many bits changed.
    pub(crate) fn insert(&self, block: &[KeyHash], flags: &mut [bool]) -> u64 {
        let Self { lines, stripes, .. } = self;
        dispatch!(self, |cpu, probes| insert::flagged(cpu, lines, stripes, probes, block, flags))
    }

    /// Appends where the bits of `hashes` are.
    pub(crate) fn locate(&self, hashes: impl Iterator<Item = KeyHash>, out: &mut Vec<LineBits>) {
        fn locate<P: Probe>(probes: &[P], hash: KeyHash) -> impl Iterator<Item = LineBits> {
            let places = probes.iter().map(move |probe| probe.locate(hash));
            places.map(|(line, bits)| line_bits::join(line, P::pattern(bits)))
        }
        match &*self.probes {
            Probes::Native(probes) => hashes.for_each(|hash| out.extend(locate(probes, hash))),
            Probes::Scattered(probes) => hashes.for_each(|hash| out.extend(locate(probes, hash))),
        }
    }

    /// Those of `bits` that are not all set. Each must be within the layer.
    pub(crate) fn lacking(&self, bits: &[LineBits]) -> Vec<LineBits> {
        let mut lacking = Vec::new();
        self.for_each_line(bits, |cpu, line, pattern| {
            if !cpu.test(&self.lines[line], pattern) {
                lacking.push(line_bits::join(line, pattern));
            }
        });
        lacking
    }

    /// Sets `bits`, each of which must be within the layer. Returns how many changed.
    pub(crate) fn set(&self, bits: &[LineBits]) -> u64 {
        let mut added = 0;
        for block in bits.chunks(BLOCK_KEYS) {
            let _guards = self.stripes.lock_all();
            self.for_each_line(block, |cpu, line, pattern| {
                added += u64::from(cpu.set(&self.lines[line], pattern));
            });
        }
        added
    }

    #[inline(always)]
    fn for_each_line(&self, bits: &[LineBits], mut visit: impl FnMut(Cpu, usize, Pattern)) {
        with_cpu(
            #[inline(always)]
            |cpu| {
                for group in bits.chunks(pipeline::LINES_AHEAD) {
                    let places = || group.iter().map(line_bits::split);
                    places().for_each(|(line, _)| cpu::prefetch(&self.lines[line]));
                    places().for_each(|(line, pattern)| visit(cpu, line, pattern));
                }
            },
        );
    }

    /// The current words of a line.
    #[inline(always)]
    pub(crate) fn line(&self, line: usize) -> Words {
        Cpu::PORTABLE.read(&self.lines[line])
    }

    /// Fills `out` with the little-endian words of the lines from `first` on.
    pub(crate) fn copy_to(&self, first: usize, out: &mut [[u8; LINE_BYTES]]) {
        with_cpu(
            #[inline(always)]
            |cpu| {
                for (out, line) in out.iter_mut().zip(self.lines.iter().skip(first)) {
                    out.copy_from_slice(cpu.read(line).map(u64::to_le_bytes).as_flattened());
                }
            },
        );
    }

    /// ORs `source` into the lines from `first` on. Returns how many bits changed.
    pub(crate) fn or(&self, first: usize, mut source: impl ExactSizeIterator<Item = Words>) -> u64 {
        let mut at = first;
        let end = first + source.len();
        let mut added = 0;
        while at < end {
            // Each section has every stripe in turn, so runs of lines take the locks in a cycle.
            let run = at / self.stripe_lines;
            let lines = &self.lines[at..end.min((run + 1) * self.stripe_lines)];
            let _guard = self.stripes.lock(run % self.stripes.len());
            added += with_cpu(
                #[inline(always)]
                |cpu| {
                    let mut added = 0;
                    for (line, words) in lines.iter().zip(&mut source) {
                        added += u64::from(cpu.or(line, words));
                    }
                    added
                },
            );
            at += lines.len();
        }
        added
    }
}

/// Whether `chunk`, of layer `index`, has all of the key's bits that lie in it.
pub(crate) fn chunk_has(geometry: &Geometry, index: u8, chunk: &Chunk<'_>, hash: KeyHash) -> bool {
    fn has<P: Probe>(probe: &P, chunk: &Chunk<'_>, hash: KeyHash) -> bool {
        let (line, bits) = probe.locate(hash);
        let read = || Line(chunk.line(line).map(Into::into));
        !chunk.range().contains(&line) || P::test(Cpu::PORTABLE, &read(), bits)
    }
    match &*Probes::shared(geometry, index) {
        Probes::Native(probes) => probes.iter().all(|probe| has(probe, chunk, hash)),
        Probes::Scattered(probes) => probes.iter().all(|probe| has(probe, chunk, hash)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GuavaStrategy;

    fn random_block(rng: &mut fastrand::Rng, len: usize) -> Vec<KeyHash> {
        (0..len).map(|_| KeyHash::from_halves(rng.u64(..), rng.u64(..))).collect()
    }

    fn same_lines(a: &Bits, b: &Bits) -> bool {
        (0..a.lines.len()).all(|at| a.line(at) == b.line(at))
    }

    #[test]
    fn the_portable_path_with_one_lock_at_a_time_sets_and_finds_the_same_bits() {
        let mut rng = fastrand::Rng::with_seed(1);
        let keys: Vec<_> = (0..BLOCK_KEYS as u16).collect();
        for (lines, hashes) in (1..=20).flat_map(|hashes| [(16, hashes), (4096, hashes)]) {
            let geometry = Geometry::native(lines, hashes);
            let [best, portable] = [(); 2].map(|()| Bits::new(&geometry, 0, Paging::Now).unwrap());
            let Bits { lines, stripes, .. } = &portable;
            let cpu = Cpu::PORTABLE;
            let probes = probe::Native::all(&geometry, 0);
            let mut block = random_block(&mut rng, BLOCK_KEYS);
            // Of a key that comes twice, the first is the new one.
            block.copy_within(..100, 500);
            let mut ours = [true; BLOCK_KEYS];
            let mut theirs = [true; BLOCK_KEYS];
            assert_eq!(
                best.insert(&block, &mut ours),
                insert::stripe_by_stripe(cpu, lines, stripes, &probes, &block, &keys, &mut theirs),
            );
            assert!(ours == theirs && same_lines(&best, &portable));

            for block in [block, random_block(&mut rng, BLOCK_KEYS)] {
                let mut ours = [true; BLOCK_KEYS];
                let mut theirs = [true; BLOCK_KEYS];
                best.find(&block, &mut ours);
                find::flagged(cpu, lines, &probes, &block, &mut theirs);
                assert_eq!(ours, theirs);
            }
        }
    }

    #[test]
    fn a_block_does_what_its_flagged_keys_do_one_by_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        let guava = |strategy, hashes| Geometry::guava(strategy, 9001 * 64, hashes);
        for geometry in [
            Geometry::native(100, 2),
            Geometry::native(4096, 6),
            Geometry::native(4096, 20),
            // It fills up within a block, so the order of keys decides which are new.
            Geometry::guava(GuavaStrategy::Mitz64, 4096, 3),
            guava(GuavaStrategy::Mitz64, 1),
            guava(GuavaStrategy::Mitz32, 7),
            guava(GuavaStrategy::Mitz64, 255),
        ] {
            let [whole, singly] = [(); 2].map(|()| Bits::new(&geometry, 1, Paging::Now).unwrap());
            for len in [1, 2, 16, 17, 31, 32, 33, 64, 65, 1000, BLOCK_KEYS] {
                // With few distinct keys, some stripe has too many to be grouped.
                for (percent, distinct) in [(100, len), (95, len), (50, len), (2, len), (100, 3)] {
                    let pool = random_block(&mut rng, distinct);
                    let block: Vec<_> = (0..len).map(|_| *rng.choice(&pool).unwrap()).collect();
                    let flags: Vec<_> = (0..len).map(|_| rng.u8(..100) < percent).collect();

                    let added = block
                        .iter()
                        .zip(&flags)
                        .map(|(&hash, &flag)| singly.insert(&[hash], &mut [flag]));
                    let added = added.collect::<Vec<_>>();
                    let mut changed = flags.clone();
                    assert_eq!(whole.insert(&block, &mut changed), added.iter().sum());
                    assert!(changed.into_iter().eq(added.into_iter().map(|bits| bits > 0)));

                    let mut asked =
                        [&block[..len / 2], &random_block(&mut rng, len - len / 2)].concat();
                    rng.shuffle(&mut asked);
                    let mut found = flags.clone();
                    whole.find(&asked, &mut found);
                    let has = asked.iter().zip(flags).map(|(&hash, flag)| flag && singly.has(hash));
                    assert!(has.eq(found), "{geometry:?}, {len} keys");
                }
            }
            assert!(same_lines(&whole, &singly));
        }
    }
}
