//! All of this workspace's `unsafe`: huge-page memory, prefetching and vector instructions.
//!
//! Lines are atomics, and readers race with writers. A vector load or store written in Rust would
//! be a data race, and so undefined. Inline assembly is instead judged by what the processor does:
//! neither x86 nor ARM tears an aligned vector access inside one of its 64-bit words, so the access
//! acts as relaxed atomic ones, which is exactly what the portable path makes. Writers that failed to
//! exclude each other would lose bits, but that is not undefined.

#![allow(unsafe_code)]

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[cfg_attr(target_arch = "x86_64", path = "avx2.rs")]
#[cfg_attr(target_arch = "aarch64", path = "neon.rs")]
mod vector;

use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::MmapRaw;

use crate::geometry::{LINE_WORDS, Words};

/// Byte `i` is the number of a bit in word `i` of a line; 64 or more means none.
pub(crate) type Pattern = u64;

pub(super) const NO_BITS: Pattern = 0x4040_4040_4040_4040;

/// From this size on, lines get a mapping of their own, which goes back to the system when freed.
const MIN_MAPPED_BYTES: usize = 1 << 20;

const LINES_PER_PAGE: usize = 4096 / size_of::<Line>();

/// One cache line of bits.
#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Line(pub(super) [AtomicU64; LINE_WORDS]);

impl Line {
    /// Whether a bit is set. Its number counts modulo the bits of a line.
    #[inline(always)]
    pub(super) fn has_bit(&self, bit: u64) -> bool {
        self.word_of(bit).load(Relaxed) >> (bit % 64) & 1 == 1
    }

    /// Sets a bit and tells whether it changed. Writers must exclude each other.
    #[inline(always)]
    pub(super) fn set_bit(&self, bit: u64) -> bool {
        let word = self.word_of(bit);
        let mask = 1 << (bit % 64);
        let old = word.load(Relaxed);
        word.store(old | mask, Relaxed);
        old & mask == 0
    }

    #[inline(always)]
    fn word_of(&self, bit: u64) -> &AtomicU64 {
        &self.0[(bit / 64) as usize % LINE_WORDS]
    }
}

/// Memory for lines.
pub(super) enum Lines {
    Heap(Box<[Line]>),
    Mapped(MmapRaw),
}

/// When the system supplies and zeroes the pages of a mapping.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Paging {
    /// While the caller expects to wait, and not in the first adds.
    Now,
    /// For lines that are about to be written in order, each page while it is still in the cache.
    OnWrite,
}

impl Lines {
    pub(super) fn zeroed(count: usize, paging: Paging) -> std::io::Result<Self> {
        let bytes = count.saturating_mul(size_of::<Line>());
        if bytes < MIN_MAPPED_BYTES {
            return Ok(Self::Heap((0..count).map(|_| Line::default()).collect()));
        }
        let map = MmapRaw::from(memmap2::MmapMut::map_anon(bytes)?);
        // Only advice: without huge pages a probe misses the TLB as well as the cache.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let lines = Self::Mapped(map);
        if paging == Paging::Now {
            lines.iter().step_by(LINES_PER_PAGE).for_each(|line| line.0[0].store(0, Relaxed));
        }
        Ok(lines)
    }
}

impl Deref for Lines {
    type Target = [Line];

    #[inline(always)]
    fn deref(&self) -> &[Line] {
        match self {
            Self::Heap(lines) => lines,
            // SAFETY: the mapping is private, writable, aligned to a page and lives as long as
            // `self`. It starts as zeros, which are valid atomics, and is used only as atomics.
            Self::Mapped(map) => unsafe {
                std::slice::from_raw_parts(map.as_mut_ptr().cast(), map.len() / size_of::<Line>())
            },
        }
    }
}

/// Starts loading a line into the cache.
#[inline(always)]
pub(super) fn prefetch(line: &Line) {
    let _address = std::ptr::from_ref(line);
    // SAFETY: a prefetch is a hint, and has no effect on the program whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly));
    }
}

/// The instructions that may be used. `has_vectors` is true only where the processor has those of
/// the module `vector`.
#[derive(Clone, Copy)]
pub(crate) struct Cpu {
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code))]
    has_vectors: bool,
}

/// Runs `work` compiled for the best instructions of this processor. For that, `work` and all
/// that it calls on its hot path must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn with_cpu<T>(work: impl FnOnce(Cpu) -> T) -> T {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if vector::is_available() {
        // SAFETY: the processor has the features that the function enables.
        return unsafe { vector::run(work) };
    }
    work(Cpu::PORTABLE)
}

impl Cpu {
    pub(super) const PORTABLE: Self = Self { has_vectors: false };

    /// Whether all of the pattern's bits are set.
    #[inline(always)]
    pub(super) fn test(self, line: &Line, pattern: Pattern) -> bool {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if self.has_vectors {
            // SAFETY: the processor has the features that the function enables.
            return unsafe { vector::test(line, pattern) };
        }
        let words = self.read(line).into_iter().zip(pattern_words(pattern));
        words.fold(0, |missing, (word, bit)| missing | bit & !word) == 0
    }

    /// Sets the pattern's bits and counts those that changed. Writers must exclude each other.
    #[inline(always)]
    pub(super) fn set(self, line: &Line, pattern: Pattern) -> u32 {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if self.has_vectors {
            // SAFETY: the processor has the features that the function enables.
            return unsafe { vector::set(line, pattern) };
        }
        self.or(line, pattern_words(pattern))
    }

    /// ORs in `words` and counts the bits that changed. Writers must exclude each other.
    #[inline(always)]
    pub(super) fn or(self, line: &Line, words: Words) -> u32 {
        let old = self.read(line);
        self.write(line, std::array::from_fn(|at| old[at] | words[at]));
        words.into_iter().zip(old).map(|(word, old)| (word & !old).count_ones()).sum()
    }

    #[inline(always)]
    pub(super) fn read(self, line: &Line) -> Words {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if self.has_vectors {
            // SAFETY: the processor has the features, and both types are 64 bytes of any value.
            return unsafe { std::mem::transmute::<vector::Vectors, Words>(vector::load(line)) };
        }
        std::array::from_fn(|at| line.0[at].load(Relaxed))
    }

    #[inline(always)]
    fn write(self, line: &Line, words: Words) {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if self.has_vectors {
            // SAFETY: as in `read`.
            return unsafe {
                vector::store(line, std::mem::transmute::<Words, vector::Vectors>(words))
            };
        }
        line.0.iter().zip(words).for_each(|(word, value)| word.store(value, Relaxed));
    }
}

/// A line that has only the pattern's bits.
#[inline(always)]
pub(crate) fn pattern_words(pattern: Pattern) -> Words {
    pattern.to_le_bytes().map(|bit| 1u64.unbounded_shl(bit.into()))
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use super::*;

    #[test]
    fn vectors_do_what_the_portable_path_does_with_any_pattern() {
        let best = with_cpu(|cpu| cpu);
        assert!(best.has_vectors || cfg!(target_arch = "x86_64"), "every aarch64 has NEON");
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..100_000 {
            let words: Words = std::array::from_fn(|_| rng.u64(..) | rng.u64(..));
            let [ours, theirs] = [(); 2].map(|()| Line(words.map(AtomicU64::new)));
            // A patch may bring bytes above 127, which NEON takes for negative shifts.
            let pattern = rng.u64(..) & [u64::MAX, 0x7f7f_7f7f_7f7f_7f7f, !0xc0c0_c0c0][round % 3];
            assert_eq!(best.test(&ours, pattern), Cpu::PORTABLE.test(&theirs, pattern));
            assert_eq!(best.set(&ours, pattern), Cpu::PORTABLE.set(&theirs, pattern));
            let more = words.map(|_| rng.u64(..));
            assert_eq!(best.or(&ours, more), Cpu::PORTABLE.or(&theirs, more));
            assert_eq!(best.read(&ours), Cpu::PORTABLE.read(&theirs));
            assert_eq!(ours.0.map(AtomicU64::into_inner), theirs.0.map(AtomicU64::into_inner));
        }
    }
}
