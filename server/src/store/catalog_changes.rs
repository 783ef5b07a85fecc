//! Applying changes that a writer has decided: the one way in which the catalog changes, on a
//! single server and on a replica alike.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use bloomsmith_filter::{Filter, Resources};
use parking_lot::Mutex;
use uuid::Uuid;

use super::bits::load_file;
use super::entry::{FilterEntry, UnfinishedMerge};
use super::filters::Filters;
use super::manifest::{Agreed, BitsFile, FollowStep, Identity, ManifestEvent};
use super::manifest_file::ManifestFile;
use super::prepared::{Prepared, PreparedSet, SpooledFile};
use super::room::{Room, Usage};
use crate::catalog::{
    Catalog, Change, ClaimChange, Claims, Command, Moment, Name, Prefix, PreparedId, Record, Uid,
};
use crate::error::Result;
use crate::platform::Disk;

pub struct CatalogChanges {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) resources: Resources,
    pub(super) manifest: Arc<ManifestFile>,
    pub(super) filters: Arc<Filters>,
    pub(super) room: Arc<Room>,
    pub(super) prepared: Arc<PreparedSet>,
    /// Held from planning changes until they are applied, and while files are staged.
    pub(super) applying: Mutex<()>,
}

/// What some changes come to.
#[derive(Default)]
struct Plan {
    now: Moment,
    events: Vec<ManifestEvent>,
    new_entries: Vec<Arc<FilterEntry>>,
    retired_uids: Vec<Uid>,
    /// By target, which is also the order in which their locks are taken.
    merges: BTreeMap<Uid, PlannedMerge>,
    used_ids: Vec<PreparedId>,
}

struct PlannedMerge {
    target: Arc<FilterEntry>,
    file: BitsFile,
    id: PreparedId,
}

impl CatalogChanges {
    /// Stores and applies `changes` in one write, with a replica's `agreed`. A filter that does not
    /// fit the budget is taken all the same, and refuses its first write. The bits of a merge are
    /// left to `BitWriter::finish_merges`. Blocks.
    pub fn apply(&self, changes: &[Change], agreed: Option<Agreed>) -> Result<()> {
        debug_assert!(share_no_name(changes), "each command is planned on the catalog before all");
        let _one_at_a_time = self.applying.lock();
        let mut plan = Plan { now: self.manifest.catalog(Catalog::time), ..Plan::default() };
        for change in changes {
            self.plan(change, &mut plan)?;
        }
        if let Some(agreed) = agreed {
            plan.events.push(ManifestEvent::Follow { step: FollowStep::Nothing, agreed });
        }
        let Plan { events, new_entries, retired_uids, merges, used_ids, .. } = plan;
        let Some(event) = ManifestEvent::of_all(events) else { return Ok(()) };

        self.filters.insert(&new_entries);
        // Locked first, or a checkpoint could replace a merge's file before its bits are in memory.
        let locked: Vec<_> = merges.values().map(|it| it.target.unfinished_merges.lock()).collect();
        let spooled = used_ids.iter().filter_map(|id| self.prepared.take_spooled(*id));
        let spools = spooled.map(|spooled| spooled.spool).collect();
        if let Err(error) = self.manifest.commit_with_files(event, spools) {
            self.filters.remove(new_entries.iter().map(|entry| entry.uid));
            return Err(error);
        }
        for (mut unfinished, merge) in locked.into_iter().zip(merges.values()) {
            let reservation = self.prepared.take_reservation(merge.id);
            unfinished.push(UnfinishedMerge { file: merge.file, reservation });
        }
        for id in used_ids {
            self.prepared.remove(id);
        }

        // The old bits go first, so that a filter that fills the budget can be cleared.
        for entry in retired_uids.iter().filter_map(|uid| self.filters.by_uid(*uid)) {
            self.room.leave(&entry);
        }
        self.filters.remove(retired_uids);
        changes.iter().for_each(|change| self.follow(change));
        for entry in new_entries {
            if let Some(window) = entry.shortest_window() {
                self.filters.note_window(window);
            }
            // If an export still holds a cleared filter's bits, the first add allocates instead.
            let _ = entry.filter.allocate();
            self.room.recount_if_stale(&entry);
        }
        Ok(())
    }

    /// Tells each filter its record, and counts all anew.
    pub(super) fn list_all(&self) {
        let all = self.filters.list("", "", usize::MAX);
        let prefixes: Vec<_> = self.manifest.catalog(|it| it.templates().keys().cloned().collect());
        self.room.change_prefixes(&all, |usages| {
            *usages = prefixes.into_iter().map(|prefix| (prefix, Usage::default())).collect();
        });
        all.iter().for_each(|(name, _)| self.list(name));
    }

    /// Brings the filters in memory and their room up to a change that the catalog has.
    fn follow(&self, change: &Change) {
        match change {
            Change::Command(command) => {
                command.names().for_each(|name| self.list(name));
                command.prefix().into_iter().for_each(|prefix| self.count_template(prefix));
            }
            Change::Claim(ClaimChange::Set { uid, .. }) => {
                self.filters.by_uid(*uid).inspect(|entry| self.room.recount(entry));
            }
            Change::Adopt { .. } => self.list_all(),
            Change::Claim(ClaimChange::KeysStored { .. })
            | Change::Merge { .. }
            | Change::Time(_) => {}
        }
    }

    fn list(&self, name: &Name) {
        if let Ok(record) = self.manifest.catalog(|catalog| catalog.get(name).cloned())
            && let Some(entry) = self.filters.by_uid(record.uid)
        {
            self.room.enter(&entry, name.clone(), record);
        }
    }

    fn count_template(&self, prefix: &Prefix) {
        let exists = self.manifest.catalog(|catalog| catalog.templates().contains_key(prefix));
        let covered = self.filters.list(prefix.as_str(), "", usize::MAX);
        self.room.change_prefixes(&covered, |usages| {
            if exists {
                usages.entry(prefix.clone()).or_default();
            } else {
                usages.remove(prefix);
            }
        });
    }

    /// Keeps the files of `all`, even through a restart. Each stays until it is applied or
    /// unstaged. Blocks.
    pub(crate) fn stage(&self, all: Vec<Prepared>) -> Result<()> {
        // During the commit a file is neither spooled nor staged. A create that was applied then
        // would take an import's bits in memory alone.
        let _one_at_a_time = self.applying.lock();
        let mut events = Vec::new();
        let mut spools = Vec::new();
        for &Prepared { id, .. } in &all {
            // Otherwise it has been applied already.
            if let Some(SpooledFile { file, spool }) = self.prepared.take_spooled(id) {
                events.push(ManifestEvent::Staged { id, file });
                spools.push(spool);
            }
        }
        if let Some(event) = ManifestEvent::of_all(events)
            && let Err(error) = self.manifest.commit_with_files(event, spools)
        {
            // Under the lock, for the same reason.
            drop(all);
            return Err(error);
        }
        all.into_iter().for_each(Prepared::note_staged);
        Ok(())
    }

    /// Frees what was staged as `id`, unless it has been applied. Blocks.
    pub(crate) fn unstage(&self, id: PreparedId) -> Result<()> {
        let _one_at_a_time = self.applying.lock();
        self.prepared.remove(id);
        if !self.manifest.staged().contains(&id) {
            return Ok(());
        }
        self.manifest.commit(ManifestEvent::Unstaged { id })
    }

    /// Makes this replica one of `cluster`, unless it is of one already or is a founder. Blocks.
    pub(crate) fn join_cluster(&self, cluster: Uuid) -> Result<()> {
        let _one_at_a_time = self.applying.lock();
        let Some(free) = self.manifest.identity().filter(Identity::is_free) else { return Ok(()) };
        self.manifest.set_identity(Some(Identity { cluster: Some(cluster), ..free }))
    }

    fn plan(&self, change: &Change, plan: &mut Plan) -> Result<()> {
        match change {
            Change::Command(command) => self.plan_command(command, plan)?,
            Change::Merge { uid, prepared } => self.plan_merge(*uid, *prepared, plan),
            Change::Claim(change) => plan.events.push(ManifestEvent::Claim(change.clone())),
            Change::Time(time) => {
                plan.now = *time;
                plan.events.push(ManifestEvent::Time(*time));
            }
            Change::Adopt { catalog, claims } => self.plan_adoption(catalog, claims, plan)?,
        }
        Ok(())
    }

    fn plan_command(&self, command: &Command, plan: &mut Plan) -> Result<()> {
        let Ok(effect) = self.manifest.catalog(|catalog| catalog.check(command, plan.now)) else {
            return Ok(());
        };
        let file = match command.names().next().zip(effect.record) {
            Some((name, record)) => self.plan_entry(name, record, plan)?,
            None => None,
        };
        plan.retired_uids.extend(effect.retired);
        plan.events.push(ManifestEvent::Command { command: command.clone(), file });
        Ok(())
    }

    /// Nothing happens if the target is gone, or this replica never got the file.
    fn plan_merge(&self, uid: Uid, id: PreparedId, plan: &mut Plan) {
        let Some(target) = self.filters.by_uid(uid) else { return };
        let Some(file) = self.prepared.file(id) else { return };
        let other = plan.merges.insert(uid, PlannedMerge { target, file, id });
        debug_assert!(other.is_none(), "the writer has one merge at a time into a filter");
        plan.used_ids.push(id);
        plan.events.push(ManifestEvent::Merge { uid, file });
    }

    fn plan_adoption(&self, catalog: &Catalog, claims: &Claims, plan: &mut Plan) -> Result<()> {
        plan.events.push(ManifestEvent::Adopt { catalog: catalog.clone(), claims: claims.clone() });
        let mut kept = HashSet::new();
        for (name, record) in catalog.iter() {
            kept.insert(record.uid);
            if let Some(file) = self.plan_entry(name, **record, plan)? {
                plan.events.push(ManifestEvent::Merge { uid: record.uid, file });
            }
        }
        let present = self.filters.all().into_iter().map(|entry| entry.uid);
        plan.retired_uids.extend(present.filter(|uid| !kept.contains(uid)));
        Ok(())
    }

    /// Makes the entry of a record if it has none, and returns the file that has its bits.
    fn plan_entry(&self, name: &Name, record: Record, plan: &mut Plan) -> Result<Option<BitsFile>> {
        let Record { uid, spec, .. } = record;
        if self.filters.by_uid(uid).is_some() {
            return Ok(None);
        }
        plan.used_ids.push(uid);
        let file = self.prepared.file(uid);
        let prepared = self.prepared.entry(uid);
        let entry = match &prepared {
            Some(entry) => Arc::clone(entry),
            None => FilterEntry::new(uid, Filter::unallocated(spec, &self.resources)?, None),
        };
        // Now, since calls find it as soon as it is committed.
        entry.set_record(name.clone(), Arc::new(record));
        plan.new_entries.push(Arc::clone(&entry));
        // An import that was staged before a restart is only on disk.
        if let (Some(file), None) = (file, prepared)
            && let Err(error) = load_file(&*self.disk, file, &entry)
        {
            tracing::error!(%uid, "leaving an import to repair: {error}");
            return Ok(None);
        }
        Ok(file)
    }
}

fn share_no_name(changes: &[Change]) -> bool {
    let mut taken = BTreeSet::new();
    changes.iter().all(|change| {
        let Change::Command(command) = change else { return true };
        let is_apart = command.names().all(|name| !taken.contains(name));
        taken.extend(command.names());
        is_apart
    })
}
