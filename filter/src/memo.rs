//! Filters come in a few specs, so each thread remembers its latest results. That spares the two
//! searches that size a layer, and lets many small filters share what their spec decides.

use std::cell::RefCell;
use std::collections::VecDeque;

const REMEMBERED: usize = 16;

/// Results by what they were computed from, newest first.
pub(crate) struct Memo<K, T>(RefCell<VecDeque<(K, T)>>);

impl<K: PartialEq, T: Clone> Memo<K, T> {
    pub(crate) const fn new() -> Self {
        Self(RefCell::new(VecDeque::new()))
    }

    pub(crate) fn get_or(&self, input: K, compute: impl FnOnce() -> T) -> T {
        if let Some((_, result)) = self.0.borrow().iter().find(|known| known.0 == input) {
            return result.clone();
        }
        let result = compute();
        let mut known = self.0.borrow_mut();
        known.truncate(REMEMBERED - 1);
        known.push_front((input, result.clone()));
        result
    }
}
