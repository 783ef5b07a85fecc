//! The free space of the disk, and the reserve within it that a checkpoint and a delete need.
//! Without that, a log that has filled the disk could never be dropped.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bloomsmith_filter::Budget;
use bytesize::ByteSize;

use super::files::key_log::KeyLog;
use crate::platform::Disk;

/// What `catalog`, `raft` and the zeros ahead of the log can grow by, and a margin.
const FIXED_RESERVE_BYTES: u64 = 4 << 20;

/// A filter's share of `catalog`, `raft` and their drafts, and its file's header and last block.
pub(super) const RESERVE_BYTES_PER_FILTER: u64 = 12 << 10;

/// A disk with less than this beyond the reserve counts as full.
pub(super) const MIN_USABLE_BYTES: u64 = 64 << 10;

pub(super) struct DiskSpace {
    disk: Arc<dyn Disk>,
    log: Arc<KeyLog>,
    /// As last measured, less what has been written since.
    free_bytes: AtomicU64,
    filter_count: AtomicU64,
    /// A checkpoint writes at most as much as the filters take in memory.
    budget: Budget,
}

impl DiskSpace {
    pub(super) fn new(disk: Arc<dyn Disk>, log: Arc<KeyLog>, budget: Budget) -> Self {
        Self { disk, log, free_bytes: u64::MAX.into(), filter_count: 0.into(), budget }
    }

    /// Returns the free bytes. A disk that cannot tell is found to be full when a write fails. Blocks.
    pub(super) fn measure(&self, filter_count: usize) -> u64 {
        let queued = self.log.pending_bytes();
        let free = self.disk.free_bytes().unwrap_or(u64::MAX).saturating_sub(queued);
        self.free_bytes.store(free, Relaxed);
        self.filter_count.store(filter_count as u64, Relaxed);
        free
    }

    /// None if the disk cannot tell.
    pub(super) fn free_bytes(&self) -> Option<u64> {
        // Such a disk starts from `u64::MAX`, and writes count down from there.
        Some(self.free_bytes.load(Relaxed)).filter(|&free| free < u64::MAX / 2)
    }

    pub(super) fn reserve_bytes(&self) -> u64 {
        let for_filters = self.filter_count.load(Relaxed) * RESERVE_BYTES_PER_FILTER;
        self.budget.used() + for_filters + FIXED_RESERVE_BYTES
    }

    /// What may be written without touching the reserve.
    pub(super) fn usable_bytes(&self) -> u64 {
        self.free_bytes.load(Relaxed).saturating_sub(self.reserve_bytes())
    }

    pub(super) fn fits(&self, bytes: u64) -> bool {
        self.usable_bytes() >= bytes.saturating_add(MIN_USABLE_BYTES)
    }

    pub(super) fn check_fits(&self, bytes: u64) -> io::Result<()> {
        if self.fits(bytes) { Ok(()) } else { Err(self.too_full()) }
    }

    pub(super) fn too_full(&self) -> io::Error {
        let free = ByteSize(self.free_bytes.load(Relaxed));
        let reserve = ByteSize(self.reserve_bytes());
        let message = format!(
            "it has too little room: {free} are free, and {reserve} must stay free for checkpoints; \
             enlarge it, or delete filters"
        );
        io::Error::new(io::ErrorKind::StorageFull, message)
    }

    pub(super) fn note_written(&self, bytes: u64) {
        self.free_bytes.update(Relaxed, Relaxed, |free| free.saturating_sub(bytes));
    }

    pub(super) fn note_new_filter(&self) {
        self.filter_count.fetch_add(1, Relaxed);
    }
}
