//! Keys that look like others, and are not. A key is its bytes, so they are only warned of.

use super::fault::quote;

/// Finds the first such key of a command.
#[derive(Default)]
pub struct LookAlikes {
    is_any_found: bool,
    warning: Option<String>,
}

impl LookAlikes {
    #[inline(always)]
    pub fn check(&mut self, key: &[u8]) {
        if !self.is_any_found && (has_outer_space(key) || !key.is_ascii()) {
            self.check_closely(key);
        }
    }

    /// Gives it once.
    pub fn take_warning(&mut self) -> Option<String> {
        self.warning.take()
    }

    #[inline(never)]
    fn check_closely(&mut self, key: &[u8]) {
        let why = if has_outer_space(key) {
            "its outer spaces count: trim them first if they should not"
        } else if has_separate_accent(key) {
            "its accent is a separate character, so it differs from the usual form: convert it \
             with uconv -x nfc if it should not"
        } else if key.windows(3).any(|bytes| bytes == "\u{fffd}".as_bytes()) {
            "it has a replacement character, so the text is damaged or was cut short"
        } else {
            return;
        };
        self.is_any_found = true;
        self.warning = Some(format!("has the key {}, and {why}", quote(key)));
    }
}

#[inline(always)]
fn has_outer_space(key: &[u8]) -> bool {
    matches!(key, [b' ', ..] | [.., b' ' | b'\t'])
}

/// U+0300 to U+036F after a Latin letter, as in a file name from macOS.
fn has_separate_accent(key: &[u8]) -> bool {
    key.windows(3).any(|bytes| {
        bytes[0].is_ascii_alphabetic()
            && matches!(bytes[1..], [0xCC, 0x80..=0xBF] | [0xCD, 0x80..=0xAF])
    })
}
