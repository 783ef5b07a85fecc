//! Which name means which filter: a state machine, driven by commands and by nothing else.

use std::collections::BTreeMap;
use std::ops::Bound;

use bloomsmith_filter::{Scheme, Size, Spec};
use serde::{Deserialize, Serialize};

use super::{Name, Uid};

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub uid: Uid,
    pub spec: Spec,
}

/// A change to the catalog. With `expected`, it applies only to the filter of that uid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// With `or_keep`, a filter of the same name and spec is kept, and that is no error.
    Create {
        name: Name,
        record: Record,
        or_keep: bool,
    },
    Clear {
        name: Name,
        expected: Option<Uid>,
        new_uid: Uid,
    },
    Rename {
        name: Name,
        expected: Option<Uid>,
        new_name: Name,
        replace: bool,
    },
    Delete {
        name: Name,
        expected: Option<Uid>,
    },
}

impl Command {
    /// The names whose meaning it depends on, and may change.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        let (name, other) = match self {
            Self::Create { name, .. } | Self::Clear { name, .. } | Self::Delete { name, .. } => {
                (name, None)
            }
            Self::Rename { name, new_name, .. } => (name, Some(new_name)),
        };
        std::iter::once(name).chain(other)
    }
}

/// Why a command, or a lookup, does not apply.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no filter named {}", .0.quoted())]
    NotFound(Name),
    #[error("a filter named {} already exists, with {}", .0.quoted(), describe(.1))]
    Exists(Name, Spec),
    #[error("the filter named {} has uid {actual}, not the expected {expected}", name.quoted())]
    UidMismatch { name: Name, expected: Uid, actual: Uid },
}

fn describe(spec: &Spec) -> String {
    let size = match spec.size {
        Size::Capacity { capacity, fp_rate } => format!("capacity {capacity}, fp_rate {fp_rate}"),
        Size::Raw { bits, hashes } => format!("{bits} bits, {hashes} hashes"),
    };
    let window = spec.window.map_or("no window".into(), |window| format!("window {window:?}"));
    let scheme = match spec.scheme {
        Scheme::Native { key_type, seed } => format!("key_type {key_type}, seed {seed}"),
        Scheme::Guava { funnel, .. } => format!("a Guava scheme, funnel {funnel:?}"),
    };
    format!("{size}, {scheme}, {window} and when_full {:?}", spec.when_full).to_lowercase()
}

/// What a command does.
#[derive(Clone, Copy, Debug)]
pub struct CommandEffect {
    /// The filter that it leaves, or that it deletes.
    pub record: Record,
    /// The uid that no name has afterwards.
    pub retired: Option<Uid>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Catalog {
    records: BTreeMap<Name, Record>,
}

impl Catalog {
    pub(crate) fn get(&self, name: &Name) -> Result<&Record, Refusal> {
        self.records.get(name).ok_or_else(|| Refusal::NotFound(name.clone()))
    }

    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn check_free(&self, name: &Name) -> Result<(), Refusal> {
        self.records.get(name).map_or(Ok(()), |it| Err(Refusal::Exists(name.clone(), it.spec)))
    }

    /// The records whose names start with `prefix` and come after `after`, in order.
    pub(crate) fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: &str,
    ) -> impl Iterator<Item = (&'a Name, &'a Record)> + use<'a> {
        let from = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let rest = self.records.range::<str, _>((from, Bound::Unbounded));
        rest.take_while(move |(name, _)| name.as_str().starts_with(prefix))
    }

    /// What `command` would do.
    pub fn check(&self, command: &Command) -> Result<CommandEffect, Refusal> {
        let (record, retired) = match command {
            Command::Create { name, record, or_keep } => match self.records.get(name) {
                Some(same) if *or_keep && same.spec == record.spec => (*same, None),
                _ => self.check_free(name).map(|()| (*record, None))?,
            },
            Command::Clear { name, expected, new_uid } => {
                let old = self.expect(name, *expected)?;
                (Record { uid: *new_uid, ..old }, Some(old.uid))
            }
            Command::Rename { name, expected, new_name, replace } => {
                let record = self.expect(name, *expected)?;
                let replaced = self.records.get(new_name).filter(|_| name != new_name);
                if replaced.is_some() && !replace {
                    self.check_free(new_name)?;
                }
                (record, replaced.map(|replaced| replaced.uid))
            }
            Command::Delete { name, expected } => {
                let record = self.expect(name, *expected)?;
                (record, Some(record.uid))
            }
        };
        Ok(CommandEffect { record, retired })
    }

    pub(super) fn apply(&mut self, command: Command) -> Result<CommandEffect, Refusal> {
        let change = self.check(&command)?;
        match command {
            Command::Create { name, .. } | Command::Clear { name, .. } => {
                self.records.insert(name, change.record);
            }
            Command::Rename { name, new_name, .. } => {
                self.records.remove(&name);
                self.records.insert(new_name, change.record);
            }
            Command::Delete { name, .. } => drop(self.records.remove(&name)),
        }
        Ok(change)
    }

    fn expect(&self, name: &Name, expected: Option<Uid>) -> Result<Record, Refusal> {
        let record = *self.get(name)?;
        match expected {
            Some(expected) if expected != record.uid => {
                Err(Refusal::UidMismatch { name: name.clone(), expected, actual: record.uid })
            }
            _ => Ok(record),
        }
    }
}
