//! Descriptions as JSON, in the forms that the command line prints.

use std::time::SystemTime;

use serde_json::{Value, json};

use crate::{
    BaseInfo, ClusterStatus, FilterInfo, FollowStatus, LayerInfo, MergeReport, Policy,
    ReplicaState, ReplicaStatus, Spec, TemplateInfo,
};

/// It has a `digest` only if `info` does.
pub fn filter(info: &FilterInfo) -> Value {
    let mut json = json!({
        "name": info.name,
        "uid": info.uid,
        "spec": spec(&info.spec),
        "policy": policy(&info.policy),
        "created_at": info.created_at.map(unix_seconds),
        "written_at": info.written_at.map(unix_seconds),
        "expires_at": info.expires_at.map(unix_seconds),
        "size_bytes": info.size_bytes,
        "reserved_bytes": info.reserved_bytes,
        "estimated_count": info.estimated_count,
        "estimated_fp_rate": info.estimated_fp_rate,
        "over_capacity": info.over_capacity,
        "damage": info.damage,
        "part_count": info.part_count,
        "layers": info.layers.iter().map(layer).collect::<Value>(),
        "bases": info.bases.iter().map(base).collect::<Value>(),
    });
    if let Some(digest) = info.digest {
        json["digest"] = digest.to_string().into();
    }
    json
}

fn unix_seconds(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as f64 / 1000.0
}

/// What is not set is null.
pub fn policy(policy: &Policy) -> Value {
    json!({
        "ttl_seconds": policy.ttl.map(|ttl| ttl.as_secs_f64()),
        "idle_ttl_seconds": policy.idle_ttl.map(|ttl| ttl.as_secs_f64()),
        "max_bytes": policy.max_bytes,
        "protect": policy.protect,
    })
}

/// A template, with what it covers.
pub fn template(TemplateInfo { template, filter_count, total_bytes }: &TemplateInfo) -> Value {
    json!({
        "prefix": template.prefix,
        "spec": spec(&template.spec),
        "policy": policy(&template.policy),
        "max_filters": template.max_filters,
        "max_total_bytes": template.max_total_bytes,
        "filter_count": filter_count,
        "total_bytes": total_bytes,
    })
}

fn layer(layer: &LayerInfo) -> Value {
    json!({ "bits": layer.bits, "hashes": layer.hashes, "set_bits": layer.set_bits })
}

fn base(base: &BaseInfo) -> Value {
    json!({
        "scheme": base.scheme,
        "source_uid": base.source_uid,
        "window_seconds": base.window.map(|window| window.as_secs_f64()),
        "size_bytes": base.size_bytes,
        "estimated_count": base.estimated_count,
        "estimated_fp_rate": base.estimated_fp_rate,
    })
}

/// What a merge did, or would do.
pub fn merge_report(report: &MergeReport) -> Value {
    json!({
        "added_bits": report.added_bits,
        "estimated_count": report.estimated_count,
        "estimated_fp_rate": report.estimated_fp_rate,
        "over_capacity": report.over_capacity,
        "base_count": report.base_count,
    })
}

/// What is not known yet is null.
pub fn follow_status(status: &FollowStatus) -> Value {
    json!({
        "lag_seconds": status.lag.map(|lag| lag.as_secs_f64()),
        "estimated_fp_rate": status.estimated_fp_rate,
        "problem": status.problem.as_ref().map(|problem| problem.message()),
    })
}

/// What does not apply is null.
pub fn spec(spec: &Spec) -> Value {
    json!({
        "capacity": spec.capacity,
        "fp_rate": spec.fp_rate,
        "bits": spec.bits,
        "hashes": spec.hashes,
        "when_full": spec.when_full.map(|it| it.as_str()),
        "window_seconds": spec.window.map(|window| window.as_secs_f64()),
        "key_type": spec.key_type.map(|it| it.as_str()),
        "seed": spec.seed,
        "scheme": spec.scheme.map(|it| it.as_str()),
        "funnel": spec.funnel.map(|it| it.as_str()),
    })
}

/// Every replica, as the called one sees them.
pub fn status(status: &ClusterStatus) -> Value {
    let replica = |replica: &ReplicaStatus| {
        json!({
            "address": replica.address,
            "shard": replica.shard,
            "id": replica.id,
            "state": replica.state.map(ReplicaState::as_str),
            "called": replica.called,
            "leader": replica.leader,
            "lag_seconds": replica.lag.as_secs_f64(),
            "clock_skew_millis": replica.clock_skew_millis,
            "problem": replica.problem,
            "version": replica.version,
            "memory_bytes": replica.memory_bytes,
            "memory_reserved_bytes": replica.memory_reserved_bytes,
            "memory_limit_bytes": replica.memory_limit_bytes,
            "disk_free_bytes": replica.disk_free_bytes,
            "warnings": replica.warnings,
        })
    };
    json!({
        "cluster_id": status.cluster_id,
        "ready": status.ready,
        "changing": status.changing,
        "shard_count": status.shard_count,
        "filter_count": status.filter_count,
        "memory_bytes": status.memory_bytes,
        "memory_reserved_bytes": status.memory_reserved_bytes,
        "memory_limit_bytes": status.memory_limit_bytes,
        "replicas": status.replicas.iter().map(replica).collect::<Value>(),
    })
}
