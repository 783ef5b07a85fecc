//! A limit on memory that many filters share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Error;

/// A limit on memory. Filters reserve from it before they allocate. Clones share the limit.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Account>);

#[derive(Debug)]
struct Account {
    limit: u64,
    used: AtomicU64,
}

/// Bytes taken from a [`Budget`], and given back on drop.
#[derive(Debug)]
pub struct Reservation {
    bytes: u64,
    account: Arc<Account>,
}

impl Budget {
    /// A budget of `limit` bytes.
    pub fn new(limit: u64) -> Self {
        // No allocation can be larger, so whatever fits the budget also fits a `usize`.
        Self(Arc::new(Account { limit: limit.min(isize::MAX as u64), used: AtomicU64::new(0) }))
    }

    /// The whole budget.
    pub fn limit(&self) -> u64 {
        self.0.limit
    }

    /// The bytes reserved.
    pub fn used(&self) -> u64 {
        self.0.used.load(Relaxed)
    }

    /// Takes `needed` bytes, or says how many are free.
    pub fn reserve(&self, needed: u128) -> Result<Reservation, Error> {
        let limit = self.limit();
        let bytes = u64::try_from(needed).unwrap_or(u64::MAX);
        // `used` never passes `limit`, so the subtractions cannot overflow.
        let take = |used: u64| (bytes <= limit - used).then(|| used + bytes);
        match self.0.used.fetch_update(Relaxed, Relaxed, take) {
            Ok(_) => Ok(Reservation { bytes, account: Arc::clone(&self.0) }),
            Err(used) => Err(Error::OverBudget { needed, free: limit - used, limit }),
        }
    }
}

impl Default for Budget {
    /// No limit but the machine's.
    fn default() -> Self {
        Self::new(u64::MAX)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let used = self.account.used.fetch_sub(self.bytes, Relaxed);
        debug_assert!(used >= self.bytes);
    }
}
