//! The one path of a batch, in unary and streaming calls alike: look up, hash, apply, answer.

use std::sync::Arc;

use bloomsmith_filter::Added;
use bloomsmith_proto::{self as pb, bitmap};
use bytes::Bytes;
use tonic::Request;

use super::Handler;
use super::keys::Keys;
use crate::error::Result;
use crate::store::{Entry, Name, Store, Ticket};

/// A batch of up to this many keys takes about as long as handing it to another thread would.
const MAX_INLINE_KEYS: usize = 16_384;

/// After this many keys a stream lets other tasks run, among them the one that sends its replies.
/// Otherwise its client would sit idle until the server had used up all that it had sent.
const KEYS_PER_TURN: usize = 8192;

/// What a batch costs besides its keys, in keys.
const BATCH_OVERHEAD: usize = 32;

/// What the batches of one call share.
pub(super) struct Call {
    handler: Handler,
    /// gRPC itself sent this call again.
    retried: bool,
    last_name: Option<Name>,
    keys_this_turn: usize,
}

/// An add that has been applied, and may be acknowledged once it is on disk.
pub(super) struct PendingAdd {
    pub(super) keys: usize,
    response: pb::AddResponse,
    ticket: Ticket,
}

impl PendingAdd {
    /// About the memory that it holds.
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() * 2 + self.response.is_new.len() + self.response.is_new_bitmap.len()
    }

    pub(super) async fn acknowledged(self) -> Result<pb::AddResponse> {
        self.ticket.durable().await.map(|()| self.response)
    }
}

impl Call {
    pub(super) fn new<T>(handler: &Handler, request: &Request<T>) -> Self {
        let attempts = request.metadata().get("grpc-previous-rpc-attempts");
        let retried = attempts.is_some_and(|attempts| attempts != "0");
        Self { handler: handler.clone(), retried, last_name: None, keys_this_turn: 0 }
    }

    /// Applies a batch, without waiting for the disk.
    pub(super) async fn add(&mut self, request: pb::AddRequest) -> Result<PendingAdd> {
        let batch = request.batch.unwrap_or_default();
        let keys = Keys::of(&batch)?.len();
        self.take_turn(keys).await;
        self.handler.store.room().await;
        let (name, entry) = self.look_up(request.name)?;

        let target = Arc::clone(&entry);
        let hash = move || Keys::of(&batch)?.hash(target.filter.spec());
        let target = Arc::clone(&entry);
        let (Added { new, .. }, ticket) = if keys <= MAX_INLINE_KEYS {
            let hashes = hash()?;
            match self.handler.store.try_add(&entry, &hashes) {
                Some(done) => done,
                None => {
                    self.handler.store.blocking(move |store| store.add(&target, &hashes)).await?
                }
            }
        } else {
            self.on_a_worker(move |store| store.add(&target, &hash()?)).await?
        };

        let rate = entry.rate_if_over_capacity(&name);
        self.last_name = Some(name);
        let new_count = new.iter().map(|&new| u32::from(new)).sum::<u32>().into();
        let (is_new, is_new_bitmap) =
            if request.skip_new { Default::default() } else { answers(new, request.bitmap) };
        let response = pb::AddResponse {
            is_new,
            is_new_bitmap,
            new_count,
            uncertain: request.retry || self.retried,
            over_capacity: rate.is_some(),
            estimated_fp_rate: rate.unwrap_or_default(),
        };
        Ok(PendingAdd { keys, response, ticket })
    }

    pub(super) async fn contains(
        &mut self,
        request: pb::ContainsRequest,
    ) -> Result<pb::ContainsResponse> {
        let batch = request.batch.unwrap_or_default();
        let count = Keys::of(&batch)?.len();
        self.take_turn(count).await;
        let (name, entry) = self.look_up(request.name)?;
        self.last_name = Some(name);

        let query = move || -> Result<_> {
            Ok(entry.filter.contains_hashes(&Keys::of(&batch)?.hash(entry.filter.spec())?))
        };
        let found = if count <= MAX_INLINE_KEYS {
            query()
        } else {
            self.on_a_worker(move |_| query()).await
        };
        let (maybe, maybe_bitmap) = answers(found?, request.bitmap);
        Ok(pb::ContainsResponse { maybe, maybe_bitmap })
    }

    /// Looked up for each batch, so that a stream follows a rename and notices a delete.
    fn look_up(&mut self, name: String) -> Result<(Name, Arc<Entry>)> {
        let name = match self.last_name.take() {
            Some(last) if name.is_empty() => last,
            _ => Name::new("name", name)?,
        };
        self.handler.store.get(&name).map(|entry| (name, entry))
    }

    /// A large batch's hashes take megabytes, so only a few are worked on at once.
    async fn on_a_worker<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worker = Arc::clone(&self.handler.allowances.workers).acquire_owned().await;
        self.handler.store.blocking(move |store| (work(store), drop(worker)).0).await
    }

    async fn take_turn(&mut self, keys: usize) {
        if self.keys_this_turn >= KEYS_PER_TURN {
            self.keys_this_turn = 0;
            tokio::task::yield_now().await;
        }
        self.keys_this_turn += keys + BATCH_OVERHEAD;
    }
}

fn answers(flags: Vec<bool>, as_bitmap: bool) -> (Vec<bool>, Bytes) {
    if as_bitmap { (Vec::new(), bitmap::pack(&flags).into()) } else { (flags, Bytes::new()) }
}
