//! Sending a task to a shard, and again to another of its replicas if one fails.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::tasks::Task;
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::service::backend::Consistency;
use crate::shards::{Piece, Pieces, Purpose, Shards};

/// For how long work is tried again while it fails in a way that passes.
const RETRY_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(2);
const MAX_RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(in crate::service) struct TaskSender {
    pub(in crate::service) shards: Arc<Shards>,
}

/// The pace of one piece of work's retries.
#[derive(Default)]
pub(super) struct Patience {
    began: Option<Instant>,
}

impl TaskSender {
    /// Fails at once where the shard would fail only after waiting for its other replicas.
    pub(super) fn check_can_answer(&self, shard: u16, consistency: Consistency) -> Result<()> {
        if consistency == Consistency::Local || shard == self.shards.own_shard() {
            return Ok(());
        }
        self.shards.check_may_have_majority(shard)
    }

    /// For a task that changes nothing.
    pub(super) async fn read<T: DeserializeOwned>(&self, shard: u16, task: &Task) -> Result<T> {
        self.check_can_answer(shard, task.consistency())?;
        self.read_piece(shard, Piece::of(task)?).await?.value()
    }

    pub(super) async fn read_piece(&self, shard: u16, task: Piece) -> Result<Piece> {
        self.repeat(shard, Purpose::Read, task, |_| true).await.map_err(Error::before_any_change)
    }

    /// For a task that is safe to repeat.
    pub(super) async fn change<T: DeserializeOwned>(&self, shard: u16, task: &Task) -> Result<T> {
        self.repeat(shard, Purpose::Change, Piece::of(task)?, |_| true).await?.value()
    }

    /// For a task that must not be done twice.
    pub(super) async fn change_once<T: DeserializeOwned>(
        &self,
        shard: u16,
        task: &Task,
    ) -> Result<T> {
        let may_repeat = |error: &Error| !error.is_uncertain();
        self.repeat(shard, Purpose::Change, Piece::of(task)?, may_repeat).await?.value()
    }

    /// Returns the members of all shards that remain.
    pub(in crate::service) async fn remove_replicas(
        &self,
        addresses: &[String],
    ) -> Result<Vec<String>> {
        // Removing nobody gives the members. One that is no longer listed may be of any shard.
        let mut by_shard: Vec<Vec<String>> = Vec::new();
        for shard in 0..self.shards.count() {
            let members: Vec<String> = self.read(shard, &Task::RemoveReplicas(Vec::new())).await?;
            if members.iter().all(|member| addresses.contains(member)) {
                return Err(Error::ClusterState(format!(
                    "shard {shard} would have no member left, and shards cannot be removed"
                )));
            }
            by_shard.push(members);
        }
        let task = Task::RemoveReplicas(addresses.to_vec());
        let mut has_removed = false;
        for (shard, members) in (0..).zip(&mut by_shard) {
            let remaining: Vec<String> = match self.change(shard, &task).await {
                Err(error) if has_removed => return Err(error.after_a_change()),
                outcome => outcome?,
            };
            has_removed |= remaining != *members;
            *members = remaining;
        }
        Ok(by_shard.concat())
    }

    /// For a task with more pieces than one, in either direction. It is tried once.
    pub(super) fn stream(
        &self,
        shard: u16,
        purpose: Purpose,
        task: Piece,
        rest: BoxStream<'static, Piece>,
    ) -> Result<Pieces> {
        self.shards.run(shard, purpose, stream::iter([task]).chain(rest).boxed())
    }

    async fn repeat(
        &self,
        shard: u16,
        purpose: Purpose,
        task: Piece,
        may_repeat: impl Fn(&Error) -> bool,
    ) -> Result<Piece> {
        let mut patience = Patience::default();
        let mut may_be_done = false;
        loop {
            let once = async {
                only_reply(self.stream(shard, purpose, task.clone(), stream::empty().boxed())?)
                    .await
            };
            let error = match once.await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            may_be_done |= error.is_uncertain();
            if !(may_pass(&error) && may_repeat(&error) && patience.pause().await) {
                let is_changed = may_be_done && purpose == Purpose::Change;
                return Err(if is_changed { error.after_a_change() } else { error });
            }
        }
    }
}

/// Reads to the end, since a stream that is dropped early is reset.
pub(super) async fn only_reply(mut replies: Pieces) -> Result<Piece> {
    let reply = next_reply(&mut replies).await;
    replies.next().await;
    reply
}

pub(super) async fn next_reply(replies: &mut Pieces) -> Result<Piece> {
    replies.try_next().await?.ok_or_else(|| Error::Interrupted("a shard gave no answer".into()))
}

/// Whether another replica, or the same a moment later, may do better.
pub(super) fn may_pass(error: &Error) -> bool {
    use ErrorReason::{Interrupted, NoMajority, NoWriter, NotReady, ShuttingDown};
    !matches!(error, Error::ShardDown { .. } | Error::NotHashed(_) | Error::Outside(_))
        && matches!(error.reason(), NoWriter | NotReady | ShuttingDown | NoMajority | Interrupted)
}

impl Patience {
    /// Waits before another try, or says that there is to be none.
    pub(super) async fn pause(&mut self) -> bool {
        let waited = self.began.get_or_insert_with(Instant::now).elapsed();
        if waited > RETRY_TIMEOUT {
            return false;
        }
        sleep((waited / 2).clamp(FIRST_RETRY_PAUSE, MAX_RETRY_PAUSE)).await;
        true
    }
}
