//! What one shard asks of another, apart from batches. Each says what it is answered with.

use bloomsmith_filter::{Hasher, Part, Spec};
use serde::{Deserialize, Serialize};

use crate::catalog::{ChangeId, Command, Name, Policy, Prefix, Template, Uid};
use crate::service::backend::Consistency;
use crate::shards::PartKeys;
use crate::store::{HashedKeys, MergeOptions, Selection};
use crate::writer::{ImportedPart, Pull};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Task {
    // For the first shard.
    /// [`Located`].
    Locate { selection: Selection, consistency: Consistency },
    /// A [`Location`] for each of up to `limit` filters.
    Page { prefixes: Vec<String>, after: String, limit: usize, consistency: Consistency },
    /// The first part's record, once all shards have done the command.
    Change(Command),
    /// The step with which the parts are to be imported.
    BeginImport { id: ChangeId, name: Name, part_count: u16 },
    /// Nothing, once the filter is there or its parts are gone.
    EndImport { id: ChangeId, name: Name, has_succeeded: bool },
    /// A `TemplateInfo` for each that may cover a name with one of these prefixes.
    ListTemplates { prefixes: Vec<String>, consistency: Consistency },

    // For any shard.
    /// Nothing, if the shard has its majority, and if it is asked for, a disk that takes changes.
    Check { needs_disk: bool },
    /// Nothing.
    Execute(Command),
    /// Its `TemplateInfo`.
    SetTemplate(Prefix, Template),
    /// Nothing, once these are all of its templates.
    ReplaceTemplates(Vec<(Prefix, Template)>),
    /// The `FilterInfo` of its part.
    Describe {
        filter: (Name, Uid),
        with_digest: bool,
        allows_damage: bool,
        consistency: Consistency,
    },
    /// The `FilterInfo` of its part of each, or None where it has none.
    DescribeAll { filters: Vec<(Name, Uid)>, consistency: Consistency },
    /// Their combined rate, with their bitmaps as data. The filters are in order.
    Search { filters: Vec<(Name, Uid)>, any_only: bool, consistency: Consistency },
    /// The file's length and the whole filter's amount. Its pieces follow once the caller has ended
    /// its own.
    Export { filter: (Name, Uid), is_for_guava: bool, consistency: Consistency },
    /// The record of what it has made or merged into. The pieces of a native file follow the task.
    Import { name: Name, file_bytes: u64, kind: ImportKind },
    /// `Merged`.
    Merge(Pull),
    /// `Followed`, again and again.
    Follow(Pull),
    /// The updates. The asks follow the task.
    Subscribe { name: Name, part: Part, first_mark: u64 },
    /// The members that remain.
    RemoveReplicas(Vec<String>),
}

impl Task {
    pub(super) fn consistency(&self) -> Consistency {
        match *self {
            Self::Locate { consistency, .. }
            | Self::Page { consistency, .. }
            | Self::ListTemplates { consistency, .. }
            | Self::Describe { consistency, .. }
            | Self::DescribeAll { consistency, .. }
            | Self::Search { consistency, .. }
            | Self::Export { consistency, .. } => consistency,
            _ => Consistency::Majority,
        }
    }

    /// Then its errors already say which shard is the cause.
    pub(super) fn spans_shards(&self) -> bool {
        matches!(self, Self::Change(_) | Self::BeginImport { .. } | Self::EndImport { .. })
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ImportKind {
    Create { policy: Policy, part: Option<ImportedPart> },
    Merge(MergeOptions),
}

/// What a name means. Part `i` is on shard `i`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Location {
    pub(super) name: Name,
    pub(super) uid: Uid,
    pub(super) part_count: u16,
    /// The first is that of the own chain, which picks a key's part.
    pub(super) hashers: Vec<Hasher>,
}

impl Location {
    pub(super) fn name_and_uid(&self) -> (Name, Uid) {
        (self.name.clone(), self.uid)
    }

    pub(super) fn part_keys(&self, hashes: &HashedKeys, consistency: Consistency) -> PartKeys {
        let is_local = consistency == Consistency::Local;
        PartKeys { name: self.name.clone(), uid: self.uid, hashes: hashes.clone(), is_local }
    }
}

/// What a selection comes to.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Located {
    pub(super) filters: Vec<Location>,
    /// Each with the spec that a template has for it, if any.
    pub(super) missing: Vec<(Name, Option<Spec>)>,
    /// A template may cover names with one of the prefixes.
    pub(super) has_template: bool,
}
