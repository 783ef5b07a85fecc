//! Opening one HTTP/2 connection.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_util::io::InspectReader;
use tonic::codegen::StdError;
use tonic::transport::{Channel, Endpoint};

use super::address::Candidate;
use crate::retry::Policy;

/// What every stub is made from, so whatever each call must carry belongs in this type.
pub(crate) type Transport = Channel;

/// Long enough for two lost SYN packets.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Keeps an export flowing on a long link, and bounds what an unread one holds.
const STREAM_WINDOW: u32 = 8 << 20;
/// So large that unread exports do not hold up other calls.
const CONNECTION_WINDOW: u32 = 1 << 30;
const MAX_FRAME_BYTES: u32 = 1 << 20;

/// Counts the reads of a socket. Any byte shows that the server lives, while the answer to a ping
/// may wait behind megabytes of keys.
#[derive(Clone, Default)]
pub(super) struct Pulse(Arc<AtomicUsize>);

impl Pulse {
    pub fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

pub(super) async fn open(to: &Candidate, policy: Policy) -> Result<(Transport, Pulse), StdError> {
    let socket = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(to.socket))
        .await
        .map_err(|_| io::Error::from(io::ErrorKind::TimedOut))??;
    socket.set_nodelay(true)?;
    let pulse = Pulse::default();
    let reads = Arc::clone(&pulse.0);
    let socket = InspectReader::new(socket, move |_| _ = reads.fetch_add(1, Ordering::Relaxed));
    // tonic must not reconnect by itself: it could reach a replica whose health nobody has asked.
    let mut socket = Some(TokioIo::new(socket));
    let connector = tower::service_fn(move |_| ready(socket.take().ok_or("it was closed")));
    Ok((endpoint(to, policy)?.connect_with_connector(connector).await?, pulse))
}

/// It has the name that the client was given, whichever record is dialled.
fn endpoint(to: &Candidate, policy: Policy) -> Result<Endpoint, StdError> {
    Ok(Endpoint::from_shared(format!("http://{}", to.address))?
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(MAX_FRAME_BYTES)
        // Late replies to cancelled calls count as such errors, and must not end the others.
        .http2_max_local_error_reset_streams(None)
        .http2_keep_alive_interval(policy.timeout / 2)
        .keep_alive_timeout(policy.timeout))
}
