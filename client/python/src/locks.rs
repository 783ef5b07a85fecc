//! Taking a lock with no way to fail.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No value here is ever left half changed, so poison means nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
