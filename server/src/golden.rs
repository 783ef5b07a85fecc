//! Pins every form that replicas send each other, and what they store of Raft. A change that fails
//! this needs a new protocol with a golden file of its own, or for what is stored a migration.

use bloomsmith_proto::replica::{self as wire, forward_request::Work};
use prost::Message as _;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::catalog::{Catalog, Command, OpenChange, Record};
use crate::platform::StoredSetting;
use crate::replication::control::runs::RunsContents;
use crate::replication::protocol::{
    Appended, ControlRequest, Greeting, Hello, PROTOCOL, Proposed, Pulled, StagedFate, Vote, Voted,
};
use crate::replication::raft::log::RaftLogEvent;
use crate::replication::raft::machine::MachineState;
use crate::routing::wire_forms::{Followed, Imported, Merged, Transfer};

const GOLDEN: &str = include_str!("golden/protocol-2.txt");

/// The lines of the golden file that start with `form`.
fn samples(form: &str) -> Vec<&'static str> {
    let lines = GOLDEN.lines().filter_map(|line| line.strip_prefix(form)?.strip_prefix(' '));
    let samples: Vec<_> = lines.collect();
    assert!(!samples.is_empty(), "no sample of {form}");
    samples
}

/// A field that was added, renamed or dropped would not come back the same.
fn assert_survives<T: Serialize + DeserializeOwned>(form: &str) {
    for sample in samples(form) {
        let read: T = serde_json::from_str(sample).unwrap_or_else(|it| panic!("{it} in {sample}"));
        let golden: Value = serde_json::from_str(sample).unwrap();
        assert_eq!(serde_json::to_value(read).unwrap(), golden);
    }
}

#[test]
fn the_golden_file_is_of_this_protocol() {
    assert_eq!(samples("protocol"), [PROTOCOL.to_string()]);
}

#[test]
fn json_forms_are_as_in_the_golden_file() {
    assert_survives::<Hello>("hello");
    assert_survives::<Greeting>("greeting");
    assert_survives::<RunsContents>("stored-runs");
    assert_survives::<Vec<StoredSetting>>("stored-clock");
    assert_survives::<ControlRequest>("control");
    assert_survives::<Appended>("appended");
    assert_survives::<Voted>("voted");
    assert_survives::<Vote>("vote");
    assert_survives::<Proposed>("proposed");
    assert_survives::<Pulled>("pulled");
    assert_survives::<StagedFate>("fate");
    assert_survives::<Command>("command");
    assert_survives::<Record>("record");
    assert_survives::<OpenChange>("open-change");
    assert_survives::<Catalog>("catalog");
    assert_survives::<Transfer>("transfer");
    assert_survives::<Imported>("imported");
    assert_survives::<Merged>("merged");
    assert_survives::<Followed>("followed");
    assert_survives::<RaftLogEvent>("stored-event");
    assert_survives::<MachineState>("stored-state");
}

/// No field is left out, so that a new one does not compile.
#[test]
fn protobuf_forms_are_as_in_the_golden_file() {
    let bytes = |text: &'static str| bytes::Bytes::from(text);
    let term = Some(wire::Term { number: 1, writer: 2 });
    let stamp = Some(wire::Stamp { epoch: 3, version: 4, term });
    let verdict = || Some(wire::Verdict { version: 5, differs: true, failure: "f".into() });
    let place =
        || Some(wire::Place { uid: bytes("u"), slot: 6, layer: 7, line: 8, base: bytes("b") });
    let digests = || vec![wire::Digests { place: place(), digests: vec![9] }];
    let lines = vec![wire::Lines { place: place(), words: bytes("w") }];
    let forward = |work| wire::ForwardRequest { sequence: 1, number: 2, term, work: Some(work) };
    let lists = || vec![wire::HashList { hasher: bytes("a"), hashes: bytes("h") }];
    let add = wire::ForwardedAdd { name: "n".into(), uid: bytes("u"), hashes: lists() };
    let search = Some(wire::SearchCheck {
        uids: bytes("u"),
        oldest_slots: vec![1],
        any_only: true,
        digest: Some(2),
        names: vec!["n".into()],
        prefixes: vec!["p".into()],
    });
    let decision = Some(wire::Decision {
        version: 1,
        reason: 2,
        failure: "f".into(),
        new: bytes("n"),
        slot: 3,
        layers: bytes("l"),
        rate_over_capacity: Some(0.5),
        micros_left_in_slot: Some(4),
        json: bytes("j"),
        needed_hasher: bytes("a"),
        is_leased_elsewhere: true,
    });
    let uid = || bytes("u");
    let hashes = || bytes("h");
    let json = || bytes("j");
    let data = || bytes("d");
    let files = vec![wire::StagedFile { id: bytes("i"), start: 1, end: 2 }];
    let bits = || vec![wire::Bits { place: place(), bits: bytes("b") }];
    let position = Some(wire::FeedPosition { feed: 1, offset: 2 });
    let piece = || Some(wire::ShardPiece { json: json(), data: data(), hashes: lists() });
    let encoded = [
        wire::GreetRequest { json: json() }.encode_to_vec(),
        wire::GreetResponse { json: json() }.encode_to_vec(),
        wire::ControlRequest { json: json() }.encode_to_vec(),
        wire::ControlResponse { json: json() }.encode_to_vec(),
        wire::CheckRequest {
            stamp,
            name: "n".into(),
            uid: uid(),
            hashes: lists(),
            oldest_slot: 1,
            revision: Some(2),
            search,
        }
        .encode_to_vec(),
        wire::CheckResponse { verdict: verdict(), found: bytes("b"), needed_hasher: bytes("a") }
            .encode_to_vec(),
        wire::WriteRequest { stamp, uid: uid(), hashes: hashes(), slot: 1, layers: bytes("l") }
            .encode_to_vec(),
        wire::WriteResponse { verdict: verdict() }.encode_to_vec(),
        wire::CompareRequest { stamp, branches: digests() }.encode_to_vec(),
        wire::CompareResponse { leaves: digests() }.encode_to_vec(),
        wire::MendRequest { stamp, lines, finished: vec![uid()], in_memory: true, bits: bits() }
            .encode_to_vec(),
        wire::MendResponse { verdict: verdict(), refused: vec![uid()] }.encode_to_vec(),
        wire::StageRequest { stamp, files, target: uid(), data: data() }.encode_to_vec(),
        wire::StageResponse { verdict: verdict() }.encode_to_vec(),
        forward(Work::Add(add)).encode_to_vec(),
        forward(Work::CommandJson(json())).encode_to_vec(),
        forward(Work::Abandon(true)).encode_to_vec(),
        wire::ForwardResponse { number: 1, decision: decision.clone() }.encode_to_vec(),
        wire::TransferRequest { term, json: json(), data: data() }.encode_to_vec(),
        wire::TransferResponse { decision: decision.clone() }.encode_to_vec(),
        wire::ReadFeedRequest { stamp, uid: uid(), oldest_slot: 1, after: position }
            .encode_to_vec(),
        wire::ReadFeedResponse { verdict: verdict(), end: position, bits: bits(), has_gap: true }
            .encode_to_vec(),
        wire::KeepMergingRequest { term, json: json() }.encode_to_vec(),
        wire::KeepMergingResponse { decision: decision.clone() }.encode_to_vec(),
        wire::BatchesRequest {
            number: 1,
            sequence: 2,
            name: "n".into(),
            uid: uid(),
            is_local: true,
            hashes: lists(),
        }
        .encode_to_vec(),
        wire::BatchesResponse { number: 1, decision: decision.clone() }.encode_to_vec(),
        wire::IntroduceRequest { address: "a".into() }.encode_to_vec(),
        wire::IntroduceResponse { json: json() }.encode_to_vec(),
        wire::RunRequest { piece: piece() }.encode_to_vec(),
        wire::RunResponse { piece: piece(), failure: decision }.encode_to_vec(),
    ];
    let hex = encoded.map(|message| format!("{:x}", bytes::Bytes::from(message)));
    assert_eq!(hex[..], samples("protobuf"));
}
