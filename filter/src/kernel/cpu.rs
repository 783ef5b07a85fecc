//! All of this workspace's `unsafe`: huge-page memory, prefetching and vector instructions.
//!
//! Lines are atomics, and readers race with writers. A vector load or store written in Rust would
//! be a data race, and so undefined. Inline assembly is instead judged by what the processor does:
//! x86 never tears an aligned vector access inside one of its 64-bit words, so the access acts as
//! four relaxed atomic ones, which is exactly what the portable path makes. Writers that failed to
//! exclude each other would lose bits, but that is not undefined.

#![allow(unsafe_code)]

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
    /// ORs in `words` and counts the bits that changed. Writers must exclude each other.
    #[inline(always)]
    pub(super) fn or(&self, words: Words) -> u64 {
        let mut added = 0;
        for (word, bits) in self.0.iter().zip(words) {
            let old = word.load(Relaxed);
            word.store(old | bits, Relaxed);
            added += u64::from((bits & !old).count_ones());
        }
        added
    }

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

impl Lines {
    pub(super) fn zeroed(count: usize) -> std::io::Result<Self> {
        let bytes = count.saturating_mul(size_of::<Line>());
        if bytes < MIN_MAPPED_BYTES {
            return Ok(Self::Heap((0..count).map(|_| Line::default()).collect()));
        }
        let map = MmapRaw::from(memmap2::MmapMut::map_anon(bytes)?);
        // Only advice: without huge pages a probe misses the TLB as well as the cache.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let lines = Self::Mapped(map);
        // Take the page faults now, where the caller expects to wait, and not in the first adds.
        lines.iter().step_by(LINES_PER_PAGE).for_each(|line| line.0[0].store(0, Relaxed));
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

/// The instructions that may be used. `avx2` is true only where the processor has it.
#[derive(Clone, Copy)]
pub(crate) struct Cpu {
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    avx2: bool,
}

/// Runs `work` compiled for the best instructions of this processor. For that, `work` and all
/// that it calls on its hot path must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn with_cpu<T>(work: impl FnOnce(Cpu) -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if avx2::is_available() {
        // SAFETY: the processor has the features that the function enables.
        return unsafe { avx2::run(work) };
    }
    work(Cpu::PORTABLE)
}

impl Cpu {
    pub(super) const PORTABLE: Self = Self { avx2: false };

    /// Whether all of the pattern's bits are set.
    #[inline(always)]
    pub(super) fn test(self, line: &Line, pattern: Pattern) -> bool {
        #[cfg(target_arch = "x86_64")]
        if self.avx2 {
            // SAFETY: the processor has AVX2.
            return unsafe { avx2::test(line, pattern) };
        }
        let missing =
            line.0.iter().zip(pattern_words(pattern)).map(|(word, bit)| bit & !word.load(Relaxed));
        missing.fold(0, |any, bit| any | bit) == 0
    }

    /// Sets the pattern's bits and counts those that changed. Writers must exclude each other.
    #[inline(always)]
    pub(super) fn set(self, line: &Line, pattern: Pattern) -> u32 {
        #[cfg(target_arch = "x86_64")]
        if self.avx2 {
            // SAFETY: the processor has AVX2.
            return unsafe { avx2::set(line, pattern) };
        }
        line.or(pattern_words(pattern)) as u32
    }
}

/// A line that has only the pattern's bits.
#[inline(always)]
pub(crate) fn pattern_words(pattern: Pattern) -> Words {
    pattern.to_le_bytes().map(|bit| 1u64.unbounded_shl(bit.into()))
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::{asm, x86_64::*};

    use super::{Cpu, Line, Pattern};

    #[inline(always)]
    pub(super) fn is_available() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
    }

    #[target_feature(enable = "avx2,bmi2,popcnt")]
    pub(super) fn run<T>(work: impl FnOnce(Cpu) -> T) -> T {
        work(Cpu { avx2: true })
    }

    #[inline]
    #[target_feature(enable = "avx2,bmi2,popcnt")]
    pub(super) fn test(line: &Line, pattern: Pattern) -> bool {
        let [low, high] = load(line);
        let [low_bits, high_bits] = words(pattern);
        let missing = _mm256_or_si256(
            _mm256_andnot_si256(low, low_bits),
            _mm256_andnot_si256(high, high_bits),
        );
        _mm256_testz_si256(missing, missing) == 1
    }

    #[inline]
    #[target_feature(enable = "avx2,bmi2,popcnt")]
    pub(super) fn set(line: &Line, pattern: Pattern) -> u32 {
        let [low, high] = load(line);
        let [low_bits, high_bits] = words(pattern);
        let new_low = _mm256_or_si256(low, low_bits);
        let new_high = _mm256_or_si256(high, high_bits);
        // SAFETY: the line is 64 aligned bytes of atomics; see the top of this file.
        unsafe {
            asm!(
                "vmovdqa [{line}], {low}",
                "vmovdqa [{line} + 32], {high}",
                line = in(reg) line, low = in(ymm_reg) new_low, high = in(ymm_reg) new_high,
                options(nostack, preserves_flags),
            );
        }
        // A word gains at most one bit, so changed words count changed bits.
        let same = _mm256_blend_epi32::<0b1010_1010>(
            _mm256_cmpeq_epi64(low, new_low),
            _mm256_cmpeq_epi64(high, new_high),
        );
        8 - _mm256_movemask_ps(_mm256_castsi256_ps(same)).count_ones()
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn load(line: &Line) -> [__m256i; 2] {
        let (low, high);
        // SAFETY: the line is 64 aligned bytes of atomics; see the top of this file.
        unsafe {
            asm!(
                "vmovdqa {low}, [{line}]",
                "vmovdqa {high}, [{line} + 32]",
                line = in(reg) line, low = out(ymm_reg) low, high = out(ymm_reg) high,
                options(nostack, preserves_flags, readonly),
            );
        }
        [low, high]
    }

    /// A shift by 64 or more gives zero, which is what a pattern means by it.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn words(pattern: Pattern) -> [__m256i; 2] {
        let bits = _mm_cvtsi64_si128(pattern as i64);
        let mut low = _mm256_cvtepu8_epi64(bits);
        let mut high = _mm256_cvtepu8_epi64(_mm_srli_si128::<4>(bits));
        // SAFETY: it touches only these registers. The intrinsic compiles to five times as much.
        unsafe {
            asm!(
                "vpsllvq {low}, {one}, {low}",
                "vpsllvq {high}, {one}, {high}",
                low = inout(ymm_reg) low, high = inout(ymm_reg) high,
                one = in(ymm_reg) _mm256_set1_epi64x(1),
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        [low, high]
    }
}
