//! Setting keys' bits, under the locks of their stripes.

use parking_lot::{Mutex, MutexGuard};

use super::cpu::{Cpu, Line};
use super::pipeline::for_each_key;
use super::probe::{self, Probe};
use super::selection;
use crate::KeyHash;
use crate::geometry::STRIPES;

/// One is held to write to a stripe.
pub(super) enum StripeLocks {
    One(Mutex<()>),
    Many(Box<[PaddedLock]>),
}

impl StripeLocks {
    pub(super) fn new(stripes: usize) -> Self {
        match stripes {
            1 => Self::One(Mutex::default()),
            _ => Self::Many((0..stripes).map(|_| PaddedLock::default()).collect()),
        }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Many(locks) => locks.len(),
        }
    }

    fn try_lock_all(&self) -> Option<[Option<MutexGuard<'_, ()>>; STRIPES]> {
        let mut guards = [const { None }; STRIPES];
        match self {
            Self::One(lock) => guards[0] = Some(lock.try_lock()?),
            Self::Many(locks) => {
                for (guard, lock) in guards.iter_mut().zip(locks) {
                    *guard = Some(lock.0.try_lock()?);
                }
            }
        }
        Some(guards)
    }

    #[inline(always)]
    pub(super) fn lock(&self, stripe: usize) -> MutexGuard<'_, ()> {
        match self {
            Self::One(lock) => lock.lock(),
            Self::Many(locks) => locks[stripe].0.lock(),
        }
    }

    /// In ascending order. No other writer waits while it holds a lock, so this cannot deadlock.
    pub(super) fn lock_all(&self) -> [Option<MutexGuard<'_, ()>>; STRIPES] {
        std::array::from_fn(|stripe| (stripe < self.len()).then(|| self.lock(stripe)))
    }
}

/// It has a cache line to itself, so that writers of different stripes share nothing.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct PaddedLock(Mutex<()>);

/// Sets the bits of each flagged key, and clears the flag of each that had them all. Returns how
/// many bits changed.
#[inline(always)]
pub(super) fn flagged<P: Probe>(
    cpu: Cpu,
    lines: &[Line],
    stripes: &StripeLocks,
    probes: &[P],
    block: &[KeyHash],
    flags: &mut [bool],
) -> u64 {
    let keys = selection::positions(flags, selection::count(flags));
    // A writer that is alone is spared sorting its keys.
    if P::HAS_OWN_LINES
        && keys.len() > stripes.len()
        && let Some(_guards) = stripes.try_lock_all()
    {
        flags.fill(false);
        let mut added = 0;
        for probe in probes {
            added += probe.specialize(
                #[inline(always)]
                |probe| under_all_locks(cpu, lines, probe, block, &keys, flags),
            );
        }
        return added;
    }
    stripe_by_stripe(cpu, lines, stripes, probes, block, &keys, flags)
}

/// Holds one lock at a time, so that several writers work at once.
#[inline(always)]
pub(super) fn stripe_by_stripe(
    cpu: Cpu,
    lines: &[Line],
    stripes: &StripeLocks,
    probes: &[impl Probe],
    block: &[KeyHash],
    keys: &[u16],
    flags: &mut [bool],
) -> u64 {
    let is_worth_sorting = stripes.len() > 1 && keys.len() > stripes.len();
    let sorted = is_worth_sorting.then(|| selection::by_stripe(block, keys)).flatten();
    let keys = sorted.as_deref().unwrap_or(keys);
    match *probes {
        // The usual filter has one probe, and is spared the inner loops.
        [only] => only.specialize(
            #[inline(always)]
            |only| in_order(cpu, lines, stripes, &[only], block, keys, flags),
        ),
        _ => in_order(cpu, lines, stripes, probes, block, keys, flags),
    }
}

/// Sets the bits of one probe, and flags each key that lacked one.
#[inline(always)]
fn under_all_locks<P: Probe>(
    cpu: Cpu,
    lines: &[Line],
    probe: P,
    block: &[KeyHash],
    keys: &[u16],
    changed: &mut [bool],
) -> u64 {
    let changed = &mut changed[..block.len()];
    let mut added = 0;
    for_each_key(
        lines,
        &[probe],
        keys,
        |&key| block[usize::from(key)],
        #[inline(always)]
        |at, locations| {
            let set = P::set(cpu, locations[0].0, locations[0].1);
            added += u64::from(set);
            changed[usize::from(keys[at])] |= set != 0;
        },
    );
    added
}

/// A lock is held for as long as the stripe stays the same, and so for all of a key's probes.
#[inline(always)]
fn in_order<P: Probe>(
    cpu: Cpu,
    lines: &[Line],
    stripes: &StripeLocks,
    probes: &[P],
    block: &[KeyHash],
    keys: &[u16],
    changed: &mut [bool],
) -> u64 {
    let changed = &mut changed[..block.len()];
    // There is one stripe, or there are all of them.
    let stripe_mask = stripes.len() - 1;
    let mut held = usize::MAX;
    let mut guard = None;
    let mut added = 0;
    for_each_key(
        lines,
        probes,
        keys,
        |&key| block[usize::from(key)],
        #[inline(always)]
        |at, locations| {
            let key = usize::from(keys[at]);
            let stripe = probe::stripe(block[key]) & stripe_mask;
            if stripe != held {
                rarely();
                // First, since stripes come in any order, and holding two could deadlock.
                drop(guard.take());
                guard = Some(stripes.lock(stripe));
                held = stripe;
            }
            let mut set = 0;
            for &(line, bits) in locations {
                set += P::set(cpu, line, bits);
            }
            added += u64::from(set);
            changed[key] = set != 0;
        },
    );
    added
}

/// Tells the compiler that the branch which calls it is seldom taken.
#[cold]
#[inline(always)]
fn rarely() {}
