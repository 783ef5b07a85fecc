//! Adds and queries. A batch takes one path, in unary and streaming calls alike.
//!
//! A stream reads a batch only when its reply has a place to wait, which is the back-pressure. The
//! first error ends it.

use std::pin::pin;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use tokio_util::sync::CancellationToken;

use super::access::{Caller, Permit, Read, Right, Subject, Write};
use super::backend::{Backend, Consistency, Pending};
use super::keys::{KeyBatch, KeyForm, PermittedBatch};
use super::read_ahead::prepare_ahead;
use super::sharded::{Joiner, Sharded};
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

#[derive(Clone, Copy, PartialEq)]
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
    sharded: Option<Arc<Sharded>>,
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
}

impl Batches {
    pub(super) fn new(
        backend: Arc<Backend>,
        sharded: Option<Arc<Sharded>>,
        metrics: Arc<Metrics>,
        stopping: CancellationToken,
    ) -> Self {
        Self { backend, sharded, metrics, stopping }
    }

    pub(crate) async fn add(&self, caller: Caller, request: AddRequest) -> Result<AddReply> {
        let add = async {
            let add = Names::new(caller).permit_add(request)?;
            self.begin_call().start_add(add).await?.reply().await
        };
        add.await.inspect_err(|error| self.metrics.failures.note_failed_add(error))
    }

    pub(crate) async fn contains(&self, caller: Caller, request: BatchRequest) -> Result<Answers> {
        let query = Names::new(caller).permit_query(request)?;
        self.begin_call().start_query(query).await?.reply().await
    }

    pub(crate) fn add_stream(
        &self,
        caller: Caller,
        requests: impl Stream<Item = Result<AddRequest>> + Send + 'static,
    ) -> Result<BoxStream<'static, Result<AddReply>>> {
        // Now, since once a stream has begun to answer, its client tries no other replica.
        self.check_serves()?;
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
        self.check_serves()?;
        let mut names = Names::new(caller);
        let requests = until_stopping(requests, &self.stopping);
        let queries = requests.map(move |request| names.permit_query(request?)).boxed();
        let first = (self.begin_call(), queries);
        let started = stream::try_unfold(first, |(mut call, mut queries)| async move {
            let Some(query) = queries.try_next().await? else { return Ok(None) };
            Ok(Some((call.start_query(query).await?, (call, queries))))
        });
        if self.backend.is_replicated() || self.sharded.is_some() {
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
        let mut names = Names::new(caller);
        let requests = until_stopping(requests, &self.stopping);
        let adds = requests.map(move |request| names.permit_add(request?)).boxed();
        let adds = prepare_ahead(Arc::clone(&self.backend), self.sharded.clone(), adds).boxed();
        let first = (self.begin_call(), adds);
        let started = stream::try_unfold(first, |(mut call, mut adds)| async move {
            let Some(add) = adds.try_next().await? else { return Ok(None) };
            Ok(Some((call.start_add(add).await?, (call, adds))))
        });
        let replies = overlap(started).and_then(StartedBatch::reply);
        let metrics = Arc::clone(&self.metrics);
        replies.inspect_err(move |error| metrics.failures.note_failed_add(error)).boxed()
    }

    fn check_serves(&self) -> Result<()> {
        self.backend.check_serves()?;
        self.sharded.as_ref().map_or(Ok(()), |sharded| sharded.sender.shards.seat().map(drop))
    }

    fn begin_call(&self) -> BatchCall {
        BatchCall {
            backend: Arc::clone(&self.backend),
            joiner: self.sharded.clone().map(Joiner::start),
            metrics: Arc::clone(&self.metrics),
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

/// The names of one call's batches.
struct Names {
    caller: Caller,
    last: Option<Name>,
}

/// What a batch asks besides its keys.
#[derive(Clone, Copy)]
struct BatchOptions {
    consistency: Consistency,
    answer_form: AnswerForm,
    /// Of an add: a key that is not new may be this caller's own, from an earlier try.
    uncertain: bool,
}

impl Names {
    fn new(caller: Caller) -> Self {
        Self { caller, last: None }
    }

    /// Each batch is authorized anew, since a token's scope may have changed.
    fn authorize<R: Right>(&mut self, name: String) -> Result<Permit<R>> {
        if let Some(last) = self.last.as_ref().filter(|it| name.is_empty() || name == it.as_str()) {
            return self.caller.authorize_name(last.clone());
        }
        let permit = self.caller.authorize("name", name)?;
        self.last = Some(permit.name().clone());
        Ok(permit)
    }

    fn permit_add(&mut self, request: AddRequest) -> Result<PermittedBatch<Write, BatchOptions>> {
        let AddRequest { mut batch, skips_answers, is_retry, is_resent } = request;
        if skips_answers {
            batch.answer_form = AnswerForm::Omitted;
        }
        self.permit(batch, is_retry || is_resent)
    }

    fn permit_query(
        &mut self,
        request: BatchRequest,
    ) -> Result<PermittedBatch<Read, BatchOptions>> {
        self.permit(request, false)
    }

    fn permit<R: Right>(
        &mut self,
        request: BatchRequest,
        uncertain: bool,
    ) -> Result<PermittedBatch<R, BatchOptions>> {
        let BatchRequest { name, keys, consistency, answer_form, lease } = request;
        let keys = Arc::new(KeyBatch::new(keys, lease)?);
        let options = BatchOptions { consistency, answer_form, uncertain };
        Ok(PermittedBatch { filter: self.authorize(name)?, keys, options })
    }
}

impl BatchOptions {
    fn add_reply(self, new: Vec<bool>, rate_over_capacity: Option<f64>) -> AddReply {
        AddReply {
            key_count: new.len() as u64,
            new_count: new.iter().map(|&is_new| u32::from(is_new)).sum::<u32>().into(),
            is_new: self.answer_form.encode(new),
            uncertain: self.uncertain,
            rate_over_capacity,
        }
    }
}

/// What the batches of one call share.
struct BatchCall {
    backend: Arc<Backend>,
    /// On shards, it takes every batch in place of the backend.
    joiner: Option<Joiner>,
    metrics: Arc<Metrics>,
    sequence: Sequence,
    keys_since_yield: usize,
}

impl BatchCall {
    async fn start_add(
        &mut self,
        PermittedBatch { filter, keys, options }: PermittedBatch<Write, BatchOptions>,
    ) -> Result<StartedBatch<AddReply>> {
        let count = keys.count();
        self.yield_if_due(count).await;
        let timer = self.metrics.time_add(count);
        let subject = filter.subject().clone();
        let BatchOptions { consistency, answer_form, .. } = options;
        let make_reply = move |new, rate_over_capacity| options.add_reply(new, rate_over_capacity);
        let pending = match &self.joiner {
            Some(joiner) => joiner.add(filter, keys, consistency, make_reply).await,
            None => {
                let make_reply = move |it: AddOutcome| make_reply(it.new, it.rate_over_capacity);
                self.backend.add(filter, keys, consistency, &mut self.sequence, make_reply).await
            }
        };
        let pending = pending.map_err(|error| subject.explain(error))?;
        Ok(StartedBatch { subject, pending, reply_bytes: answer_form.reply_bytes(count), timer })
    }

    async fn start_query(
        &mut self,
        PermittedBatch { filter, keys, options }: PermittedBatch<Read, BatchOptions>,
    ) -> Result<StartedBatch<Answers>> {
        let count = keys.count();
        self.yield_if_due(count).await;
        let timer = self.metrics.time_query(count);
        let subject = filter.subject().clone();
        let BatchOptions { consistency, answer_form, .. } = options;
        let make_reply = move |present| answer_form.encode(present);
        let pending = match &self.joiner {
            Some(joiner) => joiner.contains(filter, keys, consistency, make_reply).await,
            None => self.backend.contains(filter, keys, consistency, make_reply).await,
        };
        let pending = pending.map_err(|error| subject.explain(error))?;
        Ok(StartedBatch { subject, pending, reply_bytes: answer_form.reply_bytes(count), timer })
    }

    async fn yield_if_due(&mut self, keys: usize) {
        // A joiner does its work on another task.
        if self.joiner.is_some() {
            return;
        }
        if self.keys_since_yield >= KEYS_BETWEEN_YIELDS {
            self.keys_since_yield = 0;
            tokio::task::yield_now().await;
        }
        self.keys_since_yield += keys + BATCH_COST_KEYS;
    }
}

/// A batch whose reply is on its way.
struct StartedBatch<T> {
    subject: Subject,
    pending: Pending<T>,
    /// About the memory that the reply will hold.
    reply_bytes: usize,
    timer: BatchTimer,
}

impl<T: Send + 'static> StartedBatch<T> {
    async fn reply(self) -> Result<T> {
        let reply = self.pending.reply().await.map_err(|error| self.subject.explain(error))?;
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
