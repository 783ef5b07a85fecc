//! Errors as the contract has them: a code, a message and an `ErrorInfo`. Every gRPC service of
//! the server converts by `?`.

use std::collections::HashMap;
use std::time::Duration;

use bloomsmith_proto::{CAUSE_KEY, ERROR_DOMAIN, ErrorReason as Reason, MISSING_SHARD_KEY};
use parking_lot::Mutex;
use tokio::time::Instant;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::error::Error;

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let reason = error.reason();
        if reason == Reason::StorageFailed {
            log_at_most_once_a_second(&error);
        }
        let carried: Option<&Self> = match &error {
            Error::Transport(cause) => cause.downcast_ref(),
            _ => None,
        };
        let (code, message) = match carried {
            // It was one of ours before it passed through a stream.
            Some(status) if !status.details().is_empty() => return status.clone(),
            Some(status) => (status.code(), status.message().into()),
            None => (code(reason), error.to_string()),
        };
        let details =
            ErrorDetails::with_error_info(reason.as_str_name(), ERROR_DOMAIN, metadata(&error));
        Self::with_error_details(code, message, details)
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::Transport(status.into())
    }
}

fn metadata(error: &Error) -> HashMap<String, String> {
    match error {
        Error::ShardDown { shard, .. } => [(MISSING_SHARD_KEY.into(), shard.to_string())].into(),
        Error::PartlyAdded(cause) => {
            [(CAUSE_KEY.into(), cause.reason().as_str_name().into())].into()
        }
        _ => HashMap::new(),
    }
}

/// A full disk fails every write, and the log may be on that disk.
fn log_at_most_once_a_second(error: &Error) {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock();
    if last.is_none_or(|last| last.elapsed() >= Duration::from_secs(1)) {
        *last = Some(Instant::now());
        tracing::error!("{error}");
    }
}

fn code(reason: Reason) -> Code {
    match reason {
        Reason::FilterNotFound => Code::NotFound,
        Reason::FilterExists => Code::AlreadyExists,
        Reason::UidMismatch
        | Reason::Incompatible
        | Reason::MergeTooFull
        | Reason::Protected
        | Reason::ClusterState => Code::FailedPrecondition,
        Reason::InvalidName
        | Reason::InvalidSpec
        | Reason::InvalidBatch
        | Reason::WrongKeyType
        | Reason::InvalidRequest
        | Reason::InvalidFile => Code::InvalidArgument,
        Reason::MessageTooLarge => Code::OutOfRange,
        Reason::MemoryExhausted
        | Reason::StorageFailed
        | Reason::TooManyFilters
        | Reason::OverCap => Code::ResourceExhausted,
        Reason::PeerNotAllowed | Reason::Forbidden => Code::PermissionDenied,
        Reason::Unauthenticated => Code::Unauthenticated,
        Reason::DataLoss => Code::DataLoss,
        Reason::DeadlineExceeded => Code::DeadlineExceeded,
        Reason::PeerFailed
        | Reason::ShuttingDown
        | Reason::Busy
        | Reason::NoMajority
        | Reason::NotReady
        | Reason::NoWriter
        | Reason::Interrupted => Code::Unavailable,
        Reason::Transport | Reason::Unspecified => Code::Internal,
    }
}

/// Gives an `ErrorInfo` to a refusal that tonic made before any handler ran, such as that of a
/// message that does not decode.
pub(crate) fn explain_early_refusal<B>(mut response: http::Response<B>) -> http::Response<B> {
    if let Some(status) = Status::from_header_map(response.headers())
        && status.code() != Code::Ok
        && status.details().is_empty()
    {
        // Fails only for a message that is no header value, and this one came from a header.
        let _ = Status::from(Error::from(status)).add_header(response.headers_mut());
    }
    response
}
