//! Prometheus metrics. No label holds a key or a secret, and each has a bounded set of values.

mod disk;
mod failures;
mod followers;
mod registry;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{
    Gauge, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry,
    exponential_buckets,
};
use tokio::time::Instant;

use crate::platform::Disk;
use disk::DiskMetrics;
use failures::Failures;
use followers::Followers;
pub(crate) use registry::{new_registry, register};

/// What has happened since the server started.
pub(crate) struct Metrics {
    registry: Registry,
    calls: IntCounterVec,
    call_seconds: HistogramVec,
    adds: Arc<BatchMetrics>,
    queries: Arc<BatchMetrics>,
    disk: DiskMetrics,
    last_backup: Gauge,
    pub(crate) failures: Failures,
    pub(crate) followers: Followers,
}

/// The batches of one operation, in unary and streaming calls alike.
struct BatchMetrics {
    keys: IntCounter,
    seconds: Histogram,
}

/// A batch that counts only if it is answered.
pub(crate) struct BatchTimer {
    metrics: Arc<BatchMetrics>,
    keys: usize,
    began: Instant,
}

impl BatchTimer {
    pub(crate) fn note_answered(self) {
        self.metrics.keys.inc_by(self.keys as u64);
        self.metrics.seconds.observe(self.began.elapsed().as_secs_f64());
    }
}

impl Metrics {
    pub(crate) fn new() -> prometheus::Result<Self> {
        let registry = new_registry()?;
        // 25 microseconds to 26 seconds.
        let buckets = exponential_buckets(25e-6, 4.0, 11)?;
        let timing = |name, help| HistogramOpts::new(name, help).buckets(buckets.clone());
        let counter = |name, help, labels| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let histogram =
            |name, help, labels| register(&registry, HistogramVec::new(timing(name, help), labels));

        let keys = counter("keys_total", "Keys answered.", &["operation"])?;
        let seconds = histogram(
            "batch_duration_seconds",
            "From reading a batch to its answer.",
            &["operation"],
        )?;
        let batch_metrics = |operation| {
            let keys = keys.with_label_values(&[operation]);
            Arc::new(BatchMetrics { keys, seconds: seconds.with_label_values(&[operation]) })
        };
        let calls =
            counter("calls_total", "Calls that have ended, by gRPC status.", &["method", "code"])?;
        let call_seconds =
            histogram("call_duration_seconds", "The whole life of a call or stream.", &["method"])?;
        let syncs = timing("fsync_duration_seconds", "One sync of a file or the data directory.");
        let disk = DiskMetrics {
            sync_seconds: register(&registry, Histogram::with_opts(syncs))?,
            errors: register(
                &registry,
                IntCounter::new("disk_errors_total", "Failed writes and syncs."),
            )?,
        };
        let last_backup = Gauge::new(
            "last_backup_timestamp_seconds",
            "When this server was last told of a backup, or 0.",
        );
        Ok(Self {
            calls,
            call_seconds,
            adds: batch_metrics("add"),
            queries: batch_metrics("contains"),
            disk,
            last_backup: register(&registry, last_backup)?,
            failures: Failures::new(&registry)?,
            followers: Followers::new(&registry)?,
            registry,
        })
    }

    pub(crate) fn note_call(&self, method: &str, code: &str, took: Duration) {
        self.calls.with_label_values(&[method, code]).inc();
        self.call_seconds.with_label_values(&[method]).observe(took.as_secs_f64());
        self.failures.note_call(code);
    }

    pub(crate) fn note_backup(&self, now: SystemTime) {
        let since_epoch = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.last_backup.set(since_epoch.as_secs() as f64);
    }

    /// The calls that have ended and the batches that were answered.
    pub(crate) fn calls_and_batches(&self) -> u64 {
        let families = self.call_seconds.collect();
        let by_method = families.iter().flat_map(MetricFamily::get_metric);
        let calls: u64 = by_method.map(|method| method.get_histogram().get_sample_count()).sum();
        calls + self.adds.seconds.get_sample_count() + self.queries.seconds.get_sample_count()
    }

    pub(crate) fn time_add(&self, keys: usize) -> BatchTimer {
        BatchTimer { metrics: Arc::clone(&self.adds), keys, began: Instant::now() }
    }

    pub(crate) fn time_query(&self, keys: usize) -> BatchTimer {
        BatchTimer { metrics: Arc::clone(&self.queries), keys, began: Instant::now() }
    }

    /// `disk`, with its syncs timed and its failures counted.
    pub(crate) fn observe(&self, disk: Arc<dyn Disk>) -> Arc<dyn Disk> {
        self.disk.observe(disk)
    }

    pub(crate) fn gather(&self) -> Vec<MetricFamily> {
        self.followers.with_gauge_set(|| self.registry.gather())
    }
}
