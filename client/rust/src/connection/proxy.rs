//! What differs when an HTTP proxy is between the client and the server.

use std::time::Duration;

use tonic::body::Body;
use tonic::codegen::http::header::{CONTENT_TYPE, DATE};
use tonic::codegen::http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};

/// Below nginx's default limit on the body of a request, which is 1 MiB for a whole stream.
pub(crate) const MAX_STREAM_BYTES: usize = 1000 << 10;

/// Below Envoy's default timeout of a route, which is 15 s.
pub(crate) const MAX_STREAM_AGE: Duration = Duration::from_secs(10);

/// Added to an error that did not come from the server.
pub(super) const LIKELY_CAUSE: &str = "A proxy is in between. If the server is up, the likely \
    cause is the proxy's limit on a request's size or time: in nginx client_max_body_size or \
    grpc_read_timeout, and in Envoy the route's timeout";

/// Added to HTTP's 404.
const WRONG_ADDRESS: &str = "This address does not serve the API: it may be the server's admin \
    port, or a proxy with no route to the server";

/// The SDK retries by itself, and must know of every try to say whether a call is in doubt.
pub(super) fn forbid_retries(headers: &mut HeaderMap) {
    headers.insert(HeaderName::from_static("x-envoy-max-retries"), HeaderValue::from_static("0"));
}

/// The server sends no date, and HTTP obliges a proxy to add one.
pub(super) fn has_passed_a_proxy(headers: &MetadataMap) -> bool {
    headers.contains_key(DATE.as_str())
}

/// Replaces a proxy's own page by a gRPC status. tonic would read the page as a message.
pub(super) fn page_to_status(response: Response<Body>) -> Response<Body> {
    let headers = response.headers();
    let content_type = headers.get(CONTENT_TYPE).map(|value| value.as_bytes());
    let is_grpc = content_type.is_some_and(|it| it.starts_with(b"application/grpc"));
    if headers.contains_key(Status::GRPC_STATUS) || (is_grpc && response.status() == StatusCode::OK)
    {
        return response;
    }
    let mut message = format!("HTTP status {}, and no gRPC reply", response.status());
    if response.status() == StatusCode::NOT_FOUND {
        message += &format!(". {WRONG_ADDRESS}");
    }
    Status::new(code_of(response.status()), message).into_http()
}

/// As gRPC specifies.
fn code_of(status: StatusCode) -> Code {
    match status.as_u16() {
        400 => Code::Internal,
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::Unimplemented,
        429 | 502 | 503 | 504 => Code::Unavailable,
        _ => Code::Unknown,
    }
}
