//! Creating and renewing the filters of a stream's adds together.
//!
//! A single server applies a stream's batches one by one, and one with shards sends them so. Were
//! each to wait for its own write to the catalog, a client that serves many tenants would get one
//! first add for each sync.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::future::join_all;
use futures_util::stream::{self, BoxStream, Fuse};
use futures_util::{FutureExt, Stream, StreamExt};

use super::access::{Permit, Write};
use super::backend::Backend;
use super::keys::PermittedBatch;
use super::sharded::Sharded;
use crate::error::Result;
use crate::store::Keys;

/// As many as the client libraries have in flight.
const MAX_BATCHES_AHEAD: usize = 64;

/// Larger batches are worth a sync of their own.
const MAX_BYTES_AHEAD: usize = 64 << 10;

type PermittedAdd<T> = PermittedBatch<Write, T>;

struct Reader<T> {
    backend: Arc<Backend>,
    sharded: Option<Arc<Sharded>>,
    adds: Fuse<BoxStream<'static, Result<PermittedAdd<T>>>>,
    ahead: VecDeque<Result<PermittedAdd<T>>>,
}

/// The same adds in the same order.
pub(super) fn prepare_ahead<T: Send + Sync + 'static>(
    backend: Arc<Backend>,
    sharded: Option<Arc<Sharded>>,
    adds: BoxStream<'static, Result<PermittedAdd<T>>>,
) -> impl Stream<Item = Result<PermittedAdd<T>>> + Send {
    let reader = Reader { backend, sharded, adds: adds.fuse(), ahead: VecDeque::new() };
    stream::unfold(reader, |mut reader| async move { Some((reader.next().await?, reader)) })
}

impl<T> Reader<T> {
    async fn next(&mut self) -> Option<Result<PermittedAdd<T>>> {
        if self.ahead.is_empty() {
            match self.adds.next().await? {
                Ok(add) if self.must_prepare(&add.filter) => self.read_ahead(add),
                add => return Some(add),
            }
            let adds = self.ahead.iter().flatten();
            let (backend, sharded) = (&self.backend, &self.sharded);
            let preparing = adds.map(|PermittedBatch { filter, keys, .. }| async move {
                let keys = &(Arc::clone(keys) as Arc<dyn Keys>);
                match sharded {
                    Some(sharded) => sharded.adds.prepare(filter, keys).await,
                    None => backend.prepare_add(filter, keys).await,
                }
            });
            join_all(preparing.collect::<Vec<_>>()).await;
        }
        self.ahead.pop_front()
    }

    fn must_prepare(&self, filter: &Permit<Write>) -> bool {
        match &self.sharded {
            Some(sharded) => sharded.adds.must_prepare(filter),
            None => self.backend.must_prepare_add(filter),
        }
    }

    /// Takes those that have arrived behind `first`, up to the first that is refused.
    fn read_ahead(&mut self, first: PermittedAdd<T>) {
        let mut bytes = first.keys.size_bytes();
        self.ahead.push_back(Ok(first));
        while self.ahead.len() < MAX_BATCHES_AHEAD
            && bytes < MAX_BYTES_AHEAD
            && let Some(Some(add)) = self.adds.next().now_or_never()
        {
            bytes = add.as_ref().map_or(MAX_BYTES_AHEAD, |add| bytes + add.keys.size_bytes());
            self.ahead.push_back(add);
        }
    }
}
