//! Why a line gives no key.

use std::io;

use bloomsmith_proto::limits::MAX_KEY_BYTES;
use bytesize::ByteSize;

/// The longest record. It bounds what one line without an end can cost.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

/// How much of a value an error quotes.
const QUOTED_BYTES: usize = 60;

/// How many columns or fields an error lists.
const LISTED_NAMES: usize = 50;

/// The message follows "line N of FILE".
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("is over the limit for a key, {}", ByteSize(MAX_KEY_BYTES as u64))]
    KeyTooLong,
    #[error("is over the limit for a record, {}", ByteSize(MAX_RECORD_BYTES as u64))]
    RecordTooLong,
    #[error("holds lone CRs and has no LF: to make them line endings, use tr '\\r' '\\n'")]
    LoneCrEndings,
    /// It is that many lines after the one being read.
    #[error(
        "holds a NUL, so it is not text: name a compressed file *.gz or *.zst or else unpack it, \
         convert UTF-16 without a byte order mark with iconv, or give binary keys with --hex"
    )]
    Nul { lines_ahead: u64 },
    #[error("is {value}, but this filter takes {expected}")]
    WrongType { value: String, expected: &'static str },
    #[error("is {value}, but --hex takes an even number of hex digits{hint}")]
    NotHex { value: String, hint: &'static str },
    /// It is in the words of its format.
    #[error("{0}")]
    BadRecord(String),
    #[error("cannot be read: {0}")]
    Read(#[from] io::Error),
}

/// The start of a value, safe to print.
pub fn quote(value: &[u8]) -> String {
    let (quoted, rest) = value.split_at(value.len().min(QUOTED_BYTES));
    let mut text = String::from('"');
    for chunk in quoted.utf8_chunks() {
        text.extend(chunk.valid().chars().map(escape));
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text + if rest.is_empty() { "\"" } else { "\"..." }
}

fn escape(character: char) -> String {
    match u8::try_from(character) {
        Ok(byte) if byte.is_ascii() => byte.escape_ascii().to_string(),
        _ => character.escape_debug().to_string(),
    }
}

/// The first of some names, with commas between.
pub fn quote_all<'a>(mut names: impl Iterator<Item = &'a [u8]>) -> String {
    let mut quoted: Vec<_> = names.by_ref().take(LISTED_NAMES).map(quote).collect();
    quoted.extend(names.next().map(|_| "and more".into()));
    quoted.join(", ")
}
