//! A filter's own cap on memory, which adds and merges share.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use bloomsmith_filter::{Header, WhenFull};
use bytesize::ByteSize;

use super::entry::{FilterEntry, Listing};
use crate::error::{Error, Result};

/// Keeps room under a filter's cap for the bases of a merge, until that is applied or has failed.
pub(crate) struct ComingBases {
    entry: Arc<FilterEntry>,
    base_bytes: u64,
}

impl ComingBases {
    /// Refuses a merge of `source` that would pass the cap. Blocks while an add makes a layer.
    pub(crate) fn admit(entry: Arc<FilterEntry>, source: &Header) -> Result<Self> {
        let growing = entry.growing.lock();
        let growth = entry.filter.growth();
        let needed = growth.bytes_after_merge(source);
        if needed > entry.filter.size_bytes() {
            check_cap(&entry, needed, "")?;
        }
        let base_bytes = growth.base_bytes_after_merge(source);
        entry.base_bytes_after_merge.store(base_bytes, SeqCst);
        drop(growing);
        Ok(Self { entry, base_bytes })
    }
}

impl Drop for ComingBases {
    fn drop(&mut self) {
        // The next merge may have put its own figure there.
        let expected = &self.entry.base_bytes_after_merge;
        let _ = expected.compare_exchange(self.base_bytes, 0, SeqCst, SeqCst);
    }
}

/// Refuses an add that would grow the filter to `size`, and so past its cap.
pub(crate) fn check_cap_for_add(entry: &FilterEntry, size: u64) -> Result<()> {
    let base_bytes = entry.filter.growth().base_bytes();
    let coming = entry.base_bytes_after_merge.load(SeqCst).saturating_sub(base_bytes);
    let spec = entry.record().spec;
    // A window makes a layer for each slot, even if it degrades.
    let can_stop_growing = spec.window.is_none() && spec.when_full != WhenFull::Degrade;
    let other_remedy = if can_stop_growing { ", or with --when-full degrade" } else { "" };
    check_cap(entry, size.saturating_add(coming), other_remedy)
}

fn check_cap(entry: &FilterEntry, size: u64, other_remedy: &str) -> Result<()> {
    let Some(listing @ Listing { record, .. }) = &*entry.listing.lock() else { return Ok(()) };
    let [size, promised_bytes] =
        [size, listing.promised_bytes(&entry.filter)].map(|bytes| record.whole_bytes(bytes));
    match record.policy.max_bytes {
        Some(cap) if size > cap.get().max(promised_bytes) => Err(Error::OverCap(format!(
            "it would grow to {}, past its cap of {}; update it with a higher \
             --max-bytes{other_remedy}",
            ByteSize(size),
            ByteSize(cap.get())
        ))),
        _ => Ok(()),
    }
}
