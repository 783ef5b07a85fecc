//! What health checks and metrics tell, to anyone who asks. None of it tells of a key.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use uuid::Uuid;

use super::deployment::Deployment;
use super::growth::GrowthForecast;
use super::info::{FilterInfo, TemplateInfo};
use crate::catalog::{Name, Prefix};
use crate::error::Result;
use crate::replication::{Health, ReplicaReport, ReplicaState, vitals_of};
use crate::security::{Certificates, Security};
use crate::store::Store;

/// Only this many filters are described: those over capacity, then the largest. So are as many
/// templates: those nearest to a bound.
const MAX_FILTERS_DESCRIBED: usize = 100;

#[derive(Clone)]
pub(crate) struct Monitor {
    pub(super) deployment: Deployment,
    pub(super) security: Arc<Security>,
    findings: Arc<Mutex<Findings>>,
    /// The filters whose change across shards is stuck. Only the first shard knows of any.
    unfinished_changes: Arc<Mutex<Vec<Name>>>,
    /// Likewise.
    lost_parts: Arc<Mutex<Option<LostParts>>>,
}

/// Of the shard that lacks the most.
#[derive(Clone, Copy)]
pub(crate) struct LostParts {
    pub(super) shard: u16,
    pub(super) count: usize,
}

/// What the last look for trouble found.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) warnings: Vec<String>,
    pub(super) growth: GrowthForecast,
}

#[derive(Clone, Copy)]
pub(crate) struct MemberCount {
    /// 0 before a cluster has formed.
    pub(crate) members: usize,
    /// In `--replicas`.
    pub(crate) listed: usize,
}

pub(crate) struct MonitorReading {
    pub(crate) memory_used_bytes: u64,
    pub(crate) memory_reserved_bytes: u64,
    pub(crate) memory_limit_bytes: u64,
    /// None if the disk cannot tell.
    pub(crate) disk_free_bytes: Option<u64>,
    pub(crate) disk_reserve_bytes: u64,
    pub(crate) is_writable: bool,
    pub(crate) has_majority: bool,
    pub(crate) is_ready: bool,
    pub(crate) replicas: Vec<ReplicaReport>,
    /// None for a single server.
    pub(crate) member_count: Option<MemberCount>,
    pub(crate) filters: FilterCensus,
    pub(crate) fullest_templates: Vec<(Prefix, f64)>,
    pub(crate) growth: GrowthForecast,
    /// None without TLS.
    pub(crate) certificates: Option<Certificates>,
    pub(crate) subscriptions: usize,
    /// None without `--shards`.
    pub(crate) shards: Option<ShardsReading>,
}

pub(crate) struct ShardsReading {
    pub(crate) own_shard: u16,
    /// For each shard, whether this server reaches a replica that has its majority.
    pub(crate) are_up: Vec<bool>,
    pub(crate) unfinished_changes: Vec<Name>,
    pub(super) lost_parts: Option<LostParts>,
}

pub(crate) struct FilterCensus {
    pub(crate) count: usize,
    pub(crate) over_capacity: usize,
    pub(crate) damaged: usize,
    pub(crate) most_notable: Vec<FilterInfo>,
}

impl Monitor {
    pub(crate) fn new(deployment: Deployment, security: Arc<Security>) -> Self {
        Self {
            deployment,
            security,
            findings: Arc::default(),
            unfinished_changes: Arc::default(),
            lost_parts: Arc::default(),
        }
    }

    /// Another shard that is down does not count, or it would take all servers out of service.
    pub(crate) fn health(&self) -> Health {
        match self.check_place() {
            Ok(()) => self.health_within_shard(),
            Err(_) => Health { local: false, majority: false },
        }
    }

    pub(super) fn health_within_shard(&self) -> Health {
        if let Some(replica) = self.deployment.replica() {
            return replica.status.health();
        }
        let serves =
            self.deployment.displacement.check().is_ok() && self.certificate_problem().is_none();
        Health { local: serves, majority: serves }
    }

    pub(crate) fn cluster_id(&self) -> Option<Uuid> {
        match &self.deployment.shards {
            Some(shards) => Some(shards.stored_seat()?.cluster),
            None => self.replicas_cluster_id(),
        }
    }

    pub(super) fn replicas_cluster_id(&self) -> Option<Uuid> {
        self.deployment.replica()?.me.cluster()
    }

    pub(super) fn is_writer(&self) -> bool {
        self.deployment.replica().is_none_or(|replica| replica.raft.own_term().is_some())
    }

    /// Each with its shard, if there are shards.
    pub(super) fn reports_of_all_shards(&self) -> Vec<(Option<u16>, ReplicaReport)> {
        let Some(shards) = &self.deployment.shards else {
            return self.replica_reports().into_iter().map(|report| (None, report)).collect();
        };
        let reports_of = |shard| {
            let heard = shards.reports_of(shard);
            if shard != shards.own_shard() {
                return heard;
            }
            // A replica that is fit within its shard may still have the wrong list.
            let is_worse =
                |it: &&ReplicaReport| it.state == ReplicaState::Degraded && it.problem.is_some();
            let with_own_word = |own: ReplicaReport| {
                let is_ready = own.state == ReplicaState::Ready && !own.is_me;
                heard
                    .iter()
                    .filter(is_worse)
                    .find(|it| is_ready && it.address == own.address)
                    .cloned()
                    .unwrap_or(own)
            };
            self.replica_reports().into_iter().map(with_own_word).collect()
        };
        (0..shards.count())
            .flat_map(|shard| reports_of(shard).into_iter().map(move |it| (Some(shard), it)))
            .collect()
    }

    /// Those of its own shard.
    pub(super) fn replica_reports(&self) -> Vec<ReplicaReport> {
        let mut reports = self.reports_within_shard();
        if let Err(error) = self.check_place()
            && let Some(own) =
                reports.iter_mut().find(|it| it.is_me && it.state == ReplicaState::Ready)
        {
            (own.state, own.problem) = (ReplicaState::Degraded, Some(error.cause()));
        }
        reports
    }

    pub(super) fn post_unfinished_changes(&self, names: Vec<Name>) {
        *self.unfinished_changes.lock() = names;
    }

    pub(super) fn post_lost_parts(&self, lost: Option<LostParts>) {
        *self.lost_parts.lock() = lost;
    }

    pub(super) fn shards_reading(&self) -> Option<ShardsReading> {
        let shards = self.deployment.shards.as_ref()?;
        Some(ShardsReading {
            own_shard: shards.own_shard(),
            are_up: (0..shards.count()).map(|shard| shards.is_up(shard)).collect(),
            unfinished_changes: self.unfinished_changes.lock().clone(),
            lost_parts: *self.lost_parts.lock(),
        })
    }

    /// Fails unless its data is what its list of shards, or the lack of one, says.
    fn check_place(&self) -> Result<()> {
        match &self.deployment.shards {
            Some(shards) => shards.seat().map(drop),
            None => self.deployment.store.filters.check_knows_all_shards(),
        }
    }

    /// A single server reports itself as a cluster of one.
    fn reports_within_shard(&self) -> Vec<ReplicaReport> {
        if let Some(replica) = self.deployment.replica() {
            return replica.reporter.reports();
        }
        let (state, problem) = self.state_alone();
        let warnings = self.findings.lock().warnings.clone();
        vec![ReplicaReport {
            address: self
                .deployment
                .shards
                .as_ref()
                .map(|it| it.position.address.clone())
                .unwrap_or_default(),
            id: None,
            state,
            is_me: true,
            is_leader: true,
            lag: Duration::ZERO,
            skew_millis: None,
            problem,
            vitals: Some(vitals_of(&self.deployment.store, warnings)),
        }]
    }

    /// None for a single server.
    pub(super) fn member_count(&self) -> Option<MemberCount> {
        let me = &self.deployment.replica()?.me;
        let members = me.raft.view().map_or(0, |view| view.members.len());
        Some(MemberCount { members, listed: me.listed.len() })
    }

    pub(super) fn post(&self, findings: Findings) {
        if let Some(replica) = self.deployment.replica() {
            replica.status.set_warnings(findings.warnings.clone());
        }
        *self.findings.lock() = findings;
    }

    pub(crate) async fn reading(&self) -> Result<MonitorReading> {
        let store = &self.deployment.store;
        let replica = self.deployment.replica();
        let growth = self.findings.lock().growth.clone();
        let mut filters = store.blocking(|store| Ok(count_filters(store))).await?;
        filters.damaged += self.lost_parts.lock().map_or(0, |lost| lost.count);
        Ok(MonitorReading {
            filters,
            memory_used_bytes: store.resources.budget.used(),
            fullest_templates: fullest_templates(store),
            memory_reserved_bytes: store.room.reserved_bytes(),
            memory_limit_bytes: store.resources.budget.limit(),
            disk_free_bytes: store.disk_guard.free_bytes(),
            disk_reserve_bytes: store.disk_guard.reserve_bytes(),
            is_writable: store.disk_guard.check_takes_keys().is_ok(),
            has_majority: replica.is_none_or(|replica| replica.membership.reaches_majority()),
            is_ready: self.health().majority,
            replicas: self.replica_reports(),
            member_count: self.member_count(),
            growth,
            certificates: self.security.certificates(),
            subscriptions: self.deployment.sources.confirmers.subscriber_count(),
            shards: self.shards_reading(),
        })
    }

    /// Of a single server, with the gravest thing that is wrong with it.
    fn state_alone(&self) -> (ReplicaState, Option<String>) {
        let Deployment { store, displacement, .. } = &self.deployment;
        if let Err(error) = displacement.check() {
            return (ReplicaState::Outside, Some(error.to_string()));
        }
        if let Err(error) = store.disk_guard.check_takes_keys() {
            return (ReplicaState::Degraded, Some(error.to_string()));
        }
        if let Some(problem) = self.certificate_problem() {
            return (ReplicaState::Degraded, Some(problem));
        }
        let damaged = store.manifest.damaged().len();
        let problem = format!("damaged filters: {damaged}; restore, clear or delete them");
        (ReplicaState::Ready, (damaged > 0).then_some(problem))
    }

    fn certificate_problem(&self) -> Option<String> {
        self.security.certificate_problem(&self.deployment.store.platform.clock)
    }
}

fn fullest_templates(store: &Store) -> Vec<(Prefix, f64)> {
    let all = TemplateInfo::read_all(store, |_| true);
    let mut fills: Vec<_> =
        all.iter().filter_map(|it| Some((it.prefix.clone(), it.fill()?))).collect();
    fills.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    fills.truncate(MAX_FILTERS_DESCRIBED);
    fills
}

/// Blocks.
fn count_filters(store: &Store) -> FilterCensus {
    let mut filters = Vec::new();
    for (name, entry) in store.filters.list("", "", usize::MAX) {
        let is_over = entry.filter.rate_if_over_capacity().is_some();
        filters.push((is_over, name, entry));
    }
    filters
        .sort_by_cached_key(|(is_over, _, entry)| Reverse((*is_over, entry.filter.size_bytes())));
    FilterCensus {
        count: filters.len(),
        over_capacity: filters.iter().filter(|(is_over, ..)| *is_over).count(),
        damaged: filters.iter().filter(|(.., entry)| entry.damage().is_some()).count(),
        most_notable: filters
            .into_iter()
            .take(MAX_FILTERS_DESCRIBED)
            .map(|(_, name, entry)| FilterInfo::read(store, name, &entry))
            .collect(),
    }
}
