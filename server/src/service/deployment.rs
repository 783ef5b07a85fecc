//! The running parts that the service works on.

use std::sync::Arc;

use crate::limits::StorageLimits;
use crate::replication::{Displacement, Replica};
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

    /// What every member can hold.
    pub(super) fn common_limits(&self) -> StorageLimits {
        self.replica().map_or(self.limits, |replica| replica.membership.common_limits())
    }
}
