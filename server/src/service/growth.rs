//! Whether the filters that are nearly full have the memory to grow.

use bytesize::ByteSize;

use crate::catalog::Name;
use crate::store::{FilterEntry, Store, check_cap_for_add};

#[derive(Clone, Default)]
pub(crate) struct GrowthForecast {
    /// The filters whose next layer is due soon, and is larger than the free memory.
    pub(crate) unable_to_grow: usize,
    /// The largest layer that is due soon, or 0.
    pub(crate) largest_bytes: u64,
    largest_filter: Option<Name>,
    free_bytes: u64,
}

impl GrowthForecast {
    /// Blocks.
    pub(super) fn of(store: &Store, memory_limit_bytes: u64) -> Self {
        let free_bytes = memory_limit_bytes.saturating_sub(store.room.committed_bytes());
        let mut forecast = Self { free_bytes, ..Self::default() };
        store.filters.for_each(|name, entry| {
            let bytes = unpromised_growth_bytes(entry);
            if bytes > free_bytes {
                forecast.unable_to_grow += 1;
            }
            if bytes > forecast.largest_bytes {
                forecast.largest_bytes = bytes;
                forecast.largest_filter = Some(name.clone());
            }
        });
        forecast
    }

    pub(super) fn warning(&self) -> Option<String> {
        let name = self.largest_filter.as_ref().filter(|_| self.unable_to_grow > 0)?;
        Some(format!(
            "the filter {} will soon need {} to grow, and {} of memory are free: raise \
             --max-memory or delete filters, or its adds will be refused",
            name.quoted(),
            ByteSize(self.largest_bytes),
            ByteSize(self.free_bytes)
        ))
    }
}

/// What the filter will soon ask for. One that is damaged or at its cap will ask for nothing.
fn unpromised_growth_bytes(entry: &FilterEntry) -> u64 {
    let size = entry.filter.size_bytes();
    let grown = size.saturating_add(entry.filter.growth().next_growth_bytes());
    if grown == size || entry.damage().is_some() || check_cap_for_add(entry, grown).is_err() {
        return 0;
    }
    grown.saturating_sub(size.max(entry.promised_bytes()))
}
