//! Giving a filter's bits to those who keep a copy of them, and taking them from another filter.
//!
//! A subscriber gets a comparison, then the filter's feed, and *marks*. `confirmer` finds, for all
//! subscribers of a name at once, a point of the feed by which this server had every acknowledged
//! key. `session` is one subscriber's stream, and `sources` the other end of one.

mod confirmer;
mod session;
mod sources;

pub(crate) use confirmer::Confirmers;
pub(crate) use session::subscribe;
pub(crate) use sources::{Source, SourceLink, Sources};
