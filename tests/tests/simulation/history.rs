//! What clients asked and were told.

use std::collections::BTreeMap;
use std::time::Duration;

use bloomsmith_proto as pb;

use crate::filters::{Batch, LASTING};
use crate::outcome::Tally;

/// From a call's start to its reply. A call with no clear reply may take effect at any later time.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub begin: Duration,
    pub end: Duration,
}

impl Span {
    pub fn precedes(self, other: Self) -> bool {
        self.end < other.begin
    }

    pub fn overlaps(self, other: Self) -> bool {
        !self.precedes(other) && !other.precedes(self)
    }
}

/// A machine, and how often its disk had been lost.
pub type Disk = (usize, u32);

/// For a call that was not answered from the disk of a known machine.
pub const UNKNOWN_DISK: Disk = (usize::MAX, 0);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Majority,
    Local,
    /// One replica's own state, once the cluster is at rest.
    Settled,
    /// A client's copy. The call's span begins as long before it as the copy may be stale.
    Copy,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// "New" for an add, "maybe" for a query.
    Flags(Vec<bool>),
    /// An acknowledgement without flags.
    Done,
    NotFound,
    /// An error whose reason says that nothing was changed.
    Refused,
    Unknown,
}

/// A query of one batch, or an add of it by any call, merges and imports too.
#[derive(Clone, Debug)]
pub struct KeyCall {
    pub is_add: bool,
    /// It moved a whole file.
    pub is_transfer: bool,
    pub name: String,
    pub batch: Batch,
    pub disk: Disk,
    pub reach: Reach,
    pub span: Span,
    pub answer: Answer,
}

impl KeyCall {
    pub fn succeeded(&self) -> bool {
        matches!(self.answer, Answer::Flags(_) | Answer::Done)
    }

    /// From when a window or an idle time counts. Only an add with a reply of its own is
    /// acknowledged as its keys are stored.
    pub fn stored_at(&self) -> Duration {
        if self.flags().is_empty() { self.span.begin } else { self.span.end }
    }

    pub fn flags(&self) -> &[bool] {
        if let Answer::Flags(flags) = &self.answer { flags } else { &[] }
    }
}

/// A reply that told what a name meant.
#[derive(Debug)]
pub struct Sighting {
    pub name: String,
    pub uid: Option<String>,
    pub span: Span,
}

/// A call or an expiry that took a filter from its name, or may have.
#[derive(Debug)]
pub struct Forgetting {
    pub name: String,
    pub frees_name: bool,
    pub span: Span,
}

#[derive(Debug, Default)]
pub struct History {
    pub specs: BTreeMap<String, pb::FilterSpec>,
    pub key_calls: Vec<KeyCall>,
    pub sightings: Vec<Sighting>,
    pub forgettings: Vec<Forgetting>,
    /// The disks of the last members.
    pub survivors: Vec<Disk>,
    /// When a disk lost keys.
    pub disk_losses: Vec<Duration>,
    /// When a server started.
    pub starts: Vec<Duration>,
    /// When a machine's clock went wrong, and then when it was mended, in turns.
    pub wrong_clocks: Vec<(usize, Duration)>,
    /// The tokens that the revocation recipe's database has.
    pub tokens: Vec<Batch>,
    /// Each token whose revocation returned, and when.
    pub revocations: Vec<(Batch, Duration)>,
    /// Those that show in a single reply.
    pub violations: Vec<String>,
    pub tally: Tally,
    keys_used: u64,
}

impl History {
    pub fn count(&mut self, what: &str) {
        self.add(what, 1);
    }

    pub fn add(&mut self, what: &str, count: u64) {
        *self.tally.entry(what.into()).or_default() += count;
    }

    pub fn new_batch(&mut self, keys: u64) -> Batch {
        self.keys_used += keys;
        self.keys_used - keys..self.keys_used
    }

    /// Whether several machines have each answered queries of lasting filters at a majority.
    pub fn has_answers_from_several(&self) -> bool {
        let mut answers = BTreeMap::<usize, usize>::new();
        for call in self.key_calls.iter().filter(|it| !it.is_add && it.succeeded()) {
            let counts = call.reach == Reach::Majority
                && call.disk != UNKNOWN_DISK
                && LASTING.contains(&&*call.name);
            *answers.entry(call.disk.0).or_default() += usize::from(counts);
        }
        answers.values().filter(|&&count| count >= 12).count() >= 2
    }

    /// Whether the last add of `batch` to `name` found no such filter.
    pub fn was_not_found(&self, name: &str, batch: &Batch) -> bool {
        let mut calls = self.key_calls.iter().rev();
        let last = calls.find(|it| it.is_add && it.name == name && it.batch == *batch);
        last.is_some_and(|it| it.answer == Answer::NotFound)
    }

    /// The batches for `name` that no call acknowledged.
    pub fn unacknowledged(&self, name: &str) -> Vec<Batch> {
        let acknowledged = self.acknowledged(&[name], usize::MAX);
        let adds = self.key_calls.iter().filter(|it| it.is_add && it.name == name);
        let mut batches: Vec<_> = adds.map(|add| add.batch.clone()).collect();
        batches.retain(|batch| !acknowledged.contains(batch));
        batches.sort_by_key(|batch| batch.start);
        batches.dedup();
        batches
    }

    /// Up to `count` batches that one of `names` acknowledged, mostly of late.
    pub fn acknowledged(&self, names: &[&str], count: usize) -> Vec<Batch> {
        let is_fit = |it: &&KeyCall| it.is_add && it.succeeded() && names.contains(&&*it.name);
        let adds = self.key_calls.iter().rev().filter(is_fit);
        let mut batches: Vec<_> = adds.map(|add| add.batch.clone()).collect();
        if let Some(older) = batches.get_mut(count / 2..) {
            fastrand::shuffle(older);
        }
        batches.truncate(count);
        batches.sort_by_key(|batch| batch.start);
        batches.dedup();
        batches
    }
}
