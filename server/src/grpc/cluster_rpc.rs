//! `ClusterService`: each call's messages, translated to and from the service.

use std::sync::Arc;

use bloomsmith_proto as pb;
use bloomsmith_proto::cluster_service_server::ClusterService;
use tonic::{Request, Response, Status};

use super::auth::{audit_of, caller_of};
use crate::replication::{ReplicaReport, ReplicaState};
use crate::service::{ClusterStatus, Service};

pub(super) struct ClusterRpc(pub(super) Arc<Service>);

#[tonic::async_trait]
impl ClusterService for ClusterRpc {
    async fn get_status(
        &self,
        request: Request<pb::GetStatusRequest>,
    ) -> Result<Response<pb::GetStatusResponse>, Status> {
        let status = self.0.cluster.status(&caller_of(&request)?)?;
        Ok(Response::new(status_response(status)))
    }

    async fn remove_replicas(
        &self,
        request: Request<pb::RemoveReplicasRequest>,
    ) -> Result<Response<pb::RemoveReplicasResponse>, Status> {
        let caller = caller_of(&request)?;
        audit_of(&request)?.note_replicas(&request.get_ref().addresses);
        let addresses =
            self.0.cluster.remove_replicas(&caller, &request.get_ref().addresses).await?;
        Ok(Response::new(pb::RemoveReplicasResponse { addresses }))
    }

    async fn recover(
        &self,
        request: Request<pb::RecoverRequest>,
    ) -> Result<Response<pb::RecoverResponse>, Status> {
        let accept_loss = request.get_ref().accept_loss;
        audit_of(&request)?.note_options(&[("accept_loss", accept_loss)]);
        let caller = caller_of(&request)?;
        let consequences = self.0.cluster.recover(&caller, accept_loss).await?;
        Ok(Response::new(pb::RecoverResponse { consequences }))
    }

    async fn note_backup(
        &self,
        request: Request<pb::NoteBackupRequest>,
    ) -> Result<Response<pb::NoteBackupResponse>, Status> {
        self.0.cluster.note_backup(&caller_of(&request)?)?;
        Ok(Response::new(pb::NoteBackupResponse {}))
    }
}

fn status_response(status: ClusterStatus) -> pb::GetStatusResponse {
    pb::GetStatusResponse {
        cluster_id: status.cluster_id.map(|id| id.to_string()).unwrap_or_default(),
        ready: status.is_ready,
        replicas: status.replicas.into_iter().map(replica_status).collect(),
        changing: status.is_changing,
        filter_count: status.filter_count as u64,
        memory_bytes: status.memory_bytes,
        memory_reserved_bytes: status.memory_reserved_bytes,
        memory_limit_bytes: status.memory_limit_bytes,
        shard_count: status.shard_count.into(),
    }
}

fn replica_status((shard, report): (Option<u16>, ReplicaReport)) -> pb::ReplicaStatus {
    let state = match report.state {
        ReplicaState::Ready => pb::ReplicaState::Ready,
        ReplicaState::Degraded => pb::ReplicaState::Degraded,
        ReplicaState::Joining => pb::ReplicaState::Joining,
        ReplicaState::Leaving => pb::ReplicaState::Leaving,
        ReplicaState::Outside => pb::ReplicaState::Outside,
        ReplicaState::Unreachable => pb::ReplicaState::Unreachable,
    };
    let vitals = report.vitals.as_ref();
    pb::ReplicaStatus {
        shard: shard.map(Into::into),
        address: report.address,
        id: report.id.map(|id| format!("{id:016x}")).unwrap_or_default(),
        state: state.into(),
        called: report.is_me,
        leader: report.is_leader,
        lag: report.lag.try_into().ok(),
        clock_skew_millis: report.skew_millis,
        problem: report.problem.unwrap_or_default(),
        version: vitals.map(|it| it.release.clone()).unwrap_or_default(),
        memory_bytes: vitals.map(|it| it.memory_bytes),
        memory_reserved_bytes: vitals.map(|it| it.memory_reserved_bytes),
        memory_limit_bytes: vitals.map(|it| it.memory_limit_bytes),
        disk_free_bytes: vitals.and_then(|it| it.disk_free_bytes),
        warnings: vitals.map(|it| it.warnings.clone()).unwrap_or_default(),
    }
}
