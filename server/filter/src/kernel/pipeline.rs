//! A delay between prefetching a line and using it.

use super::cpu::{Line, Pattern, prefetch};

/// Enough misses in flight to hide main memory's latency.
const DEPTH: usize = 32;

/// Where one probe of one key lands.
#[derive(Clone, Copy, Default)]
pub(super) struct Spot {
    pub(super) line: usize,
    pub(super) pattern: Pattern,
    pub(super) key: u16,
}

impl Spot {
    #[inline(always)]
    pub(super) fn key(self) -> usize {
        self.key.into()
    }
}

/// Visits spots in the order in which they were pushed.
pub(super) struct Pipeline<'a> {
    lines: &'a [Line],
    ring: [Spot; DEPTH],
    pushed: usize,
}

impl<'a> Pipeline<'a> {
    #[inline(always)]
    pub(super) fn new(lines: &'a [Line]) -> Self {
        Self { lines, ring: [Spot::default(); DEPTH], pushed: 0 }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, spot: Spot, visit: &mut impl FnMut(Spot)) {
        prefetch(self.lines, spot.line);
        let due = std::mem::replace(&mut self.ring[self.pushed % DEPTH], spot);
        if self.pushed >= DEPTH {
            visit(due);
        }
        self.pushed += 1;
    }

    #[inline(always)]
    pub(super) fn drain(&mut self, visit: &mut impl FnMut(Spot)) {
        for at in self.pushed.saturating_sub(DEPTH)..self.pushed {
            visit(self.ring[at % DEPTH]);
        }
        self.pushed = 0;
    }

    #[inline(always)]
    pub(super) fn run(&mut self, spots: impl Iterator<Item = Spot>, mut visit: impl FnMut(Spot)) {
        for spot in spots {
            self.push(spot, &mut visit);
        }
        self.drain(&mut visit);
    }
}
