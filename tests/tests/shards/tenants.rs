//! Templates and policies, which count all parts together.

use std::time::Instant;

use bloomsmith_client::{Added, ErrorKind, KeyType, Policy, Spec, Template};
use bloomsmith_tests::cluster::Cluster;
use futures_util::future::join_all;

use crate::cluster::support::{assert_fails, assert_has, exact, hits};
use crate::security::support::{ADMIN_PORT, scrape, value};
use crate::shards::support::*;
use crate::tenants::support::{SECOND, create, fill_to_the_cap, until_expired};

#[tokio::test(flavor = "multi_thread")]
async fn racing_first_adds_make_one_sharded_filter_within_the_templates_bound() {
    let cluster = shards(3).await;
    let client = cluster.client(1).await;
    client.set_template(Template::new("t:", exact()).max_filters(1)).await.unwrap();
    assert_eq!(hits(&client.filter("t:1"), 0..100).await, 0);
    assert!(client.list("").await.unwrap().is_empty());

    let add = async |server| through(&cluster, server, "t:1").await.add_all(0..100_u64).await;
    let answers = join_all((0..3).map(add)).await.into_iter().flat_map(Result::unwrap);
    assert!(answers.filter(|&added| added == Added::New).count() <= 100);
    assert_eq!(part_count(&cluster, "t:1").await, 3);
    assert_all_have(&cluster, 0..3, "t:1", 0..100).await;
    assert_fails(client.filter("t:2").add(1).await, ErrorKind::OverCap);
    assert_eq!(client.list_templates("").await.unwrap()[0].filter_count, Some(1));

    client.delete_template("t:").await.unwrap();
    assert_fails(through(&cluster, 2, "t:2").await.add(1).await, ErrorKind::FilterNotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cap_is_on_all_parts_together() {
    const CAP: u64 = 500_000;
    let cluster = shards(2).await;
    let filter = create(&cluster.client(1).await, "f", Policy::default().max_bytes(CAP)).await;
    let acknowledged = fill_to_the_cap(&filter, "cap").await;
    assert!(acknowledged > 10_000);
    assert_has(&filter, 0..acknowledged).await;
    assert!(filter.info().await.unwrap().size_bytes <= CAP);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_past_one_parts_cap_is_told_so_and_is_no_failure_of_the_server() {
    let cluster = Cluster::plan(2).start_sharded(2, &[ADMIN_PORT]).await;
    let filter = cluster.client(0).await.filter("f");
    let spec = Spec::capacity(1000).fp_rate(1e-12).key_type(KeyType::Int64);
    filter.create_with_policy(spec, Policy::default().max_bytes(20_000)).await.unwrap();
    // Few enough to be one batch.
    let mut keys = keys_of_part(1, 6000);
    keys.push(keys_of_part(0, 100)[0]);

    // The first try adds the one key of the part that has room.
    assert!(assert_fails(filter.add_all(&keys).await, ErrorKind::OverCap).is_uncertain());
    assert!(!assert_fails(filter.add_all(&keys).await, ErrorKind::OverCap).is_uncertain());
    let page = scrape(&cluster[0]);
    assert!(value(&page, "capped_adds_total").unwrap() >= 3.0, "{page}");
    assert_eq!(value(&page, "server_errors_total"), Some(0.0), "{page}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ttl_deletes_every_part_even_of_a_shard_that_was_down() {
    let mut cluster = shards(2).await;
    let client = cluster.client(0).await;
    let start = Instant::now();
    let filter = create(&client, "f", Policy::default().ttl(SECOND * 3)).await;
    cluster[1].kill();
    until_empty(&cluster, 0).await;
    assert!(start.elapsed() >= SECOND * 3);
    cluster.restart(1);
    until_empty(&cluster, 1).await;
    assert_fails(filter.contains(1).await, ErrorKind::FilterNotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn adds_to_any_one_part_keep_an_idle_filter() {
    let cluster = shards(2).await;
    let client = cluster.client(1).await;
    let policy = Policy::default().idle_ttl(SECOND * 5);
    let mut busy = Vec::new();
    for part in 0..2 {
        busy.push((
            create(&client, &format!("busy{part}"), policy).await,
            keys_of_part(part, 100)[0],
        ));
    }
    let adding = join_all(busy.iter().map(async |(filter, key)| {
        loop {
            filter.add(*key).await.unwrap();
            tokio::time::sleep(SECOND / 10).await;
        }
    }));
    let idling = async { until_expired(&create(&client, "idle", policy).await).await };
    tokio::select! {
        _ = adding => {}
        () = idling => {}
    }
    for (filter, key) in &busy {
        assert!(filter.contains(*key).await.unwrap());
    }
    until_empty(&cluster, 1).await;
}

/// Those below `end`, for two parts and the default seed.
fn keys_of_part(part: u16, end: u64) -> Vec<u64> {
    let mut hashes = Vec::new();
    bloomsmith_filter::Spec::capacity(1, 0.5).int64().hash_into(0..end, &mut hashes).unwrap();
    (0..).zip(hashes).filter(|(_, hash)| hash.part(2) == part).map(|(key, _)| key).collect()
}
