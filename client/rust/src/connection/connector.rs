//! Opening a socket.

use std::net::SocketAddr;
use std::sync::Arc;
use std::{fmt, io};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

type Connecting = BoxFuture<'static, io::Result<Box<dyn Socket>>>;

/// How a client opens its sockets. The default is by TCP.
#[derive(Clone)]
pub struct Connector(Arc<dyn Fn(SocketAddr) -> Connecting + Send + Sync>);

impl Connector {
    /// One that calls `connect`.
    pub fn new<F, S>(connect: impl Fn(SocketAddr) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        Self(Arc::new(move |to| connect(to).map_ok(|socket| Box::new(socket) as _).boxed()))
    }

    pub(super) fn connect(&self, to: SocketAddr) -> Connecting {
        self.0(to)
    }
}

impl Default for Connector {
    fn default() -> Self {
        Self::new(|to| async move {
            let socket = TcpStream::connect(to).await?;
            socket.set_nodelay(true)?;
            Ok(socket)
        })
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connector")
    }
}
