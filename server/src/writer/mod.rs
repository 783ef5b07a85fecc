//! The writer decides every change: adds, growth, merges, imports and commands.
//!
//! A single server is always its own writer. In a cluster it is Raft's leader, which runs the same
//! [`Adder`] and [`FilterChanges`] within an [`ElectedWriter`]. The other replicas forward to it, in `routing`.

mod adds;
mod clock;
mod committer;
mod comparison;
mod decisions;
mod elected;
mod expiry;
mod filter_changes;
mod harmless_bits;
mod in_flight;
mod order;
mod pulls;
mod queue;
mod role;
mod tenure;

pub(crate) use adds::{AddOutcome, Adder};
pub(crate) use elected::{ElectedWriter, HashedBatch};
pub(crate) use filter_changes::{FilterChanges, Import, ImportedPart, MergeOutcome, MergeSource};
pub(crate) use order::{BatchOrder, BatchTurn};
pub(crate) use pulls::{FollowProgress, Pull};
pub(crate) use role::WriterRole;
