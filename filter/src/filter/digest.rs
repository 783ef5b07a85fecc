//! A hash of a filter's bits. docs/format.md specifies it.

use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

use crate::chunk::Span;
use crate::layer::Layer;
use crate::source::Snapshot;

/// Bases count in the order of their own digests, so where they came from plays no part.
pub(super) fn of(snapshot: &Snapshot) -> [u8; 16] {
    let mut whole = Xxh3Default::new();
    let mut of_bases = Vec::new();
    for (base, layers) in snapshot.chains() {
        if base.is_none() {
            add_layers(&mut whole, layers);
        } else if layers.iter().any(|layer| layer.set_bits() > 0) {
            let mut of_base = Xxh3Default::new();
            add_layers(&mut of_base, layers);
            of_bases.push(of_base.digest128().to_be_bytes());
        }
    }
    of_bases.sort_unstable();
    whole.update(of_bases.as_flattened());
    whole.digest128().to_be_bytes()
}

fn add_layers(digest: &mut Xxh3Default, layers: &[Arc<Layer>]) {
    let mut bytes = Vec::new();
    for layer in layers.iter().filter(|layer| layer.set_bits() > 0) {
        let place = [layer.id.slot, layer.id.index.into(), layer.geometry.words];
        digest.update(place.map(u64::to_le_bytes).as_flattened());
        for span in Span::all(vec![layer.geometry]) {
            layer.copy_lines(span.lines(), &mut bytes);
            digest.update(&bytes);
        }
    }
}
