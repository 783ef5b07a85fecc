//! The state of the replicas, and what an operator can do to them.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::access::{Admin, Caller, Guarded, Read};
use super::deployment::Deployment;
use super::monitor::Monitor;
use crate::error::{Error, Result};
use crate::metrics::Metrics;
use crate::replication::{Replica, ReplicaReport};

pub(crate) struct ClusterAdmin {
    deployment: Guarded<Deployment>,
    monitor: Monitor,
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
}

pub(crate) struct ClusterStatus {
    pub(crate) cluster_id: Option<Uuid>,
    pub(crate) is_ready: bool,
    pub(crate) replicas: Vec<ReplicaReport>,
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
        monitor: Monitor,
        metrics: Arc<Metrics>,
        stopping: CancellationToken,
    ) -> Self {
        Self { deployment: Guarded::new(deployment), monitor, metrics, stopping }
    }

    pub(crate) fn status(&self, caller: &Caller) -> Result<ClusterStatus> {
        let deployment = self.deployment.open(caller.authorize_server::<Read>()?);
        let monitor = &self.monitor;
        let store = &deployment.store;
        let membership = deployment.replica().map(|replica| &replica.membership);
        Ok(ClusterStatus {
            cluster_id: monitor.cluster_id(),
            is_ready: monitor.health().majority,
            replicas: monitor.replica_reports(),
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
        let replica = replica_of(deployment)?;
        // So that a deployment that removes nobody goes ahead even without a majority.
        let view = replica.membership.view_as_member()?;
        if !view.everyone().any(|(_, address)| addresses.iter().any(|given| given == address)) {
            return Ok(view.members.values().cloned().collect());
        }
        deployment.displacement.check()?;
        let removing = async {
            replica.queries.sync_catalog(None).await?;
            replica.membership_changes.remove(addresses).await
        };
        self.stopping.run_until_cancelled(removing).await.ok_or(Error::ShuttingDown)?
    }

    /// Says what a recovery keeps and loses, and does it if `accept_loss`.
    pub(crate) async fn recover(&self, caller: &Caller, accept_loss: bool) -> Result<String> {
        let deployment = self.deployment.open(caller.authorize_server::<Admin>()?);
        let consequences = replica_of(deployment)?.recovery.recover(accept_loss)?;
        if accept_loss {
            // The caller's next connection then waits for the new run. This one would reset it.
            self.stopping.cancelled().await;
        }
        Ok(consequences)
    }
}

fn replica_of(deployment: &Deployment) -> Result<&Arc<Replica>> {
    let alone = || Error::ClusterState("this server was started without --replicas".into());
    deployment.replica().ok_or_else(alone)
}
