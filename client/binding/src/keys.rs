//! Small adds and queries, which share the client's held streams.

use bloomsmith_client::{Added, Filter, Key, KeyBatch, KeyRef, KeyWriter};
use futures_util::future::join_all;

use crate::{Error, Result};

/// What is done with keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Answered with [`code::SEEN`], [`code::NEW`] or [`code::UNKNOWN`].
    Add,
    /// Answered with 0 for "no" and 1 for "maybe".
    Contains,
}

/// The answers to an add, as bytes.
pub mod code {
    /// The key had been added before, or is a false positive.
    pub const SEEN: u8 = 0;
    /// The key was certainly not there.
    pub const NEW: u8 = 1;
    /// The add's own first try may have put the key there.
    pub const UNKNOWN: u8 = 2;
}

pub(crate) fn code_of(added: Added) -> u8 {
    match added {
        Added::Seen => code::SEEN,
        Added::New => code::NEW,
        Added::Unknown => code::UNKNOWN,
    }
}

/// The answer to a batch of one key.
pub async fn answer_one(filter: &Filter, op: Op, key: KeyBatch) -> Result<u8> {
    let answer = match op {
        Op::Add => filter.add_batch(key).await?.answers().next().map(code_of),
        Op::Contains => filter.contains_batch(key).await?.answers().next().map(u8::from),
    };
    answer.ok_or_else(|| Error::invalid("there is no key"))
}

/// The answers to a batch that is at most [full](KeyBatch::is_full). More keys need a
/// [`Pipeline`](crate::Pipeline).
pub async fn answer_batch(filter: &Filter, op: Op, batch: KeyBatch) -> Result<Vec<u8>> {
    Ok(match op {
        Op::Add => filter.add_batch(batch).await?.answers().map(code_of).collect(),
        Op::Contains => filter.contains_batch(batch).await?.answers().map(u8::from).collect(),
    })
}

/// The outcomes of one-key calls, each of which succeeds or fails alone.
pub async fn answer_each<'a>(
    filter: &Filter,
    op: Op,
    keys: impl Iterator<Item = KeyRef<'a>> + Clone,
) -> Vec<Result<u8>> {
    // One batch costs far less than a call for each key.
    let error = match answer_batch(filter, op, keys.clone().collect()).await {
        Ok(codes) => return codes.into_iter().map(Ok).collect(),
        Err(error) => error,
    };
    if error.is_retryable {
        return keys.map(|_| Err(error.clone())).collect();
    }
    // It may be the fault of one key.
    let calls = keys.map(|key| answer_one(filter, op, KeyBatch::from_iter([key])));
    let outcomes = join_all(calls).await;
    if op == Op::Add && error.is_uncertain {
        return outcomes.into_iter().map(after_uncertain_try).collect();
    }
    outcomes
}

/// The outcome of an add whose key an earlier try may have put there.
fn after_uncertain_try(outcome: Result<u8>) -> Result<u8> {
    match outcome {
        Ok(code::SEEN) => Ok(code::UNKNOWN),
        Ok(code) => Ok(code),
        Err(error) => Err(Error { is_uncertain: true, ..error }),
    }
}

/// Appends one composite key, which is the SDK's tuple of these parts.
pub fn push_parts(batch: &mut KeyBatch, parts: &[KeyRef<'_>]) {
    batch.push(Parts(parts));
}

struct Parts<'a>(&'a [KeyRef<'a>]);

impl Key for Parts<'_> {
    fn write_key(&self, out: KeyWriter<'_>) {
        out.parts(self.0);
    }
}
