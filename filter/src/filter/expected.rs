//! Bits that are on their way to a filter, by a merge or from another copy. Adds count them as
//! set already, since a layer that took both would pass its rate for good.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use once_cell::race::OnceBox;
use parking_lot::Mutex;

use crate::LayerId;

/// Empty until it is first needed, which for most filters is never.
#[derive(Default)]
pub(super) struct ExpectedBits(OnceBox<Arc<Expectations>>);

#[derive(Default)]
struct Expectations {
    /// Oldest first.
    expectations: Mutex<Vec<Expectation>>,
    /// Spares adds the lock, since there is nearly never an expectation.
    has_expectations: AtomicBool,
    next_owner: AtomicU64,
}

struct Expectation {
    owner: u64,
    layer: LayerId,
    bits: u64,
}

/// Bits that adds count as set already, until they arrive or this is dropped.
pub struct SetAside {
    expected: Arc<Expectations>,
    owner: u64,
}

impl ExpectedBits {
    pub(super) fn set_aside(&self, bits: impl Iterator<Item = (LayerId, u64)>) -> SetAside {
        let expected = self.0.get_or_init(Box::default);
        let owner = expected.next_owner.fetch_add(1, SeqCst);
        let mut expectations = expected.expectations.lock();
        expectations.extend(bits.map(|(layer, bits)| Expectation { owner, layer, bits }));
        expected.has_expectations.store(!expectations.is_empty(), SeqCst);
        SetAside { expected: Arc::clone(expected), owner }
    }

    pub(super) fn bits_in(&self, layer: LayerId) -> u64 {
        let Some(expectations) = self.if_any() else { return 0 };
        expectations
            .lock()
            .iter()
            .filter(|entry| entry.layer == layer)
            .map(|entry| entry.bits)
            .sum()
    }

    /// Bits that have arrived must not count twice. The newest entry takes them first, since that
    /// is the one of a merge in progress.
    pub(super) fn note_arrived(&self, layer: LayerId, mut bits: u64) {
        let Some(expectations) = self.if_any() else { return };
        for entry in expectations.lock().iter_mut().rev().filter(|entry| entry.layer == layer) {
            let taken = entry.bits.min(bits);
            entry.bits -= taken;
            bits -= taken;
        }
    }

    fn if_any(&self) -> Option<&Mutex<Vec<Expectation>>> {
        let expected = self.0.get().filter(|expected| expected.has_expectations.load(SeqCst))?;
        Some(&expected.expectations)
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        let mut expectations = self.expected.expectations.lock();
        expectations.retain(|entry| entry.owner != self.owner);
        self.expected.has_expectations.store(!expectations.is_empty(), SeqCst);
    }
}
