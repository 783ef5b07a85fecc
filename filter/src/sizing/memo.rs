//! Sizing a layer takes two searches over the model, which is most of what a small filter costs to
//! make. Filters come in a few specs, so each thread remembers its latest results.

use std::cell::RefCell;
use std::collections::VecDeque;

use crate::Spec;

const REMEMBERED: usize = 16;

/// Results for a spec and a layer's index, newest first.
pub(crate) struct Memo<T>(RefCell<VecDeque<(Spec, u8, T)>>);

impl<T: Copy> Memo<T> {
    pub(crate) const fn new() -> Self {
        Self(RefCell::new(VecDeque::new()))
    }

    pub(crate) fn get_or(&self, spec: &Spec, index: u8, compute: impl FnOnce() -> T) -> T {
        let is_wanted = |known: &&(Spec, u8, T)| known.1 == index && known.0 == *spec;
        if let Some((.., result)) = self.0.borrow().iter().find(is_wanted) {
            return *result;
        }
        let result = compute();
        let mut known = self.0.borrow_mut();
        known.truncate(REMEMBERED - 1);
        known.push_front((*spec, index, result));
        result
    }
}
