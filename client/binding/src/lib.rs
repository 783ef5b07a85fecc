//! What the Python and Node libraries share. Each of them only converts its language's values and
//! waits in its language's way.
//!
//! Settings, and calls that carry no keys, cross as JSON. So a new call is one variant in
//! `calls.rs`, and one typed method in each language. Keys cross as the SDK's `KeyBatch`, and
//! answers as one byte a key.

#![forbid(unsafe_code)]

mod calls;
mod error;
mod files;
mod following;
mod keys;
mod options;
mod pipeline;
mod policy;
mod search;
mod settings;

pub use calls::{call, call_filter};
pub use error::{Error, Result, within};
pub use files::{Download, Upload};
pub use following::{Follower, parse_copy_options};
pub use keys::{Op, answer_batch, answer_each, answer_one, code, push_parts};
pub use options::parse_consistency;
pub use pipeline::Pipeline;
pub use search::{SearchFields, Searcher, parse_search, search_batch};
pub use settings::builder;
