//! A client on the generated stubs, which writes every call into the history.

mod copies;
mod keys;
mod lifecycle;
mod policies;
mod searches;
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
use tonic::{Response, Status};
use tonic_types::StatusExt;

pub use self::transfers::Merging;
use crate::cluster::Cluster;
use crate::history::{Disk, Span, UNKNOWN_DISK};
use crate::machine::{Detours, dial};
use crate::seed::{millis, now, one_in};

/// Clients reach every machine, so a call that takes longer than this hangs.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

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
            dial(&endpoint.unwrap(), Detours::default())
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
        let machine = &self.cluster.machines[node];
        // It may lose its LOCAL keys between any two calls.
        machine.losses.set(machine.losses.get() + u32::from(machine.is_doomed.get()));
        (node, machine.losses.get())
    }

    /// The disk that a search or an export reads first. On shards any replica may serve those.
    fn disk_of_task(&self, node: usize) -> Disk {
        if self.cluster.is_sharded() { UNKNOWN_DISK } else { self.disk(node) }
    }

    pub async fn status(&self, node: usize) -> Result<pb::GetStatusResponse, Status> {
        self.operate(node).get_status(pb::GetStatusRequest {}).await.map(Response::into_inner)
    }

    pub async fn list_locally(&self, node: usize) -> Result<Vec<pb::FilterInfo>, Status> {
        let consistency = pb::Consistency::Local.into();
        let list = pb::ListFiltersRequest { consistency, page_size: 1000, ..Default::default() };
        Ok(self.stub(node).list_filters(list).await?.into_inner().filters)
    }

    /// The name, uid and digest of each filter, by this replica's own state.
    pub async fn digests(&self, node: usize) -> Result<BTreeSet<[String; 3]>, Status> {
        let consistency = pb::Consistency::Local.into();
        let filters = self.list_locally(node).await?;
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
        let begin = now();
        let cancels = self.may_cancel && one_in(25);
        let outcome = timeout(if cancels { millis(5..80) } else { CALL_TIMEOUT }, call).await;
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
            let is_tight = self.cluster.is_tight;
            match reason(status) {
                Some(FilterNotFound | FilterExists | UidMismatch | Protected) => {}
                Some(OverCap) => history.count("adds refused for a cap"),
                Some(NoMajority) => history.count("calls refused for want of a majority"),
                Some(NoWriter) => history.count("calls refused for want of a writer"),
                Some(Interrupted) => history.count("calls interrupted"),
                Some(PeerFailed) => history.count("pulls that broke"),
                Some(MergeTooFull) => history.count("merges refused as too full"),
                Some(Busy) if self.cluster.is_sharded() => {
                    history.count("calls refused for an unfinished change")
                }
                Some(MemoryExhausted) if is_tight => history.count("calls refused for memory"),
                Some(TooManyFilters) if is_tight => {
                    history.count("creates refused for their number")
                }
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

fn reason(status: &Status) -> Option<ErrorReason> {
    ErrorReason::from_str_name(&status.get_details_error_info()?.reason)
}

/// Whether the contract says that the call changed nothing.
fn is_refusal(status: &Status) -> bool {
    use ErrorReason::*;
    let uncertain = [StorageFailed, NoMajority, Interrupted, DeadlineExceeded, Transport];
    reason(status).is_some_and(|reason| !uncertain.contains(&reason))
}
