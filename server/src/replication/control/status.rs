//! What this replica says of itself: to health checks, and in its greetings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use serde::{Deserialize, Serialize};

use super::clocks::Clocks;
use super::leadership::Leadership;
use super::membership::Membership;
use super::runs::RunsFile;
use super::standing::StandingCheck;
use super::this_replica::ThisReplica;
use crate::error::Error;
use crate::replication::displacement::Displacement;
use crate::replication::protocol::{Greeting, Hello, Vitals};
use crate::replication::raft::Applied;
use crate::replication::transport::{Era, micros_since_epoch};
use crate::security::Security;
use crate::store::Store;

/// Bounds the size of a greeting.
const MAX_DAMAGED_TOLD: usize = 1000;

/// Which calls a server can take.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Health {
    pub(crate) local: bool,
    pub(crate) majority: bool,
}

pub(crate) struct OwnStatus {
    pub(crate) me: Arc<ThisReplica>,
    pub(crate) displacement: Arc<Displacement>,
    pub(crate) runs: Arc<RunsFile>,
    pub(crate) leadership: Arc<Leadership>,
    pub(crate) standing: Arc<StandingCheck>,
    pub(crate) membership: Arc<Membership>,
    pub(crate) clocks: Arc<Clocks>,
    pub(crate) security: Arc<Security>,
    pub(crate) notes: StatusNotes,
}

/// What is remembered from one look at the status to the next.
#[derive(Default)]
pub(crate) struct StatusNotes {
    /// It has been ready at some time in this run.
    was_ready: AtomicBool,
    raft_problem: Mutex<Option<String>>,
    /// Why the last step towards the wanted membership was not taken.
    waiting_for: Mutex<String>,
    warnings: Mutex<Vec<String>>,
}

/// Of this server, be it a replica or not.
pub(crate) fn vitals_of(store: &Store, warnings: Vec<String>) -> Vitals {
    Vitals {
        release: env!("CARGO_PKG_VERSION").into(),
        memory_bytes: store.resources.budget.used(),
        memory_reserved_bytes: store.room.reserved_bytes(),
        memory_limit_bytes: store.resources.budget.limit(),
        disk_free_bytes: store.disk_guard.free_bytes(),
        warnings,
    }
}

impl OwnStatus {
    pub(crate) fn health(&self) -> Health {
        let local = self.membership.check_member().is_ok() && self.certificate_problem().is_none();
        let majority = local
            && self.membership.reaches_majority()
            && self.me.store.disk_guard.check_takes_keys().is_ok()
            && self.clocks.check_own_clock_for_all_filters().is_ok()
            && self.notes.raft_problem.lock().is_none()
            && self.leadership.check_writer_in_reach().is_ok();
        self.notes.was_ready.fetch_or(majority, Relaxed);
        Health { local, majority }
    }

    /// Whether it could take every change, were it the writer.
    pub(crate) fn is_fit_to_write(&self) -> bool {
        let store = &self.me.store;
        !self.me.raft.has_withdrawn()
            && self.membership.check_member().is_ok()
            && store.disk_guard.check_takes_keys().is_ok()
            && store.manifest.damaged().is_empty()
            && self.clocks.check_own_clock_for_all_filters().is_ok()
            && store.manifest.all_dropped().is_empty()
    }

    pub(super) fn set_raft_problem(&self, problem: Option<String>) {
        *self.notes.raft_problem.lock() = problem;
    }

    pub(crate) fn set_warnings(&self, warnings: Vec<String>) {
        *self.notes.warnings.lock() = warnings;
    }

    pub(super) fn vitals(&self) -> Vitals {
        let warnings = self.notes.warnings.lock().clone();
        vitals_of(&self.me.store, warnings)
    }

    pub(super) fn waiting_for(&self) -> String {
        self.notes.waiting_for.lock().clone()
    }

    /// Logs it, if it is new.
    pub(super) fn note_waiting_for(&self, what: String) {
        let mut waiting_for = self.notes.waiting_for.lock();
        if *waiting_for != what {
            tracing::info!("{what}");
            *waiting_for = what;
        }
    }

    pub(crate) fn greeting(&self) -> Greeting {
        let catalog = self.standing.catalog_digest();
        Greeting {
            hello: self.hello(),
            version: catalog.version,
            catalog_digest: catalog.digest,
            log_length: self.me.raft.log_length(),
            mark: self.runs.mark(),
            witnessed: self.runs.witnessed(),
            micros: micros_since_epoch(self.me.store.platform.clock.wall_time()),
            vitals: Some(self.vitals()),
        }
    }

    pub(crate) fn hello(&self) -> Hello {
        let me = &*self.me;
        let is_ready = self.health().majority;
        let Applied { view, last_entry_term: term, .. } = me.raft.applied().clone();
        let address = me.links.own_address();
        let member_address = me.member_address().filter(|address| me.links.leads_here(address));
        let identity = me.store.manifest.identity();
        let mut hello = Hello {
            id: me.id,
            run_id: me.run_id,
            cluster: identity.and_then(|identity| identity.cluster),
            answers_at: member_address.or_else(|| address.clone()),
            address,
            listed: me.listed.clone(),
            standing: self.standing.current(),
            former_version: identity.and_then(|identity| identity.former_version),
            has_filters: !me.store.manifest.is_empty(),
            damaged: me.store.manifest.damaged().into_iter().take(MAX_DAMAGED_TOLD).collect(),
            is_ready,
            is_fit_to_write: self.is_fit_to_write() && self.membership.reaches_majority(),
            limits: me.limits,
            term,
            problem: self.problem(),
            ..Hello::default()
        };
        match view {
            Some(view) => {
                hello.former_cluster = view.former_cluster;
                hello.epoch = view.epoch;
                hello.everyone = view.everyone().map(|(id, _)| id).collect();
                self.describe_backlogs(&mut hello);
            }
            // These matter only until a cluster has formed.
            None => {
                hello.former_cluster = identity.and_then(|identity| identity.former_cluster);
                hello.invited_runs.clone_from(&me.invited_runs);
                hello.is_founder = identity.is_some_and(|identity| identity.is_founder);
                hello.is_rebuilding = me.is_rebuilding;
            }
        }
        if !self.notes.was_ready.load(Relaxed) {
            let others =
                me.links.trusted_contacts().into_iter().map(|contact| contact.hello().epoch);
            hello.unready_in_epoch = Some(others.fold(hello.epoch, u64::max));
        }
        hello
    }

    /// Fills in `copied_to` and `behind`.
    fn describe_backlogs(&self, hello: &mut Hello) {
        let era = Era { epoch: hello.epoch, term: hello.term };
        let mut behind = BTreeMap::new();
        for contact in self.me.links.contacts() {
            if !hello.everyone.contains(&contact.id) {
                continue;
            }
            if contact.backlog.copied_era() == era {
                hello.copied_to.push(contact.id);
            }
            if let Some(since) = contact.backlog.since() {
                behind.insert(contact.id, since.elapsed().as_secs() + 1);
            }
        }
        hello.behind = behind;
    }

    /// The gravest thing that is wrong with this replica.
    fn problem(&self) -> Option<String> {
        self.refusal()
            .or_else(|| self.certificate_problem())
            .or_else(|| self.problem_of_filters())
            .or_else(|| self.problem_of_cluster())
    }

    fn certificate_problem(&self) -> Option<String> {
        self.security.certificate_problem(&self.me.store.platform.clock)
    }

    fn refusal(&self) -> Option<String> {
        let check = || {
            self.standing.check_not_out()?;
            self.displacement.check()?;
            self.clocks.check_own_clock_for_all_filters()?;
            self.me.store.disk_guard.check_takes_keys()
        };
        match check().err()? {
            Error::Outside(why) => Some(why),
            error => Some(error.to_string()),
        }
    }

    fn problem_of_filters(&self) -> Option<String> {
        let store = &self.me.store;
        let damaged = store.manifest.damaged();
        if let Some(cause) = damaged.first().and_then(|uid| store.filters.by_uid(*uid)?.damage()) {
            return Some(format!(
                "damaged filters: {}, the first by {cause}; they are refilled once enough other replicas \
                 with a sound copy run, and need a restore only if there are none",
                damaged.len()
            ));
        }
        let (uid, _) = *store.manifest.all_dropped().first()?;
        Some(format!("it dropped keys: {}", store.manifest.why_dropped(uid)?))
    }

    fn problem_of_cluster(&self) -> Option<String> {
        let reaches_majority = self.membership.reaches_majority();
        if reaches_majority && self.leadership.check_writer_in_reach().is_err() {
            return Some("it reaches a majority, but no writer".into());
        }
        if let Some(problem) = self.notes.raft_problem.lock().clone() {
            return Some(problem);
        }
        if !reaches_majority {
            let is_member = self.membership.view_as_member().is_ok();
            return is_member.then(|| "it reaches no majority".into());
        }
        if !self.clocks.has_majority_time(self.me.store.filters.shortest_window()) {
            let problem =
                "no majority's clocks agree with its own closely enough for a filter's window";
            return Some(problem.into());
        }
        None
    }
}
