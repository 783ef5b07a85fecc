//! Union. An OR cannot be undone, so the source is read twice: first to verify it and to learn
//! what would result, then to write.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::MutexGuard;

use super::chains::Chains;
use super::expected::SetAside;
use super::load::{LayerLoad, Load, OVER_CAPACITY_FACTOR, is_too_full};
use super::table::LayerTable;
use super::union::Union;
use super::{compatibility, merge_plan};
use crate::format::LayerEntry;
use crate::kernel::Paging;
use crate::layer::Layer;
use crate::sizing::model;
use crate::source::{Snapshot, Source};
use crate::{Base, Error, Header, LayerId, Spec, combined_rate};

/// What a merge does if it would leave a growing target above twice its rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenTooFull {
    /// Fail with [`Error::MergeTooFull`].
    Refuse,
    /// Merge all the same.
    Force,
    /// Fail only at a fifth more. Two full chains of one rate come to twice that rate, so the noise
    /// of its estimate alone can take them over.
    AllowNoise,
}

impl WhenTooFull {
    pub(super) fn refuses(self, spec: &Spec, rate: f64) -> bool {
        match self {
            Self::Refuse => is_too_full(spec, rate),
            Self::Force => false,
            Self::AllowNoise => is_too_full(spec, rate / OVER_CAPACITY_FACTOR),
        }
    }
}

/// The result of a union.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MergeReport {
    /// Bits that the target did not have.
    pub added_bits: u64,
    /// How full the target is afterwards.
    pub load: Load,
    /// How many bases it has afterwards.
    pub bases: usize,
}

/// A layer that the target lacks, and its chain.
type FreshLayer = (Option<Base>, Arc<Layer>);

/// A merge that has passed every check, and has the memory that it needs. Dropping it changes
/// nothing, which makes a dry run. Other merges into the target wait until it is gone.
pub struct PreparedMerge<'a> {
    target: &'a Chains,
    source: Box<dyn Source + 'a>,
    fresh: Vec<FreshLayer>,
    /// In the own chain, where adds compete for the room.
    added_bits: Vec<(LayerId, u64)>,
    report: MergeReport,
    _merging: MutexGuard<'a, ()>,
}

impl<'a> PreparedMerge<'a> {
    /// Reads all of `source`, whose chains are named as the target's, and writes nothing. `merging`
    /// is the target's lock.
    pub(super) fn new(
        target: &'a Chains,
        merging: MutexGuard<'a, ()>,
        mut source: Box<dyn Source + 'a>,
        when_too_full: WhenTooFull,
    ) -> Result<Self, Error> {
        compatibility::check_own_chain(&target.own.spec, source.header())?;
        let mut after = target.snapshot();
        let fresh = allocate_missing_layers(&target.own, &mut after, source.header())?;

        // `None` for a layer that the source lacks.
        let mut unions: Vec<Option<Union>> = after.layers.iter().map(|_| None).collect();
        let positions = source.header().layers.iter().map(|entry| after.position(&entry.address));
        let positions: Vec<_> = positions.collect();
        source.read(&mut |chunk| {
            // Its slot may have expired.
            let Some(at) = positions[chunk.layer] else { return };
            let layer = &*after.layers[at];
            unions[at].get_or_insert_with(|| Union::new(Some(layer), layer.geometry)).count(&chunk);
        })?;

        let mut added_bits = Vec::new();
        let mut loads = Vec::new();
        let mut rates = Vec::new();
        for ((entry, layer), union) in after.header.layers.iter().zip(&after.layers).zip(&unions) {
            let load = union.as_ref().map_or_else(|| LayerLoad::measure(layer), Union::load);
            loads.push(load);
            if entry.address.base.is_some() {
                rates.push(load.rate);
            } else {
                rates.push(rate_to_expect(&target.own, layer, load));
                added_bits.extend(union.as_ref().map(|union| (layer.id, union.added_bits)));
            }
        }
        let spec = after.header.spec;
        let bases: BTreeSet<_> = after.header.bases().map(|base| base.to_bytes()).collect();
        let report = MergeReport {
            added_bits: unions.iter().flatten().map(|union| union.added_bits).sum(),
            load: Load::of(&spec, &loads),
            bases: bases.len(),
        };
        let rate = combined_rate(rates.into_iter());
        // A merge that adds nothing does no harm, so one that is repeated is never refused.
        if report.added_bits > 0 && when_too_full.refuses(&spec, rate) {
            let if_stacked = merge_plan::if_stacked(target, &mut *source);
            return Err(Error::MergeTooFull {
                rate,
                asked: spec.fp_rate().unwrap_or(0.0),
                if_stacked,
            });
        }
        Ok(Self { target, source, fresh, added_bits, report, _merging: merging })
    }

    /// What the merge would do.
    pub fn report(&self) -> MergeReport {
        self.report
    }

    /// Writes the bits. It fails only if a file that was sound a moment ago no longer reads.
    pub fn apply(mut self) -> Result<MergeReport, Error> {
        let mut reservation = self.reserve();
        reservation.finish(self.target, &mut *self.source)?;
        Ok(self.report)
    }

    /// Keeps what the merge needs, for [`merge_into`](crate::FileReader::merge_into) to finish it
    /// later. Until then the caller must keep other merges out of the target.
    pub fn postpone(mut self) -> MergeReservation {
        self.reserve()
    }

    fn reserve(&mut self) -> MergeReservation {
        MergeReservation {
            fresh: std::mem::take(&mut self.fresh),
            _set_aside: self.target.own.expected.set_aside(self.added_bits.drain(..)),
        }
    }
}

/// What a merge that has passed its checks will need: the memory of layers that the target lacks,
/// and its bits set aside, so that adds do not fill the layers meanwhile.
pub struct MergeReservation {
    fresh: Vec<FreshLayer>,
    _set_aside: SetAside,
}

impl MergeReservation {
    /// Gives `target` the reserved layers, and writes the bits of `source`.
    pub(super) fn finish(&mut self, target: &Chains, source: &mut dyn Source) -> Result<(), Error> {
        for layers in std::mem::take(&mut self.fresh).chunk_by(|one, next| one.0 == next.0) {
            let chain = target.ensure(layers[0].0.as_ref())?;
            let layers = layers.iter().map(|(_, layer)| Arc::clone(layer)).collect();
            chain.publish(&chain.open_slot.write(), layers);
        }
        target.or_source(source)
    }
}

/// Gives `target` an empty layer for each live one of `source` that it lacks, and returns those.
fn allocate_missing_layers(
    own: &LayerTable,
    target: &mut Snapshot,
    source: &Header,
) -> Result<Vec<FreshLayer>, Error> {
    let mut fresh = Vec::new();
    for entry @ LayerEntry { address, .. } in &source.layers {
        let spec = address.base.as_ref().map_or(&*own.spec, Base::spec);
        own.resources.check_suits(spec)?;
        if own.resources.slots(spec).is_live(address.id.slot) && target.position(address).is_none()
        {
            target.header.layers.push(*entry);
            target.header.check_layer_counts()?;
            let layer = Arc::new(Layer::new(spec, address.id, &own.resources.budget, Paging::Now)?);
            fresh.push((address.base, Arc::clone(&layer)));
            target.layers.push(layer);
        }
    }
    Ok(fresh)
}

/// The rate of a layer with this load, once the keys set aside in it have come too.
fn rate_to_expect(target: &LayerTable, layer: &Layer, LayerLoad { count, rate }: LayerLoad) -> f64 {
    let expected_bits = target.expected.bits_in(layer.id);
    if expected_bits == 0 {
        return rate;
    }
    let with_expected = model::keys(&layer.geometry, layer.set_bits() + expected_bits);
    rate.max(model::rate(&layer.geometry, count + with_expected - layer.estimated_count()))
}
