//! Prometheus metrics. No label holds a key or a secret, and each has a bounded set of values.

mod disk;
mod state;

use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, TextEncoder,
    exponential_buckets,
};
use tonic::Code;

use crate::node::Node;

/// What has happened since the server started.
pub(crate) struct Metrics {
    registry: Registry,
    calls: IntCounterVec,
    call_seconds: HistogramVec,
    pub(crate) adds: Batches,
    pub(crate) queries: Batches,
    sync_seconds: Histogram,
    disk_errors: IntCounter,
}

/// The batches of one operation, in unary and streaming calls alike.
#[derive(Clone)]
pub(crate) struct Batches {
    keys: IntCounter,
    seconds: Histogram,
}

impl Batches {
    pub(crate) fn answered(&self, keys: usize, took: Duration) {
        self.keys.inc_by(keys as u64);
        self.seconds.observe(took.as_secs_f64());
    }
}

fn new_registry() -> prometheus::Result<Registry> {
    Registry::new_custom(Some("bloomsmith".into()), None)
}

fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let metric = metric?;
    registry.register(Box::new(metric.clone())).map(|()| metric)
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
        let batches = |it| Batches {
            keys: keys.with_label_values(&[it]),
            seconds: seconds.with_label_values(&[it]),
        };
        Ok(Self {
            calls: counter(
                "calls_total",
                "Calls that have ended, by gRPC status.",
                &["method", "code"],
            )?,
            call_seconds: histogram(
                "call_duration_seconds",
                "The whole life of a call or stream.",
                &["method"],
            )?,
            adds: batches("add"),
            queries: batches("contains"),
            sync_seconds: register(
                &registry,
                Histogram::with_opts(timing(
                    "fsync_duration_seconds",
                    "One sync of a file or the data directory.",
                )),
            )?,
            disk_errors: register(
                &registry,
                IntCounter::new("disk_errors_total", "Failed writes and syncs."),
            )?,
            registry,
        })
    }

    pub(crate) fn call_ended(&self, method: &str, code: Code, took: Duration) {
        self.calls.with_label_values(&[method, &format!("{code:?}")]).inc();
        self.call_seconds.with_label_values(&[method]).observe(took.as_secs_f64());
    }

    /// The text format, with the present state of `node` once there is one.
    pub(crate) async fn render(&self, node: Option<Node>) -> anyhow::Result<String> {
        let mut families = self.registry.gather();
        if let Some(node) = node {
            let reports = node.reports();
            let store = std::sync::Arc::clone(&node.store);
            families.extend(
                store.blocking(move |_| Ok(state::gauges(&node, &reports))).await??.gather(),
            );
        }
        Ok(TextEncoder::new().encode_to_string(&families)?)
    }
}
