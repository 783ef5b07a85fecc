//! Repeating adds on a copy of a filter, and reading and writing it line by line, so that copies
//! can find and mend their differences.

use std::ops::Range;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::add::Placement;
use super::chains::Chains;
use super::table::{LayerTable, of_slot};
use crate::chunk::{Chunk, LINE_BYTES};
use crate::error::check_layer_count;
use crate::kernel::Spots;
use crate::layer::Layer;
use crate::{Error, KeyHash, LayerAddress, LayerId, sizing, window};

/// What a log and replication need of a filter: to repeat its adds on a copy, and to compare and
/// mend copies.
///
/// [`Filter::replication`](crate::Filter::replication) gives one.
#[derive(Clone, Copy)]
pub struct ReplicationView<'a> {
    chains: &'a Chains,
    /// Of the own chain, which alone takes adds.
    table: &'a LayerTable,
}

impl<'a> ReplicationView<'a> {
    #[inline]
    pub(super) fn new(chains: &'a Chains) -> Self {
        Self { chains, table: &chains.own }
    }

    /// Repeats an add that another copy of this filter made. Keys of an expired slot are dropped.
    pub fn insert(&self, hashes: &[KeyHash], placement: &Placement) -> Result<(), Error> {
        if placement.layers.len() != hashes.len() {
            return Err(Error::NoSuchPlace);
        }
        let Some(index) = placement.layers.iter().copied().max() else { return Ok(()) };
        self.table.ensure_layers(LayerId { slot: placement.slot, index })?;
        for layer in of_slot(&self.table.layers(), placement.slot) {
            layer.insert_placed(hashes, &placement.layers);
        }
        Ok(())
    }

    /// Appends an add in 10 bytes a key, and says whether it could. It can if every key went to the
    /// first layer of its slot and touches one cache line there, as is usual down to a rate of 0.1%.
    pub fn write_spots(
        &self,
        hashes: &[KeyHash],
        placement: &Placement,
        out: &mut Vec<u8>,
    ) -> bool {
        // An OR of all indexes has no branch, so it compiles to vector instructions.
        let all_in_first = placement.layers.iter().fold(0, |any, index| any | index) == 0;
        if !all_in_first {
            return false;
        }
        let layers = self.table.layers();
        let Some(first) = of_slot(&layers, placement.slot).first() else { return false };
        let Some(spots) = Spots::of(&first.geometry) else { return false };
        spots.write(hashes, out);
        true
    }

    /// Repeats an add from what [`write_spots`](Self::write_spots) wrote for a filter of this spec.
    pub fn insert_spots(&self, slot: u64, bytes: &[u8]) -> Result<(), Error> {
        self.table.ensure_layers(LayerId { slot, index: 0 })?;
        let layers = self.table.layers();
        // The slot may have expired.
        let Some(first) = of_slot(&layers, slot).first() else { return Ok(()) };
        let hashes = Spots::of(&first.geometry).and_then(|spots| spots.read(bytes));
        let hashes = hashes.ok_or(Error::NoSuchPlace)?;
        first.insert_placed(&hashes, &vec![0; hashes.len()]);
        Ok(())
    }

    /// The live layers that have any bit set, each with its number of lines.
    pub fn written_layers(&self) -> Vec<(LayerAddress, usize)> {
        let snapshot = self.chains.snapshot();
        let all = snapshot.header.layers.iter().zip(&snapshot.layers);
        let written = all.filter(|(_, layer)| layer.set_bits() > 0);
        written.map(|(entry, _)| (entry.address, entry.geometry.lines() as usize)).collect()
    }

    /// A digest of each of `count` runs of `run` lines from `first` on. It is zero exactly where
    /// no bit is set, which includes past the layer's end and in a layer that is not there.
    pub fn line_digests(
        &self,
        address: &LayerAddress,
        first: usize,
        run: usize,
        count: usize,
    ) -> Vec<u64> {
        let layer = self.chains.layer(address);
        let mut bytes = Vec::new();
        let digest = |number: usize| {
            let start = first.saturating_add(number.saturating_mul(run));
            copy(layer.as_deref(), start..start.saturating_add(run), &mut bytes);
            let is_clear =
                bytes.as_chunks::<LINE_BYTES>().0.iter().all(|it| *it == [0; LINE_BYTES]);
            if is_clear { 0 } else { xxh3_64(&bytes).max(1) }
        };
        (0..count).map(digest).collect()
    }

    /// The little-endian words of those of `lines` that exist.
    pub fn read_lines(&self, address: &LayerAddress, lines: Range<usize>) -> Vec<u8> {
        let mut bytes = Vec::new();
        copy(self.chains.layer(address).as_deref(), lines, &mut bytes);
        bytes
    }

    /// ORs in what [`read_lines`](Self::read_lines) gave for another copy of this filter. That
    /// makes the layer, and its base, if need be.
    pub fn or_lines(
        &self,
        address: &LayerAddress,
        first: usize,
        bytes: &[u8],
    ) -> Result<(), Error> {
        let LayerAddress { id, base } = *address;
        let chain = self.chains.ensure(base.as_ref())?;
        let Some(layer) = chain.layer_to_write(id)? else { return Ok(()) };
        let end = first.saturating_add(bytes.len() / LINE_BYTES);
        if !bytes.len().is_multiple_of(LINE_BYTES) || end as u64 > layer.geometry.lines() {
            return Err(Error::NoSuchPlace);
        }
        chain.or_chunk(&layer, &Chunk { layer: 0, first_line: first, bytes });
        Ok(())
    }

    /// The oldest slot that holds keys still inside the window, or 0 without one.
    pub fn oldest_needed_slot(&self) -> u64 {
        self.table.oldest_needed_slot()
    }

    /// Whether the keys of `slot` and of later ones are still kept, and those of every base. They
    /// are not if the clock has been ahead, even once it is right again.
    pub fn keeps_slot(&self, slot: u64) -> bool {
        self.table.slots().is_live(slot)
            && !self.table.has_dropped(slot)
            && !self.chains.with_bases(|bases| bases.iter().any(|base| base.has_lost_keys()))
    }

    /// How long it is until `slot` ends. Its keys are kept for a window from then.
    /// `None` without one.
    pub fn time_left_in(&self, slot: u64) -> Option<Duration> {
        let clock = self.table.resources.clock.as_deref()?;
        Some(window::time_left_in(slot, clock, self.table.spec.window?))
    }

    /// Refuses one more slot from another copy once there are far more than a window has, as there
    /// would be if that copy's clock were far ahead. A file could not hold them.
    pub fn check_takes_slot(&self, slot: u64) -> Result<(), Error> {
        let layers = self.table.layers();
        if of_slot(&layers, slot).is_empty() && slot > self.table.slots().current {
            check_layer_count(layers.len() + 1)?;
        }
        Ok(())
    }

    /// Whether [`insert`](Self::insert) into this layer would allocate nothing.
    pub fn has_layer(&self, id: LayerId) -> bool {
        sizing::can_have(&self.table.spec, id) && self.table.layer(id).is_some()
    }
}

fn copy(layer: Option<&Layer>, lines: Range<usize>, bytes: &mut Vec<u8>) {
    match layer {
        Some(layer) => layer.copy_lines(lines, bytes),
        None => bytes.clear(),
    }
}

#[cfg(test)]
mod tests {
    use crate::{Filter, Funnel, Spec};

    /// A filter with some keys, and their spots if it has any.
    fn logged(spec: Spec, keys: u32) -> (Filter, Option<Vec<u8>>) {
        let filter = Filter::new(spec).unwrap();
        let mut hashes = Vec::new();
        let mut out = Vec::new();
        spec.hash_into((0..keys).map(u32::to_le_bytes), &mut hashes).unwrap();
        let placement = filter.add_hashes(&hashes).unwrap().placement;
        let is_written = filter.replication().write_spots(&hashes, &placement, &mut out);
        assert_eq!(out.len(), if is_written { 10 * hashes.len() } else { 0 });
        (filter, is_written.then_some(out))
    }

    #[test]
    fn spots_set_the_same_bits() {
        let raw = (1..=8).flat_map(|hashes| [1, 1 << 18, 3 << 20].map(|it| Spec::raw(it, hashes)));
        for spec in raw.chain([0.5, 0.01, 0.001].map(|rate| Spec::capacity(1_000_000, rate))) {
            let (original, spots) = logged(spec, 5000);
            let copy = Filter::new(spec).unwrap();
            copy.replication().insert_spots(0, &spots.unwrap()).unwrap();
            assert_eq!(copy.digest(), original.digest(), "{spec:?}");
        }
    }

    #[test]
    fn other_layers_and_layouts_have_none() {
        let two_lines = Spec::raw(4096, 9);
        let guava = Spec::capacity(9000, 0.01).guava(Funnel::Bytes);
        assert!(logged(Spec::capacity(100, 0.01), 5000).1.is_none());
        for spec in [two_lines, guava] {
            let (filter, spots) = logged(spec, 5000);
            assert!(spots.is_none() && filter.replication().insert_spots(0, &[0; 10]).is_err());
        }
    }

    #[test]
    fn a_broken_spot_or_a_line_past_the_end_is_refused() {
        let filter = Filter::new(Spec::raw(512, 3)).unwrap();
        assert!(filter.replication().insert_spots(0, &[7; 9]).is_err());
        assert!(filter.replication().insert_spots(0, &[8, 0, 0, 0, 0, 0, 0, 0, 0, 0]).is_err());
        filter.replication().insert_spots(0, &[7, 0, 0, 0, 0, 0, 0, 0, 0, 0]).unwrap();
    }
}
