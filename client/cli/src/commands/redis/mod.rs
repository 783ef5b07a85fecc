//! Reading a filter from a live RedisBloom.

mod address;
mod connection;
mod scan;

pub use address::looks_like_url;
pub use scan::RedisFilter;
