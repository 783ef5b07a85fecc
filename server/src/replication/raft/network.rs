//! Raft's messages, sent and answered.

use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, RaftNetworkFactory, RaftNetworkV2};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{AnyError, EmptyNode, Snapshot, SnapshotMeta};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::forms::{LogEntry, LogId, StoredVoters, Vote};
use super::machine::Image;
use super::{Raft, Types};
use crate::replication::Applied;
use crate::replication::links::{Control, Links};
use crate::replication::view::ReplicaId;

/// openraft's own limit for an append is a heartbeat, which one slow sync would miss.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Message {
    /// Answered with [`Appended`].
    Append { vote: Vote, previous: Option<LogId>, entries: Vec<LogEntry>, agreed: Option<LogId> },
    /// Answered with [`Voted`].
    Vote(Candidacy),
    /// Would it get the vote? Answered with [`Voted`].
    PreVote(Candidacy),
    /// Answered with the replier's vote.
    Snapshot { vote: Vote, last: Option<LogId>, voters: StoredVoters, image: Box<Image> },
    /// Answered with null, or why it is refused.
    Transfer { from: Vote, to: ReplicaId, last: Option<LogId> },
}

impl Message {
    /// Whether its sender's log has a later term at a place that this replica has applied. Raft
    /// rules that out, unless a majority has forgotten entries.
    pub(crate) fn contradicts(&self, applied: &Applied) -> bool {
        let is_other = |id: &LogId| id.index < applied.version && Some(id.term) > applied.term;
        let is_current = |vote: &Vote| Some(vote.term) >= applied.vote.map(|own| own.term);
        match self {
            Self::Append { vote, previous, entries, .. } if is_current(vote) => {
                previous.iter().chain(entries.iter().map(|it| &it.log_id)).any(is_other)
            }
            Self::Snapshot { vote, last, .. } if is_current(vote) => last.iter().any(is_other),
            _ => false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Candidacy {
    pub(crate) vote: Vote,
    pub(crate) last: Option<LogId>,
    /// The leader that handed over to the candidate.
    pub(crate) heir_of: Option<Vote>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Voted {
    pub(crate) vote: Vote,
    pub(crate) last: Option<LogId>,
    pub(crate) is_granted: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Appended {
    Matching(Option<LogId>),
    Conflict(LogId),
    HigherVote(Vote),
}

impl From<VoteRequest<Types>> for Candidacy {
    fn from(request: VoteRequest<Types>) -> Self {
        Self {
            vote: request.vote.into(),
            last: request.last_log_id.map(Into::into),
            heir_of: request.leadership_transfer_from.map(Into::into),
        }
    }
}

impl From<Candidacy> for VoteRequest<Types> {
    fn from(Candidacy { vote, last, heir_of }: Candidacy) -> Self {
        let leadership_transfer_from = heir_of.map(Into::into);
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

/// The answer to `message`, as JSON.
pub(crate) async fn answer(raft: &Raft, message: Message) -> anyhow::Result<Vec<u8>> {
    Ok(match message {
        Message::Append { vote, previous, entries, agreed } => {
            let request = AppendEntriesRequest {
                vote: vote.into(),
                prev_log_id: previous.map(Into::into),
                entries: entries.into_iter().map(Into::into).collect(),
                leader_commit: agreed.map(Into::into),
            };
            serde_json::to_vec(&match raft.append_entries(request).await? {
                Ok(matching) => Appended::Matching(matching.map(Into::into)),
                Err(AppendError::Conflict { log_id, .. }) => Appended::Conflict(log_id.into()),
                Err(AppendError::HigherVote(vote)) => Appended::HigherVote(vote.into()),
            })
        }
        Message::Vote(candidacy) => {
            serde_json::to_vec(&Voted::from(raft.vote(candidacy.into()).await?))
        }
        Message::PreVote(candidacy) => {
            serde_json::to_vec(&Voted::from(raft.pre_vote(candidacy.into()).await?))
        }
        Message::Snapshot { vote, last, voters, image } => {
            let meta =
                SnapshotMeta { last_log_id: last.map(Into::into), last_membership: voters.into() };
            let snapshot = Snapshot { meta, snapshot: *image };
            let reply = raft.install_full_snapshot(vote.into(), snapshot).await?;
            serde_json::to_vec(&Vote::from(reply.vote))
        }
        Message::Transfer { from, to, last } => {
            let request = TransferLeaderRequest::new(from.into(), to, last.map(Into::into));
            let refusal = raft.handle_transfer_leader(request).await?.err();
            serde_json::to_vec(&refusal.map(|refusal| refusal.to_string()))
        }
    }?)
}

pub(super) struct Network(pub(super) Arc<Links>);

pub(super) struct Route {
    links: Arc<Links>,
    to: ReplicaId,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Route;

    async fn new_client(&mut self, to: ReplicaId, _: &EmptyNode) -> Route {
        Route { links: Arc::clone(&self.0), to }
    }
}

impl Route {
    async fn send<T: DeserializeOwned>(
        &self,
        message: Message,
        option: RPCOption,
    ) -> Result<T, Unreachable<Types>> {
        let sending = async {
            let contact = self
                .links
                .contact(self.to)
                .filter(|it| it.takes_raft)
                .ok_or("it is unreachable")?;
            contact.control(&Control::Raft(message)).await
        };
        let sent = tokio::time::timeout(option.hard_ttl().max(LEAST_PATIENCE), sending).await;
        let answer: Result<T, String> = sent.unwrap_or_else(|elapsed| Err(elapsed.to_string()));
        answer.map_err(|why| Unreachable::new(&AnyError::error(why)))
    }
}

impl RaftNetworkV2<Types> for Route {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        option: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let message = Message::Append {
            vote: request.vote.into(),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.into_iter().map(Into::into).collect(),
            agreed: request.leader_commit.map(Into::into),
        };
        Ok(match self.send(message, option).await? {
            Appended::Matching(matching) => Ok(matching.map(Into::into)),
            Appended::Conflict(at) => Err(AppendError::Conflict { log_id: at.into(), hint: None }),
            Appended::HigherVote(vote) => Err(AppendError::HigherVote(vote.into())),
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.send::<Voted>(Message::Vote(request.into()), option).await?.into())
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.send::<Voted>(Message::PreVote(request.into()), option).await?.into())
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        Snapshot { meta, snapshot }: SnapshotOf<Types, Image>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        option: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let message = Message::Snapshot {
            vote: vote.into(),
            last: meta.last_log_id.map(Into::into),
            voters: (&meta.last_membership).into(),
            image: Box::new(snapshot),
        };
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            vote = self.send::<Vote>(message, option) => Ok(SnapshotResponse::new(vote?.into())),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        option: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let message = Message::Transfer {
            from: (*request.from_leader()).into(),
            to: *request.to_node_id(),
            last: request.last_log_id().map(|last| (*last).into()),
        };
        match self.send::<Option<String>>(message, option).await? {
            None => Ok(Ok(())),
            Some(refusal) => Err(Unreachable::new(&AnyError::error(refusal)).into()),
        }
    }
}
