//! A JSON value on each line, with the key in one of its fields.

use std::borrow::Cow;

use serde_json::Value;

use super::batcher::Batcher;
use super::decode::{Text, without_marks};
use super::fault::{Fault, quote, quote_all};
use super::lines::Lines;
use super::reader::KeyReader;
use crate::field_path::FieldPath;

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
            batcher.push(key.as_bytes(), record)
        })
    }

    fn line(&self) -> u64 {
        self.lines.number()
    }
}

/// A string's contents, or a number as it is written.
fn key_of<'a>(record: &'a [u8], path: &FieldPath) -> Result<Cow<'a, str>, String> {
    let value = path.find(record).map_err(|error| unreadable(&error))?;
    let value = value.ok_or_else(|| missing(record, path))?.get();
    let key = match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => Cow::Borrowed(text),
        Some(_) => Cow::Owned(serde_json::from_str(value).map_err(|_| {
            format!("has half of a surrogate pair in the field {path}, which is not UTF-8")
        })?),
        None if value.starts_with(|first: char| first == '-' || first.is_ascii_digit()) => {
            Cow::Borrowed(value)
        }
        None => {
            let value = quote(value.as_bytes());
            return Err(format!("has {value} in the field {path}, not a string or a number"));
        }
    };
    if key.is_empty() {
        return Err(format!("has no key: the field {path} is empty"));
    }
    Ok(key)
}

fn unreadable(error: &serde_json::Error) -> String {
    // The parser sees each line alone.
    let cause = error.to_string().replace(" at line 1 column ", " at column ");
    if error.is_data() {
        return format!("has no key: {cause}");
    }
    format!("is not valid JSON ({cause}): {ONE_A_LINE}")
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
