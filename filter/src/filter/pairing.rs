//! Finding the lines in which a filter differs from one elsewhere, at a cost that follows the
//! difference.
//!
//! 1. The *giver* sends a digest of each *branch*. Branches are numbered through all its layers.
//! 2. The *taker* answers with the digests of the *leaves* of those branches that differ.
//! 3. The giver sends a patch for each run of leaves that differ.

use std::ops::Range;

use super::chains::Chains;
use super::compatibility;
use super::merge_plan::{MergeRules, check_header};
use super::replication_view::ReplicationView;
use crate::chunk::{BRANCH_LINES, Chunk, LEAF_LINES, LEAVES_PER_BRANCH};
use crate::format::LayerEntry;
use crate::{Base, BaseOrigin, Error, Header, LayerAddress, Patch, Spec};

/// A branch that differs, as the taker has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leaves {
    /// The branch's number.
    pub branch: usize,
    /// One for each leaf. With none, the giver sends the whole branch.
    pub digests: Vec<u64>,
}

/// The layers of a giver, each with the layer of the taker that it is compared with.
#[derive(Clone, Debug)]
pub struct Pairing {
    giver: Header,
    /// For each layer of the giver. The taker need not have it.
    in_taker: Vec<Option<LayerAddress>>,
    /// For each, the number of the first branch after it.
    branch_ends: Vec<usize>,
}

impl Pairing {
    /// For the giver itself, and for a taker that is its copy.
    pub fn same(giver: Header) -> Self {
        Self::by_chain(giver, |base, _, _| Some(base))
    }

    /// Pairs each chain of `giver` with the one of `target` that is most likely to have its bits.
    pub(super) fn for_merge(target: &Chains, giver: Header, rules: MergeRules) -> Self {
        let bases: Vec<_> = target.snapshot().header.bases().collect();
        Self::by_chain(giver, |base, spec, layers| {
            let origin = origin_of(base, rules);
            let agrees = |ours: &Spec| compatibility::agrees(ours, spec, layers);
            let alike = || bases.iter().copied().filter(|ours| agrees(ours.spec()));
            let may_be_own = base.is_none() || origin == rules.target_uid.map(BaseOrigin::Filter);
            match alike().find(|ours| Some(ours.origin()) == origin) {
                Some(same_origin) => Some(Some(same_origin)),
                None if may_be_own && agrees(&target.own.spec) => Some(None),
                None => alike().next().map(Some),
            }
        })
    }

    /// Pairs each chain of `giver` with the one of `target` that it is to go into. That follows from
    /// where it came from and never from its bits, so it stays the same while they change.
    pub(super) fn for_following(
        target: &Chains,
        giver: Header,
        rules: MergeRules,
    ) -> Result<Self, Error> {
        let own_spec = &target.own.spec;
        check_header(own_spec, &giver, rules)?;
        let of_target = rules.target_uid.map(BaseOrigin::Filter);
        if !rules.stack {
            check_can_follow_unstacked(own_spec, &giver, of_target)?;
        }
        let pairing = Self::by_chain(giver, |base, spec, layers| {
            let origin = origin_of(base, rules).filter(|_| rules.stack || base.is_some());
            let is_own = origin == of_target && compatibility::agrees(own_spec, spec, layers);
            Some(origin.filter(|_| !is_own).map(|origin| Base::new(origin, *spec)))
        });
        let before = target.snapshot().header;
        before.check_takes(pairing.as_taken(before.spec).layers.iter())?;
        Ok(pairing)
    }

    /// `pair` is given each chain of the giver, and names the taker's, if there is one.
    fn by_chain(
        giver: Header,
        pair: impl Fn(Option<Base>, &Spec, &[LayerEntry]) -> Option<Option<Base>>,
    ) -> Self {
        let mut in_taker = Vec::new();
        for (base, positions) in giver.chains() {
            let layers = &giver.layers[positions];
            let paired = pair(base, base.as_ref().map_or(&giver.spec, Base::spec), layers);
            let address = |it: &LayerEntry| paired.map(|base| LayerAddress { base, ..it.address });
            in_taker.extend(layers.iter().map(address));
        }
        let branch_ends = giver.layers.iter().scan(0_usize, |end, entry| {
            *end = end.saturating_add((entry.geometry.lines() as usize).div_ceil(BRANCH_LINES));
            Some(*end)
        });
        Self { branch_ends: branch_ends.collect(), giver, in_taker }
    }

    /// The giver's spec and layers.
    pub fn giver(&self) -> &Header {
        &self.giver
    }

    /// The giver's layers, as those of a taker with `spec` that they are paired with.
    pub fn as_taken(&self, spec: Spec) -> Header {
        let paired = self.giver.layers.iter().zip(&self.in_taker);
        let layers =
            paired.filter_map(|(it, taken)| Some(LayerEntry { address: (*taken)?, ..*it }));
        Header::in_memory(spec, layers.collect())
    }

    /// The taker's layer for the giver's at this position.
    pub fn in_taker(&self, layer: usize) -> Option<LayerAddress> {
        *self.in_taker.get(layer)?
    }

    /// The position of the giver's layer that is paired with `address`.
    pub fn position(&self, address: &LayerAddress) -> Option<usize> {
        self.in_taker.iter().position(|paired| paired.as_ref() == Some(address))
    }

    /// How many branches the giver has.
    pub fn branch_count(&self) -> usize {
        self.branch_ends.last().copied().unwrap_or(0)
    }

    /// Step 1.
    pub fn digest_branches(&self, giver: ReplicationView<'_>, branches: Range<usize>) -> Vec<u64> {
        branches.flat_map(|branch| self.digests(giver, branch, BRANCH_LINES)).collect()
    }

    /// Step 2, for the digests of the branches from `first` on.
    pub fn digest_differing_leaves(
        &self,
        taker: ReplicationView<'_>,
        first: usize,
        givers: &[u64],
    ) -> Vec<Leaves> {
        let differing = (first..self.branch_count()).zip(givers).filter_map(|(branch, &theirs)| {
            let ours = self.digests(taker, branch, BRANCH_LINES).pop().unwrap_or(0);
            if ours == theirs {
                return None;
            }
            // A digest of zero means that no bit is set, so no leaf is worth comparing.
            let has_none_alike = ours == 0 || theirs == 0;
            let digests =
                if has_none_alike { Vec::new() } else { self.digests(taker, branch, LEAF_LINES) };
            Some(Leaves { branch, digests })
        });
        differing.collect()
    }

    /// Step 3. Each patch comes with the position of its layer.
    pub fn patch_differing_leaves(
        &self,
        giver: ReplicationView<'_>,
        takers: &Leaves,
    ) -> Vec<(usize, Patch)> {
        let Some((layer, address, first)) = self.find(takers.branch) else { return Vec::new() };
        let mut differing: Vec<_> = (0..LEAVES_PER_BRANCH).collect();
        if !takers.digests.is_empty() {
            let ours = self.digests(giver, takers.branch, LEAF_LINES);
            differing.retain(|&leaf| ours.get(leaf) != takers.digests.get(leaf));
        }
        let runs = differing.chunk_by(|before, after| before + 1 == *after);
        let patches = runs.filter_map(|run| {
            let first_line = first + run[0] * LEAF_LINES;
            let bytes = giver.read_lines(&address, first_line..first_line + run.len() * LEAF_LINES);
            let chunk = Chunk { layer, first_line, bytes: &bytes };
            (!bytes.is_empty()).then(|| (layer, Patch::of_chunk(&chunk)))
        });
        patches.collect()
    }

    /// Of each run of `run_lines` in a branch. None if it has no counterpart.
    fn digests(&self, filter: ReplicationView<'_>, branch: usize, run_lines: usize) -> Vec<u64> {
        let Some((_, address, first)) = self.find(branch) else { return Vec::new() };
        filter.line_digests(&address, first, run_lines, BRANCH_LINES / run_lines)
    }

    /// The position of a branch's layer, that layer in the taker, and the branch's first line.
    fn find(&self, branch: usize) -> Option<(usize, LayerAddress, usize)> {
        let layer = self.branch_ends.partition_point(|&end| end <= branch);
        let first_branch = layer.checked_sub(1).map_or(0, |before| self.branch_ends[before]);
        Some((layer, self.in_taker(layer)?, (branch - first_branch).checked_mul(BRANCH_LINES)?))
    }
}

/// Such a source's own chain goes into the target's, and no chain of the target can take two.
fn check_can_follow_unstacked(
    ours: &Spec,
    source: &Header,
    of_target: Option<BaseOrigin>,
) -> Result<(), Error> {
    if source.bases().any(|base| Some(base.origin()) == of_target) {
        return Err(Error::MustStack("the source has the target as a base".into()));
    }
    compatibility::check_own_chain(ours, source).map_err(|error| match error {
        Error::Incompatible { what, ours, theirs, .. } => Error::MustStack(format!(
            "the source differs in {what}: the target has {ours}, the source {theirs}"
        )),
        error => error,
    })
}

/// Of a chain of a merge's source. `None` stands for its own.
fn origin_of(base: Option<Base>, rules: MergeRules) -> Option<BaseOrigin> {
    base.map(|base| base.origin()).or(rules.source_uid.map(BaseOrigin::Filter))
}
