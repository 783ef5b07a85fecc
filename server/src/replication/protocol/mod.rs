//! What replicas send each other. It is data alone, and a golden file pins every form, so a field
//! that is renamed here keeps its old name for serde.

mod greeting;
mod proposal;
mod raft_forms;
mod raft_messages;
mod requests;
mod view;

use bloomsmith_filter::{Base, Hasher, KeyHash, LayerAddress, LayerBits, LayerId};
use bloomsmith_proto::replica as wire;
use bytes::Bytes;
use tonic::{Request, Status};

pub(crate) use greeting::{Fault, Greeting, Hello, Mark, Standing, Vitals};
pub(crate) use proposal::{Proposal, SnapshotData};
pub(crate) use raft_forms::{
    LogEntry, LogId, Payload, RaftMember, StoredVoters, Term, Vote, Voters,
};
pub(crate) use raft_messages::{Appended, Candidacy, RaftMessage, Voted};
pub(crate) use requests::{ControlRequest, Proposed, Pulled, StagedFate};
pub(crate) use view::{Members, ReplicaId, View, is_majority};

use crate::catalog::Uid;
use crate::store::{HashedKeys, Hashes};

/// Raise it with any change to a message or its meaning that an earlier release would misread.
pub(crate) const PROTOCOL: u32 = 2;
pub(crate) const PROTOCOL_HEADER: &str = "bloomsmith-protocol";

/// The protocol of a replica that names none.
pub(crate) const FIRST_PROTOCOL: u32 = 1;

/// On a greeting from a replica that reaches a majority: the address of its own that it dialled.
pub(crate) const EXPECTED_AT_HEADER: &str = "bloomsmith-expected-at";

/// Enough for a snapshot of a million filters' names and specs.
pub(crate) const MAX_REPLICA_MESSAGE_BYTES: usize = 512 << 20;

/// Refuses the calls of a replica with another protocol.
pub(crate) fn check_protocol(request: Request<()>) -> Result<Request<()>, Status> {
    let named = request.metadata().get(PROTOCOL_HEADER).and_then(|it| it.to_str().ok());
    match named.and_then(|text| text.parse().ok()).unwrap_or(FIRST_PROTOCOL) {
        PROTOCOL => Ok(request),
        callers => Err(Status::failed_precondition(describe_mismatch(PROTOCOL, callers))),
    }
}

/// For the log and the status of the calling replica.
pub(crate) fn describe_mismatch(called: u32, caller: u32) -> String {
    format!(
        "it runs a release with replica protocol {called}, and this one has protocol {caller}; \
         they cannot work together, so run one release on all replicas"
    )
}

pub(crate) fn uid_bytes(uid: Uid) -> Bytes {
    uid.as_bytes().to_vec().into()
}

pub(crate) fn hasher_bytes(hasher: Hasher) -> Bytes {
    hasher.to_bytes().to_vec().into()
}

pub(crate) fn encode_hash_lists(keys: &HashedKeys) -> Vec<wire::HashList> {
    let lists = keys.lists().iter();
    lists
        .map(|(hasher, hashes)| wire::HashList {
            hasher: hasher_bytes(*hasher),
            hashes: hashes.to_bytes(),
        })
        .collect()
}

/// None if they are malformed.
pub(crate) fn decode_hash_lists(lists: &[wire::HashList]) -> Option<HashedKeys> {
    let decode = |list: &wire::HashList| {
        Some((Hasher::from_bytes(&list.hasher)?, Hashes::from_bytes(list.hashes.clone())))
    };
    HashedKeys::from_lists(lists.iter().map(decode).collect::<Option<_>>()?)
}

pub(crate) fn encode_place(uid: Uid, layer: &LayerAddress, line: usize) -> wire::Place {
    wire::Place {
        uid: uid_bytes(uid),
        slot: layer.id.slot,
        layer: layer.id.index.into(),
        line: line as u64,
        base: layer.base.iter().flat_map(Base::to_bytes).collect(),
    }
}

/// None if it is malformed.
pub(crate) fn decode_layer(place: &wire::Place) -> Option<LayerAddress> {
    let id = LayerId { slot: place.slot, index: place.layer.try_into().ok()? };
    let base = (!place.base.is_empty()).then(|| Base::from_bytes(&place.base));
    Some(LayerAddress { id, base: base.transpose().ok()? })
}

pub(crate) fn encode_bits(uid: Uid, LayerBits { layer, bits }: &LayerBits) -> wire::Bits {
    let bits = Bytes::copy_from_slice(bits.as_flattened());
    wire::Bits { place: Some(encode_place(uid, layer, 0)), bits }
}

/// With their filter. None if they are malformed.
pub(crate) fn decode_bits(given: &wire::Bits) -> Option<(Uid, LayerBits)> {
    let place = given.place.as_ref()?;
    let (bits, []) = given.bits.as_chunks() else { return None };
    let bits = LayerBits { layer: decode_layer(place)?, bits: bits.to_vec() };
    Some((Uid::from_slice(&place.uid).ok()?, bits))
}

/// How many keys each of the lists has.
pub(crate) fn key_count(lists: &[wire::HashList]) -> usize {
    lists.first().map_or(0, |list| list.hashes.len() / size_of::<KeyHash>())
}

impl From<Term> for wire::Term {
    fn from(Term { number, writer }: Term) -> Self {
        Self { number, writer }
    }
}

impl From<wire::Term> for Term {
    fn from(wire::Term { number, writer }: wire::Term) -> Self {
        Self { number, writer }
    }
}
