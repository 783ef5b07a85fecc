//! Several batches of one call as a single one, and giving each its own answers back.

use std::sync::Arc;

use bloomsmith_filter::{Hasher, KeyHash, KeyType};

use crate::catalog::Name;
use crate::error::Result;
use crate::service::backend::Consistency;
use crate::service::keys::KeyBatch;
use crate::store::{Hashes, Keys};

pub(super) struct WaitingBatch {
    pub(super) name: Name,
    pub(super) consistency: Consistency,
    pub(super) keys: Arc<KeyBatch>,
    pub(super) answer: Answerer,
}

type Answerer = Box<dyn FnOnce(Result<Answered>) + Send>;

pub(super) struct Answered {
    /// For each key, whether it was new or may be present.
    pub(super) flags: Vec<bool>,
    pub(super) rate_over_capacity: Option<f64>,
}

/// Batches whose keys the filter would refuse all or none of.
pub(super) struct JoinedBatches {
    pub(super) name: Name,
    pub(super) consistency: Consistency,
    /// None if the first batch is malformed.
    key_type: Option<KeyType>,
    most_keys: usize,
    keys: JoinedKeys,
    answerers: Answerers,
}

pub(super) struct JoinedKeys {
    batches: Vec<Arc<KeyBatch>>,
    count: usize,
}

/// Each with its batch's number of keys.
pub(super) struct Answerers(Vec<(usize, Answerer)>);

impl JoinedBatches {
    /// `first` may have more than `most_keys`.
    pub(super) fn new(first: WaitingBatch, most_keys: usize) -> Self {
        let WaitingBatch { name, consistency, keys, answer } = first;
        let count = keys.count();
        Self {
            name,
            consistency,
            key_type: keys.key_type(),
            most_keys,
            keys: JoinedKeys { batches: vec![keys], count },
            answerers: Answerers(vec![(count, answer)]),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.keys.count >= self.most_keys || self.key_type.is_none()
    }

    /// Gives `next` back if it is unlike the others, or does not fit.
    pub(super) fn try_push(&mut self, next: WaitingBatch) -> Result<(), WaitingBatch> {
        let count = next.keys.count();
        let is_alike = next.name == self.name
            && next.consistency == self.consistency
            && next.keys.key_type() == self.key_type;
        if !is_alike || self.keys.count + count > self.most_keys {
            return Err(next);
        }
        self.keys.count += count;
        self.keys.batches.push(next.keys);
        self.answerers.0.push((count, next.answer));
        Ok(())
    }

    pub(super) fn into_parts(self) -> (JoinedKeys, Answerers) {
        (self.keys, self.answerers)
    }
}

impl Keys for JoinedKeys {
    fn count(&self) -> usize {
        self.count
    }

    fn hash(&self, hasher: Hasher) -> Result<Hashes> {
        let mut hashes = Vec::with_capacity(self.count);
        self.batches.iter().try_for_each(|batch| batch.append_hashes(hasher, &mut hashes))?;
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

impl Answerers {
    /// An error goes to the first batch alone, since it ends the call.
    pub(super) fn give(self, outcome: Result<Answered>) {
        let mut answerers = self.0.into_iter();
        match outcome {
            Ok(Answered { flags, rate_over_capacity }) => {
                let mut rest = &flags[..];
                for (count, answer) in answerers {
                    // A batch that is left without answers fails.
                    let Some(own) = rest.split_off(..count) else { return };
                    answer(Ok(Answered { flags: own.to_vec(), rate_over_capacity }));
                }
            }
            Err(error) => {
                if let Some((_, answer)) = answerers.next() {
                    answer(Err(error));
                }
            }
        }
    }
}
