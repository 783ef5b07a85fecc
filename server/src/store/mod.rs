//! The filters of this server, in memory and on disk. A change is on disk before it is
//! acknowledged. Methods that wait for the disk or allocate say that they block.

mod adds;
mod catalog;
mod checkpoint;
mod dropped;
pub(crate) mod durable;
mod entry;
mod following;
mod manifest;
mod name;
mod recovery;
mod transfers;
mod upkeep;
mod work;

use std::collections::HashMap;
use std::sync::Arc;

use bloomsmith_filter::{Filter, Resources};
use parking_lot::{Mutex, RwLock};

pub use catalog::{Catalog, Command, Record, Refusal};
pub use durable::log::Ticket;
pub use entry::Entry;
pub use following::{Agreed, Identity, Step};
pub use name::{Name, Uid};
pub use recovery::OpenError;
pub use transfers::{MergeOptions, Source, Spool};
pub(crate) use work::Keys;

use crate::error::Result;
use crate::platform::Platform;
use durable::ledger::Ledger;
use durable::log::{KeyLog, storage_error};
use durable::names;
use manifest::{BitsFile, Event, Manifest};

pub struct Store {
    platform: Platform,
    resources: Resources,
    manifest: Ledger<Manifest>,
    /// Has every uid of the manifest: an entry comes before its commit, and goes after it.
    entries: RwLock<HashMap<Uid, Arc<Entry>>>,
    log: KeyLog,
    /// Shared from setting bits until they are queued for the log.
    writing: RwLock<()>,
    /// Held from checking a command until it is applied.
    changing: Mutex<()>,
    /// The number of the newest segment. Held through a checkpoint.
    segment: Mutex<u64>,
    /// Large batches being hashed and applied.
    workers: Arc<tokio::sync::Semaphore>,
    /// Files to remove once the manifest on disk is known not to name them.
    trash: Mutex<Vec<String>>,
}

impl Store {
    pub fn platform(&self) -> &Platform {
        &self.platform
    }

    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// The filter `name`, unless it is damaged.
    pub fn get(&self, name: &Name) -> Result<Arc<Entry>> {
        let manifest = self.manifest.read();
        let entry = self.entry(manifest.catalog.get(name)?.uid);
        entry.ok_or_else(|| Refusal::NotFound(name.clone()))?.intact(name)
    }

    pub(crate) fn entry(&self, uid: Uid) -> Option<Arc<Entry>> {
        self.entries.read().get(&uid).cloned()
    }

    /// Reads the catalog. Changes wait meanwhile.
    pub(crate) fn catalog<T>(&self, read: impl FnOnce(&Catalog) -> T) -> T {
        read(&self.manifest.read().catalog)
    }

    /// Up to `limit` filters whose names start with `prefix` and come after `after`.
    pub fn list(&self, prefix: &str, after: &str, limit: usize) -> Vec<(Name, Arc<Entry>)> {
        let manifest = self.manifest.read();
        let records = manifest.catalog.list(prefix, after).take(limit);
        records.filter_map(|(name, it)| Some((name.clone(), self.entry(it.uid)?))).collect()
    }

    /// Applies `command`, and returns the filter that it leaves or deletes. Blocks.
    pub fn execute(&self, command: Command) -> Result<Arc<Entry>> {
        let is_create = matches!(command, Command::Create { .. });
        let entry = self.commit(command, None, |record| match is_create {
            true => Filter::new_in(record.spec, &self.resources),
            // The old bits go first, so that a filter that fills the budget can be cleared.
            false => Filter::unallocated(record.spec, &self.resources),
        })?;
        if self.entry(entry.uid).is_some() && entry.damage.is_none() {
            // If an export still holds a cleared filter's bits, the first add allocates instead.
            let _ = entry.filter.allocate();
        }
        Ok(entry)
    }

    /// Stores and applies `command`. If that makes a uid, `build` makes its filter, whose bits
    /// are in `file`.
    fn commit(
        &self,
        command: Command,
        file: Option<Spool>,
        build: impl FnOnce(&Record) -> Result<Filter, bloomsmith_filter::Error>,
    ) -> Result<Arc<Entry>> {
        let _turn = self.changing.lock();
        let change = self.manifest.read().catalog.check(&command)?;
        let (uid, known) = (change.record.uid, self.entry(change.record.uid));
        let entry = match &known {
            Some(kept) if matches!(command, Command::Create { .. }) => return Ok(Arc::clone(kept)),
            Some(known) => Arc::clone(known),
            None => Entry::new(uid, build(&change.record)?, None),
        };
        self.entries.write().insert(uid, Arc::clone(&entry));
        let stored = self.record(file.into_iter().collect(), |mut files| Event::Command {
            command,
            file: files.pop(),
        });
        let gone = if stored.is_ok() { change.retired } else { known.is_none().then_some(uid) };
        // Freeing a large filter must not hold up lookups.
        let gone = gone.and_then(|uid| self.entries.write().remove(&uid));
        drop(gone);
        stored.map(|()| entry)
    }

    /// Commits the event that `event` makes of the files of `spools`, which are finished.
    fn record(&self, spools: Vec<Spool>, event: impl FnOnce(Vec<BitsFile>) -> Event) -> Result<()> {
        if !spools.is_empty() {
            self.platform.disk.sync()?;
        }
        let files: Vec<BitsFile> = spools.into_iter().map(Spool::keep).collect();
        let outcome = self.manifest.commit(event(files.clone()));
        let garbage = outcome.as_ref().map_or(&files, |effect| &effect.garbage);
        self.trash.lock().extend(garbage.iter().map(|file| names::bits(file.id)));
        Ok(outcome.map(drop)?)
    }

    /// Why writes are refused, if they are. A catalog change that failed may yet be on disk, and
    /// would take the keys added after it along at the next start.
    pub fn check_writable(&self) -> Result<()> {
        self.log
            .failure()
            .or_else(|| self.manifest.failure())
            .map(storage_error)
            .map_or(Ok(()), Err)
    }

    pub(crate) fn all_entries(&self) -> Vec<Arc<Entry>> {
        let mut entries: Vec<_> = self.entries.read().values().cloned().collect();
        entries.sort_unstable_by_key(|entry| entry.uid);
        entries
    }
}
