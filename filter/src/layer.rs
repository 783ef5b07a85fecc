//! One bit array of a filter, and how full it is.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crate::chunk::{Chunk, LINE_BYTES};
use crate::kernel::{BLOCK_KEYS, Bits, Paging};
use crate::memo::Memo;
use crate::rate_sample::RateSample;
use crate::sizing::{self, model};
use crate::{Budget, Error, Geometry, KeyHash, LayerId, LineBits, Reservation, Spec};

/// So few keys are found sooner one by one.
const MAX_KEYS_FOUND_SINGLY: usize = 4;

/// The point at which a layer has used its share of the filter's rate. It rests on set bits, not
/// on a count of adds, so it survives a merge and ignores repeated keys.
#[derive(Clone, Copy)]
pub(crate) struct FillLimit {
    pub(crate) geometry: Geometry,
    /// The keys that the layer holds at this point.
    pub(crate) keys: u64,
    /// Its false-positive rate then.
    rate: f64,
    /// Its set bits then.
    bits: u64,
}

impl FillLimit {
    pub(crate) fn of(spec: &Spec, index: u8) -> Self {
        *Self::shared(spec, index)
    }

    fn shared(spec: &Spec, index: u8) -> Arc<Self> {
        thread_local!(static KNOWN: Memo<(Spec, u8), Arc<FillLimit>> = const { Memo::new() });
        KNOWN.with(|known| known.get_or((*spec, index), || Self::compute(spec, index).into()))
    }

    fn compute(spec: &Spec, index: u8) -> Self {
        let geometry = sizing::geometry(spec, index);
        let rate = sizing::rate_share(spec, index).unwrap_or(1.0);
        let keys = sizing::keys_at_rate(&geometry, rate);
        let bits = (model::fill(&geometry, keys as f64) * geometry.bits() as f64) as u64;
        Self { geometry, keys, rate, bits }
    }

    /// How many distinct absent keys would bring a layer with `set_bits` bits set to this limit.
    pub(crate) fn keys_left_at(&self, set_bits: u64) -> u64 {
        let keys = model::keys(&self.geometry, set_bits);
        // The model counts keys that were false positives too, which absent keys are not.
        ((self.keys as f64 - keys) * (1.0 - model::rate(&self.geometry, keys))) as u64
    }

    /// How many bits `keys` absent keys would set in a layer with `set_bits` bits set.
    pub(crate) fn bits_for(&self, keys: u64, set_bits: u64) -> u64 {
        let before = model::keys(&self.geometry, set_bits);
        let after = before + keys as f64 / (1.0 - self.rate.min(0.5));
        let bits = (model::fill(&self.geometry, after) * self.geometry.bits() as f64).ceil();
        (bits as u64).saturating_sub(set_bits)
    }
}

pub(crate) struct Layer {
    pub(crate) id: LayerId,
    pub(crate) geometry: Geometry,
    pub(crate) bits: Bits,
    pub(crate) limit: Arc<FillLimit>,
    set_bits: AtomicU64,
    /// Set before any bit is, unlike that count, so a query may pass over a layer without it.
    is_written: AtomicBool,
    /// The most bits that adds in progress may yet set.
    held_bits: AtomicU64,
    _memory: Reservation,
}

/// Bits below a layer's fill limit, held for an add in progress.
pub(crate) struct HeldBits<'a> {
    layer: &'a Layer,
    bits: u64,
}

impl Layer {
    pub(crate) fn new(
        spec: &Spec,
        id: LayerId,
        budget: &Budget,
        paging: Paging,
    ) -> Result<Self, Error> {
        let limit = FillLimit::shared(spec, id.index);
        let geometry = limit.geometry;
        let memory = budget.reserve(geometry.bytes())?;
        let bits = Bits::new(&geometry, id.index, paging)
            .map_err(|cause| Error::OutOfMemory { needed: geometry.bytes() as u64, cause })?;
        Ok(Self {
            id,
            geometry,
            bits,
            limit,
            set_bits: AtomicU64::new(0),
            is_written: AtomicBool::new(false),
            held_bits: AtomicU64::new(0),
            _memory: memory,
        })
    }

    /// Inserts those of `hashes` whose entry in `layers` is this layer's index. Returns for each
    /// hash whether that changed a bit.
    pub(crate) fn insert_placed(&self, hashes: &[KeyHash], layers: &[u8]) -> Vec<bool> {
        debug_assert_eq!(hashes.len(), layers.len());
        let mut flags: Vec<bool> = layers.iter().map(|&index| index == self.id.index).collect();
        for (block, flags) in hashes.chunks(BLOCK_KEYS).zip(flags.chunks_mut(BLOCK_KEYS)) {
            if flags.contains(&true) {
                self.note_writing();
                self.set_bits.fetch_add(self.bits.insert(block, flags), SeqCst);
            }
        }
        flags
    }

    /// Returns how many bits changed.
    pub(crate) fn or(&self, chunk: &Chunk<'_>) -> u64 {
        debug_assert!(chunk.range().end as u64 <= self.geometry.lines());
        self.note_writing();
        let added = self.bits.or(chunk.first_line, chunk.lines());
        self.set_bits.fetch_add(added, SeqCst);
        added
    }

    /// Each must be within the layer. Returns how many bits changed.
    pub(crate) fn set(&self, bits: &[LineBits]) -> u64 {
        self.note_writing();
        let added = self.bits.set(bits);
        self.set_bits.fetch_add(added, SeqCst);
        added
    }

    fn note_writing(&self) {
        // Nearly every add stops at this read, and so leaves the cache line shared.
        if !self.is_written() {
            self.is_written.store(true, SeqCst);
        }
    }

    pub(crate) fn is_written(&self) -> bool {
        self.is_written.load(SeqCst)
    }

    /// Replaces the contents of `bytes` with the words of those of `lines` that the layer has.
    pub(crate) fn copy_lines(&self, lines: Range<usize>, bytes: &mut Vec<u8>) {
        let lines = lines.start..lines.end.min(self.geometry.lines() as usize);
        bytes.resize(lines.len() * LINE_BYTES, 0);
        self.bits.copy_to(lines.start, bytes.as_chunks_mut().0);
    }

    pub(crate) fn set_bits(&self) -> u64 {
        self.set_bits.load(SeqCst)
    }

    /// Holds the bits of `keys` keys, if they fit below the fill limit even should every bit be
    /// new, and `expected_bits` arrive too.
    pub(crate) fn hold_bits(&self, keys: usize, expected_bits: u64) -> Option<HeldBits<'_>> {
        let bits = keys as u64 * u64::from(self.geometry.hashes);
        let all_held = self.held_bits.fetch_add(bits, SeqCst) + bits;
        // Made before the test, so that its drop gives the bits back on a refusal.
        let held = HeldBits { layer: self, bits };
        (all_held + expected_bits + self.set_bits() <= self.limit.bits).then_some(held)
    }

    pub(crate) fn estimated_count(&self) -> f64 {
        model::keys(&self.geometry, self.set_bits())
    }

    /// An upper bound on [`modelled_rate`](Self::modelled_rate), cheap enough for every add.
    pub(crate) fn rate_ceiling(&self) -> f64 {
        let excess = self.set_bits() as f64 / self.limit.bits as f64;
        self.limit.rate * excess.max(1.0).powi(self.geometry.hashes as i32)
    }

    /// The rate that a layer with this many set bits has on average.
    pub(crate) fn modelled_rate(&self) -> f64 {
        model::rate(&self.geometry, self.estimated_count())
    }

    /// The rate of these very bits.
    pub(crate) fn measured_rate(&self) -> f64 {
        let mut sample = RateSample::new(self.geometry);
        sample.count(0..self.geometry.lines() as usize, |line| self.bits.line(line));
        sample.rate(self.set_bits())
    }
}

impl Drop for HeldBits<'_> {
    fn drop(&mut self) {
        let all_held = self.layer.held_bits.fetch_sub(self.bits, SeqCst);
        debug_assert!(all_held >= self.bits);
    }
}

/// The newest of `layers` that has the key. They are oldest first.
pub(crate) fn holder<'a>(
    layers: impl DoubleEndedIterator<Item = &'a Layer>,
    hash: KeyHash,
) -> Option<&'a Layer> {
    layers.rev().find(|layer| layer.bits.has(hash))
}

/// For each hash, the `answer` of its [`holder`], or else `absent`.
pub(crate) fn find<'a, L: DoubleEndedIterator<Item = &'a Layer>, T: Copy + PartialEq>(
    layers: impl Fn() -> L,
    hashes: &[KeyHash],
    answer: impl Fn(&Layer) -> T,
    absent: T,
) -> Vec<T> {
    let mut answers = vec![absent; hashes.len()];
    find_absent(layers, hashes, answer, absent, &mut answers);
    answers
}

/// Like [`find`], for those hashes whose entry in `answers` is still `absent`.
pub(crate) fn find_absent<'a, L: DoubleEndedIterator<Item = &'a Layer>, T: Copy + PartialEq>(
    layers: impl Fn() -> L,
    hashes: &[KeyHash],
    answer: impl Fn(&Layer) -> T,
    absent: T,
    answers: &mut [T],
) {
    debug_assert_eq!(hashes.len(), answers.len());
    if hashes.len() <= MAX_KEYS_FOUND_SINGLY {
        for (known, &hash) in answers.iter_mut().zip(hashes).filter(|(it, _)| **it == absent) {
            *known = holder(layers(), hash).map_or(absent, &answer);
        }
        return;
    }
    let mut flags = [false; BLOCK_KEYS];
    for (block, answers) in hashes.chunks(BLOCK_KEYS).zip(answers.chunks_mut(BLOCK_KEYS)) {
        let flags = &mut flags[..block.len()];
        // The newest layer is the largest, so it settles the most keys.
        for layer in layers().rev().filter(|layer| layer.is_written()) {
            flags.iter_mut().zip(&*answers).for_each(|(flag, &known)| *flag = known == absent);
            layer.bits.find(block, flags);
            let found = answer(layer);
            for (answer, &present) in answers.iter_mut().zip(&*flags) {
                *answer = select_unpredictable(present, found, *answer);
            }
        }
    }
}

/// For each hash, whether one of `layers` has it.
pub(crate) fn any_has<'a, L>(layers: impl Fn() -> L, hashes: &[KeyHash]) -> Vec<bool>
where
    L: DoubleEndedIterator<Item = &'a Layer>,
{
    find(layers, hashes, |_| true, false)
}
