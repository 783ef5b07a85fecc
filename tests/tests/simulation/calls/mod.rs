//! A client on the generated stubs, which writes every call into the history.

mod keys;
mod lifecycle;
mod transfers;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use bloomsmith_proto::cluster_service_client::ClusterServiceClient;
use bloomsmith_proto::filter_service_client::FilterServiceClient;
use bloomsmith_proto::{self as pb, ErrorReason};
use futures_util::future::try_join_all;
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Response, Status};
use tonic_types::StatusExt;

use crate::cluster::Cluster;
use crate::history::{Disk, Span};
use crate::machine::{Firewall, dial};
use crate::seed::{millis, now, one_in};

/// Clients reach every machine, so a call that takes longer than this hangs.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Client {
    pub cluster: Rc<Cluster>,
    channels: Rc<[Channel]>,
    may_cancel: bool,
}

impl Client {
    pub fn new(cluster: Rc<Cluster>) -> Self {
        let channels = cluster.machines.iter().map(|machine| {
            let endpoint = Endpoint::from_shared(format!("http://{}", machine.address()));
            dial(&endpoint.unwrap(), Firewall::default())
        });
        Self { channels: channels.collect(), cluster, may_cancel: false }
    }

    /// One that now and then walks away from a call.
    pub fn impatient(&self) -> Self {
        Self { may_cancel: true, ..self.clone() }
    }

    fn stub(&self, node: usize) -> FilterServiceClient<Channel> {
        FilterServiceClient::new(self.channels[node].clone())
    }

    pub fn operate(&self, node: usize) -> ClusterServiceClient<Channel> {
        ClusterServiceClient::new(self.channels[node].clone())
    }

    pub fn disk(&self, node: usize) -> Disk {
        (node, self.cluster.machines[node].losses.get())
    }

    pub async fn status(&self, node: usize) -> Result<pb::GetStatusResponse, Status> {
        self.operate(node).get_status(pb::GetStatusRequest {}).await.map(Response::into_inner)
    }

    /// The name, uid and digest of each filter, by this replica's own state.
    pub async fn digests(&self, node: usize) -> Result<BTreeSet<[String; 3]>, Status> {
        let consistency = pb::Consistency::Local.into();
        let list = pb::ListFiltersRequest { consistency, ..Default::default() };
        let filters = self.stub(node).list_filters(list).await?.into_inner().filters;
        let digests = filters.into_iter().map(async |pb::FilterInfo { name, .. }| {
            let request = pb::GetFilterRequest { name, with_digest: true, consistency };
            let filter = self.stub(node).get_filter(request).await?.into_inner().filter.unwrap();
            Ok([filter.name, filter.uid, format!("{:x}", filter.digest)])
        });
        try_join_all(digests).await.map(BTreeSet::from_iter)
    }

    /// Runs `call`, and notes one that hangs or that fails in a way that no fault explains.
    async fn attempt<T>(
        &self,
        what: &str,
        call: impl Future<Output = Result<T, Status>>,
    ) -> (Span, Result<T, Status>) {
        let (begin, cancels) = (now(), self.may_cancel && one_in(25));
        let outcome = timeout(if cancels { millis(5..80) } else { PATIENCE }, call).await;
        let mut history = self.cluster.history();
        let outcome = outcome.unwrap_or_else(|_| {
            match cancels {
                true => history.count("calls cancelled"),
                false => history.violations.push(format!("{what}, begun at {begin:?}, hangs")),
            }
            Err(Status::cancelled(""))
        });
        let mut end = now();
        if let Err(status) = &outcome {
            tracing::debug!("{what}, begun at {begin:?}, failed: {}", status.message());
            use ErrorReason::*;
            let info = status.get_details_error_info();
            match info.and_then(|info| ErrorReason::from_str_name(&info.reason)) {
                Some(FilterNotFound | FilterExists | UidMismatch) => {}
                Some(NoMajority) => history.count("calls refused for want of a majority"),
                None | Some(NotReady | ShuttingDown | StorageFailed | Transport) => {}
                Some(_) => history.violations.push(format!("{what} failed with {status}")),
            }
            if !is_refusal(status) {
                end = Duration::MAX;
            }
        }
        (Span { begin, end }, outcome)
    }
}

/// Whether the call certainly changed nothing.
fn is_refusal(status: &Status) -> bool {
    [Code::NotFound, Code::AlreadyExists, Code::FailedPrecondition].contains(&status.code())
}
