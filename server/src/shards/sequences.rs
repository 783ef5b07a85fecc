//! The sequences of adds on one stream of batches: each is applied in order, and ends at a failure.

use std::collections::{BTreeMap, BTreeSet};

use super::server::{AddOrder, AddTurn};
use crate::error::{Error, Result};

/// Nothing tells when the sender has heard of a failure, so the latest are kept.
const MAX_FAILED_SEQUENCES: usize = 4096;

#[derive(Default)]
pub(super) struct Sequences {
    /// Each with how many of its adds are running.
    running: BTreeMap<u64, (AddOrder, usize)>,
    failed: BTreeSet<u64>,
    /// Any up to this may have failed. Its sender goes on with a new one.
    forgotten_up_to: u64,
}

impl Sequences {
    /// Each call needs its [`note_finished`](Self::note_finished), even one that fails.
    pub(super) fn next_turn(&mut self, sequence: u64) -> Result<AddTurn> {
        let (order, running_count) = self.running.entry(sequence).or_default();
        *running_count += 1;
        if sequence <= self.forgotten_up_to || self.failed.contains(&sequence) {
            return Err(Error::earlier_batch_failed());
        }
        Ok(order.next_turn())
    }

    pub(super) fn note_finished(&mut self, sequence: u64, has_failed: bool) {
        let Some((_, running_count)) = self.running.get_mut(&sequence) else { return };
        *running_count -= 1;
        if *running_count == 0 {
            self.running.remove(&sequence);
        }
        if has_failed {
            self.failed.insert(sequence);
        }
        if self.failed.len() > MAX_FAILED_SEQUENCES
            && let Some(lowest) = self.failed.pop_first()
        {
            self.forgotten_up_to = self.forgotten_up_to.max(lowest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_add_follows_one_that_failed_however_late_it_comes() {
        let mut sequences = Sequences::default();
        let mut is_taken = |sequence, fails| {
            let is_taken = sequences.next_turn(sequence).is_ok();
            sequences.note_finished(sequence, fails || !is_taken);
            is_taken
        };
        assert!(is_taken(1, false) && is_taken(1, true) && is_taken(2, false));
        assert!(!is_taken(1, false) && is_taken(2, false));

        let end = 3 * MAX_FAILED_SEQUENCES as u64;
        assert!((3..end).all(|sequence| is_taken(sequence, true)));
        assert!((3..end).all(|sequence| !is_taken(sequence, false)));
        assert!(is_taken(end, false));
        assert!(sequences.running.is_empty() && sequences.failed.len() <= MAX_FAILED_SEQUENCES);
    }
}
