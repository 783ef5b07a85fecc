//! What a name stands for.

use bloomsmith_filter::Spec;
use serde::{Deserialize, Serialize};

use super::moment::{Moment, RunningTime, WallTime};
use super::name::Uid;
use super::policy::{Policy, PolicyEdit, is_default};

/// One renewal covers the adds of this share of the idle time, and of at least [`MIN_LEASE_MILLIS`].
const LEASES_PER_IDLE_TTL: u64 = 20;
const MIN_LEASE_MILLIS: u64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub uid: Uid,
    pub spec: Spec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: Policy,
    #[serde(default, skip_serializing_if = "is_default")]
    pub life: Life,
}

/// What has happened to a filter. A wall time of 0 is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Life {
    pub created: WallTime,
    pub written: WallTime,
    /// When the time to live was last set.
    #[serde(skip_serializing_if = "is_default")]
    pub ttl_start: RunningTime,
    /// With an idle time to live, no add is acknowledged after this unless it is renewed first.
    #[serde(skip_serializing_if = "is_default")]
    pub lease_end: RunningTime,
    /// Counts the edits of the policy.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: u64,
}

impl Record {
    pub fn new(uid: Uid, spec: Spec) -> Self {
        Self { uid, spec, policy: Policy::default(), life: Life::default() }
    }

    /// None if it never does.
    pub(crate) fn expires_at(&self) -> Option<RunningTime> {
        let Self { policy, life, .. } = self;
        let by_age = policy.ttl_millis.map(|ttl| life.ttl_start.saturating_add(ttl.get()));
        let by_idleness =
            policy.idle_ttl_millis.map(|ttl| life.lease_end.saturating_add(ttl.get()));
        by_age.into_iter().chain(by_idleness).min()
    }

    /// None without an idle time to live, when adds need no lease.
    pub(crate) fn lease_end(&self) -> Option<RunningTime> {
        self.policy.idle_ttl_millis.map(|_| self.life.lease_end)
    }

    pub(super) fn created(self, now: Moment) -> Self {
        let ttl_start = self.policy.ttl_millis.map_or(0, |_| now.running);
        Self { life: Life { created: now.wall, ttl_start, ..Life::default() }, ..self }.renewed(now)
    }

    pub(super) fn renewed(mut self, now: Moment) -> Self {
        self.life.written = now.wall;
        self.life.lease_end = self.life.lease_end.max(self.new_lease_end(now));
        self
    }

    pub(super) fn edited(mut self, edit: PolicyEdit, now: Moment) -> Self {
        self.policy = self.policy.edited(edit);
        self.spec.when_full = edit.when_full.unwrap_or(self.spec.when_full);
        self.life.revision += 1;
        if edit.ttl_millis.is_some() {
            self.life.ttl_start = now.running;
        }
        if edit.idle_ttl_millis.is_some() {
            self.life.lease_end = self.new_lease_end(now);
        }
        self
    }

    fn new_lease_end(&self, now: Moment) -> RunningTime {
        let Some(idle_ttl) = self.policy.idle_ttl_millis else { return 0 };
        now.running + (idle_ttl.get() / LEASES_PER_IDLE_TTL).max(MIN_LEASE_MILLIS)
    }
}
