//! The results, as a table and as JSON.

use std::fmt;

use bloomsmith_client::{FilterInfo, json};
use bytesize::ByteSize;
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::load::PhaseTally;
use crate::args::Bench;
use crate::describe::{self, Align};

const QUANTILES: [(&str, f64); 5] =
    [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)];

pub struct Summary<'a> {
    pub args: &'a Bench,
    pub connections: usize,
    /// As the adds left it.
    pub filter: FilterInfo,
    pub add: PhaseTally,
    pub present: PhaseTally,
    pub absent: PhaseTally,
}

impl Summary<'_> {
    pub fn json(&self) -> Value {
        json!({
            "filter": json::filter(&self.filter),
            "batch": self.args.batch,
            "callers": self.args.callers,
            "connections": self.connections,
            "add": self.add.json(),
            "present": self.present.json(),
            "absent": self.absent.json(),
        })
    }
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = ByteSize(self.filter.size_bytes);
        let added = describe::keys(self.add.keys);
        let Bench { batch, callers, .. } = self.args;
        let connections = self.connections;
        writeln!(f, "a filter of {size}, given {added}")?;
        writeln!(f, "batch {batch}, callers {callers}, connections {connections}\n")?;
        let header = ["WORK", "KEYS/S", "CALLS/S", "YES", "P50", "P90", "P99", "P99.9", "MAX"]
            .map(|name| (name, if name == "WORK" { Align::Left } else { Align::Right }));
        let rows = [
            self.add.row("add"),
            self.present.row("contains, present"),
            self.absent.row("contains, absent"),
        ];
        f.write_str(&describe::columns(header, rows.into_iter()))
    }
}

impl PhaseTally {
    fn json(&self) -> Value {
        let latencies = QUANTILES.map(|(name, quantile)| (name, self.latency_seconds(quantile)));
        json!({
            "keys": self.keys,
            "calls": self.latencies.len(),
            "yes": self.yes,
            "seconds": self.elapsed.as_secs_f64(),
            "keys_per_second": self.per_second(self.keys),
            "calls_per_second": self.per_second(self.latencies.len()),
            "latency_seconds": Value::from_iter(latencies),
        })
    }

    fn row(&self, work: &str) -> [String; 9] {
        let [keys, calls] = [self.keys, self.latencies.len()]
            .map(|count| HumanCount(self.per_second(count).round() as u64).to_string());
        let yes = describe::rate(self.yes as f64 / self.keys as f64);
        let [p50, p90, p99, p999, max] =
            QUANTILES.map(|(_, quantile)| format!("{:.3}ms", self.latency_seconds(quantile) * 1e3));
        [work.to_owned(), keys, calls, yes, p50, p90, p99, p999, max]
    }

    fn per_second(&self, count: u64) -> f64 {
        count as f64 / self.elapsed.as_secs_f64()
    }

    fn latency_seconds(&self, quantile: f64) -> f64 {
        self.latencies.value_at_quantile(quantile) as f64 / 1e9
    }
}
