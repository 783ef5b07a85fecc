//! Applying changes that a writer has decided: the one way in which the catalog changes, on a
//! single server and on a replica alike.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bloomsmith_filter::Filter;
use serde::{Deserialize, Serialize};

use super::entry::UnfinishedMerge;
use super::manifest::{BitsFile, Event, Step};
use super::prepared::PreparedId;
use super::{Agreed, Catalog, ClaimChange, Claims, Command, Entry, Record, Store, Uid};
use crate::error::Result;

/// Commands that are applied together must not share a name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// A create takes the filter that was prepared under its uid, if there is one.
    Command(Command),
    /// A replica that lacks the prepared file gets the bits by repair.
    Merge {
        uid: Uid,
        prepared: PreparedId,
    },
    Claim(ClaimChange),
    /// Replaces all that was agreed before.
    Adopt {
        catalog: Catalog,
        claims: Claims,
    },
}

/// What some changes come to.
#[derive(Default)]
struct Plan {
    events: Vec<Event>,
    born: Vec<Arc<Entry>>,
    retired: Vec<Uid>,
    merges: BTreeMap<Uid, (Arc<Entry>, BitsFile, PreparedId)>,
    used: Vec<PreparedId>,
}

impl Store {
    /// Stores and applies `changes` in one write, with a replica's `agreed`. A filter that does not
    /// fit the budget is taken all the same, and refuses its first write. The bits of a merge are
    /// left to [`finish_merges`](Self::finish_merges). Blocks.
    pub fn apply(&self, changes: &[Change], agreed: Option<Agreed>) -> Result<()> {
        let _one_at_a_time = self.changing.lock();
        let mut plan = Plan::default();
        for change in changes {
            self.plan(change, &mut plan)?;
        }
        plan.events.extend(agreed.map(|agreed| Event::Follow { step: Step::Nothing, agreed }));
        let Plan { events, born, retired, merges, used } = plan;
        let Some(event) = Event::of_all(events) else { return Ok(()) };

        self.entries.write().extend(born.iter().map(|entry| (entry.uid, Arc::clone(entry))));
        // Locked first, or a checkpoint could replace a merge's file before its bits are in memory.
        let unfinished: Vec<_> = merges.values().map(|(entry, ..)| entry.merging.lock()).collect();
        let spools = used.iter().filter_map(|id| self.prepared.take_spool(*id)).collect();
        if let Err(error) = self.record(spools, |_| event) {
            self.remove_entries(born.iter().map(|entry| entry.uid));
            return Err(error);
        }
        for (mut unfinished, (_, file, id)) in unfinished.into_iter().zip(merges.values()) {
            unfinished.push(UnfinishedMerge { file: *file, room: self.prepared.take_room(*id) });
        }
        used.into_iter().for_each(|id| self.prepared.remove(id));

        // The old bits go first, so that a filter that fills the budget can be cleared.
        self.remove_entries(retired.into_iter());
        for entry in born {
            if let Some(window) = entry.filter.spec().window {
                let mut shortest = self.shortest_window.write();
                *shortest = Some(shortest.map_or(window, |other| other.min(window)));
            }
            // If an export still holds a cleared filter's bits, the first add allocates instead.
            let _ = entry.filter.allocate();
        }
        Ok(())
    }

    fn plan(&self, change: &Change, plan: &mut Plan) -> Result<()> {
        match change {
            Change::Command(command) => {
                let Ok(effect) = self.catalog(|catalog| catalog.check(command)) else {
                    return Ok(());
                };
                let file = self.plan_entry(effect.record, plan)?;
                plan.retired.extend(effect.retired);
                plan.events.push(Event::Command { command: command.clone(), file });
            }
            &Change::Merge { uid, prepared } => {
                if let (Some(entry), Some(file)) = (self.entry(uid), self.prepared_file(prepared)) {
                    plan.merges.insert(uid, (entry, file, prepared));
                    plan.used.push(prepared);
                    plan.events.push(Event::Merge { uid, file });
                }
            }
            Change::Claim(change) => plan.events.push(Event::Claim(change.clone())),
            Change::Adopt { catalog, claims } => {
                plan.events.push(Event::Adopt { catalog: catalog.clone(), claims: claims.clone() });
                let mut kept = HashSet::new();
                for (_, record) in catalog.list("", "") {
                    kept.insert(record.uid);
                    if let Some(file) = self.plan_entry(*record, plan)? {
                        plan.events.push(Event::Merge { uid: record.uid, file });
                    }
                }
                plan.retired.extend(self.entries.read().keys().filter(|uid| !kept.contains(uid)));
            }
        }
        Ok(())
    }

    /// Makes the entry of `record` if it has none, and returns the file that has its bits.
    fn plan_entry(
        &self,
        Record { uid, spec }: Record,
        plan: &mut Plan,
    ) -> Result<Option<BitsFile>> {
        if self.entry(uid).is_some() {
            return Ok(None);
        }
        plan.used.push(uid);
        let file = self.prepared_file(uid);
        if let Some(entry) = self.prepared.entry(uid) {
            plan.born.push(entry);
            return Ok(file);
        }
        let entry = Entry::new(uid, Filter::unallocated(spec, &self.resources)?, None);
        // An import that was staged before a restart is only on disk.
        let loaded = file.filter(|file| {
            let outcome = self.merge_file(&entry, &mut UnfinishedMerge { file: *file, room: None });
            let warn = |error: &_| tracing::error!(%uid, "leaving an import to repair: {error}");
            outcome.inspect_err(warn).is_ok()
        });
        plan.born.push(entry);
        Ok(loaded)
    }

    fn remove_entries(&self, uids: impl Iterator<Item = Uid>) {
        let mut entries = self.entries.write();
        let removed: Vec<_> = uids.filter_map(|uid| entries.remove(&uid)).collect();
        // Freeing a large filter must not hold up lookups.
        drop(entries);
        drop(removed);
    }
}
