//! A filter in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwapOption;
use bloomsmith_filter::{Filter, MergeRoom};
use parking_lot::Mutex;

use super::manifest::BitsFile;
use super::{Name, Uid};
use crate::error::{Error, Result};

pub struct Entry {
    pub uid: Uid,
    pub filter: Filter,
    /// Why it may lack keys. Such a filter answers nothing, and its files are not loaded.
    damage: ArcSwapOption<String>,
    /// Some of its keys are only in the log.
    pub(super) is_logged: AtomicBool,
    /// Merges that are on disk but not yet in memory, whose files no checkpoint may replace. Held
    /// while their bits are written.
    pub(super) merging: Mutex<Vec<UnfinishedMerge>>,
    was_over_capacity: AtomicBool,
}

pub(super) struct UnfinishedMerge {
    pub(super) file: BitsFile,
    /// None if it was prepared before a restart.
    pub(super) room: Option<MergeRoom>,
}

impl Entry {
    pub(crate) fn new(uid: Uid, filter: Filter, damage: Option<String>) -> Arc<Self> {
        let (is_logged, merging, was_over_capacity) = Default::default();
        let damage = ArcSwapOption::from_pointee(damage);
        Arc::new(Self { uid, filter, damage, is_logged, merging, was_over_capacity })
    }

    pub fn damage(&self) -> Option<String> {
        self.damage.load().as_deref().cloned()
    }

    pub(super) fn end_damage(&self) {
        self.damage.store(None);
    }

    /// This entry, unless it is damaged.
    pub(crate) fn intact(self: Arc<Self>, name: &Name) -> Result<Arc<Self>> {
        match self.damage() {
            None => Ok(self),
            Some(cause) => Err(Error::DataLoss { name: name.quoted(), cause }),
        }
    }

    /// The current rate, if it is clearly above the spec's. Logs when that starts.
    pub(crate) fn rate_if_over_capacity(&self, name: &Name) -> Option<f64> {
        let rate = self.filter.rate_if_over_capacity();
        if self.was_over_capacity.load(Relaxed) != rate.is_some()
            && !self.was_over_capacity.swap(rate.is_some(), Relaxed)
            && let (Some(rate), Some(asked)) = (rate, self.filter.spec().fp_rate())
        {
            tracing::warn!(filter = name.as_str(), rate, asked, "the filter is over capacity");
        }
        rate
    }
}
