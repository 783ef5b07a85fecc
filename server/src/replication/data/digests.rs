//! Finding the lines in which two copies of a filter differ, at a cost that follows the difference.
//!
//! 1. The giver sends a digest of each *branch*.
//! 2. The taker answers with the digests of the *leaves* of those branches that differ.
//! 3. The giver sends the lines of the leaves that differ.

use std::ops::Range;
use std::sync::Arc;

use bloomsmith_filter::{BRANCH_LINES, LEAF_LINES, LEAVES_PER_BRANCH, LayerAddress};
use bloomsmith_proto::replica as wire;

use crate::catalog::Uid;
use crate::replication::protocol::{decode_layer, encode_place};
use crate::store::{FilterEntry, Store};

/// 8 MiB of bits, which bounds the lines in one request.
const BRANCHES_PER_STEP: usize = 128;

/// Consecutive branches of one layer.
pub(super) struct BranchRange {
    pub(super) entry: Arc<FilterEntry>,
    layer: LayerAddress,
    branches: Range<usize>,
}

/// A line of a filter that is here.
pub(super) struct LinePosition {
    pub(super) entry: Arc<FilterEntry>,
    pub(super) layer: LayerAddress,
    pub(super) line: usize,
}

impl LinePosition {
    /// None if the filter is gone.
    pub(super) fn find(store: &Store, place: Option<&wire::Place>) -> Option<Self> {
        let place = place?;
        Some(Self {
            entry: store.filters.by_uid(Uid::from_slice(&place.uid).ok()?)?,
            layer: decode_layer(place)?,
            line: place.line.try_into().ok()?,
        })
    }

    fn digests(&self, first: usize, run_lines: usize, count: usize) -> Vec<u64> {
        self.entry.filter.replication().line_digests(&self.layer, first, run_lines, count)
    }

    fn place_at(&self, line: usize) -> Option<wire::Place> {
        Some(encode_place(self.entry.uid, &self.layer, line))
    }
}

/// Every written branch of `entries`, in groups that each make one request.
pub(super) fn plan_steps(entries: &[Arc<FilterEntry>]) -> Vec<Vec<BranchRange>> {
    let mut steps: Vec<Vec<BranchRange>> = Vec::new();
    let mut free_in_last_step = 0;
    for range in entries.iter().flat_map(branch_ranges) {
        let branches = range.branches.len();
        match steps.last_mut() {
            Some(step) if branches <= free_in_last_step => step.push(range),
            _ => {
                steps.push(vec![range]);
                free_in_last_step = BRANCHES_PER_STEP;
            }
        }
        free_in_last_step -= branches;
    }
    steps
}

fn branch_ranges(entry: &Arc<FilterEntry>) -> Vec<BranchRange> {
    let mut ranges = Vec::new();
    for (layer, lines) in entry.filter.replication().written_layers() {
        let end = lines.div_ceil(BRANCH_LINES);
        for first in (0..end).step_by(BRANCHES_PER_STEP) {
            let branches = first..end.min(first + BRANCHES_PER_STEP);
            ranges.push(BranchRange { entry: Arc::clone(entry), layer, branches });
        }
    }
    ranges
}

/// Step 1. Blocks.
pub(super) fn digest_branches(
    BranchRange { entry, layer, branches }: BranchRange,
) -> wire::Digests {
    let start = LinePosition { entry, layer, line: branches.start * BRANCH_LINES };
    let digests = start.digests(start.line, BRANCH_LINES, branches.len());
    wire::Digests { place: start.place_at(start.line), digests }
}

/// Step 2. Blocks.
pub(super) fn digest_differing_leaves(
    store: &Store,
    branches: &[wire::Digests],
) -> Vec<wire::Digests> {
    let mut leaves = Vec::new();
    for givers in branches {
        let Some(start) = LinePosition::find(store, givers.place.as_ref()) else { continue };
        // If that fails, the merge's lines differ and are sent.
        let _ = store.bits.finish_merges(&start.entry);
        let own = start.digests(start.line, BRANCH_LINES, givers.digests.len());
        for line in differing_runs(start.line, BRANCH_LINES, &givers.digests, &own) {
            let digests = start.digests(line, LEAF_LINES, LEAVES_PER_BRANCH);
            leaves.push(wire::Digests { place: start.place_at(line), digests });
        }
    }
    leaves
}

/// Step 3. Blocks.
pub(super) fn read_differing_lines(store: &Store, leaves: &[wire::Digests]) -> Vec<wire::Lines> {
    let mut all = Vec::new();
    for takers in leaves {
        let Some(start) = LinePosition::find(store, takers.place.as_ref()) else { continue };
        let own = start.digests(start.line, LEAF_LINES, LEAVES_PER_BRANCH);
        let firsts = differing_runs(start.line, LEAF_LINES, &own, &takers.digests);
        for adjacent in firsts.chunk_by(|before, after| before + LEAF_LINES == *after) {
            let lines = adjacent[0]..adjacent[0] + adjacent.len() * LEAF_LINES;
            let place = start.place_at(lines.start);
            let words = start.entry.filter.replication().read_lines(&start.layer, lines);
            all.push(wire::Lines { place, words: words.into() });
        }
    }
    all
}

/// The first line of each run that differs. A digest of 0 means no bit, so nothing to give.
fn differing_runs(first: usize, run_lines: usize, givers: &[u64], takers: &[u64]) -> Vec<usize> {
    let pairs = givers.iter().zip(takers).enumerate();
    let differing = pairs.filter(|(_, (giver, taker))| **giver != 0 && giver != taker);
    differing.map(|(number, _)| first.saturating_add(number * run_lines)).collect()
}
