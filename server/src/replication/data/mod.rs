//! Keys and filters between replicas. `responder` is the called end of all the rest.

pub(crate) mod damage;
mod digests;
pub(crate) mod feeds;
pub(crate) mod queries;
pub(crate) mod quorum;
mod reliability;
pub(crate) mod repair;
pub(crate) mod responder;
pub(crate) mod searches;
pub(crate) mod staging;
pub(crate) mod whole_filters;
pub(crate) mod writes;
