//! How many more keys the layers take, and which layers further keys would open.

use std::sync::Arc;

use super::chains::Chains;
use super::expected::SetAside;
use super::portions::{Portion, bytes_after, saturated, share_out};
use super::table::{LayerTable, of_slot, position};
use crate::layer::{self, FillLimit};
use crate::{Base, Header, KeyHash, sizing};

/// A layer's rate rises by about 0.7% for each bit that a key sets and each 1% of extra keys. So
/// one key in this many times the hash count raises it by about 4%.
const KEYS_PER_SPARE_KEY_AND_HASH: u64 = 16;

/// A layer is nearly full once no more than one in this many of its keys is still to come.
const NEARLY_FULL_DIVISOR: u64 = 5;

/// What a server needs to plan a filter's growth: the memory that keys would take, and bits set
/// aside for keys that are on their way.
///
/// [`Filter::growth`](crate::Filter::growth) gives one.
#[derive(Clone, Copy)]
pub struct GrowthView<'a> {
    chains: &'a Chains,
    /// Of the own chain, which alone grows.
    table: &'a LayerTable,
}

impl<'a> GrowthView<'a> {
    #[inline]
    pub(super) fn new(chains: &'a Chains) -> Self {
        Self { chains, table: &chains.own }
    }

    /// The slot that takes adds now, or 0 without a window.
    pub fn current_slot(&self) -> u64 {
        self.table.slots().current
    }

    /// How many keys the layer that takes adds can have too many, with little harm to the rate.
    /// `None` if the filter never grows, and so keeps no rate.
    pub fn spare_keys(&self) -> Option<u64> {
        if sizing::max_layers(&self.table.current_spec()) == 1 {
            return None;
        }
        let limit = self.open_limit();
        let hashes = u64::from(limit.geometry.hashes());
        Some((limit.keys / (KEYS_PER_SPARE_KEY_AND_HASH * hashes)).max(1))
    }

    /// How many of `hashes` would be new to the current slot, at most.
    pub fn count_absent(&self, hashes: &[KeyHash]) -> u64 {
        let layers = self.table.layers();
        let slot_layers = of_slot(&layers, self.current_slot());
        let found = layer::any_has(|| slot_layers.iter().map(Arc::as_ref), hashes);
        found.into_iter().filter(|is_present| !is_present).count() as u64
    }

    /// The memory that the filter would take after `keys` more keys.
    pub fn bytes_after_keys(&self, keys: u64) -> u64 {
        let layers = self.table.layers();
        let slot = self.current_slot();
        let portions = share_out(self.table, of_slot(&layers, slot), slot, keys);
        bytes_after(self.table, &layers, &portions).saturating_add(self.base_bytes())
    }

    /// The memory of the layer that the filter will soon need, because the one that takes adds is
    /// four fifths full or is not there yet. 0 if it needs none soon.
    pub fn next_growth_bytes(&self) -> u64 {
        let keys = self.open_limit().keys.div_ceil(NEARLY_FULL_DIVISOR);
        self.bytes_after_keys(keys).saturating_sub(self.bytes_after_keys(0))
    }

    /// The memory that the filter would take after a merge from `source`, whose chains are named as
    /// this filter's. If bases grow, that includes what the own chain needs at its capacity.
    pub fn bytes_after_merge(&self, source: &Header) -> u64 {
        let (mut own, bases) = self.own_and_base_bytes_after_merge(source);
        if bases > self.base_bytes().into() {
            own = self.bytes_at_capacity().max(own);
        }
        saturated(own + bases)
    }

    /// The part of that which the bases would take.
    pub fn base_bytes_after_merge(&self, source: &Header) -> u64 {
        saturated(self.own_and_base_bytes_after_merge(source).1)
    }

    fn own_and_base_bytes_after_merge(&self, source: &Header) -> (u128, u128) {
        let target = self.chains.snapshot();
        let fresh = source.layers.iter().filter(|entry| {
            let spec = entry.address.base.as_ref().map_or(&*self.table.spec, Base::spec);
            self.table.resources.slots(spec).is_live(entry.address.id.slot)
                && target.position(&entry.address).is_none()
        });
        let (mut own, mut bases) = (0, 0);
        for entry in target.header.layers.iter().chain(fresh) {
            match entry.address.base {
                None => own += entry.geometry.bytes(),
                Some(_) => bases += entry.geometry.bytes(),
            }
        }
        (own, bases)
    }

    /// The memory that the bases take.
    pub fn base_bytes(&self) -> u64 {
        self.chains.base_bytes()
    }

    /// The memory that the own chain takes at its capacity, in every slot that can be live.
    pub fn bytes_at_capacity(&self) -> u128 {
        sizing::bytes_at_capacity(&self.table.spec)
    }

    /// Sets aside the bits of `keys` keys that another copy may have placed in the current slot.
    pub fn set_aside(&self, keys: u64) -> SetAside {
        let layers = self.table.layers();
        let slot = self.current_slot();
        let portions = share_out(self.table, of_slot(&layers, slot), slot, keys);
        let bits = |it: &Portion| (it.id, it.limit.bits_for(it.keys, it.taken_bits));
        self.table.expected.set_aside(portions.iter().map(bits))
    }

    /// Sets aside the bits of `keys` keys in each layer that a merge from `source` would write to,
    /// for when it is not known in which of them another copy has placed them.
    pub fn set_aside_in_each(&self, source: &Header, keys: u64) -> SetAside {
        let layers = self.table.layers();
        // Collected first, since `bits_in` takes the lock that `set_aside` holds while it reads.
        let mut bits_by_layer = Vec::new();
        for id in source.own_layers().iter().map(|entry| entry.address.id) {
            let limit = FillLimit::of(&self.table.spec, id.index);
            let set_bits = position(&layers, id).map_or(0, |at| layers[at].set_bits());
            let needed = limit.bits_for(keys.min(limit.keys_left_at(set_bits)), set_bits);
            let already_set_aside = self.table.expected.bits_in(id);
            bits_by_layer.push((id, needed.saturating_sub(already_set_aside)));
        }
        self.table.expected.set_aside(bits_by_layer.into_iter())
    }

    /// Of the layer that takes adds, or that the next add would make.
    fn open_limit(&self) -> FillLimit {
        let layers = self.table.layers();
        match of_slot(&layers, self.current_slot()).last() {
            Some(open) => *open.limit,
            None => FillLimit::of(&self.table.spec, 0),
        }
    }
}
