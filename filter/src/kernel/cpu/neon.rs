//! The vector path of aarch64.

use std::arch::{aarch64::*, asm, is_aarch64_feature_detected};

use super::{Cpu, Line, Pattern};

/// The words of a line, two by two.
pub(super) type Vectors = [uint64x2_t; 4];

#[inline(always)]
pub(super) fn is_available() -> bool {
    // The lanes of a pattern are its little-endian bytes.
    cfg!(target_endian = "little") && is_aarch64_feature_detected!("neon")
}

#[target_feature(enable = "neon")]
pub(super) fn run<T>(work: impl FnOnce(Cpu) -> T) -> T {
    work(Cpu { has_vectors: true })
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn test(line: &Line, pattern: Pattern) -> bool {
    let [a, b, c, d] = missing(load(line), words(pattern));
    let any = vorrq_u64(vorrq_u64(a, b), vorrq_u64(c, d));
    vmaxvq_u32(vreinterpretq_u32_u64(any)) == 0
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn set(line: &Line, pattern: Pattern) -> u32 {
    let old = load(line);
    let missing = missing(old, words(pattern));
    store(line, std::array::from_fn(|at| vorrq_u64(old[at], missing[at])));
    let [a, b, c, d] = missing.map(|pair| vcntq_u8(vreinterpretq_u8_u64(pair)));
    vaddvq_u8(vaddq_u8(vaddq_u8(a, b), vaddq_u8(c, d))).into()
}

#[inline]
#[target_feature(enable = "neon")]
fn missing(present: Vectors, wanted: Vectors) -> Vectors {
    std::array::from_fn(|at| vbicq_u64(wanted[at], present[at]))
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn load(line: &Line) -> Vectors {
    let (a, b, c, d);
    // SAFETY: the line is 64 aligned bytes of atomics; see the parent module.
    unsafe {
        asm!(
            "ldp {a:q}, {b:q}, [{line}]",
            "ldp {c:q}, {d:q}, [{line}, #32]",
            line = in(reg) line, a = out(vreg) a, b = out(vreg) b, c = out(vreg) c, d = out(vreg) d,
            options(nostack, preserves_flags, readonly),
        );
    }
    [a, b, c, d]
}

#[inline]
#[target_feature(enable = "neon")]
pub(super) fn store(line: &Line, [a, b, c, d]: Vectors) {
    // SAFETY: the line is 64 aligned bytes of atomics; see the parent module.
    unsafe {
        asm!(
            "stp {a:q}, {b:q}, [{line}]",
            "stp {c:q}, {d:q}, [{line}, #32]",
            line = in(reg) line, a = in(vreg) a, b = in(vreg) b, c = in(vreg) c, d = in(vreg) d,
            options(nostack, preserves_flags),
        );
    }
}

/// A shift takes a lane's low byte as signed. So from 64 on it moves the bit out at one end or the
/// other, which is what a pattern means by it.
#[inline]
#[target_feature(enable = "neon")]
fn words(pattern: Pattern) -> Vectors {
    let bits = vmovl_u8(vcreate_u8(pattern));
    let low = vmovl_u16(vget_low_u16(bits));
    let high = vmovl_high_u16(bits);
    [
        vmovl_u32(vget_low_u32(low)),
        vmovl_high_u32(low),
        vmovl_u32(vget_low_u32(high)),
        vmovl_high_u32(high),
    ]
    .map(|bits| vshlq_u64(vdupq_n_u64(1), vreinterpretq_s64_u64(bits)))
}
