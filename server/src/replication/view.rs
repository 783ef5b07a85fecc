//! Who the members are, and so what a majority is.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::links::Hello;

pub(crate) type ReplicaId = u64;

/// Each replica with its address.
pub(crate) type Members = BTreeMap<ReplicaId, String>;

/// Every acknowledged key is on a majority of `members`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct View {
    /// Only replicas of the same epoch count together.
    pub(crate) epoch: u64,
    pub(crate) members: Members,
    /// The members to be. Until a majority of them has every key, calls need a majority of both.
    pub(crate) next: Option<Members>,
    /// Members that an operator has removed.
    pub(crate) leaving: BTreeSet<ReplicaId>,
    /// Those that have left so. It is kept here, since one that was cut off never heard of it.
    pub(crate) dismissed: BTreeSet<ReplicaId>,
    /// As each member last told, so that a writer leaves room for those that are away.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) capacities: BTreeMap<ReplicaId, Capacity>,
    /// The cluster that this one was recovered from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) former_cluster: Option<Uuid>,
}

/// What a server can hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Capacity {
    pub(crate) memory_bytes: u64,
    pub(crate) filters: usize,
}

impl Capacity {
    pub(super) fn least(self, other: Self) -> Self {
        Self {
            memory_bytes: self.memory_bytes.min(other.memory_bytes),
            filters: self.filters.min(other.filters),
        }
    }
}

impl View {
    pub(super) fn is_quorum(&self, has: impl Fn(ReplicaId) -> bool) -> bool {
        is_majority(&self.members, &has) && self.next.iter().all(|next| is_majority(next, &has))
    }

    /// The members, and those that are joining.
    pub(super) fn everyone(&self) -> impl Iterator<Item = (ReplicaId, &str)> {
        let joining = self.next.iter().flatten().filter(|(id, _)| !self.members.contains_key(id));
        self.members.iter().chain(joining).map(|(id, address)| (*id, address.as_str()))
    }

    /// A dismissed replica stays out until it is restarted. A greeting from before it had heard of
    /// this epoch may be from before its dismissal too.
    pub(super) fn keeps_out(&self, hello: &Hello) -> bool {
        self.dismissed.contains(&hello.id) && hello.fresh_in < Some(self.epoch)
    }

    pub(super) fn address_of(&self, replica: ReplicaId) -> Option<&str> {
        self.everyone().find(|(id, _)| *id == replica).map(|(_, address)| address)
    }

    pub(super) fn includes(&self, replica: ReplicaId) -> bool {
        self.everyone().any(|(id, _)| id == replica)
    }
}

pub(super) fn is_majority(of: &Members, has: impl Fn(ReplicaId) -> bool) -> bool {
    of.keys().filter(|&&id| has(id)).count() * 2 > of.len()
}
