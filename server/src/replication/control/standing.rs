//! Whether this disk may count as the replica whose id it has.
//!
//! Majorities work only if a replica never forgets and exists only once. A disk that is put back
//! from a snapshot breaks the first, and a clone the second. A replica judges itself, by what the
//! others' greetings say of it. Two count together only after each has read a greeting of the other
//! and found nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::leadership::Leadership;
use super::runs::RunsFile;
use super::this_replica::ThisReplica;
use crate::error::{Error, Result};
use crate::replication::protocol::{Fault, Greeting, Hello, ReplicaId, Standing, is_majority};
use crate::store::CatalogDigest;

/// For how long a replica at a new address looks for its original at the old one.
const TWIN_SEARCH_TIME: Duration = Duration::from_secs(2);

pub(crate) struct StandingCheck {
    me: Arc<ThisReplica>,
    leadership: Arc<Leadership>,
    runs: Arc<RunsFile>,
    standing: RwLock<Standing>,
    /// The other replicas whose greetings this one has read, and found nothing against itself in.
    witnesses: Mutex<BTreeSet<ReplicaId>>,
    /// They have been a majority at some time in this run.
    was_witnessed: AtomicBool,
    last_digest: Mutex<Option<CatalogDigest>>,
}

impl StandingCheck {
    pub(crate) fn new(
        me: Arc<ThisReplica>,
        leadership: Arc<Leadership>,
        runs: Arc<RunsFile>,
    ) -> Self {
        let standing = runs.fault().map_or(Standing::Unchecked, Standing::Out);
        Self {
            me,
            leadership,
            runs,
            standing: standing.into(),
            witnesses: Mutex::default(),
            was_witnessed: AtomicBool::new(false),
            last_digest: Mutex::default(),
        }
    }

    pub(crate) fn current(&self) -> Standing {
        *self.standing.read()
    }

    pub(crate) fn check_not_out(&self) -> Result<()> {
        let Standing::Out(fault) = self.current() else { return Ok(()) };
        Err(Error::Outside(format!(
            "{fault}. It joins again by itself once a ready replica lists it; if none is ready, \
             see `bloomsmith recover`"
        )))
    }

    /// From now on this replica counts for nothing, until it starts over under a new id.
    pub(crate) fn go_out(&self, fault: Fault) {
        if self.check_not_out().is_err() {
            return;
        }
        *self.standing.write() = Standing::Out(fault);
        // A twin's original may be stopped for good, and then it has only moved.
        if fault != Fault::Twin {
            self.runs.note_fault(fault);
        }
        tracing::error!("this replica counts no more: {fault}");
        for contact in self.me.links.contacts() {
            contact.ended.cancel();
        }
    }

    /// Ends [`Standing::Unchecked`] once its address in the membership has led to this process, or
    /// for a while to no other with its id.
    pub(super) fn look_for_twin(&self, started: Instant) {
        let links = &self.me.links;
        let is_done = self.me.member_address().is_none_or(|address| {
            links.leads_here(&address)
                || (started.elapsed() >= TWIN_SEARCH_TIME && links.has_tried(&address))
        });
        let mut standing = self.standing.write();
        if is_done && *standing == Standing::Unchecked {
            *standing = Standing::Sound;
            links.greet_everyone();
        }
    }

    /// Whether a majority has had the chance to tell it that its disk is old.
    pub(crate) fn is_witnessed(&self) -> bool {
        if self.was_witnessed.load(SeqCst) {
            return true;
        }
        let Some(view) = self.me.raft.view() else { return true };
        let witnesses = self.witnesses.lock();
        let is_witness = |id| id == self.me.id || witnesses.contains(&id);
        // One that is not a member has acknowledged nothing that it could have forgotten.
        if view.members.contains_key(&self.me.id) && !is_majority(&view.members, is_witness) {
            return false;
        }
        self.was_witnessed.store(true, SeqCst);
        true
    }

    /// Fails if this replica is to have nothing to do with the sender of `hello`. A copy of the
    /// cluster that runs elsewhere still knows the old addresses, and calls them.
    pub(crate) fn check_not_a_copy(&self, hello: &Hello) -> Result<(), String> {
        let Some(view) = self.me.raft.view() else { return Ok(()) };
        let is_related = hello.cluster.is_none() || hello.cluster == self.me.cluster();
        if hello.id == self.me.id || !is_related {
            return Ok(());
        }
        let is_where_expected =
            hello.answers_at.is_some() && hello.answers_at.as_deref() == view.address_of(hello.id);
        let own: Vec<_> =
            self.me.links.own_address().into_iter().chain(self.me.member_address()).collect();
        let lists_this = own.is_empty() || own.iter().any(|address| hello.listed.contains(address));
        // A newcomer replays the log, so its view may be from before the sender was a member.
        let is_listed_by_newcomer = !view.includes(self.me.id)
            && hello.answers_at.as_ref().is_some_and(|address| self.me.listed.contains(address));
        if is_where_expected || lists_this || is_listed_by_newcomer {
            return Ok(());
        }
        Err("one of the two is at a new address, and does not have the other in its --replicas"
            .into())
    }

    /// Judges this replica by another's greeting.
    pub(crate) fn judge_self_by(&self, greeting: &Greeting) {
        let hello = &greeting.hello;
        let is_same_cluster = hello.cluster.is_some() && hello.cluster == self.me.cluster();
        if !is_same_cluster || hello.id == self.me.id || hello.standing != Standing::Sound {
            return;
        }
        if greeting.witnessed.get(&self.me.id).is_some_and(|mark| !self.runs.has_passed(*mark)) {
            self.go_out(Fault::RolledBack);
            return;
        }
        self.witnesses.lock().insert(hello.id);

        // Of two catalogs that differ, the writer's counts as the right one.
        let is_from_writer = self.leadership.remote_writer().is_some_and(|it| it.id == hello.id);
        let own = self.catalog_digest();
        let is_comparable =
            hello.has_view() && self.me.raft.view().is_some() && greeting.version == own.version;
        if is_from_writer && is_comparable && greeting.catalog_digest != own.digest {
            self.go_out(Fault::Diverged);
        }
    }

    /// Remembers the mark in a reply, whose sender has just been shown its last one and passed it.
    pub(super) fn witness(&self, reply: &Greeting) {
        let hello = &reply.hello;
        if let Some(mark) = reply.mark
            && hello.cluster == self.me.cluster()
            && hello.standing == Standing::Sound
        {
            self.runs.witness(hello.id, mark, self.me.raft.view().as_deref());
        }
    }

    pub(super) fn catalog_digest(&self) -> CatalogDigest {
        let mut last = self.last_digest.lock();
        let digest = self.me.store.manifest.catalog_digest(*last);
        *last = Some(digest);
        digest
    }
}
