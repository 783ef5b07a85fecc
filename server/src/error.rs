//! Why a call fails. Each message names the field, the value and the limit.

use std::fmt;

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
    #[error("the server is at its limit of {0} filters (--max-filters)")]
    TooManyFilters(usize),
    #[error("this replica lacks some keys of {name}, which did not fit: {cause}")]
    Incomplete { name: Quoted, cause: String },
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("the token has the {role} role, but this call needs the {needed} role")]
    Forbidden { role: Role, needed: Role },
    #[error("no majority of the replicas answered: {0}")]
    NoMajority(String),
    #[error("this replica is not a member of its cluster{0}")]
    NotReady(&'static str),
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
