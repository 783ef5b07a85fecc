//! A layer's false-positive rate, read from its lines. The share of set bits alone would give too
//! low a figure, since fuller lines pass more than their share of queries.

use crate::geometry::{Geometry, LINE_WORDS, Layout, Words};
use crate::sizing::model;

/// About this many lines of each section are read, which is good to 1%.
const SAMPLE_LINES: u64 = 1 << 16;

/// Adds up the chance that a query passes each of an even sample of lines.
pub(crate) struct RateSample {
    geometry: Geometry,
    stride: usize,
    /// For each section, the sum of the chances and the number of lines.
    sections: [(f64, u64); LINE_WORDS],
}

impl RateSample {
    pub(crate) fn new(geometry: Geometry) -> Self {
        let stride = geometry.section_lines().div_ceil(SAMPLE_LINES) as usize;
        Self { geometry, stride, sections: Default::default() }
    }

    /// Reads those of `lines` that are in the sample.
    pub(crate) fn count(&mut self, lines: std::ops::Range<usize>, read: impl Fn(usize) -> Words) {
        if self.geometry.layout != Layout::Lines {
            return;
        }
        for line in (lines.start.next_multiple_of(self.stride)..lines.end).step_by(self.stride) {
            let section = line / self.geometry.section_lines() as usize;
            let (chances, counted) = &mut self.sections[section];
            *chances +=
                pass_chance(read(line), self.geometry.section_hashes(section as u32) as usize);
            *counted += 1;
        }
    }

    /// The rate, once every line has been offered.
    pub(crate) fn rate(&self, set_bits: u64) -> f64 {
        match self.geometry.layout {
            Layout::Lines => self.sections[..self.geometry.sections() as usize]
                .iter()
                .map(|&(chances, counted)| chances / counted as f64)
                .product(),
            _ => {
                let fill = set_bits as f64 / self.geometry.reachable_bits() as f64;
                model::scattered_rate(&self.geometry, fill)
            }
        }
    }
}

/// The chance that a query passes a line. It tests one bit in each of `hashes` consecutive words,
/// starting at any, so there are 8 * 64^hashes queries, of which those with only set bits pass.
fn pass_chance(words: Words, hashes: usize) -> f64 {
    let set = words.map(|word| u64::from(word.count_ones()));
    let from =
        |first: usize| (first..first + hashes).map(|at| set[at % LINE_WORDS]).product::<u64>();
    (0..LINE_WORDS).map(from).sum::<u64>() as f64 / (8u64 << (6 * hashes)) as f64
}

/// The chance that a query passes any of some independent layers or filters.
pub fn combined_rate(rates: impl Iterator<Item = f64>) -> f64 {
    rates.fold(0.0, |any, rate| any + rate * (1.0 - any))
}
