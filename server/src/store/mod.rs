//! The filters of this server, in memory and on disk. A change is on disk before it is
//! acknowledged. Methods that wait for the disk or allocate say that they block.
//!
//! A filter on disk is the union of its files, which the manifest names, and of its records in the
//! key log. [`Store`] puts the parts together. docs/internals.md has the order of their locks.

mod bits;
mod cap;
mod catalog_changes;
mod changes;
mod checkpoints;
mod clock_file;
mod disk_guard;
mod entry;
mod exports;
mod feed;
pub(crate) mod files;
mod filters;
mod hashing;
mod manifest;
mod manifest_file;
mod open;
mod parts;
mod prepared;
mod preparer;
mod room;
mod scrub;
mod search;
mod space;
mod spool;
mod unlogged;
mod upkeep;
mod upload;

pub use bits::Persistence;
pub(crate) use cap::{ComingBases, check_cap_for_add};
pub(crate) use clock_file::ClockFile;
pub use entry::FilterEntry;
pub(crate) use feed::{ComparisonPace, Feed};
pub use files::key_log::Ticket;
pub(crate) use hashing::{HashedKeys, Hashes, Keys, usable_hashers};
pub use manifest::{Agreed, Identity};
pub(crate) use manifest_file::CatalogDigest;
pub use open::OpenError;
pub use parts::Store;
pub(crate) use parts::{AddedBatch, Progress};
pub use prepared::Prepared;
pub use preparer::{Difference, LocalSource, MergeOptions, PlannedSource};
pub use room::Room;
pub(crate) use room::{Hold, Usage};
pub(crate) use scrub::SCRUB_PAUSE;
pub(crate) use search::{Bitmaps, Search, SearchOutcome, Selected, Selection};
pub use spool::Spool;
pub use upkeep::run_upkeep;
pub(crate) use upload::{OwnChain, Upload};
