//! Keeping one filter merged into another.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::{FollowRequest, MergeRequest};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;

use crate::connection::{Connection, Stub};
use crate::merge::call_with_peer;
use crate::retry::backoff;
use crate::{Error, ErrorKind, Filter, MergeFrom, Result};

/// [`Follower::next`] waits no longer, so that a lag that grows is seen.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);

/// Between tries, while the target has no room.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Has the server keep a filter up to date with another, until it is dropped. It goes on through
/// restarts and failovers of either side.
#[derive(Debug)]
pub struct Follower {
    progress: watch::Receiver<Progress>,
    _task: JoinSet<()>,
}

/// How a [`Follower`] is doing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FollowStatus {
    /// The target has every key that the source acknowledged more than this long ago. `None` until
    /// it has first caught up.
    pub lag: Option<Duration>,
    /// The target's false-positive rate, as of then.
    pub estimated_fp_rate: Option<f64>,
    /// Why it is not keeping up, if it knows. It goes on trying.
    pub problem: Option<Error>,
}

#[derive(Debug, Default)]
struct Progress {
    /// The moment of the source that the target has all of, and the target's rate.
    caught_up: Option<(Instant, f64)>,
    problem: Option<Error>,
    has_ended: bool,
}

impl Filter {
    /// Merges `from` into this filter, and goes on merging what it gains. Two filters that both
    /// take adds need [`stack`](MergeFrom::stack). Call it within a Tokio runtime.
    ///
    /// ```no_run
    /// # use bloomsmith_client::{Filter, MergeFrom, Result};
    /// # async fn run(filter: Filter) -> Result<()> {
    /// let mut follower = filter.follow(MergeFrom::new("seen").peer("west:50051").stack())?;
    /// loop {
    ///     println!("lag: {:?}", follower.next().await?.lag);
    /// }
    /// # }
    /// ```
    pub fn follow(&self, from: MergeFrom) -> Result<Follower> {
        if from.clone().into_request(self.name())?.dry_run {
            return Err(Error::new(ErrorKind::InvalidRequest, "a follower has no dry run"));
        }
        let runtime = tokio::runtime::Handle::try_current().map_err(|_| Error::no_runtime())?;
        let (sender, progress) = watch::channel(Progress::default());
        let following = Following {
            connection: self.session().for_held_stream(),
            name: self.name().to_owned(),
            from,
            progress: sender,
            failures: 0,
        };
        let mut task = JoinSet::new();
        task.spawn_on(following.run(), &runtime);
        Ok(Follower { progress, _task: task })
    }
}

impl Follower {
    /// Waits for news, but for no more than a second. An error means that it has stopped, for a
    /// cause that trying again would not mend. Safe to cancel.
    pub async fn next(&mut self) -> Result<FollowStatus> {
        let changed = timeout(LONGEST_SILENCE, self.progress.changed()).await;
        let status = self.status()?;
        if matches!(changed, Ok(Err(_))) { Err(Error::no_runtime()) } else { Ok(status) }
    }

    /// Like [`next`](Self::next), without waiting.
    pub fn status(&self) -> Result<FollowStatus> {
        match &*self.progress.borrow() {
            Progress { problem: Some(error), has_ended: true, .. } => Err(error.clone()),
            Progress { caught_up, problem, .. } => Ok(FollowStatus {
                lag: caught_up.map(|(as_of, _)| as_of.elapsed()),
                estimated_fp_rate: caught_up.map(|(_, rate)| rate),
                problem: problem.clone(),
            }),
        }
    }
}

struct Following {
    connection: Arc<Connection>,
    name: String,
    from: MergeFrom,
    progress: watch::Sender<Progress>,
    /// Since the last reply.
    failures: u64,
}

impl Following {
    async fn run(mut self) {
        loop {
            let Err(error) = self.call().await;
            let has_worked = self.progress.borrow().caught_up.is_some();
            let has_ended = !(error.is_retryable() || (has_worked && may_pass(error.kind())));
            self.failures += 1;
            let pause = pause_after(error.kind(), self.failures);
            self.progress.send_modify(|it| (it.problem, it.has_ended) = (Some(error), has_ended));
            if has_ended {
                return;
            }
            sleep(pause).await;
        }
    }

    async fn call(&mut self) -> Result<Infallible> {
        let MergeRequest { name, source, peer, force, stack, .. } =
            self.from.clone().into_request(&self.name)?;
        let request = FollowRequest { name, source, peer, force, stack };
        let follow = |mut stub: Stub, request| async move { stub.follow(request).await };
        let (mut replies, route) =
            call_with_peer(&self.connection, request.peer.as_ref(), &request, follow).await?;
        loop {
            let ended = || Status::unavailable("the stream ended early");
            let reply = async { replies.message().await?.ok_or_else(ended) };
            let reply = route.attempt(reply, true).await.map_err(|failure| failure.error)?;
            let lag = reply.lag.and_then(|lag| lag.try_into().ok());
            let as_of = lag.and_then(|lag| Instant::now().checked_sub(lag));
            let as_of = as_of.ok_or_else(|| Error::bad_reply("has no lag"))?;
            self.failures = 0;
            let caught_up = Some((as_of, reply.estimated_fp_rate));
            self.progress.send_replace(Progress { caught_up, ..Progress::default() });
        }
    }
}

fn pause_after(kind: ErrorKind, failures: u64) -> Duration {
    match kind {
        // These can come after all that differs has been sent.
        ErrorKind::MemoryExhausted | ErrorKind::OverCap | ErrorKind::StorageFailed => {
            LONGEST_PAUSE.min(Duration::from_millis(250) * (1 << failures.min(16)))
        }
        _ => backoff(failures),
    }
}

/// At the start these are mistakes. Later they are troubles that someone will mend, such as a
/// filter that is being made anew, a full disk, or a token that is being changed.
fn may_pass(kind: ErrorKind) -> bool {
    !matches!(kind, ErrorKind::MergeTooFull | ErrorKind::Incompatible)
}
