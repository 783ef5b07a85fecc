//! From a spec to the geometry and the share of the error rate of each layer.
//!
//! Filters merge only if these functions agree, so changing a constant here parts new filters from
//! stored ones, and would replay a stored log's spots into the wrong lines.

pub(crate) mod model;

use libm::{ceil, log2, pow, round, sqrt};

use crate::memo::Memo;

use crate::geometry::{self, Geometry, LINE_BITS, Layout};
use crate::window::{MAX_LIVE_SLOTS, SLOTS_PER_WINDOW};
use crate::{Growth, LayerId, Size, Spec, WhenFull};

/// The first layer's share of the rate. A filter that never grows pays 2% of memory for the rest.
const FIRST_SHARE: f64 = 0.9;

/// Each later layer's share, relative to the one before. All shares add up to 1.
const NEXT_SHARE_FACTOR: f64 = 0.9;

/// One line delivers a rate of 2^-10.2 for 1.1 times the classic formula's memory. Below that,
/// another cache miss is the better price.
const BITS_OF_RATE_PER_LINE: f64 = 10.2;

/// Past half full, set bits say too little about the number of keys.
const MAX_LAYER_RATE: f64 = 0.5;

/// Each layer about doubles the filter, so no memory can hold this many.
const MAX_LAYERS: u8 = 48;

/// Below this size memory matters less than the number of layers that a query reads.
const GENTLE_FROM_BYTES: u128 = 1 << 20;

/// Beyond any memory, and far from overflow.
const MAX_GENTLE_LINES: u64 = 1 << 54;

/// Three steep layers hold seven fifths of the capacity, so a whole window's keys may come in a
/// burst. Gentle ones are smaller, so it may take more.
const MIN_BURST_LAYERS: u8 = 3;

/// How many layers a slot of this filter may have.
pub(crate) fn max_layers(spec: &Spec) -> u8 {
    match (spec.when_full, spec.window) {
        (WhenFull::Grow, _) => MAX_LAYERS,
        (WhenFull::Degrade, Some(_)) => burst_layers(spec),
        (WhenFull::Degrade, None) => 1,
    }
}

/// How many layers hold seven times the keys that a slot is sized for.
fn burst_layers(spec: &Spec) -> u8 {
    thread_local!(static KNOWN: Memo<Spec, u8> = const { Memo::new() });
    let compute = || {
        let Size::Capacity { capacity, .. } = spec.size else { return 1 };
        let wanted = capacity.div_ceil(SLOTS_PER_WINDOW).saturating_mul(7);
        let mut held = 0_u64;
        for index in 0..MAX_LAYERS {
            let rate = rate_share(spec, index).unwrap_or(1.0);
            held = held.saturating_add(keys_at_rate(&geometry(spec, index), rate));
            if held >= wanted && index + 1 >= MIN_BURST_LAYERS {
                return index + 1;
            }
        }
        MAX_LAYERS
    };
    match spec.growth {
        Growth::Steep => MIN_BURST_LAYERS,
        Growth::Gentle => KNOWN.with(|known| known.get_or(*spec, compute)),
    }
}

/// Whether a later layer takes the adds once this one is full. The last takes any number.
pub(crate) fn has_next_layer(spec: &Spec, id: LayerId) -> bool {
    id.index + 1 < max_layers(spec)
}

/// The memory of a first layer in every slot that can be live.
pub(crate) fn bytes_at_capacity(spec: &Spec) -> u128 {
    geometry(spec, 0).bytes() * u128::from(live_slots(spec))
}

fn live_slots(spec: &Spec) -> u64 {
    if spec.window.is_some() { MAX_LIVE_SLOTS } else { 1 }
}

/// Whether a filter of this spec could have a layer in this place, if only by a merge.
pub(crate) fn can_have(spec: &Spec, id: LayerId) -> bool {
    let has_later_layers = spec.fp_rate().is_some() && spec.is_native();
    let layers = if has_later_layers { MAX_LAYERS } else { 1 };
    id.index < layers && (id.slot == 0 || spec.window.is_some())
}

/// The part of the spec's rate that layer `index` may use. Raw sizes ask for no rate.
pub(crate) fn rate_share(spec: &Spec, index: u8) -> Option<f64> {
    let rate = spec.fp_rate()?;
    if !spec.is_native() {
        return Some(rate);
    }
    let share = match index {
        0 => FIRST_SHARE,
        _ => {
            (1.0 - FIRST_SHARE)
                * (1.0 - NEXT_SHARE_FACTOR)
                * pow(NEXT_SHARE_FACTOR, f64::from(index - 1))
        }
    };
    Some((rate / live_slots(spec) as f64 * share).min(MAX_LAYER_RATE))
}

/// The geometry of layer `index` of each slot.
pub(crate) fn geometry(spec: &Spec, index: u8) -> Geometry {
    thread_local!(static KNOWN: Memo<(Spec, u8), Geometry> = const { Memo::new() });
    KNOWN.with(|known| known.get_or((*spec, index), || compute_geometry(spec, index)))
}

fn compute_geometry(spec: &Spec, index: u8) -> Geometry {
    let layout = Layout::of(spec.scheme);
    match (layout, spec.size) {
        (Layout::Lines, Size::Raw { bits, hashes }) => {
            let sections = u64::from(geometry::sections(hashes));
            Geometry::native(bits.div_ceil(LINE_BITS * sections), hashes)
        }
        (Layout::Lines, Size::Capacity { capacity, fp_rate }) => {
            let rate = |index| rate_share(spec, index).unwrap_or(fp_rate);
            let steep =
                |index| native(keys_to_hold(capacity, spec.window.is_some(), index), rate(index));
            if spec.growth == Growth::Steep || index == 0 {
                return steep(index);
            }
            gentle(spec, index, rate).unwrap_or_else(|| steep(index))
        }
        (Layout::Guava(strategy), size) => size.guava_geometry(strategy),
        (_, Size::Raw { bits, hashes }) => Geometry::scattered(layout, bits, hashes),
        // No valid spec has this.
        (_, Size::Capacity { .. }) => Geometry::scattered(layout, 64, 1),
    }
}

/// The geometry of layer `index` if the layers before it are large enough for the gentle rule.
fn gentle(spec: &Spec, index: u8, rate: impl Fn(u8) -> f64) -> Option<Geometry> {
    let SteepStart { layers, mut lines } = SteepStart::of(spec);
    let mut last = None;
    for index in layers..=index {
        let (sections, bits) = sections_and_bits(rate(index));
        let geometry = Geometry::native_within(lines, sections * bits);
        lines = lines.saturating_add(geometry.lines()).min(MAX_GENTLE_LINES);
        last = Some(geometry);
    }
    last
}

/// The first layers of a slot, which are the same under both rules of growth.
#[derive(Clone, Copy)]
struct SteepStart {
    layers: u8,
    /// Of all together.
    lines: u64,
}

impl SteepStart {
    fn of(spec: &Spec) -> Self {
        thread_local!(static KNOWN: Memo<Spec, SteepStart> = const { Memo::new() });
        let compute = || {
            let steep = Spec { growth: Growth::Steep, ..*spec };
            let mut start = Self { layers: 0, lines: 0 };
            while u128::from(start.lines) * 64 * u128::from(live_slots(spec)) < GENTLE_FROM_BYTES {
                start.lines += geometry(&steep, start.layers).lines();
                start.layers += 1;
            }
            start
        };
        KNOWN.with(|known| known.get_or(*spec, compute))
    }
}

/// Fullness is judged from set bits, which is noisy, so a layer is sized beyond its capacity. A
/// slot gets a wider margin, since the keys that arrive in it vary too. One more key makes up for
/// the one that [`keys_at_rate`] takes off.
fn keys_to_hold(capacity: u64, windowed: bool, index: u8) -> f64 {
    let (first, deviations) =
        if windowed { (capacity.div_ceil(SLOTS_PER_WINDOW), 3.0) } else { (capacity, 2.0) };
    let keys = first as f64 * pow(2.0, index.into());
    ceil(keys + deviations * sqrt(keys)) + 1.0
}

/// The smallest native geometry that holds `keys` keys at `rate`.
fn native(keys: f64, rate: f64) -> Geometry {
    let (sections, bits) = sections_and_bits(rate);
    let section_rate = pow(rate, 1.0 / f64::from(sections));
    let lines = least(|lines| model::section_rate(lines, bits, keys) <= section_rate);
    Geometry::native(lines, sections * bits)
}

/// How many lines a key touches at `rate`, and how many bits it sets in each.
fn sections_and_bits(rate: f64) -> (u32, u32) {
    let sections = ceil(-log2(rate) / BITS_OF_RATE_PER_LINE);
    // Uneven lines make the best count a little lower than the classic log2(1 / rate).
    let bits = round(-0.9 * log2(pow(rate, 1.0 / sections))).clamp(1.0, 8.0);
    (sections as u32, bits as u32)
}

/// How many keys `geometry` holds at `rate`, less one, since the key that fills a layer is in it.
pub(crate) fn keys_at_rate(geometry: &Geometry, rate: f64) -> u64 {
    // `least` gives the first count that is over the rate, which is one more than is held.
    least(|keys| model::rate(geometry, keys as f64) > rate).saturating_sub(2)
}

/// The least number from 1 up for which `enough` holds, given that it holds for all above.
fn least(enough: impl Fn(u64) -> bool) -> u64 {
    const BEYOND_ANY_MEMORY: u64 = 1 << 62;
    let mut high = 1;
    while high < BEYOND_ANY_MEMORY && !enough(high) {
        high *= 2;
    }
    let mut low = high / 2;
    while high - low > 1 {
        let middle = low.midpoint(high);
        if enough(middle) {
            high = middle;
        } else {
            low = middle;
        }
    }
    high
}

impl Spec {
    /// The geometry of layer `index`. Only a filter that grows has more than layer 0.
    pub fn geometry(&self, index: u8) -> Result<Geometry, crate::Error> {
        self.validate()?;
        Ok(geometry(self, index))
    }
}
