//! The way to one value in a JSON record, followed without building the others.

use std::fmt;
use std::str::FromStr;

use jiter::{Jiter, JiterError, Peek};
use serde_json::Value;

/// `user.id`, `.user.id`, `tags[0]` or `tags.0`; or a JSON Pointer, such as `/user/id`.
#[derive(Clone, Debug)]
pub struct FieldPath {
    written: String,
    /// Each is a field's name or an array's index.
    steps: Vec<String>,
}

impl FromStr for FieldPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let written = text.to_owned();
        if let Some(pointer) = text.strip_prefix('/') {
            let steps = pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~"));
            return Ok(Self { written, steps: steps.collect() });
        }
        let dotted = text.replace('[', ".").replace(']', "");
        let dotted = dotted.trim_start_matches('.');
        let steps: Vec<_> = dotted.split('.').map(str::to_owned).collect();
        if steps.iter().any(String::is_empty) {
            return Err("expected a field's path, such as id, user.id, tags[0] or /user/id");
        }
        Ok(Self { written, steps })
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.written)
    }
}

/// Why a record has no one value at a path.
pub enum Unreadable<'a> {
    Invalid(JiterError),
    /// Parsers differ on which of two fields of one name counts.
    Repeated(&'a str),
}

impl From<JiterError> for Unreadable<'_> {
    fn from(error: JiterError) -> Self {
        Self::Invalid(error)
    }
}

type Found<'record, 'path> = Result<Option<&'record [u8]>, Unreadable<'path>>;

impl FieldPath {
    /// The value as it is written. The whole record must be valid.
    pub fn find<'record>(&self, record: &'record [u8]) -> Found<'record, '_> {
        let mut parser = Jiter::new(record);
        let next = parser.peek()?;
        let found = follow(&mut parser, next, &self.steps)?;
        parser.finish()?;
        Ok(found)
    }

    /// How many steps `record` has, and the value that they lead to.
    pub fn deepest_in<'a>(&self, mut value: &'a Value) -> (usize, &'a Value) {
        for (depth, step) in self.steps.iter().enumerate() {
            let item = || value.get(step.parse::<usize>().ok()?);
            let Some(next) = value.get(step).or_else(item) else { return (depth, value) };
            value = next;
        }
        (self.steps.len(), value)
    }
}

/// Reads the value that starts with `next`, and gives the part of it that `steps` lead to.
fn follow<'record, 'path>(
    parser: &mut Jiter<'record>,
    next: Peek,
    steps: &'path [String],
) -> Found<'record, 'path> {
    match (steps.split_first(), next) {
        (Some((name, rest)), Peek::Object) => follow_field(parser, name, rest),
        (Some((index, rest)), Peek::Array) => follow_item(parser, index.parse().ok(), rest),
        _ => {
            let start = parser.current_index();
            parser.known_skip(next)?;
            Ok(steps.is_empty().then(|| parser.slice_to_current(start)))
        }
    }
}

fn follow_field<'record, 'path>(
    parser: &mut Jiter<'record>,
    wanted: &'path str,
    rest: &'path [String],
) -> Found<'record, 'path> {
    let mut found = None;
    let mut field = parser.known_object()?.map(|name| name == wanted);
    while let Some(is_wanted) = field {
        let next = parser.peek()?;
        if !is_wanted {
            parser.known_skip(next)?;
        } else if found.replace(follow(parser, next, rest)?).is_some() {
            return Err(Unreadable::Repeated(wanted));
        }
        field = parser.next_key()?.map(|name| name == wanted);
    }
    Ok(found.flatten())
}

fn follow_item<'record, 'path>(
    parser: &mut Jiter<'record>,
    wanted: Option<usize>,
    rest: &'path [String],
) -> Found<'record, 'path> {
    let mut found = None;
    let mut item = parser.known_array()?;
    let mut index = 0;
    while let Some(next) = item {
        if wanted == Some(index) {
            found = follow(parser, next, rest)?;
        } else {
            parser.known_skip(next)?;
        }
        item = parser.array_step()?;
        index += 1;
    }
    Ok(found)
}
