//! The tower layer that counts and times calls, and logs the administrative ones.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use bloomsmith_proto::CAUSE_KEY;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use tokio::time::Instant;
use tonic::body::Body;
use tonic::{Code, Status};
use tonic_types::StatusExt;
use tower::Service;

use super::methods::Target;
use crate::contract::ErrorReason;
use crate::metrics::Metrics;
use crate::security::Role;
use crate::service::AuditEntry;

#[derive(Clone)]
pub(super) struct WithMetrics<S> {
    pub(super) metrics: Arc<Metrics>,
    /// The caller's.
    pub(super) address: SocketAddr,
    pub(super) inner: S,
}

/// Counted when dropped, so a call that its client abandons counts too.
struct ObservedCall {
    metrics: Arc<Metrics>,
    method: &'static str,
    began: Instant,
    code: Code,
    /// It has a label of its own, since a cap that holds is no failure of the server.
    is_over_cap: bool,
    audit: Option<Arc<AuditEntry>>,
}

impl ObservedCall {
    fn note_status(&mut self, headers: Option<&HeaderMap>) {
        if let Some(status) = headers.and_then(|headers| headers.get("grpc-status")) {
            self.code = Code::from_bytes(status.as_bytes());
            let may_be_cap = matches!(self.code, Code::ResourceExhausted | Code::Unavailable);
            self.is_over_cap = may_be_cap && headers.is_some_and(says_over_cap);
        }
    }
}

fn says_over_cap(headers: &HeaderMap) -> bool {
    let info = Status::from_header_map(headers).and_then(|status| status.get_details_error_info());
    info.is_some_and(|info| {
        info.metadata.get(CAUSE_KEY).unwrap_or(&info.reason) == ErrorReason::OverCap.as_str_name()
    })
}

impl Drop for ObservedCall {
    fn drop(&mut self) {
        let code = match self.code {
            Code::Ok => Cow::from("Ok"),
            _ if self.is_over_cap => "OverCap".into(),
            code => format!("{code:?}").into(),
        };
        self.metrics.note_call(self.method, &code, self.began.elapsed());
        if let Some(audit) = &self.audit {
            audit.log(&code);
        }
    }
}

impl<S> Service<Request<Body>> for WithMetrics<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let Target::Contract(method) = Target::of(request.uri().path()) else {
            return self.inner.call(request).boxed();
        };
        let is_administrative = method.least_role == Role::Admin;
        let audit = is_administrative.then(|| Arc::new(AuditEntry::new(method.name, self.address)));
        if let Some(audit) = &audit {
            request.extensions_mut().insert(Arc::clone(audit));
        }
        let metrics = Arc::clone(&self.metrics);
        let mut call = ObservedCall {
            metrics,
            method: method.name,
            began: Instant::now(),
            code: Code::Cancelled,
            is_over_cap: false,
            audit,
        };
        let response = self.inner.call(request);
        Box::pin(async move {
            let response = response.await?;
            call.note_status(Some(response.headers()));
            // A refusal has no body, and wrapping would hide that.
            if response.headers().contains_key("grpc-status") {
                return Ok(response);
            }
            Ok(response.map(|body| {
                Body::new(body.map_frame(move |frame| {
                    call.note_status(frame.trailers_ref());
                    frame
                }))
            }))
        })
    }
}
