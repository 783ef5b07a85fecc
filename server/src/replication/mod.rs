//! A cluster in which every replica takes every call. docs/replication.md has the argument.
//!
//! Raft orders the catalog and the membership. Keys need no order, since bits only grow, so they
//! go straight to majorities, and any two of those share a replica.

mod adds;
mod catalog;
mod growth;
mod links;
mod membership;
mod queries;
mod quorum;
mod raft;
mod repair;
mod responder;
mod service;
mod start;
mod status;
mod transfers;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

pub(crate) use adds::Turn;
pub(crate) use service::service;
pub(crate) use start::{leave, open_store};
pub(crate) use status::{Health, Report, State};

use crate::store::{Store, Uid};
use links::Links;
use view::{ReplicaId, View};

/// What this replica has applied of Raft's log.
#[derive(Clone, Default)]
struct Applied {
    version: u64,
    /// None until a cluster has formed.
    view: Option<Arc<View>>,
    /// The store is between two versions, and may have a filter that is not on disk yet.
    is_applying: bool,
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
    links: Arc<Links>,
    /// Keys that calls of this replica have on their way to a majority.
    keys_in_flight: Arc<Semaphore>,
    /// For each growing filter, the room that those keys have taken.
    room_in_flight: Mutex<BTreeMap<Uid, usize>>,
    /// The hidden filters of imports in progress.
    importing: Mutex<BTreeSet<Uid>>,
    /// Why the last step towards the wanted membership was not taken.
    waiting_for: Mutex<String>,
}

impl Replica {
    fn view(&self) -> Option<Arc<View>> {
        self.applied.borrow().view.clone()
    }

    /// Resolves once this replica has applied `version`.
    async fn reach(&self, version: u64) {
        self.until(|applied| applied.version >= version).await;
    }

    /// Resolves once `holds`, which is never if Raft stops first.
    async fn until(&self, holds: impl FnMut(&Applied) -> bool) {
        if self.applied.clone().wait_for(holds).await.is_err() {
            std::future::pending().await
        }
    }
}
