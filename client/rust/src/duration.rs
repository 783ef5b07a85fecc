//! Durations as people type them, in flags and variables.

use std::time::Duration;

/// Parses `500ms`, `90s`, `1h30m`, `24H` or `7 days`. The error is a message.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if text.split(|character: char| !character.is_alphabetic()).any(|unit| unit == "M") {
        return Err("M could be minutes or months: write m or months".into());
    }
    humantime::parse_duration(&text.to_lowercase())
        .map_err(|_| "expected a number with a unit, such as 500ms, 90s, 30m, 24h or 7d".into())
}
