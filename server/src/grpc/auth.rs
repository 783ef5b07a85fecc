//! The tower layer that finds who is calling, from their token.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::StreamExt;
use futures_util::future::{Either, Ready, ready};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyStream, StreamBody};
use parking_lot::Mutex;
use tonic::Status;
use tonic::body::Body;
use tower::Service;

use super::methods::Target;
use crate::error::{Error, Result};
use crate::security::{Access, Role, Security, Tokens};
use crate::service::{AuditEntry, Caller, Token};

#[derive(Clone)]
pub(super) struct WithAuth<S> {
    pub(super) security: Arc<Security>,
    pub(super) inner: S,
}

/// Who made a call that has passed the layer.
pub(super) fn caller_of<T>(request: &tonic::Request<T>) -> Result<Caller, Status> {
    let caller = request.extensions().get().cloned();
    caller.ok_or_else(|| Status::internal("the call was not authenticated"))
}

/// The line that an administrative call will leave in the log.
pub(super) fn audit_of<T>(request: &tonic::Request<T>) -> Result<Arc<AuditEntry>, Status> {
    let audit = request.extensions().get().cloned();
    audit.ok_or_else(|| Status::internal("the call is not audited"))
}

impl<S: Service<Request<Body>, Response = Response<Body>>> Service<Request<Body>> for WithAuth<S> {
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<Response<Body>, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        match authenticate(&self.security, request) {
            Ok(request) => Either::Left(self.inner.call(request)),
            Err(error) => Either::Right(ready(Ok(Status::from(error).into_http()))),
        }
    }
}

fn authenticate(security: &Arc<Security>, mut request: Request<Body>) -> Result<Request<Body>> {
    // Taken out, so that nothing further in can log it or send it on.
    let authorization = request.headers_mut().remove(AUTHORIZATION);
    let Some(least_role) = Target::of(request.uri().path()).least_role() else {
        return Ok(request);
    };
    let needs_token =
        security.guards_clients() || (least_role == Role::Replica && security.guards_replicas());
    let audit = request.extensions().get::<Arc<AuditEntry>>().cloned();
    if !needs_token {
        request.extensions_mut().insert(Caller::new(None, audit));
        return Ok(request);
    }
    let tokens = Arc::clone(&security.tokens());
    let caller = Caller::new(Some(access_of(&tokens, authorization.as_ref())?), audit);
    caller.check_role(least_role)?;
    let security = Arc::clone(security);
    let caller =
        caller.with_token(ShownToken { security, authorization, checked_against: tokens.into() });
    request.extensions_mut().insert(caller.clone());

    // A stream can last for days, so a change to its token holds from its next message.
    let check_again = move |frame| {
        caller.check_token_again(least_role)?;
        frame
    };
    Ok(request.map(|body| Body::new(StreamBody::new(BodyStream::new(body).map(check_again)))))
}

struct ShownToken {
    security: Arc<Security>,
    authorization: Option<HeaderValue>,
    checked_against: Mutex<Arc<Tokens>>,
}

impl Token for ShownToken {
    fn changed_access(&self) -> Result<Option<Access>> {
        let mut checked_against = self.checked_against.lock();
        let tokens = self.security.tokens();
        if Arc::ptr_eq(&tokens, &checked_against) {
            return Ok(None);
        }
        let access = access_of(&tokens, self.authorization.as_ref())?;
        *checked_against = Arc::clone(&tokens);
        Ok(Some(access))
    }
}

fn access_of(tokens: &Tokens, authorization: Option<&HeaderValue>) -> Result<Access> {
    let missing = "this server needs a token, as `authorization: Bearer TOKEN`";
    let authorization = authorization.ok_or(Error::Unauthenticated(missing))?;
    let unknown = "the token is not one that this server knows";
    tokens.access(authorization.as_bytes()).ok_or(Error::Unauthenticated(unknown))
}
