//! One replica of three fails, and callers do not notice.

use std::time::Duration;

use bloomsmith_client::{KeyBatch, ReplicaState};
use bloomsmith_tests::cluster::faults::{Length, Outage, each_replica_in_turn};
use futures_util::{TryStreamExt, stream};
use rustix::process::Signal;
use serde_json::json;

use crate::cli::run::Cli;
use crate::cluster::support::{
    assert_each_has, assert_has, hits, is, three_with_keys, until_seen, without_retries,
};

/// The assertions are in [`each_replica_in_turn`], which the benchmarks share.
async fn survives(outage: Outage) {
    let length = Length { checks: 50_000, outage: Duration::ZERO };
    each_replica_in_turn(outage, length).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_replica_is_killed_in_turn() {
    survives(Outage::Killed).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_replica_is_frozen_in_turn() {
    survives(Outage::Frozen).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_replica_is_wiped_in_turn() {
    survives(Outage::Wiped).await;
}

#[tokio::test]
async fn a_query_does_not_depend_on_the_replica_that_was_quickest() {
    let cluster = three_with_keys().await;
    let [writer, called, third] = cluster.by_role().await;
    let filter = without_retries(&cluster[called]).await.filter("f");
    // With the third frozen, the writer is the quickest. So the second freeze is of the quickest.
    for frozen in [third, writer] {
        cluster[frozen].signal(Signal::STOP);
        assert_eq!(hits(&filter, 500..1500).await, 500);
        cluster[frozen].signal(Signal::CONT);
        cluster.settle(0..3).await;
    }
}

#[tokio::test]
async fn a_stream_goes_on_when_its_replica_dies_and_status_shows_the_lag() {
    let mut cluster = three_with_keys().await;
    let filter = cluster.client_starting_at(2).await.filter("f");
    let batches = (0..200_u64).map(|at| KeyBatch::from_iter(at * 100..(at + 1) * 100));
    let mut replies = filter.add_batches(stream::iter(batches));
    let mut answered = 0;
    while replies.try_next().await.unwrap().is_some() {
        answered += 1;
        if answered == 10 {
            cluster[2].kill();
        }
    }
    assert_eq!(answered, 200);
    assert_has(&filter, 0..20_000).await;

    until_seen(&cluster, [0, 2], is(ReplicaState::Unreachable)).await;
    let table = cluster[0].run("status").ok();
    let state_in_table = |replica| {
        let mut rows = table.lines().map(|line| line.split_whitespace());
        rows.find_map(|mut row| (row.next() == Some(cluster.name(replica))).then(|| row.next())?)
    };
    assert_eq!([0, 1, 2].map(state_in_table), ["ready", "ready", "unreachable"].map(Some));
    let status = cluster[0].run("status --json").json();
    let mut replicas = status["replicas"].as_array().unwrap().iter();
    let dead = replicas.find(|it| it["address"] == cluster.name(2)).unwrap();
    assert!(dead["lag_seconds"].as_f64().unwrap() > 0.0 && dead["problem"].is_string(), "{dead}");
    assert_eq!((&status["ready"], &status["filter_count"]), (&json!(true), &json!(1)));

    cluster.restart(2);
    until_seen(&cluster, [0, 2], |it| is(ReplicaState::Ready)(it) && it.lag.is_zero()).await;
    assert_each_has(&cluster, 0..3, "f", 0..20_000).await;
}
