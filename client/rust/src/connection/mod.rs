//! The way to a server. Every call gets its stub here.
//!
//! A [`Connection`] lasts as long as its client. At any time it leads to one replica, over a
//! [`Route`], and it dials another when that one fails.
//!
//! Each file uses only those after it: `router` picks the route, `monitor` watches one, `dial`
//! searches the replicas, `probe` asks one for its health, `route` judges failed calls,
//! `transport` opens the connection, `connector` its socket, and `proxy` knows the habits of proxies.

mod access;
mod address;
mod connector;
mod dial;
mod monitor;
mod probe;
pub(crate) mod proxy;
mod route;
mod router;
mod transport;

use std::sync::Arc;

use tokio::time::Instant;
use tonic::{Response, Status};

pub(crate) use access::Access;
pub(crate) use address::Addresses;
pub use connector::Connector;
pub(crate) use route::{ClusterStub, Failure, FromRoute, Route, Stub};

use crate::retry::{RetryPolicy, backoff};
use crate::{Consistency, Error, Result};
use dial::Dialer;
use router::Router;

#[derive(Clone)]
pub(crate) struct Connection {
    router: Arc<Router>,
    pub policy: RetryPolicy,
    /// The level at which its replica should be healthy.
    pub consistency: Consistency,
}

impl Connection {
    /// Dials nothing until a route is asked for.
    pub fn new(
        addresses: Addresses,
        access: Arc<Access>,
        policy: RetryPolicy,
        consistency: Consistency,
    ) -> Self {
        let router = Router::new(Dialer { addresses, access, policy, consistency });
        Self { router, policy, consistency }
    }

    /// Another way to the same servers, with a socket of its own.
    pub fn sibling(&self) -> Self {
        let access = Arc::clone(&self.router.dialer.access);
        Self::new(self.addresses().clone(), access, self.policy, self.consistency)
    }

    pub fn addresses(&self) -> &Addresses {
        &self.router.dialer.addresses
    }

    pub fn access(&self) -> &Access {
        &self.router.dialer.access
    }

    /// The route for a new call. If there is none, the replicas are tried once.
    pub async fn route(&self) -> Result<Route> {
        self.router.route().await
    }

    /// The error of a call that ran out of time, with that of its last failed try. Later calls go
    /// elsewhere.
    pub fn time_out(&self, last_error: Option<Error>) -> Error {
        if let Some(route) = self.router.live_route() {
            route.retire();
        }
        let timeout = Error::timeout(self.addresses(), self.policy.timeout);
        match last_error {
            Some(cause) => timeout.with_hint(&format!("Before that, {cause}")),
            None => timeout,
        }
    }

    /// Makes a short call that is safe to repeat, within the timeout.
    pub async fn call<S: FromRoute, R: Clone, T, F>(
        &self,
        request: &R,
        rpc: impl FnMut(S, R) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut last_error = None;
        tokio::select! {
            biased;
            result = self.call_with_retries(request, None, &mut last_error, rpc) => result,
            () = self.policy.expiry() => Err(self.time_out(last_error)),
        }
    }

    /// Makes a call that is safe to repeat and is usually short, but that grows with the filter. A
    /// try goes on for as long as the server answers pings. None begins after the timeout.
    pub async fn patient_call<S: FromRoute, R: Clone, T, F>(
        &self,
        request: &R,
        rpc: impl FnMut(S, R) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let last_try_before = Some(Instant::now() + self.policy.timeout);
        self.call_with_retries(request, last_try_before, &mut None, rpc).await
    }

    /// Makes a call that is safe to repeat, for as long as the server answers pings.
    pub async fn long_call<S: FromRoute, R: Clone, T, F>(
        &self,
        request: &R,
        rpc: impl FnMut(S, R) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        self.call_with_retries(request, None, &mut None, rpc).await
    }

    /// Keeps the error of each try that it repeats in `last_error`, for a caller who stops waiting.
    async fn call_with_retries<S: FromRoute, R: Clone, T, F>(
        &self,
        request: &R,
        last_try_before: Option<Instant>,
        last_error: &mut Option<Error>,
        mut rpc: impl FnMut(S, R) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut failures = 0;
        let mut is_uncertain = false;
        loop {
            let has_retries = self.policy.has_retries(failures);
            let attempt = match self.route().await {
                Ok(route) => {
                    route.attempt(rpc(S::from_route(&route), request.clone()), has_retries).await
                }
                Err(error) => Err(error.into()),
            };
            // One try that may have been applied makes the whole call uncertain.
            is_uncertain |= attempt.as_ref().is_err_and(|failure| failure.error.is_uncertain());
            let has_time = last_try_before.is_none_or(|limit| Instant::now() < limit);
            match attempt {
                Ok(response) => return Ok(response.into_inner()),
                Err(failure) if failure.is_transient && has_retries && has_time => {
                    failures += 1;
                    *last_error = Some(failure.error);
                }
                Err(failure) => return Err(failure.error.with_uncertainty(is_uncertain)),
            }
            tokio::time::sleep(backoff(failures)).await;
        }
    }

    /// A route for a call that cannot be repeated. Only the dialling is retried.
    pub async fn route_with_retries(&self) -> Result<Route> {
        // A call that sends nothing, and answers with the route that it was given.
        let give_route = |route: Route, ()| std::future::ready(Ok(Response::new(route)));
        self.long_call(&(), give_route).await
    }
}
