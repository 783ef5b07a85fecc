//! Every replica as this one sees it, for `status` and the metrics.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::clocks::Clocks;
use super::leadership::Leadership;
use super::status::OwnStatus;
use super::this_replica::ThisReplica;
use crate::replication::protocol::{Hello, ReplicaId, Standing, View, Vitals};
use crate::replication::transport::Skew;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum ReplicaState {
    Ready,
    Degraded,
    Joining,
    Leaving,
    Outside,
    Unreachable,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReplicaReport {
    pub(crate) address: String,
    pub(crate) id: Option<ReplicaId>,
    pub(crate) state: ReplicaState,
    pub(crate) is_me: bool,
    pub(crate) is_leader: bool,
    /// For how long it has lacked keys, or been unreachable.
    pub(crate) lag: Duration,
    /// By how much its clock is ahead of this replica's.
    pub(crate) skew_millis: Option<i64>,
    pub(crate) problem: Option<String>,
    /// None if it is unreachable, or does not tell them.
    pub(crate) vitals: Option<Vitals>,
}

impl ReplicaReport {
    /// Of one that tells nothing of itself.
    pub(crate) fn of_absent(
        address: &str,
        state: ReplicaState,
        lag: Duration,
        problem: String,
    ) -> Self {
        Self {
            address: address.into(),
            id: None,
            state,
            is_me: false,
            is_leader: false,
            lag,
            skew_millis: None,
            problem: Some(problem),
            vitals: None,
        }
    }
}

pub(crate) struct Reporter {
    pub(crate) me: Arc<ThisReplica>,
    pub(crate) leadership: Arc<Leadership>,
    pub(crate) clocks: Arc<Clocks>,
    pub(crate) status: Arc<OwnStatus>,
}

/// A replica that answers.
struct Heard {
    address: String,
    hello: Hello,
    skew: Skew,
    vitals: Option<Vitals>,
}

impl Reporter {
    /// Every replica that is a member, is listed or is in touch, by address.
    pub(crate) fn reports(&self) -> Vec<ReplicaReport> {
        let view = self.me.raft.view();
        let mut reports = self.report_heard(view.as_deref());
        for (id, address) in view.iter().flat_map(|view| view.everyone()) {
            if reports.iter().all(|report| report.id != Some(id)) {
                reports.push(self.report_unreachable(Some(id), address));
            }
        }
        for address in &self.me.listed {
            if reports.iter().all(|report| report.address != *address) {
                reports.push(self.report_unreachable(None, address));
            }
        }
        reports.sort_by(|a, b| (&a.address, a.id).cmp(&(&b.address, b.id)));
        reports
    }

    fn report_heard(&self, view: Option<&View>) -> Vec<ReplicaReport> {
        let own = self.status.hello();
        let leader = self.leadership.writer().map(|writer| writer.id());
        let mut all = Vec::new();
        for contact in self.me.links.contacts() {
            let skew = self.clocks.skew_of(&contact);
            all.push(Heard {
                address: contact.address.clone(),
                hello: contact.hello(),
                skew,
                vitals: contact.vitals(),
            });
        }
        let address = own.address.clone().unwrap_or_default();
        let vitals = Some(self.status.vitals());
        all.push(Heard { address, hello: own.clone(), skew: Skew::default(), vitals });

        let report = |Heard { address, hello, skew, vitals }: &Heard| {
            // A replica does not know what it lacks. Those that have it do.
            let seconds_behind =
                all.iter().filter_map(|other| other.hello.behind.get(&hello.id)).max();
            ReplicaReport {
                address: address.clone(),
                id: Some(hello.id),
                state: state_of(hello, &own, view),
                is_me: hello.id == own.id,
                is_leader: Some(hello.id) == leader,
                lag: Duration::from_secs(seconds_behind.copied().unwrap_or(0)),
                skew_millis: (skew.micros / 1000).try_into().ok(),
                problem: self.problem_of(hello, &own),
                vitals: vitals.clone(),
            }
        };
        all.iter().map(report).collect()
    }

    fn problem_of(&self, hello: &Hello, own: &Hello) -> Option<String> {
        if hello.is_of_other_cluster(own) {
            return Some("it is of another cluster".into());
        }
        let is_waiting_here = hello.id == own.id && !hello.has_view();
        hello.problem.clone().or_else(|| is_waiting_here.then(|| self.status.waiting_for()))
    }

    fn report_unreachable(&self, id: Option<ReplicaId>, address: &str) -> ReplicaReport {
        let (problem, lag) = match self.me.links.silence(address) {
            Some(silence) => (silence.cause, silence.since.elapsed()),
            None => ("another disk answers at its address".into(), Duration::ZERO),
        };
        ReplicaReport {
            id,
            ..ReplicaReport::of_absent(address, ReplicaState::Unreachable, lag, problem)
        }
    }
}

fn state_of(hello: &Hello, own: &Hello, view: Option<&View>) -> ReplicaState {
    if hello.is_of_other_cluster(own) || matches!(hello.standing, Standing::Out(_)) {
        return ReplicaState::Outside;
    }
    match view {
        Some(view) if view.members.contains_key(&hello.id) => {
            let stays = view.next.as_ref().is_none_or(|next| next.contains_key(&hello.id));
            if view.leaving.contains(&hello.id) || !stays {
                ReplicaState::Leaving
            } else if hello.is_ready {
                ReplicaState::Ready
            } else {
                ReplicaState::Degraded
            }
        }
        Some(view) if hello.is_dismissed_in(view) => ReplicaState::Outside,
        // It knows of a later view than this replica does.
        _ if hello.is_ready => ReplicaState::Ready,
        _ => ReplicaState::Joining,
    }
}
