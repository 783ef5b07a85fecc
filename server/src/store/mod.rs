//! The filters of this server. Methods that may take long say so; call those off the runtime.

mod catalog;
mod name;
mod spool;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Context;
use bloomsmith_filter::{Filter, Header, MergeReport, Resources, Spec, WhenTooFull};
use parking_lot::{Mutex, RwLock};

use catalog::{Catalog, Command, Record};
pub(crate) use name::{Name, Uid};
pub(crate) use spool::Spool;

use crate::error::Result;

/// A filter and its uid.
pub(crate) struct Entry {
    pub(crate) uid: Uid,
    pub(crate) filter: Filter,
    was_over_capacity: AtomicBool,
}

impl Entry {
    fn new(filter: Filter) -> Arc<Self> {
        Arc::new(Self { uid: Uid::new_v4(), filter, was_over_capacity: AtomicBool::new(false) })
    }

    /// The current rate, if it is clearly above the spec's. Logs when that starts.
    pub(crate) fn rate_if_over_capacity(&self, name: &Name) -> Option<f64> {
        let rate = self.filter.rate_if_over_capacity();
        if self.was_over_capacity.load(Relaxed) != rate.is_some()
            && !self.was_over_capacity.swap(rate.is_some(), Relaxed)
            && let (Some(rate), Some(asked)) = (rate, self.filter.spec().fp_rate())
        {
            tracing::warn!(filter = name.as_str(), rate, asked, "the filter is over capacity");
        }
        rate
    }
}

/// Where a merge takes its bits from.
pub(crate) enum Source {
    Local(Arc<Entry>),
    File(Spool),
}

#[derive(Clone, Copy)]
pub(crate) struct MergeOptions {
    pub(crate) when_too_full: WhenTooFull,
    pub(crate) dry_run: bool,
}

#[derive(Default)]
struct State {
    catalog: Catalog,
    entries: HashMap<Uid, Arc<Entry>>,
}

pub(crate) struct Store {
    dir: PathBuf,
    resources: Resources,
    state: RwLock<State>,
    /// Held from reading the catalog to applying the command that follows from it.
    changing: Mutex<()>,
}

impl Store {
    pub(crate) fn open(dir: &Path, resources: Resources) -> anyhow::Result<Self> {
        std::fs::create_dir_all(dir)
            .with_context(|| format!("cannot create the data directory {}", dir.display()))?;
        Ok(Self { dir: dir.into(), resources, state: RwLock::default(), changing: Mutex::new(()) })
    }

    pub(crate) fn get(&self, name: &Name) -> Result<Arc<Entry>> {
        let state = self.state.read();
        Ok(Arc::clone(&state.entries[&state.catalog.get(name)?.uid]))
    }

    /// Up to `limit` filters whose names start with `prefix` and come after `after`.
    pub(crate) fn list(&self, prefix: &str, after: &str, limit: usize) -> Vec<(Name, Arc<Entry>)> {
        let state = self.state.read();
        let records = state.catalog.list(prefix, after).take(limit);
        records.map(|(name, it)| (name.clone(), Arc::clone(&state.entries[&it.uid]))).collect()
    }

    /// Returns the filter, and whether it is new. May take long.
    pub(crate) fn create(&self, name: &Name, spec: Spec) -> Result<(Arc<Entry>, bool)> {
        let _turn = self.changing.lock();
        if let Some(same) = self.get(name).ok().filter(|entry| *entry.filter.spec() == spec) {
            return Ok((same, false));
        }
        self.state.read().catalog.check_free(name)?;
        Ok((self.insert(name, Filter::new_in(spec, &self.resources)?)?, true))
    }

    /// May take long.
    pub(crate) fn clear(&self, name: &Name, expected: Option<Uid>) -> Result<Arc<Entry>> {
        let _turn = self.changing.lock();
        let Record { uid, spec } = self.state.read().catalog.expect(name, expected)?;
        // The old bits go first, so that a filter that fills the budget can be cleared.
        let entry = Entry::new(Filter::unallocated(spec, &self.resources)?);
        self.apply(Command::Clear { name: name.clone(), uid, new_uid: entry.uid }, Some(&entry))?;
        // If an export still holds the old bits, the first add allocates instead.
        let _ = entry.filter.allocate();
        Ok(entry)
    }

    /// May take long.
    pub(crate) fn rename(
        &self,
        name: Name,
        new_name: &Name,
        replace: bool,
        expected: Option<Uid>,
    ) -> Result<Arc<Entry>> {
        let _turn = self.changing.lock();
        let uid = self.state.read().catalog.expect(&name, expected)?.uid;
        self.apply(Command::Rename { name, uid, new_name: new_name.clone(), replace }, None)?;
        self.get(new_name)
    }

    /// May take long.
    pub(crate) fn delete(&self, name: Name, expected: Option<Uid>) -> Result<()> {
        let _turn = self.changing.lock();
        let uid = self.state.read().catalog.expect(&name, expected)?.uid;
        self.apply(Command::Delete { name, uid }, None)
    }

    /// Refuses, from its header alone, a file that could not become the filter `name`.
    pub(crate) fn check_import(&self, name: &Name, header: &Header) -> Result<()> {
        self.state.read().catalog.check_free(name)?;
        self.resources.budget.reserve(header.memory_bytes())?;
        Ok(())
    }

    /// Refuses, from its header alone, a file that could not merge into `name`.
    pub(crate) fn check_merge(&self, name: &Name, header: &Header) -> Result<()> {
        self.get(name)?.filter.check_compatible(header)?;
        // The target ends at least as large as the file, so this bounds what is spooled.
        bloomsmith_filter::Budget::new(self.resources.budget.limit())
            .reserve(header.memory_bytes())?;
        Ok(())
    }

    /// An empty file for an upload or a pull.
    pub(crate) fn spool(&self, origin: bloomsmith_filter::Origin) -> Result<Spool> {
        Spool::new(&self.dir, origin)
    }

    /// Creates `name` from a file. May take long.
    pub(crate) fn import(&self, name: &Name, file: &Spool) -> Result<Arc<Entry>> {
        let filter = file.reader()?.to_filter(&self.resources)?;
        let _turn = self.changing.lock();
        self.insert(name, filter)
    }

    /// May take long.
    pub(crate) fn merge(
        &self,
        name: &Name,
        source: &Source,
        MergeOptions { when_too_full, dry_run }: MergeOptions,
    ) -> Result<(Arc<Entry>, MergeReport)> {
        let target = self.get(name)?;
        let mut reader;
        let merge = match source {
            Source::Local(source) => target.filter.prepare_merge(&source.filter, when_too_full)?,
            Source::File(file) => {
                reader = file.reader()?;
                target.filter.prepare_file_merge(&mut reader, when_too_full)?
            }
        };
        let report = merge.report();
        if dry_run {
            drop(merge);
        } else {
            merge.apply()?;
            target.rate_if_over_capacity(name);
        }
        Ok((target, report))
    }

    /// Frees expired slots. May take long.
    pub(crate) fn expire(&self) {
        let windowed = |entry: &&Arc<Entry>| entry.filter.spec().window.is_some();
        let entries: Vec<_> =
            self.state.read().entries.values().filter(windowed).cloned().collect();
        entries.iter().for_each(|entry| entry.filter.expire());
    }

    fn insert(&self, name: &Name, filter: Filter) -> Result<Arc<Entry>> {
        let entry = Entry::new(filter);
        let record = Record { uid: entry.uid, spec: *entry.filter.spec() };
        self.apply(Command::Create { name: name.clone(), record }, Some(&entry))?;
        entry.rate_if_over_capacity(name);
        Ok(entry)
    }

    /// Applies `command`, which brings in `new` if it makes a uid.
    fn apply(&self, command: Command, new: Option<&Arc<Entry>>) -> Result<()> {
        let mut state = self.state.write();
        let retired = state.catalog.apply(command)?.and_then(|uid| state.entries.remove(&uid));
        state.entries.extend(new.map(|entry| (entry.uid, Arc::clone(entry))));
        // Freeing a large filter must not hold up lookups.
        drop(state);
        drop(retired);
        Ok(())
    }
}
