//! Writing filters to files, so that the log can be dropped.
//!
//! A checkpoint first starts a new segment, and then writes each changed filter. Bits are set
//! before they are logged, so all that the old segments hold is in memory by then. Bits are only
//! ever set, so it needs no pause and no copy: whatever more it catches is valid, and the new
//! segment has the rest.

use std::sync::Arc;

use parking_lot::Mutex;

use super::entry::FilterEntry;
use super::files::key_log::{KeyLog, SegmentLengths};
use super::files::names;
use super::filters::Filters;
use super::manifest::{BitsFile, ManifestEvent, Rewrite};
use super::manifest_file::ManifestFile;
use super::space::DiskSpace;
use super::unlogged::UnloggedBits;
use crate::error::Result;
use crate::platform::Disk;

/// What a file costs besides its bytes, mostly its sync, in bytes that take as long to write.
const FILE_COST_BYTES: u64 = 256 << 10;

/// A file is up to this much longer than its bits.
const FILE_OVERHEAD_BYTES: u64 = 4096;

pub struct Checkpoints {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) manifest: Arc<ManifestFile>,
    pub(super) filters: Arc<Filters>,
    pub(super) log: Arc<KeyLog>,
    pub(super) space: Arc<DiskSpace>,
    pub(super) unlogged: Arc<UnloggedBits>,
    /// The number of the newest segment. Held through a checkpoint, so they run one at a time.
    pub(super) segment: Mutex<u64>,
}

/// What a checkpoint would do.
pub(super) struct CheckpointEstimate {
    pub(super) freed_bytes: u64,
    /// What it would write, with the cost of each file.
    pub(super) cost_bytes: u64,
    written_bytes: u64,
}

impl Checkpoints {
    /// Drops the log, and lets writes go on if it had failed. Blocks.
    pub fn run(&self) -> Result<()> {
        let mut segment = self.segment.lock();
        // One that ran out of space would leave none for a delete meanwhile.
        if self.space.measure(self.filters.count()) < self.estimate().written_bytes {
            return Err(self.space.too_full().into());
        }
        let skips = self.unlogged.skips();
        let had_failed = self.log.failure().is_some();
        if had_failed {
            // Adds that began before the failure have no record on disk, so must be in the files.
            self.unlogged.wait_for_setters();
        }
        let replaced_bytes = self.rotate(&mut segment, SegmentLengths::new())?;

        let mut entries = self.filters.all();
        entries.retain(|entry| entry.take_dirty() || self.surplus_bytes(entry) > 0);
        if let Err(error) = self.rewrite(&entries, *segment) {
            for entry in &entries {
                entry.set_dirty();
            }
            return Err(error);
        }
        self.log.note_trimmed(replaced_bytes);
        self.unlogged.note_saved(skips);
        self.discard_segments_before(*segment);
        if had_failed {
            self.log.resume();
            tracing::info!("the disk works again, and writes are accepted");
        }
        self.manifest.empty_trash();
        self.space.measure(self.filters.count());
        Ok(())
    }

    /// Gives the log its first segment of this run. `lengths` are those of the last run's. Blocks.
    pub(super) fn start_log(&self, lengths: SegmentLengths) -> Result<()> {
        self.rotate(&mut self.segment.lock(), lengths)?;
        Ok(self.log.seal()?)
    }

    /// Ends the damage of filters whose memory has every key again. Blocks.
    pub(crate) fn save_refilled(&self, entries: &[Arc<FilterEntry>]) -> Result<()> {
        for entry in entries {
            entry.set_dirty();
        }
        self.run()?;
        let uids = entries.iter().map(|entry| entry.uid).collect();
        self.manifest.commit(ManifestEvent::Refilled { uids })?;
        for entry in entries {
            entry.end_damage();
        }
        Ok(())
    }

    pub(super) fn estimate(&self) -> CheckpointEstimate {
        let mut estimate =
            CheckpointEstimate { freed_bytes: self.log.bytes(), cost_bytes: 0, written_bytes: 0 };
        let with_files = self.manifest.uids_with_files();
        for entry in self.filters.all() {
            let has_files = with_files.binary_search(&entry.uid).is_ok();
            let surplus = if has_files { self.surplus_bytes(&entry) } else { 0 };
            if surplus > 0 || entry.is_dirty() {
                estimate.freed_bytes = estimate.freed_bytes.saturating_add(surplus);
                estimate.cost_bytes += entry.filter.size_bytes() + FILE_COST_BYTES;
                estimate.written_bytes += entry.filter.size_bytes();
            }
        }
        estimate
    }

    /// The files whose bits a checkpoint would catch. Waits for a merge in progress.
    pub(super) fn files_in_memory(&self, entry: &FilterEntry) -> Vec<BitsFile> {
        let unfinished = entry.unfinished_merges.lock();
        let mut files = self.manifest.files_of(entry.uid);
        files.retain(|file| unfinished.iter().all(|merge| merge.file != *file));
        files
    }

    /// Goes on in an empty segment, and returns the length of those before it. The manifest learns
    /// of it and of `lengths`, so that a file that goes missing or is cut short is noticed.
    fn rotate(&self, segment: &mut u64, mut lengths: SegmentLengths) -> Result<u64> {
        // A segment without a catalog would pass for damage.
        self.manifest.save()?;
        let (earlier_bytes, ended) = self.log.rotate(&*self.disk, segment)?;
        lengths.extend(ended);
        self.manifest.commit(ManifestEvent::Segment { last: *segment, lengths })?;
        Ok(earlier_bytes)
    }

    fn rewrite(&self, entries: &[Arc<FilterEntry>], segment: u64) -> Result<()> {
        let mut spools = Vec::new();
        let mut rewrites = Vec::new();
        for entry in entries {
            // Before the bits are read: a merge that finishes meanwhile may be caught only in part.
            let replaces = self.files_in_memory(entry);
            let mut spool = self.manifest.new_spool()?;
            spool.allow_reserve();
            spool.write_filter(&entry.filter)?;
            spool.finish()?;
            rewrites.push(Rewrite { uid: entry.uid, file: spool.as_bits_file(), replaces });
            spools.push(Arc::new(spool));
        }
        self.manifest.commit_with_files(ManifestEvent::Checkpoint { segment, rewrites }, spools)
    }

    fn discard_segments_before(&self, first_needed: u64) {
        // What a failed listing leaves behind goes with the next checkpoint.
        let mut files = self.disk.list().unwrap_or_default();
        files.retain(|name| names::parse_segment(name).is_some_and(|number| number < first_needed));
        self.manifest.discard(files);
    }

    /// The disk that rewriting a filter would free, if that is at least a third of what it has:
    /// files of merges, and slots that have expired. A part of a pack is all surplus, since it
    /// keeps the whole pack on disk.
    fn surplus_bytes(&self, entry: &FilterEntry) -> u64 {
        if entry.damage().is_some() {
            return 0;
        }
        let files = self.files_in_memory(entry);
        let stored = files.iter().map(|file| file.bytes).fold(0, u64::saturating_add);
        if files.iter().any(BitsFile::is_in_pack) {
            return stored;
        }
        let needed = entry.filter.size_bytes() + FILE_OVERHEAD_BYTES;
        let surplus = stored.saturating_sub(needed);
        if surplus >= needed / 2 { surplus } else { 0 }
    }
}
