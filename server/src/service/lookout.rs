//! Looking for trouble in the background, so that no call pays for it. What is found is logged when
//! it begins and when it ends, and `status` shows it meanwhile.
//!
//! The limits here are those of the alerts in helm/files/alerts.yaml.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::growth::GrowthForecast;
use super::monitor::{Findings, LostParts, MemberCount, Monitor, ShardsReading};
use crate::metrics::Metrics;
use crate::quoted::Quoted;
use crate::replication::ReplicaReport;
use crate::security::Security;
use crate::store::Store;

const LOOK_PERIOD: Duration = Duration::from_secs(1);

/// Looking at very many filters must not take a core, so a pause is this many times a look.
const PAUSE_PER_LOOK: u32 = 50;

const HANDSHAKE_PERIOD: Duration = Duration::from_secs(5);

/// Replicas take a moment to find each other, which is no trouble to log.
const JOINING_TIME: Duration = Duration::from_secs(10);

/// For how long a failure counts as recent.
const RECENT: Duration = Duration::from_secs(60);

/// Beside a quarter of the reserve, which is little while the filters are small.
const LOW_DISK_MARGIN_BYTES: u64 = 64 << 20;

const MAX_MEMORY_SHARE: f64 = 0.85;
const MAX_ERROR_SHARE: f64 = 0.05;

/// On an idle server, one error would be a large share.
const MIN_ERRORS: u64 = 10;

/// A greeting's round trip can make a right clock seem off by half of this.
const MAX_SKEW_MILLIS: u64 = 2000;

pub(crate) struct Lookout {
    monitor: Monitor,
    metrics: Arc<Metrics>,
    /// As each recent look found them, oldest first.
    history: VecDeque<(Instant, Counts)>,
    /// The topics of the warnings that were logged and are not over.
    logged: BTreeSet<&'static str>,
    began: Instant,
}

#[derive(Clone, Copy)]
struct Counts {
    calls_and_batches: u64,
    server_errors: u64,
    refused_adds: u64,
}

impl Lookout {
    pub(crate) fn new(monitor: Monitor, metrics: Arc<Metrics>) -> Self {
        let history = [(Instant::now(), Counts::read(&metrics))].into();
        Self { monitor, metrics, history, logged: BTreeSet::new(), began: Instant::now() }
    }

    /// Looks until it is dropped.
    pub(crate) async fn run(self) {
        let distrust = watch::Sender::new(None);
        let monitor = self.monitor.clone();
        tokio::join!(self.keep_looking(&distrust), keep_trying_handshakes(&monitor, &distrust));
    }

    async fn keep_looking(mut self, distrust: &watch::Sender<Option<String>>) {
        let mut pause = LOOK_PERIOD;
        loop {
            sleep(pause).await;
            let deployment = &self.monitor.deployment;
            let limit = deployment.common_limits().memory_bytes;
            let forecast = move |store: &Store| {
                let began = store.platform.clock.monotonic_time();
                let growth = GrowthForecast::of(store, limit);
                Ok((growth, store.platform.clock.monotonic_time().saturating_sub(began)))
            };
            // That fails only when the runtime stops.
            let Ok((growth, took)) = deployment.store.blocking(forecast).await else { continue };
            self.look(growth, distrust.borrow().clone());
            pause = LOOK_PERIOD.max(took * PAUSE_PER_LOOK);
        }
    }

    fn look(&mut self, growth: GrowthForecast, distrust: Option<String>) {
        let recent = self.count_recent();
        let store = &self.monitor.deployment.store;
        let reports = self.monitor.replica_reports();
        let certificates = self.monitor.security.certificates();
        let now = store.platform.clock.wall_time();
        let shards = self.monitor.shards_reading();
        let by_topic = [
            ("certificate", certificates.as_ref().and_then(|it| it.mistake_warning())),
            ("expiry", certificates.as_ref().and_then(|it| it.expiry_warning(now))),
            ("trust", distrust),
            ("disk", low_disk(store)),
            ("memory", low_memory(store)),
            ("growth", growth.warning()),
            ("refusals", self.refusals(recent)),
            ("errors", many_errors(recent)),
            ("members", self.monitor.member_count().and_then(few_members)),
            ("clocks", clock_skew(&reports)),
            ("shards", shards.as_ref().and_then(shards_down)),
            ("parts", shards.as_ref().and_then(lost_parts)),
            ("changes", shards.as_ref().and_then(unfinished_changes)),
        ];
        for (topic, warning) in &by_topic {
            self.log_change(topic, warning.as_deref());
        }
        // `status` tells of this as the replica's state and problem.
        self.log_change("readiness", self.unreadiness(&reports).as_deref());

        let warnings = by_topic.into_iter().filter_map(|(_, warning)| warning).collect();
        self.monitor.post(Findings { warnings, growth });
    }

    fn log_change(&mut self, topic: &'static str, warning: Option<&str>) {
        if let Some(warning) = warning {
            if !self.is_usual_while_joining(topic) && self.logged.insert(topic) {
                tracing::warn!(topic, "{warning}");
            }
        } else if self.logged.remove(topic) {
            tracing::info!(topic, "an earlier warning is over");
        }
    }

    fn is_usual_while_joining(&self, topic: &str) -> bool {
        let deployment = &self.monitor.deployment;
        (deployment.replica().is_some() || deployment.shards.is_some())
            && self.began.elapsed() < JOINING_TIME
            && matches!(topic, "members" | "readiness" | "shards")
    }

    /// What has been counted since the oldest recent look, or else since the last one.
    fn count_recent(&mut self) -> Counts {
        while self.history.len() > 1 && self.history[0].0.elapsed() > RECENT {
            self.history.pop_front();
        }
        let now = Counts::read(&self.metrics);
        self.history.push_back((Instant::now(), now));
        let (_, before) = self.history[0];
        Counts {
            calls_and_batches: now.calls_and_batches - before.calls_and_batches,
            server_errors: now.server_errors - before.server_errors,
            refused_adds: now.refused_adds - before.refused_adds,
        }
    }

    fn refusals(&self, recent: Counts) -> Option<String> {
        (recent.refused_adds > 0).then(|| {
            let why = self.metrics.failures.last_refusal();
            format!("adds were refused in the last minute: {why}")
        })
    }

    fn unreadiness(&self, reports: &[ReplicaReport]) -> Option<String> {
        if self.monitor.health().majority {
            return None;
        }
        let own = reports.iter().find(|report| report.is_me);
        let why = own.and_then(|own| own.problem.as_deref()).filter(|why| !why.is_empty());
        Some(format!("this server is not ready: {}", why.unwrap_or("it is not a member")))
    }
}

impl Counts {
    fn read(metrics: &Metrics) -> Self {
        Self {
            calls_and_batches: metrics.calls_and_batches(),
            server_errors: metrics.failures.server_errors(),
            refused_adds: metrics.failures.refused_adds(),
        }
    }
}

/// Open connections outlast a change of certificate. Without new ones, a wrong change would show
/// only at the next restart.
async fn keep_trying_handshakes(monitor: &Monitor, distrust: &watch::Sender<Option<String>>) {
    let Some(replica) = monitor.deployment.replica() else { return };
    while monitor.security.has_tls() {
        sleep(HANDSHAKE_PERIOD).await;
        distrust.send_replace(first_distrusted(&monitor.security, &replica.me.listed).await);
    }
}

fn shards_down(shards: &ShardsReading) -> Option<String> {
    let down =
        (0..).zip(&shards.are_up).filter(|&(shard, is_up)| !is_up && shard != shards.own_shard);
    let down: Vec<_> = down.map(|(shard, _): (u16, _)| shard.to_string()).collect();
    (!down.is_empty()).then(|| format!("it reaches no ready replica of shard {}", down.join(", ")))
}

fn lost_parts(shards: &ShardsReading) -> Option<String> {
    let LostParts { shard, count } = shards.lost_parts?;
    Some(format!(
        "filters that have lost their part on shard {shard}: {count}; `list` names them, so delete \
         and restore those"
    ))
}

fn unfinished_changes(shards: &ShardsReading) -> Option<String> {
    let (first, count) = (shards.unfinished_changes.first()?, shards.unfinished_changes.len());
    Some(format!(
        "changes that have not reached every shard: {count}, such as one to {}",
        first.quoted()
    ))
}

async fn first_distrusted(security: &Security, addresses: &BTreeSet<String>) -> Option<String> {
    for address in addresses {
        if let Some(mistake) = security.try_handshake(address).await {
            let mistake = mistake.of_server(address);
            return Some(format!("new connections between replicas fail, since {mistake}"));
        }
    }
    None
}

fn low_disk(store: &Store) -> Option<String> {
    let free = store.disk_guard.free_bytes()?;
    let reserve = store.disk_guard.reserve_bytes();
    (free < reserve + reserve / 4 + LOW_DISK_MARGIN_BYTES).then(|| {
        format!(
            "the disk has only {} free, and adds are refused at {}: enlarge it, or delete filters",
            ByteSize(free),
            ByteSize(reserve)
        )
    })
}

fn low_memory(store: &Store) -> Option<String> {
    let used = store.room.committed_bytes();
    let limit = store.resources.budget.limit();
    (used as f64 > MAX_MEMORY_SHARE * limit as f64).then(|| {
        format!(
            "filters take or reserve {} of a budget of {}: raise --max-memory, or delete filters",
            ByteSize(used),
            ByteSize(limit)
        )
    })
}

fn many_errors(
    Counts { calls_and_batches: all, server_errors: errors, .. }: Counts,
) -> Option<String> {
    let are_many = errors >= MIN_ERRORS && errors as f64 > MAX_ERROR_SHARE * all as f64;
    are_many.then(|| format!("{errors} of {all} calls and batches failed in the last minute"))
}

fn few_members(MemberCount { members, listed }: MemberCount) -> Option<String> {
    (members < listed)
        .then(|| format!("only {members} of the {listed} listed replicas are members"))
}

fn clock_skew(reports: &[ReplicaReport]) -> Option<String> {
    let skew_of = |report: &ReplicaReport| report.skew_millis.map_or(0, i64::unsigned_abs);
    let furthest = reports.iter().max_by_key(|report| skew_of(report))?;
    (skew_of(furthest) > MAX_SKEW_MILLIS).then(|| {
        format!(
            "the clock of {} differs from this replica's by {:.1} s: set the wrong one right",
            Quoted::new(&furthest.address),
            skew_of(furthest) as f64 / 1000.0
        )
    })
}
