//! Which layers further keys would go to, and the memory that this would take.

use std::sync::Arc;

use super::table::{LayerTable, live};
use crate::layer::{FillLimit, Layer};
use crate::{LayerId, sizing};

/// Keys that go to one layer.
pub(super) struct Portion {
    pub(super) id: LayerId,
    pub(super) keys: u64,
    pub(super) limit: FillLimit,
    /// The bits that the layer has, or that are set aside in it, before these keys.
    pub(super) taken_bits: u64,
    /// The layer is not there yet.
    pub(super) is_fresh: bool,
}

/// Shares `keys` absent keys among the last of a slot's layers and those that would follow it.
/// A layer that is already full gets a portion of no keys.
pub(super) fn share_out(
    table: &LayerTable,
    slot_layers: &[Arc<Layer>],
    slot: u64,
    mut keys: u64,
) -> Vec<Portion> {
    let mut portions = Vec::new();
    let mut index = slot_layers.len().saturating_sub(1) as u8;
    while keys > 0 {
        let id = LayerId { slot, index };
        let layer = slot_layers.get(usize::from(index));
        debug_assert!(layer.is_none_or(|layer| layer.id == id), "a slot's indexes have a gap");
        let (limit, set_bits) = match layer {
            Some(layer) => (*layer.limit, layer.set_bits()),
            None => (FillLimit::of(&table.spec, index), 0),
        };
        let taken_bits = set_bits + table.expected.bits_in(id);
        let keys_left = if sizing::has_next_layer(&table.current_spec(), id) {
            limit.keys_left_at(taken_bits)
        } else {
            u64::MAX
        };
        let is_fresh = layer.is_none();
        portions.push(Portion { id, keys: keys.min(keys_left), limit, taken_bits, is_fresh });
        keys = keys.saturating_sub(keys_left);
        index += 1;
    }
    portions
}

/// The memory of the live ones of `layers`, and of the layers that `portions` would open.
pub(super) fn bytes_after(table: &LayerTable, layers: &[Arc<Layer>], portions: &[Portion]) -> u64 {
    let kept = live(layers, table.slots()).map(|layer| layer.geometry.bytes());
    let fresh = portions.iter().filter(|portion| portion.is_fresh);
    let fresh = fresh.map(|portion| portion.limit.geometry.bytes());
    saturated(kept.chain(fresh).sum())
}

pub(super) fn saturated(bytes: u128) -> u64 {
    u64::try_from(bytes).unwrap_or(u64::MAX)
}
