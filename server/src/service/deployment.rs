//! The running parts that the service works on.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::limits::StorageLimits;
use crate::replication::{Displacement, Replica};
use crate::shards::Shards;
use crate::store::Store;
use crate::subscriptions::Sources;
use crate::writer::WriterRole;

#[derive(Clone)]
pub(crate) struct Deployment {
    pub(crate) store: Arc<Store>,
    /// This server's own.
    pub(crate) limits: StorageLimits,
    pub(crate) displacement: Arc<Displacement>,
    pub(crate) sources: Arc<Sources>,
    /// None for a single server.
    pub(crate) member: Option<ClusterMember>,
    /// None without `--shards`.
    pub(crate) shards: Option<Arc<Shards>>,
}

#[derive(Clone)]
pub(crate) struct ClusterMember {
    pub(crate) replica: Arc<Replica>,
    pub(crate) writer_role: Arc<WriterRole>,
}

impl Deployment {
    pub(crate) fn replica(&self) -> Option<&Arc<Replica>> {
        self.member.as_ref().map(|member| &member.replica)
    }

    pub(super) fn replica_to_administer(&self) -> Result<&Arc<Replica>> {
        let why = match self.shards {
            Some(_) => "this server is the only one of its shard",
            None => "this server was started without --replicas",
        };
        self.replica().ok_or_else(|| Error::ClusterState(why.into()))
    }

    /// Returns the addresses of the members that remain, once the others' keys are safe on them.
    pub(super) async fn remove_replicas(
        &self,
        addresses: &[String],
        stopping: &CancellationToken,
    ) -> Result<Vec<String>> {
        let replica = self.replica_to_administer()?;
        // So that a deployment that removes nobody goes ahead even without a majority.
        let view = replica.membership.view_as_member()?;
        if !view.everyone().any(|(_, address)| addresses.iter().any(|given| given == address)) {
            return Ok(view.members.values().cloned().collect());
        }
        self.displacement.check()?;
        let removing = async {
            replica.queries.sync_catalog(None).await?;
            replica.membership_changes.remove(addresses).await
        };
        stopping.run_until_cancelled(removing).await.ok_or(Error::ShuttingDown)?
    }

    /// What every member can hold.
    pub(super) fn common_limits(&self) -> StorageLimits {
        self.replica().map_or(self.limits, |replica| replica.membership.common_limits())
    }
}
