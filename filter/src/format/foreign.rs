//! What the filter of another program becomes here: bases, under an empty native chain.

use std::f64::consts::LN_2;

use libm::pow;

use super::layer_entry::LayerEntry;
use crate::geometry::Layout;
use crate::spec::MIN_RATE;
use crate::{Base, BaseOrigin, KeyType, LayerAddress, LayerId, Scheme, Spec, sizing};

const MAX_OWN_RATE: f64 = 0.5;

/// The spec of one bit array. Past the most hashes that a layer can have, the rest go untested,
/// which loses no key.
pub(super) fn base_spec(scheme: Scheme, bits: u64, hashes: u64) -> Spec {
    let hashes = hashes.min(Layout::of(scheme).max_hashes().into());
    Spec { scheme, ..Spec::raw(bits, hashes as u32) }
}

/// A base of one layer for each of `specs`.
pub(super) fn as_bases(specs: impl IntoIterator<Item = Spec>) -> Vec<LayerEntry> {
    let entry = |(spec, number)| {
        let base = Some(Base::new(BaseOrigin::File(number), spec));
        let address = LayerAddress { id: LayerId { slot: 0, index: 0 }, base };
        LayerEntry { address, geometry: sizing::geometry(&spec, 0) }
    };
    specs.into_iter().zip(1..).map(entry).collect()
}

/// A native chain with the capacity and the rate for which the classic formulas give `base`.
pub(super) fn own_spec_over(base: &Spec) -> Spec {
    let geometry = sizing::geometry(base, 0);
    let hashes = f64::from(geometry.hashes());
    let capacity = geometry.bits() as f64 * LN_2 / hashes;
    own_spec(base.key_type(), capacity as u64, base.fp_rate().unwrap_or(pow(0.5, hashes)))
}

pub(super) fn own_spec(key_type: KeyType, capacity: u64, fp_rate: f64) -> Spec {
    let spec = Spec::capacity(capacity.max(1), fp_rate.clamp(MIN_RATE, MAX_OWN_RATE));
    Spec { scheme: Scheme::Native { key_type, seed: 0 }, ..spec }
}
