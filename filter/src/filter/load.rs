//! How full a filter is.

use std::sync::Arc;

use crate::layer::Layer;
use crate::{Base, Geometry, Spec, WhenFull, combined_rate};

/// A rate above this multiple of the spec's is not the noise of its estimate.
pub(super) const OVER_CAPACITY_FACTOR: f64 = 1.2;

/// A union may leave the target at this multiple of its rate.
const MAX_MERGED_RATE_FACTOR: f64 = 2.0;

/// How full a filter is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Load {
    /// Distinct keys, estimated from the bits. A key counts once for each chain that has it, and
    /// with a window once for each slot in which it was added.
    pub estimated_count: u64,
    /// The chance that a key never added is reported present.
    pub estimated_fp_rate: f64,
    /// That rate is over 1.2 times the spec's.
    pub over_capacity: bool,
}

/// One bit array of a filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct LayerStats {
    /// Its shape.
    pub geometry: Geometry,
    /// How many of its bits are set.
    pub set_bits: u64,
}

impl LayerStats {
    pub(super) fn of(layer: &Layer) -> Self {
        Self { geometry: layer.geometry, set_bits: layer.set_bits() }
    }
}

/// One base of a filter.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct BaseStats {
    /// Which it is.
    pub base: Base,
    /// How full it is by itself.
    pub load: Load,
    /// Its live layers, oldest first.
    pub layers: Vec<LayerStats>,
}

/// How full one layer is, or would be after a merge.
#[derive(Clone, Copy)]
pub(super) struct LayerLoad {
    pub(super) count: f64,
    pub(super) rate: f64,
}

impl LayerLoad {
    pub(super) fn measure(layer: &Layer) -> Self {
        Self { count: layer.estimated_count(), rate: layer.measured_rate() }
    }
}

impl Load {
    pub(super) fn measure(spec: &Spec, layers: &[Arc<Layer>]) -> Self {
        let loads: Vec<_> = layers.iter().map(|layer| LayerLoad::measure(layer)).collect();
        Self::of(spec, &loads)
    }

    /// The load of a filter of this spec that has these layers.
    pub(super) fn of(spec: &Spec, layers: &[LayerLoad]) -> Self {
        let count: f64 = layers.iter().map(|layer| layer.count).sum();
        let rate = combined_rate(layers.iter().map(|layer| layer.rate));
        Self {
            estimated_count: count.round() as u64,
            estimated_fp_rate: rate,
            over_capacity: is_over_capacity(spec, rate),
        }
    }
}

pub(super) fn is_over_capacity(spec: &Spec, rate: f64) -> bool {
    spec.fp_rate().is_some_and(|asked| rate > asked * OVER_CAPACITY_FACTOR)
}

/// Whether a merge that leaves this rate ruins a growing filter. Others promise no rate when full.
pub(super) fn is_too_full(spec: &Spec, rate: f64) -> bool {
    spec.when_full == WhenFull::Grow
        && spec.fp_rate().is_some_and(|asked| rate > asked * MAX_MERGED_RATE_FACTOR)
}
