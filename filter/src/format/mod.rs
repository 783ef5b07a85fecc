//! Filters as files: a header, then each layer's words in chunks.

mod checksums;
mod field_reader;
mod foreign;
mod guava;
mod header;
mod layer_entry;
mod lzf;
mod native;
pub(crate) mod redis_dump;
mod redis_layout;
mod redis_scan;
mod sharded;
mod spark;
pub(crate) mod sparse;
mod spec_record;

pub(crate) use checksums::{CHECKSUM_BYTES, Checksums};
pub(crate) use guava::swap_words;
pub(crate) use header::Encoding;
pub use header::{Format, Header, Origin};
pub(crate) use layer_entry::LayerEntry;
pub use redis_scan::RedisScan;
pub use sharded::{PART_CHECKSUM_BYTES, PartChecksum, ShardedHeader};
pub use sparse::SparseEncoder;
