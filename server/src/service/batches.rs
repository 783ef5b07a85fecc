//! Adds and queries. A batch takes one path, in unary and streaming calls alike.
//!
//! A stream reads a batch only when its reply has a place to wait, which is the back-pressure. The
//! first error ends it.

use std::pin::pin;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use tokio_util::sync::CancellationToken;

use super::access::{Caller, Permit, Read, Right, Write};
use super::backend::{Backend, Consistency, Pending};
use super::keys::{KeyBatch, KeyForm};
use super::stopping::until_stopping;
use crate::catalog::Name;
use crate::contract::bitmap;
use crate::error::Result;
use crate::limits::Lease;
use crate::metrics::{BatchTimer, Metrics};
use crate::pipeline::run_ahead;
use crate::routing::Sequence;
use crate::store::Keys;
use crate::writer::AddOutcome;

/// After this many keys a stream lets other tasks run, among them the one that sends its replies.
/// Otherwise its client would sit idle until the server had used up all that it had sent.
const KEYS_BETWEEN_YIELDS: usize = 8192;

/// What a batch costs besides its keys, in keys.
const BATCH_COST_KEYS: usize = 32;

/// What a reply holds besides its answers.
const REPLY_OVERHEAD_BYTES: usize = 256;

/// The bytes of replies that a stream may have waiting for the disk. It is about a million keys
/// in bitmaps, or 500 one-key batches: many syncs' worth, so the stream never waits for one.
const MAX_WAITING_REPLY_BYTES: usize = 128 << 10;

pub(crate) struct BatchRequest {
    /// In a stream, empty for that of the batch before.
    pub(crate) name: String,
    pub(crate) keys: KeyForm,
    pub(crate) consistency: Consistency,
    pub(crate) answer_form: AnswerForm,
    /// The memory that a large message may take, until its keys are applied.
    pub(crate) lease: Option<Lease>,
}

pub(crate) struct AddRequest {
    pub(crate) batch: BatchRequest,
    /// The caller wants only the counts.
    pub(crate) skips_answers: bool,
    /// The caller says that an earlier try may have been applied.
    pub(crate) is_retry: bool,
    /// Something between the caller and here has sent the whole call again.
    pub(crate) is_resent: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum AnswerForm {
    Flags,
    Bitmap,
    Omitted,
}

/// One for each key.
pub(crate) enum Answers {
    Flags(Vec<bool>),
    Bitmap(Vec<u8>),
    Omitted,
}

pub(crate) struct AddReply {
    pub(crate) is_new: Answers,
    pub(crate) key_count: u64,
    pub(crate) new_count: u64,
    pub(crate) uncertain: bool,
    pub(crate) rate_over_capacity: Option<f64>,
}

#[derive(Default)]
pub(crate) struct BulkSummary {
    pub(crate) key_count: u64,
    pub(crate) new_count: u64,
    pub(crate) uncertain: bool,
    /// The last that any batch had.
    pub(crate) rate_over_capacity: Option<f64>,
}

pub(crate) struct Batches {
    backend: Arc<Backend>,
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
}

impl Batches {
    pub(super) fn new(
        backend: Arc<Backend>,
        metrics: Arc<Metrics>,
        stopping: CancellationToken,
    ) -> Self {
        Self { backend, metrics, stopping }
    }

    pub(crate) async fn add(&self, caller: Caller, request: AddRequest) -> Result<AddReply> {
        let add = async { self.begin_call(caller).start_add(request).await?.reply().await };
        add.await.inspect_err(|error| self.metrics.failures.note_failed_add(error))
    }

    pub(crate) async fn contains(&self, caller: Caller, request: BatchRequest) -> Result<Answers> {
        self.begin_call(caller).start_query(request).await?.reply().await
    }

    pub(crate) fn add_stream(
        &self,
        caller: Caller,
        requests: impl Stream<Item = Result<AddRequest>> + Send + 'static,
    ) -> Result<BoxStream<'static, Result<AddReply>>> {
        // Now, since once a stream has begun to answer, its client tries no other replica.
        self.backend.check_serves()?;
        Ok(self.add_each(caller, requests))
    }

    pub(crate) async fn bulk_add(
        &self,
        caller: Caller,
        requests: impl Stream<Item = Result<AddRequest>> + Send + 'static,
    ) -> Result<BulkSummary> {
        let mut replies = pin!(self.add_each(caller, requests));
        let mut summary = BulkSummary::default();
        while let Some(reply) = replies.try_next().await? {
            summary.key_count += reply.key_count;
            summary.new_count += reply.new_count;
            summary.uncertain |= reply.uncertain;
            summary.rate_over_capacity = reply.rate_over_capacity.or(summary.rate_over_capacity);
        }
        Ok(summary)
    }

    pub(crate) fn contains_stream(
        &self,
        caller: Caller,
        requests: impl Stream<Item = Result<BatchRequest>> + Send + 'static,
    ) -> Result<BoxStream<'static, Result<Answers>>> {
        self.backend.check_serves()?;
        let first = (self.begin_call(caller), until_stopping(requests, &self.stopping));
        let started = stream::try_unfold(first, |(mut call, mut requests)| async move {
            let Some(request) = requests.try_next().await? else { return Ok(None) };
            Ok(Some((call.start_query(request).await?, (call, requests))))
        });
        if self.backend.is_replicated() {
            return Ok(overlap(started).and_then(StartedBatch::reply).boxed());
        }
        // A single server answers at once, so has nothing to overlap.
        Ok(started.and_then(StartedBatch::reply).boxed())
    }

    fn add_each(
        &self,
        caller: Caller,
        requests: impl Stream<Item = Result<AddRequest>> + Send + 'static,
    ) -> BoxStream<'static, Result<AddReply>> {
        let first = (self.begin_call(caller), until_stopping(requests, &self.stopping));
        let started = stream::try_unfold(first, |(mut call, mut requests)| async move {
            let Some(request) = requests.try_next().await? else { return Ok(None) };
            Ok(Some((call.start_add(request).await?, (call, requests))))
        });
        let metrics = Arc::clone(&self.metrics);
        let replies = overlap(started).and_then(StartedBatch::reply);
        replies.inspect_err(move |error| metrics.failures.note_failed_add(error)).boxed()
    }

    fn begin_call<R>(&self, caller: Caller) -> BatchCall<R> {
        BatchCall {
            backend: Arc::clone(&self.backend),
            metrics: Arc::clone(&self.metrics),
            caller,
            last_permit: None,
            sequence: Sequence::default(),
            keys_since_yield: 0,
        }
    }
}

/// Starts batches while those before them wait for the disk or for other replicas.
fn overlap<T: Send + 'static>(
    started: impl Stream<Item = Result<StartedBatch<T>>> + Send + 'static,
) -> impl Stream<Item = Result<StartedBatch<T>>> {
    run_ahead(started, MAX_WAITING_REPLY_BYTES, |batch| {
        batch.as_ref().map_or(0, |it| it.reply_bytes)
    })
}

/// What the batches of one call share. `R` is the right that each needs.
struct BatchCall<R> {
    backend: Arc<Backend>,
    metrics: Arc<Metrics>,
    caller: Caller,
    last_permit: Option<Permit<R>>,
    sequence: Sequence,
    keys_since_yield: usize,
}

impl BatchCall<Write> {
    async fn start_add(&mut self, request: AddRequest) -> Result<StartedBatch<AddReply>> {
        let AddRequest { batch, skips_answers, is_retry, is_resent } = request;
        let BatchRequest { name, keys, consistency, answer_form, lease } = batch;
        let keys = KeyBatch::new(keys, lease)?;
        let filter = self.authorize(name)?;
        let count = keys.count();
        self.yield_if_due(count).await;
        let answer_form = if skips_answers { AnswerForm::Omitted } else { answer_form };
        // A key that is not new may then be this caller's own, from the earlier try.
        let uncertain = is_retry || is_resent;
        let timer = self.metrics.time_add(count);
        let make_reply = move |outcome: AddOutcome| AddReply {
            key_count: count as u64,
            new_count: outcome.new.iter().map(|&is_new| u32::from(is_new)).sum::<u32>().into(),
            is_new: answer_form.encode(outcome.new),
            uncertain,
            rate_over_capacity: outcome.rate_over_capacity,
        };
        let name = filter.name().clone();
        let adding = self.backend.add(filter, keys, consistency, &mut self.sequence, make_reply);
        let pending = adding.await.map_err(|error| error.about(&name))?;
        Ok(StartedBatch { name, pending, reply_bytes: answer_form.reply_bytes(count), timer })
    }
}

impl BatchCall<Read> {
    async fn start_query(&mut self, request: BatchRequest) -> Result<StartedBatch<Answers>> {
        let BatchRequest { name, keys, consistency, answer_form, lease } = request;
        let keys = KeyBatch::new(keys, lease)?;
        let filter = self.authorize(name)?;
        let count = keys.count();
        self.yield_if_due(count).await;
        let timer = self.metrics.time_query(count);
        let make_reply = move |present| answer_form.encode(present);
        let name = filter.name().clone();
        let looking = self.backend.contains(filter, keys, consistency, make_reply);
        let pending = looking.await.map_err(|error| error.about(&name))?;
        Ok(StartedBatch { name, pending, reply_bytes: answer_form.reply_bytes(count), timer })
    }
}

impl<R: Right + Clone> BatchCall<R> {
    fn authorize(&mut self, name: String) -> Result<Permit<R>> {
        match &self.last_permit {
            Some(last) if name.is_empty() => Ok(last.clone()),
            _ => Ok(self.last_permit.insert(self.caller.authorize("name", name)?).clone()),
        }
    }

    async fn yield_if_due(&mut self, keys: usize) {
        if self.keys_since_yield >= KEYS_BETWEEN_YIELDS {
            self.keys_since_yield = 0;
            tokio::task::yield_now().await;
        }
        self.keys_since_yield += keys + BATCH_COST_KEYS;
    }
}

/// A batch whose reply is on its way.
struct StartedBatch<T> {
    name: Name,
    pending: Pending<T>,
    /// About the memory that the reply will hold.
    reply_bytes: usize,
    timer: BatchTimer,
}

impl<T: Send + 'static> StartedBatch<T> {
    async fn reply(self) -> Result<T> {
        let reply = self.pending.reply().await.map_err(|error| error.about(&self.name))?;
        self.timer.note_answered();
        Ok(reply)
    }
}

impl AnswerForm {
    fn encode(self, flags: Vec<bool>) -> Answers {
        match self {
            Self::Flags => Answers::Flags(flags),
            Self::Bitmap => Answers::Bitmap(bitmap::pack(&flags)),
            Self::Omitted => Answers::Omitted,
        }
    }

    fn reply_bytes(self, keys: usize) -> usize {
        match self {
            Self::Flags => REPLY_OVERHEAD_BYTES + keys,
            // An omitted one counts too, or nothing would bound the keys that a stream has under way.
            Self::Bitmap | Self::Omitted => REPLY_OVERHEAD_BYTES + keys / 8,
        }
    }
}
