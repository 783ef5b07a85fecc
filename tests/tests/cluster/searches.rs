//! Searches through a replica that is behind, cut off, or among changing filters.

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

use bloomsmith_client::{Consistency, ErrorKind, Found, KeyType, Search, Spec};
use bloomsmith_tests::cluster::Cluster;
use futures_util::future::join_all;

use crate::cluster::support::{
    assert_fails, exact, fill, three_with_keys, until_serving, without_retries,
};

#[track_caller]
fn assert_matches(found: &Found, expected: &[(&str, Range<usize>)]) {
    let matches = expected.iter().map(|(name, keys)| (name.to_string(), keys.clone().collect()));
    assert_eq!(found.matches, matches.collect());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_search_sees_the_keys_and_filters_that_its_replica_missed() {
    let mut cluster = Cluster::plan(3).with_network().start().await;
    for name in ["day:1", "day:2", "day:3"] {
        fill(&cluster, 2, name, 0..10).await;
    }
    cluster.converge(0..3, "day:3").await;
    cluster[2].kill();
    let client = cluster.client(0).await;
    client.filter("day:1").bulk_add(10..20).await.unwrap();
    client.filter("day:2").clear().await.unwrap();
    client.filter("day:3").delete().await.unwrap();
    client.create("day:4", exact().seed(4)).await.unwrap().bulk_add(15..30).await.unwrap();

    // So that its first answers come before it has caught up.
    cluster.network().delay(Duration::from_millis(30));
    cluster.restart(2);
    let stale = cluster.client(2).await;
    let names = Search::names(["day:1", "day:2", "day:3", "day:4"]);
    let searches = [Search::prefix("day:"), names.clone().allow_missing()];
    for found in join_all(searches.iter().map(|search| stale.search(search, 0..40))).await {
        let found = found.unwrap();
        assert_matches(&found, &[("day:1", 0..20), ("day:4", 15..30)]);
        assert_eq!(found.filter_count, 3);
    }
    assert_fails(stale.search(&names, 0..40).await, ErrorKind::FilterNotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_is_cut_off_searches_only_at_local() {
    let cluster = Cluster::plan(3).with_network().start().await;
    fill(&cluster, 2, "day:1", 0..10).await;
    let client = without_retries(&cluster[2]).await;
    cluster.network().cut_off(&[2]);
    cluster.client(0).await.filter("day:1").bulk_add(10..20).await.unwrap();
    fill(&cluster, 0, "other", 0..10).await;
    until_serving(&cluster[2], &["alive", "local"]).await;

    let missed = [Search::prefix("other").allow_missing(), Search::names(["other"])];
    let known = [Search::prefix("day:"), Search::names(["day:1"])];
    for search in known.iter().chain(&missed) {
        assert_fails(client.search(search, 0..20).await, ErrorKind::Unavailable);
    }
    let local = client.with_consistency(Consistency::Local);
    for search in &known {
        assert_matches(&local.search(search, 0..20).await.unwrap(), &[("day:1", 0..10)]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn searches_go_on_while_filters_are_created_under_their_prefix() {
    let cluster = three_with_keys().await;
    let spec = Spec::capacity(10).key_type(KeyType::Int64);
    let (begun, created, is_over) = (Cell::new(0), Cell::new(0), Cell::new(false));
    let create = async |replica| {
        let client = cluster.client(replica).await;
        while !is_over.get() {
            client.create(format!("f{}", begun.replace(begun.get() + 1)), spec).await.unwrap();
            created.set(created.get() + 1);
        }
    };
    let search = async |replica| {
        let client = cluster.client(replica).await;
        let mut searches = 0;
        while searches < 30 || created.get() < 100 {
            let acknowledged = created.get();
            let found = client.search(&Search::prefix("f"), 0..20).await.unwrap();
            assert_matches(&found, &[("f", 0..20)]);
            assert!(found.filter_count > acknowledged);
            searches += 1;
        }
    };
    let searching = async {
        join_all((0..3).map(&search)).await;
        is_over.set(true);
    };
    tokio::join!(join_all([0, 1, 2, 0, 1, 2].map(&create)), searching);
}
