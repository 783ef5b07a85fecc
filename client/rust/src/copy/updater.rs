//! The task that keeps a copy up to date, through one subscription after another.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{self as engine, Header, Mirror, Pairing, Part, Update};
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::state::{Bits, State};
use crate::connection::Connection;
use crate::retry::backoff;
use crate::subscription::Subscription;
use crate::{Error, ErrorKind, Result};

/// A copy with a long staleness still notices within about this that its replica is gone.
const LONGEST_MARK_PERIOD: Duration = Duration::from_secs(5);

/// After a refusal, which only someone else can mend.
const REFUSAL_PAUSE: Duration = Duration::from_secs(2);

/// Allocating or comparing more than this would hold up the runtime's other tasks.
const MAX_INLINE_BYTES: u128 = 4 << 20;

pub(super) struct Updater {
    pub connection: Arc<Connection>,
    pub name: String,
    pub max_bytes: u64,
    pub state: Arc<State>,
    /// Told of the first mark, or of an error that ends the wait for it.
    pub first_outcome: Option<oneshot::Sender<Result<()>>>,
    /// Since the last mark.
    pub failures: u64,
}

/// The bits, and the layout that updates refer to.
#[derive(Clone)]
struct Target {
    bits: Arc<Bits>,
    layout: Arc<Pairing>,
}

impl Updater {
    pub async fn run(mut self) {
        loop {
            let mut has_begun = false;
            let Err(error) = self.follow(&mut has_begun).await;
            // The start of a subscription has had its retries.
            if !has_begun
                || !error.is_retryable()
                || !self.connection.policy.has_retries(self.failures)
            {
                self.tell(Err(error.clone()));
            }
            self.failures += 1;
            let pause = if error.is_retryable() {
                backoff(self.failures)
            } else {
                // The filter is gone or too large, or is no longer this token's to read.
                self.state.set_bits(None);
                REFUSAL_PAUSE
            };
            self.state.note_problem(error.with_uncertainty(false));
            sleep(pause).await;
        }
    }

    async fn follow(&mut self, has_begun: &mut bool) -> Result<Infallible> {
        let mark_period = (self.state.max_staleness / 2).min(LONGEST_MARK_PERIOD);
        let mut updates =
            Subscription::start(&self.connection, &self.name, Part::WHOLE, mark_period).await?;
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
                    self.state.note_mark(&target.bits, asked_at);
                    self.failures = 0;
                    self.tell(Ok(()));
                }
                (_, None) => return Err(Error::bad_reply("does not begin with a layout")),
            }
        }
    }

    async fn take_layout(&self, uid: Option<u128>, header: Header) -> Result<Target> {
        let needed = header.memory_bytes();
        if needed > self.max_bytes.into() {
            let Self { name, max_bytes, .. } = self;
            let message = format!(
                "a copy of {name:?} needs {needed} bytes, and its max_bytes is {max_bytes}"
            );
            return Err(Error::new(ErrorKind::MemoryExhausted, message));
        }
        let bits = match self.state.bits().filter(|bits| uid.is_some() && bits.uid == uid) {
            Some(bits) => bits,
            None => Arc::new(Bits::new(uid, Mirror::new(&header).map_err(from_engine)?)),
        };
        self.state.set_bits(Some(Arc::clone(&bits)));
        let target = Target { bits, layout: Arc::new(Pairing::same(header)) };
        let allocate = |Target { bits, layout }| bits.mirror.take_layout(&layout);
        target.clone().work(allocate).await?.map_err(from_engine)?;
        Ok(target)
    }

    fn tell(&mut self, outcome: Result<()>) {
        if let Some(waiting) = self.first_outcome.take() {
            // Nobody may be waiting.
            let _ = waiting.send(outcome.map_err(|error| error.with_uncertainty(false)));
        }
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
