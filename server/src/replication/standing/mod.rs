//! Whether this disk may count as the replica whose id it has.
//!
//! A replica judges itself, by what the others' greetings say of it. Two count together only after
//! each has read a greeting of the other and found nothing.

pub(super) mod runs;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::links::{Greeting, Hello};
use super::view::ReplicaId;
use super::{Lead, Replica};
use crate::error::{Error, Result};

/// For how long a replica at a new address looks for its original at the old one.
const TWIN_SEARCH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    /// It does not know yet whether another process has its id.
    Unchecked,
    #[default]
    Sound,
    Out(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fault {
    #[error("its disk is a copy of that of a replica which is running")]
    Twin,
    #[error(
        "its disk is an old copy, or its file `runs` was damaged: another replica has seen a later state of it"
    )]
    RolledBack,
    #[error("its catalog differs from the writer's, so some disks are old copies")]
    Diverged,
}

/// The other replicas whose greetings this one has read.
#[derive(Default)]
pub(super) struct Witnesses(BTreeSet<ReplicaId>);

impl Replica {
    pub(super) fn standing(&self) -> Standing {
        *self.standing.read()
    }

    pub(super) fn check_not_out(&self) -> Result<()> {
        match self.standing() {
            Standing::Out(fault) => Err(Error::Outside(format!(
                "{fault}. It joins again by itself once a ready replica lists it; if none is ready, \
                 see `bloomsmith recover`"
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn go_out(&self, fault: Fault) {
        if self.check_not_out().is_err() {
            return;
        }
        *self.standing.write() = Standing::Out(fault);
        // A twin's original may be stopped for good, and then it has only moved.
        if fault != Fault::Twin {
            self.runs.note_fault(fault);
        }
        tracing::error!("this replica counts no more: {fault}");
        self.links.contacts().iter().for_each(|contact| contact.ended.cancel());
    }

    /// Its address in the membership.
    pub(super) fn home(&self) -> Option<String> {
        self.view()?.address_of(self.id).map(String::from)
    }

    /// Ends [`Standing::Unchecked`] once it has answered at home, or nobody like it has.
    pub(super) fn look_for_twin(&self, started: Instant) {
        let is_done = self.home().is_none_or(|home| {
            self.links.leads_here(&home)
                || (started.elapsed() >= TWIN_SEARCH && self.links.has_tried(&home))
        });
        let mut standing = self.standing.write();
        if is_done && *standing == Standing::Unchecked {
            *standing = Standing::Sound;
            self.links.greet_everyone();
        }
    }

    /// Whether a majority has had the chance to tell it that its disk is old.
    pub(super) fn is_witnessed(&self) -> bool {
        if !self.was_witnessed.load(SeqCst) {
            let Some(view) = self.view() else { return true };
            let witnesses = self.witnesses.lock();
            let is_witness = |id| id == self.id || witnesses.0.contains(&id);
            if view.members.contains_key(&self.id)
                && !super::view::is_majority(&view.members, is_witness)
            {
                return false;
            }
            self.was_witnessed.store(true, SeqCst);
        }
        true
    }

    /// Why this replica will have nothing to do with the sender of `hello`, if so. A copy of the
    /// cluster that runs elsewhere still knows the old addresses, and calls them.
    pub(super) fn objection_to(&self, hello: &Hello) -> Option<String> {
        let view = self.view().filter(|_| hello.id != self.id)?;
        let is_at_home = hello.seat.is_some() && hello.seat.as_deref() == view.address_of(hello.id);
        let own: Vec<_> = self.links.own_address().into_iter().chain(self.home()).collect();
        let lists_this = own.is_empty() || own.iter().any(|address| hello.listed.contains(address));
        let is_related = hello.cluster.is_none() || hello.cluster == self.cluster();
        (is_related && !is_at_home && !lists_this).then(|| {
            "one of the two is at a new address, and does not have the other in its --replicas"
                .into()
        })
    }

    /// Judges this replica by another's greeting.
    pub(super) fn examine(&self, greeting: &Greeting) {
        let hello = &greeting.hello;
        let is_fellow = hello.cluster.is_some() && hello.cluster == self.cluster();
        if !is_fellow || hello.id == self.id || hello.standing != Standing::Sound {
            return;
        }
        if greeting.witnessed.get(&self.id).is_some_and(|mark| !self.runs.has_passed(*mark)) {
            return self.go_out(Fault::RolledBack);
        }
        self.witnesses.lock().0.insert(hello.id);

        let is_writer = matches!(self.writer(), Some(Lead::At(term, _)) if term.writer == hello.id);
        let (version, digest) = self.catalog_digest();
        if is_writer
            && hello.epoch > 0
            && self.view().is_some()
            && greeting.version == version
            && greeting.catalog_digest != digest
        {
            self.go_out(Fault::Diverged);
        }
    }

    /// Whether it has applied more than the writer's log had at the last greeting. If that lasts,
    /// the writer has forgotten entries.
    pub(super) fn is_past_the_writer(&self) -> bool {
        matches!(self.writer(), Some(Lead::At(_, writer)) if writer.log_length() < self.store.version())
    }

    /// Remembers the mark in an answer, whose sender has just passed the last one.
    pub(super) fn witness(&self, answer: &Greeting) {
        let hello = &answer.hello;
        if let Some(mark) = answer
            .mark
            .filter(|_| hello.cluster == self.cluster() && hello.standing == Standing::Sound)
        {
            self.runs.witness(hello.id, mark, self.view().as_deref());
        }
    }

    pub(super) fn catalog_digest(&self) -> (u64, u64) {
        let mut known = self.known_digest.lock();
        let digest = self.store.catalog_digest(*known);
        *known.insert(digest)
    }
}
