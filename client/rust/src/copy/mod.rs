//! A copy of a filter in this process.
//!
//! `state` is what queries read, and `updater` is the task that writes it, with a `part_updater`
//! for each part of the filter. `task` has what those share.

mod part_updater;
mod state;
mod task;
mod updater;

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter as engine;
use bloomsmith_proto::limits::MAX_KEY_BYTES;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::{Consistency, Error, ErrorKind, Filter, Key, KeyBatch, KeyRef, KeyWriter, Result};
use state::State;
use task::Task;
use updater::Updater;

const SHORTEST_STALENESS: Duration = Duration::from_millis(10);
const LONGEST_STALENESS: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const DEFAULT_MAX_BYTES: u64 = 1 << 30;

/// How to keep a [`LiveCopy`]. A [`Duration`] converts to this, as its `max_staleness`.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct CopyOptions {
    max_staleness: Duration,
    max_bytes: u64,
}

impl CopyOptions {
    /// The copy has every key that was acknowledged more than this long ago: from 10 ms to a year.
    /// With less than twice the round trip to the server, it often has to ask.
    pub fn max_staleness(max_staleness: Duration) -> Self {
        Self { max_staleness, max_bytes: DEFAULT_MAX_BYTES }
    }

    /// The most memory that its bits may take, in all parts together. The default is 1 GiB. While
    /// the filter is larger, the copy holds nothing and asks the server.
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }
}

impl From<Duration> for CopyOptions {
    fn from(max_staleness: Duration) -> Self {
        Self::max_staleness(max_staleness)
    }
}

/// A filter's bits in this process, which a task keeps up to date. Cheap to clone, and to share
/// between threads. The task ends with the last clone.
///
/// It never says "no" to a key that was acknowledged more than `max_staleness` ago. When it cannot
/// be sure of that, it asks the server.
#[derive(Clone)]
pub struct LiveCopy {
    filter: Filter,
    state: Arc<State>,
    _updater: Arc<JoinSet<()>>,
}

impl Filter {
    /// Downloads the filter, and returns a copy that answers queries without a call.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # async fn run(revoked: bloomsmith_client::Filter) -> bloomsmith_client::Result<()> {
    /// let copy = revoked.copy(Duration::from_secs(1)).await?;
    /// let may_be_revoked = copy.contains("token-17").await?;
    /// # Ok(()) }
    /// ```
    pub async fn copy(&self, options: impl Into<CopyOptions>) -> Result<LiveCopy> {
        let (copy, first_outcome) = LiveCopy::start(self, options.into())?;
        first_outcome.await.unwrap_or_else(|_| Err(Error::no_runtime()))?;
        Ok(copy)
    }

    /// Like [`copy`](Self::copy), but returns at once, with a copy that asks the server until it
    /// is complete. Call it within a Tokio runtime.
    pub fn start_copy(&self, options: impl Into<CopyOptions>) -> Result<LiveCopy> {
        Ok(LiveCopy::start(self, options.into())?.0)
    }
}

impl LiveCopy {
    fn start(
        filter: &Filter,
        CopyOptions { max_staleness, max_bytes }: CopyOptions,
    ) -> Result<(Self, oneshot::Receiver<Result<()>>)> {
        if !(SHORTEST_STALENESS..=LONGEST_STALENESS).contains(&max_staleness) {
            let message =
                format!("max_staleness is {max_staleness:?}, but must be from 10 ms to a year");
            return Err(Error::new(ErrorKind::InvalidRequest, message));
        }
        let runtime = tokio::runtime::Handle::try_current().map_err(|_| Error::no_runtime())?;
        let state = Arc::new(State::new(max_staleness));
        let (sender, first_outcome) = oneshot::channel();
        let filter = filter.with_consistency(Consistency::Majority);
        let task = Task {
            filter: filter.clone(),
            max_bytes,
            state: Arc::clone(&state),
            first_outcome: Some(sender).into(),
        };
        let updater = Updater { task, connection: filter.session().for_held_stream() };
        let mut running = JoinSet::new();
        running.spawn_on(updater.run(), &runtime);
        Ok((Self { filter, state, _updater: Arc::new(running) }, first_outcome))
    }

    /// False if the key was certainly not added more than `max_staleness` ago. It fails only if
    /// it has to ask the server, and that fails.
    #[inline]
    pub async fn contains(&self, key: impl Key) -> Result<bool> {
        match self.try_contains(&key) {
            Some(answer) => Ok(answer),
            None => Box::pin(self.filter.contains(key)).await,
        }
    }

    /// [`contains`](Self::contains) for each key, in order.
    pub async fn contains_all<K: Key, I: Iterator<Item = K>>(
        &self,
        keys: impl IntoIterator<IntoIter = I>,
    ) -> Result<Vec<bool>> {
        let mut keys = keys.into_iter();
        let mut batch = KeyBatch::new();
        let mut answers = Vec::new();
        loop {
            batch.clear();
            while !batch.is_full()
                && let Some(key) = keys.next()
            {
                batch.push(key);
            }
            match self.try_contains_batch(&batch) {
                Some(mut found) => answers.append(&mut found),
                None => {
                    answers.extend(self.filter.contains_batch(batch.clone()).await?.answers());
                }
            }
            if !batch.is_full() {
                return Ok(answers);
            }
        }
    }

    /// What [`contains`](Self::contains) would say, or `None` if it would ask the server. This
    /// takes no lock and needs no runtime.
    #[inline]
    pub fn try_contains(&self, key: impl Key) -> Option<bool> {
        thread_local!(static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
        let mut data = BUFFER.try_with(Cell::take).unwrap_or_default();
        let mut int_count = 0;
        data.clear();
        key.write_key(KeyWriter { data: &mut data, int_count: &mut int_count });
        // The server refuses such a key, and says why.
        if data.len() > MAX_KEY_BYTES {
            return None;
        }
        let key = match data.first_chunk() {
            Some(int) if int_count > 0 => engine::Key::Int(i64::from_le_bytes(*int)),
            _ => engine::Key::Bytes(&data),
        };
        let answer = self.state.contains(key);
        let _ = BUFFER.try_with(|buffer| buffer.set(data));
        answer
    }

    /// [`try_contains`](Self::try_contains) for each key. It is several times as fast for many.
    pub fn try_contains_batch(&self, batch: &KeyBatch) -> Option<Vec<bool>> {
        batch.check_one_type().ok()?;
        let mut is_too_long = false;
        let keys = batch.iter().map(|key| match key {
            KeyRef::Int(int) => engine::Key::Int(int),
            KeyRef::Bytes(bytes) => {
                is_too_long |= bytes.len() > MAX_KEY_BYTES;
                engine::Key::Bytes(bytes)
            }
        });
        let answers = self.state.contains_all(keys);
        answers.filter(|_| !is_too_long)
    }

    /// It has every key that was acknowledged more than this long ago. `None` while it has no
    /// complete bits. Of a sharded filter, this is the age of the oldest part.
    pub fn age(&self) -> Option<Duration> {
        self.state.age()
    }

    /// The memory that its bits take.
    pub fn size_bytes(&self) -> u64 {
        self.state.size_bytes()
    }

    /// Why it is not being kept up to date, if it is not. It goes on trying.
    pub fn problem(&self) -> Option<Error> {
        self.state.problem()
    }

    /// The filter that it is a copy of.
    pub fn filter(&self) -> &Filter {
        &self.filter
    }
}

impl fmt::Debug for LiveCopy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LiveCopy").field("filter", &self.filter).field("age", &self.age()).finish()
    }
}
