//! The vector path of x86-64.

use std::arch::{asm, x86_64::*};

use super::{Cpu, Line, Pattern};

/// The words of a line.
pub(super) type Vectors = [__m256i; 2];

#[inline(always)]
pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("popcnt")
}

#[target_feature(enable = "avx2,bmi2,popcnt")]
pub(super) fn run<T>(work: impl FnOnce(Cpu) -> T) -> T {
    work(Cpu { has_vectors: true })
}

#[inline]
#[target_feature(enable = "avx2,bmi2,popcnt")]
pub(super) fn test(line: &Line, pattern: Pattern) -> bool {
    let [low, high] = load(line);
    let [low_bits, high_bits] = words(pattern);
    let missing =
        _mm256_or_si256(_mm256_andnot_si256(low, low_bits), _mm256_andnot_si256(high, high_bits));
    _mm256_testz_si256(missing, missing) == 1
}

#[inline]
#[target_feature(enable = "avx2,bmi2,popcnt")]
pub(super) fn set(line: &Line, pattern: Pattern) -> u32 {
    let [low, high] = load(line);
    let [low_bits, high_bits] = words(pattern);
    let new_low = _mm256_or_si256(low, low_bits);
    let new_high = _mm256_or_si256(high, high_bits);
    store(line, [new_low, new_high]);
    // A word gains at most one bit, so changed words count changed bits.
    let same = _mm256_blend_epi32::<0b1010_1010>(
        _mm256_cmpeq_epi64(low, new_low),
        _mm256_cmpeq_epi64(high, new_high),
    );
    8 - _mm256_movemask_ps(_mm256_castsi256_ps(same)).count_ones()
}

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn load(line: &Line) -> Vectors {
    let (low, high);
    // SAFETY: the line is 64 aligned bytes of atomics; see the parent module.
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

#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn store(line: &Line, [low, high]: Vectors) {
    // SAFETY: the line is 64 aligned bytes of atomics; see the parent module.
    unsafe {
        asm!(
            "vmovdqa [{line}], {low}",
            "vmovdqa [{line} + 32], {high}",
            line = in(reg) line, low = in(ymm_reg) low, high = in(ymm_reg) high,
            options(nostack, preserves_flags),
        );
    }
}

/// A shift by 64 or more gives zero, which is what a pattern means by it.
#[inline]
#[target_feature(enable = "avx2")]
fn words(pattern: Pattern) -> Vectors {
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
