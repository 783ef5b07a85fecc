//! The one place where the bits of a stored filter change: by keys, by another replica's lines, by
//! another feed's bits, by a file, and by the log at a start. `clippy.toml` forbids the methods that do so anywhere else.
//!
//! Bits are set first and logged second, so whatever a segment holds is in any checkpoint that is
//! begun after it. Every hash is logged, even one that changed nothing: the add that set its bits
//! may not be on disk yet.

#![expect(clippy::disallowed_methods, reason = "this is where bits change")]

use std::sync::Arc;

use bloomsmith_filter::{Added, Error as FilterError, KeyHash, LayerAddress, LayerBits, Placement};

use super::cap::check_cap_for_add;
use super::changes::Setter;
use super::disk_guard::DiskGuard;
use super::entry::{FilterEntry, UnfinishedMerge};
use super::exports::Exports;
use super::files::key_log::{KeyLog, Ticket, storage_error};
use super::files::log_record::{self, KEY_BYTES, LogRecord, LoggedBits};
use super::files::names;
use super::manifest::BitsFile;
use super::manifest_file::ManifestFile;
use super::room::Room;
use super::space::DiskSpace;
use super::spool::read_bits_file;
use super::unlogged::UnloggedBits;
use crate::error::{Error, Result};
use crate::platform::Disk;

/// A batch may have a frame, and so a block, to itself.
const FRAME_BYTES: u64 = 4096;

/// Batches that are added at the same moment each find the same free space.
const RACING_BATCHES: u64 = 3;

pub struct BitWriter {
    pub(super) disk: Arc<dyn Disk>,
    pub(super) manifest: Arc<ManifestFile>,
    pub(super) log: Arc<KeyLog>,
    pub(super) space: Arc<DiskSpace>,
    pub(super) unlogged: Arc<UnloggedBits>,
    pub(super) guard: Arc<DiskGuard>,
    pub(super) room: Arc<Room>,
    pub(super) exports: Arc<Exports>,
}

/// How far bits that another replica sends must get.
#[derive(Clone, Copy, PartialEq)]
pub enum Persistence {
    Disk,
    /// Enough for an export, which must work on a full disk. They are logged if that is possible.
    Memory,
}

impl BitWriter {
    /// Waits while the disk is behind.
    pub(crate) async fn wait_for_log(&self) {
        self.log.wait_while_crowded().await;
    }

    /// Whether `keys` can be logged without a checkpoint first.
    pub(crate) fn has_space_for(&self, keys: usize) -> bool {
        self.space.fits(log_space_for(keys))
    }

    /// Adds keys, which may be acknowledged once the ticket resolves. A cluster's writer lets the
    /// filter grow up to `claimed_bytes`, and any other server as far as it has room. After an error
    /// no bit has changed. Blocks if it grows.
    pub fn add(
        &self,
        entry: &FilterEntry,
        hashes: &[KeyHash],
        claimed_bytes: Option<u64>,
    ) -> Result<(Added, Ticket)> {
        self.guard.check_writable()?;
        let mut growing = None;
        let mut hold = None;
        // Only a refused try tells by how much the filter must grow.
        let mut allowed = 0_u64;
        loop {
            // What it grows by needs a file, and the reserve for that file's successor.
            let growth = allowed.saturating_sub(entry.filter.size_bytes());
            self.guard.ensure_space(log_space_for(hashes.len()) + 2 * growth)?;
            let needed = match self.add_within(entry, hashes, allowed) {
                Err(Error::Filter(FilterError::OverCap { needed, .. })) => needed,
                outcome => {
                    self.room.recount_if_stale(entry);
                    return outcome;
                }
            };
            // If another add makes the layer meanwhile, it counts already when this one asks.
            growing.get_or_insert_with(|| entry.growing.lock());
            check_cap_for_add(entry, needed)?;
            drop(hold.take());
            match claimed_bytes {
                None => hold = Some(self.room.hold_growth(entry, needed)?),
                Some(cap) if needed > cap => {
                    return Err(FilterError::OverCap { needed, cap }.into());
                }
                Some(_) => {}
            }
            allowed = needed;
        }
    }

    fn add_within(
        &self,
        entry: &FilterEntry,
        hashes: &[KeyHash],
        max_bytes: u64,
    ) -> Result<(Added, Ticket)> {
        let _setting = self.unlogged.begin_setting();
        self.guard.check_writable()?;
        let setter = entry.changes.begin();
        let added =
            self.exports.allocate_promised(|| entry.filter.add_to_own_chain(hashes, max_bytes))?;
        let ticket = self.log_keys(entry, setter, hashes, &added.placement);
        Ok((added, ticket))
    }

    /// [`add`](Self::add), if that would neither block nor fail.
    pub(super) fn try_add(
        &self,
        entry: &FilterEntry,
        hashes: &[KeyHash],
    ) -> Option<(Added, Ticket)> {
        let _setting = self.unlogged.try_begin_setting()?;
        if !self.has_space_for(hashes.len()) || self.guard.check_writable().is_err() {
            return None;
        }
        let setter = entry.changes.begin();
        let added = entry.filter.try_add_to_own_chain(hashes)?;
        let ticket = self.log_keys(entry, setter, hashes, &added.placement);
        Some((added, ticket))
    }

    /// Repeats an add that another replica made, in the same layers. Blocks if the filter lacks one
    /// of them, or the disk lacks space.
    pub(crate) fn repeat_add(
        &self,
        entry: &FilterEntry,
        hashes: &[KeyHash],
        placement: &Placement,
    ) -> Result<Ticket> {
        self.guard.ensure_space(log_space_for(hashes.len()))?;
        let _setting = self.unlogged.begin_setting();
        self.guard.check_writable()?;
        entry.filter.replication().check_takes_slot(placement.slot)?;
        let setter = entry.changes.begin();
        self.exports.allocate_promised(|| entry.filter.replication().insert(hashes, placement))?;
        Ok(self.log_keys(entry, setter, hashes, placement))
    }

    /// ORs in lines of another replica, from line `first` on. Blocks.
    pub fn or_lines(
        &self,
        entry: &FilterEntry,
        layer: &LayerAddress,
        first: usize,
        words: &[u8],
        persistence: Persistence,
    ) -> Result<()> {
        let set = |setter: &Setter<'_>| {
            let patches = entry.filter.patches();
            let lacking =
                setter.if_wanted(|most| patches.lacking_in_lines(layer, first, words, most));
            entry.filter.replication().or_lines(layer, first, words).map(|()| lacking)
        };
        let encode =
            |frame: &mut _| log_record::encode_lines(frame, entry.uid, layer, first, words);
        self.set_copied(entry, layer, words.len(), persistence, set, encode)
    }

    /// Sets bits from another feed. Those that are here already are not logged again, so only
    /// [`flush`](Self::flush) makes all durable. Blocks.
    pub(crate) fn set_bits(
        &self,
        entry: &FilterEntry,
        given: &LayerBits,
        persistence: Persistence,
    ) -> Result<()> {
        let lacking = entry.filter.patches().lacking(given)?;
        if lacking.bits.is_empty() {
            return Ok(());
        }
        let set = |setter: &Setter<'_>| {
            entry.filter.patches().set(&lacking)?;
            Ok(setter.if_wanted(|most| (lacking.bits.len() <= most).then(|| vec![lacking.clone()])))
        };
        let encode = |frame: &mut _| log_record::encode_bits(frame, entry.uid, &lacking);
        self.set_copied(entry, &given.layer, size_of_val(&*lacking.bits), persistence, set, encode)
    }

    /// `set` returns what the feed is to have, and `encode` writes a record of about `bytes`.
    fn set_copied(
        &self,
        entry: &FilterEntry,
        layer: &LayerAddress,
        bytes: usize,
        persistence: Persistence,
        set: impl Fn(&Setter<'_>) -> Result<Option<Vec<LayerBits>>, FilterError>,
        encode: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let space = self.guard.ensure_space(bytes as u64);
        let _setting = self.unlogged.begin_setting();
        let is_logged = match space.and_then(|()| self.guard.check_writable()) {
            Ok(()) => true,
            Err(Error::Storage(_)) if persistence == Persistence::Memory => false,
            Err(error) => return Err(error),
        };
        if layer.base.is_none() {
            entry.filter.replication().check_takes_slot(layer.id.slot)?;
        }
        let setter = entry.changes.begin();
        let changes = self.exports.allocate_promised(|| set(&setter))?;
        setter.record(changes);
        entry.set_dirty();
        if is_logged {
            self.log.append(encode);
            self.space.note_written(bytes as u64);
        } else {
            self.unlogged.note_skip();
        }
        Ok(())
    }

    /// Sets the bits of the merges that have been applied to `entry`. They need no record, since
    /// the manifest names their files. Blocks.
    pub fn finish_merges(&self, entry: &FilterEntry) -> Result<()> {
        let mut unfinished = entry.unfinished_merges.lock();
        while let Some(merge) = unfinished.last_mut() {
            // A filter that is deleted takes its files along, so that is no error.
            if let Err(error) = self.merge_file(entry, merge)
                && self.manifest.is_stored(entry.uid)
            {
                return Err(error.into());
            }
            unfinished.pop();
            entry.note_write();
            self.room.recount_if_stale(entry);
        }
        Ok(())
    }

    /// Makes every bit that is now in memory durable. Blocks.
    pub fn flush(&self) -> Result<()> {
        self.unlogged.wait_for_setters();
        if self.unlogged.has_unsaved_skips() {
            return Err(storage_error("some bits are waiting for a checkpoint".into()));
        }
        let ticket = self.log.append(|_| {});
        self.log.flush();
        ticket.outcome()?;
        self.guard.check_writable()
    }

    fn merge_file(
        &self,
        entry: &FilterEntry,
        merge: &mut UnfinishedMerge,
    ) -> Result<(), FilterError> {
        let file = self.disk.open(&names::bits(merge.file.id))?;
        let mut reader = read_bits_file(&*file, merge.file)?;
        let setter = entry.changes.begin();
        let lacking = setter.if_wanted(|most| reader.lacking_in(&entry.filter, most).ok()?);
        let merged = match &mut merge.reservation {
            Some(reservation) => reader.merge_into(&entry.filter, reservation),
            None => reader.add_to(&entry.filter),
        };
        setter.record(lacking.filter(|_| merged.is_ok()));
        merged
    }

    fn log_keys(
        &self,
        entry: &FilterEntry,
        setter: Setter<'_>,
        hashes: &[KeyHash],
        placement: &Placement,
    ) -> Ticket {
        let bits =
            setter.if_wanted(|most| entry.filter.patches().bits_of_keys(hashes, placement, most));
        setter.record(bits);
        // Before the record is queued, so that no checkpoint drops the record and skips the filter.
        entry.set_dirty();
        entry.note_write();
        self.space.note_written((hashes.len() * KEY_BYTES) as u64 + FRAME_BYTES);
        self.log.append(|frame| {
            log_record::encode_keys(frame, entry.uid, &entry.filter, hashes, placement);
        })
    }
}

/// Sets the bits of a file that the manifest names. Blocks.
pub(super) fn load_file(
    disk: &dyn Disk,
    bits: BitsFile,
    entry: &FilterEntry,
) -> Result<(), FilterError> {
    let file = disk.open(&names::bits(bits.id))?;
    read_bits_file(&*file, bits)?.add_to(&entry.filter)
}

/// Sets the bits of a record again, at a start.
pub(super) fn replay(record: &LogRecord<'_>, entry: &FilterEntry) -> Result<(), FilterError> {
    entry.set_dirty();
    let filter = entry.filter.replication();
    match record.bits().ok_or(FilterError::NoSuchPlace)? {
        LoggedBits::Keys { hashes, placement } => filter.insert(hashes, &placement),
        LoggedBits::Spots { slot, bytes } => filter.insert_spots(slot, bytes),
        LoggedBits::Lines { layer, first, words } => filter.or_lines(&layer, first, words),
        LoggedBits::Bits(bits) => entry.filter.patches().set(&bits),
    }
}

fn log_space_for(keys: usize) -> u64 {
    (keys * KEY_BYTES) as u64 * RACING_BATCHES
}
