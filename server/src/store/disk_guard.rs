//! Whether the disk takes writes, and freeing space on it for them.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::checkpoints::Checkpoints;
use super::files::key_log::{KeyLog, storage_error};
use super::filters::Filters;
use super::manifest_file::ManifestFile;
use super::space::{DiskSpace, MIN_USABLE_BYTES};
use crate::error::Result;

/// A disk that takes longer for one write has failed every call with the usual timeout.
const MAX_WRITE_TIME: Duration = Duration::from_secs(10);

pub struct DiskGuard {
    pub(super) manifest: Arc<ManifestFile>,
    pub(super) filters: Arc<Filters>,
    pub(super) log: Arc<KeyLog>,
    pub(super) space: Arc<DiskSpace>,
    pub(super) checkpoints: Arc<Checkpoints>,
    /// Held by the one caller that makes a checkpoint for all that lack space.
    pub(super) freeing_space: Mutex<()>,
}

impl DiskGuard {
    /// Fails after a failed write, until that is made good. The manifest's failure stops adds too:
    /// a delete that failed may yet be on disk, and would take them along at the next start.
    pub fn check_writable(&self) -> Result<()> {
        match self.log.failure().or_else(|| self.manifest.failure()) {
            Some(cause) => Err(storage_error(cause)),
            None => Ok(()),
        }
    }

    /// Fails if the disk is failing, hung or full. A log that is due to be dropped is no reason.
    pub(crate) fn check_takes_keys(&self) -> Result<()> {
        self.check_writable()?;
        if self.log.write_time().max(self.manifest.write_time()) > MAX_WRITE_TIME {
            return Err(storage_error(format!("a write has hung for over {MAX_WRITE_TIME:?}")));
        }
        let is_freed_soon = self.space.usable_bytes() > 0 && self.is_log_worth_dropping();
        if self.space.fits(0) || is_freed_soon { Ok(()) } else { Err(self.space.too_full().into()) }
    }

    /// Fails if even a change to the catalog, which may use the reserve, is likely to fail. Blocks.
    pub(crate) fn check_takes_changes(&self) -> Result<()> {
        self.check_writable()?;
        if self.space.measure(self.filters.count()) < MIN_USABLE_BYTES {
            return Err(self.space.too_full().into());
        }
        Ok(())
    }

    /// None if the disk cannot tell.
    pub(crate) fn free_bytes(&self) -> Option<u64> {
        self.space.free_bytes()
    }

    /// The part of the free space that adds may not take.
    pub(crate) fn reserve_bytes(&self) -> u64 {
        self.space.reserve_bytes()
    }

    /// Sees that `bytes` fit beside the reserve, by a checkpoint if need be. Blocks if they do not.
    pub(super) fn ensure_space(&self, bytes: u64) -> Result<()> {
        if self.space.fits(bytes) {
            return Ok(());
        }
        let _one_at_a_time = self.freeing_space.lock();
        self.manifest.empty_trash();
        self.space.measure(self.filters.count());
        // Most of a pack may be of filters that were refused or deleted.
        if !self.space.fits(bytes) && (self.is_log_worth_dropping() || self.manifest.has_packs()) {
            self.checkpoints.run()?;
        }
        Ok(self.space.check_fits(bytes)?)
    }

    /// Whether the log has taken half of the usable space. A checkpoint now spares adds a wait.
    pub(super) fn is_log_crowding(&self) -> bool {
        self.is_log_worth_dropping() && self.log.bytes() > self.space.usable_bytes()
    }

    fn is_log_worth_dropping(&self) -> bool {
        self.log.bytes() > MIN_USABLE_BYTES
    }
}
