//! Fast concurrent Bloom filters that grow, expire, merge and travel as files.
//!
//! This is the engine of the bloomsmith server, and works alone: a batch job can build a filter,
//! write it to a file and upload that, or download one and query it in process.
//!
//! ```
//! use bloomsmith_filter::{Filter, Format, Spec};
//!
//! let monday = Filter::new(Spec::capacity(1_000_000, 0.01))?;
//! assert_eq!(monday.add_all(["ada", "grace", "ada"])?, [true, true, false]);
//!
//! let tuesday = Filter::new(*monday.spec())?;
//! tuesday.add("edsger")?;
//! tuesday.merge(&monday)?;
//! assert_eq!(tuesday.contains_all(["ada", "edsger", "alan"])?, [true, true, false]);
//!
//! let mut file = Vec::new();
//! tuesday.export(Format::Native)?.write_to(&mut file)?;
//! let copy = Filter::read_from(std::io::Cursor::new(file))?;
//! assert_eq!(copy.digest(), tuesday.digest());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every method takes `&self` and is safe from many threads, and queries take no lock. Batches are
//! several times faster than single keys, because their cache misses overlap.

mod base;
mod budget;
mod chunk;
mod error;
mod export;
mod filter;
mod foreign_hash;
mod format;
mod geometry;
mod hasher;
mod kernel;
mod key;
mod layer;
mod layer_id;
mod memo;
mod mirror;
mod part;
mod patch;
mod rate_sample;
mod reader;
mod scheme;
mod sizing;
mod source;
mod spec;
mod subscription;
mod window;

pub use base::{Base, BaseOrigin, LayerAddress, MAX_BASES, MAX_HASHERS};
pub use budget::{Budget, Reservation};
pub use chunk::{BRANCH_LINES, LEAF_LINES, LEAVES_PER_BRANCH};
pub use error::{Error, FileError, IfStacked};
pub use export::Export;
pub use filter::{
    Added, BaseStats, Filter, GrowthView, LayerStats, Leaves, Load, MergePlan, MergeReport,
    MergeReservation, MergeRules, Pairing, PatchView, Placement, PreparedMerge, ReplicationView,
    Resources, SetAside, WhenTooFull,
};
pub use format::{
    Format, Header, Origin, PART_CHECKSUM_BYTES, PartChecksum, RedisScan, ShardedHeader,
    SparseEncoder,
};
pub use geometry::Geometry;
pub use hasher::Hasher;
pub use kernel::line_bits::LineBits;
pub use key::{AsKey, Key, KeyHash};
pub use layer_id::LayerId;
pub use mirror::Mirror;
pub use part::{MAX_PARTS, Part};
pub use patch::{LayerBits, Patch};
pub use rate_sample::combined_rate;
pub use reader::FileReader;
pub use scheme::{Funnel, GuavaStrategy, KeyType, RedisHash, Scheme, SparkVersion};
pub use spec::{Growth, Size, Spec, WhenFull};
pub use subscription::{Ask, Update};
pub use window::Clock;
