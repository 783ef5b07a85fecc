//! A JSON value on each line, with the key in one of its fields.

use std::borrow::Cow;

use memchr::memchr;
use serde_json::Value;

use super::batcher::Batcher;
use super::decode::{Text, without_marks};
use super::fault::{Fault, quote, quote_all};
use super::lines::Lines;
use super::reader::KeyReader;
use crate::field_path::{FieldPath, Unreadable};

const ONE_A_LINE: &str = "each line must be one record, as jq -c '.' writes them, or for an array \
                          jq -c '.[]'";

pub struct JsonLines {
    lines: Lines,
    path: FieldPath,
}

impl JsonLines {
    pub fn new(text: Text, path: FieldPath) -> Self {
        Self { lines: Lines::new(text.reader), path }
    }
}

impl KeyReader for JsonLines {
    fn read(&mut self, batcher: &mut Batcher) -> Result<bool, Fault> {
        self.lines.fill()?;
        self.lines.split(|line, _| {
            let record = without_marks(line);
            if record.trim_ascii_start().is_empty() {
                return Ok(());
            }
            let key = key_of(record, &self.path).map_err(Fault::BadRecord)?;
            batcher.push(&key, record)
        })
    }

    fn line(&self) -> u64 {
        self.lines.number()
    }
}

/// A string's contents, or a number as it is written.
fn key_of<'a>(record: &'a [u8], path: &FieldPath) -> Result<Cow<'a, [u8]>, String> {
    let value = path.find(record).map_err(unreadable)?;
    match value.ok_or_else(|| missing(record, path))? {
        br#""""# => Err(format!("has no key: the field {path} is empty")),
        [b'"', text @ .., b'"'] if text.is_ascii() && memchr(b'\\', text).is_none() => {
            Ok(Cow::Borrowed(text))
        }
        string @ [b'"', ..] => match serde_json::from_slice::<String>(string) {
            Ok(text) => Ok(Cow::Owned(text.into_bytes())),
            Err(_) => Err(format!("has bytes that are not UTF-8 in the field {path}")),
        },
        number @ [b'-' | b'0'..=b'9', ..] => Ok(Cow::Borrowed(number)),
        other => Err(format!("has {} in the field {path}, not a string or a number", quote(other))),
    }
}

fn unreadable(fault: Unreadable<'_>) -> String {
    match fault {
        Unreadable::Repeated(name) => format!("has no key: {name:?} is there twice"),
        Unreadable::Invalid(error) => {
            let column = error.index + 1;
            format!("is not valid JSON ({} at column {column}): {ONE_A_LINE}", error.error_type)
        }
    }
}

/// Names the fields that are there, as far down the path as the record goes.
fn missing(record: &[u8], path: &FieldPath) -> String {
    let record: Value = serde_json::from_slice(record).unwrap_or_default();
    match path.deepest_in(&record) {
        (0, Value::Array(_)) => format!("is an array, with no field {path}: {ONE_A_LINE}"),
        (depth, Value::Object(fields)) if !fields.is_empty() => {
            let names = quote_all(fields.keys().map(String::as_bytes));
            let place = if depth == 0 { "its fields" } else { "the fields where it would be" };
            let has_dots = fields.keys().any(|name| name.contains('.'));
            let hint = if has_dots { " (write a name with a dot as /a.b)" } else { "" };
            format!("has no field {path}: {place} are {names}{hint}")
        }
        _ => format!("has no field {path}"),
    }
}
