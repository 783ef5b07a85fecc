//! Why a call fails. Each message names the field, the value and the limit.

use std::fmt;

use bloomsmith_filter::Error as FilterError;
use bloomsmith_proto::ErrorReason as Reason;
use bloomsmith_proto::limits::{MAX_MESSAGE_BYTES, MAX_NAME_BYTES};

use crate::security::Role;
use crate::store::Refusal;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Catalog(#[from] Refusal),
    #[error(
        "{field} is {value}, but must be 1 to {MAX_NAME_BYTES} printable ASCII characters \
         without spaces"
    )]
    InvalidName { field: &'static str, value: Quoted },
    #[error("{0}")]
    InvalidSpec(String),
    #[error("{0}")]
    InvalidBatch(String),
    #[error("{0}")]
    InvalidRequest(String),
    #[error("this server may not dial the peer {0}; list it in the server's --allow-peer")]
    PeerNotAllowed(Quoted),
    #[error("the peer {peer} has no filter named {name}")]
    NotFoundOnPeer { peer: Quoted, name: Quoted },
    #[error("cannot pull from the peer {peer}: {cause}")]
    PeerFailed { peer: Quoted, cause: Quoted },
    #[error("the server's disk failed: {0}")]
    Storage(#[from] std::io::Error),
    #[error(
        "the filter {name} may have lost keys, because of {cause}; restore it from a backup, or \
         clear or delete it"
    )]
    DataLoss { name: Quoted, cause: String },
    #[error("the message has {0} bytes; the limit is {MAX_MESSAGE_BYTES}")]
    MessageTooLarge(u32),
    #[error("the server is at its limit of {limit} {what} (--max-{what}); try again")]
    Busy { what: &'static str, limit: usize },
    #[error("the limit of {0} filters is reached (--max-filters, in a cluster the smallest)")]
    TooManyFilters(usize),
    #[error("this replica lacks some keys of {name}, which did not fit: {cause}")]
    Incomplete { name: Quoted, cause: String },
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("the token has the {role} role, but this call needs the {needed} role")]
    Forbidden { role: Role, needed: Role },
    #[error("no majority of the replicas answered: {0}")]
    NoMajority(String),
    /// Nothing was changed.
    #[error("no writer took the change: {0}")]
    NoWriter(String),
    #[error("the change may or may not have been applied: {0}")]
    Interrupted(String),
    #[error("the call's deadline passed")]
    DeadlineExceeded,
    /// Another replica's, or one that several calls share.
    #[error("{message}")]
    Relayed { reason: Reason, message: String },
    #[error("this replica is not a member of its cluster{0}")]
    NotReady(&'static str),
    #[error("this server refuses the call: {0}")]
    Outside(String),
    #[error("{0}")]
    ClusterState(String),
    #[error("the server is shutting down")]
    ShuttingDown,
    #[error(transparent)]
    Filter(bloomsmith_filter::Error),
    /// The caller's own stream failed.
    #[error(transparent)]
    Transport(#[from] tonic::Status),
}

impl Error {
    /// The same to a caller, for another call that it ends too.
    pub(crate) fn copy(&self) -> Self {
        match self {
            Self::NoMajority(why) => Self::NoMajority(why.clone()),
            Self::Interrupted(why) => Self::Interrupted(why.clone()),
            _ => Self::Relayed { reason: self.reason(), message: self.to_string() },
        }
    }

    /// This error, as that of a call that has changed nothing.
    pub(crate) fn before_any_change(self) -> Self {
        match self {
            Self::NoMajority(why) => Self::NoWriter(format!("no majority answered: {why}")),
            Self::Interrupted(why) => Self::NoWriter(why),
            error => error,
        }
    }

    /// This error, as that of a call that may have changed something.
    pub(crate) fn after_a_change(self) -> Self {
        match (self.reason(), self) {
            (Reason::NoMajority | Reason::StorageFailed | Reason::Interrupted, error) => error,
            (_, Self::NoWriter(why)) => Self::Interrupted(why),
            (_, Self::Relayed { message, .. }) => Self::Interrupted(message),
            (_, error) => Self::Interrupted(error.to_string()),
        }
    }

    pub(crate) fn reason(&self) -> Reason {
        match self {
            Self::Catalog(Refusal::NotFound(_)) | Self::NotFoundOnPeer { .. } => {
                Reason::FilterNotFound
            }
            Self::Catalog(Refusal::Exists(..)) => Reason::FilterExists,
            Self::Catalog(Refusal::UidMismatch { .. }) => Reason::UidMismatch,
            Self::InvalidName { .. } => Reason::InvalidName,
            Self::InvalidSpec(_) => Reason::InvalidSpec,
            Self::InvalidBatch(_) => Reason::InvalidBatch,
            Self::InvalidRequest(_) => Reason::InvalidRequest,
            Self::PeerNotAllowed(_) => Reason::PeerNotAllowed,
            Self::PeerFailed { .. } => Reason::PeerFailed,
            Self::Storage(_) => Reason::StorageFailed,
            Self::DataLoss { .. } => Reason::DataLoss,
            Self::MessageTooLarge(_) => Reason::MessageTooLarge,
            Self::Busy { .. } => Reason::Busy,
            Self::TooManyFilters(_) => Reason::TooManyFilters,
            Self::Incomplete { .. } => Reason::MemoryExhausted,
            Self::Unauthenticated(_) => Reason::Unauthenticated,
            Self::Forbidden { .. } => Reason::Forbidden,
            Self::NoMajority(_) => Reason::NoMajority,
            Self::NoWriter(_) => Reason::NoWriter,
            Self::Interrupted(_) => Reason::Interrupted,
            Self::DeadlineExceeded => Reason::DeadlineExceeded,
            Self::Relayed { reason, .. } => *reason,
            Self::NotReady(_) | Self::Outside(_) => Reason::NotReady,
            Self::ClusterState(_) => Reason::ClusterState,
            Self::ShuttingDown => Reason::ShuttingDown,
            Self::Transport(_) => Reason::Transport,
            Self::Filter(error) => match error {
                FilterError::InvalidSpec { .. }
                | FilterError::NoClock
                | FilterError::NoSuchPlace => Reason::InvalidSpec,
                FilterError::WrongKeyType { .. } => Reason::WrongKeyType,
                FilterError::InvalidKey { .. } => Reason::InvalidBatch,
                FilterError::OverBudget { .. }
                | FilterError::OverCap { .. }
                | FilterError::OutOfMemory { .. } => Reason::MemoryExhausted,
                FilterError::Incompatible { .. }
                | FilterError::NotGuava
                | FilterError::TooManyLayers(_) => Reason::Incompatible,
                FilterError::MergeTooFull { .. } => Reason::MergeTooFull,
                FilterError::File(_) => Reason::InvalidFile,
                FilterError::Io(_) => Reason::StorageFailed,
            },
        }
    }
}

impl From<bloomsmith_filter::Error> for Error {
    fn from(error: bloomsmith_filter::Error) -> Self {
        match error {
            bloomsmith_filter::Error::Io(error) => Self::Storage(error),
            error => Self::Filter(error),
        }
    }
}

impl From<bloomsmith_filter::FileError> for Error {
    fn from(error: bloomsmith_filter::FileError) -> Self {
        Self::Filter(error.into())
    }
}

/// A caller's text, made fit for a message or a log: quoted, escaped and short.
#[derive(Debug)]
pub struct Quoted(String);

impl Quoted {
    pub(crate) fn new(text: &str) -> Self {
        Self::up_to(MAX_NAME_BYTES + 1, text)
    }

    /// For a message from elsewhere. gRPC clients drop a status of more than a few kilobytes.
    pub(crate) fn longer(text: &str) -> Self {
        Self::up_to(400, text)
    }

    fn up_to(bytes: usize, text: &str) -> Self {
        let shown = &text[..text.floor_char_boundary(bytes)];
        Self(match text.len() - shown.len() {
            0 => format!("{shown:?}"),
            _ => format!("{shown:?}... ({} bytes)", text.len()),
        })
    }
}

impl fmt::Display for Quoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
