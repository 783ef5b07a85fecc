//! A copy of a filter that is elsewhere.

use std::time::SystemTime;

use crate::{Error, FileError, Filter, Header, Pairing, Patch, Resources};

/// A filter that has the layers that it is told of, and the bits that it is sent. Its windows pass
/// only as the original's layers go, so no clock here can drop a key.
#[derive(Debug)]
pub struct Mirror {
    filter: Filter,
}

impl Mirror {
    /// With the spec of `layout`, and no layer yet.
    pub fn new(layout: &Header) -> Result<Self, Error> {
        // At this time every slot is yet to come, and so is live.
        let resources = Resources::with_clock(|| SystemTime::UNIX_EPOCH);
        Ok(Self { filter: Filter::unallocated(*layout.spec(), &resources)? })
    }

    /// For queries and comparisons. Keys must not be added to it.
    #[inline]
    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// Frees the layers that the original no longer has, and then makes those that are new.
    pub fn take_layout(&self, layout: &Pairing) -> Result<(), Error> {
        self.filter.patches().take_layout(layout.giver())
    }

    /// Sets bits in the layer at this position of the latest layout.
    pub fn apply(&self, layout: &Pairing, layer: usize, patch: &Patch) -> Result<(), Error> {
        self.filter.patches().apply(&layout.in_taker(layer).ok_or(FileError::BadPatch)?, patch)
    }
}
