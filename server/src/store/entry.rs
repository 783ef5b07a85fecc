//! A filter in memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bloomsmith_filter::{Filter, MergeReservation, Part};
use parking_lot::Mutex;

use super::changes::Changes;
use super::manifest::BitsFile;
use crate::catalog::{Name, Record, RunningTime, Uid, WallTime, check_uid};
use crate::error::{Error, Result};

pub struct FilterEntry {
    pub uid: Uid,
    pub filter: Filter,
    /// Why it may lack keys. Such a filter answers nothing, and its files are not loaded.
    damage: ArcSwapOption<String>,
    /// It has bits that its files lack, so the next checkpoint must write it.
    is_dirty: AtomicBool,
    /// Merges that are on disk but not yet in memory, whose files no checkpoint may replace. Held
    /// while their bits are written.
    pub(super) unfinished_merges: Mutex<Vec<UnfinishedMerge>>,
    was_over_capacity: AtomicBool,
    /// None until the catalog is about to have it.
    pub(super) listing: Mutex<Option<Listing>>,
    /// That of its record, for adds to read without a lock. [`NO_LEASE`] if they need none.
    lease_end: AtomicU64,
    /// Likewise.
    is_leased_elsewhere: AtomicBool,
    /// When it last took keys in this run, as far as that has been noticed.
    written: AtomicU64,
    has_unnoticed_write: AtomicBool,
    /// Held by the add that makes it grow, so that racing adds ask for the memory once.
    pub(super) growing: Mutex<()>,
    /// What its bases will take once the merge that is under way is applied. 0 without one.
    pub(super) base_bytes_after_merge: AtomicU64,
    pub(super) changes: Changes,
}

const NO_LEASE: u64 = u64::MAX;

/// What the catalog says of a filter.
pub(super) struct Listing {
    pub(super) name: Name,
    pub(super) record: Arc<Record>,
    /// The memory that its own chain was promised when it was created.
    own_promised_bytes: u64,
    /// None while it does not count in the store's `Room`.
    pub(super) charge: Option<Charge>,
}

impl Listing {
    /// Its bases must not take what its own chain was promised.
    pub(super) fn promised_bytes(&self, filter: &Filter) -> u64 {
        self.own_promised_bytes.saturating_add(filter.growth().base_bytes())
    }
}

/// What a filter counts as.
#[derive(Clone, Copy)]
pub(super) struct Charge {
    pub(super) size: u64,
    /// Its size, or more if more is promised or claimed.
    pub(super) bytes: u64,
}

pub(super) struct UnfinishedMerge {
    pub(super) file: BitsFile,
    /// None if it was prepared before a restart.
    pub(super) reservation: Option<MergeReservation>,
}

impl FilterEntry {
    pub(crate) fn new(uid: Uid, filter: Filter, damage: Option<String>) -> Arc<Self> {
        Arc::new(Self {
            uid,
            filter,
            damage: ArcSwapOption::from_pointee(damage),
            is_dirty: AtomicBool::new(false),
            unfinished_merges: Mutex::default(),
            was_over_capacity: AtomicBool::new(false),
            listing: Mutex::default(),
            lease_end: AtomicU64::new(NO_LEASE),
            is_leased_elsewhere: AtomicBool::new(false),
            written: AtomicU64::new(0),
            has_unnoticed_write: AtomicBool::new(false),
            growing: Mutex::default(),
            base_bytes_after_merge: AtomicU64::new(0),
            changes: Changes::default(),
        })
    }

    /// The last that the catalog had for it.
    pub(crate) fn record(&self) -> Record {
        let listed = self.listing.lock().as_ref().map(|listing| *listing.record);
        listed.unwrap_or_else(|| Record::new(self.uid, *self.filter.spec()))
    }

    /// Only `Room` may call this once the filter counts there.
    pub(crate) fn set_record(&self, name: Name, record: Arc<Record>) {
        // The writer has checked that it suits the spec.
        let _ = self.filter.set_when_full(record.spec.when_full);
        self.lease_end.store(record.lease_end().unwrap_or(NO_LEASE), SeqCst);
        self.is_leased_elsewhere.store(record.is_leased_elsewhere(), SeqCst);
        let own_promised_bytes =
            self.filter.growth().bytes_at_capacity().try_into().unwrap_or(u64::MAX);
        *self.listing.lock() = Some(Listing { name, record, own_promised_bytes, charge: None });
    }

    /// The memory that it may take without asking.
    pub(crate) fn promised_bytes(&self) -> u64 {
        self.listing.lock().as_ref().map_or(0, |listing| listing.promised_bytes(&self.filter))
    }

    pub(crate) fn lease_end(&self) -> Option<RunningTime> {
        Some(self.lease_end.load(SeqCst)).filter(|&end| end != NO_LEASE)
    }

    pub(crate) fn is_leased_elsewhere(&self) -> bool {
        self.is_leased_elsewhere.load(SeqCst)
    }

    /// An add has no time to read the clock, so upkeep does that afterwards.
    pub(crate) fn note_write(&self) {
        if !self.has_unnoticed_write.load(Relaxed) {
            self.has_unnoticed_write.store(true, Relaxed);
        }
    }

    /// When it last took keys in this run, or 0.
    pub(crate) fn written(&self, now: WallTime) -> WallTime {
        if self.has_unnoticed_write.load(Relaxed) {
            self.written.store(now, SeqCst);
            self.has_unnoticed_write.store(false, SeqCst);
        }
        self.written.load(SeqCst)
    }

    /// Of its own chain, which takes the adds.
    pub(crate) fn window(&self) -> Option<Duration> {
        self.filter.spec().window
    }

    /// Of any chain. It decides how close two clocks must be for a query.
    pub(crate) fn shortest_window(&self) -> Option<Duration> {
        let of_bases = self.filter.base_windows().map(|(shortest, _)| shortest);
        self.window().into_iter().chain(of_bases).min()
    }

    pub(super) fn longest_window(&self) -> Option<Duration> {
        self.window().max(self.filter.base_windows().map(|(_, longest)| longest))
    }

    /// About the time that `keys` take here, in keys of a filter without bases.
    pub(crate) fn cost_of(&self, keys: usize) -> usize {
        keys * (1 + self.filter.base_count())
    }

    pub fn damage(&self) -> Option<String> {
        self.damage.load().as_deref().cloned()
    }

    pub(super) fn end_damage(&self) {
        self.damage.store(None);
    }

    pub(crate) fn check_uid(&self, name: &Name, expected: Uid) -> Result<()> {
        Ok(check_uid(name, Some(expected), self.uid)?)
    }

    /// Fails unless it is that part of the filter `name`.
    pub(crate) fn check_part(&self, name: &Name, expected: Part) -> Result<()> {
        match self.record().part() {
            part if part == expected => Ok(()),
            part => Err(Error::other_part_count(name, part.count, expected.count)),
        }
    }

    /// Fails with `DataLoss` if it is damaged.
    pub(crate) fn check_intact(&self, name: &Name) -> Result<()> {
        match self.damage() {
            None => Ok(()),
            Some(cause) => Err(Error::DataLoss { name: name.quoted(), cause }),
        }
    }

    pub(super) fn is_dirty(&self) -> bool {
        self.is_dirty.load(SeqCst)
    }

    pub(super) fn set_dirty(&self) {
        self.is_dirty.store(true, SeqCst);
    }

    /// Says whether it was dirty. Bits that are set from now on make it so again.
    pub(super) fn take_dirty(&self) -> bool {
        self.is_dirty.swap(false, SeqCst)
    }

    /// The current rate, if it is clearly above the spec's. Logs when that starts.
    pub(crate) fn rate_if_over_capacity(&self, name: &Name) -> Option<f64> {
        let rate = self.filter.rate_if_over_capacity();
        // Nearly every add stops at this read, and so leaves the cache line shared.
        if self.was_over_capacity.load(Relaxed) == rate.is_some() {
            return rate;
        }
        let was_over = self.was_over_capacity.swap(rate.is_some(), Relaxed);
        if !was_over && let (Some(rate), Some(asked)) = (rate, self.filter.spec().fp_rate()) {
            tracing::warn!(filter = name.as_str(), rate, asked, "the filter is over capacity");
        }
        rate
    }
}
