//! What replicas do for each other. docs/replication.md has the argument.
//!
//! Raft elects the writer, and orders the catalog and the membership. Keys need no order, since
//! bits only grow, so they go straight to majorities, and any two of those share a replica.

mod clocks;
#[cfg(test)]
mod golden;
mod leadership;
mod links;
mod membership;
mod proposals;
mod protocol;
mod queries;
mod quorum;
mod raft;
mod recovery;
mod refill;
mod repair;
mod responder;
mod service;
mod staging;
mod standing;
mod start;
mod status;
mod transfers;
mod view;
mod writes;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::{Mutex, RwLock};
use tokio::sync::{SetOnce, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use leadership::{Lead, not_the_writer};
pub(crate) use links::Contact;
pub(crate) use protocol::{check_protocol, hash_bytes, uid_bytes};
pub(crate) use raft::Term;
pub(crate) use recovery::Restart;
pub(crate) use service::{MAX_MESSAGE_BYTES, service};
pub(crate) use start::open_store;
pub(crate) use status::{Health, Report, State};
pub(crate) use view::Capacity;

use crate::displacement::Displacement;
use crate::store::Store;
use links::Links;
use raft::Vote;
use standing::runs::Runs;
use standing::{Standing, Witnesses};
use view::{ReplicaId, View};

/// Raft's state, as far as it is on this replica's disk.
#[derive(Clone, Default)]
struct Applied {
    version: u64,
    /// None until a cluster has formed.
    view: Option<Arc<View>>,
    /// Of the last entry applied.
    term: Option<Term>,
    vote: Option<Vote>,
}

impl Applied {
    /// Whether it knows of `term`, and of no later one.
    fn is_in(&self, term: Term) -> bool {
        self.vote.is_some_and(|vote| vote.term == term)
    }
}

/// This replica's part in its cluster.
pub(crate) struct Replica {
    id: ReplicaId,
    /// Tells this run of the process from the one before.
    boot: u64,
    /// `--replicas`.
    listed: BTreeSet<String>,
    /// Its disk was damaged, so it belongs to some cluster even if it cannot say which.
    is_rebuilding: bool,
    /// It has been ready since this process started.
    was_ready: AtomicBool,
    store: Arc<Store>,
    raft: raft::Raft,
    applied: watch::Receiver<Applied>,
    election_hold: watch::Receiver<Instant>,
    links: Arc<Links>,
    /// Writes the `raft` file.
    raft_storage: AbortOnDropHandle<()>,
    own_capacity: Capacity,
    /// When it last had a writer.
    writer_seen: Mutex<Option<Instant>>,
    is_stopping: AtomicBool,
    took_local_add: AtomicBool,
    awaited: staging::Awaited,
    /// Why the last step towards the wanted membership was not taken.
    waiting_for: Mutex<String>,
    standing: RwLock<Standing>,
    runs: Arc<Runs>,
    witnesses: Mutex<Witnesses>,
    was_witnessed: AtomicBool,
    known_digest: Mutex<Option<(u64, u64)>>,
    displacement: Displacement,
    raft_problem: Mutex<Option<String>>,
    /// The runs of other replicas that were in touch when an operator had this one recover.
    summoned: Vec<u64>,
    restart: SetOnce<Restart>,
}

impl Replica {
    fn view(&self) -> Option<Arc<View>> {
        self.applied.borrow().view.clone()
    }

    /// Resolves once this replica has applied `version`.
    pub(crate) async fn reach(&self, version: u64) {
        self.until(|applied| applied.version >= version).await;
    }

    /// Resolves once `holds`, which is never if Raft stops first.
    async fn until(&self, holds: impl FnMut(&Applied) -> bool) {
        if self.applied.clone().wait_for(holds).await.is_err() {
            std::future::pending().await
        }
    }
}
