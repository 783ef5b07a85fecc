//! Raft's messages, sent and answered.

use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, RaftNetworkFactory, RaftNetworkV2};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::{AnyError, EmptyNode, Snapshot};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::machine::Image;
use super::{Raft, Types};
use crate::replication::links::{Control, Links};
use crate::replication::view::ReplicaId;

/// openraft's own limit for an append is a heartbeat, which one slow sync would miss.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Message {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, SnapshotMetaOf<Types>, Image),
    Transfer(TransferLeaderRequest<Types>),
}

/// openraft's own type has no encoding.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Appended {
    Matching(Option<LogIdOf<Types>>),
    Conflict(LogIdOf<Types>),
    HigherVote(VoteOf<Types>),
}

/// The answer to `message`, as JSON.
pub(crate) async fn answer(raft: &Raft, message: Message) -> anyhow::Result<Vec<u8>> {
    Ok(match message {
        Message::Append(request) => {
            serde_json::to_vec(&match raft.append_entries(request).await? {
                Ok(matching) => Appended::Matching(matching),
                Err(AppendError::Conflict { log_id, .. }) => Appended::Conflict(log_id),
                Err(AppendError::HigherVote(vote)) => Appended::HigherVote(vote),
            })
        }
        Message::Vote(request) => serde_json::to_vec(&raft.vote(request).await?),
        Message::PreVote(request) => serde_json::to_vec(&raft.pre_vote(request).await?),
        Message::Snapshot(vote, meta, snapshot) => serde_json::to_vec(
            &raft.install_full_snapshot(vote, Snapshot { meta, snapshot }).await?,
        ),
        Message::Transfer(request) => {
            serde_json::to_vec(&raft.handle_transfer_leader(request).await?)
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
            let contact = self.links.contact(self.to).ok_or("it is unreachable")?;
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
        Ok(match self.send(Message::Append(request), option).await? {
            Appended::Matching(matching) => Ok(matching),
            Appended::Conflict(log_id) => Err(AppendError::Conflict { log_id, hint: None }),
            Appended::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.send(Message::Vote(request), option).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.send(Message::PreVote(request), option).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        Snapshot { meta, snapshot }: SnapshotOf<Types, Image>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        option: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            answer = self.send(Message::Snapshot(vote, meta, snapshot), option) => Ok(answer?),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        option: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        Ok(self.send(Message::Transfer(request), option).await?)
    }
}
