//! A server at an address that a cluster takes for one of its own. That cluster's clients would get
//! "absent" from it for their keys, so it takes no calls for as long as the cluster greets it.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bloomsmith_proto::replica::replica_service_server::SERVICE_NAME;
use http::{Request, Response};
use tokio::time::Instant;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;

use crate::error::{Error, Quoted, Result};

/// On a greeting from a replica that reaches a majority: the address of its own that it dialled.
pub(crate) const EXPECTED_AT_HEADER: &str = "bloomsmith-expected-at";

/// Longer than the time between two greetings.
const MEMORY: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub(crate) struct Displacement(Arc<ArcSwapOption<(Instant, String)>>);

impl Displacement {
    pub(crate) fn note(&self, address: &str) {
        let was_free = self.check().is_ok();
        self.0.store(Some(Arc::new((Instant::now(), address.into()))));
        if was_free && let Err(error) = self.check() {
            tracing::error!("from now on {error}");
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.0.load().as_deref() {
            Some((at, address)) if at.elapsed() < MEMORY => Err(Error::Outside(format!(
                "another cluster has a replica at {}; start this server with that cluster's \
                 --replicas on its own or an empty data directory, or move it to another address",
                Quoted::new(address)
            ))),
            _ => Ok(()),
        }
    }
}

/// All that a single server has of `ReplicaService`.
impl tower::Service<Request<Body>> for Displacement {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        if let Some(Ok(address)) = request.headers().get(EXPECTED_AT_HEADER).map(|it| it.to_str()) {
            self.note(address);
        }
        ready(Ok(Status::failed_precondition("it was started without --replicas").into_http()))
    }
}

impl NamedService for Displacement {
    const NAME: &'static str = SERVICE_NAME;
}
