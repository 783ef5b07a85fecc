//! Several batches of one call as a single one, and giving each its own answers back.

use std::sync::Arc;

use bloomsmith_filter::{Hasher, KeyHash, KeyType};

use crate::catalog::Name;
use crate::error::Result;
use crate::service::backend::Consistency;
use crate::service::keys::KeyBatch;
use crate::store::{Hashes, Keys};
use crate::writer::AddOutcome;

/// What is asked of a batch's keys.
#[derive(Clone, PartialEq)]
pub(super) struct Errand {
    pub(super) operation: Operation,
    pub(super) name: Name,
    pub(super) consistency: Consistency,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Add,
    Query,
}

pub(super) struct WaitingBatch {
    pub(super) errand: Errand,
    pub(super) keys: Arc<KeyBatch>,
    pub(super) answer: Box<dyn FnOnce(Result<Answered>) + Send>,
}

pub(super) struct Answered {
    /// For each key, whether it was new or may be present.
    pub(super) flags: Vec<bool>,
    pub(super) rate_over_capacity: Option<f64>,
}

/// Batches with one errand, and with keys of one type.
pub(super) struct JoinedBatches {
    pub(super) errand: Errand,
    /// None if the first batch goes alone, as one that is malformed or empty does.
    key_type: Option<KeyType>,
    most_keys: usize,
    key_count: usize,
    batches: Vec<WaitingBatch>,
}

struct JoinedKeys {
    batches: Vec<Arc<KeyBatch>>,
    count: usize,
}

impl JoinedBatches {
    /// `first` may have more than `most_keys`.
    pub(super) fn new(first: WaitingBatch, most_keys: usize) -> Self {
        let key_count = first.keys.count();
        let key_type = if key_count < most_keys { first.keys.key_type() } else { None };
        Self { errand: first.errand.clone(), key_type, most_keys, key_count, batches: vec![first] }
    }

    pub(super) fn key_count(&self) -> usize {
        self.key_count
    }

    pub(super) fn has_several(&self) -> bool {
        self.batches.len() > 1
    }

    pub(super) fn is_full(&self) -> bool {
        self.key_count >= self.most_keys || self.key_type.is_none()
    }

    /// Gives `next` back if it is unlike the others, or does not fit.
    pub(super) fn try_push(&mut self, next: WaitingBatch) -> Result<(), WaitingBatch> {
        let key_count = self.key_count + next.keys.count();
        let is_alike = next.errand == self.errand && next.keys.key_type() == self.key_type;
        if !is_alike || key_count > self.most_keys {
            return Err(next);
        }
        self.key_count = key_count;
        self.batches.push(next);
        Ok(())
    }

    pub(super) fn keys(&self) -> Arc<dyn Keys> {
        let batches = self.batches.iter().map(|batch| Arc::clone(&batch.keys)).collect();
        Arc::new(JoinedKeys { batches, count: self.key_count })
    }

    pub(super) fn into_singles(self) -> Vec<Self> {
        self.batches.into_iter().map(|batch| Self::new(batch, 0)).collect()
    }

    /// An error goes to the first batch alone, since it ends the call.
    pub(super) fn answer(self, outcome: Result<Answered>) {
        let mut batches = self.batches.into_iter();
        match outcome {
            Ok(Answered { flags, rate_over_capacity }) => {
                let mut rest = &flags[..];
                for WaitingBatch { keys, answer, .. } in batches {
                    // A batch that is left without answers fails.
                    let Some(own) = rest.split_off(..keys.count()) else { return };
                    answer(Ok(Answered { flags: own.to_vec(), rate_over_capacity }));
                }
            }
            Err(error) => {
                if let Some(first) = batches.next() {
                    (first.answer)(Err(error));
                }
            }
        }
    }
}

impl From<AddOutcome> for Answered {
    fn from(outcome: AddOutcome) -> Self {
        Self { flags: outcome.new, rate_over_capacity: outcome.rate_over_capacity }
    }
}

impl Keys for JoinedKeys {
    fn count(&self) -> usize {
        self.count
    }

    fn hash(&self, hasher: Hasher) -> Result<Hashes> {
        let mut hashes = Vec::with_capacity(self.count);
        self.hash_in_runs(hasher, &mut |run| hashes.extend_from_slice(run))?;
        Ok(hashes.into())
    }

    fn hash_in_runs(&self, hasher: Hasher, visit: &mut dyn FnMut(&[KeyHash])) -> Result<()> {
        let mut run = Vec::new();
        for batch in &self.batches {
            run.clear();
            batch.append_hashes(hasher, &mut run)?;
            visit(&run);
        }
        Ok(())
    }
}
