//! Union. An OR cannot be undone, so the source is read twice: first to verify it and to learn
//! what would result, then to write.

use std::sync::Arc;

use parking_lot::MutexGuard;

use super::expected::SetAside;
use super::load::{LayerLoad, Load};
use super::table::{LayerTable, for_each_chunk, position};
use crate::chunk::Chunk;
use crate::error::check_layer_count;
use crate::geometry::Words;
use crate::kernel::with_cpu;
use crate::layer::Layer;
use crate::rate_sample::{self, RateSample};
use crate::sizing::model;
use crate::source::Source;
use crate::{Error, Header, LayerId, WhenFull};

/// A union may leave the target at this multiple of its rate.
const MAX_RATE_FACTOR: f64 = 2.0;

/// What a merge does if it would leave a growing target above twice its rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenTooFull {
    /// Fail with [`Error::MergeTooFull`].
    Refuse,
    /// Merge all the same.
    Force,
}

/// The result of a union.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MergeReport {
    /// Bits that the target did not have.
    pub added_bits: u64,
    /// How full the target is afterwards.
    pub load: Load,
}

/// A merge that has passed every check, and has the memory that it needs. Dropping it changes
/// nothing, which makes a dry run. Other merges into the target wait until it is gone.
pub struct PreparedMerge<'a> {
    target: &'a LayerTable,
    source: Box<dyn Source + 'a>,
    /// Layers that the target lacks.
    fresh: Vec<Arc<Layer>>,
    added_bits: Vec<(LayerId, u64)>,
    report: MergeReport,
    _merging: MutexGuard<'a, ()>,
}

impl<'a> PreparedMerge<'a> {
    /// Reads all of a compatible `source`, and writes nothing. `merging` is the target's lock.
    pub(super) fn new(
        target: &'a LayerTable,
        merging: MutexGuard<'a, ()>,
        mut source: Box<dyn Source + 'a>,
        when_too_full: WhenTooFull,
    ) -> Result<Self, Error> {
        let mut layers = target.snapshot().layers;
        let fresh = allocate_missing_layers(target, &layers, source.header())?;
        layers.extend(fresh.iter().cloned());

        // `None` for a layer that the source lacks.
        let mut unions: Vec<Option<Union>> = layers.iter().map(|_| None).collect();
        for_each_chunk(&mut *source, &layers, |at, chunk| {
            let union = unions[at].get_or_insert_with(|| Union::new(&layers[at]));
            union.count(&layers[at], chunk);
        })?;

        let mut added_bits = Vec::new();
        let mut loads = Vec::new();
        for (layer, union) in layers.iter().zip(&unions) {
            if let Some(union) = union {
                added_bits.push((layer.id, union.added_bits));
                loads.push(union.load(layer));
            } else {
                loads.push(LayerLoad::measure(layer));
            }
        }
        let report = MergeReport {
            added_bits: added_bits.iter().map(|(_, bits)| bits).sum(),
            load: Load::of(&target.spec, &loads),
        };
        // A merge that adds nothing does no harm, so one that is repeated is never refused.
        if when_too_full == WhenTooFull::Refuse && report.added_bits > 0 {
            check_rate(target, &layers, &loads)?;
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
            _set_aside: self.target.expected.set_aside(self.added_bits.drain(..)),
        }
    }
}

/// What a merge that has passed its checks will need: the memory of layers that the target lacks,
/// and its bits set aside, so that adds do not fill the layers meanwhile.
pub struct MergeReservation {
    fresh: Vec<Arc<Layer>>,
    _set_aside: SetAside,
}

impl MergeReservation {
    /// Gives `target` the reserved layers, and writes the bits of `source`.
    pub(super) fn finish(
        &mut self,
        target: &LayerTable,
        source: &mut dyn Source,
    ) -> Result<(), Error> {
        if !self.fresh.is_empty() {
            target.publish(&target.open_slot.write(), std::mem::take(&mut self.fresh));
        }
        target.or_source(source)
    }
}

/// An empty layer for each live one of `source` that is not among `layers`.
fn allocate_missing_layers(
    target: &LayerTable,
    layers: &[Arc<Layer>],
    source: &Header,
) -> Result<Vec<Arc<Layer>>, Error> {
    let slots = target.slots();
    let mut fresh = Vec::new();
    for &(id, _) in &source.layers {
        if slots.is_live(id.slot) && position(layers, id).is_none() {
            check_layer_count(layers.len() + fresh.len() + 1)?;
            fresh.push(target.new_layer(id)?);
        }
    }
    Ok(fresh)
}

/// Refuses loads that would ruin the rate of a growing target. Others promise no rate when full.
fn check_rate(
    target: &LayerTable,
    layers: &[Arc<Layer>],
    loads: &[LayerLoad],
) -> Result<(), Error> {
    debug_assert_eq!(layers.len(), loads.len());
    let Some(asked) = target.spec.fp_rate() else { return Ok(()) };
    let rates = layers.iter().zip(loads).map(|(layer, load)| rate_to_expect(target, layer, *load));
    let rate = rate_sample::combined(rates);
    if target.current_spec().when_full == WhenFull::Grow && rate > asked * MAX_RATE_FACTOR {
        return Err(Error::MergeTooFull { rate, asked });
    }
    Ok(())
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

/// What one layer would be after the merge.
struct Union {
    added_bits: u64,
    sample: RateSample,
}

impl Union {
    fn new(layer: &Layer) -> Self {
        Self { added_bits: 0, sample: RateSample::new(layer.geometry) }
    }

    fn count(&mut self, layer: &Layer, chunk: &Chunk<'_>) {
        self.added_bits += with_cpu(
            #[inline(always)]
            |_| {
                let mut added = 0;
                for (line, theirs) in chunk.range().zip(chunk.lines()) {
                    for (ours, theirs) in layer.bits.line(line).into_iter().zip(theirs) {
                        added += u64::from((theirs & !ours).count_ones());
                    }
                }
                added
            },
        );
        self.sample.count(chunk.range(), |line| -> Words {
            let ours = layer.bits.line(line);
            let theirs = chunk.line(line);
            std::array::from_fn(|word| ours[word] | theirs[word])
        });
    }

    fn load(&self, layer: &Layer) -> LayerLoad {
        let set_bits = (layer.set_bits() + self.added_bits).min(layer.geometry.bits());
        LayerLoad {
            count: model::keys(&layer.geometry, set_bits),
            rate: self.sample.rate(set_bits),
        }
    }
}
