//! Adding keys, and growing when they do not fit.
//!
//! A key goes into the last layer of the current slot, unless an earlier layer of that slot has it.
//! It is new if no live layer had it. A key that a base has is written too, since the base may expire.

use std::collections::HashMap;
use std::sync::Arc;

use super::portions::{bytes_after, share_out};
use super::table::{LayerTable, live, of_slot};
use crate::layer::{self, Layer};
use crate::window::Slots;
use crate::{Error, KeyHash, sizing};

/// In place of a layer's index, for a key that no layer has.
const NOWHERE: u8 = u8::MAX;

/// The outcome of adding hashes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Added {
    /// For each, whether it was certainly not there.
    pub new: Vec<bool>,
    /// Where each now is.
    pub placement: Placement,
}

impl Added {
    /// Keys that were `present` elsewhere before the add are not new. An empty list changes nothing.
    pub fn mark_seen(&mut self, present: &[bool]) {
        debug_assert!(present.is_empty() || present.len() == self.new.len());
        for (is_new, was_present) in self.new.iter_mut().zip(present) {
            *is_new &= !was_present;
        }
    }
}

/// The layer that holds each key of a batch. With it, [`insert`](crate::ReplicationView::insert)
/// sets exactly the same bits in a copy of the filter, whatever else that has been given and in
/// whatever order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// The slot of the window, or 0.
    pub slot: u64,
    /// For each key, the index of its layer in that slot.
    pub layers: Vec<u8>,
}

/// The usual path, which runs beside other adds. `None` if the keys might need a new layer.
///
/// `open_slot` is borrowed from the read side of its lock, so no layer appears meanwhile.
pub(super) fn without_growth(
    table: &LayerTable,
    open_slot: &u64,
    hashes: &[KeyHash],
) -> Option<Added> {
    let layers = table.layers();
    let slots = table.slots();
    let (open, full) = of_slot(&layers, *open_slot).split_last()?;
    if slots.current != *open_slot {
        return None;
    }
    // Held until the bits are set, so that racing adds cannot together overfill the layer.
    let _held = if sizing::has_next_layer(&table.current_spec(), open.id) {
        Some(open.hold_bits(hashes.len(), table.expected.bits_in(open.id))?)
    } else {
        None
    };

    let holders = holders(full, hashes, open.id.index);
    let new = open.insert_placed(hashes, &holders);
    let mut added = Added { new, placement: Placement { slot: slots.current, layers: holders } };
    added.mark_seen(&find_in_other_slots(&layers, slots, hashes));
    Some(added)
}

/// Pauses other adds, so that it can count what the batch needs and allocate all of it before any
/// write.
pub(super) fn with_growth(
    table: &LayerTable,
    hashes: &[KeyHash],
    base_bytes: u64,
    max_bytes: u64,
) -> Result<Added, Error> {
    let mut paused = table.open_slot.write();
    table.drop_expired(&paused);
    let layers = Arc::clone(&table.layers());
    let slots = table.slots();
    let slot_layers = of_slot(&layers, slots.current);

    let mut holders = holders(slot_layers, hashes, NOWHERE);
    let AbsentKeys { ranks, distinct, new } = AbsentKeys::find(hashes, &holders);

    let portions = share_out(table, slot_layers, slots.current, distinct as u64);
    let needed = bytes_after(table, &layers, &portions).saturating_add(base_bytes);
    if needed > max_bytes && portions.iter().any(|portion| portion.is_fresh) {
        return Err(Error::OverCap { needed, cap: max_bytes });
    }
    let mut fresh = Vec::new();
    let mut layer_of_rank = Vec::with_capacity(distinct);
    for portion in &portions {
        if portion.is_fresh {
            fresh.push(table.new_layer(portion.id)?);
        }
        layer_of_rank.extend(std::iter::repeat_n(portion.id.index, portion.keys as usize));
    }
    debug_assert_eq!(layer_of_rank.len(), distinct, "the portions hold each absent key once");
    for (key, rank) in ranks {
        holders[key] = layer_of_rank[rank];
    }

    let placement = Placement { slot: slots.current, layers: holders };
    // Layers fill before later ones appear, so that no snapshot has one that has a successor and
    // yet is short of its keys.
    for layer in slot_layers.last().into_iter().chain(&fresh) {
        layer.insert_placed(hashes, &placement.layers);
    }
    table.publish(&paused, fresh);
    table.open(&mut paused, slots.current);
    let mut added = Added { new, placement };
    added.mark_seen(&find_in_other_slots(&layers, slots, hashes));
    Ok(added)
}

/// The keys of a batch that no layer of the current slot has. Repeats of a key must count once
/// and go to one layer, so each distinct key gets a rank: 0, 1, 2 in order of first appearance.
struct AbsentKeys {
    /// Each one's position in the batch, and its rank.
    ranks: Vec<(usize, usize)>,
    distinct: usize,
    /// For each key of the batch, whether it is absent and appears for the first time.
    new: Vec<bool>,
}

impl AbsentKeys {
    fn find(hashes: &[KeyHash], holders: &[u8]) -> Self {
        let absent_count = holders.iter().filter(|holder| **holder == NOWHERE).count();
        let mut rank_of_hash = HashMap::with_capacity(absent_count);
        let mut ranks = Vec::new();
        let mut new = vec![false; hashes.len()];
        for (key, hash) in hashes.iter().enumerate() {
            if holders[key] == NOWHERE {
                let next_rank = rank_of_hash.len();
                let rank = *rank_of_hash.entry(hash).or_insert(next_rank);
                new[key] = rank == next_rank;
                ranks.push((key, rank));
            }
        }
        Self { ranks, distinct: rank_of_hash.len(), new }
    }
}

/// For each hash, the index of a layer that has it, or else `unplaced`.
fn holders(layers: &[Arc<Layer>], hashes: &[KeyHash], unplaced: u8) -> Vec<u8> {
    layer::find(|| layers.iter().map(Arc::as_ref), hashes, |layer| layer.id.index, unplaced)
}

/// A key of another slot is written again, which renews it, but it is not new.
fn find_in_other_slots(layers: &[Arc<Layer>], slots: Slots, hashes: &[KeyHash]) -> Vec<bool> {
    let others = || live(layers, slots).filter(|layer| layer.id.slot != slots.current);
    if others().next().is_some() { layer::any_has(others, hashes) } else { Vec::new() }
}
