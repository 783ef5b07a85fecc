//! Joining the batches of one call, before they are split among the parts.
//!
//! A message between servers costs as much as thousands of keys, and a part's share of one batch is
//! far less. So a bulk job's batches pile up while earlier ones are on their way.
//!
//! The joiner is a task of its own. So a batch that it has taken is applied, and gives its memory
//! back, even if the client reads no reply.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::Sharded;
use super::adds::{AddSequence, Adds};
use super::joined_batches::{Answered, Errand, JoinedBatches, Operation, WaitingBatch};
use crate::catalog::Name;
use crate::error::{Error, Result};
use crate::service::access::{Permit, Read, Write};
use crate::service::backend::{Consistency, Pending};
use crate::service::keys::KeyBatch;
use crate::store::Keys;
use crate::writer::AddOutcome;

/// Under half of what the client libraries send ahead, so that they fill one while another runs.
const MAX_JOINED_KEYS: usize = 120_000;

/// A call that has this many keys on their way is a bulk job. Any other never waits for more.
const BULK_KEYS: usize = 1024;

/// Keys are kept until they are answered, so long ones count as several.
const QUOTA_BYTES_PER_KEY: usize = 32;

/// Takes the batches of one call. Each method returns once the next batch may come.
pub(in crate::service) struct Joiner {
    sharded: Arc<Sharded>,
    outbox: mpsc::UnboundedSender<WaitingBatch>,
    /// Each reply holds it too, so that it stops once the caller has gone.
    task: Arc<AbortOnDropHandle<()>>,
}

struct JoinerTask {
    sharded: Arc<Sharded>,
    inbox: mpsc::UnboundedReceiver<WaitingBatch>,
    /// It could not join those before it.
    left_over: Option<WaitingBatch>,
    sequence: AddSequence,
    running: Running,
}

#[derive(Default)]
struct Running {
    /// Each ends with its number of keys.
    tasks: JoinSet<usize>,
    key_count: usize,
}

impl Joiner {
    pub(in crate::service) fn start(sharded: Arc<Sharded>) -> Self {
        let (outbox, inbox) = mpsc::unbounded_channel();
        let task = JoinerTask {
            sharded: Arc::clone(&sharded),
            inbox,
            left_over: None,
            sequence: AddSequence::default(),
            running: Running::default(),
        };
        Self { sharded, outbox, task: Arc::new(AbortOnDropHandle::new(tokio::spawn(task.run()))) }
    }

    /// `make_reply` is given which keys were new, and the filter's rate if that is too high.
    pub(in crate::service) async fn add<T: Send + 'static>(
        &self,
        filter: Permit<Write>,
        keys: Arc<KeyBatch>,
        consistency: Consistency,
        make_reply: impl FnOnce(Vec<bool>, Option<f64>) -> T + Send + 'static,
    ) -> Result<Pending<T>> {
        let make_reply = |it: Answered| make_reply(it.flags, it.rate_over_capacity);
        let errand = Errand { operation: Operation::Add, name: filter.into_name(), consistency };
        self.take(errand, keys, make_reply).await
    }

    /// `make_reply` is given each key's "maybe".
    pub(in crate::service) async fn contains<T: Send + 'static>(
        &self,
        filter: Permit<Read>,
        keys: Arc<KeyBatch>,
        consistency: Consistency,
        make_reply: impl FnOnce(Vec<bool>) -> T + Send + 'static,
    ) -> Result<Pending<T>> {
        let make_reply = |it: Answered| make_reply(it.flags);
        let errand = Errand { operation: Operation::Query, name: filter.into_name(), consistency };
        self.take(errand, keys, make_reply).await
    }

    async fn take<T: Send + 'static>(
        &self,
        errand: Errand,
        keys: Arc<KeyBatch>,
        make_reply: impl FnOnce(Answered) -> T + Send + 'static,
    ) -> Result<Pending<T>> {
        let quota = match errand.operation {
            Operation::Add => &self.sharded.add_quota,
            Operation::Query => &self.sharded.query_quota,
        };
        let weight = keys.count().max(keys.size_bytes() / QUOTA_BYTES_PER_KEY);
        keys.hold(quota.acquire(&errand.name, weight).await);
        let (replier, reply) = oneshot::channel();
        let answer = Box::new(move |outcome: Result<Answered>| {
            // The caller may have gone.
            let _ = replier.send(outcome.map(make_reply));
        });
        let batch = WaitingBatch { errand, keys, answer };
        self.outbox.send(batch).map_err(|_| Error::earlier_batch_failed())?;
        Ok(Pending::Joined { reply, _joiner: Arc::clone(&self.task) })
    }
}

impl JoinerTask {
    async fn run(mut self) {
        while let Some(joined) = self.join_next().await
            && self.start(joined).await.is_continue()
        {}
        // Batches behind a failure must not keep their quota while earlier ones run.
        drop((self.inbox, self.left_over));
        self.running.wait_until_below(0).await;
    }

    async fn join_next(&mut self) -> Option<JoinedBatches> {
        let first = match self.left_over.take() {
            Some(batch) => batch,
            None => self.inbox.recv().await?,
        };
        let most_keys = if self.may_join(&first.errand.name) { MAX_JOINED_KEYS } else { 0 };
        let mut joined = JoinedBatches::new(first, most_keys);
        while !joined.is_full() && self.left_over.is_none() {
            let next = tokio::select! {
                biased;
                next = self.inbox.recv() => next,
                () = self.running.wait_until_below(BULK_KEYS) => None,
            };
            let Some(next) = next else { break };
            self.left_over = joined.try_push(next).err();
        }
        Some(joined)
    }

    /// A filter of one part gains nothing, and one that refuses adds must judge each batch alone.
    fn may_join(&self, name: &Name) -> bool {
        let known = self.sharded.locator.known(name);
        known.is_some_and(|it| it.location.part_count > 1 && !it.is_refusing.load(Relaxed))
    }

    /// Returns once the next may start. A break means that the call has failed.
    async fn start(&mut self, joined: JoinedBatches) -> ControlFlow<()> {
        let Sharded { adds, queries, .. } = &*self.sharded;
        let Errand { operation, name, consistency } = joined.errand.clone();
        let (keys, key_count) = (joined.keys(), joined.key_count());
        if operation == Operation::Query {
            let asking = Arc::clone(queries).contains(name, keys, consistency);
            let answered = |flags| Answered { flags, rate_over_capacity: None };
            self.running.spawn(key_count, async move { joined.answer(asking.await.map(answered)) });
            return ControlFlow::Continue(());
        }
        match adds.start(name, keys, consistency, &mut self.sequence).await {
            Ok(adding) => {
                self.running.spawn(key_count, finish_add(Arc::clone(adds), adding, joined));
                ControlFlow::Continue(())
            }
            Err(error) => {
                joined.answer(Err(error));
                ControlFlow::Break(())
            }
        }
    }
}

async fn finish_add(
    adds: Arc<Adds>,
    adding: impl Future<Output = Result<AddOutcome>>,
    joined: JoinedBatches,
) {
    match adding.await {
        // Then no key of these or of any later batch was added, and the first few may fit.
        Err(error) if error.is_for_lack_of_room() && joined.has_several() => {
            Box::pin(add_one_by_one(&adds, joined)).await;
        }
        outcome => joined.answer(outcome.map(Answered::from)),
    }
}

async fn add_one_by_one(adds: &Arc<Adds>, joined: JoinedBatches) {
    let mut sequence = AddSequence::default();
    for single in joined.into_singles() {
        let Errand { name, consistency, .. } = single.errand.clone();
        let starting = adds.start(name, single.keys(), consistency, &mut sequence);
        let outcome = starting.try_flatten().await;
        let has_failed = outcome.is_err();
        single.answer(outcome.map(Answered::from));
        if has_failed {
            return;
        }
    }
}

impl Running {
    fn spawn(&mut self, key_count: usize, work: impl Future<Output = ()> + Send + 'static) {
        while let Some(ended) = self.tasks.try_join_next() {
            self.key_count -= ended.unwrap_or(0);
        }
        self.key_count += key_count;
        self.tasks.spawn(work.map(move |()| key_count));
    }

    /// Or until none runs.
    async fn wait_until_below(&mut self, key_count: usize) {
        while self.key_count >= key_count
            && let Some(ended) = self.tasks.join_next().await
        {
            self.key_count -= ended.unwrap_or(0);
        }
    }
}
