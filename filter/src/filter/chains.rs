//! Which chains a filter has: its own, and its bases.

use std::ops::Deref;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::compatibility;
use super::resources::Resources;
use super::table::{LayerTable, live};
use crate::format::LayerEntry;
use crate::kernel::Paging;
use crate::layer::{self, Layer};
use crate::source::{Snapshot, Source};
use crate::{Base, Error, Hasher, Header, KeyHash, LayerAddress, Spec, combined_rate};

pub(super) struct Chains {
    pub(super) own: LayerTable,
    /// Those of one hasher are together, and every copy of the filter has them in the same order.
    /// Most filters have none.
    bases: ArcSwapOption<Vec<Arc<BaseChain>>>,
    /// Held to replace `bases`, and to get a base for writing, so that it is not removed meanwhile.
    changing_bases: Mutex<()>,
    /// Held from a merge's check to its end, or two that each fit could together ruin the filter.
    pub(super) merging: Mutex<()>,
}

pub(super) struct BaseChain {
    pub(super) base: Base,
    hasher: Hasher,
    pub(super) table: LayerTable,
    /// A count of set bits, and the rate at that. Every add asks for the rate, which seldom changes.
    known_rate: Mutex<(u64, f64)>,
}

/// Either kind of chain.
pub(super) enum Chain<'a> {
    Own(&'a LayerTable),
    Base(Arc<BaseChain>),
}

impl Deref for Chain<'_> {
    type Target = LayerTable;

    fn deref(&self) -> &LayerTable {
        match self {
            Self::Own(table) => table,
            Self::Base(chain) => &chain.table,
        }
    }
}

impl BaseChain {
    fn modelled_rate(&self) -> f64 {
        let set_bits = live(&self.table.layers(), self.table.slots()).map(Layer::set_bits).sum();
        let mut known = self.known_rate.lock();
        if known.0 != set_bits {
            *known = (set_bits, self.table.modelled_rate());
        }
        known.1
    }

    fn is_empty(&self) -> bool {
        self.table.layers().is_empty()
    }

    /// Whether a clock that was ahead has cost it keys that are still inside its window.
    pub(super) fn has_lost_keys(&self) -> bool {
        self.table.has_dropped(self.table.oldest_needed_slot())
    }
}

impl Chains {
    pub(super) fn new(spec: Spec, resources: Resources) -> Self {
        Self {
            own: LayerTable::new(spec, resources),
            bases: ArcSwapOption::empty(),
            changing_bases: Mutex::new(()),
            merging: Mutex::new(()),
        }
    }

    #[inline]
    pub(super) fn with_bases<T>(&self, read: impl FnOnce(&[Arc<BaseChain>]) -> T) -> T {
        read(self.bases.load().as_deref().map_or(&[], Vec::as_slice))
    }

    /// For reading. `None` stands for the own chain.
    pub(super) fn find(&self, base: Option<&Base>) -> Option<Chain<'_>> {
        let Some(base) = base else { return Some(Chain::Own(&self.own)) };
        self.with_bases(|bases| bases.iter().find(|it| it.base == *base).cloned().map(Chain::Base))
    }

    pub(super) fn layer(&self, address: &LayerAddress) -> Option<Arc<Layer>> {
        self.find(address.base.as_ref())?.layer(address.id)
    }

    /// For writing. A base that is not there is added, without layers.
    pub(super) fn ensure(&self, base: Option<&Base>) -> Result<Chain<'_>, Error> {
        let Some(&base) = base else { return Ok(Chain::Own(&self.own)) };
        self.own.resources.check_suits(base.spec())?;
        if !self.own.spec.can_hold(base.spec()) {
            return Err(Error::NoSuchPlace);
        }
        let _changing = self.changing_bases.lock();
        if let Some(found) = self.find(Some(&base)) {
            return Ok(found);
        }
        let table = LayerTable::new(*base.spec(), self.own.resources.clone());
        let known_rate = Mutex::default();
        let chain = Arc::new(BaseChain { base, hasher: base.hasher(), table, known_rate });
        let order = |it: &BaseChain| (it.hasher.to_bytes(), it.base.to_bytes());
        let mut bases = self.with_bases(<[_]>::to_vec);
        bases.insert(bases.partition_point(|it| order(it) < order(&chain)), Arc::clone(&chain));
        self.bases.store(Some(Arc::new(bases)));
        Ok(Chain::Base(chain))
    }

    /// The own chain's first.
    pub(super) fn hashers(&self) -> Vec<Hasher> {
        let own = self.own.spec.hasher();
        let mut hashers = vec![own];
        self.with_bases(|bases| {
            let of_bases = bases.iter().filter(|it| !it.is_empty()).map(|it| it.hasher);
            hashers.extend(of_bases.filter(|hasher| *hasher != own));
        });
        hashers.dedup();
        hashers
    }

    /// Which keys a base has, besides those that are `known` to be present. An empty list means none.
    /// `hash` is called once for each hasher but the own chain's.
    #[inline]
    pub(super) fn find_in_bases<H: AsRef<[KeyHash]>, E>(
        &self,
        own_hashes: &[KeyHash],
        mut known: Vec<bool>,
        mut hash: impl FnMut(Hasher) -> Result<H, E>,
    ) -> Result<Vec<bool>, E> {
        self.with_bases(|bases| {
            for group in bases.chunk_by(|one, next| one.hasher == next.hasher) {
                if group.iter().all(|it| it.is_empty()) {
                    continue;
                }
                let hasher = group[0].hasher;
                let other_hashes = (hasher != self.own.spec.hasher()).then(|| hash(hasher));
                let other_hashes = other_hashes.transpose()?;
                let hashes = other_hashes.as_ref().map_or(own_hashes, H::as_ref);
                known.resize(hashes.len(), false);
                // Of a filter that had grown, the last layer is the largest, and settles most keys.
                for BaseChain { table, .. } in group.iter().rev().map(Arc::as_ref) {
                    let (layers, slots) = (table.layers(), table.slots());
                    layer::find_absent(
                        || live(&layers, slots),
                        hashes,
                        |_| true,
                        false,
                        &mut known,
                    );
                }
            }
            Ok(known)
        })
    }

    /// The memory that the bases' bits take.
    pub(super) fn base_bytes(&self) -> u64 {
        self.with_bases(|bases| bases.iter().map(|it| it.table.size_bytes()).sum())
    }

    /// Of all bases together, judged from their numbers of set bits.
    pub(super) fn modelled_base_rate(&self) -> f64 {
        self.with_bases(|bases| combined_rate(bases.iter().map(|it| it.modelled_rate())))
    }

    /// The live layers of every chain.
    pub(super) fn snapshot(&self) -> Snapshot {
        let mut entries = Vec::new();
        let mut layers = Vec::new();
        let mut take = |base: Option<Base>, table: &LayerTable| {
            let slots = table.slots();
            for layer in table.layers().iter().filter(|layer| slots.is_live(layer.id.slot)) {
                let address = LayerAddress { id: layer.id, base };
                entries.push(LayerEntry { address, geometry: layer.geometry });
                layers.push(Arc::clone(layer));
            }
        };
        take(None, &self.own);
        self.with_bases(|bases| bases.iter().for_each(|it| take(Some(it.base), &it.table)));
        Snapshot { header: Header::in_memory(self.own.current_spec(), entries), layers }
    }

    /// ORs the live layers of each chain of a compatible `source` into the same chain here, in one
    /// pass and whatever the result.
    pub(super) fn or_source(&self, source: &mut dyn Source) -> Result<(), Error> {
        let header = source.header();
        compatibility::check_own_chain(&self.own.spec, header)?;
        let mut destinations = Vec::new();
        for LayerEntry { address, .. } in &header.layers {
            let chain = self.ensure(address.base.as_ref())?;
            chain.ensure_layers_paged(address.id, Paging::OnWrite)?;
            // Its slot may have expired.
            destinations.push(chain.layer(address.id).map(|layer| (chain, layer)));
        }
        source.read(&mut |chunk| {
            if let Some((chain, layer)) = &destinations[chunk.layer] {
                chain.or_chunk(layer, &chunk);
            }
        })
    }

    /// Frees the slots that have left their windows, and the bases that this leaves empty.
    pub(super) fn expire(&self) {
        self.own.expire();
        // The clock may be ahead, so one stays until what it dropped has had its time by the steady
        // clock. Until then it is all that tells of those keys.
        let is_empty = |chain: &BaseChain| chain.is_empty() && !chain.table.has_dropped(0);
        let has_empty_base = self.with_bases(|bases| {
            bases.iter().for_each(|chain| chain.table.expire());
            bases.iter().any(|chain| is_empty(chain))
        });
        if has_empty_base {
            let _changing = self.changing_bases.lock();
            // Whoever is about to write to a base holds it too.
            let is_needed = |chain: &&Arc<_>| Arc::strong_count(chain) > 1 || !is_empty(chain);
            let kept: Vec<_> =
                self.with_bases(|all| all.iter().filter(is_needed).cloned().collect());
            self.bases.store((!kept.is_empty()).then(|| Arc::new(kept)));
        }
    }
}
