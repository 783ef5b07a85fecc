//! Asking the other replicas, and waiting for a majority that agrees with this one.
//!
//! A request carries a *stamp*: the sender's epoch, its catalog's version, and its term if it acts
//! as the writer. The reply carries a *verdict*. Only a replica with the same epoch and term counts.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::replica::{Stamp, Verdict};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep, sleep_until};

use crate::catalog::Uid;
use crate::error::{Error, Result};
use crate::platform::Safeguard;
use crate::quoted::Quoted;
use crate::replication::control::clocks::Clocks;
use crate::replication::control::leadership::Leadership;
use crate::replication::control::membership::Membership;
use crate::replication::control::this_replica::ThisReplica;
use crate::replication::protocol::{ReplicaId, Term, View};
use crate::replication::raft::Applied;
use crate::replication::transport::Contact;

/// A round that only needs a replica to apply a little more is repeated after this.
const ROUND_RETRY_PAUSE: Duration = Duration::from_millis(10);

/// For how long rounds are repeated because replicas differ. It covers an election.
const MAX_DISAGREEMENT: Duration = Duration::from_secs(5);

pub(crate) struct Quorum {
    pub(crate) me: Arc<ThisReplica>,
    pub(crate) leadership: Arc<Leadership>,
    pub(crate) membership: Arc<Membership>,
    pub(crate) clocks: Arc<Clocks>,
}

/// One try at a majority, under one view.
pub(super) struct Round<'a> {
    quorum: &'a Quorum,
    view: Arc<View>,
    /// From before any lookup that the request depends on.
    version: u64,
    /// Rounds are repeated until [`MAX_DISAGREEMENT`] after this.
    retrying_since: Option<Instant>,
    /// Set for a writer. Only replicas that are in its term count.
    term: Option<Term>,
    /// Of the filter that it is about. Only replicas whose clocks are close enough count.
    window: Option<Duration>,
}

pub(super) enum RoundEnd<T> {
    /// The other replicas' answers.
    Majority(Vec<T>),
    /// Replicas differed in a way that passes, so another round may do better.
    Retry,
}

/// Why a replica does not count.
#[derive(Clone)]
pub(super) enum Miss {
    /// It has another epoch, term or catalog, at this version.
    Differs(u64),
    Failed(String),
}

impl From<String> for Miss {
    fn from(why: String) -> Self {
        Self::Failed(why)
    }
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

pub(super) fn check_verdict(verdict: Option<&Verdict>) -> Result<(), Miss> {
    match verdict {
        None => Err(Miss::Failed("its reply has no verdict".into())),
        Some(verdict) if verdict.differs => Err(Miss::Differs(verdict.version)),
        Some(verdict) if !verdict.failure.is_empty() => Err(Miss::Failed(verdict.failure.clone())),
        Some(_) => Ok(()),
    }
}

impl Quorum {
    /// A round under the current view, of which this replica must be a member. With a `term`, it
    /// must still be in that. `retrying_since` is when the call began. A call that moves whole
    /// filters may take any time, so it gives None until its first round has failed.
    pub(super) fn round(
        &self,
        retrying_since: Option<Instant>,
        term: Option<Term>,
    ) -> Result<Round<'_>> {
        let term = term.filter(|_| self.me.store.platform.keeps(Safeguard::Fence));
        if term.is_some_and(|term| !self.me.raft.is_in_term(term)) {
            return Err(Error::writer_is_changing());
        }
        let view = self.membership.view_as_member()?;
        let version = self.me.version();
        Ok(Round { quorum: self, view, version, retrying_since, term, window: None })
    }
}

/// The answers of a round so far.
struct Tally {
    counted: Vec<ReplicaId>,
    awaited: Vec<ReplicaId>,
    causes: BTreeMap<ReplicaId, String>,
    /// The highest version of a replica that differed.
    newest_differing: Option<u64>,
}

impl Tally {
    fn note(&mut self, id: ReplicaId, outcome: Result<(), Miss>) {
        debug_assert!(self.awaited.contains(&id), "each replica answers once");
        self.awaited.retain(|&other| other != id);
        match outcome {
            Ok(()) => self.counted.push(id),
            Err(Miss::Failed(why)) => {
                self.causes.insert(id, why);
            }
            Err(Miss::Differs(version)) => {
                self.newest_differing = self.newest_differing.max(Some(version));
                self.causes.insert(id, "it has another catalog, membership or writer".into());
            }
        }
    }

    fn give_up_on_the_rest(&mut self) {
        for id in self.awaited.drain(..) {
            self.causes.insert(id, "it did not answer in time".into());
        }
    }
}

impl Round<'_> {
    pub(super) fn for_window(self, window: Option<Duration>) -> Self {
        Self { window, ..self }
    }

    pub(super) fn view(&self) -> &View {
        &self.view
    }

    /// Take it after any lookup that the request depends on.
    pub(super) fn stamp(&self) -> Stamp {
        let version = self.quorum.me.version();
        Stamp { epoch: self.view.epoch, version, term: self.term.map(Into::into) }
    }

    /// Calls `ask` now for each other replica that is in touch and can count.
    pub(super) fn ask<T, F: Future<Output = Result<T, Miss>>>(
        &self,
        mut ask: impl FnMut(Arc<Contact>) -> F,
    ) -> Vec<(ReplicaId, F)> {
        let others = self.view.everyone().filter(|(id, _)| *id != self.quorum.me.id);
        let contacts = others.filter_map(|(id, _)| self.contact_to_ask(id));
        contacts.map(|contact| (contact.id, ask(contact))).collect()
    }

    /// None unless the replica is in touch and can count.
    pub(super) fn contact_to_ask(&self, id: ReplicaId) -> Option<Arc<Contact>> {
        let contact = self.quorum.me.links.trusted_contact(id)?;
        self.skew_problem(&contact).is_none().then_some(contact)
    }

    /// Leaves `uid` to repair for those that [`ask`](Self::ask) passes over for their clocks.
    pub(super) fn repair_skewed_later(&self, uid: Uid) {
        if self.window.is_none() {
            return;
        }
        for contact in self.quorum.me.links.contacts() {
            if self.skew_problem(&contact).is_some() {
                contact.backlog.add_filter(uid);
            }
        }
    }

    /// Waits until a majority has succeeded, or none can. `own` is this replica's part, and it
    /// counts as one of the majority if that succeeds.
    pub(super) async fn gather<T>(
        &self,
        own: impl Future<Output = Result<()>>,
        asked: Vec<(ReplicaId, impl Future<Output = Result<T, Miss>>)>,
        timeout: Option<Duration>,
    ) -> Result<RoundEnd<T>> {
        let own_id = self.quorum.me.id;
        let mut tally = Tally {
            counted: Vec::new(),
            awaited: asked.iter().map(|(id, _)| *id).chain([own_id]).collect(),
            causes: BTreeMap::new(),
            newest_differing: None,
        };
        let mut pending: FuturesUnordered<_> =
            asked.into_iter().map(|(id, answer)| answer.map(move |answer| (id, answer))).collect();
        let mut own = pin!(own);
        let mut answers = Vec::new();
        let deadline = Instant::now() + timeout.unwrap_or_default();

        while !self.view.is_quorum(|id| tally.counted.contains(&id)) {
            if !self.view.is_quorum(|id| tally.counted.contains(&id) || tally.awaited.contains(&id))
            {
                return self.end_without_majority(tally).await;
            }
            tokio::select! {
                biased;
                Some((id, answer)) = pending.next() => {
                    tally.note(id, answer.map(|answer| answers.push(answer)));
                }
                outcome = &mut own, if tally.awaited.contains(&own_id) => {
                    tally.note(own_id, outcome.map_err(Miss::from));
                }
                () = self.outdated(tally.newest_differing) => return self.retry_or_fail(tally),
                () = sleep_until(deadline), if timeout.is_some() => {
                    tally.give_up_on_the_rest();
                    // One that differed may have caught up meanwhile.
                    return match tally.newest_differing {
                        Some(_) => self.retry_or_fail(tally),
                        None => Err(self.failure(tally)),
                    };
                }
            }
        }
        Ok(RoundEnd::Majority(answers))
    }

    /// Resolves once this replica has moved on, so that a new round would differ from this one.
    async fn outdated(&self, newest_differing: Option<u64>) {
        let version_ahead = newest_differing.filter(|&theirs| theirs > self.version);
        let has_moved_on = |now: &Applied| {
            version_ahead.is_some_and(|theirs| now.version >= theirs)
                || !now.is_in_epoch(self.view.epoch)
                || self.term.is_some_and(|term| !now.is_in_term(term))
        };
        self.quorum.me.raft.wait_until(has_moved_on).await;
    }

    async fn end_without_majority<T>(&self, tally: Tally) -> Result<RoundEnd<T>> {
        let Some(newest) = tally.newest_differing else { return Err(self.failure(tally)) };
        // Only the writer could bring this replica up to their catalog.
        if newest > self.version && self.quorum.leadership.check_writer_in_reach().is_err() {
            return Err(self.failure(tally));
        }
        sleep(ROUND_RETRY_PAUSE).await;
        self.retry_or_fail(tally)
    }

    fn retry_or_fail<T>(&self, tally: Tally) -> Result<RoundEnd<T>> {
        if self.retrying_since.is_some_and(|since| since.elapsed() >= MAX_DISAGREEMENT) {
            return Err(self.failure(tally));
        }
        Ok(RoundEnd::Retry)
    }

    /// Names each replica that did not count, and why.
    fn failure(&self, mut tally: Tally) -> Error {
        let mut causes = Vec::new();
        for (id, address) in self.view.everyone() {
            if !tally.counted.contains(&id)
                && let Some(why) =
                    tally.causes.remove(&id).or_else(|| self.why_not_asked(id, address))
            {
                causes.push(format!("{address}: {}", Quoted::new(&why)));
            }
        }
        Error::NoMajority(causes.join("; "))
    }

    fn why_not_asked(&self, id: ReplicaId, address: &str) -> Option<String> {
        let me = &self.quorum.me;
        if id == me.id {
            return None;
        }
        match (me.links.contact(id), me.links.silence(address)) {
            (Some(contact), _) if contact.is_trusted => self.skew_problem(&contact),
            (Some(contact), _) => contact.hello().problem,
            (None, Some(silence)) => Some(format!("it is unreachable: {}", silence.cause)),
            (None, None) => Some("it is unreachable".into()),
        }
    }

    fn skew_problem(&self, contact: &Contact) -> Option<String> {
        self.quorum.clocks.skew_problem(contact, self.window)
    }
}
