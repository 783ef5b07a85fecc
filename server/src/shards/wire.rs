//! What shards send each other.

use bloomsmith_filter::{Ask, Hasher, Update};
use bloomsmith_proto::replica::shard_service_client::ShardServiceClient;
use bloomsmith_proto::replica::{
    BatchesRequest, IntroduceRequest, RunRequest, RunResponse, ShardPiece,
};
use bloomsmith_proto::subscription::{self, Subject};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use prost::Message;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status};

use crate::catalog::{Name, Seat, Uid};
use crate::error::{Error, Result};
use crate::replication::protocol::{
    MAX_REPLICA_MESSAGE_BYTES, decode_hash_lists, encode_hash_lists, uid_bytes,
};
use crate::replication::{Dialer, Envelope, Health, ReplicaReport};
use crate::routing::wire_forms::{self, malformed};
use crate::store::{HashedKeys, Hashes, Keys};

/// The seat that the caller takes the server to have.
const SEAT_HEADER: &str = "bloomsmith-seat";

pub(super) type ShardStub = ShardServiceClient<InterceptedService<Channel, Envelope>>;

pub(super) fn stub(dialer: &Dialer, channel: Channel) -> ShardStub {
    ShardServiceClient::with_interceptor(channel, dialer.envelope(None))
        .max_decoding_message_size(MAX_REPLICA_MESSAGE_BYTES)
}

pub(super) fn meant_for<T>(Seat { cluster, shard }: Seat, message: T) -> Request<T> {
    let mut request = Request::new(message);
    if let Ok(value) = format!("{cluster} {shard}").parse() {
        request.metadata_mut().insert(SEAT_HEADER, value);
    }
    request
}

pub(super) fn seat_meant<T>(request: &Request<T>) -> Option<Seat> {
    let (cluster, shard) = request.metadata().get(SEAT_HEADER)?.to_str().ok()?.split_once(' ')?;
    Some(Seat { cluster: cluster.parse().ok()?, shard: shard.parse().ok()? })
}

/// What a server says of itself.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Introduction {
    /// Random, and new at each start.
    pub(crate) run_id: u64,
    /// Of its list.
    pub(crate) shard_count: u16,
    /// Where its list has the address that the caller gave as its own.
    pub(crate) shard_of_caller: Option<u16>,
    /// None while it starts.
    pub(crate) state: Option<ServerState>,
}

impl Introduction {
    /// The one that it takes for its own.
    pub(super) fn address(&self) -> Option<&str> {
        Some(&self.state.as_ref()?.report.as_ref()?.address)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ServerState {
    pub(crate) seat: Option<Seat>,
    /// Its catalog has no filter, template or seat.
    pub(crate) is_empty: bool,
    pub(crate) filter_count: usize,
    /// Within its own shard, with or without a seat.
    pub(crate) health: Health,
    /// Its own.
    pub(crate) report: Option<ReplicaReport>,
}

/// Sends `own_address`, which is empty while that is not known.
pub(super) async fn introduce(
    stub: &mut ShardStub,
    own_address: &str,
) -> Result<Introduction, Status> {
    let reply = stub.introduce(IntroduceRequest { address: own_address.into() }).await?;
    Ok(wire_forms::decode(&reply.get_ref().json)?)
}

/// The keys of a batch that belong to one part.
#[derive(Clone)]
pub(crate) struct PartKeys {
    pub(crate) name: Name,
    pub(crate) uid: Uid,
    pub(crate) hashes: HashedKeys,
    /// The replica that gets them answers by itself.
    pub(crate) is_local: bool,
}

impl Keys for PartKeys {
    fn count(&self) -> usize {
        self.hashes.count()
    }

    fn hash(&self, hasher: Hasher) -> Result<Hashes> {
        self.hashes.hash(hasher)
    }

    fn only_for(&self) -> Option<Uid> {
        Some(self.uid)
    }
}

impl PartKeys {
    pub(super) fn encode(&self, number: u64, sequence: u64) -> BatchesRequest {
        BatchesRequest {
            number,
            sequence,
            name: self.name.as_str().into(),
            uid: uid_bytes(self.uid),
            is_local: self.is_local,
            hashes: encode_hash_lists(&self.hashes),
        }
    }

    pub(super) fn decode(batch: BatchesRequest) -> Result<Self> {
        Ok(Self {
            name: Name::trusted(batch.name),
            uid: Uid::from_slice(&batch.uid).map_err(malformed)?,
            hashes: decode_hash_lists(&batch.hashes).ok_or_else(|| malformed("its hashes"))?,
            is_local: batch.is_local,
        })
    }
}

/// A message of a task or of its result.
#[derive(Clone, Default)]
pub(crate) struct Piece {
    json: Bytes,
    pub(crate) data: Bytes,
    pub(crate) hashes: HashedKeys,
}

pub(crate) type Pieces = BoxStream<'static, Result<Piece>>;

impl Piece {
    pub(crate) fn of(value: &impl Serialize) -> Result<Self> {
        Ok(Self { json: wire_forms::encode(value)?, ..Self::default() })
    }

    pub(crate) fn value<T: DeserializeOwned>(&self) -> Result<T> {
        wire_forms::decode(&self.json)
    }

    pub(crate) fn of_data(data: impl Into<Bytes>) -> Self {
        Self::default().with_data(data)
    }

    pub(crate) fn with_data(self, data: impl Into<Bytes>) -> Self {
        Self { data: data.into(), ..self }
    }

    pub(crate) fn with_hashes(self, hashes: HashedKeys) -> Self {
        Self { hashes, ..self }
    }

    pub(crate) fn of_ask(ask: Ask) -> Self {
        Self::of_data(subscription::request(Subject::default(), ask).encode_to_vec())
    }

    pub(crate) fn into_ask(self) -> Result<Ask> {
        let request = Message::decode(self.data).map_err(malformed)?;
        Ok(subscription::ask(request).map_err(malformed)?.1)
    }

    pub(crate) fn of_update(update: Update) -> Self {
        Self::of_data(subscription::response(update).encode_to_vec())
    }

    pub(crate) fn into_update(self) -> Result<Update> {
        subscription::update(Message::decode(self.data).map_err(malformed)?).map_err(malformed)
    }

    pub(super) fn into_request(self) -> RunRequest {
        RunRequest { piece: Some(self.encode()) }
    }

    pub(super) fn encode_outcome(outcome: Result<Self>) -> RunResponse {
        match outcome {
            Ok(piece) => RunResponse { piece: Some(piece.encode()), failure: None },
            Err(error) => {
                let failure = wire_forms::encode_outcome(Err(error), 0);
                RunResponse { piece: None, failure: Some(failure) }
            }
        }
    }

    pub(super) fn decode_outcome(reply: RunResponse) -> Result<Self> {
        if reply.failure.is_some() {
            wire_forms::decode_outcome(reply.failure)?;
        }
        Self::decode(reply.piece)
    }

    pub(super) fn decode(piece: Option<ShardPiece>) -> Result<Self> {
        let ShardPiece { json, data, hashes } = piece.ok_or_else(|| malformed("it is empty"))?;
        let hashes = decode_hash_lists(&hashes).ok_or_else(|| malformed("its hashes"))?;
        Ok(Self { json, data, hashes })
    }

    fn encode(self) -> ShardPiece {
        ShardPiece { json: self.json, data: self.data, hashes: encode_hash_lists(&self.hashes) }
    }
}

/// The error of a call whose connection broke, or was given up.
pub(super) fn lost(shard: u16, address: &str) -> Error {
    Error::ShardLost { shard, cause: format!("the connection to {address} has ended") }
}
