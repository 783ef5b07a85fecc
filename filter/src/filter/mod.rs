//! A filter: layers that grow in number, in slots that expire.
//!
//! [`Filter`] keeps its layers in a `LayerTable`, on which `add` and `merge` work.

mod add;
mod compatibility;
mod expected;
mod growth_view;
mod load;
mod merge;
mod portions;
mod replication_view;
mod resources;
mod skew;
mod table;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3Default;

pub use add::{Added, Placement};
pub use expected::SetAside;
pub use growth_view::GrowthView;
use load::{LayerLoad, is_over_capacity};
pub use load::{LayerStats, Load};
pub use merge::{MergeReport, MergeReservation, PreparedMerge, WhenTooFull};
pub use replication_view::ReplicationView;
pub use resources::Resources;
use table::{LayerTable, live};

use crate::kernel::BLOCK_KEYS;
use crate::layer::{self, Layer};
use crate::source::Source;
use crate::{
    AsKey, Error, Export, Format, Header, KeyHash, LayerId, Spec, WhenFull, rate_sample, sizing,
};

/// A Bloom filter. See the [crate's introduction](crate).
pub struct Filter {
    table: LayerTable,
    /// Held from a merge's check to its end, or two that each fit could together ruin the filter.
    merging: Mutex<()>,
}

impl Filter {
    /// An empty filter, with no limit on memory and no clock.
    pub fn new(spec: Spec) -> Result<Self, Error> {
        Self::new_in(spec, &Resources::default())
    }

    /// An empty filter.
    pub fn new_in(spec: Spec, resources: &Resources) -> Result<Self, Error> {
        let filter = Self::unallocated(spec, resources)?;
        filter.allocate()?;
        Ok(filter)
    }

    /// An empty filter that takes its memory at its first add, or on
    /// [`allocate`](Self::allocate). It can replace one whose memory it will need.
    pub fn unallocated(spec: Spec, resources: &Resources) -> Result<Self, Error> {
        spec.validate()?;
        if spec.window.is_some() && resources.clock.is_none() {
            return Err(Error::NoClock);
        }
        Ok(Self { table: LayerTable::new(spec, resources.clone()), merging: Mutex::new(()) })
    }

    /// Takes the memory of the first layer, if the filter has none. With a window, whose slots
    /// take theirs as they are written, checks that a full set of slots would fit.
    pub fn allocate(&self) -> Result<(), Error> {
        if !self.table.layers().is_empty() {
            return Ok(());
        }
        if self.table.spec.window.is_some() {
            return self.check_fits();
        }
        self.table.ensure_layers(LayerId { slot: 0, index: 0 })
    }

    /// Checks that the budget has enough left for a first layer, in each slot that can be live.
    pub fn check_fits(&self) -> Result<(), Error> {
        let needed = sizing::bytes_at_capacity(self.spec());
        // The reservation is given back at once.
        self.table.resources.budget.reserve(needed).map(drop)
    }

    /// What the filter was asked to be when it was made.
    pub fn spec(&self) -> &Spec {
        &self.table.spec
    }

    /// Changes what later adds and merges do past the capacity, and what an export records. The
    /// layers stay, so a rate that has risen does not fall again.
    pub fn set_when_full(&self, when_full: WhenFull) -> Result<(), Error> {
        Spec { when_full, ..*self.table.spec }.validate()?;
        self.table.grows.store(when_full == WhenFull::Grow, Relaxed);
        Ok(())
    }

    /// Adds a key. `true` means that it was certainly not there; of racing adds of one key, at
    /// most one gets that answer.
    pub fn add(&self, key: impl AsKey) -> Result<bool, Error> {
        Ok(self.add_hashes(&[self.table.spec.hash(key)?])?.new == [true])
    }

    /// [`add`](Self::add) for each key, in order. After an error, some of the keys before the
    /// cause may have been added.
    pub fn add_all(&self, keys: impl IntoIterator<Item: AsKey>) -> Result<Vec<bool>, Error> {
        self.by_blocks(keys, |block| Ok(self.add_hashes(block)?.new))
    }

    /// [`add_all`](Self::add_all) for keys hashed by [`Spec::hash_into`].
    /// If the growth that they need does not fit the budget, none is added.
    pub fn add_hashes(&self, hashes: &[KeyHash]) -> Result<Added, Error> {
        self.add_hashes_within(hashes, u64::MAX)
    }

    /// [`add_hashes`](Self::add_hashes), unless the filter would have to grow past `max_bytes`.
    /// That is [`Error::OverCap`], and then no key is added.
    pub fn add_hashes_within(&self, hashes: &[KeyHash], max_bytes: u64) -> Result<Added, Error> {
        // The read lock ends with this statement. Growth takes the write side of the same lock.
        let added = add::without_growth(&self.table, &self.table.open_slot.read(), hashes);
        match added {
            Some(added) => Ok(added),
            None => add::with_growth(&self.table, hashes, max_bytes),
        }
    }

    /// [`add_hashes`](Self::add_hashes), unless that might allocate or wait for an allocation.
    pub fn try_add_hashes(&self, hashes: &[KeyHash]) -> Option<Added> {
        let open_slot = self.table.open_slot.try_read()?;
        add::without_growth(&self.table, &open_slot, hashes)
    }

    /// Whether the key may have been added. `false` is certain.
    pub fn contains(&self, key: impl AsKey) -> Result<bool, Error> {
        let hash = self.table.spec.hash(key)?;
        let layers = self.table.layers();
        Ok(layer::holder(live(&layers, self.table.slots()), hash).is_some())
    }

    /// [`contains`](Self::contains) for each key, in order.
    pub fn contains_all(&self, keys: impl IntoIterator<Item: AsKey>) -> Result<Vec<bool>, Error> {
        self.by_blocks(keys, |block| Ok(self.contains_hashes(block)))
    }

    /// [`contains_all`](Self::contains_all) for keys hashed by [`Spec::hash_into`].
    pub fn contains_hashes(&self, hashes: &[KeyHash]) -> Vec<bool> {
        let layers = self.table.layers();
        let slots = self.table.slots();
        layer::any_has(|| live(&layers, slots), hashes)
    }

    /// Frees the slots that have left the window. Their keys are gone whether or not this is
    /// called, and adds call it; an idle filter needs it only to give memory back.
    pub fn expire(&self) {
        self.table.expire();
    }

    /// How full the filter is. Reads up to 4 MiB for each cache line that a key touches.
    pub fn load(&self) -> Load {
        let layers = self.table.snapshot().layers;
        let loads: Vec<_> = layers.iter().map(|layer| LayerLoad::measure(layer)).collect();
        Load::of(self.spec(), &loads)
    }

    /// The current rate, if it is clearly above the spec's. It is judged from the number of set
    /// bits alone, which is cheap enough to do after every add.
    pub fn rate_if_over_capacity(&self) -> Option<f64> {
        let layers = self.table.layers();
        let slots = self.table.slots();
        if !is_over_capacity(self.spec(), live(&layers, slots).map(Layer::rate_ceiling).sum()) {
            return None;
        }
        let rate = rate_sample::combined(live(&layers, slots).map(Layer::modelled_rate));
        is_over_capacity(self.spec(), rate).then_some(rate)
    }

    /// The memory that the bits take.
    pub fn size_bytes(&self) -> u64 {
        self.table.layers().iter().map(|layer| layer.geometry.bytes() as u64).sum()
    }

    /// The live layers, oldest first.
    pub fn layers(&self) -> Vec<LayerStats> {
        let stats = |it: &Layer| LayerStats { geometry: it.geometry, set_bits: it.set_bits() };
        live(&self.table.layers(), self.table.slots()).map(stats).collect()
    }

    /// A hash of the bits, and of nothing else: equal for filters that give the same answers for
    /// the same reasons, however they came by them.
    pub fn digest(&self) -> [u8; 16] {
        let snapshot = self.table.snapshot();
        let written: Vec<bool> = snapshot.layers.iter().map(|it| it.set_bits() > 0).collect();
        let mut digest = Xxh3Default::new();
        snapshot.for_each_chunk(|chunk| {
            let Layer { id, geometry, .. } = &*snapshot.layers[chunk.layer];
            if written[chunk.layer] {
                if chunk.first_line == 0 {
                    let place = [id.slot, id.index.into(), geometry.words];
                    digest.update(place.map(u64::to_le_bytes).as_flattened());
                }
                digest.update(chunk.bytes);
            }
        });
        digest.digest128().to_be_bytes()
    }

    /// Adds every key of `source`, which is untouched. Safe beside adds and queries on both. It
    /// is refused if it would leave a growing filter above twice its rate.
    pub fn merge(&self, source: &Filter) -> Result<MergeReport, Error> {
        self.prepare_merge(source, WhenTooFull::Refuse)?.apply()
    }

    /// Checks a merge from a live filter.
    pub fn prepare_merge(
        &self,
        source: &Filter,
        when_too_full: WhenTooFull,
    ) -> Result<PreparedMerge<'_>, Error> {
        self.prepare_merge_from(Box::new(source.table.snapshot()), when_too_full)
    }

    /// Checks that the filter that `source` describes can be merged into this one. How the sizes
    /// were asked for does not matter, nor what either does when full.
    pub fn check_compatible(&self, source: &Header) -> Result<(), Error> {
        compatibility::check(self.spec(), source)
    }

    /// Starts writing the filter as a file, without pausing or copying it.
    pub fn export(&self, format: Format) -> Result<Export, Error> {
        if format == Format::Guava {
            if self.spec().funnel().is_none() {
                return Err(Error::NotGuava);
            }
            // Guava's file cannot say that there are no words yet.
            self.allocate()?;
        }
        Ok(Export::new(self.table.snapshot(), format))
    }

    /// The methods that serve a server's log and replication.
    #[inline]
    pub fn replication(&self) -> ReplicationView<'_> {
        ReplicationView::new(&self.table)
    }

    /// The methods that serve a server's planning of memory and growth.
    #[inline]
    pub fn growth(&self) -> GrowthView<'_> {
        GrowthView::new(&self.table)
    }

    pub(crate) fn prepare_merge_from<'a>(
        &'a self,
        source: Box<dyn Source + 'a>,
        when_too_full: WhenTooFull,
    ) -> Result<PreparedMerge<'a>, Error> {
        self.check_compatible(source.header())?;
        PreparedMerge::new(&self.table, self.merging.lock(), source, when_too_full)
    }

    pub(crate) fn finish_merge(
        &self,
        reservation: &mut MergeReservation,
        source: &mut dyn Source,
    ) -> Result<(), Error> {
        reservation.finish(&self.table, source)
    }

    /// ORs in a compatible `source`, however full that leaves the filter.
    pub(crate) fn or_source(&self, source: &mut dyn Source) -> Result<(), Error> {
        self.table.or_source(source)
    }

    /// Hashes and answers a block at a time, so that memory does not grow with the input.
    fn by_blocks(
        &self,
        keys: impl IntoIterator<Item: AsKey>,
        mut answer: impl FnMut(&[KeyHash]) -> Result<Vec<bool>, Error>,
    ) -> Result<Vec<bool>, Error> {
        let mut keys = keys.into_iter();
        let mut block = Vec::new();
        let mut answers = Vec::new();
        loop {
            block.clear();
            if let Err(mut error) =
                self.spec().hash_into(keys.by_ref().take(BLOCK_KEYS), &mut block)
            {
                // The caller counts from its first key, not from the start of the block.
                if let Error::InvalidKey { index, .. } = &mut error {
                    *index += answers.len();
                }
                return Err(error);
            }
            if answers.is_empty() {
                answers = answer(&block)?;
            } else {
                answers.append(&mut answer(&block)?);
            }
            if block.len() < BLOCK_KEYS {
                return Ok(answers);
            }
        }
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").field("spec", self.spec()).finish_non_exhaustive()
    }
}
