//! Growth when several copies take adds. A layer is the union of its copies, so one that judged
//! the room by its own bits alone would overfill the layer for good.

use super::{Filter, find, of_slot};
use crate::layer::Layer;
use crate::sizing;
use crate::source::Chunk;
use crate::{Error, KeyHash, LayerId};

/// Keys fall evenly on all lines, so these few stand for the layer. They hold about 1,600 keys at
/// 1%, and are all of a small layer. Between equal copies the estimate has no error at all.
const SAMPLE_LINES: usize = 32;

/// The last layer of a slot in one copy of a filter.
#[derive(Clone, Debug, Default)]
pub struct Fullness {
    /// The layer's index.
    pub index: u8,
    /// Its first lines.
    pub sample: Vec<u8>,
}

impl Filter {
    /// The slot that takes adds now, if the filter may add layers to it.
    pub fn growing_slot(&self) -> Option<u64> {
        (sizing::max_layers(&self.spec) > 1).then(|| self.slots().current)
    }

    /// What another copy needs to know of this one's `slot`.
    pub fn fullness(&self, slot: u64) -> Fullness {
        let last = of_slot(&self.layers.load(), slot).last().map(|layer| layer.id);
        let fullness = |id: LayerId| Fullness {
            index: id.index,
            sample: self.read_lines(id, 0..SAMPLE_LINES),
        };
        last.map(fullness).unwrap_or_default()
    }

    /// How many absent keys the last layer of `slot` can take, counting what `others` have in it.
    /// `None` if that is under `least` or next to nothing, or if they have a later layer.
    pub fn room_beside(&self, slot: u64, others: &[Fullness], least: usize) -> Option<usize> {
        let layers = self.layers.load();
        let open = of_slot(&layers, slot).last()?;
        if others.iter().any(|other| other.index > open.id.index) {
            return None;
        }
        if open.id.index + 1 >= sizing::max_layers(&self.spec) {
            return Some(usize::MAX);
        }
        // A layer is sized for two square roots more than its capacity.
        let least = least.max(open.room_at(0).isqrt() / 2);
        Some(open.room_at(open.set_bits() + lacked_bits(open, others))).filter(|&it| it >= least)
    }

    /// Opens the layer that [`room_beside`](Self::room_beside) wants. A stray key in a sample
    /// stands for many, so a layer that is full only by the samples is left open unless
    /// `trust_samples` is set.
    pub fn make_room(
        &self,
        slot: u64,
        others: &[Fullness],
        least: usize,
        trust_samples: bool,
    ) -> Result<(), Error> {
        let index = others.iter().map(|other| other.index).max().unwrap_or(0);
        self.ensure_layers(LayerId { slot, index })?;
        let next = of_slot(&self.layers.load(), slot).len() as u8;
        match self.room_beside(slot, if trust_samples { others } else { &[] }, least) {
            Some(_) => Ok(()),
            None => self.ensure_layers(LayerId { slot, index: next }),
        }
    }

    /// For each hash, whether adding it to `slot` would take room.
    pub fn would_take_room(&self, slot: u64, hashes: &[KeyHash]) -> Vec<bool> {
        let layers = self.layers.load();
        let mut flags = find(|| of_slot(&layers, slot).iter().map(AsRef::as_ref), hashes);
        flags.iter_mut().for_each(|flag| *flag = !*flag);
        flags
    }
}

/// About how many bits `others` have in the layer that this copy lacks.
fn lacked_bits(layer: &Layer, others: &[Fullness]) -> u64 {
    let lines = SAMPLE_LINES.min(layer.geometry.lines() as usize);
    let mut union = vec![[0; 8]; lines];
    for other in others.iter().filter(|other| other.index == layer.id.index) {
        let sample = Chunk { layer: 0, first_line: 0, bytes: &other.sample };
        for (union, words) in union.iter_mut().zip(sample.lines()) {
            *union = std::array::from_fn(|word| union[word] | words[word]);
        }
    }
    let lacked = union.iter().enumerate().flat_map(|(line, theirs)| {
        let ours = layer.bits.line(line);
        theirs.iter().zip(ours).map(|(theirs, ours)| u64::from((theirs & !ours).count_ones()))
    });
    lacked.sum::<u64>() * layer.geometry.lines() / lines as u64
}
