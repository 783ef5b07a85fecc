//! A filter: layers that grow in number, in slots that expire.
//!
//! [`Filter`] keeps them in `Chains`, each a `LayerTable`. Adds work on its own, and merges on all.

mod add;
mod chains;
mod comparison;
mod compatibility;
mod digest;
mod expected;
mod growth_view;
mod load;
mod merge;
mod merge_plan;
mod pairing;
mod patch_view;
mod portions;
mod replication_view;
mod resources;
mod skew;
mod table;
mod union;

use std::fmt;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use add::{Added, Placement};
use chains::Chains;
pub use expected::SetAside;
pub use growth_view::GrowthView;
use load::is_over_capacity;
pub use load::{BaseStats, LayerStats, Load};
pub use merge::{MergeReport, MergeReservation, PreparedMerge, WhenTooFull};
pub use merge_plan::{MergePlan, MergeRules};
pub use pairing::{Leaves, Pairing};
pub use patch_view::PatchView;
pub use replication_view::ReplicationView;
pub use resources::Resources;
use table::live;

use crate::kernel::BLOCK_KEYS;
use crate::layer::{self, Layer};
use crate::source::Source;
use crate::{
    AsKey, Error, Export, Format, Hasher, Header, KeyHash, LayerAddress, LayerId, Spec, WhenFull,
    combined_rate, sizing,
};

/// A Bloom filter. See the [crate's introduction](crate).
pub struct Filter {
    chains: Chains,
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
        resources.check_suits(&spec)?;
        Ok(Self { chains: Chains::new(spec, resources.clone()) })
    }

    /// Takes the memory of the first layer, if the filter has none. With a window, whose slots
    /// take theirs as they are written, checks that a full set of slots would fit.
    pub fn allocate(&self) -> Result<(), Error> {
        if !self.chains.own.layers().is_empty() {
            return Ok(());
        }
        if self.chains.own.spec.window.is_some() {
            return self.check_fits();
        }
        self.chains.own.ensure_layers(LayerId { slot: 0, index: 0 })
    }

    /// Checks that the budget has enough left for a first layer, in each slot that can be live.
    pub fn check_fits(&self) -> Result<(), Error> {
        let needed = sizing::bytes_at_capacity(self.spec());
        // The reservation is given back at once.
        self.chains.own.resources.budget.reserve(needed).map(drop)
    }

    /// What the filter was asked to be when it was made.
    pub fn spec(&self) -> &Spec {
        &self.chains.own.spec
    }

    /// Changes what later adds and merges do past the capacity, and what an export records. The
    /// layers stay, so a rate that has risen does not fall again.
    pub fn set_when_full(&self, when_full: WhenFull) -> Result<(), Error> {
        Spec { when_full, ..*self.chains.own.spec }.validate()?;
        self.chains.own.grows.store(when_full == WhenFull::Grow, Relaxed);
        Ok(())
    }

    /// Adds a key. `true` means that it was certainly not there; of racing adds of one key, at
    /// most one gets that answer.
    pub fn add(&self, key: impl AsKey) -> Result<bool, Error> {
        let hash = [self.spec().hasher().hash(&key)?];
        let in_bases = self.find_in_bases(&hash, |hasher| hasher.hash(&key).map(|hash| [hash]))?;
        Ok(self.add_to_own_chain(&hash, u64::MAX)?.new == [true] && in_bases != [true])
    }

    /// [`add`](Self::add) for each key, in order. After an error, some of the keys before the
    /// cause may have been added.
    pub fn add_all(&self, keys: impl IntoIterator<Item: AsKey>) -> Result<Vec<bool>, Error> {
        by_blocks(keys, |block| {
            let hashes = hash_block(block, self.spec().hasher())?;
            let in_bases = self.find_in_bases(&hashes, |hasher| hash_block(block, hasher))?;
            let mut added = self.add_to_own_chain(&hashes, u64::MAX)?;
            added.mark_seen(&in_bases);
            Ok(added.new)
        })
    }

    /// [`add_all`](Self::add_all) for keys hashed by [`Spec::hash_into`]. If the growth that they
    /// need does not fit the budget, or a base hashes keys in another way, none is added.
    pub fn add_hashes(&self, hashes: &[KeyHash]) -> Result<Added, Error> {
        let in_bases = self.find_in_bases(hashes, |_| Err::<&[KeyHash], _>(Error::NeedsKeys))?;
        let mut added = self.add_to_own_chain(hashes, u64::MAX)?;
        added.mark_seen(&in_bases);
        Ok(added)
    }

    /// The first half of an add: which keys a base has, for [`Added::mark_seen`]. `hash` gives
    /// their hashes for each hasher but the own chain's.
    pub fn find_in_bases<H: AsRef<[KeyHash]>, E>(
        &self,
        own_hashes: &[KeyHash],
        hash: impl FnMut(Hasher) -> Result<H, E>,
    ) -> Result<Vec<bool>, E> {
        self.chains.find_in_bases(own_hashes, Vec::new(), hash)
    }

    /// The second half of an add, unless the filter would have to grow past `max_bytes`. That is
    /// [`Error::OverCap`], and then no key is added.
    pub fn add_to_own_chain(&self, hashes: &[KeyHash], max_bytes: u64) -> Result<Added, Error> {
        let own = &self.chains.own;
        // The read lock ends with this statement. Growth takes the write side of the same lock.
        let added = add::without_growth(own, &own.open_slot.read(), hashes);
        match added {
            Some(added) => Ok(added),
            None => add::with_growth(own, hashes, self.chains.base_bytes(), max_bytes),
        }
    }

    /// [`add_to_own_chain`](Self::add_to_own_chain), unless that might allocate or wait for an
    /// allocation.
    pub fn try_add_to_own_chain(&self, hashes: &[KeyHash]) -> Option<Added> {
        let open_slot = self.chains.own.open_slot.try_read()?;
        add::without_growth(&self.chains.own, &open_slot, hashes)
    }

    /// Whether the key may have been added. `false` is certain.
    pub fn contains(&self, key: impl AsKey) -> Result<bool, Error> {
        let hash = self.spec().hasher().hash(&key)?;
        let own = &self.chains.own;
        if layer::holder(live(&own.layers(), own.slots()), hash).is_some() {
            return Ok(true);
        }
        Ok(self.find_in_bases(&[hash], |hasher| hasher.hash(&key).map(|hash| [hash]))? == [true])
    }

    /// [`contains`](Self::contains) for each key, in order.
    pub fn contains_all(&self, keys: impl IntoIterator<Item: AsKey>) -> Result<Vec<bool>, Error> {
        by_blocks(keys, |block| self.contains_by(|hasher| hash_block(block, hasher)))
    }

    /// [`contains_all`](Self::contains_all) for keys that `hash` gives the hashes of. It is called
    /// once for each of the filter's [`hashers`](Self::hashers).
    pub fn contains_by<H: AsRef<[KeyHash]>, E>(
        &self,
        mut hash: impl FnMut(Hasher) -> Result<H, E>,
    ) -> Result<Vec<bool>, E> {
        let hashes = hash(self.spec().hasher())?;
        let (layers, slots) = (self.chains.own.layers(), self.chains.own.slots());
        let present = layer::any_has(|| live(&layers, slots), hashes.as_ref());
        self.chains.find_in_bases(hashes.as_ref(), present, hash)
    }

    /// [`contains_all`](Self::contains_all) for keys hashed by [`Spec::hash_into`]. If a base hashes
    /// keys in another way, these hashes cannot rule any out.
    pub fn contains_hashes(&self, hashes: &[KeyHash]) -> Vec<bool> {
        let own = self.spec().hasher();
        let found = self.contains_by(|hasher| if hasher == own { Ok(hashes) } else { Err(()) });
        found.unwrap_or_else(|()| vec![true; hashes.len()])
    }

    /// The ways in which its chains hash a key. That of its own chain is first.
    pub fn hashers(&self) -> Vec<Hasher> {
        self.chains.hashers()
    }

    /// How many bases a query reads.
    pub fn base_count(&self) -> usize {
        self.chains.with_bases(<[_]>::len)
    }

    /// The shortest and the longest window of its bases, if any has one.
    pub fn base_windows(&self) -> Option<(Duration, Duration)> {
        self.chains.with_bases(|bases| {
            let windows = || bases.iter().filter_map(|chain| chain.base.spec().window);
            windows().min().zip(windows().max())
        })
    }

    /// Frees the slots that have left the window. Their keys are gone whether or not this is
    /// called, and adds call it; an idle filter needs it only to give memory back.
    pub fn expire(&self) {
        self.chains.expire();
    }

    /// How full the filter is. Reads up to 4 MiB for each cache line that a key touches.
    pub fn load(&self) -> Load {
        Load::measure(self.spec(), &self.chains.snapshot().layers)
    }

    /// The current rate, judged from the number of set bits alone. That reads none of them.
    pub fn modelled_rate(&self) -> f64 {
        combined_rate(
            [self.chains.own.modelled_rate(), self.chains.modelled_base_rate()].into_iter(),
        )
    }

    /// That rate, if it is clearly above the spec's. It is cheap enough to ask after every add.
    pub fn rate_if_over_capacity(&self) -> Option<f64> {
        let own = &self.chains.own;
        let own_ceiling: f64 = live(&own.layers(), own.slots()).map(Layer::rate_ceiling).sum();
        if !is_over_capacity(self.spec(), own_ceiling + self.chains.modelled_base_rate()) {
            return None;
        }
        Some(self.modelled_rate()).filter(|&rate| is_over_capacity(self.spec(), rate))
    }

    /// The memory that the bits take.
    pub fn size_bytes(&self) -> u64 {
        self.chains.own.size_bytes() + self.chains.base_bytes()
    }

    /// The live layers of its own chain, oldest first.
    pub fn layers(&self) -> Vec<LayerStats> {
        live(&self.chains.own.layers(), self.chains.own.slots()).map(LayerStats::of).collect()
    }

    /// Its bases. Reads as much of them as [`load`](Self::load) does.
    pub fn bases(&self) -> Vec<BaseStats> {
        let snapshot = self.chains.snapshot();
        let bases = snapshot.chains().filter_map(|(base, layers)| {
            let base = base?;
            let load = Load::measure(base.spec(), layers);
            Some(BaseStats {
                base,
                load,
                layers: layers.iter().map(|it| LayerStats::of(it)).collect(),
            })
        });
        bases.collect()
    }

    /// A hash of the bits, and of nothing else: equal for filters that give the same answers for
    /// the same reasons, however they came by them.
    pub fn digest(&self) -> [u8; 16] {
        digest::of(&self.chains.snapshot())
    }

    /// Adds every key of `source`, which is untouched. Safe beside adds and queries on both. It
    /// is refused if the two set different bits, or if it would leave a growing filter above twice
    /// its rate.
    pub fn merge(&self, source: &Filter) -> Result<MergeReport, Error> {
        self.prepare_merge(source, WhenTooFull::Refuse)?.apply()
    }

    /// Like [`merge`](Self::merge), for any source with the same type of key. Where an OR is not
    /// possible or would not keep the rate, the source becomes a base.
    pub fn stack(&self, source: &Filter) -> Result<MergeReport, Error> {
        let rules = MergeRules { stack: true, ..MergeRules::default() };
        self.prepare_merge_by(source, rules, WhenTooFull::Refuse)?.apply()
    }

    /// Checks a merge from a live filter.
    pub fn prepare_merge(
        &self,
        source: &Filter,
        when_too_full: WhenTooFull,
    ) -> Result<PreparedMerge<'_>, Error> {
        self.prepare_merge_by(source, MergeRules::default(), when_too_full)
    }

    /// [`prepare_merge`](Self::prepare_merge), under other rules.
    pub fn prepare_merge_by(
        &self,
        source: &Filter,
        rules: MergeRules,
        when_too_full: WhenTooFull,
    ) -> Result<PreparedMerge<'_>, Error> {
        self.prepare_merge_from(Box::new(source.chains.snapshot()), rules, when_too_full)
    }

    /// Refuses, from its header alone, a source that cannot be merged into this filter. How the
    /// sizes were asked for does not matter, nor what either does when full.
    pub fn check_mergeable(&self, source: &Header, rules: MergeRules) -> Result<(), Error> {
        merge_plan::check_header(self.spec(), source, rules)
    }

    /// False if the merge can only be an OR of one own chain into the other.
    pub fn needs_plan(&self, source: &Header, rules: MergeRules) -> bool {
        merge_plan::is_needed(&self.chains, source, rules)
    }

    /// Decides where each chain of `source` goes, so that every copy of this filter can be given the
    /// same. The caller must keep other merges out until the plan is applied.
    pub fn plan_merge(
        &self,
        source: &Filter,
        rules: MergeRules,
    ) -> Result<MergePlan<'static>, Error> {
        self.plan_merge_from(Box::new(source.chains.snapshot()), rules)
    }

    /// Writes `plan` as a sparse file, for [`prepare_planned_merge`](Self::prepare_planned_merge),
    /// with only the parts in which it has bits that this filter lacks.
    pub fn write_lacking(&self, plan: MergePlan<'_>, out: impl Write) -> Result<(), Error> {
        plan.write_lacking(&self.chains, out)
    }

    /// For finding what a source elsewhere has that this filter lacks, ahead of a merge's plan.
    pub fn pair_for_merge(&self, source: Header, rules: MergeRules) -> Pairing {
        Pairing::for_merge(&self.chains, source, rules)
    }

    /// Decides for good which chain each of the source's goes into, so that its changes can follow.
    /// With `rules.stack`, the source's own chain always becomes a base.
    pub fn pair_for_following(&self, source: Header, rules: MergeRules) -> Result<Pairing, Error> {
        Pairing::for_following(&self.chains, source, rules)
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
        let snapshot = self.chains.snapshot();
        if format == Format::Guava && snapshot.layers.len() != 1 {
            return Err(Error::NotGuava);
        }
        Ok(Export::new(snapshot, format))
    }

    /// The methods that serve a server's log and replication.
    #[inline]
    pub fn replication(&self) -> ReplicationView<'_> {
        ReplicationView::new(&self.chains)
    }

    /// The methods that serve a server's planning of memory and growth.
    #[inline]
    pub fn growth(&self) -> GrowthView<'_> {
        GrowthView::new(&self.chains)
    }

    /// The methods that pass changes on to other filters.
    #[inline]
    pub fn patches(&self) -> PatchView<'_> {
        PatchView { chains: &self.chains }
    }

    pub(crate) fn layer(&self, address: &LayerAddress) -> Option<Arc<Layer>> {
        self.chains.layer(address)
    }

    pub(crate) fn plan_merge_from<'a>(
        &self,
        source: Box<dyn Source + 'a>,
        rules: MergeRules,
    ) -> Result<MergePlan<'a>, Error> {
        MergePlan::new(&self.chains, source, rules)
    }

    pub(crate) fn prepare_merge_from<'a>(
        &'a self,
        mut source: Box<dyn Source + 'a>,
        rules: MergeRules,
        when_too_full: WhenTooFull,
    ) -> Result<PreparedMerge<'a>, Error> {
        let merging = self.chains.merging.lock();
        if self.needs_plan(source.header(), rules) {
            source = Box::new(self.plan_merge_from(source, rules)?);
        }
        PreparedMerge::new(&self.chains, merging, source, when_too_full)
    }

    pub(crate) fn prepare_planned_merge_from<'a>(
        &'a self,
        source: Box<dyn Source + 'a>,
        when_too_full: WhenTooFull,
    ) -> Result<PreparedMerge<'a>, Error> {
        PreparedMerge::new(&self.chains, self.chains.merging.lock(), source, when_too_full)
    }

    pub(crate) fn finish_merge(
        &self,
        reservation: &mut MergeReservation,
        source: &mut dyn Source,
    ) -> Result<(), Error> {
        reservation.finish(&self.chains, source)
    }

    /// ORs in a compatible `source`, however full that leaves the filter.
    pub(crate) fn or_source(&self, source: &mut dyn Source) -> Result<(), Error> {
        self.chains.or_source(source)
    }
}

/// Answers a block at a time, so that memory does not grow with the input.
fn by_blocks<K>(
    keys: impl IntoIterator<Item = K>,
    mut answer: impl FnMut(&[K]) -> Result<Vec<bool>, Error>,
) -> Result<Vec<bool>, Error> {
    let mut keys = keys.into_iter();
    let mut block = Vec::new();
    let mut answers = Vec::new();
    loop {
        block.clear();
        block.extend(keys.by_ref().take(BLOCK_KEYS));
        match answer(&block) {
            Ok(first) if answers.is_empty() => answers = first,
            Ok(mut next) => answers.append(&mut next),
            // The caller counts from its first key, not from the start of the block.
            Err(Error::InvalidKey { index, problem }) => {
                return Err(Error::InvalidKey { index: answers.len() + index, problem });
            }
            Err(error) => return Err(error),
        }
        if block.len() < BLOCK_KEYS {
            return Ok(answers);
        }
    }
}

fn hash_block(block: &[impl AsKey], hasher: Hasher) -> Result<Vec<KeyHash>, Error> {
    let mut hashes = Vec::with_capacity(block.len());
    hasher.hash_into(block, &mut hashes)?;
    Ok(hashes)
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter").field("spec", self.spec()).finish_non_exhaustive()
    }
}
