//! Exports go at the pace of their clients, and must not keep memory that a filter was promised.

use std::iter;
use std::sync::{Arc, Weak};

use bloomsmith_filter::{Error as FilterError, Export, Format};
use parking_lot::Mutex;

use super::entry::FilterEntry;
use super::room::Room;
use crate::error::{Error, Result};

pub(crate) struct Exports {
    room: Arc<Room>,
    running: Mutex<Vec<Weak<RunningExport>>>,
}

/// It keeps its layers alive when they expire, and when its filter is cleared or deleted.
struct RunningExport {
    entry: Weak<FilterEntry>,
    /// None once it has had to give its memory back.
    export: Mutex<Option<Export>>,
}

impl Exports {
    pub(super) fn new(room: Arc<Room>) -> Self {
        Self { room, running: Mutex::default() }
    }

    /// The pieces of `export`. They end in an error if a filter needs the memory that it holds.
    pub(crate) fn track(
        &self,
        entry: &Arc<FilterEntry>,
        export: Export,
    ) -> impl Iterator<Item = Result<Vec<u8>>> + use<> {
        let export = Mutex::new(Some(export));
        let running = Arc::new(RunningExport { entry: Arc::downgrade(entry), export });
        let mut exports = self.running.lock();
        exports.retain(|export| export.strong_count() > 0);
        exports.push(Arc::downgrade(&running));
        let mut unfinished = Some(running);
        iter::from_fn(move || {
            let running = unfinished.take()?;
            let piece = match &mut *running.export.lock() {
                Some(export) => export.next()?,
                None => return Some(Err(Error::ExportEnded)),
            };
            unfinished = Some(running);
            Some(Ok(piece))
        })
    }

    /// Runs `allocate`, for memory that was promised or granted. If the budget lacks it, this ends
    /// the exports that hold what no filter has any longer, and runs it again.
    pub(super) fn allocate_promised<T>(
        &self,
        allocate: impl Fn() -> Result<T, FilterError>,
    ) -> Result<T, FilterError> {
        match allocate() {
            Err(FilterError::OverBudget { .. }) => {
                // Even if it ends none, since a racing call may just have.
                self.end_outlived();
                allocate()
            }
            outcome => outcome,
        }
    }

    fn end_outlived(&self) {
        for running in self.running.lock().iter().filter_map(Weak::upgrade) {
            let entry = running.entry.upgrade().filter(|entry| self.room.is_counted(entry));
            let current = entry.and_then(|entry| entry.filter.export(Format::Native).ok());
            let is_outlived = |export: &mut Export| current.is_none_or(|it| !export.is_within(&it));
            if running.export.lock().take_if(is_outlived).is_some() {
                tracing::warn!("ended an export, since a filter needs the memory that it held");
            }
        }
    }
}
