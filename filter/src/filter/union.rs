//! What one layer would be with the bits of another ORed in.

use super::load::LayerLoad;
use crate::Geometry;
use crate::chunk::Chunk;
use crate::geometry::Words;
use crate::kernel::with_cpu;
use crate::layer::Layer;
use crate::rate_sample::RateSample;
use crate::sizing::model;

pub(super) struct Union<'a> {
    /// `None` stands for one with no bit set.
    layer: Option<&'a Layer>,
    geometry: Geometry,
    pub(super) added_bits: u64,
    sample: RateSample,
}

impl<'a> Union<'a> {
    pub(super) fn new(layer: Option<&'a Layer>, geometry: Geometry) -> Self {
        Self { layer, geometry, added_bits: 0, sample: RateSample::new(geometry) }
    }

    /// Takes the next chunk of the other layer.
    pub(super) fn count(&mut self, chunk: &Chunk<'_>) {
        let layer = self.layer;
        self.added_bits += with_cpu(
            #[inline(always)]
            |_| {
                let mut added = 0;
                for (line, theirs) in chunk.range().zip(chunk.lines()) {
                    for (ours, theirs) in line_of(layer, line).into_iter().zip(theirs) {
                        added += u64::from((theirs & !ours).count_ones());
                    }
                }
                added
            },
        );
        self.sample.count(chunk.range(), |line| -> Words {
            let ours = line_of(layer, line);
            let theirs = chunk.line(line);
            std::array::from_fn(|word| ours[word] | theirs[word])
        });
    }

    /// Once it has had every chunk.
    pub(super) fn load(&self) -> LayerLoad {
        let set_bits = self.layer.map_or(0, Layer::set_bits) + self.added_bits;
        let set_bits = set_bits.min(self.geometry.bits());
        LayerLoad { count: model::keys(&self.geometry, set_bits), rate: self.sample.rate(set_bits) }
    }
}

#[inline(always)]
pub(super) fn line_of(layer: Option<&Layer>, line: usize) -> Words {
    match layer {
        Some(layer) => layer.bits.line(line),
        None => Words::default(),
    }
}
