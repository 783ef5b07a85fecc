//! Errors as the contract has them: a code, a message and an `ErrorInfo`.

use std::time::{Duration, Instant};

use bloomsmith_proto::{ERROR_DOMAIN, ErrorReason as Reason};
use parking_lot::Mutex;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::error::Error;

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        if let Error::Transport(explained) = &error
            && !explained.details().is_empty()
        {
            return explained.clone();
        }
        let reason = error.reason();
        if reason == Reason::StorageFailed {
            log_at_most_once_a_second(&error);
        }
        let (code, message) = match &error {
            Error::Transport(status) => (status.code(), status.message().into()),
            _ => (code(reason), error.to_string()),
        };
        let details = ErrorDetails::with_error_info(reason.as_str_name(), ERROR_DOMAIN, []);
        Self::with_error_details(code, message, details)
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
        | Reason::ClusterState => Code::FailedPrecondition,
        Reason::InvalidName
        | Reason::InvalidSpec
        | Reason::InvalidBatch
        | Reason::WrongKeyType
        | Reason::InvalidRequest
        | Reason::InvalidFile => Code::InvalidArgument,
        Reason::MessageTooLarge => Code::OutOfRange,
        Reason::MemoryExhausted | Reason::StorageFailed | Reason::TooManyFilters => {
            Code::ResourceExhausted
        }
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
pub(super) fn explain_early_refusal<B>(mut response: http::Response<B>) -> http::Response<B> {
    if let Some(status) = Status::from_header_map(response.headers())
        && status.code() != Code::Ok
        && status.details().is_empty()
    {
        // Fails only for a message that is no header value, and this one came from a header.
        let _ = Status::from(Error::Transport(status)).add_header(response.headers_mut());
    }
    response
}
