//! Large whole numbers.

use std::num::NonZeroUsize;

/// With the power of ten that each stands for.
const SUFFIXES: [(&str, u32); 6] = [("k", 3), ("m", 6), ("g", 9), ("b", 9), ("bn", 9), ("t", 12)];

/// What only ever groups digits: spaces of three widths too, as spreadsheets write them.
const SPACERS: [char; 5] = ['_', '\'', ' ', '\u{a0}', '\u{202f}'];

const EXPECTED: &str =
    "expected a whole number from 1 to 2^64 - 1, such as 1000000, 1,000,000, 1e6 or 1M";

/// Parses `1000000`, `1,000,000`, `1e6`, `1.5M` or `1B`, exactly.
pub fn count(text: &str) -> Result<u64, String> {
    let text = text.replace(SPACERS, "").to_ascii_lowercase();
    let (number, exponent) = split_exponent(&text).ok_or(EXPECTED)?;
    let (whole, fraction) = split_fraction(number, exponent)?;
    exact(&whole, fraction, exponent).filter(|&count| count > 0).ok_or_else(|| EXPECTED.into())
}

/// A [`count`] of bits.
pub fn bits(text: &str) -> Result<u64, String> {
    if text.trim_end().ends_with(['b', 'B']) {
        return Err(
            "here B could be bytes, bits or billions: write a count of bits, such as 8G".into()
        );
    }
    count(text)
}

/// A [`count`] of things in memory.
pub fn limit(text: &str) -> Result<NonZeroUsize, String> {
    usize::try_from(count(text)?).ok().and_then(NonZeroUsize::new).ok_or_else(|| EXPECTED.into())
}

/// Parses a [`count`] from `least` to `most`.
pub fn count_within(least: usize, most: usize) -> impl Fn(&str) -> Result<usize, String> + Clone {
    move |text| {
        let within = limit(text).ok().map(usize::from).filter(|it| (least..=most).contains(it));
        within.ok_or_else(|| format!("expected a whole number from {least} to {most}"))
    }
}

/// The number, and the power of ten that its `e6` or `M` stands for.
fn split_exponent(text: &str) -> Option<(&str, u32)> {
    if let Some((number, exponent)) = text.split_once('e') {
        return Some((number, exponent.parse().ok()?));
    }
    let mut suffixed =
        SUFFIXES.iter().filter_map(|(suffix, power)| Some((text.strip_suffix(suffix)?, *power)));
    Some(suffixed.next().unwrap_or((text, 0)))
}

/// The digits before and after the decimal mark. A point and a comma can each be one, or group.
fn split_fraction(number: &str, exponent: u32) -> Result<(String, &str), String> {
    let marks: Vec<_> = number.matches(['.', ',']).collect();
    let groups: Vec<_> = number.split(['.', ',']).collect();
    let is_grouped = marks.iter().all(|mark| *mark == marks[0]) && are_thousands(&groups);
    match (&marks[..], &groups[..]) {
        ([], _) => Ok((number.into(), "")),
        (["."], [whole, fraction]) if is_grouped && exponent == 0 => Err(format!(
            "it is {whole} to some and {whole}{fraction} to others: write a whole number without \
             the point"
        )),
        ([","], [whole, fraction]) if is_grouped && exponent > 0 => Err(format!(
            "its {number} is {whole}.{fraction} to some and {whole}{fraction} to others: write \
             one of those"
        )),
        ([","] | [_, _, ..], _) if is_grouped => Ok((groups.concat(), "")),
        ([_], [whole, fraction]) if !fraction.is_empty() => Ok(((*whole).into(), fraction)),
        _ => Err(EXPECTED.into()),
    }
}

/// Groups of three, or of two before the last as in India.
fn are_thousands(groups: &[&str]) -> bool {
    let [first, middle @ .., last] = groups else { return false };
    let is_even = [2, 3].iter().any(|&size| middle.iter().all(|group| group.len() == size));
    (1..=3).contains(&first.len()) && !first.starts_with('0') && is_even && last.len() == 3
}

fn exact(whole: &str, fraction: &str, exponent: u32) -> Option<u64> {
    let zeros = exponent.checked_sub(u32::try_from(fraction.len()).ok()?)?;
    let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
    digits.checked_mul(10_u64.checked_pow(zeros)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_agree() {
        let plain = ["1500000", "1_500_000", "1,500,000", "1.500.000", "1 500 000", "15,00,000"];
        let short = ["1.5e6", "15E5", "1.5e+06", "1.5M", "1,5M", "1.500M", "1500k", "0.0015B"];
        for text in plain.into_iter().chain(short) {
            assert_eq!(count(text), Ok(1_500_000), "{text}");
        }
        assert_eq!(count("100,000"), Ok(100_000));
        assert_eq!(["1B", "1bn", "1 G"].map(count), [const { Ok(1_000_000_000) }; 3]);
        assert_eq!(count("18446744073709551615"), Ok(u64::MAX));
    }

    #[test]
    fn two_meanings_are_named() {
        for text in ["1.000", "1,500M"] {
            assert!(count(text).unwrap_err().contains("to others"), "{text}");
        }
        assert!(bits("8B").unwrap_err().contains("bytes"));
    }

    #[test]
    fn the_impossible_is_refused() {
        let numbers = ["", "0", "-1", "1.5", "1,5", "1,00", "1,000.000", "1,0,000", "1e-3", "1e20"];
        for text in numbers.into_iter().chain(["M", "1MB", "inf", ",", "1,"]) {
            assert_eq!(count(text), Err(EXPECTED.into()), "{text}");
        }
    }
}
