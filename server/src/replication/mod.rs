//! What replicas do for each other. docs/replication.md has the argument.
//!
//! Raft elects the writer, and orders the catalog and the membership. Keys need no order, since
//! bits only grow, so they go straight to majorities, and any two of those share a replica.
//!
//! | Folder | Holds | Uses |
//! |---|---|---|
//! | `data` | Queries, writes, repair and files, at a majority | All below |
//! | `control` | Who is a member, who is the writer, and whether this replica may count | All below |
//! | `raft` | openraft, on this server's disk and links | All below |
//! | `transport` | The connections to other replicas | `protocol` |
//! | `protocol` | What replicas send each other | |

pub(crate) mod control;
mod data;
mod displacement;
mod open;
pub(crate) mod protocol;
pub(crate) mod raft;
mod replica;
mod rpc;
mod single_server_rpc;
mod transport;

pub(crate) use control::leadership::WriterLocation;
pub(crate) use control::recovery::Restart;
pub(crate) use control::reports::{ReplicaReport, ReplicaState};
pub(crate) use control::status::{Health, vitals_of};
pub(crate) use data::feeds::FeedCursors;
pub(crate) use data::searches::search_at_majority;
pub(crate) use displacement::Displacement;
pub(crate) use open::{open_store, was_replica};
pub(crate) use protocol::Term;
pub(crate) use replica::{Replica, ReplicaConfig};
pub(crate) use rpc::{replica_rpc, sender_of};
pub(crate) use single_server_rpc::SingleServerRpc;
pub(crate) use transport::{Contact, Dialer, Envelope};
