//! Errors as the contract has them: a code, a message and an `ErrorInfo`.

use std::time::{Duration, Instant};

use bloomsmith_filter::Error as FilterError;
use bloomsmith_proto::{ERROR_DOMAIN, ErrorReason as Reason};
use parking_lot::Mutex;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::error::Error;
use crate::store::Refusal;

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        if let Error::Transport(explained) = &error
            && !explained.details().is_empty()
        {
            return explained.clone();
        }
        let (code, reason) = classify(&error);
        if reason == Reason::StorageFailed {
            log_at_most_once_a_second(&error);
        }
        let message = match &error {
            Error::Transport(status) => status.message().into(),
            _ => error.to_string(),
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

fn classify(error: &Error) -> (Code, Reason) {
    match error {
        Error::Catalog(Refusal::NotFound(_)) | Error::NotFoundOnPeer { .. } => {
            (Code::NotFound, Reason::FilterNotFound)
        }
        Error::Catalog(Refusal::Exists(..)) => (Code::AlreadyExists, Reason::FilterExists),
        Error::Catalog(Refusal::UidMismatch { .. }) => {
            (Code::FailedPrecondition, Reason::UidMismatch)
        }
        Error::InvalidName { .. } => (Code::InvalidArgument, Reason::InvalidName),
        Error::InvalidSpec(_) => (Code::InvalidArgument, Reason::InvalidSpec),
        Error::InvalidBatch(_) => (Code::InvalidArgument, Reason::InvalidBatch),
        Error::InvalidRequest(_) => (Code::InvalidArgument, Reason::InvalidRequest),
        Error::PeerNotAllowed(_) => (Code::PermissionDenied, Reason::PeerNotAllowed),
        Error::PeerFailed { .. } => (Code::Unavailable, Reason::PeerFailed),
        Error::Storage(_) => (Code::ResourceExhausted, Reason::StorageFailed),
        Error::DataLoss { .. } => (Code::DataLoss, Reason::DataLoss),
        Error::MessageTooLarge(_) => (Code::OutOfRange, Reason::MessageTooLarge),
        Error::Busy { .. } => (Code::Unavailable, Reason::Busy),
        Error::TooManyFilters(_) => (Code::ResourceExhausted, Reason::TooManyFilters),
        Error::Incomplete { .. } => (Code::ResourceExhausted, Reason::MemoryExhausted),
        Error::Unauthenticated(_) => (Code::Unauthenticated, Reason::Unauthenticated),
        Error::Forbidden { .. } => (Code::PermissionDenied, Reason::Forbidden),
        Error::NoMajority(_) => (Code::Unavailable, Reason::NoMajority),
        Error::NotReady(_) => (Code::Unavailable, Reason::NotReady),
        Error::ClusterState(_) => (Code::FailedPrecondition, Reason::ClusterState),
        Error::ShuttingDown => (Code::Unavailable, Reason::ShuttingDown),
        Error::Transport(status) => (status.code(), Reason::Transport),
        Error::Filter(error) => match error {
            FilterError::InvalidSpec { .. } | FilterError::NoClock | FilterError::NoSuchPlace => {
                (Code::InvalidArgument, Reason::InvalidSpec)
            }
            FilterError::WrongKeyType { .. } => (Code::InvalidArgument, Reason::WrongKeyType),
            FilterError::InvalidKey { .. } => (Code::InvalidArgument, Reason::InvalidBatch),
            FilterError::OverBudget { .. } | FilterError::OutOfMemory { .. } => {
                (Code::ResourceExhausted, Reason::MemoryExhausted)
            }
            FilterError::Incompatible { .. }
            | FilterError::NotGuava
            | FilterError::TooManyLayers(_) => (Code::FailedPrecondition, Reason::Incompatible),
            FilterError::MergeTooFull { .. } => (Code::FailedPrecondition, Reason::MergeTooFull),
            FilterError::File(_) => (Code::InvalidArgument, Reason::InvalidFile),
            FilterError::Io(_) => (Code::ResourceExhausted, Reason::StorageFailed),
        },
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
