//! Who the writer is, and what it needs to know of the other replicas.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use openraft::Instant as _;
use openraft::async_runtime::WatchReceiver;
use tokio::time::{Instant, sleep_until, timeout};

use super::links::{Contact, Hello};
use super::view::{Capacity, ReplicaId, View};
use super::{Replica, Term};
use crate::error::{Error, Result};

/// A writer that no majority has answered for this long may have been replaced.
const MAX_SILENCE: Duration = Duration::from_secs(1);

/// How much longer an election may take. After that the replica is cut off from the writer.
const ELECTION_ALLOWANCE: Duration = Duration::from_millis(1500);

const HAND_OVER_TIMEOUT: Duration = Duration::from_millis(500);

/// Where changes go.
pub(crate) enum Lead {
    Here(Term),
    At(Term, Arc<Contact>),
}

pub(crate) fn not_the_writer() -> Error {
    Error::NoWriter("the writer is changing".into())
}

impl Replica {
    /// The writer, if this replica has heard from it of late and can call it.
    pub(crate) fn writer(&self) -> Option<Lead> {
        let term = self.applied.borrow().vote.filter(|vote| vote.is_won)?.term;
        let is_here = term.writer == self.id;
        let heard = {
            let metrics = self.raft.metrics();
            let metrics = metrics.borrow_watched();
            if is_here { metrics.last_quorum_acked } else { metrics.last_leader_contact }
        };
        let is_alone = || is_here && self.raft.voter_ids().eq([self.id]);
        if heard.is_none_or(|heard| heard.elapsed() >= MAX_SILENCE) && !is_alone() {
            return None;
        }
        let lead = match is_here {
            true => Lead::Here(term),
            false => Lead::At(term, self.links.fellow(term.writer)?),
        };
        *self.writer_seen.lock() = Some(Instant::now());
        Some(lead)
    }

    /// Fails once there has been no writer for longer than an election explains.
    pub(crate) fn check_writer_in_reach(&self) -> Result<()> {
        let is_recent = |seen: Instant| seen.elapsed() < ELECTION_ALLOWANCE;
        if self.writer().is_some() || self.writer_seen.lock().is_some_and(is_recent) {
            return Ok(());
        }
        Err(Error::NoWriter("this replica reaches no writer".into()))
    }

    /// The term in which this replica is the writer, once it has applied all that came before.
    pub(crate) fn own_term(&self) -> Option<Term> {
        let term = {
            let applied = self.applied.borrow();
            applied.view.as_ref()?;
            applied.term.filter(|term| applied.is_in(*term))?
        };
        // The stored vote still names a writer that has restarted.
        let leader = self.raft.as_leader().ok()?;
        (term == Term::from(*leader.leader_id())).then_some(term)
    }

    pub(crate) fn is_in(&self, term: Term) -> bool {
        self.applied.borrow().is_in(term)
    }

    /// Resolves once this replica has heard of a later term.
    pub(crate) async fn term_ended(&self, term: Term) {
        self.until(|applied| !applied.is_in(term)).await;
    }

    /// Resolves at the next vote, or entry applied.
    pub(crate) async fn changed(&self) {
        let mut is_first = true;
        self.until(|_| !std::mem::take(&mut is_first)).await;
    }

    /// What every member can hold.
    pub(crate) fn capacity(&self) -> Capacity {
        let Some(view) = self.view() else { return self.own_capacity };
        let of_member = |id: &ReplicaId| {
            let told = self.links.contact(*id).map(|contact| contact.hello().capacity);
            told.or_else(|| view.capacities.get(id).copied())
        };
        let others = view.members.keys().filter(|id| **id != self.id).filter_map(of_member);
        others.fold(self.own_capacity, Capacity::least)
    }

    /// Whether a majority has sent this replica all that it had when `term` began.
    pub(crate) fn has_copy_from_majority(&self, term: Term) -> bool {
        let Some(view) = self.view() else { return false };
        let has_given = |id| self.copied_by(id, &view, term).contains(&self.id);
        self.store.damaged().is_empty() && view.is_quorum(|id| id == self.id || has_given(id))
    }

    /// Whether all that any member had when `term` began is here and at a majority.
    pub(crate) fn has_copy_from_everyone(&self, term: Term) -> bool {
        let Some(view) = self.view() else { return false };
        view.everyone().all(|(giver, _)| {
            let takers = self.copied_by(giver, &view, term);
            let has_it = |id| id == giver || takers.contains(&id);
            has_it(self.id) && view.is_quorum(has_it)
        })
    }

    fn copied_by(&self, giver: ReplicaId, view: &View, term: Term) -> Vec<ReplicaId> {
        let hello = match giver == self.id {
            true => Some(self.hello()),
            false => self.links.fellow(giver).map(|contact| contact.hello()),
        };
        let is_current = |hello: &Hello| hello.epoch == view.epoch && hello.term == Some(term);
        hello.filter(is_current).map(|hello| hello.copied_to).unwrap_or_default()
    }

    /// Whether it could take every change, were it the writer.
    pub(crate) fn is_fit_to_write(&self) -> bool {
        !self.is_stopping.load(Relaxed)
            && self.check_member().is_ok()
            && self.store.check_disk().is_ok()
            && self.store.damaged().is_empty()
            && self.check_clock(self.store.shortest_window()).is_ok()
            && self.store.all_dropped().is_empty()
    }

    /// The replica that would best take this one's place as the writer.
    pub(crate) fn heir(&self) -> Option<ReplicaId> {
        let view = self.view()?;
        let voters: Vec<_> = self.raft.voter_ids().collect();
        let mut contacts = self.links.contacts();
        contacts.retain(|it| view.members.contains_key(&it.id) && voters.contains(&it.id));
        contacts.retain(|it| it.is_fellow && it.hello().is_fit_to_write);
        let cost =
            |it: &&Arc<Contact>| (view.leaving.contains(&it.id), it.debt.lock().since.is_some());
        contacts.iter().min_by_key(cost).map(|heir| heir.id)
    }

    /// Hands the lead to `heir`, which spares the cluster an election.
    pub(crate) async fn hand_over(&self, heir: ReplicaId) {
        if self.raft.is_leader() && self.raft.trigger().transfer_leader(heir).await.is_ok() {
            let is_heirs = |vote: super::Vote| vote.is_won && vote.term.writer != self.id;
            let done = self.until(|applied| applied.vote.is_some_and(is_heirs));
            let _ = timeout(HAND_OVER_TIMEOUT, done).await;
        }
    }

    /// Stands in elections, except while its disk may still be busy with the last one.
    pub(super) async fn pace_elections(&self) {
        let mut hold = self.election_hold.clone();
        loop {
            let until = *hold.borrow_and_update();
            let is_held = until > Instant::now();
            self.raft.runtime_config().elect(!is_held && !self.is_stopping.load(Relaxed));
            tokio::select! {
                biased;
                Ok(()) = hold.changed() => {}
                () = sleep_until(until), if is_held => {}
                else => return,
            }
        }
    }

    /// From now on it stands in no election, and is nobody's heir.
    pub(crate) fn withdraw(&self) {
        self.is_stopping.store(true, Relaxed);
        self.raft.runtime_config().elect(false);
        self.links.greet_everyone();
    }
}
