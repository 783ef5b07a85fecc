//! The `catalog` file, and the life of the files that it names.
//!
//! A file comes to exist as a [`Spool`], counts once a commit names it, and is removed only when
//! the manifest on disk is known not to name it any more.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLockReadGuard};
use uuid::Uuid;
use xxhash_rust::xxh3::Xxh3;

use super::files::ledger::Ledger;
use super::files::names;
use super::manifest::{Agreed, BitsFile, Identity, Manifest, ManifestEvent};
use super::space::DiskSpace;
use super::spool::Spool;
use crate::catalog::{Catalog, Claims, PreparedId, Uid};
use crate::error::Result;
use crate::platform::Platform;

pub struct ManifestFile {
    platform: Platform,
    space: Arc<DiskSpace>,
    ledger: Ledger<Manifest>,
    /// The names of the files to remove.
    trash: Mutex<BTreeSet<String>>,
}

/// Replicas at one version must have the same digest.
#[derive(Clone, Copy)]
pub(crate) struct CatalogDigest {
    pub(crate) version: u64,
    pub(crate) digest: u64,
}

impl ManifestFile {
    pub(super) fn new(
        platform: Platform,
        space: Arc<DiskSpace>,
        manifest: Manifest,
        trash: Vec<String>,
    ) -> Self {
        let ledger = Ledger::new(Arc::clone(&platform.disk), names::CATALOG, manifest);
        Self { platform, space, ledger, trash: Mutex::new(trash.into_iter().collect()) }
    }

    /// Commits wait while this is held.
    pub(super) fn read(&self) -> RwLockReadGuard<'_, Manifest> {
        self.ledger.read()
    }

    /// Blocks.
    pub(super) fn commit(&self, event: ManifestEvent) -> Result<()> {
        self.commit_with_files(event, Vec::new())
    }

    /// Commits an event that names the files of `spools`, which are finished. Blocks.
    pub(super) fn commit_with_files(
        &self,
        event: ManifestEvent,
        spools: Vec<Arc<Spool>>,
    ) -> Result<()> {
        if !spools.is_empty() {
            self.platform.disk.sync()?;
        }
        // Kept even if the commit fails, since the event may be on disk all the same.
        let files: Vec<BitsFile> = spools.iter().map(|spool| spool.keep()).collect();
        let outcome = self.ledger.commit(event);
        let needless = outcome.as_ref().unwrap_or(&files);
        self.discard(needless.iter().map(|file| names::bits(file.id)));
        Ok(outcome.map(drop)?)
    }

    /// Why the file may differ from what is in memory, if it may.
    pub(super) fn failure(&self) -> Option<String> {
        self.ledger.failure()
    }

    /// How long the commit in progress has taken.
    pub(super) fn write_time(&self) -> Duration {
        self.ledger.write_time()
    }

    /// Makes the file equal to what is in memory. Blocks.
    pub(super) fn save(&self) -> io::Result<()> {
        self.ledger.save()
    }

    pub(super) fn scrub(&self) -> io::Result<()> {
        self.ledger.scrub()
    }

    pub(super) fn close(&self) -> io::Result<()> {
        self.ledger.close()
    }

    /// An empty file for a filter's bits. Blocks.
    pub fn new_spool(&self) -> Result<Spool> {
        // A file of bits without a catalog would pass for damage.
        self.save()?;
        let disk = Arc::clone(&self.platform.disk);
        Ok(Spool::create(disk, Arc::clone(&self.space), (self.platform.new_id)())?)
    }

    pub(super) fn discard(&self, names: impl IntoIterator<Item = String>) {
        self.trash.lock().extend(names);
    }

    /// What cannot be removed now stays for the next time. Blocks.
    pub(super) fn empty_trash(&self) {
        let names = std::mem::take(&mut *self.trash.lock());
        if self.save().is_err() {
            self.discard(names);
            return;
        }
        for name in self.without_needed(names) {
            let removed = self.platform.disk.remove(&name);
            if removed.is_err_and(|error| error.kind() != ErrorKind::NotFound) {
                self.discard([name]);
            }
        }
    }

    /// A pack stays until the last of its filters lets go of it, which discards it again.
    fn without_needed(&self, mut names: BTreeSet<String>) -> BTreeSet<String> {
        if names.is_empty() {
            return names;
        }
        let manifest = self.read();
        let needed = manifest.file_ids();
        names.retain(|name| {
            !manifest.damaged_files.contains(name)
                && names::parse_bits(name).is_none_or(|id| !needed.contains(&id))
        });
        names
    }

    /// Reads the catalog. Changes wait meanwhile.
    pub fn catalog<T>(&self, read: impl FnOnce(&Catalog) -> T) -> T {
        read(&self.read().catalog)
    }

    /// Reads the claims. Changes wait meanwhile.
    pub(crate) fn claims<T>(&self, read: impl FnOnce(&Claims) -> T) -> T {
        read(&self.read().claims)
    }

    pub(crate) fn filter_count(&self) -> usize {
        self.catalog(Catalog::len)
    }

    /// Whether it has neither a filter nor a template.
    pub(crate) fn is_empty(&self) -> bool {
        self.catalog(Catalog::is_empty)
    }

    /// Whether the filter's creation is on disk. A restart drops the logged keys of any other.
    pub(crate) fn is_stored(&self, uid: Uid) -> bool {
        self.read().stored.contains_key(&uid)
    }

    pub(super) fn files_of(&self, uid: Uid) -> Vec<BitsFile> {
        self.read().stored.get(&uid).map(|stored| stored.files.to_vec()).unwrap_or_default()
    }

    /// In order.
    pub(super) fn uids_with_files(&self) -> Vec<Uid> {
        let stored = &self.read().stored;
        stored.iter().filter(|(_, it)| !it.files.is_empty()).map(|(uid, _)| *uid).collect()
    }

    pub(super) fn has_packs(&self) -> bool {
        self.read().stored.values().flat_map(|stored| &stored.files).any(BitsFile::is_in_pack)
    }

    pub(crate) fn has_files(&self, uid: Uid) -> bool {
        !self.files_of(uid).is_empty()
    }

    /// The filters that may have lost keys.
    pub(crate) fn damaged(&self) -> Vec<Uid> {
        self.read().damaged.iter().copied().collect()
    }

    pub(crate) fn staged(&self) -> BTreeSet<PreparedId> {
        self.read().staged.keys().copied().collect()
    }

    pub fn identity(&self) -> Option<Identity> {
        self.read().identity
    }

    /// None for a single server, and for a replica that has yet to join.
    pub(crate) fn cluster(&self) -> Option<Uuid> {
        self.identity()?.cluster
    }

    /// None also forgets what was agreed. Blocks.
    pub(crate) fn set_identity(&self, identity: Option<Identity>) -> Result<()> {
        self.commit(ManifestEvent::Identity(identity))
    }

    /// Forgets what was agreed and takes `identity`, in one write. Blocks.
    pub(crate) fn start_over(&self, identity: Identity) -> Result<()> {
        let events = vec![ManifestEvent::Identity(None), ManifestEvent::Identity(Some(identity))];
        self.commit(ManifestEvent::Batch(events))
    }

    pub(crate) fn agreed(&self) -> Option<Agreed> {
        self.read().agreed.clone()
    }

    /// The number of entries of Raft's log that are applied. It is stored with the catalog, so it
    /// is never behind what a lookup that came before it found.
    pub(crate) fn version(&self) -> u64 {
        version_of(&self.read())
    }

    /// `known` is an earlier result, which spares the work if the version is still the same.
    pub(crate) fn catalog_digest(&self, known: Option<CatalogDigest>) -> CatalogDigest {
        let manifest = self.read();
        let version = version_of(&manifest);
        if let Some(known) = known.filter(|known| known.version == version) {
            return known;
        }
        let mut digest = Xxh3::new();
        for (name, record) in manifest.catalog.iter() {
            digest.update(name.as_str().as_bytes());
            digest.update(record.uid.as_bytes());
            digest.update(&record.life.revision.to_le_bytes());
        }
        digest.update(&manifest.catalog.templates_revision().to_le_bytes());
        CatalogDigest { version, digest: digest.digest() }
    }

    /// Notes that bits of `uid` from the replica `from` did not fit in memory. The note is on disk,
    /// since a restart does not bring the keys, and the filter would look whole. Blocks.
    pub(crate) fn note_dropped(&self, uid: Uid, from: u64, cause: String) -> Result<()> {
        if self.has_dropped(uid, from) {
            return Ok(());
        }
        tracing::error!(%uid, "cannot keep the keys that another replica sent: {cause}");
        self.commit(ManifestEvent::Dropped { uid, from, cause })
    }

    /// Ends that note, if there is one. The bits must be on disk first. Blocks.
    pub(crate) fn note_regained(&self, uid: Uid, from: u64) -> Result<()> {
        if !self.has_dropped(uid, from) {
            return Ok(());
        }
        self.commit(ManifestEvent::Regained { uid, from })
    }

    /// Why `uid` lacks keys that were sent to it, if it does.
    pub(crate) fn why_dropped(&self, uid: Uid) -> Option<String> {
        self.read().dropped.get(&uid)?.values().next().cloned()
    }

    /// Each filter that lacks keys, with each replica that sent them.
    pub(crate) fn all_dropped(&self) -> Vec<(Uid, u64)> {
        let mut all = Vec::new();
        for (&uid, senders) in &self.read().dropped {
            all.extend(senders.keys().map(|&from| (uid, from)));
        }
        all
    }

    fn has_dropped(&self, uid: Uid, from: u64) -> bool {
        self.read().dropped.get(&uid).is_some_and(|senders| senders.contains_key(&from))
    }
}

fn version_of(manifest: &Manifest) -> u64 {
    manifest.agreed.as_ref().map_or(0, |agreed| agreed.version)
}
