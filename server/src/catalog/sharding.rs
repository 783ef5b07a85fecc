//! What a shard's catalog has beside its filters. docs/sharding.md has the argument.
//!
//! A change to a sharded filter is *open* in the first shard's catalog while each shard takes its
//! *steps*. A name has one open change at a time, and a shard takes each step at most once. So
//! anyone may repeat the steps, however late.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::moment::Moment;
use super::name::{Name, Uid};
use super::policy::PolicyEdit;
use super::record::Record;

/// Which shard a group of servers is. It never changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    /// The same for all shards that belong together.
    pub cluster: Uuid,
    pub shard: u16,
}

/// Names a change from before it is open.
pub type ChangeId = Uuid;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenChange {
    pub id: ChangeId,
    /// Higher than that of any earlier change.
    pub number: u64,
    pub name: Name,
    /// It concerns the shards below this.
    pub part_count: u16,
    pub plan: Plan,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plan {
    /// `record` is that of the whole filter.
    Create {
        record: Record,
    },
    /// Only the server that has the file can take its steps, and it counts up while it does.
    Import {
        signs_of_life: u64,
    },
    /// A create or an import that failed. What it made is removed.
    Undo,
    Delete {
        uid: Uid,
    },
    Clear {
        old_uid: Uid,
        new_uid: Uid,
    },
    Update {
        edit: PolicyEdit,
    },
    /// `replaced_parts` is 0 if the new name is free.
    Rename {
        uid: Uid,
        new_name: Name,
        replaced_parts: u16,
    },
}

/// One shard's share of one phase of a change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// That of the change.
    pub number: u64,
    pub phase: Phase,
    /// Every change with a lower number has ended.
    pub ended_below: u64,
}

/// In the order in which they come. A step is not taken after one of a later phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    RemoveReplaced,
    Apply,
    Undo,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sharding {
    seat: Option<Seat>,
    /// The most parts that a filter here has ever had, or 0.
    most_parts: u16,
    /// A rename is under both of its names.
    open: BTreeMap<Name, OpenChange>,
    last_number: u64,
    /// The latest phase that was taken here, of each change from `ended_below` on.
    taken: BTreeMap<u64, Phase>,
    ended_below: u64,
}

impl OpenChange {
    /// Whether the name means no filter yet, whatever parts there are.
    pub(crate) fn is_making(&self) -> bool {
        matches!(self.plan, Plan::Create { .. } | Plan::Import { .. } | Plan::Undo)
    }

    fn names(&self) -> impl Iterator<Item = &Name> {
        let new_name = match &self.plan {
            Plan::Rename { new_name, .. } => Some(new_name),
            _ => None,
        };
        std::iter::once(&self.name).chain(new_name)
    }
}

impl Sharding {
    pub(crate) fn seat(&self) -> Option<Seat> {
        self.seat
    }

    /// How many shards a list must have for a server to answer from this catalog.
    pub(crate) fn shards_needed(&self) -> u16 {
        self.most_parts.max(self.seat.map_or(0, |seat| seat.shard) + 1)
    }

    pub(crate) fn open_change(&self, name: &Name) -> Option<&OpenChange> {
        self.open.get(name)
    }

    pub fn open_changes(&self) -> impl Iterator<Item = &OpenChange> {
        self.open.iter().filter(|(name, change)| **name == change.name).map(|(_, change)| change)
    }

    /// `change` must be open.
    pub(crate) fn step_of(&self, change: &OpenChange, phase: Phase) -> Step {
        let lowest = self.open.values().map(|it| it.number).fold(change.number, u64::min);
        Step { number: change.number, phase, ended_below: lowest }
    }

    pub(super) fn take_seat(&mut self, seat: Seat) {
        self.seat.get_or_insert(seat);
    }

    pub(super) fn note_parts(&mut self, count: u16) {
        self.most_parts = self.most_parts.max(count);
    }

    pub(super) fn begin(
        &mut self,
        id: ChangeId,
        name: Name,
        part_count: u16,
        plan: Plan,
        now: Moment,
    ) {
        // By the clock too, so that numbers still rise after this catalog is recovered from an
        // older one.
        self.last_number = (self.last_number + 1).max(now.wall.saturating_mul(1000));
        self.note_parts(part_count);
        let change = OpenChange { id, number: self.last_number, name, part_count, plan };
        self.open.extend(change.names().map(|name| (name.clone(), change.clone())));
    }

    /// Only for a change with one name.
    pub(super) fn change_plan(&mut self, name: &Name, change: impl FnOnce(&mut Plan)) {
        if let Some(open) = self.open.get_mut(name) {
            change(&mut open.plan);
        }
    }

    pub(super) fn end(&mut self, name: &Name) {
        let Some(change) = self.open.remove(name) else { return };
        for name in change.names() {
            self.open.remove(name);
        }
    }

    pub(super) fn is_spent(&self, step: Step) -> bool {
        step.number < self.ended_below
            || self.taken.get(&step.number).is_some_and(|&phase| phase >= step.phase)
    }

    pub(super) fn note_taken(&mut self, step: Step) {
        let phase = self.taken.entry(step.number).or_insert(step.phase);
        *phase = step.phase.max(*phase);
        self.ended_below = self.ended_below.max(step.ended_below);
        self.taken = self.taken.split_off(&self.ended_below);
    }
}
