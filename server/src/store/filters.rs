//! Finding the filters that are in memory, by name or by uid.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use super::entry::FilterEntry;
use super::manifest_file::ManifestFile;
use crate::catalog::{Name, Refusal, Uid};
use crate::error::Result;

const PAGE_FILTERS: usize = 512;

pub struct Filters {
    manifest: Arc<ManifestFile>,
    /// Has every uid of the manifest: an entry comes before its commit, and goes after it.
    entries: RwLock<HashMap<Uid, Arc<FilterEntry>>>,
    /// Of any filter. After a delete it is too short for a moment.
    shortest_window: RwLock<Option<Duration>>,
}

impl Filters {
    pub(super) fn new(
        manifest: Arc<ManifestFile>,
        entries: HashMap<Uid, Arc<FilterEntry>>,
    ) -> Self {
        let filters =
            Self { manifest, entries: entries.into(), shortest_window: RwLock::default() };
        filters.find_shortest_window();
        filters
    }

    /// The filter `name`, unless it is damaged.
    pub fn get(&self, name: &Name) -> Result<Arc<FilterEntry>> {
        let entry = self.get_even_damaged(name)?;
        entry.check_intact(name)?;
        Ok(entry)
    }

    pub(crate) fn get_even_damaged(&self, name: &Name) -> Result<Arc<FilterEntry>> {
        // Held across both look-ups, so that a clear cannot retire the uid in between.
        let manifest = self.manifest.read();
        let entry = self.by_uid(manifest.catalog.get(name)?.uid);
        debug_assert!(entry.is_some(), "every filter of the catalog has an entry");
        Ok(entry.ok_or_else(|| Refusal::NotFound(name.clone()))?)
    }

    pub fn by_uid(&self, uid: Uid) -> Option<Arc<FilterEntry>> {
        self.entries.read().get(&uid).cloned()
    }

    /// Up to `limit` filters whose names start with `prefix` and come after `after`.
    pub fn list(&self, prefix: &str, after: &str, limit: usize) -> Vec<(Name, Arc<FilterEntry>)> {
        let manifest = self.manifest.read();
        let records = manifest.catalog.list(prefix, after).take(limit);
        records
            .filter_map(|(name, record)| Some((name.clone(), self.by_uid(record.uid)?)))
            .collect()
    }

    /// Visits every filter in the order of their names, a page at a time so that commits get a turn.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&Name, &Arc<FilterEntry>)) {
        let mut page = self.list("", "", PAGE_FILTERS);
        while let Some((last, _)) = page.last() {
            page.iter().for_each(|(name, entry)| visit(name, entry));
            page = self.list("", last.as_str(), PAGE_FILTERS);
        }
    }

    /// In the order of their uids, so that a simulation repeats exactly.
    pub(crate) fn all(&self) -> Vec<Arc<FilterEntry>> {
        let mut entries: Vec<_> = self.entries.read().values().cloned().collect();
        entries.sort_by_cached_key(|entry| entry.uid);
        entries
    }

    pub(crate) fn count(&self) -> usize {
        self.entries.read().len()
    }

    pub(crate) fn shortest_window(&self) -> Option<Duration> {
        *self.shortest_window.read()
    }

    pub(super) fn note_window(&self, window: Duration) {
        let mut shortest = self.shortest_window.write();
        *shortest = Some(shortest.map_or(window, |other| other.min(window)));
    }

    pub(super) fn find_shortest_window(&self) {
        // Locked first, so that a window that is noted meanwhile is not overwritten.
        let mut shortest = self.shortest_window.write();
        *shortest = self.entries.read().values().filter_map(|entry| entry.window()).min();
    }

    pub(super) fn insert(&self, new: &[Arc<FilterEntry>]) {
        self.entries.write().extend(new.iter().map(|entry| (entry.uid, Arc::clone(entry))));
    }

    pub(super) fn remove(&self, uids: impl IntoIterator<Item = Uid>) {
        let mut entries = self.entries.write();
        let removed: Vec<_> = uids.into_iter().filter_map(|uid| entries.remove(&uid)).collect();
        // Freeing a large filter must not hold up lookups.
        drop(entries);
        drop(removed);
    }
}
