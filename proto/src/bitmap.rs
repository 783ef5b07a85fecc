//! Answers as a bitmap: answer `i` is bit `i % 8`, counted from the low end, of byte `i / 8`.

use std::ops::Range;

/// Packs answers into a bitmap.
pub fn pack(answers: &[bool]) -> Vec<u8> {
    // The product moves the low bit of each byte into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let byte = |eight: &[bool; 8]| {
        (u64::from_le_bytes(eight.map(u8::from)).wrapping_mul(GATHER) >> 56) as u8
    };
    let (whole, rest) = answers.as_chunks::<8>();
    let mut bitmap = Vec::with_capacity(answers.len().div_ceil(8));
    bitmap.extend(whole.iter().map(byte));
    if !rest.is_empty() {
        let mut last = [false; 8];
        last[..rest.len()].copy_from_slice(rest);
        bitmap.push(byte(&last));
    }
    bitmap
}

/// The `count` answers of a bitmap, or `None` if it does not have that length.
pub fn unpack(bitmap: &[u8], count: usize) -> Option<Vec<bool>> {
    // The product has the byte eight times, and the mask leaves another bit of each.
    const SPREAD: u64 = 0x0101_0101_0101_0101;
    const ONE_BIT_EACH: u64 = 0x8040_2010_0804_0201;
    if bitmap.len() != count.div_ceil(8) {
        return None;
    }
    let eight = |&byte: &u8| ((u64::from(byte) * SPREAD) & ONE_BIT_EACH).to_le_bytes();
    let eights: Vec<[bool; 8]> =
        bitmap.iter().map(|byte| eight(byte).map(|bit| bit != 0)).collect();
    let mut answers = eights.into_flattened();
    answers.truncate(count);
    Some(answers)
}

/// Sets each answer of `bitmap` that is yes in `other`.
pub fn or_into(bitmap: &mut [u8], other: &[u8]) {
    for (byte, other) in bitmap.iter_mut().zip(other) {
        *byte |= other;
    }
}

/// The positions of the answers that are yes, in order.
pub fn positions(bitmap: &[u8]) -> impl Iterator<Item = usize> + '_ {
    let with_any = bitmap.iter().enumerate().filter(|(_, byte)| **byte != 0);
    with_any.flat_map(|(at, byte)| {
        (0..8).filter(move |bit| byte >> bit & 1 == 1).map(move |bit| 8 * at + bit)
    })
}

/// How many of some answers are yes. Those past the end are not.
pub fn count(bitmap: &[u8], answers: Range<usize>) -> u64 {
    let first = answers.start / 8;
    let last = answers.end / 8;
    let whole = bitmap.iter().take(last).skip(first).map(|byte| u64::from(byte.count_ones()));
    // Whole bytes count from the start of the first to the start of the last. This gives the yeses
    // before an answer in its own byte, to add at the end and take off at the start.
    let before = |answer: usize| {
        let byte = bitmap.get(answer / 8).copied().unwrap_or(0);
        u64::from((byte & !(u8::MAX << (answer % 8))).count_ones())
    };
    (whole.sum::<u64>() + before(answers.end)).saturating_sub(before(answers.start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_answer_is_the_lowest_bit() {
        let answers = [true, false, false, true, false, false, false, false, false, true];
        assert_eq!(pack(&answers), [0b1001, 0b10]);
        assert_eq!(unpack(&[0b1001, 0b10], 10).unwrap(), answers);
        assert!(unpack(&[0b1001], 10).is_none());
    }

    #[test]
    fn every_range_is_counted() {
        let answers: Vec<bool> = (0..24).map(|at| at % 3 != 1).collect();
        for (start, end) in (0..=24).flat_map(|end| (0..=end).map(move |start| (start, end))) {
            let yes = answers[start..end].iter().filter(|&&yes| yes).count();
            assert_eq!(count(&pack(&answers), start..end), yes as u64, "{start}..{end}");
        }
    }

    #[test]
    fn every_byte_survives_a_round_trip() {
        let bitmap: Vec<u8> = (0..=255).collect();
        let answers = unpack(&bitmap, 256 * 8).unwrap();
        assert_eq!(pack(&answers), bitmap);
    }
}
