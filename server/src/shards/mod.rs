//! Reaching the servers of other shards. What they ask of each other is in `service::sharded`, and
//! docs/sharding.md has the argument.

mod batch_link;
mod contact;
mod contacts;
mod discovery;
mod list;
mod rpc;
mod sequences;
mod server;
mod wire;

pub(crate) use batch_link::RemoteSequence;
pub(crate) use contacts::{Purpose, Shards};
pub(crate) use discovery::{Position, Unplaced};
pub use list::ShardList;
pub(crate) use rpc::shard_rpc;
pub(crate) use server::{AddOrder, AddTurn, ShardServer};
pub(crate) use wire::{PartKeys, Piece, Pieces, ServerState};
