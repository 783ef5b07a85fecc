//! What clients do: before the faults, during them, and once the cluster is at rest.

mod bases;
mod copies;
mod edits;
mod errands;
mod regions;
mod revocations;
mod tenants;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, ensure};
use bloomsmith_proto as pb;
use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;

pub use self::edits::Rules;
pub use self::regions::Regions;
pub use self::revocations::Revocations;
use crate::calls::Client;
use crate::checks::RATE_RUINED;
use crate::filters::{
    self, GROWING, GROWING_RATE, IDLE, IDLE_TTL, LASTING, LIVE, PLAIN, RATED, STAGING, TENANT,
};
use crate::history::Reach;
use crate::outcome::{HITS, PROBES};
use crate::seed::{now, one_in, pause};

/// More than Raft keeps, so that a replica that joins later gets a snapshot.
const LONG_LOG: usize = 540;

const ABSENT_KEYS: u64 = 10_000;

/// Chance moves the rate of one small filter, so only the mean of many must be the asked one.
const MOST_OF_ONE_RATE: f64 = 2.0;

/// A merge may leave twice the rate, and a few lines vary more than many.
const MOST_OF_A_SMALL_RATE: f64 = 2.5;

/// Creates the lasting filters and templates.
pub async fn prepare(client: &Client) {
    for name in LASTING {
        let spec = filters::lasting_spec(name, client.cluster.is_sharded());
        while client.create(client.cluster.any(), name, spec).await.is_none() {
            pause(100..200).await;
        }
        client.cluster.history().specs.insert(name.into(), spec);
    }
    for template in [filters::template(TENANT, None), filters::template(IDLE, Some(IDLE_TTL))] {
        while !client.set_template(client.cluster.any(), template.clone()).await {
            pause(100..200).await;
        }
    }
    if client.cluster.plant.is_none() && one_in(40) {
        client.cluster.history().count("long Raft logs");
        let deletes = (0..LONG_LOG).map(|_| client.delete(client.cluster.any(), "none", "".into()));
        stream::iter(deletes).buffer_unordered(32).count().await;
    }
}

/// Creates a small filter whose rate the audit will read.
pub async fn create_rated(client: &Client, window: Option<Duration>) -> Option<String> {
    let name = format!("{RATED}-{}", client.cluster.history().new_batch(1).start);
    let spec = pb::FilterSpec {
        capacity: fastrand::u64(100..300),
        fp_rate: Some(GROWING_RATE),
        window: window.and_then(|window| window.try_into().ok()),
        ..Default::default()
    };
    client.cluster.history().specs.insert(name.clone(), spec);
    client.create(client.cluster.any(), &name, spec).await.map(|_| name)
}

/// Starts errands until `end`, whether or not earlier ones are stuck, and waits for all.
pub async fn run(client: &Client, end: impl Future<Output = ()>) {
    let mut running = JoinSet::new();
    let start = |()| {
        running.spawn_local(errands::any(client.impatient()));
        pause(0..160)
    };
    stream::repeat(()).take_until(end).for_each(start).await;
    running.join_all().await;
}

/// Asks each replica alone for every key, measures the rate, and sees that each takes writes.
pub async fn audit(client: &Client) -> anyhow::Result<()> {
    let cluster = &client.cluster;
    let nodes = client.cluster.wanted();
    cluster.history().survivors = nodes.iter().map(|&node| client.disk(node)).collect();
    let names: BTreeSet<_> = cluster.history().key_calls.iter().map(|it| it.name.clone()).collect();
    for name in names.iter().filter(|name| !name.starts_with("source") && !filters::expires(name)) {
        let holders = if name == LIVE { vec![LIVE, STAGING] } else { vec![&**name] };
        let mut batches = cluster.history().acknowledged(&holders, usize::MAX);
        if LASTING.contains(&&**name) {
            batches.extend(cluster.history().unacknowledged(name));
        }
        client.get(cluster.any(), name).await;
        let ask = |&node| client.contains(node, name, &batches, Reach::Settled);
        futures_util::future::join_all(nodes.iter().map(ask)).await;
        let info = client.get(cluster.any(), name).await;
        if cluster.gains_a_shard && info.as_ref().is_some_and(|it| it.part_count > 1) {
            cluster.history().count("filters with parts on a new shard");
        }
        if let Some(rate) = info.filter(|_| name.starts_with(RATED)).map(|it| it.estimated_fp_rate)
        {
            ensure!(rate <= GROWING_RATE * MOST_OF_A_SMALL_RATE, "{RATE_RUINED}: {rate} in {name}");
            cluster.history().count("rates of small filters");
        }
    }

    let absent = [cluster.history().new_batch(ABSENT_KEYS)];
    ensure!(client.contains(cluster.any(), GROWING, &absent, Reach::Settled).await, "no probe");
    let probe = cluster.history().key_calls.pop().context("no probe")?;
    let hits = probe.flags().iter().filter(|&&maybe| maybe).count() as u64;
    let rate = hits as f64 / ABSENT_KEYS as f64;
    ensure!(rate <= GROWING_RATE * MOST_OF_ONE_RATE, "{RATE_RUINED}: {rate} in {GROWING}");
    // Most of a window's keys have expired by now, which would flatter the mean.
    if cluster.history().specs[GROWING].window.is_none() {
        let info = client.get(cluster.any(), GROWING).await;
        let grown = info.map_or(0, |it| it.layers.len() as u64 - u64::from(it.part_count.max(1)));
        let mut history = cluster.history();
        history.add("layers grown", grown);
        history.add(PROBES, ABSENT_KEYS);
        history.add(HITS, hits);
    }

    // To make room for the last writes.
    for [name, ..] in client.digests(nodes[0]).await? {
        if cluster.is_tight && name != PLAIN {
            client.delete(cluster.any(), &name, String::new()).await;
        }
    }
    for node in nodes {
        let batch = [cluster.history().new_batch(4)];
        let deadline = now() + Duration::from_secs(15);
        // A connection that a fault has silenced is given up only after its pings.
        while client.create(node, "last", filters::exact_spec(10)).await.is_none()
            || !client.add(node, PLAIN, &batch, Reach::Majority).await
        {
            ensure!(now() < deadline, "stuck: n{node} is ready, but takes no write");
            pause(100..200).await;
        }
    }
    Ok(())
}
