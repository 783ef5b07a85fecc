//! openraft, on this server's disk and links.

pub(super) mod forms;
pub(super) mod log;
pub(super) mod machine;
pub(super) mod network;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use forms::{Term, Vote};
pub(super) use log::LogFile;
pub(super) use machine::stored_view;
pub(super) use network::{Message, answer};

use super::Applied;
use super::links::Links;
use super::view::{Capacity, Members, ReplicaId};
use crate::error::Result;
use crate::store::{Catalog, Change, Command, Store};

openraft::declare_raft_types!(
    pub(crate) Types: D = Proposal, R = (), NodeId = ReplicaId, Node = openraft::EmptyNode
);

pub(super) type Raft = openraft::Raft<Types, machine::Machine>;

/// What Raft orders. A change of the view names the epoch that it was decided in, and does nothing
/// in any other.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Proposal {
    /// What the writer has decided.
    Changes(Vec<Change>),
    /// Found only in logs that the first release wrote.
    Catalog(Command),
    /// The first view. Only `members` have the bits of `catalog`.
    Found {
        catalog: Catalog,
        members: Members,
        next: Option<Members>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        capacities: BTreeMap<ReplicaId, Capacity>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        former_cluster: Option<uuid::Uuid>,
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
    Capacities(BTreeMap<ReplicaId, Capacity>),
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Found { .. } => f.write_str("found"),
            Self::Changes(changes) => write!(f, "{} changes", changes.len()),
            other => write!(f, "{other:?}"),
        }
    }
}

pub(super) struct Started {
    pub(super) raft: Raft,
    pub(super) applied: watch::Receiver<Applied>,
    pub(super) election_hold: watch::Receiver<Instant>,
    pub(super) storage: AbortOnDropHandle<()>,
}

pub(super) async fn start(
    id: ReplicaId,
    store: &Arc<Store>,
    file: LogFile,
    links: &Arc<Links>,
) -> anyhow::Result<Started> {
    // A follower waits out the longest timeout and then a random one, so adds pause for 1.1 to 1.4 s.
    let config = openraft::Config {
        heartbeat_interval: 150,
        election_timeout_min: 400,
        election_timeout_max: 700,
        // A writer that restarts has lost what it knew of its keys in flight.
        enable_leader_restore: Some(false),
        // A follower whose disk is an old copy must not stop the leader.
        allow_log_reversion: Some(true),
        max_payload_entries: 32,
        install_snapshot_timeout: 60_000,
        enable_pre_vote: Some(true),
        backoff: Some("100ms".into()),
        snapshot_policy: openraft::SnapshotPolicy::LogsSinceLast(256),
        max_in_snapshot_log_to_keep: 256,
        ..Default::default()
    };
    let (published, applied) = watch::channel(Applied::default());
    let machine = machine::Machine::open(Arc::clone(store), published.clone())?;
    let (log, storing) = log::Log::new(Arc::clone(store), file, published);
    let election_hold = log.election_hold.subscribe();
    let storage = AbortOnDropHandle::new(tokio::spawn(storing));
    let network = network::Network(Arc::clone(links));
    let raft = Raft::new(id, Arc::new(config.validate()?), network, log, machine).await?;
    Ok(Started { raft, applied, election_hold, storage })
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
