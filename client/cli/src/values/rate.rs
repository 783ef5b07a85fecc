//! False-positive rates.

/// Parses `0.01`, `0,01`, `1e-2`, `1%` or `1/100`. The server judges its range.
pub fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = match text.split_once('/') {
        Some((part, whole)) => ratio(part, whole),
        None => decimal(&text.trim().replace(',', ".")),
    };
    let rate = rate.ok_or("expected a rate such as 0.01, 1% or 1e-6")?;
    if rate >= 1.0 && !text.contains(['%', '/']) {
        return Err("a rate is below 1: for a percentage, write it as 1%");
    }
    Ok(rate)
}

fn ratio(part: &str, whole: &str) -> Option<f64> {
    Some(super::count::count(part).ok()? as f64 / super::count::count(whole).ok()? as f64)
}

fn decimal(text: &str) -> Option<f64> {
    let Some(percent) = text.strip_suffix('%') else { return text.parse().ok() };
    let percent = percent.trim_end();
    let (digits, exponent) = percent.split_once(['e', 'E']).unwrap_or((percent, "0"));
    // A division would round, and 0.07% must be the same spec as 0.0007.
    format!("{digits}e{}", exponent.parse::<i32>().ok()?.checked_sub(2)?).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::rate;

    #[test]
    fn spellings_agree_to_the_bit() {
        for text in ["0.0007", "0,0007", ".0007", "7e-4", "0.07%", "0,07 %", "7E-2%", "7/10,000"] {
            assert_eq!(rate(text), Ok(0.0007), "{text}");
        }
    }

    #[test]
    fn what_is_no_rate_is_refused() {
        for text in ["", "%", "1", "5", "1%%", "one", "1/0", "1,000,000"] {
            assert!(rate(text).is_err(), "{text}");
        }
    }
}
