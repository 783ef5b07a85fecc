//! Accepting connections, and passing their calls through the layers. tonic's own loop gives every
//! connection the same settings, and can neither count them nor close one.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tower::{Service, ServiceBuilder};

use super::auth::WithAuth;
use super::deadline::WithDeadline;
use super::http2::{Http2Connection, Windows};
use super::limits::{Connection, SharedLimits, WithLimits};
use super::observe::WithMetrics;
use crate::limits::{Limits, Pools};
use crate::metrics::Metrics;
use crate::rpc_status::explain_early_refusal;
use crate::security::Security;

/// Connections past the limit that are kept for a moment, to be told so, or to turn out to be
/// another replica's. The oldest makes way for a new one.
const MAX_EXCESS_CONNECTIONS: usize = 64;
const EXCESS_CONNECTION_LIFE: Duration = Duration::from_secs(2);

/// Connections from other replicas, which are outside the limit. Each keeps three.
const MAX_REPLICA_CONNECTIONS: usize = 64;

/// The most of the server's memory that one connection is granted.
const MAX_GRANTED_BYTES: usize = 128 << 20;

/// For TLS and HTTP/2's preface. Pings start only after those.
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);

/// Running out of open files makes every accept fail at once.
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Acceptor {
    routes: Routes,
    security: Arc<Security>,
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
    shared: Arc<SharedLimits>,
    client_connections: Arc<Semaphore>,
    replica_connections: Arc<Semaphore>,
    /// The bytes that clients may send ahead, beyond the least that each gets.
    buffer_bytes: Arc<Semaphore>,
}

impl Acceptor {
    pub(crate) fn new(
        routes: Routes,
        security: Arc<Security>,
        metrics: Arc<Metrics>,
        limits: Limits,
        pools: Arc<Pools>,
        stopping: CancellationToken,
    ) -> Self {
        Self {
            routes,
            security,
            metrics,
            stopping,
            shared: Arc::new(SharedLimits::new(limits, pools)),
            client_connections: Arc::new(Semaphore::new(
                limits.connections.min(Semaphore::MAX_PERMITS),
            )),
            replica_connections: Arc::new(Semaphore::new(MAX_REPLICA_CONNECTIONS)),
            buffer_bytes: Arc::new(Semaphore::new((limits.memory_bytes / 8) as usize)),
        }
    }

    /// Accepts until `stopping` is cancelled, and returns the connections that are draining.
    pub(crate) async fn run<Io: AsyncRead + AsyncWrite + Send + Unpin + 'static>(
        self,
        incoming: impl Stream<Item = io::Result<(Io, SocketAddr)>>,
    ) -> JoinSet<()> {
        let acceptor = Arc::new(self);
        let mut incoming = Box::pin(incoming.take_until(acceptor.stopping.cancelled()));
        let mut excess_oldest_first = VecDeque::new();
        let mut tasks = JoinSet::new();
        while let Some(accepted) = incoming.next().await {
            while tasks.try_join_next().is_some() {}
            let (io, address) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_RETRY_PAUSE).await;
                    continue;
                }
            };
            let permit = Arc::clone(&acceptor.client_connections).try_acquire_owned().ok();
            let evicted = CancellationToken::new();
            if permit.is_none() {
                excess_oldest_first.push_back(evicted.clone());
            }
            if excess_oldest_first.len() > MAX_EXCESS_CONNECTIONS
                && let Some(oldest) = excess_oldest_first.pop_front()
            {
                oldest.cancel();
            }
            let buffer = acceptor.take_buffer(tasks.len());
            let acceptor = Arc::clone(&acceptor);
            tasks.spawn(async move {
                let connection =
                    Arc::new(Connection::new(Arc::clone(&acceptor.shared), permit.is_none()));
                tokio::select! {
                    biased;
                    () = acceptor.serve(io, address, Arc::clone(&connection), buffer) => {}
                    () = connection.hang_up.cancelled() => {}
                    () = acceptor.hold_permit(&connection, permit, evicted) => {}
                }
            });
        }
        tasks
    }

    /// A part of what is left, which is smaller the more connections are `open`. So a few distant
    /// clients get their throughput, and a crowd takes little memory.
    fn take_buffer(&self, open: usize) -> Option<OwnedSemaphorePermit> {
        let part = self.buffer_bytes.available_permits() / (8 + open);
        let bytes = part.min(MAX_GRANTED_BYTES);
        Arc::clone(&self.buffer_bytes).try_acquire_many_owned(bytes as u32).ok()
    }

    /// A connection counts as a client's until it turns out to be a replica's. This ends only when
    /// one that has no permit must go.
    async fn hold_permit(
        &self,
        connection: &Connection,
        client_permit: Option<OwnedSemaphorePermit>,
        evicted: CancellationToken,
    ) {
        let as_replica = async {
            connection.is_from_replica.cancelled().await;
            self.replica_connections.acquire().await
        };
        let must_go = tokio::time::timeout(EXCESS_CONNECTION_LIFE, evicted.cancelled());
        let _replica_permit = tokio::select! {
            biased;
            permit = as_replica => permit,
            _ = must_go, if client_permit.is_none() => return,
        };
        drop(client_permit);
        std::future::pending().await
    }

    async fn serve(
        &self,
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        address: SocketAddr,
        connection: Arc<Connection>,
        buffer: Option<OwnedSemaphorePermit>,
    ) {
        let granted_bytes = buffer.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let windows = Windows::new(granted_bytes as u32, &self.shared.limits);
        let opening = async {
            let io = self.security.accept(io).await?;
            Http2Connection::open(io, windows).await.map_err(io::Error::other)
        };
        let opening = tokio::time::timeout(OPENING_TIMEOUT, opening);
        let Some(Ok(opened)) = self.stopping.run_until_cancelled(opening).await else { return };
        let http2 = match opened {
            Ok(http2) => http2,
            Err(error) => return tracing::debug!("a connection failed to open: {error}"),
        };

        let mut service = ServiceBuilder::new()
            .layer_fn(|inner| WithMetrics { metrics: Arc::clone(&self.metrics), address, inner })
            .layer_fn(|inner| WithAuth { security: Arc::clone(&self.security), inner })
            .layer_fn(WithDeadline)
            .layer_fn(|inner| WithLimits { connection: Arc::clone(&connection), inner })
            .map_response(explain_early_refusal)
            .service(self.routes.clone());
        // The layers are always ready, since a call waits inside its own future.
        let answer = move |request| service.call(request);
        let on_progress = || self.shared.pools.note_progress(&connection.hang_up);
        if let Err(error) = http2.serve(answer, on_progress, &self.stopping).await {
            tracing::debug!("a connection failed: {error}");
        }
    }
}
