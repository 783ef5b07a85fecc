//! Setting bits, and logging them.
//!
//! Every hash is logged, even one that changed nothing: the add that set its bits may not be on
//! disk yet. Bits are set first, so whatever a segment holds is in any checkpoint begun after it.

use std::sync::atomic::Ordering::SeqCst;

use bloomsmith_filter::{Added, KeyHash, LayerId, Placement};

use super::durable::record;
use super::{Entry, Store, Ticket};
use crate::error::Result;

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
        let _writing = self.writing.read();
        self.check_writable()?;
        let added = entry.filter.add_hashes_within(hashes, max_bytes)?;
        let ticket = self.log_keys(entry, hashes, &added.placement);
        Ok((added, ticket))
    }

    /// [`add`](Self::add), if that would neither block nor fail.
    pub(crate) fn try_add(&self, entry: &Entry, hashes: &[KeyHash]) -> Option<(Added, Ticket)> {
        let _writing = self.writing.try_read()?;
        self.check_writable().ok()?;
        let added = entry.filter.try_add_hashes(hashes)?;
        let ticket = self.log_keys(entry, hashes, &added.placement);
        Some((added, ticket))
    }

    /// Repeats an add that another replica made. Blocks if the filter lacks a layer.
    pub(crate) fn insert(
        &self,
        entry: &Entry,
        hashes: &[KeyHash],
        place: &Placement,
    ) -> Result<Ticket> {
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
        let _writing = self.writing.read();
        self.check_writable()?;
        entry.filter.check_takes_slot(layer.slot)?;
        entry.filter.or_lines(layer, first, words)?;
        entry.is_logged.store(true, SeqCst);
        self.log.append(|frame| record::encode_lines(frame, entry.uid, layer, first, words));
        Ok(())
    }

    fn log_keys(&self, entry: &Entry, hashes: &[KeyHash], placement: &Placement) -> Ticket {
        entry.is_logged.store(true, SeqCst);
        self.log.append(|frame| record::encode_keys(frame, entry, hashes, placement))
    }

    /// Makes every bit that is now in memory durable. Blocks.
    pub fn flush(&self) -> Result<()> {
        drop(self.writing.write());
        let ticket = self.log.append(|_| {});
        self.log.flush();
        ticket.outcome().and_then(|()| self.check_writable())
    }
}
