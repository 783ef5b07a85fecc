//! One connection to one replica, and what a failed call means for it.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bloomsmith_proto::cluster_service_client::ClusterServiceClient;
use bloomsmith_proto::filter_service_client::FilterServiceClient;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use super::address::Candidate;
use super::proxy;
use super::transport::Transport;
use crate::error::lacks_shard;
use crate::{Error, ErrorKind};

/// Another server may reach a shard that this one lacks. But most likely none does, and every call
/// for that shard would then cost a connection.
const MIN_STAY_WITHOUT_A_SHARD: Duration = Duration::from_secs(1);

pub(crate) type Stub = FilterServiceClient<Transport>;
pub(crate) type ClusterStub = ClusterServiceClient<Transport>;

/// A [`RouteState`] with the task that monitors it. Both end with the last clone.
#[derive(Clone)]
pub(crate) struct Route {
    pub(super) state: Arc<RouteState>,
    pub(super) _monitor: Arc<JoinSet<()>>,
}

impl Deref for Route {
    type Target = RouteState;

    fn deref(&self) -> &RouteState {
        &self.state
    }
}

/// What the calls on a route and its monitor share. The monitor holds only this, since a whole
/// route would keep its own task alive.
pub(crate) struct RouteState {
    pub replica: Candidate,
    /// An HTTP proxy is in between.
    pub is_proxied: bool,
    pub(super) transport: Transport,
    opened: Instant,
    /// New calls go elsewhere.
    retired: CancellationToken,
    /// So do unanswered ones, since a better replica has been found. Implies `retired`.
    abandoned: CancellationToken,
    /// The calls that would move. While there are none, the replica is left in peace.
    waiting: AtomicUsize,
    began_waiting: Notify,
}

/// A try that failed.
pub(crate) struct Failure {
    pub error: Error,
    /// Another try, here or elsewhere, may succeed.
    pub is_transient: bool,
    /// Nothing was changed, and keys of other shards would be served.
    pub lacks_shard: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { is_transient: error.kind() == ErrorKind::Unavailable, lacks_shard: false, error }
    }
}

impl RouteState {
    pub(super) fn new(replica: Candidate, transport: Transport, is_proxied: bool) -> Self {
        let abandoned = CancellationToken::new();
        let retired = abandoned.child_token();
        let waiting = AtomicUsize::new(0);
        let began_waiting = Notify::new();
        let opened = Instant::now();
        Self { replica, is_proxied, transport, opened, retired, abandoned, waiting, began_waiting }
    }

    /// Waits for the replica. If `may_move`, this fails as soon as the route is abandoned; a call
    /// on its last try stays, so that a false alarm never becomes an error.
    pub async fn attempt<T>(
        &self,
        answer: impl Future<Output = Result<T, Status>>,
        may_move: bool,
    ) -> Result<T, Failure> {
        let abandoned = async {
            let _waiting = Waiting::on(self);
            self.abandoned.cancelled().await;
        };
        tokio::select! {
            biased;
            result = answer => result.map_err(|status| self.failure(&status)),
            () = abandoned, if may_move => {
                let message = format!("{} is silent or not ready", self.replica);
                Err(Error::new(ErrorKind::Unavailable, message).into())
            }
        }
    }

    /// Judges a status, and retires the route if the replica is to blame.
    pub fn failure(&self, status: &Status) -> Failure {
        let mut error = Error::from_status(&self.replica, status);
        // Every error of the server has details, and no limit makes a call unknown.
        if self.is_proxied && status.details().is_empty() && status.code() != Code::Unimplemented {
            error = error.with_hint(proxy::LIKELY_CAUSE);
        }
        let mut failure = Failure::from(error);
        let kind = failure.error.kind();
        failure.is_transient |= kind == ErrorKind::StorageFailed && self.replica.has_others;
        // A stream keeps the token that it began with, which may since have been rotated out.
        failure.is_transient |=
            kind == ErrorKind::Unauthenticated && self.transport.has_new_token();
        failure.lacks_shard = lacks_shard(status);
        let stays = failure.lacks_shard && self.opened.elapsed() < MIN_STAY_WITHOUT_A_SHARD;
        if (failure.is_transient || kind == ErrorKind::Timeout) && !stays {
            self.retire();
        }
        failure
    }

    pub fn is_retired(&self) -> bool {
        self.retired.is_cancelled()
    }

    pub async fn retired(&self) {
        self.retired.cancelled().await;
    }

    pub(super) fn retire(&self) {
        self.retired.cancel();
    }

    pub(super) fn abandon(&self) {
        self.abandoned.cancel();
        debug_assert!(self.is_retired());
    }

    pub(super) fn is_waited_for(&self) -> bool {
        self.waiting.load(Ordering::Relaxed) > 0
    }

    /// Ends when a call waits for the replica, or has done so since this last ended.
    pub(super) async fn wait_for_call(&self) {
        if !self.is_waited_for() {
            self.began_waiting.notified().await;
        }
    }
}

/// Counts a call as waiting, until it is dropped.
struct Waiting<'a>(&'a AtomicUsize);

impl<'a> Waiting<'a> {
    fn on(state: &'a RouteState) -> Self {
        state.waiting.fetch_add(1, Ordering::Relaxed);
        state.began_waiting.notify_one();
        Self(&state.waiting)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// What a call needs of its route.
pub(crate) trait FromRoute {
    fn from_route(route: &Route) -> Self;
}

impl FromRoute for Stub {
    fn from_route(route: &Route) -> Self {
        Self::new(route.transport.clone())
    }
}

impl FromRoute for ClusterStub {
    fn from_route(route: &Route) -> Self {
        Self::new(route.transport.clone())
    }
}

impl FromRoute for Route {
    fn from_route(route: &Route) -> Self {
        route.clone()
    }
}
