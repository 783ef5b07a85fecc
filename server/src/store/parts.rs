//! [`Store`]: the parts put together, and the ways to use them from async code.

use std::io::{Read, Write};
use std::sync::Arc;

use bloomsmith_filter::{Added, Budget, Hasher, Resources};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::bits::BitWriter;
use super::catalog_changes::CatalogChanges;
use super::checkpoints::Checkpoints;
use super::disk_guard::DiskGuard;
use super::entry::FilterEntry;
use super::exports::Exports;
use super::feed::{Feed, FeedMemory};
use super::files::key_log::{KeyLog, Ticket};
use super::filters::Filters;
use super::hashing::{HashedKeys, Hashes, Keys};
use super::manifest::ManifestEvent;
use super::manifest_file::ManifestFile;
use super::open::{self, Loaded, LogEnd, OpenError};
use super::prepared::PreparedSet;
use super::preparer::Preparer;
use super::room::Room;
use super::search::{Search, SearchOutcome, Selected};
use super::space::DiskSpace;
use super::spool::Spool;
use super::unlogged::UnloggedBits;
use crate::catalog::{WallTime, wall_time};
use crate::error::{Error, Result};
use crate::platform::{Cursor, File, Platform};

/// A batch of up to this many keys takes about as long as handing it to another thread would.
const MAX_INLINE_KEYS: usize = 16_384;

/// Files go between replicas in pieces of this size.
const PIECE_BYTES: usize = 1 << 20;

/// Each part uses only those above it.
pub struct Store {
    pub platform: Platform,
    pub resources: Resources,
    pub(super) log: Arc<KeyLog>,
    pub(super) space: Arc<DiskSpace>,
    pub(super) unlogged: Arc<UnloggedBits>,
    pub manifest: Arc<ManifestFile>,
    pub filters: Arc<Filters>,
    pub room: Arc<Room>,
    pub(crate) exports: Arc<Exports>,
    pub checkpoints: Arc<Checkpoints>,
    pub disk_guard: Arc<DiskGuard>,
    pub bits: Arc<BitWriter>,
    pub preparer: Preparer,
    pub changes: CatalogChanges,
    feed_memory: Arc<FeedMemory>,
    /// Large batches being hashed and looked up. Their hashes take megabytes, so they are few.
    query_workers: Arc<Semaphore>,
    /// Large batches being added. They wait for the disk, which queries must not.
    add_workers: Arc<Semaphore>,
}

/// A batch whose bits are set, and whose record is queued for the log.
pub(crate) struct AddedBatch {
    pub(crate) added: Added,
    pub(crate) ticket: Ticket,
    /// For the filter's own chain.
    pub(crate) hashes: Hashes,
    pub(crate) hashed: HashedKeys,
}

/// A batch that has only its bits left to set.
struct ReadyBatch {
    hashes: Hashes,
    hashed: HashedKeys,
    in_bases: Vec<bool>,
}

impl ReadyBatch {
    fn new(entry: &FilterEntry, keys: &dyn Keys) -> Result<Self> {
        let mut hashed = HashedKeys::default();
        let hashes = hashed.get_or_hash(keys, entry.filter.spec().hasher())?;
        let in_bases = entry.filter.find_in_bases(&hashes, |it| hashed.get_or_hash(keys, it))?;
        Ok(Self { hashes, hashed, in_bases })
    }

    fn into_added(self, (mut added, ticket): (Added, Ticket)) -> AddedBatch {
        added.mark_seen(&self.in_bases);
        AddedBatch { added, ticket, hashes: self.hashes, hashed: self.hashed }
    }
}

/// Differs after any change to the catalog or the keys.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Progress {
    version: u64,
    log_bytes: u64,
}

impl Store {
    /// Blocks. On a disk that cannot be written it opens all the same, and refuses writes.
    pub fn open(platform: Platform, budget: Budget) -> Result<Self, OpenError> {
        let resources = Resources { budget, clock: Some(Arc::clone(&platform.clock) as _) };
        let (loaded, log_end) = open::load(&*platform.disk, &resources)?;
        let store = Self::assemble(platform, resources, loaded);
        match store.resume_writing(log_end) {
            Ok(()) => {}
            Err(Error::Storage(cause)) => store.log.fail(&cause),
            Err(error) => store.log.fail(&error),
        }
        store.allocate_or_report_damage();
        store.changes.list_all();
        store.space.measure(store.filters.count());
        Ok(store)
    }

    fn assemble(platform: Platform, resources: Resources, loaded: Loaded) -> Self {
        let Loaded { manifest, entries, last_segment, log_bytes, leftovers } = loaded;
        let disk = &platform.disk;
        let budget = &resources.budget;
        let log = Arc::new(KeyLog::new(log_bytes));
        let space = Arc::new(DiskSpace::new(disk.clone(), log.clone(), budget.clone()));
        let unlogged = Arc::new(UnloggedBits::default());
        let manifest =
            Arc::new(ManifestFile::new(platform.clone(), space.clone(), manifest, leftovers));
        let filters = Arc::new(Filters::new(manifest.clone(), entries));
        let room = Arc::new(Room::new(manifest.clone(), budget.clone()));
        let exports = Arc::new(Exports::new(room.clone()));
        let prepared = Arc::new(PreparedSet::new(manifest.clone()));
        let checkpoints = Arc::new(Checkpoints {
            disk: disk.clone(),
            manifest: manifest.clone(),
            filters: filters.clone(),
            log: log.clone(),
            space: space.clone(),
            unlogged: unlogged.clone(),
            segment: Mutex::new(last_segment),
        });
        let disk_guard = Arc::new(DiskGuard {
            manifest: manifest.clone(),
            filters: filters.clone(),
            log: log.clone(),
            space: space.clone(),
            checkpoints: checkpoints.clone(),
            freeing_space: Mutex::default(),
        });
        let bits = Arc::new(BitWriter {
            disk: disk.clone(),
            manifest: manifest.clone(),
            log: log.clone(),
            space: space.clone(),
            unlogged: unlogged.clone(),
            guard: disk_guard.clone(),
            room: room.clone(),
            exports: exports.clone(),
        });
        let preparer = Preparer {
            disk: disk.clone(),
            resources: resources.clone(),
            manifest: manifest.clone(),
            space: space.clone(),
            guard: disk_guard.clone(),
            bits: bits.clone(),
            prepared: prepared.clone(),
        };
        let changes = CatalogChanges {
            disk: disk.clone(),
            resources: resources.clone(),
            manifest: manifest.clone(),
            filters: filters.clone(),
            room: room.clone(),
            prepared,
            applying: Mutex::default(),
        };
        Self {
            feed_memory: Arc::new(FeedMemory::new(budget.limit())),
            query_workers: batch_workers(budget),
            add_workers: batch_workers(budget),
            platform,
            resources,
            log,
            space,
            unlogged,
            manifest,
            filters,
            room,
            exports,
            checkpoints,
            disk_guard,
            bits,
            preparer,
            changes,
        }
    }

    /// The writes of a start, each safe to lose or to repeat.
    fn resume_writing(&self, log_end: LogEnd) -> Result<()> {
        self.manifest.save()?;
        self.manifest.empty_trash();
        if log_end.is_damaged {
            return self.checkpoints.run();
        }
        log_end.make_durable(&*self.platform.disk)?;
        self.checkpoints.start_log(log_end.lengths)
    }

    fn allocate_or_report_damage(&self) {
        let is_replica = self.manifest.cluster().is_some();
        for (name, entry) in self.filters.list("", "", usize::MAX) {
            match entry.check_intact(&name) {
                Ok(()) => {
                    // A filter without keys has no file. If it does not fit, its first add says so.
                    let _ = entry.filter.allocate();
                }
                Err(Error::DataLoss { name, cause }) if is_replica => tracing::error!(
                    "the filter {name} is damaged, and waits to be refilled by other replicas: {cause}"
                ),
                Err(error) => tracing::error!("{error}"),
            }
        }
    }

    /// Writes what is queued and marks the stop as clean. Blocks.
    pub fn close(&self) -> Result<()> {
        let lengths = self.log.close()?;
        if let Some(&last) = lengths.keys().last() {
            self.manifest.commit(ManifestEvent::Segment { last, lengths })?;
        }
        Ok(self.manifest.close()?)
    }

    pub(crate) fn wall_time(&self) -> WallTime {
        wall_time(self.platform.clock.wall_time())
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress { version: self.manifest.version(), log_bytes: self.log.bytes() }
    }

    /// Runs `work` without blocking the async runtime.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = Arc::clone(self);
        self.platform.workers.run(move || work(&store)).await?
    }

    /// Runs `work`, whose time follows `keys`: in place if that is short.
    pub(crate) async fn work_on_batch<T: Send + 'static>(
        self: &Arc<Self>,
        keys: usize,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if keys <= MAX_INLINE_KEYS {
            return work(self);
        }
        let worker = Arc::clone(&self.query_workers).acquire_owned().await;
        self.blocking(move |store| {
            // The thread holds it, since the work goes on even if its caller has gone.
            let _worker = worker;
            work(store)
        })
        .await
    }

    /// In each of `hashers`, of which the first decides what keys are valid.
    pub(crate) async fn hash(
        self: &Arc<Self>,
        hashers: Vec<Hasher>,
        keys: Arc<dyn Keys>,
    ) -> Result<HashedKeys> {
        self.work_on_batch(keys.count(), move |_| {
            let mut hashed = HashedKeys::default();
            hashed.hash_also(&*keys, &hashers)?;
            Ok(hashed)
        })
        .await
    }

    /// For each key, whether this server's own bits may have it.
    pub(crate) async fn contains(
        self: &Arc<Self>,
        entry: Arc<FilterEntry>,
        keys: Arc<dyn Keys>,
    ) -> Result<Vec<bool>> {
        let cost = entry.cost_of(keys.count());
        self.work_on_batch(cost, move |_| entry.filter.contains_by(|it| keys.hash(it))).await
    }

    /// Adds `keys`, once the log can take them. `last_check` runs on the adding thread, just before.
    pub(crate) async fn add_batch(
        self: &Arc<Self>,
        entry: &Arc<FilterEntry>,
        keys: Arc<dyn Keys>,
        claimed_bytes: Option<u64>,
        last_check: impl Fn() -> Result<()> + Send + 'static,
    ) -> Result<AddedBatch> {
        let is_short = entry.cost_of(keys.count()) <= MAX_INLINE_KEYS;
        let mut worker = None;
        if !is_short {
            // The worker first, or all that queue for one would have been let past the log's limit.
            worker = Arc::clone(&self.add_workers).acquire_owned().await.ok();
        }
        self.bits.wait_for_log().await;
        if is_short {
            last_check()?;
            let batch = ReadyBatch::new(entry, &*keys)?;
            if let Some(added) = self.bits.try_add(entry, &batch.hashes) {
                return Ok(batch.into_added(added));
            }
        }
        let entry = Arc::clone(entry);
        self.blocking(move |store| {
            let _worker = worker;
            last_check()?;
            let batch = ReadyBatch::new(&entry, &*keys)?;
            let added = store.bits.add(&entry, &batch.hashes, claimed_bytes)?;
            Ok(batch.into_added(added))
        })
        .await
    }

    /// The feed of `entry`. It has every bit that was set before this call, unless that is older
    /// than the feed.
    pub(crate) async fn feed_of(&self, entry: &FilterEntry) -> Arc<Feed> {
        let open = || Feed::new(self.platform.new_number(), Arc::clone(&self.feed_memory));
        entry.changes.settled_feed(open).await
    }

    /// Runs `search` on this server's own bits. Also gives its keys as they were hashed.
    pub(crate) async fn search(
        self: &Arc<Self>,
        search: &Arc<Search>,
        selected: Selected,
    ) -> Result<(SearchOutcome, HashedKeys)> {
        let keys = search.keys.count();
        let cost = selected.filters.iter().map(|(_, entry)| Search::cost(entry, keys)).sum();
        let search = Arc::clone(search);
        self.work_on_batch(cost, move |_| search.look(selected)).await
    }

    /// The bytes of `file`. They end early if it cannot be read, which its header will tell.
    pub(crate) fn read_pieces(self: &Arc<Self>, file: Box<dyn File>) -> BoxStream<'static, Bytes> {
        let file: Arc<dyn File> = file.into();
        let store = Arc::clone(self);
        let next_piece = move |offset: u64| {
            let file = Arc::clone(&file);
            let store = Arc::clone(&store);
            async move {
                let piece = store.blocking(move |_| read_piece(&*file, offset)).await.ok()?;
                let next_offset = offset + piece.len() as u64;
                (!piece.is_empty()).then_some((piece, next_offset))
            }
        };
        stream::unfold(0, next_piece).boxed()
    }

    /// Spools a native file that another replica sends.
    pub(crate) async fn spool_pieces(
        self: &Arc<Self>,
        mut pieces: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<Spool> {
        let mut spool = self.blocking(|store| store.manifest.new_spool()).await?;
        while let Some(piece) = pieces.try_next().await? {
            let append = move |_: &Self| {
                spool.write_all(&piece)?;
                Ok(spool)
            };
            spool = self.blocking(append).await?;
        }
        Ok(spool)
    }
}

/// One for each core and one more, if the memory allows.
fn batch_workers(budget: &Budget) -> Arc<Semaphore> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let memory_allows = (budget.limit() / (128 << 20)) as usize;
    Arc::new(Semaphore::new(memory_allows.clamp(2, cores + 1)))
}

fn read_piece(file: &dyn File, offset: u64) -> Result<Bytes> {
    let length = (file.length()? - offset).min(PIECE_BYTES as u64);
    let mut piece = vec![0; length as usize];
    Cursor::new(file, offset).read_exact(&mut piece)?;
    Ok(piece.into())
}
