//! What can go wrong.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, iter};

use bloomsmith_proto::{ERROR_DOMAIN, ErrorReason, MISSING_SHARD_KEY};
use tonic::{Code, Status};
use tonic_types::{ErrorInfo, StatusExt};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No filter has that name, or no template that prefix.
    FilterNotFound,
    /// The name is taken.
    FilterExists,
    /// The filter was cleared or replaced during the call.
    UidMismatch,
    /// A name is not 1 to 200 printable ASCII characters without spaces.
    InvalidName,
    /// A field of the spec or the policy is out of range or contradicts another.
    InvalidSpec,
    /// A key is too long or does not fit the funnel, or a batch has too many keys.
    InvalidBatch,
    /// The keys are not of the filter's key type.
    WrongKeyType,
    /// Another argument is wrong.
    InvalidRequest,
    /// A batch is over 4 MiB.
    MessageTooLarge,
    /// The filter, its growth or a merge does not fit the server's memory budget.
    MemoryExhausted,
    /// The filters cannot be merged, or the filter cannot be written in that format.
    Incompatible,
    /// The union would have over twice the target's rate.
    MergeTooFull,
    /// The server may not dial that peer.
    PeerNotAllowed,
    /// The server could not pull from the peer. The target is unchanged.
    PeerFailed,
    /// The file is cut short, damaged, of another format or of a newer version.
    InvalidFile,
    /// The server's disk is full or failing. The change may or may not have been applied.
    StorageFailed,
    /// The server needs a token, and was given none or one that it does not know.
    Unauthenticated,
    /// The token's role or scope does not allow the call.
    Forbidden,
    /// A token is empty, too long or not printable ASCII.
    InvalidToken,
    /// A certificate was refused, only one side speaks TLS, or a token would travel without it.
    Tls,
    /// A file of the filter was damaged, so it may have lost keys. Restore, clear or delete it.
    DataLoss,
    /// The server is at its limit of filters.
    TooManyFilters,
    /// The filter would pass its cap, or its template one of its bounds.
    OverCap,
    /// The filter is protected against being cleared, deleted or replaced.
    Protected,
    /// The cluster is not in a state for this change.
    ClusterState,
    /// An address is not `HOST:PORT`, or a call for one replica was given several.
    InvalidAddress,
    /// No server could be reached that is ready and has a majority, or the connection broke.
    /// [`Error::is_uncertain`] says whether the change may have been applied.
    Unavailable,
    /// The server did not answer in time. The change may or may not have been applied.
    Timeout,
    /// An import's reader, an export's writer, or a CA or token file failed: see [`Error::io_error`].
    Io,
    /// The server gave an answer that this version does not understand.
    Unexpected,
}

impl ErrorKind {
    /// Its name in snake case, which the libraries for other languages share.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::FilterNotFound => "filter_not_found",
            Self::FilterExists => "filter_exists",
            Self::UidMismatch => "uid_mismatch",
            Self::InvalidName => "invalid_name",
            Self::InvalidSpec => "invalid_spec",
            Self::InvalidBatch => "invalid_batch",
            Self::WrongKeyType => "wrong_key_type",
            Self::InvalidRequest => "invalid_request",
            Self::MessageTooLarge => "message_too_large",
            Self::MemoryExhausted => "memory_exhausted",
            Self::Incompatible => "incompatible",
            Self::MergeTooFull => "merge_too_full",
            Self::PeerNotAllowed => "peer_not_allowed",
            Self::PeerFailed => "peer_failed",
            Self::InvalidFile => "invalid_file",
            Self::StorageFailed => "storage_failed",
            Self::Unauthenticated => "unauthenticated",
            Self::Forbidden => "forbidden",
            Self::InvalidToken => "invalid_token",
            Self::Tls => "tls",
            Self::DataLoss => "data_loss",
            Self::TooManyFilters => "too_many_filters",
            Self::OverCap => "over_cap",
            Self::Protected => "protected",
            Self::ClusterState => "cluster_state",
            Self::InvalidAddress => "invalid_address",
            Self::Unavailable => "unavailable",
            Self::Timeout => "timeout",
            Self::Io => "io",
            Self::Unexpected => "unexpected",
        }
    }
}

/// A failed call: a [kind](Error::kind) for programs and a [message](Error::message) for people.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    io: Option<Arc<io::Error>>,
    is_uncertain: bool,
}

impl Error {
    /// Why the call failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, in the server's words if it refused the call.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the same call may succeed later with nothing changed.
    ///
    /// The failed call may still have been applied: see [`is_uncertain`](Self::is_uncertain).
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::Unavailable | ErrorKind::Timeout | ErrorKind::PeerFailed)
    }

    /// Whether the call may have changed something, on this try or an earlier one. If not, the keys
    /// that have no answer were not added. If so, and the add is repeated by hand, read
    /// [`Seen`](crate::Added::Seen) as [`Unknown`](crate::Added::Unknown).
    pub fn is_uncertain(&self) -> bool {
        self.is_uncertain
    }

    pub(crate) fn with_uncertainty(self, is_uncertain: bool) -> Self {
        Self { is_uncertain, ..self }
    }

    /// For a call that gives no answers when it fails, though its earlier batches may have landed.
    pub(crate) fn after_adding(self, has_added: bool) -> Self {
        Self { is_uncertain: self.is_uncertain || has_added, ..self }
    }

    pub(crate) fn with_hint(self, hint: &str) -> Self {
        Self { message: format!("{}. {hint}", self.message), ..self }
    }

    /// The reader's or writer's own error, if the kind is [`ErrorKind::Io`].
    pub fn io_error(&self) -> Option<&io::Error> {
        self.io.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        use ErrorKind::{StorageFailed, Timeout, Unavailable, Unexpected};
        let is_uncertain = matches!(kind, StorageFailed | Unavailable | Timeout | Unexpected);
        Self { kind, message: message.into(), io: None, is_uncertain }
    }

    pub(crate) fn io(doing: &str, error: io::Error) -> Self {
        let message = format!("cannot {doing}: {error}");
        Self { io: Some(Arc::new(error)), ..Self::new(ErrorKind::Io, message) }
    }

    pub(crate) fn timeout(addr: impl fmt::Display, limit: Duration) -> Self {
        Self::new(ErrorKind::Timeout, format!("no answer from {addr} in {limit:?}"))
    }

    pub(crate) fn no_runtime() -> Self {
        let message = "the Tokio runtime on which the client was connected has stopped";
        Self::new(ErrorKind::Unavailable, message)
    }

    /// Why each of several addresses is of no use. It is a timeout if one was waited for in vain.
    pub(crate) fn all_of(causes: impl Iterator<Item = Self>) -> Self {
        let (kinds, messages): (Vec<_>, Vec<_>) = causes.map(|it| (it.kind, it.message)).unzip();
        let kind = if kinds.contains(&ErrorKind::Timeout) {
            ErrorKind::Timeout
        } else if !kinds.is_empty() && kinds.iter().all(|&kind| kind == ErrorKind::Tls) {
            ErrorKind::Tls
        } else {
            ErrorKind::Unavailable
        };
        Self::new(kind, messages.join("; ")).with_uncertainty(false)
    }

    pub(crate) fn bad_reply(fault: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unexpected, format!("the server's reply {fault}"))
    }

    /// A failure below gRPC, described by its root cause: the layers above only say "error".
    pub(crate) fn transport(addr: impl fmt::Display, error: &(dyn StdError + 'static)) -> Self {
        let causes = || iter::successors(Some(error), |&error| error.source());
        let timed_out = causes().filter_map(|e| e.downcast_ref()).any(hyper::Error::is_timeout);
        let kind = if timed_out { ErrorKind::Timeout } else { ErrorKind::Unavailable };
        let cause = causes().last().unwrap_or(error);
        Self::new(kind, format!("the connection to {addr} failed: {cause}"))
    }

    pub(crate) fn from_status(addr: impl fmt::Display, status: &Status) -> Self {
        // Only a status made on this side has a source.
        if let Some(source) = status.source() {
            return Self::transport(addr, source);
        }
        let reason = info_of(status).and_then(|info| ErrorReason::from_str_name(&info.reason));
        if let Some(reason) = reason
            && let Some(kind) = kind_of(reason)
        {
            return Self::new(kind, status.message()).with_uncertainty(may_follow_a_change(reason));
        }
        let kind = match status.code() {
            Code::Unavailable | Code::Cancelled => ErrorKind::Unavailable,
            Code::DeadlineExceeded => ErrorKind::Timeout,
            Code::OutOfRange => ErrorKind::MessageTooLarge,
            Code::Unauthenticated => ErrorKind::Unauthenticated,
            Code::PermissionDenied => ErrorKind::Forbidden,
            _ => ErrorKind::Unexpected,
        };
        Self::new(kind, format!("{addr} answered {:?}: {}", status.code(), status.message()))
    }
}

/// Whether the server has refused a call only because a shard that it needs is down.
pub(crate) fn lacks_shard(status: &Status) -> bool {
    info_of(status).is_some_and(|info| info.metadata.contains_key(MISSING_SHARD_KEY))
}

fn info_of(status: &Status) -> Option<ErrorInfo> {
    status.get_details_error_info().filter(|info| info.domain == ERROR_DOMAIN)
}

fn may_follow_a_change(reason: ErrorReason) -> bool {
    use ErrorReason::{DeadlineExceeded, Interrupted, NoMajority, StorageFailed};
    matches!(reason, StorageFailed | NoMajority | Interrupted | DeadlineExceeded)
}

fn kind_of(reason: ErrorReason) -> Option<ErrorKind> {
    Some(match reason {
        ErrorReason::Unspecified | ErrorReason::Transport => return None,
        ErrorReason::FilterNotFound => ErrorKind::FilterNotFound,
        ErrorReason::FilterExists => ErrorKind::FilterExists,
        ErrorReason::UidMismatch => ErrorKind::UidMismatch,
        ErrorReason::InvalidName => ErrorKind::InvalidName,
        ErrorReason::InvalidSpec => ErrorKind::InvalidSpec,
        ErrorReason::InvalidBatch => ErrorKind::InvalidBatch,
        ErrorReason::WrongKeyType => ErrorKind::WrongKeyType,
        ErrorReason::InvalidRequest => ErrorKind::InvalidRequest,
        ErrorReason::MessageTooLarge => ErrorKind::MessageTooLarge,
        ErrorReason::MemoryExhausted => ErrorKind::MemoryExhausted,
        ErrorReason::Incompatible => ErrorKind::Incompatible,
        ErrorReason::MergeTooFull => ErrorKind::MergeTooFull,
        ErrorReason::PeerNotAllowed => ErrorKind::PeerNotAllowed,
        ErrorReason::PeerFailed => ErrorKind::PeerFailed,
        ErrorReason::InvalidFile => ErrorKind::InvalidFile,
        ErrorReason::StorageFailed => ErrorKind::StorageFailed,
        ErrorReason::Unauthenticated => ErrorKind::Unauthenticated,
        ErrorReason::Forbidden => ErrorKind::Forbidden,
        ErrorReason::DataLoss => ErrorKind::DataLoss,
        ErrorReason::TooManyFilters => ErrorKind::TooManyFilters,
        ErrorReason::OverCap => ErrorKind::OverCap,
        ErrorReason::Protected => ErrorKind::Protected,
        ErrorReason::ClusterState => ErrorKind::ClusterState,
        ErrorReason::DeadlineExceeded => ErrorKind::Timeout,
        ErrorReason::ShuttingDown
        | ErrorReason::Busy
        | ErrorReason::NoMajority
        | ErrorReason::NoWriter
        | ErrorReason::Interrupted
        | ErrorReason::NotReady => ErrorKind::Unavailable,
    })
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Error {}
