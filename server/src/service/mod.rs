//! What each call does: who may make it, its defaults, its limits and its steps. `grpc` only
//! translates to and from the types here.
//!
//! Each call takes its [`Caller`], and turns each name into a permit. `Backend` finds and changes
//! filters only for a permit, and `Guarded` keeps the cluster likewise, so a call that forgets to
//! authorize does not compile. [`Monitor`] needs no caller, and so is no part of [`Service`].

mod access;
mod audit;
mod backend;
mod batches;
mod cluster;
mod deployment;
mod export;
mod following;
mod growth;
mod incoming_file;
mod info;
mod keys;
mod lifecycle;
mod lookout;
mod monitor;
mod read_ahead;
mod search_findings;
mod searches;
mod sharded;
mod stopping;
mod templates;
mod transfers;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub(crate) use crate::store::OwnChain;
pub(crate) use crate::writer::FollowProgress;
pub(crate) use access::{Caller, Token};
pub(crate) use audit::AuditEntry;
pub(crate) use backend::Consistency;
pub(crate) use batches::{AddReply, AddRequest, AnswerForm, Answers, BatchRequest, BulkSummary};
pub(crate) use cluster::ClusterStatus;
pub(crate) use deployment::{ClusterMember, Deployment};
pub(crate) use info::{FilterInfo, TemplateInfo};
pub(crate) use keys::KeyForm;
pub(crate) use lifecycle::{ListRequest, RenameRequest};
pub(crate) use lookout::Lookout;
pub(crate) use monitor::{Monitor, MonitorReading, ShardsReading};
pub(crate) use searches::{SearchReply, SearchRequest};
pub(crate) use transfers::{ImportRequest, MergeRequest};

use crate::limits::Pools;
use crate::metrics::Metrics;
use backend::Backend;
use batches::Batches;
use cluster::ClusterAdmin;
use following::Following;
use lifecycle::Lifecycle;
use searches::Searches;
use sharded::Sharded;
use templates::Templates;
use transfers::Transfers;

/// The calls, by topic.
pub(crate) struct Service {
    pub(crate) lifecycle: Lifecycle,
    pub(crate) templates: Templates,
    pub(crate) batches: Batches,
    pub(crate) searches: Searches,
    pub(crate) transfers: Transfers,
    pub(crate) following: Following,
    pub(crate) cluster: ClusterAdmin,
    /// With `--shards`, each call goes on to this once it is authorized.
    pub(crate) sharded: Option<Arc<Sharded>>,
}

impl Service {
    /// Once `stopping` is cancelled, streams and long calls end with an error that clients retry.
    pub(crate) fn new(
        deployment: Deployment,
        monitor: Monitor,
        pools: Arc<Pools>,
        metrics: Arc<Metrics>,
        stopping: CancellationToken,
    ) -> Self {
        let backend = Arc::new(Backend::new(deployment.clone()));
        let sharded = deployment.shards.clone().map(|shards| {
            Arc::new(Sharded::new(
                shards,
                deployment.clone(),
                backend.clone(),
                monitor.clone(),
                stopping.clone(),
            ))
        });
        Self {
            lifecycle: Lifecycle::new(backend.clone(), sharded.clone()),
            templates: Templates::new(backend.clone(), sharded.clone()),
            batches: Batches::new(
                backend.clone(),
                sharded.clone(),
                metrics.clone(),
                stopping.clone(),
            ),
            searches: Searches::new(backend.clone(), sharded.clone(), metrics.clone()),
            following: Following::new(
                backend.clone(),
                sharded.clone(),
                metrics.clone(),
                stopping.clone(),
            ),
            transfers: Transfers::new(backend, sharded.clone(), pools, stopping.clone()),
            cluster: ClusterAdmin::new(deployment, sharded.clone(), monitor, metrics, stopping),
            sharded,
        }
    }
}
