//! What Raft orders, and what its snapshots hold.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::view::{Members, ReplicaId, View};
use crate::catalog::{Catalog, Change, Claims, Command};
use crate::limits::StorageLimits;

/// A change of the membership names the epoch that it was decided in, and does nothing in any other.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Proposal {
    /// What the writer has decided.
    Changes(Vec<Change>),
    /// Found only in logs that the first release wrote.
    Catalog(Command),
    /// The first view. Only `members` have the bits of `catalog`.
    Found {
        catalog: Catalog,
        members: Members,
        next: Option<Members>,
        #[serde(rename = "capacities", default, skip_serializing_if = "BTreeMap::is_empty")]
        limits: BTreeMap<ReplicaId, StorageLimits>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        former_cluster: Option<Uuid>,
    },
    /// Starts, redirects or abandons a change of the membership.
    #[serde(rename = "change")]
    BeginMembership { epoch: u64, next: Option<Members> },
    /// Ends that change.
    #[serde(rename = "commit")]
    CommitMembership { epoch: u64 },
    /// An operator has removed these members.
    Leave(BTreeSet<ReplicaId>),
    #[serde(rename = "capacities")]
    Limits(BTreeMap<ReplicaId, StorageLimits>),
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Found { .. } => f.write_str("found"),
            Self::Changes(changes) => write!(f, "{} changes", changes.len()),
            other => write!(f, "{other:?}"),
        }
    }
}

/// It has no bits, since those come by repair.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SnapshotData {
    pub(crate) catalog: Catalog,
    pub(crate) claims: Claims,
    pub(crate) view: Option<View>,
}
