//! How each chain of a merge's source relates to those of its target, from one pass over it.

use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

use super::compatibility;
use super::resources::Resources;
use super::union::{Union, line_of};
use crate::chunk::Chunk;
use crate::format::LayerEntry;
use crate::layer::Layer;
use crate::source::{Snapshot, Source};
use crate::{Base, Error, Spec, combined_rate};

/// With fewer bits, a chain may lie within another only because they share a few common keys.
const MIN_BITS_OF_A_COPY: u64 = 1000;

/// One chain of the source. Only its live layers count.
pub(super) struct Comparison<'a> {
    /// `None` for its own chain.
    pub(super) base: Option<Base>,
    pub(super) spec: Spec,
    /// The positions of its layers in the source's header.
    pub(super) positions: Range<usize>,
    /// The chains of the target that it could be ORed into.
    pub(super) matches: Vec<Match<'a>>,
    /// For each layer. `None` if it has expired.
    layers: Vec<Option<ComparedLayer<'a>>>,
    content: Xxh3Default,
}

struct ComparedLayer<'a> {
    alone: Union<'a>,
    /// With the target's own chain, if both chains are own and they match.
    with_own: Option<Union<'a>>,
}

/// A chain of the target.
pub(super) struct Match<'a> {
    pub(super) base: Option<Base>,
    /// It has every bit of the source's chain.
    pub(super) has_all: bool,
    /// It has no other.
    pub(super) has_no_more: bool,
    /// For each layer of the source's chain, the one in the same place.
    layers: Vec<Option<&'a Layer>>,
    /// Those in a place where the source's chain has none.
    other_layers: Vec<&'a Layer>,
}

pub(super) fn compare<'a>(
    target: &'a Snapshot,
    resources: &Resources,
    source: &mut dyn Source,
) -> Result<Vec<Comparison<'a>>, Error> {
    let header = source.header();
    let mut comparisons = Vec::new();
    let mut chain_of_layer = Vec::new();
    for (base, positions) in header.chains() {
        let spec = base.map_or(header.spec, |base| *base.spec());
        let entries = &header.layers[positions.clone()];
        let matches = find_matches(target, &spec, entries);
        let own_match = matches.iter().find(|it| it.base.is_none() && base.is_none());
        let slots = resources.slots(&spec);
        let begin = |(at, LayerEntry { address, geometry }): (usize, &LayerEntry)| {
            slots.is_live(address.id.slot).then(|| ComparedLayer {
                alone: Union::new(None, *geometry),
                with_own: own_match.map(|own| Union::new(own.layers[at], *geometry)),
            })
        };
        let layers = entries.iter().enumerate().map(begin).collect();
        chain_of_layer.resize(positions.end, comparisons.len());
        let mut content = Xxh3Default::new();
        for LayerEntry { address, .. } in entries {
            content.update(
                [address.id.slot, address.id.index.into()].map(u64::to_le_bytes).as_flattened(),
            );
        }
        comparisons.push(Comparison { base, spec, positions, matches, layers, content });
    }
    source.read(&mut |chunk| comparisons[chain_of_layer[chunk.layer]].count(&chunk))?;
    Ok(comparisons)
}

fn find_matches<'a>(target: &'a Snapshot, spec: &Spec, entries: &[LayerEntry]) -> Vec<Match<'a>> {
    let own_layers = target.chains().find(|(base, _)| base.is_none());
    let own = own_layers.unwrap_or((None, &[]));
    let bases = target.chains().filter(|(base, _)| base.is_some());
    let mut matches = Vec::new();
    for (base, layers) in [own].into_iter().chain(bases) {
        let ours = base.as_ref().map_or(&target.header.spec, Base::spec);
        if !compatibility::agrees(ours, spec, entries) {
            continue;
        }
        let all = || layers.iter().map(Arc::as_ref);
        let is_shared = |layer: &Layer| entries.iter().any(|it| it.address.id == layer.id);
        let other_layers: Vec<_> = all().filter(|layer| !is_shared(layer)).collect();
        matches.push(Match {
            base,
            has_all: true,
            has_no_more: other_layers.iter().all(|layer| layer.set_bits() == 0),
            layers: entries
                .iter()
                .map(|it| all().find(|layer| layer.id == it.address.id))
                .collect(),
            other_layers,
        });
    }
    matches
}

impl Comparison<'_> {
    fn count(&mut self, chunk: &Chunk<'_>) {
        let at = chunk.layer - self.positions.start;
        let Some(layer) = &mut self.layers[at] else { return };
        self.content.update(chunk.bytes);
        layer.alone.count(chunk);
        if let Some(union) = &mut layer.with_own {
            union.count(chunk);
        }
        for candidate in &mut self.matches {
            candidate.compare(at, chunk);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.layers.iter().flatten().all(|layer| layer.alone.added_bits == 0)
    }

    /// Whether `part`, which has no bit that it lacks, has half of its bits, and too many for chance.
    pub(super) fn is_mostly_in(&self, part: &Match<'_>) -> bool {
        let bits: u64 = self.layers.iter().flatten().map(|layer| layer.alone.added_bits).sum();
        let shared: u64 = part.layers.iter().flatten().map(|layer| layer.set_bits()).sum();
        shared >= MIN_BITS_OF_A_COPY.max(bits / 2)
    }

    /// A hash of its places and words.
    pub(super) fn content(&self) -> u128 {
        self.content.digest128()
    }

    pub(super) fn rate(&self) -> f64 {
        combined_rate(self.layers.iter().flatten().map(|layer| layer.alone.load().rate))
    }

    /// The rate that the target's own chain would have with this one, if both are own and match.
    pub(super) fn rate_with_own(&self) -> Option<f64> {
        let own = self.matches.iter().find(|it| it.base.is_none() && self.base.is_none())?;
        let unions = self.layers.iter().flatten().filter_map(|layer| layer.with_own.as_ref());
        let others = own.other_layers.iter().map(|layer| layer.measured_rate());
        Some(combined_rate(unions.map(|union| union.load().rate).chain(others)))
    }
}

impl Match<'_> {
    /// Unrelated chains differ both ways within a few lines, and cost nothing from then on.
    fn compare(&mut self, at: usize, chunk: &Chunk<'_>) {
        for (line, theirs) in chunk.range().zip(chunk.lines()) {
            if !self.has_all && !self.has_no_more {
                return;
            }
            for (ours, theirs) in line_of(self.layers[at], line).into_iter().zip(theirs) {
                self.has_all &= theirs & !ours == 0;
                self.has_no_more &= ours & !theirs == 0;
            }
        }
    }
}
