//! The commands that change the catalog.

use serde::{Deserialize, Serialize};

use super::moment::WallTime;
use super::name::{Name, Uid};
use super::policy::PolicyEdit;
use super::prefix::Prefix;
use super::record::Record;
use super::template::Template;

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
    /// Creates what the name's template says, unless there is a filter of that name.
    CreateByTemplate {
        name: Name,
        uid: Uid,
    },
    Update {
        name: Name,
        edit: PolicyEdit,
    },
    /// Extends the lease within which adds are acknowledged.
    Renew {
        name: Name,
        uid: Uid,
    },
    NoteWritten {
        name: Name,
        uid: Uid,
        time: WallTime,
    },
    /// A delete that protection does not stop. The writer decides it only once it is due.
    Expire {
        name: Name,
        uid: Uid,
    },
    SetTemplate {
        prefix: Prefix,
        template: Template,
    },
    DeleteTemplate {
        prefix: Prefix,
    },
}

impl Command {
    /// The names whose records it depends on, and may change.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        let names = match self {
            Self::Create { name, .. }
            | Self::Clear { name, .. }
            | Self::Delete { name, .. }
            | Self::CreateByTemplate { name, .. }
            | Self::Update { name, .. }
            | Self::Renew { name, .. }
            | Self::NoteWritten { name, .. }
            | Self::Expire { name, .. } => [Some(name), None],
            Self::Rename { name, new_name, .. } => [Some(name), Some(new_name)],
            Self::SetTemplate { .. } | Self::DeleteTemplate { .. } => [None, None],
        };
        names.into_iter().flatten()
    }

    /// The prefix whose template it changes. Any other command may depend on that.
    pub(crate) fn prefix(&self) -> Option<&Prefix> {
        match self {
            Self::SetTemplate { prefix, .. } | Self::DeleteTemplate { prefix } => Some(prefix),
            _ => None,
        }
    }

    /// The uid of the filter that it makes, if it makes one under a free name.
    /// Whether it is one that an add sends.
    pub(crate) fn is_for_adds(&self) -> bool {
        matches!(self, Self::CreateByTemplate { .. } | Self::Renew { .. })
    }

    pub(crate) fn created_uid(&self) -> Option<Uid> {
        match self {
            Self::Create { record, .. } => Some(record.uid),
            Self::CreateByTemplate { uid, .. } => Some(*uid),
            _ => None,
        }
    }
}
