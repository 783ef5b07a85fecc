//! Which chain of a filter is meant.
//!
//! A filter is its *own chain* of layers, which takes the adds and grows, and any number of
//! *bases*: chains that came from elsewhere, each with a spec of its own. It has a key if any has.

use crate::{Hasher, LayerId, Spec, WhenFull};

/// The most bases that an import or a merge may leave.
pub const MAX_BASES: usize = 512;

/// The most ways in which a filter may have to hash each key.
pub const MAX_HASHERS: usize = 8;

/// Where a base came from, which decides what later merges add to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum BaseOrigin {
    /// It is the own chain of the filter with this uid, and takes whatever that has gained.
    Filter(u128),
    /// It came from a file, and takes only a later state of itself. The number tells such bases
    /// apart within a filter.
    File(u128),
}

/// One base of a filter.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Base {
    origin: BaseOrigin,
    spec: Spec,
}

impl Base {
    /// `spec` must be valid for a base.
    pub(crate) fn new(origin: BaseOrigin, spec: Spec) -> Self {
        // It takes no adds, so that policy must not tell two apart.
        Self { origin, spec: Spec { when_full: WhenFull::Degrade, ..spec } }
    }

    /// Where it came from.
    pub fn origin(&self) -> BaseOrigin {
        self.origin
    }

    /// What its layers follow from.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    pub(crate) fn hasher(&self) -> Hasher {
        Hasher::new(self.spec.scheme, true)
    }
}

/// A layer of any chain of a filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerAddress {
    /// Its place in the chain.
    pub id: LayerId,
    /// `None` for the own chain.
    pub base: Option<Base>,
}

impl From<LayerId> for LayerAddress {
    fn from(id: LayerId) -> Self {
        Self { id, base: None }
    }
}
