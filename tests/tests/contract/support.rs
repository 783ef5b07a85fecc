//! What most of these tests use.

use std::fmt::Debug;
use std::ops::Range;
use std::time::Duration;

pub use bloomsmith_proto as pb;
pub use bloomsmith_proto::ErrorReason as Reason;
pub use bloomsmith_proto::FileFormat::{Guava, Native};
pub use bloomsmith_tests::Server;
pub use bloomsmith_tests::remote::*;
pub use bloomsmith_tests::wait::until_true;
pub use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};
use tonic_types::StatusExt;

/// Only turns a hang into a failure.
const HANG_TIMEOUT: Duration = Duration::from_secs(120);

/// A spec under which no test meets a false positive.
pub fn exact(capacity: u64) -> pb::FilterSpec {
    sized(capacity, 1e-12)
}

pub fn raw(bits: u64, hashes: u32) -> pb::FilterSpec {
    pb::FilterSpec { bits, hashes, ..Default::default() }
}

pub fn degrading(spec: pb::FilterSpec) -> pb::FilterSpec {
    pb::FilterSpec { when_full: pb::WhenFull::Degrade.into(), ..spec }
}

pub fn of_ints(spec: pb::FilterSpec) -> pb::FilterSpec {
    pb::FilterSpec { key_type: pb::KeyType::Int64.into(), ..spec }
}

pub fn windowed(spec: pb::FilterSpec, window: Duration) -> pb::FilterSpec {
    pb::FilterSpec { window: Some(window.try_into().unwrap()), ..spec }
}

/// A batch with one byte key for each number.
pub fn words(numbers: Range<usize>) -> pb::Batch {
    keys(numbers.map(|number| format!("word-{number}")))
}

/// A new filter that holds `words(numbers)`.
pub async fn filled(
    server: &Server,
    name: &str,
    spec: pb::FilterSpec,
    numbers: Range<usize>,
) -> Remote {
    let filter = Remote::new(server, name, spec).await;
    filter.add(words(numbers)).await.unwrap();
    filter
}

pub fn add_message(name: &str, batch: pb::Batch) -> pb::AddStreamRequest {
    pb::AddStreamRequest { name: name.into(), batch: Some(batch), ..Default::default() }
}

pub fn query_message(name: &str, batch: pb::Batch) -> pb::ContainsStreamRequest {
    pb::ContainsStreamRequest {
        name: name.into(),
        batch: Some(batch),
        bitmap: false,
        consistency: 0,
    }
}

pub fn bulk_message(name: &str, batch: pb::Batch) -> pb::BulkAddRequest {
    pb::BulkAddRequest { name: name.into(), batch: Some(batch), retry: false, consistency: 0 }
}

/// The first message of an import that creates a filter.
pub fn creating() -> pb::ImportFilterRequest {
    pb::ImportFilterRequest::default()
}

/// The first message of an import that merges.
pub fn merging() -> pb::ImportFilterRequest {
    pb::ImportFilterRequest { merge: true, ..Default::default() }
}

/// A request stream that stays open until its sender is dropped.
pub fn held_open<T>() -> (UnboundedSender<T>, UnboundedReceiverStream<T>) {
    let (sender, receiver) = unbounded_channel();
    (sender, receiver.into())
}

pub fn endpoint(server: &Server) -> Endpoint {
    format!("http://{}", server.addr()).parse().unwrap()
}

pub async fn channel(server: &Server) -> Channel {
    endpoint(server).connect().await.unwrap()
}

pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(HANG_TIMEOUT, work).await.unwrap()
}

/// Checks an error's `ErrorInfo`, its code, and that its message has each of `phrases`.
#[track_caller]
pub fn refused(outcome: Result<impl Debug, Status>, reason: Reason, phrases: &[&str]) -> Status {
    let status = outcome.unwrap_err();
    let info = status.get_details_error_info().map(|info| (info.domain, info.reason));
    assert_eq!(info, Some(("bloomsmith".into(), reason.as_str_name().into())), "{status:?}");
    assert_eq!(status.code(), code_of(reason).unwrap_or(status.code()), "{status:?}");
    for phrase in phrases {
        assert!(status.message().contains(phrase), "{:?} lacks {phrase:?}", status.message());
    }
    status
}

/// As the comments of `ErrorReason` have it.
fn code_of(reason: Reason) -> Option<Code> {
    Some(match reason {
        Reason::FilterNotFound => Code::NotFound,
        Reason::FilterExists => Code::AlreadyExists,
        Reason::UidMismatch | Reason::Protected | Reason::Incompatible | Reason::MergeTooFull => {
            Code::FailedPrecondition
        }
        Reason::InvalidName
        | Reason::InvalidSpec
        | Reason::InvalidBatch
        | Reason::WrongKeyType
        | Reason::InvalidRequest
        | Reason::InvalidFile => Code::InvalidArgument,
        Reason::MessageTooLarge => Code::OutOfRange,
        Reason::MemoryExhausted | Reason::OverCap | Reason::StorageFailed => {
            Code::ResourceExhausted
        }
        Reason::PeerNotAllowed | Reason::Forbidden => Code::PermissionDenied,
        Reason::PeerFailed | Reason::ShuttingDown => Code::Unavailable,
        _ => return None,
    })
}
