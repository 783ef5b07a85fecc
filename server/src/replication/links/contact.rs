//! One run of another replica's process, for as long as it stays in touch.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::replica::writer_service_client::WriterServiceClient;
use bloomsmith_proto::replica::{self as wire, replica_service_client::ReplicaServiceClient};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tonic::service::{Interceptor, interceptor::InterceptedService};
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};
use uuid::Uuid;

use super::lane::Lane;
use super::{Control, Greeting, Hello};
use crate::displacement::EXPECTED_AT_HEADER;
use crate::platform::Platform;
use crate::replication::clocks::RemoteClock;
use crate::replication::protocol::{self, FIRST_PROTOCOL, PROTOCOL, PROTOCOL_HEADER};
use crate::replication::service::MAX_MESSAGE_BYTES;
use crate::replication::standing::Standing;
use crate::replication::view::ReplicaId;
use crate::replication::{Replica, Term};
use crate::security::Security;
use crate::store::Uid;

pub(crate) type Stub = ReplicaServiceClient<InterceptedService<Channel, Envelope>>;

/// Says whom a call is from and for, so that no other process at that address can answer it.
#[derive(Clone, Copy)]
pub(crate) struct Addressing {
    pub(crate) cluster: Uuid,
    pub(crate) from: ReplicaId,
    /// The boot of the called replica.
    pub(crate) to: u64,
}

impl Addressing {
    const HEADER: &str = "bloomsmith-route";

    pub(crate) fn of<T>(request: &Request<T>) -> Option<Self> {
        let mut parts = request.metadata().get(Self::HEADER)?.to_str().ok()?.split(' ');
        let cluster = parts.next()?.parse().ok()?;
        Some(Self { cluster, from: parts.next()?.parse().ok()?, to: parts.next()?.parse().ok()? })
    }
}

/// What each call to another replica carries. The token is looked up anew, since it may rotate.
#[derive(Clone)]
pub(crate) struct Envelope(Option<Addressing>, Arc<Security>);

impl Interceptor for Envelope {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let route =
            self.0.and_then(|it| format!("{} {} {}", it.cluster, it.from, it.to).parse().ok());
        for (name, value) in
            [(Addressing::HEADER, route), ("authorization", self.1.replica_authorization())]
        {
            value.and_then(|value| request.metadata_mut().insert(name, value));
        }
        request.metadata_mut().insert(PROTOCOL_HEADER, PROTOCOL.into());
        Ok(request)
    }
}

/// What the other replica may lack.
#[derive(Default)]
pub(crate) struct Debt {
    pub(crate) everything: bool,
    pub(crate) filters: BTreeSet<Uid>,
    /// Stays until a repair leaves nothing owed.
    pub(crate) since: Option<Instant>,
    /// The last epoch and term whose start it has all the bits of.
    pub(crate) copied: (u64, Option<Term>),
}

pub(crate) struct Contact {
    pub(crate) id: ReplicaId,
    pub(crate) address: String,
    /// Both are of the same cluster, and sound.
    pub(crate) is_fellow: bool,
    /// It is a fellow, or is free to become one.
    pub(crate) takes_raft: bool,
    answer: Mutex<Answer>,
    /// Apart from the data, so that a backlog of keys does not look like silence.
    control: Stub,
    pub(crate) data: Stub,
    pub(crate) as_writer: WriterServiceClient<InterceptedService<Channel, Envelope>>,
    /// On a connection of their own, so that queries do not queue behind adds.
    pub(crate) checks: Lane<wire::CheckRequest, wire::CheckResponse>,
    pub(crate) writes: Lane<wire::WriteRequest, wire::WriteResponse>,
    pub(crate) debt: Mutex<Debt>,
    pub(crate) has_debt: Notify,
    pub(crate) ended: CancellationToken,
}

/// The answer to a greeting.
pub(super) struct Answer {
    pub(super) greeting: Greeting,
    clock: RemoteClock,
}

/// Bits on their way to a replica. Unless they are known to have arrived, dropping this leaves
/// them to repair.
pub(crate) struct Owed(Option<(Arc<Contact>, Uid)>);

pub(super) fn dial(platform: &Platform, address: &str) -> Result<Channel, String> {
    let endpoint = platform.security.replica_endpoint(address).map_err(|it| it.to_string())?;
    Ok((platform.dial)(
        endpoint
            .connect_timeout(Duration::from_secs(1))
            .tcp_nodelay(true)
            .initial_stream_window_size(4 << 20)
            // h2 allows unread small frames in proportion to this.
            .initial_connection_window_size(1 << 30)
            .http2_max_local_error_reset_streams(None)
            .http2_keep_alive_interval(Duration::from_secs(5))
            .keep_alive_timeout(Duration::from_secs(5)),
    ))
}

pub(super) async fn greet(me: &Replica, address: &str, channel: Channel) -> Result<Answer, String> {
    let mut request = Request::new(wire::GreetRequest { json: encode(&me.greeting())? });
    if me.expects_replica_at(address)
        && let Ok(value) = address.parse()
    {
        request.metadata_mut().insert(EXPECTED_AT_HEADER, value);
    }
    let steady = || me.store.platform().clock.observe().1;
    let asked = steady();
    match stub(me, channel, None).greet(request).await {
        Ok(reply) => {
            let greeting: Greeting = decode(&reply.get_ref().json)?;
            Ok(Answer { clock: RemoteClock::new(greeting.micros, asked, steady()), greeting })
        }
        Err(status) if status.code() == Code::Unimplemented => {
            Err(protocol::mismatch(FIRST_PROTOCOL, PROTOCOL))
        }
        Err(status) => Err(describe(status)),
    }
}

fn envelope(me: &Replica, addressing: Option<Addressing>) -> Envelope {
    Envelope(addressing, Arc::clone(&me.store.platform().security))
}

fn stub(me: &Replica, channel: Channel, addressing: Option<Addressing>) -> Stub {
    ReplicaServiceClient::with_interceptor(channel, envelope(me, addressing))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
}

fn encode(message: &impl Serialize) -> Result<Bytes, String> {
    serde_json::to_vec(message).map(Bytes::from).map_err(|error| error.to_string())
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json).map_err(|error| error.to_string())
}

/// The root cause: the layers above it say only "transport error".
fn describe(status: Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(&status), |cause| cause.source());
    causes.last().map_or_else(|| status.message().into(), ToString::to_string)
}

impl Contact {
    pub(super) fn open(
        me: &Replica,
        address: &str,
        control: Channel,
        answer: Answer,
        (cluster, standing): (Option<Uuid>, Standing),
    ) -> Result<Arc<Self>, String> {
        let hello = &answer.greeting.hello;
        let addressing =
            Addressing { cluster: cluster.unwrap_or_default(), from: me.id, to: hello.boot };
        let stub = |channel| stub(me, channel, Some(addressing));
        let data = dial(me.store.platform(), address)?;
        let as_writer =
            WriterServiceClient::with_interceptor(data.clone(), envelope(me, Some(addressing)));
        let data = stub(data);
        let ended = CancellationToken::new();
        let are_sound = standing == Standing::Sound && hello.standing == Standing::Sound;
        let is_fellow = are_sound && cluster.is_some() && cluster == hello.cluster;
        let mut checker = stub(dial(me.store.platform(), address)?);
        let mut writer = data.clone();
        Ok(Arc::new(Self {
            id: hello.id,
            address: address.into(),
            is_fellow,
            takes_raft: is_fellow || (are_sound && hello.cluster.is_none()),
            answer: answer.into(),
            control: stub(control),
            checks: Lane::new(is_fellow, &ended, |requests| async move {
                checker.check(requests).await
            }),
            writes: Lane::new(
                is_fellow,
                &ended,
                |requests| async move { writer.write(requests).await },
            ),
            data,
            as_writer,
            debt: Mutex::default(),
            has_debt: Notify::new(),
            ended,
        }))
    }

    pub(in crate::replication) fn hello(&self) -> Hello {
        self.answer.lock().greeting.hello.clone()
    }

    /// Of its catalog, when it last answered.
    pub(crate) fn version(&self) -> u64 {
        self.answer.lock().greeting.version
    }

    pub(crate) fn log_length(&self) -> u64 {
        self.answer.lock().greeting.log_length
    }

    pub(crate) fn clock(&self) -> RemoteClock {
        self.answer.lock().clock
    }

    /// Whether it knows of a membership after `epoch` that `replica` is not in.
    pub(crate) fn excludes(&self, replica: ReplicaId, epoch: u64) -> bool {
        let hello = &self.answer.lock().greeting.hello;
        hello.epoch > epoch && !hello.everyone.contains(&replica)
    }

    pub(super) fn set_answer(&self, answer: Answer) {
        *self.answer.lock() = answer;
    }

    pub(in crate::replication) async fn control<T: DeserializeOwned>(
        &self,
        message: &Control,
    ) -> Result<T, String> {
        let request = wire::ControlRequest { json: encode(message)? };
        decode(&self.call(self.control.clone().control(request)).await?.json)
    }

    /// Waits for a call for as long as the replica stays in touch.
    pub(crate) async fn call<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T, String> {
        let reply = self.ended.run_until_cancelled(call).await.ok_or("it went out of touch")?;
        reply.map(Response::into_inner).map_err(describe)
    }

    pub(crate) fn owe(self: &Arc<Self>, uid: Uid) -> Owed {
        Owed(Some((Arc::clone(self), uid)))
    }

    pub(crate) fn owe_everything(&self) {
        self.add_debt(|debt| debt.everything = true);
    }

    pub(crate) fn add_debt(&self, add: impl FnOnce(&mut Debt)) {
        let mut debt = self.debt.lock();
        add(&mut debt);
        debt.since.get_or_insert_with(Instant::now);
        self.has_debt.notify_one();
    }
}

impl Owed {
    pub(crate) fn arrived(mut self) {
        self.0 = None;
    }
}

impl Drop for Owed {
    fn drop(&mut self) {
        if let Some((contact, uid)) = self.0.take() {
            contact.add_debt(|debt| _ = debt.filters.insert(uid));
        }
    }
}
