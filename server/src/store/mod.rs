//! The filters of this server, in memory and on disk. A change is on disk before it is
//! acknowledged. Methods that wait for the disk or allocate say that they block.

mod adds;
mod catalog;
mod changes;
mod checkpoint;
mod claims;
mod dropped;
pub(crate) mod durable;
mod entry;
mod identity;
mod manifest;
mod name;
mod prepared;
mod recovery;
mod transfers;
mod upkeep;
mod work;

use std::collections::HashMap;
use std::sync::Arc;

use bloomsmith_filter::Resources;
use parking_lot::{Mutex, RwLock};

pub use catalog::{Catalog, Command, CommandEffect, Record, Refusal};
pub use changes::Change;
pub use claims::{Claim, ClaimChange, Claims, TenureId};
pub use durable::log::Ticket;
pub use entry::Entry;
pub use identity::{Agreed, Identity};
pub use name::{Name, Uid};
pub use prepared::{Prepared, PreparedId};
pub use recovery::OpenError;
pub use transfers::{MergeOptions, Source, Spool};
pub(crate) use work::{Hashes, Keys};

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
    /// Held from planning changes until they are applied.
    changing: Mutex<()>,
    prepared: prepared::PreparedParts,
    /// The number of the newest segment. Held through a checkpoint.
    segment: Mutex<u64>,
    /// Large batches being hashed and looked up.
    query_workers: Arc<tokio::sync::Semaphore>,
    /// Large batches being added. They wait for the disk, which queries must not.
    add_workers: Arc<tokio::sync::Semaphore>,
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

    pub fn entry(&self, uid: Uid) -> Option<Arc<Entry>> {
        self.entries.read().get(&uid).cloned()
    }

    /// Reads the catalog. Changes wait meanwhile.
    pub fn catalog<T>(&self, read: impl FnOnce(&Catalog) -> T) -> T {
        read(&self.manifest.read().catalog)
    }

    /// Up to `limit` filters whose names start with `prefix` and come after `after`.
    pub fn list(&self, prefix: &str, after: &str, limit: usize) -> Vec<(Name, Arc<Entry>)> {
        let manifest = self.manifest.read();
        let records = manifest.catalog.list(prefix, after).take(limit);
        records.filter_map(|(name, it)| Some((name.clone(), self.entry(it.uid)?))).collect()
    }

    /// Whether the filter's creation is on disk. A restart drops the logged keys of any other.
    pub(crate) fn is_stored(&self, uid: Uid) -> bool {
        self.manifest.read().stored.contains_key(&uid)
    }

    /// Reads the claims. Changes wait meanwhile.
    pub(crate) fn claims<T>(&self, read: impl FnOnce(&Claims) -> T) -> T {
        read(&self.manifest.read().claims)
    }

    /// The memory that filters take, or that writers have claimed for them.
    pub(crate) fn committed_bytes(&self) -> u64 {
        let unspent = |(uid, claim): (Uid, &Claim)| {
            let entry = self.entry(uid)?;
            claim.bytes.checked_sub(entry.filter.size_bytes())
        };
        // In this order, a layer that is allocated meanwhile counts twice and not never.
        let unspent: u64 = self.claims(|claims| claims.iter().filter_map(unspent).sum());
        unspent.saturating_add(self.resources.budget.used())
    }

    /// Commits the event that `event` makes of the files of `spools`, which are finished.
    fn record(&self, spools: Vec<Spool>, event: impl FnOnce(Vec<BitsFile>) -> Event) -> Result<()> {
        if !spools.is_empty() {
            self.platform.disk.sync()?;
        }
        let files: Vec<BitsFile> = spools.into_iter().map(Spool::keep).collect();
        let outcome = self.manifest.commit(event(files.clone()));
        let garbage = outcome.as_ref().unwrap_or(&files);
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
