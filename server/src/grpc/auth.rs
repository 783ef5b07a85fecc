//! The tower layer that checks tokens.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::{Either, Ready, ready};
use futures_util::{StreamExt, future};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyStream, StreamBody};
use tonic::Status;
use tonic::body::Body;
use tower::{Layer, Service};

use super::methods::Method;
use crate::error::{Error, Result};
use crate::security::{Role, Security, Tokens};

#[derive(Clone)]
pub(super) struct Auth(pub(super) Arc<Security>);

#[derive(Clone)]
pub(super) struct Authorized<S> {
    security: Arc<Security>,
    inner: S,
}

impl<S> Layer<S> for Auth {
    type Service = Authorized<S>;

    fn layer(&self, inner: S) -> Authorized<S> {
        Authorized { security: Arc::clone(&self.0), inner }
    }
}

impl<S: Service<Request<Body>, Response = Response<Body>>> Service<Request<Body>>
    for Authorized<S>
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<Response<Body>, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        match authorize(&self.security, request) {
            Ok(request) => Either::Left(self.inner.call(request)),
            Err(error) => Either::Right(ready(Ok(Status::from(error).into_http()))),
        }
    }
}

fn authorize(security: &Arc<Security>, mut request: Request<Body>) -> Result<Request<Body>> {
    // Taken out, so that nothing further in can log it or send it on.
    let shown = request.headers_mut().remove(AUTHORIZATION);
    let needed = match Method::of(request.uri().path()).needs {
        Some(Role::Replica) if security.guards_replicas() || security.guards_clients() => {
            Role::Replica
        }
        Some(role) if security.guards_clients() => role,
        _ => return Ok(request),
    };
    let mut checked_against = Arc::clone(&security.tokens());
    check(&checked_against, shown.as_ref(), needed)?;

    // A stream can last for days, so a token that is revoked ends it at its next message.
    let security = Arc::clone(security);
    let recheck = move |frame| {
        let tokens = security.tokens();
        if !Arc::ptr_eq(&tokens, &checked_against) {
            if let Err(error) = check(&tokens, shown.as_ref(), needed) {
                return future::ready(Err(Status::from(error)));
            }
            checked_against = Arc::clone(&tokens);
        }
        future::ready(frame)
    };
    Ok(request.map(|body| Body::new(StreamBody::new(BodyStream::new(body).then(recheck)))))
}

fn check(tokens: &Tokens, shown: Option<&HeaderValue>, needed: Role) -> Result<()> {
    let shown = shown.ok_or(Error::Unauthenticated(
        "this server needs a token, as `authorization: Bearer TOKEN`",
    ))?;
    match tokens.role(shown.as_bytes()) {
        None => Err(Error::Unauthenticated("the token is not one that this server knows")),
        Some(role) if role.allows(needed) => Ok(()),
        Some(role) => Err(Error::Forbidden { role, needed }),
    }
}
