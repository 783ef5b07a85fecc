//! The filters of this server, in memory and on disk. A change is on disk before it is
//! acknowledged. Methods that wait for the disk or allocate say that they block.

mod adds;
mod catalog;
mod changes;
mod checkpoint;
mod claims;
mod clock_file;
mod dropped;
pub(crate) mod durable;
mod entry;
mod identity;
mod manifest;
mod name;
mod prepared;
mod recovery;
mod scrub;
mod space;
mod transfers;
mod upkeep;
mod work;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use bloomsmith_filter::Resources;
use parking_lot::{Mutex, RwLock};

pub use catalog::{Catalog, Command, CommandEffect, Record, Refusal};
pub use changes::Change;
pub use claims::{Claim, ClaimChange, Claims, TenureId};
pub(crate) use clock_file::resume_clock;
pub use durable::log::Ticket;
pub use entry::Entry;
pub use identity::{Agreed, Identity};
pub use name::{Name, Uid};
pub use prepared::{Prepared, PreparedId};
pub use recovery::OpenError;
pub(crate) use scrub::SCRUB_PAUSE;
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
    space: Arc<space::Space>,
    /// Held by the one caller that makes a checkpoint for all that lack room.
    making_room: Mutex<()>,
    saving_clock: Mutex<()>,
    /// Counts the times that bits were set and not logged.
    unlogged: AtomicU64,
    /// How many of those are in a checkpoint.
    unlogged_saved: AtomicU64,
    /// Of any filter. After a delete it is too short for a moment.
    shortest_window: RwLock<Option<Duration>>,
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
        self.get_even_damaged(name)?.intact(name)
    }

    pub(crate) fn get_even_damaged(&self, name: &Name) -> Result<Arc<Entry>> {
        let manifest = self.manifest.read();
        let entry = self.entry(manifest.catalog.get(name)?.uid);
        Ok(entry.ok_or_else(|| Refusal::NotFound(name.clone()))?)
    }

    /// The filters that may have lost keys.
    pub(crate) fn damaged(&self) -> Vec<Uid> {
        self.manifest.read().damaged.iter().copied().collect()
    }

    pub(crate) fn shortest_window(&self) -> Option<Duration> {
        *self.shortest_window.read()
    }

    fn find_shortest_window(&self) {
        let mut shortest = self.shortest_window.write();
        *shortest = self.entries.read().values().filter_map(|it| it.filter.spec().window).min();
    }

    /// Differs after any change to the catalog or the keys.
    pub(crate) fn progress(&self) -> (u64, u64) {
        (self.version(), self.log.bytes())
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
