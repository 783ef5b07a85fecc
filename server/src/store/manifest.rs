//! What the `catalog` file holds: the catalog, and which other files have each filter's bits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::files::key_log::SegmentLengths;
use super::files::ledger::LedgerState;
use crate::catalog::{
    Catalog, ClaimChange, Claims, Command, CommandEffect, Moment, PreparedId, Uid,
};

/// Who this disk is. It is stored with the keys, so a disk that loses them is someone else.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub replica: u64,
    pub cluster: Option<Uuid>,
    /// Its filters are to be those of a new cluster, so it joins no other.
    pub is_founder: bool,
    /// The cluster that its filters are from, after it has left that under another id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former_cluster: Option<Uuid>,
    /// How far its catalog had followed that cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former_version: Option<u64>,
}

impl Identity {
    /// Whether it joins the first cluster that asks it to.
    pub(crate) fn is_free(&self) -> bool {
        self.cluster.is_none() && !self.is_founder
    }
}

/// How far the catalog has followed the cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agreed {
    /// The number of entries of Raft's log that are applied.
    pub version: u64,
    /// Whatever else was agreed, which means nothing to the store.
    pub state: serde_json::Value,
}

/// A filter's native file. A filter is the union of its files and of its records in the log.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct BitsFile {
    pub(super) id: Uuid,
    pub(super) bytes: u64,
    /// Where it starts, if it is part of a pack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) offset: Option<u64>,
}

impl BitsFile {
    pub(super) fn is_in_pack(&self) -> bool {
        self.offset.is_some()
    }
}

/// What is on disk of one filter.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Stored {
    /// Boxed, since every filter pays for the size of this struct.
    pub(super) files: Box<[BitsFile]>,
    /// Outlasts the damaged file, so that a filter that lost keys does not serve until it is refilled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) damage: Option<Box<str>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) catalog: Catalog,
    /// Has exactly the uids of the catalog.
    pub(super) stored: BTreeMap<Uid, Stored>,
    /// The uids of `stored` that have damage, once the store is open.
    #[serde(skip)]
    pub(super) damaged: BTreeSet<Uid>,
    /// Never removed, so that someone can look into them.
    pub(super) damaged_files: BTreeSet<String>,
    /// The segments of the log that must exist. Later ones may too.
    pub(super) segments: Option<RangeInclusive<u64>>,
    /// A fault before one of these is damage, however much it looks like a torn end.
    pub(super) lengths: SegmentLengths,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) identity: Option<Identity>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) agreed: Option<Agreed>,
    /// For each filter, the replicas whose bits did not fit, and why.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) dropped: BTreeMap<Uid, BTreeMap<u64, String>>,
    #[serde(default, skip_serializing_if = "Claims::is_empty")]
    pub(super) claims: Claims,
    /// The files of imports and merges that the cluster may yet agree on.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) staged: BTreeMap<PreparedId, BitsFile>,
}

/// What a version of a replica does to the catalog. It is written as `Nothing`, after events of
/// their own. The first release wrote the others.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FollowStep {
    Nothing,
    Command(Command),
    Adopt(Catalog),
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
pub(super) enum ManifestEvent {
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
        lengths: SegmentLengths,
    },
    /// None makes it a single server's directory again.
    Identity(Option<Identity>),
    Follow {
        step: FollowStep,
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
    Claim(ClaimChange),
    Time(Moment),
    Adopt {
        catalog: Catalog,
        claims: Claims,
    },
    Staged {
        id: PreparedId,
        file: BitsFile,
    },
    Unstaged {
        id: PreparedId,
    },
    /// The files of these damaged filters have every key again.
    Refilled {
        uids: Vec<Uid>,
    },
    /// Events that share a write.
    Batch(Vec<ManifestEvent>),
}

impl ManifestEvent {
    /// One event that does what `events` do, unless there are none.
    pub(super) fn of_all(mut events: Vec<Self>) -> Option<Self> {
        if events.len() > 1 { Some(Self::Batch(events)) } else { events.pop() }
    }
}

impl LedgerState for Manifest {
    type Event = ManifestEvent;
    /// The files that a filter no longer refers to.
    type Effect = Vec<BitsFile>;

    fn apply(&mut self, event: ManifestEvent) -> Vec<BitsFile> {
        let mut garbage = Vec::new();
        match event {
            ManifestEvent::Batch(events) => {
                garbage.extend(events.into_iter().flat_map(|event| self.apply(event)));
            }
            ManifestEvent::Command { command, file } => self.execute(command, file, &mut garbage),
            ManifestEvent::Claim(change) => {
                self.claims.apply(change, |uid| self.stored.contains_key(&uid))
            }
            ManifestEvent::Time(time) => self.catalog.set_time(time),
            ManifestEvent::Adopt { catalog, claims } => {
                self.adopt(catalog, &mut garbage);
                self.claims = claims;
            }
            ManifestEvent::Refilled { uids } => {
                for uid in uids {
                    self.damaged.remove(&uid);
                    if let Some(stored) = self.stored.get_mut(&uid) {
                        stored.damage = None;
                    }
                }
            }
            ManifestEvent::Staged { id, file } => garbage.extend(self.staged.insert(id, file)),
            ManifestEvent::Unstaged { id } => garbage.extend(self.staged.remove(&id)),
            ManifestEvent::Identity(identity) => {
                if identity.is_none() {
                    self.agreed = None;
                    self.claims = Claims::default();
                    garbage.extend(std::mem::take(&mut self.staged).into_values());
                }
                self.identity = identity;
            }
            ManifestEvent::Follow { step, agreed } => {
                self.agreed = Some(agreed);
                match step {
                    FollowStep::Nothing => {}
                    FollowStep::Command(command) => self.execute(command, None, &mut garbage),
                    FollowStep::Adopt(catalog) => self.adopt(catalog, &mut garbage),
                }
            }
            ManifestEvent::Dropped { uid, from, cause } => {
                self.dropped.entry(uid).or_default().insert(from, cause);
            }
            ManifestEvent::Regained { uid, from } => {
                self.dropped.entry(uid).or_default().remove(&from);
            }
            ManifestEvent::Merge { uid, file } => self.attach(uid, file, &[], &mut garbage),
            ManifestEvent::Segment { last, mut lengths } => {
                let known = self.segments.take().unwrap_or(1..=1);
                self.segments = Some(*known.start()..=last.max(*known.end()));
                self.lengths.append(&mut lengths);
            }
            ManifestEvent::Checkpoint { segment, rewrites } => {
                self.segments = Some(segment..=segment);
                self.lengths.retain(|&number, _| number >= segment);
                for Rewrite { uid, file, replaces } in rewrites {
                    self.attach(uid, file, &replaces, &mut garbage);
                }
            }
        }
        self.dropped.retain(|uid, senders| !senders.is_empty() && self.stored.contains_key(uid));
        self.damaged.retain(|uid| self.stored.contains_key(uid));
        garbage
    }

    fn is_for_adds(event: &ManifestEvent) -> bool {
        // The time comes before the commands, and a replica's version after them.
        let ManifestEvent::Batch(events) = event else { return false };
        let [ManifestEvent::Time(_), rest @ ..] = &events[..] else { return false };
        rest.iter().all(|event| match event {
            ManifestEvent::Command { command, .. } => command.is_for_adds(),
            event => matches!(event, ManifestEvent::Follow { step: FollowStep::Nothing, .. }),
        })
    }
}

impl Manifest {
    /// Each filter has a uid and an entry in `stored` of its own.
    pub(super) fn is_consistent(&self) -> bool {
        let mut uids: Vec<_> = self.catalog.iter().map(|(_, record)| record.uid).collect();
        uids.sort_unstable();
        uids.iter().eq(self.stored.keys())
    }

    /// Of all files that are stored or staged.
    pub(super) fn file_ids(&self) -> BTreeSet<Uuid> {
        let stored = self.stored.values().flat_map(|stored| &stored.files);
        stored.chain(self.staged.values()).map(|file| file.id).collect()
    }

    fn execute(&mut self, command: Command, file: Option<BitsFile>, garbage: &mut Vec<BitsFile>) {
        let Ok(CommandEffect { record: Some(record), retired }) = self.catalog.apply(command)
        else {
            garbage.extend(file);
            return;
        };
        self.stored.entry(record.uid).or_default();
        if let Some(file) = file {
            self.attach(record.uid, file, &[], garbage);
        }
        if let Some(uid) = retired {
            self.claims.remove(uid);
            garbage.extend(self.stored.remove(&uid).into_iter().flat_map(|stored| stored.files));
        }
    }

    fn adopt(&mut self, catalog: Catalog, garbage: &mut Vec<BitsFile>) {
        let mut old = std::mem::take(&mut self.stored);
        for (_, record) in catalog.iter() {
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
        self.staged.retain(|_, staged| *staged != file);
        match self.stored.get_mut(&uid) {
            Some(Stored { files, .. }) => {
                let mut kept = files.to_vec();
                garbage.extend(kept.extract_if(.., |old| replaces.contains(old)));
                kept.push(file);
                *files = kept.into();
            }
            None => garbage.push(file),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What only a replica stores, and only for a while, so that no golden directory has it.
    #[test]
    fn claims_and_staged_files_keep_their_stored_form() {
        let mut lines = include_str!("golden/replica-catalog.jsonl").lines();
        let snapshot = lines.next().unwrap();
        let mut manifest: Manifest = serde_json::from_str(snapshot).unwrap();
        assert_eq!(serde_json::to_string(&manifest).unwrap(), snapshot);
        for line in lines {
            let event: ManifestEvent = serde_json::from_str(line).unwrap();
            assert_eq!(serde_json::to_string(&event).unwrap(), line);
            manifest.apply(event);
        }
        assert!(manifest.claims.is_empty() && manifest.staged.is_empty());
    }
}
