//! The way to one value in a JSON record, followed without building the others.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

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

impl FieldPath {
    /// The value as it is written. The whole record must be valid.
    pub fn find<'a>(&self, record: &'a [u8]) -> serde_json::Result<Option<&'a RawValue>> {
        let mut parser = serde_json::Deserializer::from_slice(record);
        let found = Steps(&self.steps).deserialize(&mut parser)?;
        parser.end()?;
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

/// The steps that are left.
struct Steps<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Steps<'_> {
    type Value = Option<&'de RawValue>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        match self.0.split_first() {
            Some((step, rest)) => parser.deserialize_any(Container { step, rest }),
            None => de::Deserialize::deserialize(parser).map(Some),
        }
    }
}

/// An object or an array, in which `step` is taken.
struct Container<'a> {
    step: &'a str,
    rest: &'a [String],
}

impl<'de> Visitor<'de> for Container<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object with the field {:?}", self.step)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(is_wanted) = fields.next_key_seed(IsNamed(self.step))? {
            if !is_wanted {
                fields.next_value::<IgnoredAny>()?;
            } else if found.replace(fields.next_value_seed(Steps(self.rest))?).is_some() {
                // Parsers differ on which one counts.
                return Err(de::Error::custom(format!("{:?} is there twice", self.step)));
            }
        }
        Ok(found.flatten())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let wanted = self.step.parse::<usize>().ok();
        let mut found = None;
        for index in 0.. {
            if wanted == Some(index) {
                let Some(value) = items.next_element_seed(Steps(self.rest))? else { break };
                found = value;
            } else if items.next_element::<IgnoredAny>()?.is_none() {
                break;
            }
        }
        Ok(found)
    }
}

/// Compares a field's name without copying it.
struct IsNamed<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for IsNamed<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<bool, D::Error> {
        parser.deserialize_bytes(self)
    }
}

impl Visitor<'_> for IsNamed<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a field's name")
    }

    fn visit_bytes<E: de::Error>(self, name: &[u8]) -> Result<bool, E> {
        Ok(name == self.0.as_bytes())
    }
}
