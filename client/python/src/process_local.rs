//! Values that a forked child must neither use nor drop.

use std::{mem, process};

/// A value that belongs to the process that made it.
///
/// A child inherits the parent's sockets and locks, but not the threads that hold those locks. So
/// there the value is out of reach, and is leaked: dropping it could hang or disturb the parent.
pub struct ProcessLocal<T> {
    // Not a fork hook, since some servers fork from C and run none.
    owner: u32,
    value: Option<T>,
}

impl<T> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self { owner: process::id(), value: Some(value) }
    }

    /// `None` in any other process.
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.owner == process::id())
    }

    /// `None` in any other process.
    pub fn into_inner(mut self) -> Option<T> {
        self.value.take_if(|_| self.owner == process::id())
    }
}

impl<T> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        if self.owner != process::id() {
            mem::forget(self.value.take());
        }
    }
}
