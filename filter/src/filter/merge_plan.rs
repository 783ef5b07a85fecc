//! Deciding which chain of the target each chain of a merge's source goes into.
//!
//! The first rule that applies decides:
//!
//! 1. Nowhere, if some chain has all of its bits.
//! 2. The chain that came from the same filter. So a filter never stacks itself, even by way of
//!    another, and cycles of merges add no base.
//! 3. A base of which it is a later state, if both came from files, or if it has most of its bits
//!    in that base. So a source is recognized after a restore, which gives it a new uid.
//! 4. For the source's own chain, the target's own: if the merge may stack, only where that keeps
//!    the rate.
//! 5. A new base.

use std::io::Write;

use super::chains::Chains;
use super::comparison::{self, Comparison};
use super::compatibility;
use super::load::is_too_full;
use super::union::line_of;
use crate::chunk::{Chunk, LEAF_LINES};
use crate::format::{LayerEntry, SparseEncoder};
use crate::layer::Layer;
use crate::source::{Snapshot, Source, write_native};
use crate::{Base, BaseOrigin, Error, Header, IfStacked, LayerAddress, Patch, Spec, combined_rate};

/// What a merge may do, and what is known of its two filters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MergeRules {
    /// The source's own chain may become a base. Its bases stay bases either way.
    pub stack: bool,
    /// Without it, the source is recognized in a later merge only by its bits.
    pub source_uid: Option<u128>,
    /// With it, the target recognizes itself among the source's bases.
    pub target_uid: Option<u128>,
}

/// A source with each of its chains named as the chain of the target that it goes into.
pub struct MergePlan<'a> {
    source: Box<dyn Source + 'a>,
    header: Header,
    /// For each layer of the source, its position in `header`.
    positions: Vec<Option<usize>>,
}

impl<'a> MergePlan<'a> {
    pub(super) fn new(
        target: &Chains,
        mut source: Box<dyn Source + 'a>,
        rules: MergeRules,
    ) -> Result<Self, Error> {
        check_header(&target.own.spec, source.header(), rules)?;
        let routes = Routes::decide(target, &mut *source, rules)?;
        if !rules.stack && routes.needs_stack {
            let refusal = compatibility::check_own_chain(&target.own.spec, source.header());
            if let Err(Error::Incompatible { what, ours, theirs, .. }) = refusal {
                let if_stacked = routes.check_limits().is_ok().then(|| routes.outcome());
                return Err(Error::Incompatible { what, ours, theirs, if_stacked });
            }
        }
        routes.check_limits()?;
        let mut entries = Vec::new();
        let mut positions = Vec::new();
        for entry in routes.entries {
            positions.push(entry.map(|_| entries.len()));
            entries.extend(entry);
        }
        Ok(Self {
            source,
            header: Header::in_memory(routes.target.header.spec, entries),
            positions,
        })
    }

    /// Writes it as a native file, for [`prepare_planned_merge`](crate::Filter::prepare_planned_merge).
    pub fn write_to(mut self, out: impl Write) -> Result<(), Error> {
        write_native(&mut self, out)
    }

    /// Writes it as a sparse file, without the leaves of which `target` has every bit.
    pub(super) fn write_lacking(
        mut self,
        target: &Chains,
        mut out: impl Write,
    ) -> Result<(), Error> {
        let layers: Vec<_> =
            self.header.layers.iter().map(|it| target.layer(&it.address)).collect();
        let mut encoder = SparseEncoder::new(&self.header);
        // The visitor cannot fail, so the first error is kept here and later chunks are skipped.
        let mut written = Ok(());
        self.read(&mut |chunk| {
            if written.is_ok() {
                let pushed =
                    push_lacking_leaves(layers[chunk.layer].as_deref(), &chunk, &mut encoder);
                written = pushed.and_then(|()| Ok(out.write_all(&encoder.take())?));
            }
        })?;
        written?;
        out.write_all(&encoder.finish())?;
        Ok(out.flush()?)
    }

    /// The layers that it brings.
    pub fn header(&self) -> &Header {
        &self.header
    }
}

impl Source for MergePlan<'_> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn read(&mut self, visit: &mut dyn FnMut(Chunk<'_>)) -> Result<(), Error> {
        self.source.read(&mut |chunk| {
            if let Some(layer) = self.positions[chunk.layer] {
                visit(Chunk { layer, ..chunk });
            }
        })
    }
}

fn push_lacking_leaves(
    layer: Option<&Layer>,
    chunk: &Chunk<'_>,
    encoder: &mut SparseEncoder,
) -> Result<(), Error> {
    let lacks_some = |line: usize| {
        let words = chunk.line(line).into_iter().zip(line_of(layer, line));
        words.fold(0, |lacking, (theirs, ours)| lacking | theirs & !ours) != 0
    };
    let end = chunk.range().end;
    let leaves = chunk.range().step_by(LEAF_LINES).map(|first| first..end.min(first + LEAF_LINES));
    let leaves: Vec<_> = leaves.filter(|leaf| leaf.clone().any(lacks_some)).collect();
    for run in leaves.chunk_by(|before, after| before.end == after.start) {
        let lines = run[0].start..run[run.len() - 1].end;
        encoder.push(chunk.layer, &Patch::of_chunk(&chunk.part(lines)))?;
    }
    Ok(())
}

/// Refuses a source that no plan could merge, from its header alone.
pub(super) fn check_header(ours: &Spec, source: &Header, rules: MergeRules) -> Result<(), Error> {
    let stackable = compatibility::check_stackable(ours, source);
    if stackable.is_err() && !rules.stack && source.bases().next().is_none() {
        compatibility::check_own_chain(ours, source)?;
    }
    stackable
}

/// False if the plan could only be to OR one own chain into the other.
pub(super) fn is_needed(target: &Chains, source: &Header, rules: MergeRules) -> bool {
    rules.stack
        || source.bases().next().is_some()
        || target.with_bases(|bases| !bases.is_empty())
        || compatibility::check_own_chain(&target.own.spec, source).is_err()
}

/// For a planned merge that is too full: what stacking its own chain would come to, if that is less.
pub(super) fn if_stacked(target: &Chains, planned: &mut dyn Source) -> Option<IfStacked> {
    let rules = MergeRules { stack: true, ..MergeRules::default() };
    let routes = Routes::decide(target, planned, rules).ok()?;
    (routes.stacks_own_chain && routes.check_limits().is_ok()).then(|| routes.outcome())
}

/// Where the source's layers go.
struct Routes {
    target: Snapshot,
    /// For each layer of the source, what it is in the target.
    entries: Vec<Option<LayerEntry>>,
    /// About what the target's rate would be.
    rate: f64,
    stacks_own_chain: bool,
    /// Only a merge that may stack can take the source's own chain.
    needs_stack: bool,
}

impl Routes {
    fn decide(target: &Chains, source: &mut dyn Source, rules: MergeRules) -> Result<Self, Error> {
        let snapshot = target.snapshot();
        let mut chains = comparison::compare(&snapshot, &target.own.resources, source)?;
        // The own chain last, since its route depends on the rate that the others leave.
        chains.sort_by_key(|chain| chain.base.is_none());
        let header = source.header();
        let mut router = Router::new(&snapshot, header, rules);
        let mut entries = vec![None; header.layers.len()];
        let mut stacks_own_chain = false;
        for chain in &chains {
            let Some(route) = router.route(chain) else { continue };
            stacks_own_chain |= chain.base.is_none() && route.is_new;
            for at in chain.positions.clone() {
                let LayerEntry { address, geometry } = header.layers[at];
                let address = LayerAddress { base: route.base, ..address };
                entries[at] = Some(LayerEntry { address, geometry });
            }
        }
        // One of the target's spec that has only grown by another rule is stacked unasked.
        let ours = Spec { growth: header.spec.growth, ..snapshot.header.spec };
        let is_alike = compatibility::check_own_chain(&ours, header).is_ok();
        // Even with no keys, so that whether a merge is refused does not depend on them.
        let is_bare = header.bases().next().is_none() && chains.iter().all(Comparison::is_empty);
        let needs_stack = (stacks_own_chain || is_bare) && !is_alike;
        let rate = router.rate();
        Ok(Self { target: snapshot, entries, rate, stacks_own_chain, needs_stack })
    }

    fn outcome(&self) -> IfStacked {
        IfStacked { rate: self.rate, is_too_full: is_too_full(&self.target.header.spec, self.rate) }
    }

    fn check_limits(&self) -> Result<(), Error> {
        self.target.header.check_takes(self.entries.iter().flatten())
    }
}

#[derive(Clone, Copy)]
struct Route {
    /// `None` for the own chain.
    base: Option<Base>,
    is_new: bool,
}

/// Applies the rules to one chain after another.
struct Router {
    spec: Spec,
    rules: MergeRules,
    /// Of all chains of the source. Each one's base is kept for it.
    source_uids: Vec<u128>,
    /// The chains that the target will have. The own one is first.
    chains: Vec<RoutedChain>,
}

struct RoutedChain {
    base: Option<Base>,
    rate: f64,
    /// A chain of the source goes into it, and a file has each chain only once.
    is_taken: bool,
}

impl Router {
    fn new(target: &Snapshot, source: &Header, rules: MergeRules) -> Self {
        let mut chains = vec![RoutedChain { base: None, rate: 0.0, is_taken: false }];
        for (base, layers) in target.chains() {
            let rate = combined_rate(layers.iter().map(|layer| layer.measured_rate()));
            match base {
                None => chains[0].rate = rate,
                Some(_) => chains.push(RoutedChain { base, rate, is_taken: false }),
            }
        }
        let base_uids = source.bases().filter_map(|base| uid_of(&base));
        let source_uids = base_uids.chain(rules.source_uid).collect();
        Self { spec: target.header.spec, rules, source_uids, chains }
    }

    fn rate(&self) -> f64 {
        combined_rate(self.chains.iter().map(|chain| chain.rate))
    }

    /// `None` if the chain adds nothing.
    fn route(&mut self, chain: &Comparison<'_>) -> Option<Route> {
        if chain.is_empty() || chain.matches.iter().any(|it| it.has_all) {
            return None;
        }
        let uid = match chain.base {
            Some(base) => uid_of(&base),
            None => self.rules.source_uid,
        };
        let free = || chain.matches.iter().filter(|it| !self.is_taken(it.base));
        let same_filter = free().find(|it| {
            uid.is_some() && it.base.as_ref().map_or(self.rules.target_uid, uid_of) == uid
        });
        let earlier_state = same_filter.or_else(|| {
            free().find(|it| {
                let Some(base) = &it.base else { return false };
                let is_spare = uid_of(base).is_none_or(|uid| !self.source_uids.contains(&uid));
                let are_files = uid.is_none() && uid_of(base).is_none();
                is_spare && it.has_no_more && (are_files || chain.is_mostly_in(it))
            })
        });
        if let Some(found) = earlier_state {
            return Some(self.take(found.base, chain.rate()));
        }
        if let Some(rate) = chain.rate_with_own()
            && !self.is_taken(None)
            && (!self.rules.stack || self.or_keeps_rate(rate, chain.rate()))
        {
            return Some(self.take(None, rate));
        }
        let from_filter = uid.filter(|_| uid != self.rules.target_uid).map(BaseOrigin::Filter);
        let origins = from_filter.into_iter().chain([BaseOrigin::File(chain.content())]);
        let mut bases = origins.map(|origin| Some(Base::new(origin, chain.spec)));
        // If both are taken, the second is by a chain with these very words.
        let base = bases.find(|base| !self.is_taken(*base))?;
        Some(self.take(base, chain.rate()))
    }

    /// Whether an OR that leaves the own chain at `union_rate` does as well as a base would, or
    /// well enough.
    fn or_keeps_rate(&self, union_rate: f64, source_rate: f64) -> bool {
        let bases = self.chains[1..].iter().map(|chain| chain.rate);
        let total = combined_rate(bases.chain([union_rate]));
        let is_as_asked = self.spec.fp_rate().is_some_and(|asked| union_rate <= asked);
        union_rate <= combined_rate([self.chains[0].rate, source_rate].into_iter())
            || (is_as_asked && !is_too_full(&self.spec, total))
    }

    fn is_taken(&self, base: Option<Base>) -> bool {
        self.chains.iter().any(|chain| chain.is_taken && chain.base == base)
    }

    fn take(&mut self, base: Option<Base>, rate: f64) -> Route {
        let existing = self.chains.iter_mut().find(|chain| chain.base == base);
        let is_new = existing.is_none();
        match existing {
            Some(chain) => {
                *chain = RoutedChain { base, rate: rate.max(chain.rate), is_taken: true }
            }
            None => self.chains.push(RoutedChain { base, rate, is_taken: true }),
        }
        Route { base, is_new }
    }
}

fn uid_of(base: &Base) -> Option<u128> {
    match base.origin() {
        BaseOrigin::Filter(uid) => Some(uid),
        BaseOrigin::File(_) => None,
    }
}
