//! Having Raft order something.

use std::time::Duration;

use openraft::errors::{ClientWriteError, RaftError};
use openraft::impls::ProgressResponder;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::links::Control;
use super::raft::Proposal;
use super::{Replica, Term};
use crate::error::{Error, Result};
use crate::store::Change;

/// It covers an election or two.
const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(6);
const RETRY: Duration = Duration::from_millis(50);

/// The answer to [`Control::Propose`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Proposed {
    Applied {
        version: u64,
    },
    /// It is certainly not in the log.
    NotLeader,
    /// It may yet be applied.
    Unknown(String),
}

impl Replica {
    /// Has Raft order what the writer of `term` has decided, unless that term is over. Calls
    /// `on_agreed` once a majority has stored it, and returns once this replica has applied it.
    pub(crate) async fn commit(
        &self,
        term: Term,
        changes: Vec<Change>,
        on_agreed: impl FnOnce(),
    ) -> Result<()> {
        let (responder, agreed, applied) = ProgressResponder::new();
        let write = self.raft.write(Proposal::Changes(changes)).with_leader(term);
        write.responder(responder).await.map_err(|error| Error::NoWriter(error.to_string()))?;
        if agreed.await.is_ok() {
            on_agreed();
        }
        match applied.await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(ClientWriteError::ForwardToLeader(_))) => Err(super::not_the_writer()),
            _ => Err(Error::Interrupted("the writer lost its place".into())),
        }
    }

    /// Returns once this replica has applied `proposal`, which is about the membership.
    pub(super) async fn propose(&self, proposal: Proposal) -> Result<()> {
        let proposing = async {
            loop {
                let proposed = match self.raft.current_leader().await {
                    Some(leader) if leader == self.id => self.propose_here(proposal.clone()).await,
                    leader => match leader.and_then(|leader| self.links.contact(leader)) {
                        Some(leader) => (leader.control(&Control::Propose(proposal.clone())).await)
                            .unwrap_or_else(Proposed::Unknown),
                        None => Proposed::NotLeader,
                    },
                };
                match proposed {
                    Proposed::NotLeader => sleep(RETRY).await,
                    Proposed::Unknown(why) => {
                        return Err(Error::NoMajority(format!("the leader failed: {why}")));
                    }
                    Proposed::Applied { version } => {
                        self.reach(version).await;
                        return Ok(());
                    }
                }
            }
        };
        let late = |_| {
            Err(Error::NoMajority(format!("no leader ordered the change in {PROPOSAL_TIMEOUT:?}")))
        };
        timeout(PROPOSAL_TIMEOUT, proposing).await.unwrap_or_else(late)
    }

    pub(super) async fn propose_here(&self, proposal: Proposal) -> Proposed {
        match self.raft.client_write(proposal).await {
            Ok(done) => Proposed::Applied { version: done.log_id.index + 1 },
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => Proposed::NotLeader,
            Err(error) => Proposed::Unknown(error.to_string()),
        }
    }
}
