//! The tower layer that counts and times calls.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use tonic::Code;
use tonic::body::Body;
use tower::{Layer, Service};

use super::methods::Method;
use crate::metrics::Metrics;

#[derive(Clone)]
pub(super) struct Observe(pub(super) Arc<Metrics>);

#[derive(Clone)]
pub(super) struct Observed<S> {
    metrics: Arc<Metrics>,
    inner: S,
}

/// Counted when dropped, so a call that its client abandons counts too.
struct Call {
    metrics: Arc<Metrics>,
    method: &'static str,
    start: Instant,
    code: Code,
}

impl Call {
    fn note(&mut self, headers: Option<&HeaderMap>) {
        if let Some(status) = headers.and_then(|headers| headers.get("grpc-status")) {
            self.code = Code::from_bytes(status.as_bytes());
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.metrics.call_ended(self.method, self.code, self.start.elapsed());
    }
}

impl<S> Layer<S> for Observe {
    type Service = Observed<S>;

    fn layer(&self, inner: S) -> Observed<S> {
        Observed { metrics: Arc::clone(&self.0), inner }
    }
}

impl<S> Service<Request<Body>> for Observed<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Some(method) = Method::of(request.uri().path()).name else {
            return self.inner.call(request).boxed();
        };
        let metrics = Arc::clone(&self.metrics);
        let mut call = Call { metrics, method, start: Instant::now(), code: Code::Cancelled };
        let response = self.inner.call(request);
        Box::pin(async move {
            let response = response.await?;
            call.note(Some(response.headers()));
            // A refusal has no body, and wrapping would hide that from hyper.
            if response.headers().contains_key("grpc-status") {
                return Ok(response);
            }
            Ok(response.map(|body| {
                Body::new(body.map_frame(move |frame| {
                    call.note(frame.trailers_ref());
                    frame
                }))
            }))
        })
    }
}
