//! A copy in the caller's process.

use std::time::Duration;

use bloomsmith_client::{
    Client, Consistency, CopyOptions, ErrorKind, ImportOptions, KeyType, MergeFrom, Template,
};
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::{Flow, Proxy, REDIS_DUMP, wait};
use tokio::time::sleep;

use super::{FOR_EVER, STALENESS, exact, filled, ints, start, until_copy_says};

#[tokio::test]
async fn a_copy_answers_as_its_server_does_and_makes_no_call() {
    let (server, client) = start().await;
    let filter = filled(&client, "f", ints(1000), 0..50_000).await;
    let proxy = Proxy::start(server.addr());
    let far = Client::connect(proxy.addr()).await.unwrap();
    let copy = far.filter("f").copy(FOR_EVER).await.unwrap();
    assert_eq!(copy.size_bytes(), filter.info().await.unwrap().size_bytes);
    assert!(copy.age().is_some() && copy.problem().is_none());

    proxy.freeze();
    let expected = filter.contains_all(0..200_000).await.unwrap();
    assert_eq!(copy.contains_all(0..200_000).await.unwrap(), expected);
    for (key, &maybe) in expected.iter().enumerate().take(51_000).skip(49_000) {
        assert_eq!(copy.contains(key).await.unwrap(), maybe);
    }
}

#[tokio::test]
async fn adds_growth_merges_and_bases_are_pushed() {
    let (_server, client) = start().await;
    let filter = filled(&client, "f", exact(100), 0..10).await;
    let copy = filter.copy(FOR_EVER).await.unwrap();
    filter.add(10).await.unwrap();
    until_copy_says(&copy, 0..11, true).await;
    filter.bulk_add(11..20_000).await.unwrap();
    until_copy_says(&copy, 0..20_000, true).await;

    filled(&client, "other", exact(100).seed(7), -50..0).await;
    filter.merge(MergeFrom::new("other").stack().force()).await.unwrap();
    until_copy_says(&copy, -50..20_000, true).await;
    until_copy_says(&copy, 20_000..21_000, false).await;

    let from_redis = ImportOptions::redis_bloom().key_type(KeyType::Int64);
    client.import("redis", REDIS_DUMP, from_redis).await.unwrap();
    until_copy_says(&client.filter("redis").copy(FOR_EVER).await.unwrap(), 0..100, true).await;
}

#[tokio::test]
async fn a_copy_follows_a_clear_a_swap_and_a_delete() {
    let (_server, client) = start().await;
    let filter = filled(&client, "f", exact(100), 0..10).await;
    let copy = filter.copy(STALENESS).await.unwrap();
    filter.clear().await.unwrap();
    until_copy_says(&copy, 0..10, false).await;

    let next = filled(&client, "next", exact(5000), 10..20).await;
    next.rename_replacing("f").await.unwrap();
    sleep(STALENESS).await;
    assert!(copy.contains(10).await.unwrap());
    until_copy_says(&copy, 10..20, true).await;

    filter.delete().await.unwrap();
    wait::until_true("the bits to go", async || copy.size_bytes() == 0).await;
    assert_eq!(copy.contains(10).await.unwrap_err().kind(), ErrorKind::FilterNotFound);
    filled(&client, "f", exact(100), 20..30).await;
    until_copy_says(&copy, 20..30, true).await;
    assert!(copy.problem().is_none());
}

#[tokio::test]
async fn a_window_passes_in_a_copy_as_on_its_server() {
    let (_server, client) = start().await;
    let filter = client.create("f", exact(100).window(Duration::from_secs(2))).await.unwrap();
    let copy = filter.copy(STALENESS).await.unwrap();
    wait::until_true("a key in its window", async || {
        filter.add(1).await.unwrap();
        copy.try_contains(1) == Some(true)
    })
    .await;
    until_copy_says(&copy, 1..2, false).await;
    wait::until_true("the slots to be freed", async || copy.size_bytes() == 0).await;
}

#[tokio::test]
async fn a_copy_that_is_cut_off_asks_and_fails_and_then_takes_only_what_it_missed() {
    let (server, client) = start().await;
    let filter = filled(&client, "f", ints(2_000_000), 0..2_000_000).await;
    let proxy = Proxy::start(server.addr());
    let far = Client::builder(proxy.addr()).timeout(Duration::from_secs(1)).connect().await;
    let copy = far.unwrap().filter("f").copy(STALENESS).await.unwrap();
    let whole = proxy.forwarded(Flow::Replies);

    proxy.freeze();
    filter.add(-1).await.unwrap();
    sleep(STALENESS).await;
    assert_eq!(copy.try_contains(-1), None);
    assert!(copy.contains(-1).await.unwrap_err().is_retryable());
    assert!(copy.age().unwrap() > STALENESS);

    proxy.cut();
    proxy.thaw();
    until_copy_says(&copy, -1..1000, true).await;
    assert!(proxy.forwarded(Flow::Replies) - whole < whole / 20);
}

#[tokio::test]
async fn past_its_cap_a_copy_holds_nothing_and_asks() {
    let (_server, client) = start().await;
    let filter = filled(&client, "f", exact(100), 0..10).await;
    let capped = |bytes| CopyOptions::max_staleness(STALENESS).max_bytes(bytes);
    let refusal = filter.copy(capped(10)).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::MemoryExhausted);
    assert!(refusal.message().contains("max_bytes is 10"), "{refusal}");

    let copy = filter.copy(capped(10_000)).await.unwrap();
    filter.bulk_add(10..10_000).await.unwrap();
    wait::until_true("the cap", async || copy.problem().is_some()).await;
    assert_eq!((copy.size_bytes(), copy.age()), (0, None));
    assert!(copy.contains(9999).await.unwrap());
}

#[tokio::test]
async fn mistakes_are_the_errors_that_a_query_gives() {
    let (_server, client) = start().await;
    let kind =
        async |name, staleness| client.filter(name).copy(staleness).await.unwrap_err().kind();
    assert_eq!(kind("none", STALENESS).await, ErrorKind::FilterNotFound);
    assert_eq!(kind("a b", STALENESS).await, ErrorKind::InvalidName);
    assert_eq!(kind("none", Duration::ZERO).await, ErrorKind::InvalidRequest);

    let copy = filled(&client, "f", exact(10), 0..1).await.copy(STALENESS).await.unwrap();
    assert_eq!(copy.contains("0").await.unwrap_err().kind(), ErrorKind::WrongKeyType);
    assert_eq!(copy.contains_all(["0"]).await.unwrap_err().kind(), ErrorKind::WrongKeyType);
}

#[tokio::test]
async fn a_name_under_a_template_is_empty_until_its_first_add() {
    let (_server, client) = start().await;
    client.set_template(Template::new("t:", exact(100))).await.unwrap();
    let copy = client.filter("t:1").copy(STALENESS).await.unwrap();
    until_copy_says(&copy, 0..10, false).await;
    assert!(client.list("").await.unwrap().is_empty());
    client.filter("t:1").add(1).await.unwrap();
    until_copy_says(&copy, 1..2, true).await;
}

#[tokio::test]
async fn more_copies_than_a_connection_has_streams_all_work() {
    let (_server, client) = start().await;
    let filter = filled(&client, "f", exact(10), 0..1).await;
    let copies = futures_util::future::try_join_all((0..300).map(|_| filter.copy(FOR_EVER)));
    let copies = copies.await.unwrap();
    filter.add(1).await.unwrap();
    for copy in &copies {
        until_copy_says(copy, 0..2, true).await;
    }
}

#[tokio::test]
async fn a_copy_goes_on_through_the_loss_of_each_replica() {
    let mut cluster = Cluster::plan(3).start().await;
    let client = Client::connect(cluster.addrs(0..3)).await.unwrap();
    let filter = filled(&client, "f", exact(100), 0..100).await;
    let copy = filter.with_consistency(Consistency::Local).copy(STALENESS).await.unwrap();
    for replica in 0..3 {
        cluster[replica].kill();
        let end = 200 + 100 * replica as i64;
        filter.bulk_add(0..end).await.unwrap();
        until_copy_says(&copy, 0..end, true).await;
        cluster.restart(replica);
        cluster.settle(0..3).await;
    }
}

#[tokio::test]
async fn a_replica_that_is_cut_off_from_the_writer_gives_no_mark_without_its_keys() {
    let cluster = Cluster::plan(3).with_network().start().await;
    let [writer, _, lagging] = cluster.by_role().await;
    let filter = filled(&cluster.client(writer).await, "f", exact(10_000), 0..1).await;
    let copy = cluster.client(lagging).await.filter("f").copy(STALENESS).await.unwrap();
    cluster.network().cut_between(writer, lagging);
    for key in 1..5 {
        filter.add(key).await.unwrap();
        sleep(STALENESS).await;
        assert_ne!(copy.try_contains(key), Some(false));
    }
    until_copy_says(&copy, 0..5, true).await;
}
