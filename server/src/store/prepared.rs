//! Filters and files that are ready for a change that has not been applied yet.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bloomsmith_filter::MergeReservation;
use parking_lot::Mutex;

use super::entry::FilterEntry;
use super::manifest::BitsFile;
use super::manifest_file::ManifestFile;
use super::spool::Spool;
use crate::catalog::PreparedId;

#[derive(Default)]
pub(super) struct PreparedParts {
    /// For a create or an import.
    pub(super) entry: Option<Arc<FilterEntry>>,
    /// For an import or a merge. None once the manifest names it.
    pub(super) spooled: Option<SpooledFile>,
    /// For a merge.
    pub(super) reservation: Option<MergeReservation>,
}

pub(super) struct SpooledFile {
    pub(super) file: BitsFile,
    /// Holds `file`, and is finished. The imports of a pack share it.
    pub(super) spool: Arc<Spool>,
}

pub(super) struct PreparedSet {
    manifest: Arc<ManifestFile>,
    by_id: Mutex<HashMap<PreparedId, PreparedParts>>,
}

/// Dropping it frees the memory and the file, unless they have been applied or staged.
pub struct Prepared {
    pub id: PreparedId,
    set: Arc<PreparedSet>,
    is_staged: bool,
}

impl Prepared {
    /// Where its file lies in the spool. It is empty once that is staged.
    pub(crate) fn range(&self) -> Range<u64> {
        let Some(file) = self.set.spooled_file(self.id) else { return 0..0 };
        let start = file.offset.unwrap_or(0);
        start..start + file.bytes
    }

    pub(super) fn note_staged(mut self) {
        self.is_staged = true;
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        if !self.is_staged {
            self.set.remove(self.id);
        }
    }
}

impl PreparedSet {
    pub(super) fn new(manifest: Arc<ManifestFile>) -> Self {
        Self { manifest, by_id: Mutex::default() }
    }

    pub(super) fn insert(self: &Arc<Self>, id: PreparedId, parts: PreparedParts) -> Prepared {
        self.by_id.lock().insert(id, parts);
        Prepared { id, set: Arc::clone(self), is_staged: false }
    }

    pub(super) fn entry(&self, id: PreparedId) -> Option<Arc<FilterEntry>> {
        self.by_id.lock().get(&id)?.entry.clone()
    }

    /// Whether it is still a spool, or has been staged.
    pub(super) fn file(&self, id: PreparedId) -> Option<BitsFile> {
        self.spooled_file(id).or_else(|| self.manifest.read().staged.get(&id).copied())
    }

    fn spooled_file(&self, id: PreparedId) -> Option<BitsFile> {
        Some(self.by_id.lock().get(&id)?.spooled.as_ref()?.file)
    }

    /// For a commit that names it.
    pub(super) fn take_spooled(&self, id: PreparedId) -> Option<SpooledFile> {
        self.by_id.lock().get_mut(&id)?.spooled.take()
    }

    pub(super) fn take_reservation(&self, id: PreparedId) -> Option<MergeReservation> {
        self.by_id.lock().get_mut(&id)?.reservation.take()
    }

    pub(super) fn remove(&self, id: PreparedId) {
        // Freed outside the lock.
        let removed = self.by_id.lock().remove(&id);
        drop(removed);
    }
}
