//! The typed Rust SDK for bloomsmith, a Bloom filter service.
//!
//! ```no_run
//! use bloomsmith_client::{Added, Client, Spec};
//!
//! # async fn run() -> bloomsmith_client::Result<()> {
//! let client = Client::connect("127.0.0.1:50051").await?;
//! let seen = client.create("seen", Spec::capacity(1_000_000).fp_rate(0.001)).await?;
//!
//! assert_eq!(seen.add("alice").await?, Added::New);
//! assert_eq!(seen.contains_all(["alice", "bob"]).await?, [true, false]);
//! # Ok(()) }
//! ```
//!
//! A [`Client`] is one connection and a [`Filter`] is a name on it. Both are cheap to clone and to
//! share between tasks. They need a Tokio runtime with I/O and time enabled.
//!
//! | Keys | Add | Query |
//! |---|---|---|
//! | One | [`Filter::add`] | [`Filter::contains`] |
//! | A slice or an iterator | [`Filter::add_all`] | [`Filter::contains_all`] |
//! | A stream | [`Filter::add_stream`] | [`Filter::contains_stream`] |
//! | Any number, with no answer for each | [`Filter::bulk_add`] | |
//! | One [`KeyBatch`] | [`Filter::add_batch`] | [`Filter::contains_batch`] |
//! | A stream of [`KeyBatch`]es | [`Filter::add_batches`] | [`Filter::contains_batches`] |
//!
//! [`Filter::copy`] keeps a filter's bits in this process, for queries without a call.
//!
//! A key is text, bytes, an integer, a tuple of those, or any type that implements [`Key`].
//!
//! # Replicas
//!
//! Give [`Client::connect`] several addresses (`"a:50051,b:50051,c:50051"`), or a DNS name with a
//! record for each replica. The client picks a healthy one at random, and moves its calls to
//! another when that one fails, turns unhealthy or is silent for about a second. [`Consistency`]
//! says which replicas take part in a call.
//!
//! # Security
//!
//! A server that other machines can reach wants [`Tls`] and a [`Token`]. Give both to
//! [`Client::builder`].
//!
//! # Failures
//!
//! Calls are [retried](ClientBuilder::retries) when the connection breaks or the server restarts,
//! and streams resume from their first unanswered batch. An add whose reply was lost may have been
//! applied, so a key that its retry finds is [`Added::Unknown`], not [`Added::Seen`]. A server
//! that stops answering gives a [timeout](ClientBuilder::timeout). [`Error::kind`] tells errors
//! apart.

#![forbid(unsafe_code)]

mod batch;
mod client;
mod cluster;
mod connection;
mod consistency;
mod copy;
#[cfg(feature = "parse-duration")]
mod duration;
mod error;
mod export;
mod filter;
mod follower;
mod import;
mod info;
#[cfg(feature = "json")]
pub mod json;
mod key;
mod lane;
mod merge;
mod named_filter;
mod pipeline;
mod policy;
mod reply;
mod retry;
mod search;
mod session;
mod source;
mod spec;
mod subscription;
mod template;
mod tls;
// Public for the server, which tells of the same mistakes. Not a stable API.
#[doc(hidden)]
pub mod tls_mistake;
mod token;
mod uptime;
mod wire_enum;

pub use batch::KeyBatch;
pub use client::{Client, ClientBuilder};
pub use cluster::{ClusterStatus, Recovery, ReplicaState, ReplicaStatus};
#[doc(hidden)]
pub use connection::Connector;
pub use consistency::Consistency;
pub use copy::{CopyOptions, LiveCopy};
#[cfg(feature = "parse-duration")]
pub use duration::parse_duration;
pub use error::{Error, ErrorKind, Result};
pub use export::Export;
pub use filter::Filter;
pub use follower::{FollowStatus, Follower};
pub use import::ImportOptions;
pub use info::{BaseInfo, Created, Digest, FilterInfo, LayerInfo};
pub use key::{Key, KeyRef, KeyWriter};
pub use merge::{MergeFrom, MergeReport};
pub use policy::{Policy, Update};
pub use reply::{Added, Answer, BulkSummary, Reply};
pub use search::{Found, Search};
pub use source::KeySource;
pub use spec::{FileFormat, Funnel, KeyType, Scheme, Spec, WhenFull};
#[doc(hidden)]
pub use subscription::Subscription;
pub use template::{Template, TemplateInfo};
pub use tls::Tls;
pub use token::Token;
