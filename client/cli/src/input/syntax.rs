//! Turns text into the keys that a filter takes.

use std::str::FromStr;

use bloomsmith_client::{Funnel, KeyBatch, KeyType, Spec};
use bloomsmith_proto::limits::MAX_KEY_BYTES;

use super::fault::{Fault, quote};

/// What a filter takes. The server checks too, but it would refuse the whole batch, and could not
/// name the line.
#[derive(Clone, Copy)]
pub enum KeySyntax {
    Bytes,
    Utf8,
    Int32,
    Int64,
}

impl KeySyntax {
    pub fn of(spec: &Spec) -> Self {
        match (spec.funnel, spec.key_type) {
            (Some(Funnel::Utf8 | Funnel::Utf16), _) => Self::Utf8,
            (Some(Funnel::Int), _) => Self::Int32,
            (Some(Funnel::Long), _) | (_, Some(KeyType::Int64)) => Self::Int64,
            _ => Self::Bytes,
        }
    }

    #[inline]
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64)
    }

    #[inline(always)]
    pub fn push(self, key: &[u8], keys: &mut KeyBatch) -> Result<(), Fault> {
        if key.len() > MAX_KEY_BYTES {
            return Err(Fault::KeyTooLong);
        }
        let int = match self {
            Self::Utf8 if str::from_utf8(key).is_err() => None,
            Self::Bytes | Self::Utf8 => {
                keys.push(key);
                return Ok(());
            }
            Self::Int32 => parse::<i32>(key).map(i64::from),
            Self::Int64 => parse(key),
        };
        keys.push(int.ok_or_else(|| self.refuse(key))?);
        Ok(())
    }

    #[cold]
    fn refuse(self, key: &[u8]) -> Fault {
        let expected = match self {
            Self::Bytes => "bytes",
            Self::Utf8 => "UTF-8 text",
            Self::Int32 => "decimal integers of 32 signed bits",
            Self::Int64 => "decimal integers of 64 signed bits",
        };
        Fault::WrongType { value: quote(key), expected }
    }
}

fn parse<T: FromStr>(key: &[u8]) -> Option<T> {
    str::from_utf8(key.trim_ascii()).ok()?.parse().ok()
}

/// Replaces the contents of `bytes`.
pub fn decode_hex(text: &[u8], bytes: &mut Vec<u8>) -> Result<(), Fault> {
    let digits = match text.trim_ascii() {
        [b'0', b'x' | b'X', digits @ ..] if !digits.is_empty() => digits,
        digits => digits,
    };
    bytes.resize(digits.len() / 2, 0);
    const_hex::decode_to_slice(digits, bytes).map_err(|_| not_hex(text))
}

#[cold]
fn not_hex(text: &[u8]) -> Fault {
    let has_more_words = text.trim_ascii().contains(&b' ');
    let hint = if has_more_words { "; for sha256sum's lines, use cut -d' ' -f1" } else { "" };
    Fault::NotHex { value: quote(text), hint }
}
