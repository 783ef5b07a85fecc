//! `status`, `remove-replicas` and `recover`.

use std::time::Duration;

use anyhow::{Result, ensure};
use bloomsmith_client::{Client, ClusterStatus, ReplicaState, ReplicaStatus, json};
use bytesize::ByteSize;
use serde_json::json;

use crate::args::{Recover, RemoveReplicas, Status};
use crate::describe::{self, Align, or_dash};
use crate::output::{printable, report};
use crate::progress::with_spinner;

/// A shorter lag is repair at work. The alert has the same limit.
const MAX_SOUND_LAG: Duration = Duration::from_secs(60);

pub async fn status(client: &Client, Status { check, json }: Status) -> Result<()> {
    let status = with_spinner(client.status()).await?;
    let text = format!("{}\n\n{}{}", table(&status), summary(&status), warnings(&status));
    let printed = report(json, json::status(&status), text);
    // This comes first, since a closed output counts as success.
    if check {
        let faults = faults(&status);
        ensure!(faults.is_empty(), "not every replica is sound: {}", faults.join("; "));
    }
    printed
}

pub async fn remove_replicas(client: &Client, args: RemoveReplicas) -> Result<()> {
    let members = with_spinner(client.remove_replicas(&args.addresses)).await?;
    let text = format!("the members are now {}", printable(&members.join(", ")));
    report(args.json, json!({ "members": members }), text)
}

pub async fn recover(client: &Client, Recover { accept_loss, json }: Recover) -> Result<()> {
    let consequences = with_spinner(client.recover(accept_loss)).await?.consequences;
    let text = consequences.lines().map(printable).collect::<Vec<_>>().join("\n");
    let printed =
        report(json, json!({ "accepted": accept_loss, "consequences": consequences }), text);
    // This comes first, since a closed output counts as success.
    ensure!(accept_loss, "nothing was changed. To go on, repeat this with --accept-loss");
    printed
}

/// All that fails `--check`, in brief. The output has the problems and warnings themselves.
fn faults(status: &ClusterStatus) -> Vec<String> {
    let mut faults = Vec::new();
    for replica in &status.replicas {
        let address = with_shard(replica.address.as_deref().unwrap_or("the server"), replica);
        if replica.state != Some(ReplicaState::Ready) {
            faults.push(format!("{address} is {}", state(replica)));
        }
        if replica.lag > MAX_SOUND_LAG {
            faults.push(format!("{address} is {} s behind", replica.lag.as_secs()));
        }
        if replica.problem.is_some() {
            faults.push(format!("{address} has a problem"));
        }
        if !replica.warnings.is_empty() {
            faults.push(format!("{address} has a warning"));
        }
    }
    if status.changing {
        faults.push("replicas are joining or leaving".into());
    }
    if faults.is_empty() && !status.ready {
        faults.push("the called server is not ready".into());
    }
    faults
}

fn table(status: &ClusterStatus) -> String {
    let row = |replica: &ReplicaStatus| {
        let lag = Duration::new(replica.lag.as_secs(), replica.lag.subsec_millis() * 1_000_000);
        [
            or_dash(replica.shard),
            address(replica),
            state(replica).into(),
            if replica.leader { "yes" } else { "no" }.into(),
            humantime::format_duration(lag).to_string(),
            or_dash(replica.clock_skew_millis.map(skew)),
            printable(replica.version.as_deref().unwrap_or("-")),
            memory(replica),
            or_dash(replica.disk_free_bytes.map(ByteSize)),
            printable(replica.problem.as_deref().unwrap_or("-")),
        ]
    };
    let header = [
        "SHARD",
        "ADDRESS",
        "STATE",
        "LEADER",
        "LAG",
        "SKEW",
        "VERSION",
        "MEMORY",
        "FREE DISK",
        "PROBLEM",
    ]
    .map(|name| (name, Align::Left));
    let hidden = (status.shard_count == 0).then_some("SHARD");
    describe::columns_without(hidden, header, status.replicas.iter().map(row))
}

/// In seconds, cut to hundredths towards zero so that a tiny skew is never "-0.00s".
fn skew(millis: i64) -> String {
    format!("{:+.2}s", (millis / 10) as f64 / 100.0)
}

fn address(replica: &ReplicaStatus) -> String {
    printable(replica.address.as_deref().unwrap_or("-"))
}

fn with_shard(address: &str, replica: &ReplicaStatus) -> String {
    match replica.shard {
        Some(shard) => format!("{address} of shard {shard}"),
        None => address.into(),
    }
}

fn state(replica: &ReplicaStatus) -> &'static str {
    replica.state.map_or("unknown", ReplicaState::as_str)
}

fn memory(replica: &ReplicaStatus) -> String {
    match (replica.memory_bytes, replica.memory_limit_bytes) {
        (Some(used), Some(limit)) => {
            let reserved = replica.memory_reserved_bytes.unwrap_or(0);
            format!("{} of {}", describe::memory(used, reserved), ByteSize(limit))
        }
        _ => "-".into(),
    }
}

/// Each on a new line.
fn warnings(status: &ClusterStatus) -> String {
    let mut lines = String::new();
    for replica in &status.replicas {
        for warning in &replica.warnings {
            lines += &format!("\nwarning from {}: {}", address(replica), printable(warning));
        }
    }
    lines
}

/// What concerns the called server alone.
fn summary(status: &ClusterStatus) -> String {
    let called = status.replicas.iter().find(|replica| replica.called);
    format!(
        "{} is {}, and holds {} in {} of {}{}",
        called.map_or_else(|| "the server".into(), |it| with_shard(&address(it), it)),
        if status.ready { "ready" } else { "not ready" },
        describe::filters(status.filter_count as usize),
        describe::memory(status.memory_bytes, status.memory_reserved_bytes),
        ByteSize(status.memory_limit_bytes),
        if status.changing { "\nreplicas are joining or leaving" } else { "" },
    )
}
