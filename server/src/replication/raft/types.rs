//! openraft's types, and the conversions between them and our own forms.

use openraft::raft::{VoteRequest, VoteResponse};
use openraft::type_config::alias::{EntryOf, LeaderIdOf, LogIdOf, StoredMembershipOf, VoteOf};
use openraft::{EmptyNode, EntryPayload, StoredMembership};

use crate::replication::protocol::{
    Candidacy, LogEntry, LogId, Payload, Proposal, RaftMember, ReplicaId, StoredVoters, Term, Vote,
    Voted, Voters,
};

openraft::declare_raft_types!(
    pub(crate) Types: D = Proposal, R = (), NodeId = ReplicaId, Node = EmptyNode
);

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
            EntryPayload::Normal(proposal) => Payload::Normal(proposal.into()),
            EntryPayload::Membership(voters) => Payload::Membership((&voters).into()),
        };
        Self { log_id: entry.log_id.into(), payload }
    }
}

impl From<LogEntry> for EntryOf<Types> {
    fn from(entry: LogEntry) -> Self {
        let payload = match entry.payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Normal(proposal) => EntryPayload::Normal(*proposal),
            Payload::Membership(voters) => EntryPayload::Membership(voters.into()),
        };
        Self { log_id: entry.log_id.into(), payload }
    }
}

impl From<&Membership> for Voters {
    fn from(voters: &Membership) -> Self {
        let nodes = voters.nodes().map(|(id, _)| (*id, RaftMember {})).collect();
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

impl From<VoteRequest<Types>> for Candidacy {
    fn from(request: VoteRequest<Types>) -> Self {
        Self {
            vote: request.vote.into(),
            last: request.last_log_id.map(Into::into),
            successor_of: request.leadership_transfer_from.map(Into::into),
        }
    }
}

impl From<Candidacy> for VoteRequest<Types> {
    fn from(Candidacy { vote, last, successor_of }: Candidacy) -> Self {
        let leadership_transfer_from = successor_of.map(Into::into);
        Self { vote: vote.into(), last_log_id: last.map(Into::into), leadership_transfer_from }
    }
}

impl From<VoteResponse<Types>> for Voted {
    fn from(reply: VoteResponse<Types>) -> Self {
        let last = reply.last_log_id.map(Into::into);
        Self { vote: reply.vote.into(), last, is_granted: reply.vote_granted }
    }
}

impl From<Voted> for VoteResponse<Types> {
    fn from(Voted { vote, last, is_granted }: Voted) -> Self {
        Self { vote: vote.into(), last_log_id: last.map(Into::into), vote_granted: is_granted }
    }
}
