//! Bringing another replica up to this one's bits. It runs when bits may have been missed, so an
//! idle cluster does nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::replica::{Bits, CompareRequest, MendRequest, Stamp};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::digests::{self, BranchRange};
use super::quorum::{Miss, check_verdict};
use super::reliability::check_reliable;
use crate::catalog::Uid;
use crate::error::Result;
use crate::replication::control::clocks::Clocks;
use crate::replication::control::standing::StandingCheck;
use crate::replication::control::status::OwnStatus;
use crate::replication::control::this_replica::ThisReplica;
use crate::replication::protocol::{ReplicaId, Term, View, uid_bytes};
use crate::replication::raft::Applied;
use crate::replication::transport::{Contact, Era, Lacking};
use crate::store::{FilterEntry, Persistence, Store};

/// In case something was missed that no rule foresaw.
const FULL_REPAIR_PERIOD: Duration = Duration::from_secs(1800);

/// Under steady writes to a slow replica, repairs must not follow each other without a break.
const MIN_REPAIR_PAUSE: Duration = Duration::from_millis(100);
const MAX_REPAIR_PAUSE: Duration = Duration::from_secs(10);

/// The pause is as long as the repair was, and this many times that if something was left.
const FAILED_REPAIR_PAUSE_FACTOR: u32 = 10;

pub(crate) struct Repair {
    pub(crate) me: Arc<ThisReplica>,
    pub(crate) standing: Arc<StandingCheck>,
    pub(crate) clocks: Arc<Clocks>,
    pub(crate) status: Arc<OwnStatus>,
}

impl Repair {
    /// Repairs each contact for as long as it lasts, until it is dropped.
    pub(crate) async fn run(
        self: &Arc<Self>,
        mut new_contacts: mpsc::UnboundedReceiver<Arc<Contact>>,
    ) {
        let mut tasks = JoinSet::new();
        while let Some(contact) = new_contacts.recv().await {
            while tasks.try_join_next().is_some() {}
            let repair = Arc::clone(self);
            tasks.spawn(async move {
                contact.ended.run_until_cancelled(repair.keep_repairing(&contact)).await;
            });
        }
    }

    async fn keep_repairing(&self, contact: &Contact) {
        let mut applied = self.me.raft.subscribe();
        let mut last_full_repair = Instant::now();
        loop {
            let era = self.common_era(contact, &applied.borrow_and_update());
            // New members and new writers both wait to hear that they have all there was.
            let is_new_era = era.is_some_and(|era| era != contact.backlog.copied_era());
            if is_new_era || last_full_repair.elapsed() > FULL_REPAIR_PERIOD {
                last_full_repair = Instant::now();
                contact.backlog.add_everything();
            }
            if let Some(era) = era
                && contact.backlog.since().is_some()
            {
                let began = Instant::now();
                let is_complete = self.send_backlog(contact, era).await;
                let factor = if is_complete { 1 } else { FAILED_REPAIR_PAUSE_FACTOR };
                let pause = began.elapsed().max(MIN_REPAIR_PAUSE) * factor;
                sleep(pause.min(MAX_REPAIR_PAUSE)).await;
                continue;
            }
            tokio::select! {
                biased;
                () = contact.backlog.grown() => {}
                Ok(()) = applied.changed() => {}
                () = sleep(FULL_REPAIR_PERIOD) => {}
            }
        }
    }

    /// None unless both replicas are in the view.
    fn common_era(&self, contact: &Contact, applied: &Applied) -> Option<Era> {
        let view = applied.view.as_ref()?;
        let has_both = contact.is_trusted && view.includes(contact.id) && view.includes(self.me.id);
        has_both.then_some(Era { epoch: view.epoch, term: applied.last_entry_term })
    }

    /// Says whether all that was in the backlog at its start arrived.
    async fn send_backlog(&self, contact: &Contact, era: Era) -> bool {
        let filters = &self.me.store.filters;
        let lacking = contact.backlog.begin_repair();
        let entries = if lacking.everything {
            filters.all()
        } else {
            lacking.filters.iter().filter_map(|uid| filters.by_uid(*uid)).collect()
        };
        let stamp = Stamp { epoch: era.epoch, version: self.me.version(), term: None };
        // Others take this replica's word that they have all that it ever acknowledged.
        let can_vouch = self.standing.is_witnessed()
            && entries.iter().all(|entry| check_reliable(entry).is_ok());
        let is_complete = match self.push(contact, entries, stamp, Persistence::Disk).await {
            Ok(refused) => {
                let is_complete = can_vouch && refused.is_empty();
                let copied = (is_complete && lacking.everything).then_some(era);
                contact.backlog.end_repair(Lacking { everything: false, filters: refused }, copied);
                is_complete
            }
            Err(miss) => {
                if let Miss::Failed(why) = miss {
                    tracing::debug!(address = contact.address, "a repair failed: {why}");
                }
                contact.backlog.end_repair(lacking, None);
                false
            }
        };
        self.me.links.greet_everyone();
        is_complete
    }

    /// Gives `contact` every bit that `entries` have now.
    pub(super) async fn push_all(
        &self,
        contact: &Contact,
        entries: Vec<Arc<FilterEntry>>,
        stamp: Stamp,
        persistence: Persistence,
    ) -> Result<(), Miss> {
        check_none_refused(self.push(contact, entries, stamp, persistence).await?.len())
    }

    /// Gives `contact` some bits, on its disk.
    pub(super) async fn push_bits(
        contact: &Contact,
        bits: Vec<Bits>,
        stamp: Stamp,
    ) -> Result<(), Miss> {
        let request = MendRequest { stamp: Some(stamp), bits, ..MendRequest::default() };
        check_none_refused(mend(contact, request).await?.len())
    }

    /// Gives `contact` every bit that `entries` have now, but for the filters returned, for which it
    /// has too little memory or the wrong time.
    async fn push(
        &self,
        contact: &Contact,
        entries: Vec<Arc<FilterEntry>>,
        stamp: Stamp,
        persistence: Persistence,
    ) -> Result<BTreeSet<Uid>, Miss> {
        let uids: Vec<Uid> = entries.iter().map(|entry| entry.uid).collect();
        let skewed = entries
            .iter()
            .filter(|it| self.clocks.skew_problem(contact, it.shortest_window()).is_some());
        let mut refused: BTreeSet<Uid> = skewed.map(|entry| entry.uid).collect();
        let plan = move |store: &Store| {
            for entry in &entries {
                store.bits.finish_merges(entry)?;
            }
            Ok(digests::plan_steps(&entries))
        };
        let in_memory = persistence == Persistence::Memory;
        let request = MendRequest { stamp: Some(stamp), in_memory, ..MendRequest::default() };
        for mut step in self.me.store.blocking(plan).await? {
            step.retain(|range| !refused.contains(&range.entry.uid));
            refused.extend(self.push_step(contact, step, request.clone()).await?);
        }
        // What it has missed since this began is left to the next repair.
        let finished =
            uids.into_iter().filter(|uid| !refused.contains(uid) && !contact.backlog.has(*uid));
        // Even if nothing differed: equal bits may not be on its disk yet.
        mend(contact, MendRequest { finished: finished.map(uid_bytes).collect(), ..request })
            .await?;
        Ok(refused)
    }

    /// Sends in `request` the lines of `step` that differ, and returns the filters that were refused.
    async fn push_step(
        &self,
        contact: &Contact,
        step: Vec<BranchRange>,
        request: MendRequest,
    ) -> Result<Vec<Uid>, Miss> {
        let store = &self.me.store;
        let branches = store
            .blocking(|_| Ok(step.into_iter().map(digests::digest_branches).collect()))
            .await?;
        let comparison = CompareRequest { stamp: request.stamp, branches };
        let leaves = contact.call(contact.data_stub.clone().compare(comparison)).await?.leaves;
        if leaves.is_empty() {
            return Ok(Vec::new());
        }
        let lines =
            store.blocking(move |store| Ok(digests::read_differing_lines(store, &leaves))).await?;
        mend(contact, MendRequest { lines, ..request }).await
    }

    /// Whether a majority has sent this replica all that it had when `term` began. This replica
    /// then has every key that any earlier writer has acknowledged, or ever will.
    pub(crate) fn has_copy_from_majority(&self, term: Term) -> bool {
        let Some(view) = self.me.raft.view() else { return false };
        let own_id = self.me.id;
        let has_given =
            |giver| giver == own_id || self.takers_of(giver, &view, term).contains(&own_id);
        self.me.store.manifest.damaged().is_empty() && view.is_quorum(has_given)
    }

    /// Whether all that any member had when `term` began is here and at a majority.
    pub(crate) fn has_copy_from_everyone(&self, term: Term) -> bool {
        let Some(view) = self.me.raft.view() else { return false };
        view.everyone().all(|(giver, _)| {
            let takers = self.takers_of(giver, &view, term);
            let has_it = |id| id == giver || takers.contains(&id);
            has_it(self.me.id) && view.is_quorum(has_it)
        })
    }

    /// Those that `giver` says it has fully repaired in this epoch and term.
    fn takers_of(&self, giver: ReplicaId, view: &View, term: Term) -> Vec<ReplicaId> {
        let hello = if giver == self.me.id {
            Some(self.status.hello())
        } else {
            self.me.links.trusted_contact(giver).map(|contact| contact.hello())
        };
        match hello {
            Some(hello) if hello.epoch == view.epoch && hello.term == Some(term) => hello.copied_to,
            _ => Vec::new(),
        }
    }

    /// Stops waiting for bits that did not fit, if their sender has left. It sends nothing more, and
    /// its leaving made the others send all.
    pub(crate) async fn forget_drops_of_former_members(&self, view: &View) -> Result<()> {
        for (uid, from) in self.me.store.manifest.all_dropped() {
            if !view.includes(from) {
                self.me
                    .store
                    .blocking(move |store| store.manifest.note_regained(uid, from))
                    .await?;
            }
        }
        Ok(())
    }
}

fn check_none_refused(refused_filters: usize) -> Result<(), Miss> {
    if refused_filters == 0 {
        return Ok(());
    }
    Err(Miss::Failed("the filter does not fit in memory there, or the clocks differ".into()))
}

/// Returns the filters that did not fit there.
async fn mend(contact: &Contact, request: MendRequest) -> Result<Vec<Uid>, Miss> {
    let reply = contact.call(contact.data_stub.clone().mend(request)).await?;
    check_verdict(reply.verdict.as_ref())?;
    Ok(reply.refused.iter().filter_map(|uid| Uid::from_slice(uid).ok()).collect())
}
