//! Opening connections to other replicas, and what each call on them carries.

use std::sync::Arc;
use std::time::Duration;

use bloomsmith_client::tls_mistake::TlsMistake;
use bloomsmith_proto::replica::GreetRequest;
use bloomsmith_proto::replica::replica_service_client::ReplicaServiceClient;
use bloomsmith_proto::replica::writer_service_client::WriterServiceClient;
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use tonic::service::{Interceptor, interceptor::InterceptedService};
use tonic::transport::Channel;
use tonic::{Code, Request, Status};
use uuid::Uuid;

use super::remote_clock::RemoteClock;
use crate::platform::Platform;
use crate::replication::protocol::{
    EXPECTED_AT_HEADER, FIRST_PROTOCOL, Greeting, MAX_REPLICA_MESSAGE_BYTES, PROTOCOL,
    PROTOCOL_HEADER, ReplicaId, describe_mismatch,
};
use crate::security::Security;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const PING_PERIOD: Duration = Duration::from_secs(5);

pub(crate) type ReplicaStub = ReplicaServiceClient<InterceptedService<Channel, Envelope>>;
pub(crate) type WriterStub = WriterServiceClient<InterceptedService<Channel, Envelope>>;

pub(crate) struct Dialer {
    pub(crate) platform: Platform,
    pub(crate) security: Arc<Security>,
}

/// The other replica's own greeting, with which it answers one.
pub(crate) struct GreetingReply {
    pub(crate) greeting: Greeting,
    pub(super) clock: RemoteClock,
}

impl Dialer {
    /// The channel connects when it is first used.
    pub(crate) fn dial(&self, address: &str) -> Result<Channel, String> {
        let endpoint =
            self.security.replica_endpoint(address).map_err(|error| error.to_string())?;
        let endpoint = endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_nodelay(true)
            .initial_stream_window_size(4 << 20)
            // h2 allows unread small frames in proportion to this.
            .initial_connection_window_size(1 << 30)
            .http2_max_local_error_reset_streams(None)
            .http2_keep_alive_interval(PING_PERIOD)
            .keep_alive_timeout(PING_PERIOD);
        Ok((self.platform.dial)(endpoint))
    }

    /// With `expected_at`, a server there that is not of this cluster is to take no calls.
    pub(crate) async fn greet(
        &self,
        channel: Channel,
        own: &Greeting,
        expected_at: Option<&str>,
    ) -> Result<GreetingReply, String> {
        let mut request = Request::new(GreetRequest { json: to_json(own)? });
        if let Some(Ok(address)) = expected_at.map(str::parse) {
            request.metadata_mut().insert(EXPECTED_AT_HEADER, address);
        }
        let asked = self.platform.clock.monotonic_time();
        let reply = match self.replica_stub(channel, None).greet(request).await {
            Ok(reply) => reply.into_inner(),
            Err(status) if status.code() == Code::Unimplemented => {
                return Err(describe_mismatch(FIRST_PROTOCOL, PROTOCOL));
            }
            Err(status) => return Err(self.explain(&status)),
        };
        let greeting: Greeting = from_json(&reply.json)?;
        let clock = RemoteClock::new(greeting.micros, asked, self.platform.clock.monotonic_time());
        Ok(GreetingReply { greeting, clock })
    }

    /// Why a greeting failed.
    pub(crate) fn explain(&self, status: &Status) -> String {
        if let Some(mistake) = TlsMistake::behind(status) {
            return mistake.of_server("it");
        }
        let cause = root_cause(status);
        // A client that reads this must not suspect its own token.
        if matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied) {
            return format!("it refuses this server's --replica-token-file: {cause}");
        }
        // HTTP/2 reads the alert of a server that speaks TLS as the length of a huge frame.
        if !self.security.has_tls() && cause.contains("frame with invalid size") {
            return TlsMistake::CallerHasNoTls.of_server("it");
        }
        cause
    }

    pub(super) fn replica_stub(
        &self,
        channel: Channel,
        addressing: Option<Addressing>,
    ) -> ReplicaStub {
        ReplicaServiceClient::with_interceptor(channel, self.envelope(addressing))
            .max_decoding_message_size(MAX_REPLICA_MESSAGE_BYTES)
    }

    pub(super) fn writer_stub(&self, channel: Channel, addressing: Addressing) -> WriterStub {
        WriterServiceClient::with_interceptor(channel, self.envelope(Some(addressing)))
    }

    pub(crate) fn envelope(&self, addressing: Option<Addressing>) -> Envelope {
        Envelope { addressing, security: Arc::clone(&self.security) }
    }
}

/// Says whom a call is from and for, so that no other process at that address can answer it.
#[derive(Clone, Copy)]
pub(crate) struct Addressing {
    /// Nil if the caller has none yet.
    pub(crate) cluster: Uuid,
    pub(crate) from: ReplicaId,
    pub(crate) to_run_id: u64,
}

impl Addressing {
    const HEADER: &str = "bloomsmith-route";

    pub(crate) fn of<T>(request: &Request<T>) -> Option<Self> {
        let mut parts = request.metadata().get(Self::HEADER)?.to_str().ok()?.split(' ');
        let cluster = parts.next()?.parse().ok()?;
        let from = parts.next()?.parse().ok()?;
        let to_run_id = parts.next()?.parse().ok()?;
        Some(Self { cluster, from, to_run_id })
    }
}

/// The headers of each call to another replica. The token is looked up anew, since it may rotate.
#[derive(Clone)]
pub(crate) struct Envelope {
    /// None for a greeting, which is how the other is found, and for another shard.
    addressing: Option<Addressing>,
    security: Arc<Security>,
}

impl Interceptor for Envelope {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let headers = request.metadata_mut();
        if let Some(Addressing { cluster, from, to_run_id }) = self.addressing
            && let Ok(value) = format!("{cluster} {from} {to_run_id}").parse()
        {
            headers.insert(Addressing::HEADER, value);
        }
        if let Some(token) = self.security.replica_authorization() {
            headers.insert("authorization", token);
        }
        headers.insert(PROTOCOL_HEADER, PROTOCOL.into());
        Ok(request)
    }
}

pub(super) fn to_json(message: &impl Serialize) -> Result<Bytes, String> {
    serde_json::to_vec(message).map(Bytes::from).map_err(|error| error.to_string())
}

pub(super) fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json).map_err(|error| error.to_string())
}

/// The layers above it say only "transport error".
pub(super) fn root_cause(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    causes.last().map_or_else(|| status.message().into(), ToString::to_string)
}
