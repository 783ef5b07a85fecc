//! Filters and files that are ready for a change that has not been applied yet.
//!
//! All that can refuse a create, an import or a merge happens while it is prepared. In a cluster
//! its file is then *staged*, which makes it outlast a restart, on a majority of the replicas.

use std::collections::HashMap;
use std::sync::Arc;

use bloomsmith_filter::{Filter, MergeRoom};
use parking_lot::Mutex;
use uuid::Uuid;

use super::durable::names;
use super::manifest::{BitsFile, Event};
use super::{Entry, Record, Spool, Store};
use crate::error::Result;
use crate::platform::File;

/// For a create or an import, the uid of its filter.
pub type PreparedId = Uuid;

#[derive(Default)]
pub(super) struct Parts {
    pub(super) entry: Option<Arc<Entry>>,
    /// Finished. None once the manifest names its file.
    pub(super) spool: Option<Spool>,
    pub(super) room: Option<MergeRoom>,
}

#[derive(Clone, Default)]
pub(super) struct PreparedParts(Arc<Mutex<HashMap<PreparedId, Parts>>>);

/// Dropping it frees the memory and the file, unless they have been applied or staged.
pub struct Prepared {
    pub id: PreparedId,
    /// None once it is staged.
    all: Option<PreparedParts>,
}

impl Drop for Prepared {
    fn drop(&mut self) {
        self.all.iter().for_each(|all| all.remove(self.id));
    }
}

impl PreparedParts {
    pub(super) fn insert(&self, id: PreparedId, parts: Parts) -> Prepared {
        self.0.lock().insert(id, parts);
        Prepared { id, all: Some(self.clone()) }
    }

    pub(super) fn entry(&self, id: PreparedId) -> Option<Arc<Entry>> {
        self.0.lock().get(&id)?.entry.clone()
    }

    pub(super) fn take_spool(&self, id: PreparedId) -> Option<Spool> {
        self.0.lock().get_mut(&id)?.spool.take()
    }

    pub(super) fn take_room(&self, id: PreparedId) -> Option<MergeRoom> {
        self.0.lock().get_mut(&id)?.room.take()
    }

    pub(super) fn remove(&self, id: PreparedId) {
        // Freed outside the lock.
        let removed = self.0.lock().remove(&id);
        drop(removed);
    }
}

impl Store {
    /// Allocates an empty filter. Blocks.
    pub fn prepare_filter(&self, Record { uid, spec }: Record) -> Result<Prepared> {
        let entry = Entry::new(uid, Filter::new_in(spec, &self.resources)?, None);
        // Its memory now counts in the reserve, and its file needs as much again.
        self.make_room(entry.filter.size_bytes())?;
        self.space.note_filter();
        Ok(self.prepared.insert(uid, Parts { entry: Some(entry), ..Parts::default() }))
    }

    /// The memory of the filter that is prepared as `id`.
    pub(crate) fn prepared_bytes(&self, id: PreparedId) -> u64 {
        self.prepared.entry(id).map_or(0, |entry| entry.filter.size_bytes())
    }

    /// Keeps the file of `prepared` until it is applied or [unstaged](Self::unstage). Blocks.
    pub(crate) fn stage(&self, prepared: &mut Prepared) -> Result<()> {
        let id = prepared.id;
        if let Some(spool) = self.prepared.take_spool(id) {
            let file = spool.file();
            self.record(vec![spool], |_| Event::Staged { id, file })?;
            prepared.all = None;
        }
        Ok(())
    }

    /// Frees what was staged as `id`, unless it has been applied. Blocks.
    pub(crate) fn unstage(&self, id: PreparedId) -> Result<()> {
        let _one_at_a_time = self.changing.lock();
        self.prepared.remove(id);
        if !self.staged().contains(&id) {
            return Ok(());
        }
        self.record(Vec::new(), |_| Event::Unstaged { id })
    }

    pub(crate) fn staged(&self) -> Vec<PreparedId> {
        self.manifest.read().staged.keys().copied().collect()
    }

    /// The file that is staged as `id`. Blocks.
    pub(crate) fn open_staged(&self, id: PreparedId) -> Result<Box<dyn File>> {
        let file = self.prepared_file(id).ok_or_else(|| std::io::Error::other("it is gone"))?;
        Ok(self.platform.disk.open(&names::bits(file.id))?)
    }

    pub(super) fn prepared_file(&self, id: PreparedId) -> Option<BitsFile> {
        let spooled =
            self.prepared.0.lock().get(&id).and_then(|it| Some(it.spool.as_ref()?.file()));
        spooled.or_else(|| self.manifest.read().staged.get(&id).copied())
    }
}
