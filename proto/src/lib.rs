//! The gRPC contract of bloomsmith: its messages, and the tonic client and server.
//!
//! Rust programs will usually prefer the typed SDK, `bloomsmith-client`.

mod batch;
pub mod bitmap;
#[cfg(feature = "convert")]
pub mod convert;
pub mod limits;
#[cfg(feature = "convert")]
pub mod subscription;

#[allow(missing_docs, clippy::all, clippy::unwrap_used)]
#[rustfmt::skip]
#[path = "generated/bloomsmith.v1.rs"]
mod generated;

/// How replicas talk to each other. Not for clients, and not a stable API.
#[doc(hidden)]
#[allow(clippy::all, clippy::unwrap_used)]
#[rustfmt::skip]
#[path = "generated/bloomsmith.replica.v1.rs"]
pub mod replica;

pub use batch::{Batch, KeyList};
pub use generated::*;

/// The encoded `FileDescriptorSet` of the contract and its imports.
pub const DESCRIPTOR: &[u8] = include_bytes!("generated/descriptor.binpb");

/// The domain of every `google.rpc.ErrorInfo` that the server sends.
pub const ERROR_DOMAIN: &str = "bloomsmith";

/// In an `ErrorInfo`'s metadata: the number of the shard for lack of which a call was refused.
pub const MISSING_SHARD_KEY: &str = "missing_shard";

/// In an `ErrorInfo`'s metadata: the reason for which an add was applied only in part.
pub const CAUSE_KEY: &str = "cause";

/// The header with the cluster's id, on a replica's replies to health checks.
pub const CLUSTER_HEADER: &str = "bloomsmith-cluster";
