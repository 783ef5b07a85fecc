//! Adding keys, and growing when they do not fit.
//!
//! A key goes into the last layer of the current slot, unless an earlier layer of that slot has it.
//! It is new if no live layer had it.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Filter, find, live};
use crate::kernel::{BLOCK, Selection};
use crate::layer::{self, Layer, LayerId};
use crate::window::Slots;
use crate::{AsKey, Error, KeyHash, sizing};

impl Filter {
    /// Adds a key. `true` means that it was certainly not there; of racing adds of one key, at
    /// most one gets that answer.
    pub fn add(&self, key: impl AsKey) -> Result<bool, Error> {
        Ok(self.add_all([key])? == [true])
    }

    /// [`add`](Self::add) for each key, in order. After an error, some of the keys before the
    /// cause may have been added.
    pub fn add_all(&self, keys: impl IntoIterator<Item: AsKey>) -> Result<Vec<bool>, Error> {
        self.by_blocks(keys, |block| self.add_hashes(block))
    }

    /// [`add_all`](Self::add_all) for keys hashed by [`Spec::hash_into`](crate::Spec::hash_into).
    /// If the growth that they need does not fit the budget, none is added.
    pub fn add_hashes(&self, hashes: &[KeyHash]) -> Result<Vec<bool>, Error> {
        let shared = self.add_if_room(&self.gate.read(), hashes);
        shared.map_or_else(|| self.add_with_growth(hashes), Ok)
    }

    /// [`add_hashes`](Self::add_hashes), unless that might allocate or wait for an allocation.
    pub fn try_add_hashes(&self, hashes: &[KeyHash]) -> Option<Vec<bool>> {
        self.add_if_room(&*self.gate.try_read()?, hashes)
    }

    /// The usual path, beside other adds.
    fn add_if_room(&self, open_slot: &u64, hashes: &[KeyHash]) -> Option<Vec<bool>> {
        let (layers, slots) = (self.layers.load(), self.slots());
        let (open, sealed) = of_slot(&layers, *open_slot).split_last()?;
        if slots.current != *open_slot {
            return None;
        }
        let _claim = if self.may_outgrow(open) { Some(open.claim(hashes.len())?) } else { None };

        let mut new = vec![false; hashes.len()];
        for (block, new) in hashes.chunks(BLOCK).zip(new.chunks_mut(BLOCK)) {
            let mut absent = Selection::all(block.len());
            if !sealed.is_empty() {
                let present = &mut [false; BLOCK][..block.len()];
                layer::find(sealed.iter().map(Arc::as_ref), block, present);
                absent.retain(|key| !present[key]);
            }
            open.insert(block, &absent, new);
        }
        unflag_keys_of_other_slots(&layers, slots, hashes, &mut new);
        Some(new)
    }

    /// Alone, so that it can count what the batch needs and allocate all of it before any write.
    fn add_with_growth(&self, hashes: &[KeyHash]) -> Result<Vec<bool>, Error> {
        let mut gate = self.gate.write();
        // An expired slot's memory may be what the next one needs.
        self.publish(&gate, Vec::new());
        let (layers, slots) = (self.layers.load_full(), self.slots());
        let own = of_slot(&layers, slots.current);

        let mut new = find(|| own.iter().map(Arc::as_ref), hashes);
        let (mut distinct, mut absent) = (HashSet::new(), Vec::new());
        for (hash, flag) in hashes.iter().zip(&mut new) {
            *flag = !*flag && distinct.insert(hash);
            absent.extend(flag.then_some(*hash));
        }

        let mut shares: Vec<(Arc<Layer>, &[KeyHash])> = Vec::new();
        let mut id = LayerId { slot: slots.current, index: own.len().saturating_sub(1) as u8 };
        let mut rest = &absent[..];
        while !rest.is_empty() {
            let layer = own.get(usize::from(id.index)).cloned();
            let layer = layer.map_or_else(|| self.new_layer(id), Ok)?;
            let room = if self.may_outgrow(&layer) { layer.room() } else { usize::MAX };
            let share;
            (share, rest) = rest.split_at(room.min(rest.len()));
            shares.push((layer, share));
            id.index += 1;
        }

        // Earlier layers fill before later ones appear, so that no snapshot has a layer that is
        // sealed and yet short of its keys.
        for (layer, share) in &shares {
            layer.insert_all(share);
        }
        self.publish(&gate, shares.into_iter().map(|(layer, _)| layer).collect());
        *gate = slots.current;
        unflag_keys_of_other_slots(&layers, slots, hashes, &mut new);
        Ok(new)
    }

    fn may_outgrow(&self, layer: &Layer) -> bool {
        layer.id.index + 1 < sizing::max_layers(&self.spec)
    }
}

fn of_slot(layers: &[Arc<Layer>], slot: u64) -> &[Arc<Layer>] {
    let layers = &layers[layers.partition_point(|layer| layer.id.slot < slot)..];
    &layers[..layers.partition_point(|layer| layer.id.slot == slot)]
}

/// A key of another slot is written again, which renews it, but it is not new.
fn unflag_keys_of_other_slots(
    layers: &[Arc<Layer>],
    slots: Slots,
    hashes: &[KeyHash],
    new: &mut [bool],
) {
    let others = || live(layers, slots).filter(|layer| layer.id.slot != slots.current);
    if others().next().is_some() {
        new.iter_mut().zip(find(others, hashes)).for_each(|(new, present)| *new &= !present);
    }
}
