//! The state of the replicas, and what an operator can do to them.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::access::{Admin, Caller, Guarded, Read};
use super::deployment::Deployment;
use super::monitor::Monitor;
use super::sharded::Sharded;
use crate::error::Result;
use crate::metrics::Metrics;
use crate::replication::ReplicaReport;

pub(crate) struct ClusterAdmin {
    deployment: Guarded<Deployment>,
    sharded: Option<Arc<Sharded>>,
    monitor: Monitor,
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
}

pub(crate) struct ClusterStatus {
    pub(crate) cluster_id: Option<Uuid>,
    pub(crate) is_ready: bool,
    /// Each with its shard, if there are shards.
    pub(crate) replicas: Vec<(Option<u16>, ReplicaReport)>,
    /// 0 without `--shards`.
    pub(crate) shard_count: u16,
    pub(crate) is_changing: bool,
    pub(crate) filter_count: usize,
    pub(crate) memory_bytes: u64,
    pub(crate) memory_reserved_bytes: u64,
    /// In a cluster, the smallest of any member.
    pub(crate) memory_limit_bytes: u64,
}

impl ClusterAdmin {
    pub(super) fn new(
        deployment: Deployment,
        sharded: Option<Arc<Sharded>>,
        monitor: Monitor,
        metrics: Arc<Metrics>,
        stopping: CancellationToken,
    ) -> Self {
        Self { deployment: Guarded::new(deployment), sharded, monitor, metrics, stopping }
    }

    pub(crate) fn status(&self, caller: &Caller) -> Result<ClusterStatus> {
        let deployment = self.deployment.open(caller.authorize_server::<Read>()?);
        let monitor = &self.monitor;
        let store = &deployment.store;
        let membership = deployment.replica().map(|replica| &replica.membership);
        Ok(ClusterStatus {
            cluster_id: monitor.cluster_id(),
            is_ready: monitor.health().majority,
            replicas: monitor.reports_of_all_shards(),
            shard_count: deployment.shards.as_ref().map_or(0, |shards| shards.count()),
            is_changing: membership.is_some_and(|it| it.is_changing()),
            filter_count: store.manifest.filter_count(),
            memory_bytes: store.resources.budget.used(),
            memory_reserved_bytes: store.room.reserved_bytes(),
            memory_limit_bytes: deployment.common_limits().memory_bytes,
        })
    }

    pub(crate) fn note_backup(&self, caller: &Caller) -> Result<()> {
        let deployment = self.deployment.open(caller.authorize_server::<Read>()?);
        self.metrics.note_backup(deployment.store.platform.clock.wall_time());
        tracing::info!("a client has finished a backup");
        Ok(())
    }

    /// Returns the addresses of the members that remain, once the others' keys are safe on them.
    pub(crate) async fn remove_replicas(
        &self,
        caller: &Caller,
        addresses: &[String],
    ) -> Result<Vec<String>> {
        let deployment = self.deployment.open(caller.authorize_server::<Admin>()?);
        let Some(sharded) = &self.sharded else {
            return deployment.remove_replicas(addresses, &self.stopping).await;
        };
        sharded.sender.remove_replicas(addresses).await
    }

    /// Says what a recovery keeps and loses, and does it if `accept_loss`.
    pub(crate) async fn recover(&self, caller: &Caller, accept_loss: bool) -> Result<String> {
        let deployment = self.deployment.open(caller.authorize_server::<Admin>()?);
        let consequences = deployment.replica_to_administer()?.recovery.recover(accept_loss)?;
        if accept_loss {
            // The caller's next connection then waits for the new run. This one would reset it.
            self.stopping.cancelled().await;
        }
        Ok(consequences)
    }
}
