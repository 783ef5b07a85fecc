//! Changes that Raft orders.

use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::Filter;
use openraft::errors::{ClientWriteError, RaftError};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::Replica;
use super::links::Control;
use super::raft::{Outcome, Proposal};
use crate::error::{Error, Result};
use crate::store::{Command, Entry};

/// It covers an election or two.
const PATIENCE: Duration = Duration::from_secs(6);
const RETRY: Duration = Duration::from_millis(50);

/// The answer to [`Control::Propose`].
#[derive(Serialize, Deserialize)]
pub(super) enum Proposed {
    Applied {
        version: u64,
        outcome: Outcome,
    },
    /// It is certainly not in the log.
    NotLeader,
    /// It may yet be applied.
    Unknown(String),
}

impl Replica {
    /// Returns the filter that `command` leaves or deletes, once a majority has applied it.
    pub(crate) async fn execute(&self, command: Command) -> Result<Arc<Entry>> {
        // Without a majority the command would linger in a log, to surprise someone later.
        self.barrier().await?;
        let outcome = self.propose(Proposal::Catalog(command)).await?;
        self.barrier().await?;
        let record = outcome.ok_or(Error::NotReady(" yet"))??;
        match self.store.entry(record.uid) {
            Some(entry) => Ok(entry),
            None => Ok(Entry::new(
                record.uid,
                Filter::unallocated(record.spec, self.store.resources())?,
                None,
            )),
        }
    }

    /// Returns once this replica has applied `proposal`. One whose fate is unknown is never sent
    /// again, since a create that was applied twice could bring back a deleted uid.
    pub(super) async fn propose(&self, proposal: Proposal) -> Result<Outcome> {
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
                    Proposed::Applied { version, outcome } => {
                        self.reach(version).await;
                        return Ok(outcome);
                    }
                }
            }
        };
        let late =
            |_| Err(Error::NoMajority(format!("no leader ordered the change in {PATIENCE:?}")));
        timeout(PATIENCE, proposing).await.unwrap_or_else(late)
    }

    pub(super) async fn propose_here(&self, proposal: Proposal) -> Proposed {
        match self.raft.client_write(proposal).await {
            Ok(done) => Proposed::Applied { version: done.log_id.index + 1, outcome: done.data },
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => Proposed::NotLeader,
            Err(error) => Proposed::Unknown(error.to_string()),
        }
    }
}
