//! Which name means which filter: a state machine, driven by commands and by nothing else.

use std::collections::BTreeMap;
use std::ops::Bound;

use bloomsmith_filter::{Size, Spec};

use super::{Name, Uid};
use crate::error::{Error, Result};

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Record {
    pub(super) uid: Uid,
    pub(super) spec: Spec,
}

/// A change to the catalog. Each names the uid that it applies to, so it means the same whenever
/// it is applied.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Command {
    Create { name: Name, record: Record },
    Clear { name: Name, uid: Uid, new_uid: Uid },
    Rename { name: Name, uid: Uid, new_name: Name, replace: bool },
    Delete { name: Name, uid: Uid },
}

#[derive(Default)]
pub(super) struct Catalog {
    records: BTreeMap<Name, Record>,
}

impl Catalog {
    pub(super) fn get(&self, name: &Name) -> Result<&Record> {
        self.records.get(name).ok_or_else(|| Error::NotFound(name.quoted()))
    }

    /// The record of `name`, if it has the `expected` uid or none is expected.
    pub(super) fn expect(&self, name: &Name, expected: Option<Uid>) -> Result<Record> {
        let record = *self.get(name)?;
        match expected {
            Some(expected) if expected != record.uid => Err(Error::UidMismatch {
                name: name.quoted(),
                expected: expected.to_string(),
                actual: record.uid.to_string(),
            }),
            _ => Ok(record),
        }
    }

    pub(super) fn check_free(&self, name: &Name) -> Result<()> {
        let Some(Record { spec, .. }) = self.records.get(name) else { return Ok(()) };
        let detail = match spec.size {
            Size::Capacity { capacity, fp_rate } => {
                format!(", with capacity {capacity} and fp_rate {fp_rate}")
            }
            Size::Raw { bits, hashes } => format!(", with {bits} bits and {hashes} hashes"),
        };
        Err(Error::Exists { name: name.quoted(), detail })
    }

    /// The records whose names start with `prefix` and come after `after`, in order.
    pub(super) fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: &str,
    ) -> impl Iterator<Item = (&'a Name, &'a Record)> + use<'a> {
        let from = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let rest = self.records.range::<str, _>((from, Bound::Unbounded));
        rest.take_while(move |(name, _)| name.as_str().starts_with(prefix))
    }

    /// Whether `command` can be applied now.
    pub(super) fn check(&self, command: &Command) -> Result<()> {
        match command {
            Command::Create { name, .. } => self.check_free(name),
            Command::Clear { name, uid, .. } | Command::Delete { name, uid } => {
                self.expect(name, Some(*uid)).map(drop)
            }
            Command::Rename { name, uid, new_name, replace } => {
                self.expect(name, Some(*uid))?;
                if *replace || name == new_name { Ok(()) } else { self.check_free(new_name) }
            }
        }
    }

    /// Applies `command`, and returns the uid that it retires, if any.
    pub(super) fn apply(&mut self, command: Command) -> Result<Option<Uid>> {
        self.check(&command)?;
        let retired = match command {
            Command::Create { name, record } => self.records.insert(name, record),
            Command::Clear { name, new_uid, .. } => {
                let record = Record { uid: new_uid, ..*self.get(&name)? };
                self.records.insert(name, record)
            }
            Command::Rename { name, new_name, .. } => {
                self.records.remove(&name).and_then(|record| self.records.insert(new_name, record))
            }
            Command::Delete { name, .. } => self.records.remove(&name),
        };
        Ok(retired.map(|record| record.uid))
    }
}
