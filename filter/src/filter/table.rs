//! Which layers a chain has: making them, finding them and dropping them.
//!
//! Locks are taken in this order: the filter's `merging`, its `changing_bases`, then `open_slot`, and
//! last any one of `skewed`, the lock in `expected`, or a layer's stripe locks. Queries take none.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::{ArcSwap, Guard};
use once_cell::race::OnceBox;
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockWriteGuard};

use super::expected::ExpectedBits;
use super::resources::Resources;
use super::skew::{SkewedSlots, SteadyTime};
use crate::chunk::Chunk;
use crate::kernel::Paging;
use crate::layer::Layer;
use crate::memo::Memo;
use crate::window::{self, Slots};
use crate::{Error, LayerId, LineBits, Spec, WhenFull, combined_rate, sizing};

/// The layers of one chain.
pub(super) struct LayerTable {
    /// As it was made. [`current_spec`](Self::current_spec) has the present `when_full`.
    pub(super) spec: Arc<Spec>,
    pub(super) grows: AtomicBool,
    pub(super) resources: Resources,
    /// In order of id, with no gap in a slot's indexes, so a layer's index is also its position
    /// in [`of_slot`]. Replaced only under the write side of `open_slot`.
    layers: ArcSwap<Vec<Arc<Layer>>>,
    /// The slot whose last layer takes adds. Adds share this lock, so while they run all write to
    /// the same layer, and its stripe locks alone decide which of two is new.
    pub(super) open_slot: RwLock<u64>,
    pub(super) expected: ExpectedBits,
    /// Few filters ever need it.
    skewed: OnceBox<Mutex<SkewedSlots>>,
}

/// The write side of `open_slot`: proof that no add is running.
type AddsPaused<'a> = RwLockWriteGuard<'a, u64>;

impl LayerTable {
    /// A table with no layers.
    pub(super) fn new(spec: Spec, resources: Resources) -> Self {
        thread_local!(static KNOWN: Memo<Spec, Arc<Spec>> = const { Memo::new() });
        Self {
            spec: KNOWN.with(|known| known.get_or(spec, || spec.into())),
            grows: (spec.when_full == WhenFull::Grow).into(),
            resources,
            layers: ArcSwap::default(),
            open_slot: RwLock::new(0),
            expected: ExpectedBits::default(),
            skewed: OnceBox::new(),
        }
    }

    #[inline]
    pub(super) fn current_spec(&self) -> Spec {
        let when_full = if self.grows.load(Relaxed) { WhenFull::Grow } else { WhenFull::Degrade };
        Spec { when_full, ..*self.spec }
    }

    /// The layers as of now, with any that have expired but are not yet dropped.
    #[inline]
    pub(super) fn layers(&self) -> Guard<Arc<Vec<Arc<Layer>>>> {
        self.layers.load()
    }

    pub(super) fn layer(&self, id: LayerId) -> Option<Arc<Layer>> {
        self.layers.load().iter().find(|layer| layer.id == id).cloned()
    }

    /// Which slots are current and live, by the clock.
    pub(super) fn slots(&self) -> Slots {
        self.resources.slots(&self.spec)
    }

    /// The memory that the bits take.
    pub(super) fn size_bytes(&self) -> u64 {
        self.layers().iter().map(|layer| layer.geometry.bytes() as u64).sum()
    }

    /// The rate that layers with as many set bits have on average.
    pub(super) fn modelled_rate(&self) -> f64 {
        combined_rate(live(&self.layers(), self.slots()).map(Layer::modelled_rate))
    }

    /// Allocates a layer, which is no part of the filter until it is published.
    pub(super) fn new_layer(&self, id: LayerId) -> Result<Arc<Layer>, Error> {
        self.new_layer_paged(id, Paging::Now)
    }

    fn new_layer_paged(&self, id: LayerId, paging: Paging) -> Result<Arc<Layer>, Error> {
        Layer::new(&self.spec, id, &self.resources.budget, paging).map(Arc::new)
    }

    /// Makes the layer `last` and those before it in its slot, unless the slot has expired.
    pub(super) fn ensure_layers(&self, last: LayerId) -> Result<(), Error> {
        self.ensure_layers_paged(last, Paging::Now)
    }

    pub(super) fn ensure_layers_paged(&self, last: LayerId, paging: Paging) -> Result<(), Error> {
        if !sizing::can_have(&self.spec, last) {
            return Err(Error::NoSuchPlace);
        }
        self.note_arriving(last.slot);
        let missing = || of_slot(&self.layers.load(), last.slot).len() as u8..=last.index;
        if missing().is_empty() || !self.slots().is_live(last.slot) {
            return Ok(());
        }
        let paused = self.open_slot.write();
        self.drop_expired(&paused);
        // Asked again, since another thread may have made some before this one had the lock.
        let mut fresh = Vec::new();
        for index in missing() {
            fresh.push(self.new_layer_paged(LayerId { index, ..last }, paging)?);
        }
        self.publish(&paused, fresh);
        Ok(())
    }

    /// Adds those of `fresh` whose place is free, and drops expired layers.
    pub(super) fn publish(&self, _: &AddsPaused<'_>, fresh: Vec<Arc<Layer>>) {
        let slots = self.slots();
        let mut layers = Vec::clone(&self.layers.load());
        layers.extend(fresh);
        for expired in layers.extract_if(.., |layer| !slots.is_live(layer.id.slot)) {
            self.note_dropped(expired.id.slot);
        }
        // The sort is stable, so of two layers with one id the one that was there is kept.
        layers.sort_by_key(|layer| layer.id);
        layers.dedup_by_key(|layer| layer.id);
        remove_past_gaps(&mut layers);
        layers.shrink_to_fit();
        self.layers.store(Arc::new(layers));
    }

    /// Frees expired layers, whose memory may be what a new one needs.
    pub(super) fn drop_expired(&self, paused: &AddsPaused<'_>) {
        self.publish(paused, Vec::new());
    }

    /// Makes `slot` the one that takes adds.
    pub(super) fn open(&self, paused: &mut AddsPaused<'_>, slot: u64) {
        **paused = slot;
        if let Some(skewed) = self.skewed.get() {
            skewed.lock().note_opened(slot);
        }
    }

    pub(super) fn or_chunk(&self, layer: &Layer, chunk: &Chunk<'_>) {
        let added_bits = layer.or(chunk);
        self.expected.note_arrived(layer.id, added_bits);
    }

    /// Each must be within the layer.
    pub(super) fn set_bits(&self, layer: &Layer, bits: &[LineBits]) {
        let added_bits = layer.set(bits);
        self.expected.note_arrived(layer.id, added_bits);
    }

    /// The layer, which is made if need be. `None` if its slot has expired, or was given up.
    pub(super) fn layer_to_write(&self, id: LayerId) -> Result<Option<Arc<Layer>>, Error> {
        if self.layer(id).is_none() && !self.has_given_up(id.slot) {
            self.ensure_layers(id)?;
        }
        Ok(self.layer(id))
    }

    /// Frees the layers that are not to be kept, whatever the time.
    pub(super) fn retain(&self, keep: impl Fn(LayerId) -> bool) {
        let _paused = self.open_slot.write();
        let mut layers = Vec::clone(&self.layers.load());
        layers.retain(|layer| keep(layer.id));
        remove_past_gaps(&mut layers);
        self.layers.store(Arc::new(layers));
    }

    /// Frees the slots that have left the window, and future ones whose keys have had their time.
    pub(super) fn expire(&self) {
        let slots = self.slots();
        if self.layers.load().first().is_some_and(|oldest| !slots.is_live(oldest.id.slot)) {
            self.drop_expired(&self.open_slot.write());
        }
        self.give_up_future_slots();
    }

    /// The oldest slot that holds keys still inside the window, or 0 without one.
    pub(super) fn oldest_needed_slot(&self) -> u64 {
        self.slots().current.saturating_sub(window::SLOTS_PER_WINDOW)
    }

    /// Whether keys of `slot` or a later one were dropped so recently that they may still be due.
    pub(super) fn has_dropped(&self, slot: u64) -> bool {
        let Some(time) = self.steady_time() else { return false };
        self.skewed().has_dropped(slot, time)
    }

    /// Copies give up a future slot at different times, and must not give it back to each other.
    fn has_given_up(&self, slot: u64) -> bool {
        self.slots().is_future(slot) && self.skewed().has_given_up(slot)
    }

    fn give_up_future_slots(&self) {
        let Some(time) = self.steady_time() else { return };
        let slots = self.slots();
        if self.layers.load().last().is_none_or(|newest| !slots.is_future(newest.id.slot)) {
            return;
        }
        // The next add opens its slot anew, and so renews it, should the clock come back to it.
        let mut open_slot = self.open_slot.write();
        if slots.is_future(*open_slot) {
            *open_slot = 0;
        }
        let mut skewed = self.skewed();
        skewed.forget_reached(slots);
        let mut layers = Vec::clone(&self.layers.load());
        layers.retain(|layer| {
            let slot = layer.id.slot;
            let is_given_up = slots.is_future(slot) && skewed.give_up_if_outlived(slot, time);
            !is_given_up
        });
        self.layers.store(Arc::new(layers));
    }

    /// Keys are coming for `slot`, from another copy or a file.
    fn note_arriving(&self, slot: u64) {
        let Some(time) = self.steady_time() else { return };
        let slots = self.slots();
        if slots.is_future(slot) {
            self.skewed().note_future_write(slot, time);
        } else if !slots.is_live(slot) {
            self.note_dropped(slot);
        }
    }

    fn note_dropped(&self, slot: u64) {
        if let Some(time) = self.steady_time() {
            self.skewed().note_dropped(slot, time);
        }
    }

    fn skewed(&self) -> MutexGuard<'_, SkewedSlots> {
        self.skewed.get_or_init(Box::default).lock()
    }

    /// `None` without a window or a steady clock.
    fn steady_time(&self) -> Option<SteadyTime> {
        let key_lifetime = window::longest_life(self.spec.window?);
        let now = self.resources.clock.as_ref()?.steady()?;
        Some(SteadyTime { now, key_lifetime })
    }
}

/// A layer that was reserved for a merge can outlast the earlier ones of its slot, if a wrong clock
/// drops those. It has no bit yet, and `ensure_layers` makes it again with the rest.
fn remove_past_gaps(layers: &mut Vec<Arc<Layer>>) {
    let mut last_kept: Option<LayerId> = None;
    layers.retain(|layer| {
        let previous = layer.id.index.checked_sub(1).map(|index| LayerId { index, ..layer.id });
        let follows_on = previous.is_none() || previous == last_kept;
        if follows_on {
            last_kept = Some(layer.id);
        }
        follows_on
    });
}

/// Those of `layers` that have not expired, oldest first.
pub(super) fn live(layers: &[Arc<Layer>], slots: Slots) -> impl DoubleEndedIterator<Item = &Layer> {
    layers.iter().map(Arc::as_ref).filter(move |layer| slots.is_live(layer.id.slot))
}

/// Those of `layers` that are in `slot`. They must be in order of id.
pub(super) fn of_slot(layers: &[Arc<Layer>], slot: u64) -> &[Arc<Layer>] {
    let layers = &layers[layers.partition_point(|layer| layer.id.slot < slot)..];
    &layers[..layers.partition_point(|layer| layer.id.slot == slot)]
}

pub(super) fn position(layers: &[Arc<Layer>], id: LayerId) -> Option<usize> {
    layers.iter().position(|layer| layer.id == id)
}
