//! The bits of a copy, and for how long they may answer.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bloomsmith_filter::{Filter, Mirror};

use crate::{Error, uptime};

pub(super) struct State {
    pub max_staleness: Duration,
    bits: ArcSwapOption<Bits>,
    problem: ArcSwapOption<Error>,
}

/// Those of one uid.
pub(super) struct Bits {
    pub uid: Option<u128>,
    pub mirror: Mirror,
    /// The [`uptime`] of the latest mark, and `max_staleness` more. 0 before the first.
    fresh_until: AtomicU64,
}

impl Bits {
    pub fn new(uid: Option<u128>, mirror: Mirror) -> Self {
        Self { uid, mirror, fresh_until: AtomicU64::new(0) }
    }
}

impl State {
    pub fn new(max_staleness: Duration) -> Self {
        Self { max_staleness, bits: ArcSwapOption::empty(), problem: ArcSwapOption::empty() }
    }

    /// `None` unless the bits are fresh.
    #[inline]
    pub fn read<T>(&self, read: impl FnOnce(&Filter) -> Option<T>) -> Option<T> {
        let bits = self.bits.load();
        let bits = bits.as_ref()?;
        // Before the bits are read, so that they have all that came before the mark.
        let fresh_until = bits.fresh_until.load(Acquire);
        if uptime::now() < fresh_until { read(bits.mirror.filter()) } else { None }
    }

    pub fn age(&self) -> Option<Duration> {
        let fresh_until = self.bits.load().as_ref()?.fresh_until.load(Acquire);
        let marked_at = fresh_until.checked_sub(self.max_staleness.as_nanos() as u64)?;
        Some(Duration::from_nanos(uptime::now().saturating_sub(marked_at)))
    }

    pub fn size_bytes(&self) -> u64 {
        self.bits.load().as_ref().map_or(0, |bits| bits.mirror.filter().size_bytes())
    }

    pub fn problem(&self) -> Option<Error> {
        self.problem.load().as_deref().cloned()
    }

    pub fn bits(&self) -> Option<Arc<Bits>> {
        self.bits.load_full()
    }

    pub fn set_bits(&self, bits: Option<Arc<Bits>>) {
        self.bits.store(bits);
    }

    /// `bits` have every key that was acknowledged before this [`uptime`].
    pub fn note_mark(&self, bits: &Bits, asked_at: u64) {
        let fresh_until = asked_at.saturating_add(self.max_staleness.as_nanos() as u64);
        bits.fresh_until.fetch_max(fresh_until, Release);
        if self.problem.load().is_some() {
            self.problem.store(None);
        }
    }

    pub fn note_problem(&self, problem: Error) {
        self.problem.store(Some(Arc::new(problem)));
    }
}
