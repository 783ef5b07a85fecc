//! The one path of a batch, in unary and streaming calls alike: look up, hash, apply, answer.

use std::sync::Arc;

use bloomsmith_proto::{self as pb, bitmap};
use bytes::Bytes;
use tonic::Request;

use super::Handler;
use super::keys::Keys;
use crate::error::Result;
use crate::store::{Entry, Name};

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

impl Call {
    pub(super) fn new<T>(handler: &Handler, request: &Request<T>) -> Self {
        let attempts = request.metadata().get("grpc-previous-rpc-attempts");
        let retried = attempts.is_some_and(|attempts| attempts != "0");
        Self { handler: handler.clone(), retried, last_name: None, keys_this_turn: 0 }
    }

    pub(super) async fn add(&mut self, request: pb::AddRequest) -> Result<pb::AddResponse> {
        let batch = request.batch.unwrap_or_default();
        let keys = Keys::of(&batch)?;
        self.take_turn(keys.len()).await;
        let (name, entry) = self.look_up(request.name)?;

        let filter = Arc::clone(&entry);
        let new = if keys.len() <= MAX_INLINE_KEYS {
            let hashes = keys.hash(entry.filter.spec())?;
            match entry.filter.try_add_hashes(&hashes) {
                Some(new) => new,
                None => {
                    self.handler.blocking(move |_| Ok(filter.filter.add_hashes(&hashes)?)).await?
                }
            }
        } else {
            let add = move |_: &_| {
                let hashes = Keys::of(&batch)?.hash(filter.filter.spec())?;
                Ok(filter.filter.add_hashes(&hashes)?)
            };
            self.handler.blocking(add).await?
        };

        let rate = entry.rate_if_over_capacity(&name);
        self.last_name = Some(name);
        let new_count = new.iter().map(|&new| u32::from(new)).sum::<u32>().into();
        let (is_new, is_new_bitmap) =
            if request.skip_new { Default::default() } else { answers(new, request.bitmap) };
        Ok(pb::AddResponse {
            is_new,
            is_new_bitmap,
            new_count,
            uncertain: request.retry || self.retried,
            over_capacity: rate.is_some(),
            estimated_fp_rate: rate.unwrap_or_default(),
        })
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
            self.handler.blocking(move |_| query()).await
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
