//! The bits of a copy, and for how long they may answer.
//!
//! Each part of a sharded filter is fresh or stale by itself. That is safe since a filter's parts
//! have all left its name before another filter takes a key under it.

use std::cell::Cell;
use std::iter;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bloomsmith_filter::{Filter, Key, KeyHash, MAX_PARTS, Mirror};

use crate::{Error, uptime};

pub(super) struct State {
    pub max_staleness: Duration,
    /// All of a filter that is not sharded. Its uid is the one that other parts must have.
    first: PartState,
    /// As many as any filter can have, once the name has meant a sharded one.
    others: OnceLock<Box<[PartState]>>,
}

#[derive(Default)]
pub(super) struct PartState {
    bits: ArcSwapOption<Bits>,
    /// What the bits take once their latest layout is allocated.
    needed_bytes: AtomicU64,
    problem: ArcSwapOption<Error>,
}

/// Those of one part of one uid.
pub(super) struct Bits {
    pub uid: Option<u128>,
    part_count: u16,
    pub mirror: Mirror,
    /// The [`uptime`] of the latest mark, and `max_staleness` more. 0 before the first.
    fresh_until: AtomicU64,
}

impl Bits {
    pub fn new(uid: Option<u128>, part_count: u16, mirror: Mirror) -> Self {
        Self { uid, part_count, mirror, fresh_until: AtomicU64::new(0) }
    }

    /// `None` unless they are fresh.
    #[inline]
    fn fresh_filter(&self) -> Option<&Filter> {
        // Before the bits are read, so that they have all that came before the mark.
        let fresh_until = self.fresh_until.load(Acquire);
        (uptime::now() < fresh_until).then(|| self.mirror.filter())
    }

    /// Appends the hashes that decide the keys' parts.
    fn hash_into(&self, keys: &[Key<'_>], hashes: &mut Vec<KeyHash>) -> Option<()> {
        self.mirror.filter().spec().hash_into(keys, hashes).ok()
    }
}

impl State {
    pub fn new(max_staleness: Duration) -> Self {
        Self { max_staleness, first: PartState::default(), others: OnceLock::new() }
    }

    /// `None` unless the key's part is fresh.
    #[inline]
    pub fn contains(&self, key: Key<'_>) -> Option<bool> {
        let first = self.first.bits.load();
        let first = first.as_ref()?;
        match first.part_count {
            1 => first.fresh_filter()?.contains(key).ok(),
            _ => self.contains_in_parts(first, key),
        }
    }

    /// `None` unless the parts of all keys are fresh.
    pub fn contains_all<'a>(&self, keys: impl Iterator<Item = Key<'a>>) -> Option<Vec<bool>> {
        let first = self.first.bits.load();
        let first = first.as_ref()?;
        match first.part_count {
            1 => first.fresh_filter()?.contains_all(keys).ok(),
            _ => self.contains_all_in_parts(first, &keys.collect::<Vec<_>>()),
        }
    }

    fn contains_in_parts(&self, first: &Bits, key: Key<'_>) -> Option<bool> {
        thread_local!(static HASHES: Cell<Vec<KeyHash>> = const { Cell::new(Vec::new()) });
        let mut hashes = HASHES.try_with(Cell::take).unwrap_or_default();
        first.hash_into(&[key], &mut hashes)?;
        let index = hashes.pop()?.part(first.part_count);
        let _ = HASHES.try_with(|buffer| buffer.set(hashes));
        self.read_part(first, index, |bits| bits.fresh_filter()?.contains(key).ok())
    }

    fn contains_all_in_parts(&self, first: &Bits, keys: &[Key<'_>]) -> Option<Vec<bool>> {
        let mut hashes = Vec::with_capacity(keys.len());
        first.hash_into(keys, &mut hashes)?;
        let mut positions_by_part = vec![Vec::new(); first.part_count.into()];
        for (position, hash) in hashes.into_iter().enumerate() {
            positions_by_part[usize::from(hash.part(first.part_count))].push(position);
        }
        let mut answers = vec![false; keys.len()];
        for (index, positions) in (0..).zip(positions_by_part).filter(|(_, it)| !it.is_empty()) {
            let own_keys = positions.iter().map(|&position| keys[position]);
            let ask = |bits: &Bits| bits.fresh_filter()?.contains_all(own_keys).ok();
            let found = self.read_part(first, index, ask)?;
            for (position, answer) in positions.into_iter().zip(found) {
                answers[position] = answer;
            }
        }
        Some(answers)
    }

    /// `None` if the part is of another filter than `first`, as halfway through a clear or a swap.
    fn read_part<T>(
        &self,
        first: &Bits,
        index: u16,
        read: impl FnOnce(&Bits) -> Option<T>,
    ) -> Option<T> {
        let bits = self.parts().nth(index.into())?.bits.load();
        read(bits.as_ref().filter(|bits| bits.uid == first.uid)?)
    }

    /// That of the oldest part.
    pub fn age(&self) -> Option<Duration> {
        let first = self.first.bits()?;
        let fresh_until = (0..first.part_count).try_fold(u64::MAX, |earliest, index| {
            self.read_part(&first, index, |bits| Some(earliest.min(bits.fresh_until.load(Acquire))))
        })?;
        let marked_at = fresh_until.checked_sub(self.max_staleness.as_nanos() as u64)?;
        Some(Duration::from_nanos(uptime::now().saturating_sub(marked_at)))
    }

    pub fn size_bytes(&self) -> u64 {
        self.parts().filter_map(PartState::bits).map(|bits| bits.mirror.filter().size_bytes()).sum()
    }

    /// What all parts but this one take, or are about to.
    pub fn needed_bytes_beside(&self, index: u16) -> u128 {
        let others = (0..).zip(self.parts()).filter(|(other, _)| *other != index);
        others.map(|(_, part)| u128::from(part.needed_bytes.load(Relaxed))).sum()
    }

    /// That of the first part which has one.
    pub fn problem(&self) -> Option<Error> {
        self.parts().find_map(|part| part.problem.load().as_deref().cloned())
    }

    /// For updaters, since it may wait for an allocation. `index` must be below [`MAX_PARTS`].
    pub fn part(&self, index: u16) -> &PartState {
        let Some(other) = usize::from(index).checked_sub(1) else { return &self.first };
        &self.others.get_or_init(|| (1..MAX_PARTS).map(|_| PartState::default()).collect())[other]
    }

    fn parts(&self) -> impl Iterator<Item = &PartState> {
        iter::once(&self.first).chain(self.others.get().into_iter().flatten())
    }

    pub fn drop_bits(&self) {
        self.parts().for_each(|part| part.set_bits(None, 0));
        // The next filter may not have these parts, whose marks would end their problems.
        self.parts().skip(1).for_each(|part| part.problem.store(None));
    }

    /// `bits`, of the part `index`, have every key that was acknowledged before this [`uptime`].
    pub fn note_mark(&self, index: u16, bits: &Bits, asked_at: u64) {
        let fresh_until = asked_at.saturating_add(self.max_staleness.as_nanos() as u64);
        bits.fresh_until.fetch_max(fresh_until, Release);
        let problem = &self.part(index).problem;
        if problem.load().is_some() {
            problem.store(None);
        }
    }
}

impl PartState {
    pub fn bits(&self) -> Option<Arc<Bits>> {
        self.bits.load_full()
    }

    pub fn set_bits(&self, bits: Option<Arc<Bits>>, needed_bytes: u64) {
        self.bits.store(bits);
        self.needed_bytes.store(needed_bytes, Relaxed);
    }

    pub fn note_problem(&self, problem: Error) {
        self.problem.store(Some(Arc::new(problem.with_uncertainty(false))));
    }
}

#[cfg(test)]
mod tests {
    use bloomsmith_filter::Pairing;
    use bloomsmith_proto::convert;

    use super::*;
    use crate::{KeyType, Spec};

    const HOUR: Duration = Duration::from_secs(3600);

    /// Gives one of two parts fresh bits with no key.
    fn mark_empty_part(state: &State, index: u16, uid: u128) {
        let spec = convert::spec(Spec::capacity(10).key_type(KeyType::Int64).into()).unwrap();
        let header = Filter::new(spec).unwrap().patches().layout();
        let mirror = Mirror::new(&header).unwrap();
        mirror.take_layout(&Pairing::same(header)).unwrap();
        let bits = Arc::new(Bits::new(Some(uid), 2, mirror));
        state.part(index).set_bits(Some(Arc::clone(&bits)), 0);
        state.note_mark(index, &bits, uptime::now());
    }

    #[test]
    fn a_part_of_another_uid_than_the_first_gives_no_answer() {
        let state = State::new(HOUR);
        let keys = || (0..100).map(Key::Int);
        let answered = || keys().filter_map(|key| state.contains(key)).count();
        mark_empty_part(&state, 1, 7);
        assert_eq!(answered(), 0);

        mark_empty_part(&state, 0, 8);
        assert!((1..100).contains(&answered()));
        assert_eq!((state.contains_all(keys()), state.age()), (None, None));

        mark_empty_part(&state, 1, 8);
        assert_eq!(answered(), 100);
        assert_eq!(state.contains_all(keys()), Some(vec![false; 100]));
        assert!(state.age().is_some());
    }
}
