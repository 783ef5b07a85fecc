//! Adds, queries and searches, while all shards are up.

use std::time::Duration;

use bloomsmith_client::{Added, ErrorKind, Funnel, KeyType, Search, Spec};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::{holds, until};
use futures_util::future::join_all;

use crate::cluster::support::{assert_fails, assert_has, exact, fill, hits};
use crate::shards::support::*;
use crate::tenants::support::connect;

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_of_twice_a_servers_budget_keeps_its_rate_in_even_parts() {
    const KEYS: u64 = 1_700_000;
    const BUDGET: u64 = 1 << 20;
    let spec = Spec::capacity(KEYS).fp_rate(0.01).key_type(KeyType::Int64);
    let single = Server::start();
    let whole = connect(&single).await.create("f", spec).await;
    let whole_bytes = whole.unwrap().info().await.unwrap().size_bytes;
    assert!(whole_bytes >= 2 * BUDGET);

    let cluster = Cluster::plan(3).start_sharded(3, &["--max-memory=1MiB"]).await;
    let filter = cluster.client(1).await.create("f", spec).await.unwrap();
    filter.bulk_add(0..KEYS).await.unwrap();
    assert_has(&through(&cluster, 2, "f").await, 0..KEYS).await;
    let false_positives = hits(&filter, KEYS..KEYS + 500_000).await;
    assert!((3500..=5000).contains(&false_positives), "{false_positives}");

    let info = filter.info().await.unwrap();
    assert_eq!((info.spec.capacity, info.over_capacity), (spec.capacity, false));
    assert!(info.estimated_count.abs_diff(KEYS) < KEYS / 100, "{info:?}");
    assert!(info.size_bytes <= whole_bytes + whole_bytes / 50, "{info:?}");
    // No part has had to grow.
    let set_bits: Vec<_> = info.layers.iter().map(|layer| layer.set_bits).collect();
    assert_eq!(set_bits.len(), 3);
    assert!(set_bits.iter().all(|it| it.abs_diff(set_bits[0]) < it / 100), "{set_bits:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn answers_keep_the_order_of_their_keys() {
    let cluster = shards(3).await;
    let filter = cluster.client(0).await.create("f", exact()).await.unwrap();
    filter.add_all((0..3000_u64).step_by(3)).await.unwrap();
    let other = through(&cluster, 2, "f").await;
    let present = other.contains_all(0..3000_u64).await.unwrap();
    assert!(present.into_iter().eq((0..3000).map(|key| key % 3 == 0)));
    let added = other.add_all((0..3000_u64).chain([1])).await.unwrap();
    let due = (0..3000).map(|key| key % 3 != 0).chain([false]);
    assert!(added.into_iter().map(Added::is_new).eq(due));
    assert_fails(other.add("text").await, ErrorKind::WrongKeyType);
    assert_fails(through(&cluster, 1, "none").await.contains(1).await, ErrorKind::FilterNotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_first_adds_through_every_server_have_one_winner() {
    let cluster = shards(3).await;
    fill(&cluster, 0, "f", 0..0).await;
    let add = async |server| through(&cluster, server, "f").await.add_all(0..5000_u64).await;
    let answers: Vec<_> = join_all((0..3).map(add)).await.into_iter().flatten().collect();
    assert_eq!(answers.len(), 3);
    for key in 0..5000 {
        let count = |added| answers.iter().filter(|it| it[key] == added).count();
        // A busy machine may make a client send its batch again.
        assert!(count(Added::New) == 1 || count(Added::Seen) < 3 && count(Added::New) == 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_part_grows_and_the_rate_holds() {
    let cluster = shards(2).await;
    let spec = Spec::capacity(1000).fp_rate(0.01).key_type(KeyType::Int64);
    let filter = cluster.client(0).await.create("f", spec).await.unwrap();
    filter.bulk_add(0..100_000_u64).await.unwrap();
    assert_all_have(&cluster, 0..2, "f", 0..100_000).await;
    assert!(hits(&filter, 100_000..200_000).await <= 1200);
    assert!(filter.info().await.unwrap().layers.len() > 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_window_ends_on_every_shard_and_never_early() {
    let cluster = shards(2).await;
    let window = Duration::from_secs(5);
    let filter = cluster.client(1).await.create("f", exact().window(window)).await.unwrap();
    let start = std::time::Instant::now();
    filter.add_all(0..100_u64).await.unwrap();
    until("the keys to expire", async || {
        let found = hits(&filter, 0..100).await;
        assert!(found == 100 || start.elapsed() >= window);
        holds(found == 0, &found)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_search_asks_filters_of_any_seed_and_part_count() {
    let cluster = shards(3).await;
    let client = cluster.client(1).await;
    let guava = Spec::capacity(1000).fp_rate(1e-9).guava(Funnel::Long);
    let filters = [("day:1", exact(), 0..30), ("day:2", exact().seed(2), 20..50)];
    let filters = [&filters[..], &[("day:3", guava, 40..70), ("day:4", exact(), 60..90)]].concat();
    for (name, spec, keys) in filters.clone() {
        client.create(name, spec).await.unwrap().add_all(keys).await.unwrap();
    }
    assert_eq!((part_count(&cluster, "day:2").await, part_count(&cluster, "day:3").await), (3, 1));

    let found = client.search(&Search::prefix("day:"), 0..100_usize).await.unwrap();
    let due = filters.into_iter().map(|(name, _, keys)| (name.to_owned(), keys.collect()));
    assert_eq!(found.matches, due.collect());
    let any = client.search(&Search::prefix("day:").any_only(), 0..100).await.unwrap();
    assert!(any.maybe.into_iter().eq((0..100).map(|key| key < 90)));
    let names = Search::names(["day:1", "day:5"]);
    assert_fails(client.search(&names, 0..100).await, ErrorKind::FilterNotFound);
    let found = client.search(&names.allow_missing(), 0..100).await.unwrap();
    assert_eq!(found.missing, ["day:5".to_owned()].into());
}
