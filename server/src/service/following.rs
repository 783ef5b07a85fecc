//! The calls that last: a subscription, and a merge that follows its source.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{Ask, Update};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::access::{Admin, Caller, Read};
use super::backend::Backend;
use super::sharded::Sharded;
use super::stopping::until_stopping;
use super::transfers::MergeRequest;
use crate::contract::SubscriptionSubject;
use crate::error::{Error, Result};
use crate::metrics::Metrics;
use crate::pipeline::latest_reports;
use crate::store::MergeOptions;
use crate::writer::FollowProgress;

/// A call that is silent ends within this once its token has lost its role.
const TOKEN_CHECK_PERIOD: Duration = Duration::from_secs(2);

pub(crate) struct Following {
    backend: Arc<Backend>,
    sharded: Option<Arc<Sharded>>,
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
}

impl Following {
    pub(super) fn new(
        backend: Arc<Backend>,
        sharded: Option<Arc<Sharded>>,
        metrics: Arc<Metrics>,
        stopping: CancellationToken,
    ) -> Self {
        Self { backend, sharded, metrics, stopping }
    }

    /// Each of `requests` has a subject, of which only the first counts.
    pub(crate) fn subscribe(
        &self,
        caller: Caller,
        requests: impl Stream<Item = Result<(SubscriptionSubject, Ask)>> + Send + 'static,
    ) -> Result<BoxStream<'static, Result<Update>>> {
        self.backend.check_serves()?;
        let (backend, sharded) = (Arc::clone(&self.backend), self.sharded.clone());
        let start = async move {
            let mut requests = requests.boxed();
            let (subject, ask) = requests.try_next().await?.unzip();
            let SubscriptionSubject { name, part } = subject.unwrap_or_default();
            let filter = caller.authorize::<Read>("name", name)?;
            let Some(Ask::Mark(first_mark)) = ask else {
                return Err(Error::InvalidRequest("the first message must ask for a mark".into()));
            };
            let asks = requests.map_ok(|(_, ask)| ask).boxed();
            let updates = match sharded {
                Some(sharded) => sharded.exports.subscribe(&filter, part, first_mark, asks).await?,
                None => backend.subscribe(&filter, part, first_mark, asks),
            };
            Ok(while_allowed(updates, move || caller.authorize_again(&filter)))
        };
        Ok(until_stopping(start.try_flatten_stream(), &self.stopping))
    }

    pub(crate) fn follow(
        &self,
        caller: Caller,
        request: MergeRequest,
    ) -> Result<BoxStream<'static, Result<FollowProgress>>> {
        let MergeRequest { name, source, peer, force, dry_run, stack } = request;
        let target = caller.authorize::<Admin>("name", name)?;
        let source = caller.authorize::<Read>("source", source)?;
        if peer.is_none() && source.name() == target.name() {
            let message = "a filter cannot follow itself: give the source's server, as with --peer";
            return Err(Error::InvalidRequest(message.into()));
        }
        self.backend.check_serves()?;
        let options = MergeOptions { force, dry_run, stack, follows: true, ..Default::default() };
        let pull = self.backend.prepare_pull(&target, &source, peer, options)?;
        let peer = pull.source.peer.as_ref().map_or("", |peer| &peer.address);
        let lag =
            self.metrics.followers.track(target.name().as_str(), source.name().as_str(), peer);
        let (backend, subject) = (Arc::clone(&self.backend), target.subject().clone());
        let sharded = self.sharded.clone();
        let reports = latest_reports(|report| async move {
            let report = |progress: FollowProgress| {
                lag.note(progress.as_of);
                report(progress);
            };
            let ended = match sharded {
                Some(sharded) => sharded.merges.follow(&pull, &report).await,
                None => backend.follow(&pull, &report).await,
            };
            ended.map_err(|error| subject.explain(error))
        });
        let check = move || caller.authorize_again(&target).and(caller.authorize_again(&source));
        Ok(until_stopping(while_allowed(reports, check), &self.stopping))
    }
}

/// `replies`, but with an error in place of any that comes once `check` fails. Only a request has its
/// token checked again by itself, and these calls can go on without one.
fn while_allowed<T: Send + 'static>(
    replies: impl Stream<Item = Result<T>> + Send + 'static,
    check: impl Fn() -> Result<()> + Send + 'static,
) -> impl Stream<Item = Result<T>> + Send {
    enum Event<T> {
        Reply(Result<T>),
        Tick,
        End,
    }
    let replies = replies.map(Event::Reply).chain(stream::once(ready(Event::End)));
    let ticks = stream::repeat(TOKEN_CHECK_PERIOD).then(sleep).map(|()| Event::Tick);
    let events = stream::select(replies, ticks).take_while(|it| ready(!matches!(it, Event::End)));
    events.filter_map(move |event| {
        ready(match (check(), event) {
            (Err(refusal), _) => Some(Err(refusal)),
            (Ok(()), Event::Reply(reply)) => Some(reply),
            (Ok(()), Event::Tick | Event::End) => None,
        })
    })
}
