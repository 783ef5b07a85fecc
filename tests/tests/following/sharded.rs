//! Copies, followers and merges of sharded filters.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bloomsmith_client::{
    Client, CopyOptions, ErrorKind, Filter, Funnel, LiveCopy, MergeFrom, Spec, Template,
};
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::{self, WAIT_TIMEOUT};
use tokio::time::sleep;

use super::{FOR_EVER, STALENESS, end_of, exact, filled, has_all, ints, start, until_copy_says};

/// Shards of one server each, and a client of the first.
async fn start_shards(count: usize) -> (Cluster, Client) {
    let cluster = Cluster::plan(count).start_sharded(count, &[]).await;
    let client = cluster.client(0).await;
    (cluster, client)
}

/// A filter of this spec stays whole on the first shard.
fn whole(capacity: u64) -> Spec {
    exact(capacity).guava(Funnel::Long)
}

async fn part_count(filter: &Filter) -> u32 {
    filter.info().await.unwrap().part_count
}

/// How many of these keys, which were all added long enough ago, the copy answers by itself.
fn count_answered(copy: &LiveCopy, keys: Range<i64>) -> usize {
    let answers: Vec<_> = keys.filter_map(|key| copy.try_contains(key)).collect();
    assert!(!answers.contains(&false), "a false negative");
    answers.len()
}

#[tokio::test]
async fn a_copy_answers_as_its_shards_do_and_makes_no_call() {
    let (cluster, client) = start_shards(3).await;
    let filter = filled(&client, "f", ints(1000), 0..20_000).await;
    let info = filter.info().await.unwrap();
    let expected = filter.contains_all(0..60_000).await.unwrap();
    let copy = cluster.client(2).await.filter("f").copy(FOR_EVER).await.unwrap();
    assert_eq!((info.part_count, copy.size_bytes()), (3, info.size_bytes));
    assert!(copy.age().is_some() && copy.problem().is_none());
    assert_eq!(copy.contains("0").await.unwrap_err().kind(), ErrorKind::WrongKeyType);
    assert_eq!(copy.contains_all(["0"]).await.unwrap_err().kind(), ErrorKind::WrongKeyType);

    drop(cluster);
    assert_eq!(copy.try_contains_batch(&(0..60_000).collect()).unwrap(), expected);
    for (key, &maybe) in expected.iter().enumerate().take(22_000).skip(18_000) {
        assert_eq!(copy.try_contains(key), Some(maybe));
    }
}

#[tokio::test]
async fn adds_growth_and_bases_are_pushed_from_every_part() {
    let (_cluster, client) = start_shards(2).await;
    let filter = filled(&client, "f", exact(100), 0..10).await;
    let copy = filter.copy(FOR_EVER).await.unwrap();
    filter.bulk_add(10..20_000).await.unwrap();
    until_copy_says(&copy, 0..20_000, true).await;

    filled(&client, "other", exact(7000), -50..0).await;
    let merged = filter.merge(MergeFrom::new("other").stack().force()).await.unwrap();
    assert_eq!(merged.base_count, 1);
    until_copy_says(&copy, -50..20_000, true).await;
    until_copy_says(&copy, 20_000..21_000, false).await;
}

#[tokio::test]
async fn a_window_passes_in_every_part() {
    let (_cluster, client) = start_shards(2).await;
    let filter = client.create("f", exact(100).window(Duration::from_secs(2))).await.unwrap();
    let copy = filter.copy(STALENESS).await.unwrap();
    wait::until_true("keys in their window", async || {
        filter.add_all(0..50).await.unwrap();
        copy.try_contains_batch(&(0..50).collect()) == Some(vec![true; 50])
    })
    .await;
    until_copy_says(&copy, 0..50, false).await;
    wait::until_true("the slots to be freed", async || copy.size_bytes() == 0).await;
}

#[tokio::test]
async fn a_copy_follows_its_name_to_filters_of_other_part_counts() {
    let mut cluster = Cluster::plan(3);
    let groups = [0..1, 1..2, 2..3];
    (0..2).for_each(|server| cluster.launch_sharded(server, &groups[..2], &[]));
    cluster.settle_shards(0..2).await;
    let client = cluster.client(0).await;
    let filter = filled(&client, "f", exact(100), 0..50).await;
    let copy = filter.copy(STALENESS).await.unwrap();
    let until_copy_has_only = async |keys: Range<i64>, parts| {
        until_copy_says(&copy, keys.clone(), true).await;
        until_copy_says(&copy, 0..keys.start, false).await;
        let info = filter.info().await.unwrap();
        assert_eq!((info.part_count, copy.size_bytes()), (parts, info.size_bytes));
    };

    (0..3).for_each(|server| cluster.launch_sharded(server, &groups, &[]));
    cluster.settle_shards(0..3).await;
    filter.clear().await.unwrap();
    filter.bulk_add(50..100).await.unwrap();
    until_copy_has_only(50..100, 2).await;

    filled(&client, "next", exact(100), 100..150).await.rename_replacing("f").await.unwrap();
    until_copy_has_only(100..150, 3).await;
    filled(&client, "next", whole(100), 150..200).await.rename_replacing("f").await.unwrap();
    until_copy_has_only(150..200, 1).await;

    filter.delete().await.unwrap();
    wait::until_true("the bits to go", async || copy.size_bytes() == 0).await;
    assert_eq!(copy.contains(150).await.unwrap_err().kind(), ErrorKind::FilterNotFound);
    filled(&client, "f", exact(100), 200..250).await;
    until_copy_has_only(200..250, 3).await;
    assert!(copy.problem().is_none());
}

#[tokio::test]
async fn no_swap_makes_a_copy_deny_a_key() {
    let (_cluster, client) = start_shards(2).await;
    let copy = filled(&client, "f", exact(200), 0..100).await.copy(STALENESS).await.unwrap();
    let has_ended = AtomicBool::new(false);
    let swaps = async {
        // Another seed moves keys to other parts.
        let specs = [exact(200).seed(1), exact(200).seed(2), whole(200), exact(200), exact(300)];
        for (spec, first) in specs.into_iter().zip((100..).step_by(20)) {
            let next = filled(&client, "next", spec, 0..100).await;
            next.bulk_add(first..first + 20).await.unwrap();
            next.rename_replacing("f").await.unwrap();
            sleep(STALENESS).await;
            wait::until_true("the new filter", async || {
                count_answered(&copy, first..first + 20) == 20
            })
            .await;
        }
        has_ended.store(true, SeqCst);
    };
    let queries = async {
        while !has_ended.load(SeqCst) {
            count_answered(&copy, 0..100);
            let answers = copy.try_contains_batch(&(0..100).collect());
            assert!(answers.is_none_or(|answers| !answers.contains(&false)));
            sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::join!(swaps, queries);
}

#[tokio::test]
async fn a_name_under_a_template_is_empty_and_then_in_parts() {
    let (_cluster, client) = start_shards(2).await;
    client.set_template(Template::new("t:", exact(100))).await.unwrap();
    let filter = client.filter("t:1");
    let copy = filter.copy(STALENESS).await.unwrap();
    until_copy_says(&copy, 0..50, false).await;
    filter.add_all(0..50).await.unwrap();
    assert_eq!(part_count(&filter).await, 2);
    until_copy_says(&copy, 0..50, true).await;
    filter.delete().await.unwrap();
    until_copy_says(&copy, 0..50, false).await;
}

#[tokio::test]
async fn with_a_shard_down_a_copy_answers_only_for_the_others() {
    let (mut cluster, client) = start_shards(2).await;
    let filter = filled(&client, "f", exact(1000), 0..100).await;
    let impatient = Client::builder(cluster.addrs(0..1)).timeout(WAIT_TIMEOUT).retries(0);
    let copy = impatient.connect().await.unwrap().filter("f").start_copy(STALENESS).unwrap();
    until_copy_says(&copy, 0..100, true).await;

    cluster[1].kill();
    sleep(STALENESS).await;
    assert!(count_answered(&copy, 0..100) < 100);
    assert!(copy.age().unwrap() >= STALENESS);
    wait::until_true("the first part", async || count_answered(&copy, 0..100) > 0).await;
    assert!(copy.contains_all(0..100).await.unwrap_err().is_retryable());
    wait::until("the shard's name", async || {
        let problem = copy.problem();
        wait::holds(problem.as_ref().is_some_and(|it| it.message().contains("shard 1")), &problem)
    })
    .await;

    cluster.restart(1);
    filter.bulk_add(100..200).await.unwrap();
    until_copy_says(&copy, 0..200, true).await;
    wait::until_true("the problem to end", async || copy.problem().is_none()).await;
}

#[tokio::test]
async fn the_cap_is_for_all_parts_together() {
    let (_cluster, client) = start_shards(3).await;
    let filter = filled(&client, "f", exact(1000), 0..100).await;
    let size = filter.info().await.unwrap().size_bytes;
    let capped = |bytes| CopyOptions::max_staleness(STALENESS).max_bytes(bytes);
    let refusal = filter.copy(capped(size - 1)).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::MemoryExhausted);
    assert!(refusal.message().contains(&format!("needs {size} bytes")), "{refusal}");

    // Each part alone stays within the second cap.
    let copy = filter.copy(capped(size)).await.unwrap();
    let larger = filled(&client, "larger", exact(1000), 0..2000).await;
    let grown_size = larger.info().await.unwrap().size_bytes;
    let roomy = filter.copy(capped(grown_size * 2 / 3)).await.unwrap();
    filter.bulk_add(100..2000).await.unwrap();
    for copy in [copy, roomy] {
        wait::until_true("the cap", async || {
            copy.problem().is_some_and(|it| it.kind() == ErrorKind::MemoryExhausted)
        })
        .await;
        assert_eq!((copy.size_bytes(), copy.age()), (0, None));
        assert!(copy.contains(1999).await.unwrap());
    }
}

#[tokio::test]
async fn a_peer_of_equal_sharding_is_merged_and_followed_through_a_restart() {
    let ((mut peer, far), (_cluster, client)) = (start_shards(2).await, start_shards(2).await);
    let source = filled(&far, "f", exact(1000), 0..500).await;
    let target = client.create("f", exact(1000)).await.unwrap();
    let from = MergeFrom::new("f").peer(peer.addrs(0..1));
    assert!(target.merge(from.clone()).await.unwrap().added_bits > 0);
    assert_eq!(target.digest().await.unwrap(), source.digest().await.unwrap());

    let follower = target.follow(from).unwrap();
    source.bulk_add(500..5000).await.unwrap();
    wait::until_true("the new keys", async || has_all(&target, 0..5000).await).await;
    wait::until_true("a lag", async || follower.status().unwrap().lag.is_some()).await;
    peer.restart(1);
    source.bulk_add(5000..5100).await.unwrap();
    wait::until_true("the keys after the restart", async || has_all(&target, 0..5100).await).await;
}

#[tokio::test]
async fn a_peer_that_is_sharded_otherwise_is_refused_with_the_reason() {
    let ((server, alone), (cluster, sharded)) = (start().await, start_shards(2).await);
    let unsharded = filled(&alone, "f", exact(100), 0..50).await;
    let in_parts = filled(&sharded, "f", exact(100), 50..100).await;
    let other_seed = sharded.create("seeded", exact(100).seed(1)).await.unwrap();
    for (target, peer, reason) in [
        (unsharded, cluster.addrs(0..2), "is 2, and not 1"),
        (in_parts, server.addr().to_owned(), "is 1, and not 2"),
        (other_seed, cluster.addrs(0..2), "the same seed"),
    ] {
        let before = target.digest().await.unwrap();
        let from = MergeFrom::new("f").peer(peer).stack();
        let merged = target.merge(from.clone()).await.unwrap_err();
        for refusal in [merged, end_of(target.follow(from).unwrap()).await] {
            assert_eq!(refusal.kind(), ErrorKind::Incompatible, "{refusal}");
            assert!(refusal.message().contains(reason) && !refusal.is_uncertain(), "{refusal}");
        }
        assert_eq!(target.digest().await.unwrap(), before);
    }
}
