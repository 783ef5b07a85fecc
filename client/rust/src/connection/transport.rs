//! Opening one HTTP/2 connection.

use std::error::Error as StdError;
use std::future::ready;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::MapOk;
use hyper_util::rt::TokioIo;
use tokio_util::io::InspectReader;
use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderValue, Request, Response};
use tonic::transport::channel::ResponseFuture;
use tonic::transport::{Channel, Endpoint};
use tower::Service;

use super::access::Access;
use super::address::Candidate;
use super::connector::Socket;
use super::proxy;
use crate::retry::RetryPolicy;
use crate::tls_mistake::TlsMistake;
use crate::{Error, ErrorKind, Result, Token, tls};

/// Long enough for two lost SYN packets.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Keeps an export flowing on a long link, and bounds what an unread one holds.
const STREAM_WINDOW: u32 = 8 << 20;
/// So large that unread exports do not hold up other calls.
const CONNECTION_WINDOW: u32 = 1 << 30;
const MAX_FRAME_BYTES: u32 = 1 << 20;

/// How a server that speaks TLS begins its refusal of anything else.
const TLS_ALERT: [u8; 2] = [21, 3];
/// How nginx begins its refusal of HTTP/2, and of plaintext where it wants TLS.
const HTTP1_REPLY: &[u8] = b"HTTP/1.";

/// What every stub is made from, so whatever each call must carry belongs in this type.
#[derive(Clone)]
pub(crate) struct Transport {
    channel: Channel,
    /// With its value when the connection was opened.
    token: Option<(Token, HeaderValue)>,
}

impl Transport {
    pub(super) fn has_new_token(&self) -> bool {
        self.token.as_ref().is_some_and(|(token, first)| token.has_changed_from(first))
    }
}

impl Service<Request<Body>> for Transport {
    type Response = Response<Body>;
    type Error = tonic::transport::Error;
    type Future = MapOk<ResponseFuture, fn(Response<Body>) -> Response<Body>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.channel.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        if let Some((token, _)) = &self.token {
            request.headers_mut().insert(AUTHORIZATION, token.header());
        }
        proxy::forbid_retries(request.headers_mut());
        self.channel.call(request).map_ok(proxy::page_to_status)
    }
}

/// Counts the reads of a socket. Any byte shows that the server lives, while the answer to a ping
/// may wait behind megabytes of keys.
#[derive(Clone, Default)]
pub(super) struct ReadCounter {
    reads: Arc<AtomicUsize>,
    wrong_protocol: Arc<OnceLock<WrongProtocol>>,
}

/// What a server's first bytes show it to speak, in place of HTTP/2.
enum WrongProtocol {
    Tls,
    Http1,
}

impl ReadCounter {
    pub fn count(&self) -> usize {
        self.reads.load(Ordering::Relaxed)
    }

    /// Replaces HTTP/2's complaint about a strange frame by its cause.
    pub fn explain(&self, to: &Candidate, error: Error) -> Error {
        match self.wrong_protocol.get() {
            Some(WrongProtocol::Tls) => tls::failure(TlsMistake::CallerHasNoTls.of_server(to)),
            Some(WrongProtocol::Http1) => {
                let message = format!(
                    "{to} does not speak HTTP/2 in plaintext: turn http2 on in the proxy, or if \
                     it wants TLS, turn that on here, as with --tls or --tls-ca"
                );
                Error::new(ErrorKind::Unavailable, message)
            }
            None => error,
        }
    }

    fn note(&self, bytes: &[u8]) {
        if self.reads.fetch_add(1, Ordering::Relaxed) > 0 {
            return;
        }
        if bytes.starts_with(&TLS_ALERT) {
            self.wrong_protocol.get_or_init(|| WrongProtocol::Tls);
        } else if bytes.starts_with(HTTP1_REPLY) {
            self.wrong_protocol.get_or_init(|| WrongProtocol::Http1);
        }
    }
}

pub(super) async fn open(
    to: &Candidate,
    access: &Access,
    policy: RetryPolicy,
    read_counter: &ReadCounter,
) -> Result<Transport> {
    let token = access.token.as_ref().map(|token| (token.clone(), token.header()));
    if token.is_some() {
        access.check_fit_for_tokens(to)?;
    }
    let endpoint = endpoint(to, access, policy).map_err(|error| {
        let cause = error.source().unwrap_or(&error);
        tls::failure(format!("cannot set up TLS for {to}: {cause}"))
    })?;
    let socket = connect(to, access).await.map_err(|error| Error::transport(to, &error))?;
    let reads = read_counter.clone();
    let socket = InspectReader::new(socket, move |bytes| reads.note(bytes));
    // tonic must not reconnect by itself: it could reach a replica whose health nobody has asked.
    let mut socket = Some(TokioIo::new(socket));
    let connector = tower::service_fn(move |_| ready(socket.take().ok_or("it was closed")));
    let connected = endpoint.connect_with_connector(connector).await;
    let channel = connected.map_err(|error| explain_handshake(to, &error))?;
    Ok(Transport { channel, token })
}

fn explain_handshake(to: &Candidate, error: &tonic::transport::Error) -> Error {
    match TlsMistake::behind(error) {
        Some(mistake) => tls::failure(mistake.of_server(to)),
        None => Error::transport(to, error),
    }
}

async fn connect(to: &Candidate, access: &Access) -> io::Result<Box<dyn Socket>> {
    tokio::time::timeout(CONNECT_TIMEOUT, access.connector.connect(to.socket)).await?
}

/// It has the name that the client was given, whichever record is dialled.
fn endpoint(
    to: &Candidate,
    access: &Access,
    policy: RetryPolicy,
) -> Result<Endpoint, tonic::transport::Error> {
    let endpoint = match &access.tls {
        Some(tls) => {
            Endpoint::from_shared(format!("https://{}", to.address))?.tls_config(tls.config())?
        }
        None => Endpoint::from_shared(format!("http://{}", to.address))?,
    };
    Ok(endpoint
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(MAX_FRAME_BYTES)
        // Late replies to cancelled calls count as such errors, and must not end the others.
        .http2_max_local_error_reset_streams(None)
        .http2_keep_alive_interval(policy.timeout / 2)
        .keep_alive_timeout(policy.timeout))
}
