//! What the `catalog` file holds: the catalog, and which other files have each filter's bits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Uid;
use super::catalog::{Catalog, Change, Command, Refusal};
use super::durable::ledger::State;
use super::durable::log::Lengths;
use super::following::{Agreed, Identity, Step};

/// A filter's native file. A filter is the union of its files and of its records in the log.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct BitsFile {
    pub(super) id: Uuid,
    pub(super) bytes: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Stored {
    pub(super) files: Vec<BitsFile>,
    /// Outlasts the damaged file, so that a filter that lost keys never serves again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) damage: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) catalog: Catalog,
    /// Has exactly the uids of the catalog.
    pub(super) stored: BTreeMap<Uid, Stored>,
    /// Never removed, so that someone can look into them.
    pub(super) damaged_files: BTreeSet<String>,
    /// The segments of the log that must exist. Later ones may too.
    pub(super) segments: Option<RangeInclusive<u64>>,
    /// A fault before one of these is damage, however much it looks like a torn end.
    pub(super) lengths: Lengths,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) identity: Option<Identity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) agreed: Option<Agreed>,
    /// For each filter, the replicas whose bits did not fit, and why.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) dropped: BTreeMap<Uid, BTreeMap<u64, String>>,
}

/// A new file that holds all of a filter, and the files that it makes needless.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Rewrite {
    pub(super) uid: Uid,
    pub(super) file: BitsFile,
    pub(super) replaces: Vec<BitsFile>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Event {
    /// `file` holds the bits of an imported filter.
    Command {
        command: Command,
        file: Option<BitsFile>,
    },
    Merge {
        uid: Uid,
        file: BitsFile,
    },
    /// The log reaches at least to the segment `last`, and those of `lengths` have ended.
    Segment {
        last: u64,
        lengths: Lengths,
    },
    /// None makes it a single server's directory again.
    Identity(Option<Identity>),
    Follow {
        step: Step,
        agreed: Agreed,
    },
    /// Bits that the replica `from` sent did not fit.
    Dropped {
        uid: Uid,
        from: u64,
        cause: String,
    },
    /// Nothing more is awaited from that replica.
    Regained {
        uid: Uid,
        from: u64,
    },
    /// The log now starts at `segment`.
    Checkpoint {
        segment: u64,
        rewrites: Vec<Rewrite>,
    },
}

#[derive(Default)]
pub(super) struct Effect {
    /// What a command did.
    pub(super) change: Option<Result<Change, Refusal>>,
    /// Files that nothing refers to any more.
    pub(super) garbage: Vec<BitsFile>,
}

impl State for Manifest {
    type Event = Event;
    type Effect = Effect;

    fn apply(&mut self, event: Event) -> Effect {
        let mut effect = Effect::default();
        match event {
            Event::Command { command, file } => self.execute(command, file, &mut effect),
            Event::Identity(identity) => {
                self.agreed = self.agreed.take().filter(|_| identity.is_some());
                self.identity = identity;
            }
            Event::Follow { step, agreed } => {
                self.agreed = Some(agreed);
                match step {
                    Step::Nothing => {}
                    Step::Command(command) => self.execute(command, None, &mut effect),
                    Step::Adopt(catalog) => self.adopt(catalog, &mut effect.garbage),
                }
            }
            Event::Dropped { uid, from, cause } => {
                self.dropped.entry(uid).or_default().insert(from, cause);
            }
            Event::Regained { uid, from } => {
                self.dropped.entry(uid).or_default().remove(&from);
            }
            Event::Merge { uid, file } => self.attach(uid, file, &[], &mut effect.garbage),
            Event::Segment { last, mut lengths } => {
                let known = self.segments.take().unwrap_or(1..=1);
                self.segments = Some(*known.start()..=last.max(*known.end()));
                self.lengths.append(&mut lengths);
            }
            Event::Checkpoint { segment, rewrites } => {
                self.segments = Some(segment..=segment);
                self.lengths.retain(|&number, _| number >= segment);
                for Rewrite { uid, file, replaces } in rewrites {
                    self.attach(uid, file, &replaces, &mut effect.garbage);
                }
            }
        }
        self.dropped.retain(|uid, senders| !senders.is_empty() && self.stored.contains_key(uid));
        effect
    }
}

impl Manifest {
    /// Each filter has a uid and an entry in `stored` of its own.
    pub(super) fn is_consistent(&self) -> bool {
        let mut uids: Vec<_> = self.catalog.list("", "").map(|(_, record)| record.uid).collect();
        uids.sort_unstable();
        uids.iter().eq(self.stored.keys())
    }

    fn execute(&mut self, command: Command, file: Option<BitsFile>, effect: &mut Effect) {
        let change = self.catalog.apply(command);
        if let Ok(Change { record, retired }) = change {
            self.stored.entry(record.uid).or_default().files.extend(file);
            let retired = retired.and_then(|uid| self.stored.remove(&uid));
            effect.garbage.extend(retired.into_iter().flat_map(|stored| stored.files));
        } else {
            effect.garbage.extend(file);
        }
        effect.change = Some(change);
    }

    fn adopt(&mut self, catalog: Catalog, garbage: &mut Vec<BitsFile>) {
        let mut old = std::mem::take(&mut self.stored);
        for (_, record) in catalog.list("", "") {
            self.stored.insert(record.uid, old.remove(&record.uid).unwrap_or_default());
        }
        garbage.extend(old.into_values().flat_map(|stored| stored.files));
        self.catalog = catalog;
    }

    fn attach(
        &mut self,
        uid: Uid,
        file: BitsFile,
        replaces: &[BitsFile],
        garbage: &mut Vec<BitsFile>,
    ) {
        match self.stored.get_mut(&uid) {
            Some(Stored { files, .. }) => {
                garbage.extend(files.extract_if(.., |old| replaces.contains(old)));
                files.push(file);
            }
            None => garbage.push(file),
        }
    }
}
