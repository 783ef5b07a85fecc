//! From a file's bytes to its text.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::buffer::READ_BYTES;

/// A byte order mark in UTF-8. The decoder blocks until it has this many bytes.
pub const MARK: &[u8] = "\u{feff}".as_bytes();

const MARKS: [&[u8]; 3] = [MARK, b"\xFF\xFE", b"\xFE\xFF"];

pub struct Text {
    pub reader: Box<dyn Read>,
    /// It began with a byte order mark.
    pub is_marked: bool,
}

/// Unpacks a file whose name has the extension of gzip or Zstandard.
pub fn unpack(file: impl Read + 'static, name: &str) -> io::Result<Box<dyn Read>> {
    let name = name.to_ascii_lowercase();
    Ok(if name.ends_with(".gz") {
        Box::new(MultiGzDecoder::new(file))
    } else if name.ends_with(".zst") {
        Box::new(zstd::Decoder::new(file)?)
    } else {
        Box::new(file)
    })
}

/// Drops a byte order mark and turns marked UTF-16 into UTF-8. Other bytes pass untouched.
pub fn decode(source: impl Read + 'static) -> io::Result<Text> {
    let mut source = BufReader::new(source);
    let mut head = Vec::new();
    source.by_ref().take(MARK.len() as u64).read_until(b'\n', &mut head)?;
    let is_marked = MARKS.iter().any(|mark| head.starts_with(mark));
    let short = head.len() < MARK.len();
    if short && head.ends_with(b"\n") {
        // A whole line, too short for a mark. It must not wait for a next one.
        return Ok(Text { reader: Box::new(Cursor::new(head).chain(source)), is_marked });
    }
    // A terminal that is read again after its end waits for another.
    let rest = source.take(if short { 0 } else { u64::MAX });
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build_with_buffer(Cursor::new(head).chain(rest), vec![0; READ_BYTES])?;
    Ok(Text { reader: Box::new(decoder), is_marked })
}

/// Files that were joined have their marks at the starts of lines.
pub fn without_marks(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_prefix(MARK) {
        line = rest;
    }
    line
}
