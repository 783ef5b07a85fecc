//! What can go wrong.

use std::fmt;

use bytesize::ByteSize;

use crate::KeyType;

/// The most layers that an import or a merge may leave in the own chain, and in all bases. They
/// count apart, or a stack that has grown could not be restored. A file can hold more, so that
/// whatever adds and steps of the clock bring later can still be written.
pub(crate) const MAX_MERGED_LAYERS: usize = 1024;

/// Checks the number of layers that an import or a merge would leave.
pub(crate) fn check_layer_count(layers: usize) -> Result<(), Error> {
    if layers <= MAX_MERGED_LAYERS { Ok(()) } else { Err(Error::TooManyLayers(layers)) }
}

fn readable(bytes: u128) -> String {
    u64::try_from(bytes).map_or("over 16 EiB".into(), |bytes| ByteSize(bytes).to_string())
}

/// What a refused merge would come to if it were allowed to stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IfStacked {
    /// The target's false-positive rate afterwards.
    pub rate: f64,
    /// That would be refused too, unless it were forced.
    pub is_too_full: bool,
}

struct Percent(f64);

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3e}", self.0)?;
        // Two decimals say nothing of a lower rate.
        if self.0 < 0.001 { Ok(()) } else { write!(f, " ({:.2}%)", self.0 * 100.0) }
    }
}

/// The remedy that comes first in a refusal, if it applies.
fn stacking_advice(if_stacked: &Option<IfStacked>) -> String {
    let Some(IfStacked { rate, is_too_full }) = *if_stacked else { return String::new() };
    let flags = if is_too_full { "--stack and --force" } else { "--stack" };
    format!("merge with {flags} for a rate of {}, or ", Percent(rate))
}

/// Why an operation was refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A field of the spec is out of range or contradicts another.
    #[error("{field} is {value}, but must be {allowed}")]
    InvalidSpec {
        /// The field's name.
        field: &'static str,
        /// What was given.
        value: String,
        /// What would be accepted.
        allowed: &'static str,
    },
    /// The key is not of the filter's key type.
    #[error("the filter's key type is {expected}, but {given} keys were given")]
    WrongKeyType {
        /// The filter's key type.
        expected: KeyType,
        /// The key's.
        given: KeyType,
    },
    /// The filter's Guava funnel cannot take the key.
    #[error("key {index} of the batch {problem}")]
    InvalidKey {
        /// The key's position, from 0.
        index: usize,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The memory budget has too little left.
    #[error("{} of memory are needed, but the budget of {} has {} free",
        readable(*needed), ByteSize(*limit), ByteSize(*free))]
    OverBudget {
        /// The bytes asked for.
        needed: u128,
        /// The bytes left.
        free: u64,
        /// The whole budget.
        limit: u64,
    },
    /// An add would take the filter past the size that its caller allowed.
    #[error("the filter would grow to {}, past the {} allowed", ByteSize(*needed), ByteSize(*cap))]
    OverCap {
        /// The size that it would have.
        needed: u64,
        /// The size allowed.
        cap: u64,
    },
    /// The operating system has no memory.
    #[error("the system refused {} of memory: {cause}", ByteSize(*needed))]
    OutOfMemory {
        /// The bytes asked for.
        needed: u64,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The two filters of a merge turn keys into different bits.
    #[error(
        "the filters differ in {what}: the target has {ours}, the source {theirs}; {}create the \
         target with the source's spec, or add the source's keys to it",
        stacking_advice(if_stacked)
    )]
    Incompatible {
        /// The first thing that differs.
        what: &'static str,
        /// Its value in the target.
        ours: String,
        /// Its value in the source.
        theirs: String,
        /// `None` if stacking cannot help.
        if_stacked: Option<IfStacked>,
    },
    /// The source can be followed only as a base.
    #[error("{0}, so follow it with --stack")]
    MustStack(String),
    /// The source cannot become a base of the target.
    #[error("the source cannot be stacked: {0}")]
    CannotStack(String),
    /// Hashes alone were given to a filter with a base that hashes keys in another way.
    #[error("the filter has a base with another hash, so it needs the keys themselves")]
    NeedsKeys,
    /// The union would ruin the target.
    #[error(
        "the union would have a false-positive rate of {}, over twice the target's {asked}; \
         {}give the target the capacity of the union, or stacked sources a lower rate, or merge \
         with --force",
        Percent(*rate), stacking_advice(if_stacked)
    )]
    MergeTooFull {
        /// The rate that would result.
        rate: f64,
        /// The rate in the target's spec.
        asked: f64,
        /// `None` if stacking would change nothing.
        if_stacked: Option<IfStacked>,
    },
    /// The source has very many layers, or slots from far ahead, which would pile up.
    #[error(
        "the result would have {0} layers, and the limit is {MAX_MERGED_LAYERS}; too many \
         filters are stacked, or the clock of the source's server is far ahead"
    )]
    TooManyLayers(usize),
    /// A native filter cannot be written as Guava's file.
    #[error("only a filter with a Guava scheme and no bases can be written in Guava's format")]
    NotGuava,
    /// A placement is not one that a filter of this spec could have made.
    #[error("the filter has no such layer")]
    NoSuchPlace,
    /// A filter with a window was given no clock.
    #[error("a filter with a window needs a clock among its resources")]
    NoClock,
    /// The file is not a sound filter.
    #[error(transparent)]
    File(#[from] FileError),
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// What is wrong with a filter's file.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// It does not start as a native file does.
    #[error(
        "this is not a bloomsmith filter file; for one from Guava, RedisBloom or Spark, name the \
         format"
    )]
    NotNative,
    /// It is the file of a sharded filter, and was taken for that of one filter.
    #[error("the file holds a sharded filter, so only servers with --shards can take it")]
    Sharded,
    /// A part of a sharded filter's file does not match its checksum.
    #[error("part {0} of the file is damaged, or is from another place or file")]
    PartChecksum(u16),
    /// It does not start as Guava's file does.
    #[error("this is not a file from Guava's BloomFilter.writeTo: {0}")]
    NotGuava(&'static str),
    /// It is not what `DUMP` or `BF.SCANDUMP` gives for one of RedisBloom's Bloom filters.
    #[error("this is not a dump of a RedisBloom Bloom filter: {0}")]
    NotRedisBloom(String),
    /// The checksum at its end does not match.
    #[error("the dump is damaged or cut short: its checksum does not match")]
    DumpChecksum,
    /// It does not start as Spark's file does.
    #[error("this is not a file from Spark's BloomFilter.writeTo: {0}")]
    NotSpark(&'static str),
    /// It lacks a key that it was said to have.
    #[error(
        "the file does not have expected key {} of {count}, so nothing was imported; check its \
         funnel or key type, and how that key was written",
        index + 1
    )]
    LacksKey {
        /// The key's position, from 0.
        index: usize,
        /// How many were expected.
        count: usize,
    },
    /// A later release wrote it.
    #[error(
        "the file has format version {found}, but this release reads only up to version {known}"
    )]
    UnknownVersion {
        /// The file's version.
        found: u32,
        /// The latest version that this release knows.
        known: u32,
    },
    /// It ends inside its header.
    #[error("the file is cut short: it ends inside its header")]
    HeaderCutShort,
    /// It is shorter or longer than its header says.
    #[error("the file {}: its header declares {declared} bytes, but it has {actual}",
        if actual < declared { "is cut short" } else { "is too long" })]
    WrongLength {
        /// The length that follows from the header.
        declared: u64,
        /// The bytes that are there.
        actual: u64,
    },
    /// Some bytes have changed.
    #[error("the file is damaged: the checksum of the part that starts at byte {0} does not match")]
    Checksum(u64),
    /// A patch has changed, or is not for the layer or the place that it came for.
    #[error("a patch is damaged or out of place")]
    BadPatch,
    /// The header makes no sense.
    #[error("the file's header is invalid: {0}")]
    InvalidHeader(String),
}
