//! The way to the server. Every call gets its stub here.

use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::filter_service_client::FilterServiceClient;
use tonic::codegen::http::uri::Authority;
use tonic::transport::{Channel, Endpoint};
use tonic::{Response, Status};

use crate::retry::{Policy, backoff};
use crate::{Error, ErrorKind, Result};

pub(crate) type Stub = FilterServiceClient<Channel>;

/// Long enough for two lost SYN packets.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Keeps an export flowing on a long link, and bounds what an unread one holds.
const STREAM_WINDOW: u32 = 8 << 20;
/// So large that unread exports do not hold up other calls.
const CONNECTION_WINDOW: u32 = 1 << 30;
const MAX_FRAME_BYTES: u32 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Connection {
    channel: Channel,
    pub addr: Arc<str>,
    pub policy: Policy,
}

impl Connection {
    pub async fn open(addr: &str, policy: Policy) -> Result<Self> {
        let endpoint = endpoint(addr)?
            .connect_timeout(policy.timeout.min(CONNECT_TIMEOUT))
            .tcp_nodelay(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(MAX_FRAME_BYTES)
            // Late replies to cancelled calls count as such errors, and must not end the others.
            .http2_max_local_error_reset_streams(None)
            .http2_keep_alive_interval(policy.timeout / 2)
            .keep_alive_timeout(policy.timeout);
        let channel = endpoint.connect().await.map_err(|error| Error::transport(addr, &error))?;
        Ok(Self { channel, addr: addr.into(), policy })
    }

    pub fn stub(&self) -> Stub {
        Stub::new(self.channel.clone())
    }

    pub fn error(&self, status: &Status) -> Error {
        Error::from_status(&self.addr, status)
    }

    pub fn timed_out(&self) -> Error {
        Error::timeout(&self.addr, self.policy.timeout)
    }

    /// Makes a short call that is safe to repeat, within the timeout.
    pub async fn call<R: Clone, T, F>(
        &self,
        request: &R,
        rpc: impl FnMut(Stub, R) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        tokio::select! {
            biased;
            result = self.long_call(request, rpc) => result,
            () = self.policy.expiry() => Err(self.timed_out()),
        }
    }

    /// Makes a call that is safe to repeat, for as long as the server answers pings.
    pub async fn long_call<R: Clone, T, F>(
        &self,
        request: &R,
        mut rpc: impl FnMut(Stub, R) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut failures = 0;
        loop {
            let error = match rpc(self.stub(), request.clone()).await {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) => self.error(&status),
            };
            failures += 1;
            if error.kind() != ErrorKind::Unavailable || failures > self.policy.retries.into() {
                return Err(error);
            }
            tokio::time::sleep(backoff(failures)).await;
        }
    }
}

fn endpoint(addr: &str) -> Result<Endpoint> {
    let bare = addr.strip_prefix("http://").map_or(addr, |rest| rest.trim_end_matches('/'));
    let is_host_and_port = |authority: &Authority| {
        !authority.host().is_empty() && authority.port().is_some() && !bare.contains('@')
    };
    let authority = bare.parse().ok().filter(is_host_and_port);
    authority.and_then(|authority| format!("http://{authority}").parse().ok()).ok_or_else(|| {
        let message = format!("the address {addr:?} is not HOST:PORT or http://HOST:PORT");
        Error::new(ErrorKind::InvalidAddress, message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_and_a_port() {
        for good in ["localhost:1", "127.0.0.1:1", "[::1]:1", "http://a.b:1", "http://a:1/"] {
            assert_eq!(endpoint(good).unwrap().uri().port_u16(), Some(1), "{good}");
        }
        for bad in ["", "a", ":1", "a:", "a:65536", "https://a:1", "a:1/b", "a:1@b:2", "a b:1"] {
            assert_eq!(endpoint(bad).unwrap_err().kind(), ErrorKind::InvalidAddress, "{bad}");
        }
    }
}
