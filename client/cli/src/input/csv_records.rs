//! Splits text into CSV records, a read at a time.
//!
//! This drives the parser of the `csv` crate itself, since that crate's reader neither keeps a
//! record's text nor returns between two reads.

use std::io::Read;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::buffer::Buffer;
use super::decode::MARK;
use super::fault::{Fault, MAX_RECORD_BYTES};

/// Each costs 8 bytes, however short it is.
const MAX_COLUMNS: usize = 1 << 20;

const STRAY_QUOTE: &str = "opens a quote that is not closed at the end of its field; a quote inside \
                           a quoted field is written twice";

pub struct Record<'a> {
    /// As it came, without its LF.
    pub text: &'a [u8],
    /// End to end, unquoted.
    contents: &'a [u8],
    ends: &'a [usize],
}

impl<'a> Record<'a> {
    pub fn field_count(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn field(&self, index: usize) -> Option<&'a [u8]> {
        let end = *self.ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.contents.get(start..end)
    }

    pub fn fields(&self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.field_count()).filter_map(|index| self.field(index))
    }

    /// A spreadsheet saves an empty row as its delimiters.
    pub fn is_blank(&self) -> bool {
        self.contents.trim_ascii().is_empty()
    }

    /// The parser lets text follow a closing quote. That changes a key, and lets a stray quote take
    /// in the lines up to the next.
    #[inline]
    fn has_stray_quote(&self) -> bool {
        let text = self.text.strip_suffix(b"\r").unwrap_or(self.text);
        let has_no_quoted_field = text.len() + 1 == self.contents.len() + self.field_count();
        let after_field =
            |rest, field| after_field(rest, field).map(|it| it.get(1..).unwrap_or(it));
        !has_no_quoted_field && self.fields().try_fold(text, after_field).is_none()
    }
}

/// What follows `field` in `text`, unless it is quoted wrongly there.
fn after_field<'a>(text: &'a [u8], field: &[u8]) -> Option<&'a [u8]> {
    let Some(mut rest) = text.strip_prefix(b"\"") else { return text.get(field.len()..) };
    for part in field.split_inclusive(|&byte| byte == b'"') {
        rest = rest.strip_prefix(part)?;
        if part.ends_with(b"\"") {
            rest = rest.strip_prefix(b"\"")?;
        }
    }
    rest.strip_prefix(b"\"")
}

pub struct CsvRecords {
    buffer: Buffer,
    parser: Reader,
    contents: Vec<u8>,
    ends: Vec<usize>,
    progress: Progress,
    line: u64,
    /// The parser ends a record at its CR, so an LF that follows is not another line.
    is_after_cr: bool,
}

/// How far the parser is in the current record.
#[derive(Default)]
struct Progress {
    text_bytes: usize,
    content_bytes: usize,
    field_count: usize,
    line_feeds: u64,
}

impl CsvRecords {
    pub fn new(text: Box<dyn Read>, delimiter: u8) -> Self {
        Self {
            buffer: Buffer::new(text),
            parser: ReaderBuilder::new().delimiter(delimiter).build(),
            contents: vec![0; 1024],
            ends: vec![0; 16],
            progress: Progress::default(),
            line: 1,
            is_after_cr: false,
        }
    }

    /// The line on which the record being read starts.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Reads once, and visits each record that this completes. False at the end of the input.
    pub fn read(
        &mut self,
        mut visit: impl FnMut(&Record<'_>) -> Result<(), Fault>,
    ) -> Result<bool, Fault> {
        let has_more = self.buffer.fill()? > 0;
        if !has_more {
            self.buffer.push_line_feed();
        }
        while self.parse_record()? {
            let Progress { text_bytes, content_bytes, field_count, line_feeds } =
                std::mem::take(&mut self.progress);
            let text = &self.buffer.unused()[..text_bytes];
            self.is_after_cr = text.ends_with(b"\r");
            let inner_line_feeds = line_feeds.saturating_sub(u64::from(!self.is_after_cr));
            let record = Record {
                text: text.strip_suffix(b"\n").unwrap_or(text),
                contents: &self.contents[..content_bytes],
                ends: &self.ends[..field_count],
            };
            if record.has_stray_quote() {
                return Err(Fault::BadRecord(STRAY_QUOTE.into()));
            }
            visit(&record)?;
            self.line += inner_line_feeds + 1;
            self.buffer.consume(text_bytes);
        }
        if !has_more && !self.buffer.unused().is_empty() {
            return Err(Fault::BadRecord(STRAY_QUOTE.into()));
        }
        Ok(has_more)
    }

    /// False if the record needs more text.
    fn parse_record(&mut self) -> Result<bool, Fault> {
        if self.progress.text_bytes == 0 && !self.skip_to_record() {
            return Ok(false);
        }
        let progress = &mut self.progress;
        loop {
            let text = &self.buffer.unused()[progress.text_bytes..];
            // To the parser, no text means the end of the file.
            if text.is_empty() {
                return Ok(false);
            }
            let line_before = self.parser.line();
            let (result, text_bytes, content_bytes, field_count) = self.parser.read_record(
                text,
                &mut self.contents[progress.content_bytes..],
                &mut self.ends[progress.field_count..],
            );
            progress.text_bytes += text_bytes;
            progress.content_bytes += content_bytes;
            progress.field_count += field_count;
            progress.line_feeds += self.parser.line() - line_before;
            if progress.text_bytes > MAX_RECORD_BYTES {
                let has_line_feeds = progress.line_feeds > 1;
                let stray_quote = has_line_feeds.then(|| Fault::BadRecord(STRAY_QUOTE.into()));
                return Err(stray_quote.unwrap_or(Fault::RecordTooLong));
            }
            match result {
                ReadRecordResult::Record => return Ok(true),
                ReadRecordResult::InputEmpty | ReadRecordResult::End => return Ok(false),
                ReadRecordResult::OutputFull => self.contents.resize(2 * self.contents.len(), 0),
                ReadRecordResult::OutputEndsFull if self.ends.len() >= MAX_COLUMNS => {
                    return Err(Fault::BadRecord(format!("has over {MAX_COLUMNS} columns")));
                }
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
            }
        }
    }

    /// Passes empty lines, and the marks of files that were joined. False if that needs more text.
    fn skip_to_record(&mut self) -> bool {
        loop {
            let text = self.buffer.unused();
            let skipped = match text {
                [ending @ (b'\r' | b'\n'), ..] => {
                    self.line += u64::from(*ending == b'\r' || !self.is_after_cr);
                    self.is_after_cr = *ending == b'\r';
                    1
                }
                _ if text.starts_with(MARK) => MARK.len(),
                _ => return !MARK.starts_with(text),
            };
            self.buffer.consume(skipped);
        }
    }
}
