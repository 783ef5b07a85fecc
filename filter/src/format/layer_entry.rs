//! What a header says of one layer.

use std::ops::Range;

use crate::{Base, Geometry, LayerAddress};

#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerEntry {
    pub(crate) address: LayerAddress,
    pub(crate) geometry: Geometry,
}

/// Each chain of `layers`, and the positions of its layers, which are consecutive.
pub(super) fn chains(layers: &[LayerEntry]) -> impl Iterator<Item = (Option<Base>, Range<usize>)> {
    let mut end = 0;
    layers.chunk_by(|one, next| one.address.base == next.address.base).map(move |chain| {
        end += chain.len();
        (chain[0].address.base, end - chain.len()..end)
    })
}
