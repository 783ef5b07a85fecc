//! Why a call fails. Each message names the field, the value and the limit.

use bloomsmith_filter::{Error as FilterError, Hasher, Spec};
use tokio::task::JoinError;

use crate::catalog::{InvalidName, Name, Refusal};
use crate::contract::{ErrorReason as Reason, MAX_MESSAGE_BYTES};
use crate::quoted::Quoted;
use crate::security::Role;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Catalog(#[from] Refusal),
    #[error(transparent)]
    InvalidName(#[from] InvalidName),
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
    PeerFailed { peer: Quoted, cause: Quoted, is_access_denied: bool },
    #[error("the server's disk failed: {0}")]
    Storage(#[from] std::io::Error),
    #[error(
        "the filter {name} may have lost keys, because of {cause}; restore it from a backup, or \
         clear or delete it"
    )]
    DataLoss { name: Quoted, cause: String },
    #[error("the message has {0} bytes; the limit is {MAX_MESSAGE_BYTES}")]
    MessageTooLarge(usize),
    #[error(
        "the message has over {MAX_MESSAGE_BYTES} bytes once it is unpacked, which is the limit"
    )]
    UnpackedTooLarge,
    #[error("the server is at its limit of {limit} {what} (--max-{what}); try again")]
    Busy { what: &'static str, limit: usize },
    #[error(
        "the export was ended: it held bits that have since expired or been cleared or deleted, \
         and a filter needed their memory; try again"
    )]
    ExportEnded,
    #[error("the limit of {0} filters is reached (--max-filters, in a cluster the smallest)")]
    TooManyFilters(usize),
    #[error("this replica lacks some keys of {name}, which did not fit: {cause}")]
    Incomplete { name: Quoted, cause: String },
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("the token has the {role} role, but this call needs the {needed} role")]
    Forbidden { role: Role, needed: Role },
    #[error("the token does not have the {needed} role for {name}")]
    OutOfScope { needed: Role, name: Quoted },
    #[error("the token is scoped to prefixes, and this call concerns the whole server")]
    ScopedToken,
    #[error("{0}")]
    OverCap(String),
    #[error("no majority of the replicas answered: {0}")]
    NoMajority(String),
    /// Nothing was changed.
    #[error("no writer took the change: {0}")]
    NoWriter(String),
    /// Nothing was sent there.
    #[error("shard {shard} cannot be reached: {cause}")]
    ShardDown { shard: u16, cause: String },
    #[error("shard {shard} was lost before it answered: {cause}")]
    ShardLost { shard: u16, cause: String },
    #[error("{0}")]
    ShardedDifferently(String),
    /// Nothing was changed. Another replica hashed the keys, and did not know of a base.
    #[error("the filter has gained a base with another hash; try again")]
    NotHashed(Hasher),
    #[error("no filter's name starts with {0}")]
    NoneWithPrefix(Quoted),
    /// Unlike `NoWriter`, this must not be retried without marking the retry.
    #[error("the change may or may not have been applied: {0}")]
    Interrupted(String),
    #[error("some keys may have been added, and others not: {0}")]
    PartlyAdded(Box<Self>),
    #[error("the call's deadline passed")]
    DeadlineExceeded,
    /// Another replica's error, the copy of one that ends several calls, or one with more words.
    #[error("{message}")]
    Relayed { reason: Reason, message: String },
    /// The text goes on from the message, as in " yet: it is copying the filters".
    #[error("this replica is not a member of its cluster{0}")]
    NotReady(&'static str),
    /// Its disk, its clock or its address shows that its answers could be wrong.
    #[error("this server refuses the call: {0}")]
    Outside(String),
    #[error("{0}")]
    ClusterState(String),
    #[error("the server is shutting down")]
    ShuttingDown,
    #[error(transparent)]
    Filter(bloomsmith_filter::Error),
    /// What carries the call failed: the caller's own stream, or the task that did its work.
    #[error(transparent)]
    Transport(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Nothing was changed, and the next writer may take the change.
    pub(crate) fn writer_is_changing() -> Self {
        Self::NoWriter("the writer is changing".into())
    }

    pub(crate) fn earlier_batch_failed() -> Self {
        Self::NoWriter("an earlier batch failed".into())
    }

    pub(crate) fn unanswered_import() -> Self {
        Self::Interrupted("the writer did not answer it".into())
    }

    pub(crate) fn other_part_count(name: &Name, actual: u16, expected: u16) -> Self {
        Self::ShardedDifferently(format!(
            "the part count of {} is {actual}, and not {expected}; a filter cannot be split or \
             joined without its keys",
            name.quoted()
        ))
    }

    /// The spec that a template has for the filter, if all that is wrong is that it has no key yet.
    pub(crate) fn spec_to_create(&self) -> Option<Spec> {
        match self {
            Self::Catalog(Refusal::NotYetCreated(_, spec)) => Some(*spec),
            _ => None,
        }
    }

    /// Whether the name has ceased to mean the filter that the call found.
    pub(crate) fn is_filter_gone(&self) -> bool {
        matches!(self.reason(), Reason::FilterNotFound | Reason::UidMismatch)
    }

    /// Whether the call may have changed something.
    pub(crate) fn is_uncertain(&self) -> bool {
        matches!(
            self.reason(),
            Reason::StorageFailed
                | Reason::NoMajority
                | Reason::Interrupted
                | Reason::DeadlineExceeded
                | Reason::Transport
        )
    }

    /// For where no call was made.
    pub(crate) fn cause(&self) -> String {
        match self {
            Self::Outside(why) => why.clone(),
            error => error.to_string(),
        }
    }

    /// Whether fewer keys might have been taken.
    pub(crate) fn is_for_lack_of_room(&self) -> bool {
        matches!(self.reason(), Reason::OverCap | Reason::MemoryExhausted)
    }

    pub(crate) fn is_shard_down(&self) -> bool {
        matches!(self, Self::ShardDown { .. })
    }

    pub(crate) fn is_invalid_file(&self) -> bool {
        self.reason() == Reason::InvalidFile
    }

    /// The same to a caller, for another call that it ends too.
    pub(crate) fn copy(&self) -> Self {
        match self {
            Self::NoMajority(why) => Self::NoMajority(why.clone()),
            Self::Interrupted(why) => Self::Interrupted(why.clone()),
            _ => Self::Relayed { reason: self.reason(), message: self.to_string() },
        }
    }

    /// Adds what the filter crate cannot know: the filter's name, and what an operator can do.
    pub(crate) fn about(self, name: &Name) -> Self {
        if let Self::PartlyAdded(cause) = self {
            return Self::PartlyAdded(cause.about(name).into());
        }
        let reason = self.reason();
        let remedy = match reason {
            _ if matches!(self, Self::Incomplete { .. }) => return self,
            Reason::MemoryExhausted => "; raise the server's --max-memory, or delete filters",
            Reason::WrongKeyType | Reason::Incompatible | Reason::MergeTooFull => "",
            Reason::OverCap => "",
            _ => return self,
        };
        Self::Relayed { reason, message: format!("filter {}: {self}{remedy}", name.quoted()) }
    }

    /// Says which shard it is from, if it tells of the state of that shard and not of the call.
    pub(crate) fn on_shard(self, shard: u16) -> Self {
        use Reason::{DataLoss, MemoryExhausted, NoWriter, NotReady, ShuttingDown, TooManyFilters};
        let reason = self.reason();
        let is_about_shard = self.is_uncertain()
            || matches!(
                reason,
                DataLoss | MemoryExhausted | NoWriter | NotReady | ShuttingDown | TooManyFilters
            );
        match self {
            Self::ShardDown { .. } | Self::ShardLost { .. } | Self::NotHashed(_) => self,
            _ if is_about_shard => {
                Self::Relayed { reason, message: format!("on shard {shard}, {self}") }
            }
            _ => self,
        }
    }

    /// Leaves out the server's budget and what is free of it.
    pub(crate) fn without_memory_figures(self) -> Self {
        if let Self::PartlyAdded(cause) = self {
            return Self::PartlyAdded(cause.without_memory_figures().into());
        }
        match self.reason() {
            reason @ Reason::MemoryExhausted => {
                Self::Relayed { reason, message: "the server has too little memory free".into() }
            }
            _ => self,
        }
    }

    /// This error, as that of a call that has changed nothing.
    pub(crate) fn before_any_change(self) -> Self {
        match self {
            Self::NoMajority(why) => Self::NoWriter(format!("no majority answered: {why}")),
            Self::Interrupted(why) => Self::NoWriter(why),
            Self::ShardLost { shard, cause } => Self::ShardDown { shard, cause },
            Self::Relayed { reason: Reason::NoMajority | Reason::Interrupted, message } => {
                Self::Relayed { reason: Reason::NoWriter, message }
            }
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
            Self::Catalog(
                Refusal::NotFound(_) | Refusal::NotYetCreated(..) | Refusal::NoTemplate(_),
            )
            | Self::NoneWithPrefix(_)
            | Self::NotFoundOnPeer { .. } => Reason::FilterNotFound,
            Self::Catalog(Refusal::Protected(_)) => Reason::Protected,
            Self::Catalog(Refusal::Changing(_)) => Reason::Busy,
            Self::Catalog(Refusal::Sharded(_)) => Reason::NotReady,
            Self::ShardedDifferently(_) => Reason::Incompatible,
            Self::OverCap(_) => Reason::OverCap,
            Self::Catalog(Refusal::Exists(..)) => Reason::FilterExists,
            Self::Catalog(Refusal::UidMismatch { .. }) => Reason::UidMismatch,
            Self::InvalidName(_) => Reason::InvalidName,
            Self::InvalidSpec(_) => Reason::InvalidSpec,
            Self::InvalidBatch(_) => Reason::InvalidBatch,
            Self::InvalidRequest(_) => Reason::InvalidRequest,
            Self::PeerNotAllowed(_) => Reason::PeerNotAllowed,
            Self::PeerFailed { .. } => Reason::PeerFailed,
            Self::Storage(_) => Reason::StorageFailed,
            Self::DataLoss { .. } => Reason::DataLoss,
            Self::MessageTooLarge(_) | Self::UnpackedTooLarge => Reason::MessageTooLarge,
            Self::Busy { .. } | Self::ExportEnded => Reason::Busy,
            Self::TooManyFilters(_) => Reason::TooManyFilters,
            Self::Incomplete { .. } => Reason::MemoryExhausted,
            Self::Unauthenticated(_) => Reason::Unauthenticated,
            Self::Forbidden { .. } | Self::OutOfScope { .. } | Self::ScopedToken => {
                Reason::Forbidden
            }
            Self::NoMajority(_) => Reason::NoMajority,
            Self::NoWriter(_) | Self::NotHashed(_) | Self::ShardDown { .. } => Reason::NoWriter,
            Self::Interrupted(_) | Self::ShardLost { .. } | Self::PartlyAdded(_) => {
                Reason::Interrupted
            }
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
                | FilterError::CannotStack(_)
                | FilterError::MustStack(_)
                | FilterError::NeedsKeys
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

impl From<JoinError> for Error {
    fn from(error: JoinError) -> Self {
        Self::Transport(error.into())
    }
}
