//! What a search has found, on this server's filters or on sharded ones.

use crate::catalog::Name;
use crate::store::SearchOutcome;

pub(super) struct SearchFindings {
    /// Those that were asked, in order.
    pub(super) filters: Vec<Name>,
    pub(super) missing: Vec<Name>,
    /// For each filter, or for all together, a bitmap of the keys that it may have.
    pub(super) bitmaps: Vec<u8>,
    pub(super) rate: f64,
}

impl From<SearchOutcome> for SearchFindings {
    fn from(SearchOutcome { selected, bitmaps, rate }: SearchOutcome) -> Self {
        Self {
            filters: selected.filters.into_iter().map(|(name, _)| name).collect(),
            missing: selected.missing.into_iter().map(|(name, _)| name).collect(),
            bitmaps,
            rate,
        }
    }
}
