//! Setting bits, and logging them.
//!
//! Every hash is logged, even one that changed nothing: the add that set its bits may not be on
//! disk yet. Bits are set first, so whatever a segment holds is in any checkpoint begun after it.

use std::sync::atomic::Ordering::SeqCst;

use bloomsmith_filter::{Added, Error as FilterError, KeyHash, LayerId, Placement};

use super::durable::log::storage_error;
use super::durable::record;
use super::{Entry, Store, Ticket};
use crate::error::Result;

/// A batch may have a frame, and so a block, to itself.
const FRAME_BYTES: u64 = 4096;

/// Batches that are added at the same moment each find the same room.
const RACING_BATCHES: u64 = 3;

fn room_for(keys: usize) -> u64 {
    (keys * record::KEY_BYTES) as u64 * RACING_BATCHES
}

impl Store {
    /// Waits while the disk is behind.
    pub(crate) async fn room(&self) {
        self.log.room().await;
    }

    /// Adds keys, which may be acknowledged once the ticket resolves. The filter may grow up to
    /// `max_bytes`. Blocks if it does.
    pub fn add(
        &self,
        entry: &Entry,
        hashes: &[KeyHash],
        max_bytes: u64,
    ) -> Result<(Added, Ticket)> {
        self.check_writable()?;
        let size = entry.filter.size_bytes();
        let mut growth = 0;
        loop {
            // What it grows by needs a file, and the reserve for that file's successor.
            self.make_room(room_for(hashes.len()) + 2 * growth)?;
            let _writing = self.writing.read();
            self.check_writable()?;
            let allowed = max_bytes.min(size + growth.max(self.space.room() / 2));
            match entry.filter.add_hashes_within(hashes, allowed) {
                Err(FilterError::OverCap { needed, .. }) if needed <= max_bytes => {
                    growth = needed - size
                }
                added => {
                    let added = added?;
                    let ticket = self.log_keys(entry, hashes, &added.placement);
                    return Ok((added, ticket));
                }
            }
        }
    }

    /// Whether `keys` can be logged without a checkpoint first.
    pub(crate) fn has_room_for(&self, keys: usize) -> bool {
        self.space.has_room(room_for(keys))
    }

    /// [`add`](Self::add), if that would neither block nor fail.
    pub(crate) fn try_add(&self, entry: &Entry, hashes: &[KeyHash]) -> Option<(Added, Ticket)> {
        let _writing = self.writing.try_read().filter(|_| self.has_room_for(hashes.len()))?;
        self.check_writable().ok()?;
        let added = entry.filter.try_add_hashes(hashes)?;
        let ticket = self.log_keys(entry, hashes, &added.placement);
        Some((added, ticket))
    }

    /// Repeats an add that another replica made. Blocks if the filter lacks a layer, or the disk room.
    pub(crate) fn insert(
        &self,
        entry: &Entry,
        hashes: &[KeyHash],
        place: &Placement,
    ) -> Result<Ticket> {
        self.make_room(room_for(hashes.len()))?;
        let _writing = self.writing.read();
        self.check_writable()?;
        entry.filter.check_takes_slot(place.slot)?;
        entry.filter.insert(hashes, place)?;
        Ok(self.log_keys(entry, hashes, place))
    }

    /// ORs in lines of another replica. Blocks.
    pub(crate) fn or_lines(
        &self,
        entry: &Entry,
        layer: LayerId,
        first: usize,
        words: &[u8],
    ) -> Result<()> {
        self.make_room(words.len() as u64)?;
        let _writing = self.writing.read();
        self.check_writable()?;
        entry.filter.check_takes_slot(layer.slot)?;
        entry.filter.or_lines(layer, first, words)?;
        entry.is_logged.store(true, SeqCst);
        self.log.append(|frame| record::encode_lines(frame, entry.uid, layer, first, words));
        self.space.note_written(words.len() as u64);
        Ok(())
    }

    /// [`or_lines`](Self::or_lines) for a disk that takes nothing. Blocks.
    pub(crate) fn or_lines_unlogged(
        &self,
        entry: &Entry,
        layer: LayerId,
        first: usize,
        words: &[u8],
    ) -> Result<()> {
        let _writing = self.writing.read();
        entry.filter.or_lines(layer, first, words)?;
        entry.is_logged.store(true, SeqCst);
        self.unlogged.fetch_add(1, SeqCst);
        Ok(())
    }

    pub(super) fn has_unlogged_bits(&self) -> bool {
        self.unlogged.load(SeqCst) > self.unlogged_saved.load(SeqCst)
    }

    fn log_keys(&self, entry: &Entry, hashes: &[KeyHash], placement: &Placement) -> Ticket {
        entry.is_logged.store(true, SeqCst);
        self.space.note_written((hashes.len() * record::KEY_BYTES) as u64 + FRAME_BYTES);
        self.log.append(|frame| record::encode_keys(frame, entry, hashes, placement))
    }

    /// Makes every bit that is now in memory durable. Blocks.
    pub fn flush(&self) -> Result<()> {
        drop(self.writing.write());
        if self.has_unlogged_bits() {
            return Err(storage_error("some bits are waiting for a checkpoint".into()));
        }
        let ticket = self.log.append(|_| {});
        self.log.flush();
        ticket.outcome().and_then(|()| self.check_writable())
    }
}
