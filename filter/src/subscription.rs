//! What a filter's server and a subscriber tell each other. The contract has these as messages.

use crate::{Header, Leaves, Patch};

/// From the server.
#[derive(Clone, Debug)]
pub enum Update {
    /// The filter's layers. Later updates name them by their positions in it.
    Layout {
        /// `None` for a filter that a template has yet to make, which has no layer.
        uid: Option<u128>,
        /// With the spec.
        header: Header,
        /// A comparison follows, and ends at the next mark. It always does for a new uid.
        begins_comparison: bool,
    },
    /// The digests of the branches from `first` on. Each such update needs one [`Ask::Leaves`].
    Branches {
        /// The number of the first.
        first: usize,
        /// One for each.
        digests: Vec<u64>,
    },
    /// Bits, each with the position of its layer.
    Patches(Vec<(usize, Patch)>),
    /// The subscriber has every key that was acknowledged before it sent this [`Ask::Mark`].
    Mark(u64),
}

/// From the subscriber.
#[derive(Clone, Debug)]
pub enum Ask {
    /// For a mark with this number.
    Mark(u64),
    /// For the lines that differ in these branches.
    Leaves(Vec<Leaves>),
}
