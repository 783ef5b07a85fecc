//! What a replica tells the others of itself, every two seconds and whenever it has news.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::raft_forms::Term;
use super::view::{ReplicaId, View};
use crate::catalog::{Uid, is_default};
use crate::limits::StorageLimits;

/// A [`Hello`], with what changes too often to count as news.
#[derive(Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub(crate) hello: Hello,
    pub(crate) version: u64,
    pub(crate) catalog_digest: u64,
    /// The version that all of its Raft log would lead to.
    pub(crate) log_length: u64,
    /// Its wall clock, since the Unix epoch.
    pub(crate) micros: u64,
    pub(crate) mark: Option<Mark>,
    /// The last mark that it has seen of each other replica.
    pub(crate) witnessed: BTreeMap<ReplicaId, Mark>,
    /// None from a release that does not tell them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) vitals: Option<Vitals>,
}

/// What `status` shows of a server. No replica acts on it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Vitals {
    pub(crate) release: String,
    pub(crate) memory_bytes: u64,
    pub(crate) memory_reserved_bytes: u64,
    pub(crate) memory_limit_bytes: u64,
    /// None if the disk cannot tell.
    pub(crate) disk_free_bytes: Option<u64>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Hello {
    pub(crate) id: ReplicaId,
    /// Tells this run of the replica from the one before.
    #[serde(rename = "boot")]
    pub(crate) run_id: u64,
    pub(crate) cluster: Option<Uuid>,
    /// Its own entry in its `--replicas`, once it has found it.
    pub(crate) address: Option<String>,
    /// Its address in the membership if that leads to it, and otherwise `address`.
    #[serde(rename = "seat")]
    pub(crate) answers_at: Option<String>,
    /// Its `--replicas`.
    pub(crate) listed: BTreeSet<String>,
    pub(crate) standing: Standing,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) former_cluster: Option<Uuid>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) former_version: Option<u64>,
    /// The runs of other replicas that it calls on to join the cluster that it is recovering.
    #[serde(rename = "summoned", skip_serializing_if = "is_default")]
    pub(crate) invited_runs: Vec<u64>,
    pub(crate) has_filters: bool,
    /// Some or all of the filters of which it may have lost keys.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) damaged: Vec<Uid>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_founder: bool,
    /// Its catalog was damaged, so it belongs to some cluster even if it cannot say which.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_rebuilding: bool,
    pub(crate) is_ready: bool,
    pub(crate) is_fit_to_write: bool,
    #[serde(rename = "capacity")]
    pub(crate) limits: StorageLimits,
    /// Until it is first ready in this run, the newest epoch that it has heard of.
    #[serde(rename = "fresh_in", skip_serializing_if = "is_default")]
    pub(crate) unready_in_epoch: Option<u64>,
    /// 0 until it has a view.
    pub(crate) epoch: u64,
    /// The members and joiners of that epoch.
    pub(crate) everyone: Vec<ReplicaId>,
    /// Of the last entry that it has applied.
    pub(crate) term: Option<Term>,
    /// Those that have all that it had when that epoch and that term began.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) copied_to: Vec<ReplicaId>,
    /// Those that lack some of its bits, and for how many whole seconds, rounded up.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) behind: BTreeMap<ReplicaId, u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) problem: Option<String>,
}

impl Hello {
    pub(crate) fn has_view(&self) -> bool {
        self.epoch > 0
    }

    /// The cluster that it is of, and the one that its filters came from.
    pub(crate) fn clusters(&self) -> impl Iterator<Item = Uuid> {
        self.cluster.into_iter().chain(self.former_cluster)
    }

    /// Whether both are of a cluster, and not of the same.
    pub(crate) fn is_of_other_cluster(&self, other: &Self) -> bool {
        self.is_outside(other.cluster)
    }

    /// False while either has no cluster yet.
    pub(crate) fn is_outside(&self, cluster: Option<Uuid>) -> bool {
        self.cluster.zip(cluster).is_some_and(|(ours, theirs)| ours != theirs)
    }

    /// A dismissed replica stays out until it is restarted, which shows as a run that has not been
    /// ready yet. One that has not heard of this epoch may be the run from before the dismissal.
    pub(crate) fn is_dismissed_in(&self, view: &View) -> bool {
        view.dismissed.contains(&self.id) && self.unready_in_epoch < Some(view.epoch)
    }
}

/// Whether a disk may count as the replica whose id it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    /// It does not know yet whether another process has its id.
    Unchecked,
    #[default]
    Sound,
    Out(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fault {
    #[error("its disk is a copy of that of a replica which is running")]
    Twin,
    #[error(
        "its disk is an old copy, or its file `runs` was damaged: another replica has seen a later state of it"
    )]
    RolledBack,
    #[error("its catalog differs from the writer's, so some disks are old copies")]
    Diverged,
}

/// A point in the life of a disk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// Counts the starts.
    pub(crate) start: u64,
    /// Tells a run from that of a copy with as many starts.
    #[serde(rename = "boot")]
    pub(crate) run_id: u64,
    /// Counts the periods of the run in which the disk took changes.
    pub(crate) step: u64,
}
