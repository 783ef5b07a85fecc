//! Why a call fails. Each message names the field, the value and the limit.

use std::fmt;

use bloomsmith_proto::limits::MAX_NAME_BYTES;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("there is no filter named {0}")]
    NotFound(Quoted),
    #[error("a filter named {name} already exists{detail}")]
    Exists { name: Quoted, detail: String },
    #[error("the filter named {name} has uid {actual}, not the expected {expected}")]
    UidMismatch { name: Quoted, expected: String, actual: String },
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
    PeerFailed { peer: Quoted, cause: String },
    #[error("the server's disk failed: {0}")]
    Storage(#[from] std::io::Error),
    #[error("the server is shutting down")]
    ShuttingDown,
    #[error(transparent)]
    Filter(#[from] bloomsmith_filter::Error),
    /// The caller's own stream failed.
    #[error(transparent)]
    Transport(#[from] tonic::Status),
}

impl From<bloomsmith_filter::FileError> for Error {
    fn from(error: bloomsmith_filter::FileError) -> Self {
        Self::Filter(error.into())
    }
}

/// A caller's text, made fit for a message or a log: quoted, escaped and short.
#[derive(Debug)]
pub(crate) struct Quoted(String);

impl Quoted {
    pub(crate) fn new(text: &str) -> Self {
        let shown = &text[..text.floor_char_boundary(MAX_NAME_BYTES + 1)];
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
