//! Raft's state as it is stored and sent. These forms are ours,
//! since openraft's own forms may change with any of its releases.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::proposal::Proposal;
use super::view::ReplicaId;

/// One election, and its winner's time as the writer. Two candidates can stand with the same number,
/// so it takes both fields.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct Term {
    #[serde(rename = "term")]
    pub(crate) number: u64,
    #[serde(rename = "node_id")]
    pub(crate) writer: ReplicaId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Vote {
    #[serde(rename = "leader_id")]
    pub(crate) term: Term,
    /// A majority has elected the term's writer.
    #[serde(rename = "committed")]
    pub(crate) is_won: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LogId {
    #[serde(rename = "leader_id")]
    pub(crate) term: Term,
    pub(crate) index: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogEntry {
    pub(crate) log_id: LogId,
    pub(crate) payload: Payload,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Payload {
    Blank,
    Normal(Box<Proposal>),
    Membership(Voters),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Voters {
    /// Two while the voters change.
    pub(crate) configs: Vec<BTreeSet<ReplicaId>>,
    /// The voters, and those that only follow the log.
    pub(crate) nodes: BTreeMap<ReplicaId, RaftMember>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RaftMember {}

/// The voters, with the entry that made them so.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StoredVoters {
    pub(crate) log_id: Option<LogId>,
    pub(crate) membership: Voters,
}
