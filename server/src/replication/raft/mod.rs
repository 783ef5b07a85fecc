//! openraft, on this server's disk and links.

mod log;
mod machine;
mod network;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub(super) use log::Log;
pub(super) use machine::stored_view;
pub(super) use network::{Message, answer};

use super::Applied;
use super::links::Links;
use super::view::{Members, ReplicaId};
use crate::error::Result;
use crate::store::{Catalog, Command, Record, Refusal, Store};

openraft::declare_raft_types!(
    pub(crate) Types: D = Proposal, R = Outcome, NodeId = ReplicaId, Node = openraft::EmptyNode
);

pub(super) type Raft = openraft::Raft<Types, machine::Machine>;

/// What Raft orders. A change of the view names the epoch that it was decided in, and does nothing
/// in any other.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Proposal {
    Catalog(Command),
    /// The first view. Only `members` have the bits of `catalog`.
    Found {
        catalog: Catalog,
        members: Members,
        next: Option<Members>,
    },
    /// Starts, redirects or abandons a change of the membership.
    Change {
        epoch: u64,
        next: Option<Members>,
    },
    /// Ends a change.
    Commit {
        epoch: u64,
    },
    Leave(BTreeSet<ReplicaId>),
}

/// What a catalog command did.
pub(crate) type Outcome = Option<Result<Record, Refusal>>;

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Found { .. } => f.write_str("found"),
            other => write!(f, "{other:?}"),
        }
    }
}

pub(super) async fn start(
    id: ReplicaId,
    store: &Arc<Store>,
    log: Log,
    links: &Arc<Links>,
) -> anyhow::Result<(Raft, watch::Receiver<Applied>)> {
    // Keys need no leader, so a slow election costs little, and slow heartbeats keep it quiet.
    let config = openraft::Config {
        heartbeat_interval: 250,
        election_timeout_min: 750,
        election_timeout_max: 1250,
        install_snapshot_timeout: 60_000,
        enable_pre_vote: Some(true),
        backoff: Some("100ms".into()),
        snapshot_policy: openraft::SnapshotPolicy::LogsSinceLast(256),
        max_in_snapshot_log_to_keep: 256,
        ..Default::default()
    };
    let (machine, applied) = machine::Machine::open(Arc::clone(store))?;
    let network = network::Network(Arc::clone(links));
    Ok((Raft::new(id, Arc::new(config.validate()?), network, log, machine).await?, applied))
}

/// Repeats a write until the disk takes it. An error would stop Raft for good, while a replica
/// that waits just drops out of majorities until its disk is mended.
async fn persist<T: Send + 'static>(
    store: &Arc<Store>,
    write: impl FnOnce(&Store) -> Result<T> + Clone + Send + 'static,
) -> T {
    loop {
        match store.blocking(write.clone()).await {
            Ok(done) => return done,
            Err(error) => {
                tracing::error!("cannot store the cluster's state, and will try again: {error}")
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
