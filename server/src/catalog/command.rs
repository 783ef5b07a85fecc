//! The commands that change the catalog.

use serde::{Deserialize, Serialize};

use super::moment::WallTime;
use super::name::{Name, Uid};
use super::policy::PolicyEdit;
use super::prefix::Prefix;
use super::record::Record;
use super::sharding::{ChangeId, Seat, Step};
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
    /// Does nothing if the catalog has a seat.
    TakeSeat(Seat),
    /// On the first shard, opens the change that does `command` on all. A filter that it creates
    /// gets `part_count` parts.
    BeginChange {
        id: ChangeId,
        command: Box<Command>,
        part_count: u16,
    },
    BeginImport {
        id: ChangeId,
        name: Name,
        part_count: u16,
    },
    /// It applies only while the change with `id` is open.
    Advance {
        id: ChangeId,
        name: Name,
        advance: Advance,
    },
    /// `command`, for this shard's part of an open change. It does nothing if the step is spent.
    Step {
        step: Step,
        command: Box<Command>,
    },
    /// A delete that nothing stops. It is for steps alone.
    RemovePart {
        name: Name,
    },
}

/// What becomes of an open change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Advance {
    /// Its import is still running.
    SignOfLife,
    /// Its create or import has failed.
    Undo,
    /// All steps are taken. It does not apply once the change is being undone.
    End,
    EndUndone,
}

impl Command {
    /// The names whose records it depends on, and may change.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        let names = match self.inner() {
            Self::Create { name, .. }
            | Self::BeginImport { name, .. }
            | Self::Advance { name, .. }
            | Self::RemovePart { name }
            | Self::Clear { name, .. }
            | Self::Delete { name, .. }
            | Self::CreateByTemplate { name, .. }
            | Self::Update { name, .. }
            | Self::Renew { name, .. }
            | Self::NoteWritten { name, .. }
            | Self::Expire { name, .. } => [Some(name), None],
            Self::Rename { name, new_name, .. } => [Some(name), Some(new_name)],
            Self::SetTemplate { .. }
            | Self::DeleteTemplate { .. }
            | Self::TakeSeat(_)
            | Self::BeginChange { .. }
            | Self::Step { .. } => [None, None],
        };
        names.into_iter().flatten()
    }

    /// The command that it carries, or else itself.
    pub(crate) fn inner(&self) -> &Self {
        match self {
            Self::BeginChange { command, .. } | Self::Step { command, .. } => command,
            command => command,
        }
    }

    /// The prefix whose template it changes. Any other command may depend on that.
    pub(crate) fn prefix(&self) -> Option<&Prefix> {
        match self {
            Self::SetTemplate { prefix, .. } | Self::DeleteTemplate { prefix } => Some(prefix),
            _ => None,
        }
    }

    /// Whether it is one that an add sends.
    pub(crate) fn is_for_adds(&self) -> bool {
        matches!(self, Self::CreateByTemplate { .. } | Self::Renew { .. })
    }

    /// The uid of the filter that it makes, if it makes one under a free name.
    pub(crate) fn created_uid(&self) -> Option<Uid> {
        match self.inner() {
            Self::Create { record, .. } => Some(record.uid),
            Self::CreateByTemplate { uid, .. } => Some(*uid),
            _ => None,
        }
    }
}
