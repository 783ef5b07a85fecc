//! Joining the batches of a stream that have arrived together.
//!
//! Splitting a batch among many shards leaves each a message too small to be worth its cost.
//! Joined batches keep those messages large.

use std::pin::Pin;
use std::sync::Arc;

use bloomsmith_filter::Hasher;
use futures_util::stream::{self, BoxStream, Peekable};
use futures_util::{FutureExt, Stream, StreamExt};

use super::access::Permit;
use super::keys::{KeyBatch, PermittedBatch};
use crate::catalog::Name;
use crate::error::Result;
use crate::store::{Hashes, Keys};

/// No batch is joined to this many keys, bytes or batches.
const FULL_KEYS: usize = 1 << 16;
const FULL_BYTES: usize = 1 << 20;
const FULL_BATCHES: usize = 128;

/// A stream that sends this many keys at once is a bulk job.
const BULK_KEYS: usize = 1024;

/// One or more batches for the same filter, with the same options.
pub(super) struct JoinedBatch<R, O> {
    pub(super) filter: Permit<R>,
    pub(super) keys: JoinedKeys,
    pub(super) options: O,
    /// It is of a bulk job whose next batches could be joined too, if they had to wait.
    pub(super) is_bulk: bool,
}

pub(super) struct JoinedKeys {
    batches: Vec<Arc<KeyBatch>>,
    count: usize,
    size_bytes: usize,
}

type Batches<R, O> = Peekable<BoxStream<'static, Result<PermittedBatch<R, O>>>>;

/// It waits for no batch but the first. Those for a name are joined only while `may_join` it, and
/// only if the filter would refuse all or none of them for their keys.
pub(super) fn join_arrived<R: Send + 'static, O: PartialEq + Send + 'static>(
    batches: BoxStream<'static, Result<PermittedBatch<R, O>>>,
    may_join: impl Fn(&Name) -> bool + Send + 'static,
) -> impl Stream<Item = Result<JoinedBatch<R, O>>> + Send {
    stream::unfold((batches.peekable(), may_join), |(mut batches, may_join)| async move {
        let joined = batches.next().await?.map(|first| {
            let mut joined = JoinedBatch::from(first);
            if may_join(joined.filter.name()) {
                joined.take_arrived(&mut batches);
            }
            joined
        });
        Some((joined, (batches, may_join)))
    })
}

impl<R, O: PartialEq> JoinedBatch<R, O> {
    fn take_arrived(&mut self, batches: &mut Batches<R, O>) {
        let Some(key_type) = self.keys.batches.first().and_then(|it| it.key_type()) else { return };
        while !self.keys.is_full() {
            // Such a message is large enough, and the next would queue for memory while this waits.
            if self.keys.batches.last().is_some_and(|last| last.has_lease()) {
                return;
            }
            let is_alike = |next: &Result<PermittedBatch<R, O>>| {
                next.as_ref().is_ok_and(|next| {
                    next.filter.name() == self.filter.name()
                        && next.options == self.options
                        && next.keys.key_type() == Some(key_type)
                })
            };
            // Twice, since the reader of queries yields once before a message.
            let arrived =
                (0..2).find_map(|_| Pin::new(&mut *batches).next_if(is_alike).now_or_never());
            match arrived {
                Some(Some(Ok(next))) => self.keys.push(next.keys),
                Some(_) => return,
                None => break,
            }
        }
        self.is_bulk = self.keys.count >= BULK_KEYS;
    }
}

impl<R, O> From<PermittedBatch<R, O>> for JoinedBatch<R, O> {
    fn from(PermittedBatch { filter, keys: first, options }: PermittedBatch<R, O>) -> Self {
        let mut keys = JoinedKeys { batches: Vec::new(), count: 0, size_bytes: 0 };
        keys.push(first);
        Self { filter, keys, options, is_bulk: false }
    }
}

impl JoinedKeys {
    /// Of each batch.
    pub(super) fn counts(&self) -> Vec<usize> {
        self.batches.iter().map(|batch| batch.count()).collect()
    }

    fn push(&mut self, batch: Arc<KeyBatch>) {
        self.count += batch.count();
        self.size_bytes += batch.size_bytes();
        self.batches.push(batch);
    }

    fn is_full(&self) -> bool {
        self.count >= FULL_KEYS
            || self.size_bytes >= FULL_BYTES
            || self.batches.len() >= FULL_BATCHES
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
}

/// The answers of each batch, given its count.
pub(super) fn share_out(answers: &[bool], counts: Vec<usize>) -> impl Iterator<Item = Vec<bool>> {
    let mut rest = answers;
    counts.into_iter().map(move |count| rest.split_off(..count).unwrap_or_default().to_vec())
}
