//! A table, with the key in one of its columns.

use std::num::NonZeroUsize;

use memchr::memmem::Finder;

use super::batcher::Batcher;
use super::csv_records::{CsvRecords, Record};
use super::decode::{MARK, Text};
use super::fault::{Fault, quote, quote_all};
use super::reader::KeyReader;

/// A first line that has one of these was probably not meant to be split at commas.
const OTHER_DELIMITERS: [(u8, &str); 3] = [(b';', "';'"), (b'\t', "tab"), (b'|', "'|'")];

const INNER_MARK: &str =
    "holds a byte order mark, so files were joined there: give each its own --file";

#[derive(Clone)]
pub struct Column {
    /// A name, or a number from 1.
    pub given: String,
    pub delimiter: Option<u8>,
    /// Said of a numbered column. A named one always has a header.
    pub has_header: bool,
}

pub struct CsvColumn {
    records: CsvRecords,
    column: Column,
    /// Known from the first record.
    table: Option<Table>,
    /// For a file that began with a mark, since `cat` adds no line ending before the next.
    marks: Option<Finder<'static>>,
}

struct Table {
    key_index: usize,
    column_count: usize,
    /// Empty without a header.
    names: Vec<Vec<u8>>,
}

impl CsvColumn {
    pub fn new(text: Text, column: Column) -> Self {
        let records = CsvRecords::new(text.reader, column.delimiter.unwrap_or(b','));
        Self { records, column, table: None, marks: text.is_marked.then(|| Finder::new(MARK)) }
    }
}

impl KeyReader for CsvColumn {
    fn read(&mut self, batcher: &mut Batcher) -> Result<bool, Fault> {
        self.records.read(|record| {
            if self.marks.as_ref().is_some_and(|marks| marks.find(record.text).is_some()) {
                return Err(Fault::BadRecord(INNER_MARK.into()));
            }
            if let Some(table) = &self.table {
                return table.push(record, batcher);
            }
            if record.is_blank() {
                return Ok(());
            }
            let table = self.table.insert(self.column.find_in(record).map_err(Fault::BadRecord)?);
            if table.names.is_empty() {
                return table.push(record, batcher);
            }
            batcher.push_header(&table.names, table.key_index, record.text)
        })
    }

    fn line(&self) -> u64 {
        self.records.line()
    }
}

impl Column {
    fn find_in(&self, first: &Record<'_>) -> Result<Table, String> {
        let number = self.given.parse::<NonZeroUsize>().ok();
        // Without being told, a first record is data: to skip one would lose its key.
        let has_header = self.has_header || number.is_none();
        let names: Vec<_> = first.fields().filter(|_| has_header).map(<[u8]>::to_vec).collect();
        let column_count = first.field_count();
        let given = quote(self.given.as_bytes());
        let mut named = (0..names.len()).filter(|&index| names[index] == self.given.as_bytes());
        let key_index = match (named.next(), named.next(), number) {
            (Some(index), None, _) => index,
            (Some(_), Some(_), _) => {
                return Err(format!("has two columns {given}: give a number, with --header"));
            }
            (None, _, Some(number)) if number.get() <= column_count => {
                // Nothing else would show that the whole line has become the key.
                let field = first.field(number.get() - 1).unwrap_or_default();
                if let Some(hint) = self.delimiter_hint(field) {
                    let field = quote(field);
                    return Err(format!("has {field} in column {number}{hint}, or else ','"));
                }
                number.get() - 1
            }
            _ => {
                let found = quote_all(first.fields());
                let hint = self.delimiter_hint(first.text).unwrap_or_default();
                return Err(format!("has no column {given}: its columns are {found}{hint}"));
            }
        };
        Ok(Table { key_index, column_count, names })
    }

    fn delimiter_hint(&self, text: &[u8]) -> Option<String> {
        let mut others = OTHER_DELIMITERS.iter().filter(|_| self.delimiter.is_none());
        let (_, written) = others.find(|(delimiter, _)| text.contains(delimiter))?;
        Some(format!("; if {written} separates the columns, give that as --delimiter"))
    }
}

impl Table {
    #[inline]
    fn push(&self, record: &Record<'_>, batcher: &mut Batcher) -> Result<(), Fault> {
        let key = record.field(self.key_index).unwrap_or_default();
        if record.field_count() != self.column_count || key.trim_ascii_start().is_empty() {
            return self.skip_or_refuse(record);
        }
        // Files that were joined repeat their header.
        let is_name = self.names.get(self.key_index).is_some_and(|name| name == key);
        if is_name && record.fields().eq(self.names.iter().map(Vec::as_slice)) {
            return Ok(());
        }
        batcher.push(key, record.text)
    }

    #[cold]
    fn skip_or_refuse(&self, record: &Record<'_>) -> Result<(), Fault> {
        if record.is_blank() {
            return Ok(());
        }
        let (count, expected) = (record.field_count(), self.column_count);
        if count != expected {
            let columns = if count == 1 { "column" } else { "columns" };
            let cause = format!("has {count} {columns}, but the first record has {expected}");
            return Err(Fault::BadRecord(cause));
        }
        // As a key, it would make all such records duplicates of each other.
        let number = self.key_index + 1;
        let column = self.names.get(self.key_index).map_or(number.to_string(), |name| quote(name));
        Err(Fault::BadRecord(format!("has no key: the column {column} is empty")))
    }
}
