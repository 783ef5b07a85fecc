//! Raft's state and messages as they are stored and sent. They are ours and pinned by golden files,
//! since openraft's own forms may change with any of its releases.

use std::collections::{BTreeMap, BTreeSet};

use openraft::type_config::alias::{EntryOf, LeaderIdOf, LogIdOf, StoredMembershipOf, VoteOf};
use openraft::{EmptyNode, EntryPayload, StoredMembership};
use serde::{Deserialize, Serialize};

use super::{Proposal, Types};
use crate::replication::view::ReplicaId;

/// One writer's time in office. Two can have the same number, so it takes both fields.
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
    Normal(Proposal),
    Membership(Voters),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Voters {
    /// Two while the voters change.
    pub(crate) configs: Vec<BTreeSet<ReplicaId>>,
    /// The voters, and those that only follow the log.
    pub(crate) nodes: BTreeMap<ReplicaId, Node>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Node {}

/// The voters, with the entry that made them so.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct StoredVoters {
    pub(crate) log_id: Option<LogId>,
    pub(crate) membership: Voters,
}

type Membership = openraft::Membership<ReplicaId, EmptyNode>;

impl From<LeaderIdOf<Types>> for Term {
    fn from(leader: LeaderIdOf<Types>) -> Self {
        Self { number: leader.term, writer: leader.node_id }
    }
}

impl From<Term> for LeaderIdOf<Types> {
    fn from(term: Term) -> Self {
        Self { term: term.number, node_id: term.writer }
    }
}

impl From<VoteOf<Types>> for Vote {
    fn from(vote: VoteOf<Types>) -> Self {
        Self { term: vote.leader_id.into(), is_won: vote.committed }
    }
}

impl From<Vote> for VoteOf<Types> {
    fn from(vote: Vote) -> Self {
        Self { leader_id: vote.term.into(), committed: vote.is_won }
    }
}

impl From<LogIdOf<Types>> for LogId {
    fn from(id: LogIdOf<Types>) -> Self {
        Self { term: id.leader_id.into(), index: id.index }
    }
}

impl From<LogId> for LogIdOf<Types> {
    fn from(id: LogId) -> Self {
        Self::new(id.term.into(), id.index)
    }
}

impl From<EntryOf<Types>> for LogEntry {
    fn from(entry: EntryOf<Types>) -> Self {
        let payload = match entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(proposal) => Payload::Normal(proposal),
            EntryPayload::Membership(voters) => Payload::Membership((&voters).into()),
        };
        Self { log_id: entry.log_id.into(), payload }
    }
}

impl From<LogEntry> for EntryOf<Types> {
    fn from(entry: LogEntry) -> Self {
        let payload = match entry.payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Normal(proposal) => EntryPayload::Normal(proposal),
            Payload::Membership(voters) => EntryPayload::Membership(voters.into()),
        };
        Self { log_id: entry.log_id.into(), payload }
    }
}

impl From<&Membership> for Voters {
    fn from(voters: &Membership) -> Self {
        let nodes = voters.nodes().map(|(id, _)| (*id, Node {})).collect();
        Self { configs: voters.get_joint_config().clone(), nodes }
    }
}

impl From<Voters> for Membership {
    fn from(voters: Voters) -> Self {
        Self::new_with_defaults(voters.configs, voters.nodes.into_keys())
    }
}

impl From<&StoredMembershipOf<Types>> for StoredVoters {
    fn from(stored: &StoredMembershipOf<Types>) -> Self {
        Self { log_id: stored.log_id().map(Into::into), membership: stored.membership().into() }
    }
}

impl From<StoredVoters> for StoredMembershipOf<Types> {
    fn from(stored: StoredVoters) -> Self {
        StoredMembership::new(stored.log_id.map(Into::into), stored.membership.into())
    }
}
