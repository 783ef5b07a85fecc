//! A filter's changes as bits, which another filter can take without any key or hash.

use super::add::Placement;
use super::chains::Chains;
use super::merge::WhenTooFull;
use super::replication_view::ReplicationView;
use super::table::{LayerTable, of_slot};
use super::union::line_of;
use crate::chunk::{Chunk, LINE_BYTES};
use crate::format::LayerEntry;
use crate::kernel::{line_bits, pattern_words};
use crate::layer::Layer;
use crate::patch::Body;
use crate::sizing::model;
use crate::source::Source;
use crate::{
    Error, FileError, Header, KeyHash, LayerAddress, LayerBits, LineBits, Patch, combined_rate,
};

/// Telling which bits change, and setting those that changed elsewhere.
///
/// [`Filter::patches`](crate::Filter::patches) gives one.
#[derive(Clone, Copy)]
pub struct PatchView<'a> {
    pub(super) chains: &'a Chains,
}

impl PatchView<'_> {
    /// The spec and the live layers.
    pub fn layout(&self) -> Header {
        self.chains.snapshot().header
    }

    /// All bits of keys that were added with this placement, unless they are more than `most`.
    pub fn bits_of_keys(
        &self,
        hashes: &[KeyHash],
        placement: &Placement,
        most: usize,
    ) -> Option<Vec<LayerBits>> {
        let mut all = Vec::new();
        for layer in of_slot(&self.chains.own.layers(), placement.slot) {
            if hashes.len() * layer.geometry.lines_per_key() as usize > most {
                return None;
            }
            let placed = hashes.iter().zip(&placement.layers);
            let here = placed.filter(|(_, index)| **index == layer.id.index);
            let mut bits = Vec::new();
            layer.bits.locate(here.map(|(hash, _)| *hash), &mut bits);
            all.push(LayerBits { layer: layer.id.into(), bits });
        }
        Some(all)
    }

    /// Those of `given` that would change something.
    pub fn lacking(&self, given: &LayerBits) -> Result<LayerBits, Error> {
        let Some(layer) = self.chains.layer(&given.layer) else { return Ok(given.clone()) };
        line_bits::check_within(&layer.geometry, &given.bits)?;
        Ok(LayerBits { layer: given.layer, bits: layer.bits.lacking(&given.bits) })
    }

    /// What [`or_lines`](crate::ReplicationView::or_lines) would set, unless that is more than `most`.
    pub fn lacking_in_lines(
        &self,
        address: &LayerAddress,
        first: usize,
        words: &[u8],
        most: usize,
    ) -> Option<Vec<LayerBits>> {
        let layer = self.chains.layer(address);
        let end = first.checked_add(words.len() / LINE_BYTES)?;
        if layer.as_ref().is_some_and(|layer| end as u64 > layer.geometry.lines()) {
            return None;
        }
        let mut bits = Vec::new();
        let chunk = Chunk { layer: 0, first_line: first, bytes: words };
        push_lacking(layer.as_deref(), &chunk, &mut bits);
        (bits.len() <= most).then(|| vec![LayerBits { layer: *address, bits }])
    }

    /// What a merge of `source` would set, unless that is more than `most`.
    pub(crate) fn lacking_in(
        &self,
        source: &mut dyn Source,
        most: usize,
    ) -> Result<Option<Vec<LayerBits>>, Error> {
        let addresses = source.header().layers.iter().map(|entry| entry.address);
        let mut lacking: Vec<_> =
            addresses.map(|layer| LayerBits { layer, bits: Vec::new() }).collect();
        let layers: Vec<_> = lacking.iter().map(|it| self.chains.layer(&it.layer)).collect();
        let mut count = 0;
        source.read(&mut |chunk| {
            if count <= most {
                let bits = &mut lacking[chunk.layer].bits;
                count -= bits.len();
                push_lacking(layers[chunk.layer].as_deref(), &chunk, bits);
                count += bits.len();
            }
        })?;
        Ok((count <= most).then_some(lacking))
    }

    /// Sets the bits. That makes their layer, and its base, if need be.
    pub fn set(&self, LayerBits { layer, bits }: &LayerBits) -> Result<(), Error> {
        self.set_in(layer, bits)
    }

    /// Gives the filter the layers of `layout` and no others. Those that it has keep their bits.
    pub(crate) fn take_layout(&self, layout: &Header) -> Result<(), Error> {
        let retain = |base, table: &LayerTable| {
            let is_listed =
                |id| layout.layers.iter().any(|it| it.address == LayerAddress { id, base });
            table.retain(is_listed);
        };
        retain(None, &self.chains.own);
        self.chains.with_bases(|all| all.iter().for_each(|it| retain(Some(it.base), &it.table)));
        self.chains.expire();
        for LayerEntry { address, .. } in &layout.layers {
            self.chains.ensure(address.base.as_ref())?.ensure_layers(address.id)?;
        }
        Ok(())
    }

    pub(crate) fn apply(&self, address: &LayerAddress, patch: &Patch) -> Result<(), Error> {
        match &patch.body {
            Body::Sparse(bits) => self.set_in(address, bits),
            Body::Dense(words) => ReplicationView::new(self.chains)
                .or_lines(address, patch.lines.start, words)
                .map_err(|_| FileError::BadPatch.into()),
        }
    }

    fn set_in(&self, address: &LayerAddress, bits: &[LineBits]) -> Result<(), Error> {
        let chain = self.chains.ensure(address.base.as_ref())?;
        let Some(layer) = chain.layer_to_write(address.id)? else { return Ok(()) };
        line_bits::check_within(&layer.geometry, bits)?;
        chain.set_bits(&layer, bits);
        Ok(())
    }

    /// Whether `lacking` can be set with none of the checks of a merge. It must need no memory, keep
    /// the rate unless it is forced, and bring the own chain no more than `spare_keys`.
    pub fn is_harmless(
        &self,
        lacking: &[LayerBits],
        spare_keys: u64,
        when_too_full: WhenTooFull,
    ) -> bool {
        let snapshot = self.chains.snapshot();
        let mut added_bits = vec![0; snapshot.layers.len()];
        let mut own_keys = 0;
        for LayerBits { layer: address, bits } in lacking.iter().filter(|it| !it.bits.is_empty()) {
            let Some(at) = snapshot.position(address) else { return false };
            let geometry = snapshot.layers[at].geometry;
            let keys = (bits.len() as u64).div_ceil(geometry.lines_per_key().into());
            own_keys += if address.base.is_none() { keys } else { 0 };
            added_bits[at] += count_lacking(&snapshot.layers[at], bits);
        }
        let rates = snapshot.layers.iter().zip(&added_bits).map(|(layer, added)| {
            let set_bits = (layer.set_bits() + added).min(layer.geometry.bits());
            model::rate(&layer.geometry, model::keys(&layer.geometry, set_bits))
        });
        let adds_nothing = added_bits.iter().all(|&added| added == 0);
        let keeps_rate = || !when_too_full.refuses(&snapshot.header.spec, combined_rate(rates));
        own_keys <= spare_keys && (adds_nothing || keeps_rate())
    }
}

/// A bit that is there twice counts twice. All must be within the layer.
fn count_lacking(layer: &Layer, bits: &[LineBits]) -> u64 {
    let in_line = |(line, pattern)| {
        let words = pattern_words(pattern).into_iter().zip(layer.bits.line(line));
        words.map(|(theirs, ours)| u64::from((theirs & !ours).count_ones())).sum::<u64>()
    };
    bits.iter().map(line_bits::split).map(in_line).sum()
}

fn push_lacking(layer: Option<&Layer>, chunk: &Chunk<'_>, out: &mut Vec<LineBits>) {
    for (line, theirs) in chunk.range().zip(chunk.lines()) {
        if theirs != [0; 8] {
            let ours = line_of(layer, line);
            line_bits::push(line, std::array::from_fn(|word| theirs[word] & !ours[word]), out);
        }
    }
}
