//! Finding the filters that are in memory, by name or by uid.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;

use super::entry::FilterEntry;
use super::manifest_file::ManifestFile;
use super::search::{Selected, Selection};
use crate::catalog::{Catalog, Name, Refusal, Uid, longest_prefix};
use crate::contract::MAX_SEARCH_FILTERS;
use crate::error::{Error, Result};

const PAGE_FILTERS: usize = 512;

/// Their hashes take less memory than the call that has them.
const FEW_KEYS: usize = 256;

pub struct Filters {
    manifest: Arc<ManifestFile>,
    /// Has every uid of the manifest: an entry comes before its commit, and goes after it.
    entries: RwLock<HashMap<Uid, Arc<FilterEntry>>>,
    /// Of any filter. After a delete it is too short for a moment.
    shortest_window: RwLock<Option<Duration>>,
    /// How many groups this server's `--shards` has, or 1.
    shard_count: AtomicU16,
}

impl Filters {
    pub(super) fn new(
        manifest: Arc<ManifestFile>,
        entries: HashMap<Uid, Arc<FilterEntry>>,
    ) -> Self {
        let filters = Self {
            manifest,
            entries: entries.into(),
            shortest_window: RwLock::default(),
            shard_count: 1.into(),
        };
        filters.find_shortest_window();
        filters
    }

    pub(crate) fn set_shard_count(&self, count: u16) {
        self.shard_count.store(count, Relaxed);
    }

    pub(crate) fn shard_count(&self) -> u16 {
        self.shard_count.load(Relaxed)
    }

    /// Fails if the filters are spread over shards that this server does not know of.
    pub(crate) fn check_knows_all_shards(&self) -> Result<()> {
        self.manifest.catalog(|catalog| self.check_shard_count(catalog))
    }

    fn check_shard_count(&self, catalog: &Catalog) -> Result<()> {
        match catalog.sharding().shards_needed() {
            needed if needed <= self.shard_count() => Ok(()),
            needed => Err(Error::Outside(format!(
                "its data is that of one of {needed} shards or more, so start it with a --shards \
                 that lists them all"
            ))),
        }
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
        // Without the flag, a part would be taken for the whole filter.
        if self.shard_count() == 1 {
            self.check_shard_count(&manifest.catalog)?;
        }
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

    /// The filters of a search, with any that are damaged.
    pub(crate) fn select(&self, selection: &Selection) -> Selected {
        let manifest = self.manifest.read();
        let (catalog, entries) = (&manifest.catalog, self.entries.read());
        let mut selected =
            Selected { templates_revision: catalog.templates_revision(), ..Selected::default() };
        let with_entry = |name: &Name, uid| Some((name.clone(), Arc::clone(entries.get(&uid)?)));
        match selection {
            Selection::Names(names) => {
                for name in names {
                    match catalog.get(name) {
                        Ok(record) => selected.filters.extend(with_entry(name, record.uid)),
                        Err(_) => {
                            let spec = catalog.template_for(name).map(|template| template.spec);
                            selected.missing.push((name.clone(), spec));
                        }
                    }
                }
            }
            Selection::Prefixes(prefixes) => {
                let records = prefixes.iter().flat_map(|prefix| catalog.list(prefix, ""));
                let found = records.filter_map(|(name, record)| with_entry(name, record.uid));
                selected.filters.extend(found.take(MAX_SEARCH_FILTERS + 1));
                let templates = catalog.templates();
                let has_template = |prefix: &String| {
                    longest_prefix(templates, prefix).is_some()
                        || templates.keys().any(|it| it.as_str().starts_with(prefix.as_str()))
                };
                selected.has_template =
                    selected.filters.is_empty() && prefixes.iter().any(has_template);
            }
        }
        selected
    }

    /// How many hashes `keys` keys for the filter `name` come to, which is what their memory follows.
    pub(crate) fn hash_count(&self, name: &Name, keys: usize) -> usize {
        if keys <= FEW_KEYS {
            return keys;
        }
        keys * self.get_even_damaged(name).map_or(1, |entry| entry.filter.hashers().len())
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
        *shortest = self.entries.read().values().filter_map(|entry| entry.shortest_window()).min();
    }

    pub(super) fn insert(&self, new: &[Arc<FilterEntry>]) {
        self.entries.write().extend(new.iter().map(|entry| (entry.uid, Arc::clone(entry))));
    }

    pub(super) fn remove(&self, uids: impl IntoIterator<Item = Uid>) {
        let mut entries = self.entries.write();
        let removed: Vec<_> = uids.into_iter().filter_map(|uid| entries.remove(&uid)).collect();
        // Freeing a large filter must not hold up lookups.
        drop(entries);
        removed.into_iter().for_each(|entry| entry.changes.close());
    }
}
