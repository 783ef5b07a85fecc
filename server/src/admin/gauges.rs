//! Gauges, made afresh at each scrape.

use bloomsmith_filter::Size;
use prometheus::proto::MetricFamily;
use prometheus::{Gauge, GaugeVec, Opts, Registry};

use crate::metrics::{new_registry, register};
use crate::replication::{ReplicaReport, ReplicaState};
use crate::security::Certificates;
use crate::service::{FilterInfo, MonitorReading, ShardsReading};

pub(super) fn of(reading: &MonitorReading) -> prometheus::Result<Vec<MetricFamily>> {
    let shard = reading.shards.as_ref().map(|shards| shards.own_shard);
    let gauges = Gauges { registry: new_registry()?, shard };
    gauges.add_server(reading)?;
    gauges.add_room(reading)?;
    gauges.add_replicas(&reading.replicas)?;
    if let Some(count) = reading.member_count {
        gauges.set("members", "Members of its cluster.", count.members as f64)?;
        gauges.set("listed_replicas", "Replicas in its --replicas.", count.listed as f64)?;
    }
    if let Some(certificates) = &reading.certificates {
        gauges.add_certificates(certificates)?;
    }
    if let Some(shards) = &reading.shards {
        // Here the label `shard` would mean another's.
        Gauges { registry: gauges.registry.clone(), shard: None }.add_shards(shards)?;
    }
    gauges.add_filters(&reading.filters.most_notable)?;
    let help = "How near the template is to the nearer of its bounds.";
    let fill = gauges.for_each("prefix", "template_fill_ratio", help)?;
    for (prefix, ratio) in &reading.fullest_templates {
        fill.with_label_values(&[prefix.as_str()]).set(*ratio);
    }
    Ok(gauges.registry.gather())
}

struct Gauges {
    registry: Registry,
    /// A label of every series, so that rules can count and compare replicas within each shard.
    shard: Option<u16>,
}

impl Gauges {
    fn add_server(&self, reading: &MonitorReading) -> prometheus::Result<()> {
        let filters = &reading.filters;
        self.set(
            "memory_used_bytes",
            "Memory that filters take.",
            reading.memory_used_bytes as f64,
        )?;
        self.set(
            "memory_reserved_bytes",
            "Memory that is kept for filters beyond what they take.",
            reading.memory_reserved_bytes as f64,
        )?;
        self.set(
            "memory_limit_bytes",
            "Memory that filters may take.",
            reading.memory_limit_bytes as f64,
        )?;
        self.set("writable", "1 unless the disk is full or failing.", reading.is_writable.into())?;
        self.set(
            "has_majority",
            "1 if it reaches a majority of its cluster.",
            reading.has_majority.into(),
        )?;
        self.set("ready", "1 if it can take calls that need a majority.", reading.is_ready.into())?;
        self.set(
            "subscriptions",
            "Copies and merges that it feeds.",
            reading.subscriptions as f64,
        )?;
        self.set("filters", "Filters in the catalog.", filters.count as f64)?;
        self.set(
            "filters_over_capacity",
            "Filters whose rate is clearly above their spec's.",
            filters.over_capacity as f64,
        )?;
        self.set("filters_damaged", "Filters that may have lost keys.", filters.damaged as f64)
    }

    fn add_room(&self, reading: &MonitorReading) -> prometheus::Result<()> {
        if let Some(free) = reading.disk_free_bytes {
            self.set("disk_free_bytes", "Free space of the data directory's disk.", free as f64)?;
        }
        self.set(
            "disk_reserve_bytes",
            "The part of the free space that adds may not take.",
            reading.disk_reserve_bytes as f64,
        )?;
        self.set(
            "next_growth_bytes",
            "The largest layer that a nearly full filter needs next.",
            reading.growth.largest_bytes as f64,
        )?;
        self.set(
            "filters_unable_to_grow",
            "Nearly full filters whose next layer does not fit the budget.",
            reading.growth.unable_to_grow as f64,
        )
    }

    fn add_certificates(&self, certificates: &Certificates) -> prometheus::Result<()> {
        let expiry = self.for_each(
            "file",
            "certificate_expiry_timestamp_seconds",
            "When the certificate in force expires.",
        )?;
        let lifetime =
            self.for_each("file", "certificate_lifetime_seconds", "From its start to its expiry.")?;
        for (flag, validity) in &certificates.by_flag {
            expiry.with_label_values(&[flag]).set(validity.end as f64);
            lifetime.with_label_values(&[flag]).set(validity.lifetime_seconds() as f64);
        }
        Ok(())
    }

    fn add_replicas(&self, reports: &[ReplicaReport]) -> prometheus::Result<()> {
        let up = self.for_each(
            "replica",
            "replica_up",
            "1 if that replica is a ready member, as this one sees it.",
        )?;
        let lag = self.for_each(
            "replica",
            "replica_lag_seconds",
            "For how long that replica has lacked keys or been unreachable.",
        )?;
        let skew = self.for_each(
            "replica",
            "replica_clock_skew_seconds",
            "By how much that replica's clock is ahead of this one's.",
        )?;
        for report in reports.iter().filter(|report| report.state != ReplicaState::Outside) {
            let is_up = matches!(report.state, ReplicaState::Ready | ReplicaState::Leaving);
            up.with_label_values(&[&report.address]).set(is_up.into());
            // A wiped replica and its successor share an address.
            let lag = lag.with_label_values(&[&report.address]);
            lag.set(lag.get().max(report.lag.as_secs_f64()));
            if let Some(millis) = report.skew_millis {
                skew.with_label_values(&[&report.address]).set(millis as f64 / 1000.0);
            }
        }
        Ok(())
    }

    fn add_shards(&self, shards: &ShardsReading) -> prometheus::Result<()> {
        self.set("own_shard", "The number of its shard, from 0.", shards.own_shard.into())?;
        let up =
            self.for_each("shard", "shard_up", "1 if it reaches a ready replica of that shard.")?;
        for (shard, &is_up) in shards.are_up.iter().enumerate() {
            up.with_label_values(&[shard.to_string()]).set(is_up.into());
        }
        let help = "Changes to filters that are stuck between shards.";
        self.set("unfinished_changes", help, shards.unfinished_changes.len() as f64)
    }

    fn add_filters(&self, filters: &[FilterInfo]) -> prometheus::Result<()> {
        let bytes =
            self.for_each("filter", "filter_size_bytes", "Memory that the filter takes.")?;
        let keys =
            self.for_each("filter", "filter_keys", "Its estimated number of distinct keys.")?;
        let fill =
            self.for_each("filter", "filter_fill_ratio", "That number over its capacity.")?;
        let rate = self.for_each("filter", "filter_fp_rate", "Its current false-positive rate.")?;
        let target = self.for_each(
            "filter",
            "filter_target_fp_rate",
            "The rate in its spec, and up to as much again for its bases.",
        )?;
        for filter in filters {
            let set = |gauge: &GaugeVec, value| {
                gauge.with_label_values(&[filter.name.as_str()]).set(value)
            };
            set(&bytes, filter.size_bytes as f64);
            set(&keys, filter.load.estimated_count as f64);
            set(&rate, filter.load.estimated_fp_rate);
            if let Size::Capacity { capacity, fp_rate } = filter.spec.size {
                set(&fill, filter.load.estimated_count as f64 / capacity as f64);
                // An import or a stack that needed no force must not raise an alert for ever.
                let of_bases: f64 = filter.bases.iter().map(|it| it.load.estimated_fp_rate).sum();
                set(&target, fp_rate + of_bases.min(fp_rate));
            }
        }
        Ok(())
    }

    fn set(&self, name: &str, help: &str, value: f64) -> prometheus::Result<()> {
        register(&self.registry, Gauge::with_opts(self.options(name, help)))?.set(value);
        Ok(())
    }

    /// A gauge with a series for each value of `label`.
    fn for_each(&self, label: &str, name: &str, help: &str) -> prometheus::Result<GaugeVec> {
        register(&self.registry, GaugeVec::new(self.options(name, help), &[label]))
    }

    fn options(&self, name: &str, help: &str) -> Opts {
        let label = self.shard.map(|shard| ("shard".into(), shard.to_string()));
        Opts::new(name, help).const_labels(label.into_iter().collect())
    }
}
