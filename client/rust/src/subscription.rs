//! One stream of a filter's changes, from one replica.

use std::future::ready;
use std::time::Duration;

use bloomsmith_filter::{Ask, Leaves, Part, Update};
use bloomsmith_proto::subscription::Subject;
use bloomsmith_proto::{SubscribeResponse, subscription};
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tonic::{Response, Status, Streaming};

use crate::connection::{Connection, FromRoute, Route, Stub};
use crate::{Error, Result, uptime};

/// A mark that is this late starts the search for another replica. Until then an idle subscription
/// costs no check of its replica's health.
const MARK_GRACE: Duration = Duration::from_millis(100);

/// It asks for marks by itself. The number of each is the time at which it was asked for.
pub struct Subscription {
    connection: Connection,
    route: Route,
    mark_period: Duration,
    /// The server sends only a few comparisons ahead, so this holds no more than that.
    answers: mpsc::UnboundedSender<Ask>,
    first: Option<SubscribeResponse>,
    rest: Streaming<SubscribeResponse>,
}

impl Subscription {
    /// Waits for the first update, so that a failure up to then is retried.
    pub(crate) async fn start(
        connection: &Connection,
        name: &str,
        part: Part,
        mark_period: Duration,
    ) -> Result<Self> {
        let start = |route: Route, subject: Subject| async move {
            let (answers, outbox) = mpsc::unbounded_channel();
            let later = later_asks(outbox, mark_period);
            let requests = stream::once(ready(subscription::request(subject, new_mark())))
                .chain(later.map(|ask| subscription::request(Subject::default(), ask)));
            let mut rest = Stub::from_route(&route).subscribe(requests).await?.into_inner();
            let first = Some(rest.message().await?.ok_or_else(ended_early)?);
            let connection = connection.clone();
            Ok(Response::new(Self { connection, route, mark_period, answers, first, rest }))
        };
        connection.long_call(&Subject { name: name.into(), part }, start).await
    }

    /// Safe to cancel. After an error it is of no more use.
    pub async fn next(&mut self) -> Result<Update> {
        let response = match self.first.take() {
            Some(first) => first,
            None => self.receive().await?,
        };
        match subscription::update(response) {
            Ok(Update::Mark(number)) if number > uptime::now() => {
                Err(Error::bad_reply("has a mark that was not asked for"))
            }
            update => update.map_err(|why| Error::bad_reply(format!("is invalid: {why}"))),
        }
    }

    async fn receive(&mut self) -> Result<SubscribeResponse> {
        let Self { connection, route, rest, .. } = self;
        let message = async { rest.message().await?.ok_or_else(ended_early) };
        let mut message = std::pin::pin!(message);
        let patience = self.mark_period.saturating_add(MARK_GRACE);
        if let Ok(outcome) = timeout(patience, &mut message).await {
            return outcome.map_err(|status| route.failure(&status).error);
        }
        tokio::select! {
            biased;
            outcome = route.attempt(message, true) => outcome.map_err(|failure| failure.error),
            () = connection.policy.expiry() => Err(connection.time_out(None)),
        }
    }

    /// Answers the oldest [`Update::Branches`] that has no answer.
    pub fn answer(&self, differing: Vec<Leaves>) {
        // If the stream has ended, its updates will say why.
        let _ = self.answers.send(Ask::Leaves(differing));
    }

    /// How long ago the mark with this number was asked for.
    pub fn age_of(mark: u64) -> Duration {
        Duration::from_nanos(uptime::now().saturating_sub(mark))
    }
}

fn new_mark() -> Ask {
    Ask::Mark(uptime::now())
}

/// The answers, and a mark in each period. They end when the subscription is dropped, and only that
/// ends the call.
fn later_asks(
    answers: mpsc::UnboundedReceiver<Ask>,
    mark_period: Duration,
) -> impl Stream<Item = Ask> {
    stream::unfold((answers, Instant::now()), move |(mut answers, last_mark)| async move {
        let mark_is_due = sleep(mark_period.saturating_sub(last_mark.elapsed()));
        tokio::select! {
            biased;
            answer = answers.recv() => Some((answer?, (answers, last_mark))),
            () = mark_is_due => Some((new_mark(), (answers, Instant::now()))),
        }
    })
}

fn ended_early() -> Status {
    Status::unavailable("the stream ended early")
}
