//! The task of a lane: sends batches, matches replies to them, and sends again what got none.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::call::{Call, WaitCounts};
use super::gather::{Group, gather};
use super::kind::{Mode, Op};
use super::link::{Event, Link};
use crate::connection::{Connection, Failure};
use crate::reply::Outcome;
use crate::retry::{TICKS_PER_TIMEOUT, backoff};
use crate::{Error, ErrorKind};

/// How many messages may await their replies: enough to keep a server busy while it syncs its log.
pub(crate) const MAX_IN_FLIGHT: usize = 64;

/// Each try of a call that is set aside takes a stream. Past this many, further ones get no retry.
const MAX_RETRYING_ASIDE: usize = 1024;

/// Which calls of a refused message are at fault.
#[derive(Clone, Copy, PartialEq)]
enum Blame {
    EveryCall,
    SomeCall,
}

pub(super) struct Driver {
    connection: Connection,
    op: Op,
    mode: Mode,
    link: Link,
    waiting: VecDeque<Call>,
    in_flight: VecDeque<Group>,
    /// The bound on `in_flight`. A refusal costs all that was sent behind it, so it starts again
    /// from one and grows with each reply.
    in_flight_limit: usize,
    now: WaitCounts,
    last_reply: WaitCounts,
    /// Why a stream last failed, unless the server has replied since.
    last_break: Option<Error>,
    /// A private lane has failed a call, or one that was set aside has ended.
    stopped: bool,
    /// Each call that is set aside, and may be retried, holds a permit.
    retrying_aside: Arc<Semaphore>,
}

impl Driver {
    pub fn new(connection: Connection, op: Op, mode: Mode) -> Self {
        Self {
            connection,
            op,
            mode,
            link: Link::Closed,
            waiting: VecDeque::new(),
            in_flight: VecDeque::new(),
            in_flight_limit: MAX_IN_FLIGHT,
            now: WaitCounts::default(),
            last_reply: WaitCounts::default(),
            last_break: None,
            stopped: false,
            retrying_aside: Arc::new(Semaphore::new(MAX_RETRYING_ASIDE)),
        }
    }

    pub async fn run(mut self, mut inbox: UnboundedReceiver<Call>) {
        let policy = self.connection.policy;
        let mut ticker = policy.ticker();
        while !self.stopped {
            let is_busy = self.oldest().is_some();
            let may_move = policy.has_retries(self.waited().breaks);
            tokio::select! {
                biased;
                // Heeded when idle too, so that no add is sent into a stream known to be dead.
                event = self.link.event(self.in_flight.is_empty(), may_move) => match event {
                    Event::Changed => {}
                    Event::Reply(outcome) => self.on_reply(outcome),
                    Event::Ended(failure) => self.on_end(failure),
                },
                _ = ticker.tick(), if is_busy => self.on_tick(),
                call = inbox.recv() => {
                    let Some(call) = call else { break };
                    self.accept(call);
                    if self.mode == Mode::Shared {
                        // Lets every task that is ready make its call first.
                        tokio::task::yield_now().await;
                    }
                    while let Ok(call) = inbox.try_recv() {
                        self.accept(call);
                    }
                }
            }
            self.send();
            self.stopped |= self.mode == Mode::Aside && self.oldest().is_none();
            debug_assert!(self.in_flight.len() <= MAX_IN_FLIGHT);
        }
        if self.in_flight.is_empty() {
            self.link.close(policy.timeout).await;
        }
    }

    fn accept(&mut self, call: Call) {
        self.waiting.push_back(Call { since: self.now, ..call });
    }

    fn send(&mut self) {
        let free_messages = self.in_flight_limit.saturating_sub(self.in_flight.len());
        if self.waiting.is_empty() || free_messages == 0 || self.stopped {
            return;
        }
        // A retired link is left only once all is answered. That leaves no add in doubt, and keeps
        // the batches in order.
        if self.link.is_retired() && !self.in_flight.is_empty() {
            return;
        }
        if !self.link.is_retired() {
            self.send_on_open_link(free_messages);
        }
        self.close_retired_link();
        if matches!(self.link, Link::Closed) && !self.waiting.is_empty() {
            let breaks = self.waited().breaks;
            let pause = if breaks == 0 { Duration::ZERO } else { backoff(breaks) };
            let may_move = self.connection.policy.has_retries(breaks);
            self.link = Link::open_after(pause, self.connection.clone(), self.op, may_move);
        }
    }

    fn send_on_open_link(&mut self, free_messages: usize) {
        let Link::Open(link) = &mut self.link else { return };
        let mut unsent = Vec::new();
        for mut group in gather(&mut self.waiting, free_messages, self.mode) {
            if link.try_send(group.message()) {
                self.in_flight.push_back(group);
            } else {
                unsent.append(&mut group.calls);
            }
        }
        for call in unsent.into_iter().rev() {
            self.waiting.push_front(call);
        }
    }

    fn close_retired_link(&mut self) {
        if self.in_flight.is_empty() && self.link.is_retired() {
            let link = std::mem::replace(&mut self.link, Link::Closed);
            tokio::spawn(link.close(self.connection.policy.timeout));
        }
    }

    fn on_reply(&mut self, outcome: Outcome) {
        let fits = |group: &Group| {
            self.op == Op::AddWithoutAnswers || outcome.bitmap.len() == group.key_count.div_ceil(8)
        };
        if !self.in_flight.front().is_some_and(fits) {
            self.on_end(Error::bad_reply("does not have one answer for each key").into());
            return;
        }
        self.last_reply = self.now;
        self.last_break = None;
        self.in_flight_limit = MAX_IN_FLIGHT.min(self.in_flight_limit + 1);
        if let Some(group) = self.in_flight.pop_front() {
            group.answer(outcome);
        }
        self.close_retired_link();
    }

    fn on_end(&mut self, Failure { error, is_transient, lacks_shard }: Failure) {
        use ErrorKind::*;
        if lacks_shard && self.mode == Mode::Shared && !self.in_flight.is_empty() {
            return self.set_in_flight_aside();
        }
        let error = &error;
        match error.kind() {
            // The calls of a message agree on all that these depend on.
            FilterNotFound | InvalidName | WrongKeyType | DataLoss | Forbidden | TooManyFilters => {
                self.on_refusal(error, Blame::EveryCall)
            }
            InvalidBatch | InvalidRequest | MessageTooLarge | MemoryExhausted | OverCap => {
                self.on_refusal(error, Blame::SomeCall);
            }
            // The stream failed as a whole, which is no fault of any one call.
            kind => {
                self.requeue_in_flight(error.is_uncertain());
                self.now.breaks += 1;
                self.last_break = Some(error.clone());
                let is_transient = is_transient || kind == Timeout;
                let retries = if is_transient { self.connection.policy.retries } else { 0 };
                self.fail_waiting(error, |waited, _| waited.breaks > retries.into());
            }
        }
    }

    /// The server refused the oldest message, and applied neither it nor those behind it.
    fn on_refusal(&mut self, error: &Error, blame: Blame) {
        self.last_reply = self.now;
        self.last_break = None;
        self.in_flight_limit = 1;
        let mut unfitting = None;
        match self.in_flight.front_mut() {
            Some(group) if group.calls.len() > 1 && blame == Blame::SomeCall => {
                // Sent again one by one, so that only the call at fault fails.
                for call in &mut group.calls {
                    call.must_go_alone = true;
                }
            }
            Some(group) => {
                for call in group.calls.drain(..) {
                    let lacks_room =
                        matches!(error.kind(), ErrorKind::MemoryExhausted | ErrorKind::OverCap);
                    if call.must_go_alone && lacks_room {
                        unfitting = Some((Arc::clone(&call.name), call.batch.len()));
                    }
                    call.finish(Err(error.clone()));
                }
                self.stopped = self.mode == Mode::Private;
            }
            // The stream itself was refused.
            None => self.fail_waiting(error, |_, _| true),
        }
        self.requeue_in_flight(false);
        if let Some((name, key_count)) = unfitting {
            // Each refusal costs a new stream, so trying them all would hold up every other filter.
            self.fail_waiting(error, |_, call| {
                call.must_go_alone && call.name == name && call.batch.len() >= key_count
            });
        }
    }

    /// Only some of these calls need the missing shard. Each goes on in a lane of its own, so that
    /// those neither fail the others nor hold them up.
    fn set_in_flight_aside(&mut self) {
        self.last_reply = self.now;
        self.last_break = None;
        self.link = Link::Closed;
        for call in self.in_flight.drain(..).flat_map(|group| group.calls) {
            let permit = Arc::clone(&self.retrying_aside).try_acquire_owned();
            let mut connection = self.connection.clone();
            if permit.is_err() {
                connection.policy.retries = 0;
            }
            let driver = Self::new(connection, self.op, Mode::Aside);
            let (calls, inbox) = mpsc::unbounded_channel();
            tokio::spawn(async move {
                // The inbox is open, and stays so while `calls` lives.
                let _ = calls.send(call);
                driver.run(inbox).await;
                drop(permit);
            });
        }
    }

    fn on_tick(&mut self) {
        self.now.ticks += 1;
        let is_late = |waited: WaitCounts| waited.ticks > TICKS_PER_TIMEOUT.into();
        if is_late(self.waited()) {
            self.requeue_in_flight(true);
            let error = self.connection.time_out(self.last_break.take());
            self.fail_waiting(&error, |waited, _| is_late(waited));
        }
    }

    /// Closes the link, and queues what it left unanswered to be sent first.
    fn requeue_in_flight(&mut self, maybe_applied: bool) {
        self.link = Link::Closed;
        for call in self.in_flight.drain(..).flat_map(|group| group.calls).rev() {
            self.waiting.push_front(Call { retry: call.retry || maybe_applied, ..call });
        }
    }

    /// Fails the waiting calls for which `is_over` holds.
    fn fail_waiting(&mut self, error: &Error, is_over: impl Fn(WaitCounts, &Call) -> bool) {
        for call in std::mem::take(&mut self.waiting) {
            if is_over(self.waited_by(&call), &call) {
                call.finish(Err(error.clone()));
                self.stopped = self.mode == Mode::Private;
            } else {
                self.waiting.push_back(call);
            }
        }
    }

    fn oldest(&self) -> Option<&Call> {
        self.in_flight.front().and_then(|group| group.calls.first()).or(self.waiting.front())
    }

    /// How long the oldest call has waited.
    fn waited(&self) -> WaitCounts {
        self.oldest().map(|call| self.waited_by(call)).unwrap_or_default()
    }

    fn waited_by(&self, call: &Call) -> WaitCounts {
        let start = call.since.max(self.last_reply);
        debug_assert!(start <= self.now);
        WaitCounts { ticks: self.now.ticks - start.ticks, breaks: self.now.breaks - start.breaks }
    }
}
