//! What a name stands for.

use bloomsmith_filter::{Part, Spec};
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
    /// Set if it is one of several parts. `spec` is then the part's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub share: Option<Share>,
}

/// What makes a record that of one part of a sharded filter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub part: Part,
    /// The capacity or the bits that the filter as a whole was asked for.
    pub whole_amount: u64,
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
        Self { uid, spec, policy: Policy::default(), life: Life::default(), share: None }
    }

    /// That of one part of the whole filter which this describes.
    pub(crate) fn of_part(self, part: Part) -> Self {
        let share =
            (part != Part::WHOLE).then_some(Share { part, whole_amount: self.spec.size.amount() });
        Self { spec: self.spec.of_part(part.count), share, ..self }
    }

    pub(crate) fn part(&self) -> Part {
        self.share.map_or(Part::WHOLE, |share| share.part)
    }

    pub(crate) fn whole_spec(&self) -> Spec {
        self.share.map_or(self.spec, |share| self.spec.with_amount(share.whole_amount))
    }

    /// What `bytes` here count as against a cap or a template's bound, which are on all parts together.
    pub(crate) fn whole_bytes(&self, bytes: u64) -> u64 {
        bytes.saturating_mul(self.part().count.into())
    }

    /// Whether its adds need a lease that the first part holds.
    pub(crate) fn is_leased_elsewhere(&self) -> bool {
        self.policy.idle_ttl_millis.is_some() && !self.keeps_time()
    }

    /// Parts must expire together, so the first decides for all.
    fn keeps_time(&self) -> bool {
        self.part().index == 0
    }

    /// None if it never does.
    pub(crate) fn expires_at(&self) -> Option<RunningTime> {
        let Self { policy, life, .. } = self;
        let by_age = policy.ttl_millis.map(|ttl| life.ttl_start.saturating_add(ttl.get()));
        let by_idleness =
            policy.idle_ttl_millis.map(|ttl| life.lease_end.saturating_add(ttl.get()));
        by_age.into_iter().chain(by_idleness).min().filter(|_| self.keeps_time())
    }

    /// None without an idle time to live, when adds need no lease.
    pub(crate) fn lease_end(&self) -> Option<RunningTime> {
        self.policy.idle_ttl_millis.filter(|_| self.keeps_time()).map(|_| self.life.lease_end)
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
