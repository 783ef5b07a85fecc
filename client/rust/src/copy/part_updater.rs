//! Keeping one part of a copy up to date, through one subscription after another.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{self as engine, Header, Mirror, Pairing, Part, Update};
use tokio::time::sleep;

use super::state::Bits;
use super::task::Task;
use crate::connection::Connection;
use crate::retry::backoff;
use crate::subscription::Subscription;
use crate::{Error, ErrorKind, Result};

/// A copy with a long staleness still notices within about this that its replica is gone.
const LONGEST_MARK_PERIOD: Duration = Duration::from_secs(5);

/// Allocating or comparing more than this would hold up the runtime's other tasks.
const MAX_INLINE_BYTES: u128 = 4 << 20;

pub(super) struct PartUpdater<'a> {
    pub task: &'a Task,
    pub connection: Arc<Connection>,
    pub part: Part,
    /// Since the last mark.
    pub failures: u64,
}

/// The bits, and the layout that updates refer to.
#[derive(Clone)]
struct Target {
    bits: Arc<Bits>,
    layout: Arc<Pairing>,
}

impl PartUpdater<'_> {
    /// Returns a refusal. Through any other failure it keeps the bits, and tries again.
    pub async fn run(mut self) -> Error {
        loop {
            let mut has_begun = false;
            let Err(error) = self.follow(&mut has_begun).await;
            if !error.is_retryable() {
                return error;
            }
            // The start of a subscription has had its retries.
            if !has_begun || !self.connection.policy.has_retries(self.failures) {
                self.task.tell_failure(&error);
            }
            self.failures += 1;
            self.task.state.part(self.part.index).note_problem(error);
            sleep(backoff(self.failures)).await;
        }
    }

    async fn follow(&mut self, has_begun: &mut bool) -> Result<Infallible> {
        let Task { filter, state, .. } = self.task;
        let mark_period = (state.max_staleness / 2).min(LONGEST_MARK_PERIOD);
        let mut updates =
            Subscription::start(&self.connection, filter.name(), self.part, mark_period).await?;
        *has_begun = true;
        let mut target = None;
        loop {
            match (updates.next().await?, &target) {
                (Update::Layout { uid, header, .. }, _) => {
                    // Or the bits of a filter that was replaced would stay while the new ones come.
                    drop(target.take());
                    target = Some(self.take_layout(uid, header).await?);
                }
                (Update::Branches { first, digests }, Some(target)) => {
                    let compare = move |Target { bits, layout }| {
                        let own = bits.mirror.filter().replication();
                        layout.digest_differing_leaves(own, first, &digests)
                    };
                    updates.answer(target.clone().work(compare).await?);
                }
                (Update::Patches(patches), Some(Target { bits, layout })) => {
                    for (layer, patch) in patches {
                        bits.mirror.apply(layout, layer, &patch).map_err(from_engine)?;
                    }
                }
                (Update::Mark(asked_at), Some(target)) => {
                    state.note_mark(self.part.index, &target.bits, asked_at);
                    self.failures = 0;
                    self.task.tell_if_complete();
                }
                (_, None) => return Err(Error::bad_reply("does not begin with a layout")),
            }
        }
    }

    async fn take_layout(&self, uid: Option<u128>, header: Header) -> Result<Target> {
        let Part { index, count } = self.part;
        let needed = header.memory_bytes();
        self.task.check_fits(needed.saturating_add(self.task.state.needed_bytes_beside(index)))?;
        let part = self.task.state.part(index);
        let bits = match part.bits().filter(|bits| uid.is_some() && bits.uid == uid) {
            Some(bits) => bits,
            None => Arc::new(Bits::new(uid, count, Mirror::new(&header).map_err(from_engine)?)),
        };
        part.set_bits(Some(Arc::clone(&bits)), needed as u64);
        let target = Target { bits, layout: Arc::new(Pairing::same(header)) };
        let allocate = |Target { bits, layout }| bits.mirror.take_layout(&layout);
        target.clone().work(allocate).await?.map_err(from_engine)?;
        Ok(target)
    }
}

impl Target {
    /// Runs `work`, whose time follows the filter's size.
    async fn work<T: Send + 'static>(
        self,
        work: impl FnOnce(Self) -> T + Send + 'static,
    ) -> Result<T> {
        if self.layout.giver().memory_bytes() <= MAX_INLINE_BYTES {
            return Ok(work(self));
        }
        tokio::task::spawn_blocking(|| work(self)).await.map_err(|_| Error::no_runtime())
    }
}

fn from_engine(error: engine::Error) -> Error {
    match error {
        engine::Error::OutOfMemory { .. } | engine::Error::OverBudget { .. } => {
            Error::new(ErrorKind::MemoryExhausted, format!("cannot keep a copy: {error}"))
        }
        error => Error::bad_reply(format!("is invalid: {error}")),
    }
}
