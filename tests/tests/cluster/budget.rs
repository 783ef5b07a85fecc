//! Memory and the number of filters are decided once, for all replicas.

use bloomsmith_client::{Added, Client, ErrorKind, KeyBatch, KeyType, MergeFrom, Spec};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::until;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use crate::cluster::support::{
    assert_each_has, assert_fails, assert_has, exact, fill, has_problem, hits, is, until_seen,
    without_retries,
};

async fn three_with(args: &[&str]) -> Cluster {
    let mut cluster = Cluster::plan(3);
    (0..3).for_each(|replica| cluster.launch(replica, 0..3, args));
    cluster.settle(0..3).await;
    cluster
}

fn kibibytes(size: u64) -> Spec {
    Spec::raw(size * 1024 * 8, 1)
}

/// All have the same bits, and none has a problem.
async fn assert_sound(cluster: &Cluster) {
    let client = cluster.client(0).await;
    for info in client.list("").await.unwrap() {
        cluster.converge(0..3, &info.name).await;
    }
    let is_sound = |it: &bloomsmith_client::ClusterStatus| {
        it.replicas.iter().all(|replica| replica.problem.is_none() && replica.lag.is_zero())
    };
    cluster.until_status(0, "no problem and no lag", is_sound).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_add_that_is_refused_for_memory_changes_nothing() {
    let cluster = three_with(&["--max-memory", "1MiB"]).await;
    let [_, follower, _] = cluster.by_role().await;
    let client = cluster.client(follower).await;
    let spec = Spec::capacity(1000).fp_rate(1e-9).key_type(KeyType::Int64);
    let filter = client.create("f", spec).await.unwrap();
    client.create("ballast", kibibytes(1016)).await.unwrap();

    // The SDK joins these, and sends them one by one once the whole is refused.
    let batches = (0..30_u64).map(|at| KeyBatch::from_iter(at * 100..(at + 1) * 100));
    let mut replies: Vec<_> = filter.add_batches(stream::iter(batches)).collect().await;
    let refusal = assert_fails(replies.pop().unwrap(), ErrorKind::MemoryExhausted);
    assert!(!refusal.is_uncertain());
    let added = replies.len() as u64 * 100;
    assert!(added >= 1000);
    assert!(replies.into_iter().all(|it| it.unwrap().answers().all(|added| added == Added::New)));
    assert_sound(&cluster).await;
    assert_eq!(hits(&filter, added..3000).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_racing_creates_only_those_that_fit_succeed_and_a_wiped_replica_still_joins() {
    let mut cluster = three_with(&["--max-memory", "1MiB", "--max-filters", "5"]).await;
    let clients = join_all((0..3).map(|replica| cluster.client(replica))).await;
    for (size, fitting, refusal) in
        [(400, 2, ErrorKind::MemoryExhausted), (1, 3, ErrorKind::TooManyFilters)]
    {
        let create = |at: usize| clients[at % 3].create(format!("{size}-{at}"), kibibytes(size));
        let (made, refused): (Vec<_>, Vec<_>) =
            join_all((0..12).map(create)).await.into_iter().partition(Result::is_ok);
        assert_eq!(made.len(), fitting, "{refused:?}");
        refused.into_iter().for_each(|it| drop(assert_fails(it, refusal)));
    }
    cluster[2].wipe();
    cluster.restart(2);
    cluster.settle(0..3).await;
    assert_eq!(cluster.client(2).await.status().await.unwrap().filter_count, 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_filters_that_grow_at_once_near_the_budget_one_does_and_the_cluster_stays_sound() {
    let cluster = three_with(&["--max-memory", "1MiB"]).await;
    let filters = join_all(["a", "b", "c"].map(|name| fill(&cluster, 0, name, 0..0))).await;
    let size = filters[0].info().await.unwrap().size_bytes.div_ceil(1024);
    // A second layer is a little over twice the first.
    cluster.client(0).await.create("ballast", kibibytes(1024 - 6 * size)).await.unwrap();

    let grow = async |at: usize| {
        let filter = cluster.client(at).await.filter(filters[at].name());
        let batch = stream::iter([KeyBatch::from_iter(0..15_000)]);
        let outcome = filter.add_batches(batch).next().await.unwrap();
        assert_eq!(hits(&filter, 0..15_000).await, if outcome.is_ok() { 15_000 } else { 0 });
        outcome.map(drop)
    };
    let (grown, refused): (Vec<_>, Vec<_>) =
        join_all((0..3).map(grow)).await.into_iter().partition(Result::is_ok);
    assert_eq!(grown.len(), 1, "{refused:?}");
    refused.into_iter().for_each(|it| drop(assert_fails(it, ErrorKind::MemoryExhausted)));
    assert_sound(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_smallest_budget_counts_even_while_its_replica_is_down() {
    let mut cluster = Cluster::plan(3);
    (0..2).for_each(|replica| cluster.launch(replica, 0..3, &[]));
    cluster.launch(2, 0..3, &["--max-memory", "1MiB"]);
    cluster.settle(0..3).await;
    let filter = fill(&cluster, 0, "f", 0..1000).await;

    // After this the writer has never heard from it.
    (0..3).for_each(|replica| cluster[replica].kill());
    (0..2).for_each(|replica| cluster.restart(replica));
    let client = cluster.client(0).await;
    let error = assert_fails(client.create("g", kibibytes(2048)).await, ErrorKind::MemoryExhausted);
    assert!(error.message().contains("1.0 MiB"), "{error}");
    assert_fails(filter.bulk_add(0..200_000).await, ErrorKind::MemoryExhausted);

    cluster.restart(2);
    assert_sound(&cluster).await;
    cluster.launch(2, 0..3, &[]);
    cluster.settle(0..3).await;
    client.create("g", kibibytes(2048)).await.unwrap();
}

#[tokio::test]
async fn a_replica_whose_budget_was_lowered_says_so_and_never_answers_from_part_of_a_filter() {
    let mut cluster = Cluster::plan(3).start().await;
    fill(&cluster, 0, "small", 0..1000).await;
    cluster[2].kill();
    let spec = Spec::capacity(5_000_000).key_type(KeyType::Int64);
    let large = cluster.client(0).await.create("large", spec).await.unwrap();
    large.bulk_add(0..1000).await.unwrap();
    cluster.launch(2, 0..3, &["--max-memory", "1MiB"]);

    until_seen(&cluster, [0, 2], has_problem("dropped keys")).await;
    assert_fails(cluster.local(2, "large").await.contains(0).await, ErrorKind::MemoryExhausted);
    assert_has(&cluster.client(2).await.filter("large"), 0..1000).await;
    assert_each_has(&cluster, 0..3, "small", 0..1000).await;

    // It cannot be half of a majority for keys that it cannot keep.
    cluster[1].kill();
    let is_writer = |it: &bloomsmith_client::ReplicaStatus| it.leader;
    until_seen(&cluster, [0, 0], is_writer).await;
    cluster.client(0).await.filter("small").add(1000).await.unwrap();
    let client = without_retries(&cluster[0]).await;
    let error = assert_fails(client.filter("large").add(1000).await, ErrorKind::Unavailable);
    assert!(error.message().contains(cluster.name(2)), "{error}");

    // A restart does not make it forget that it lacks them.
    cluster[0].kill();
    cluster.restart(2);
    assert_fails(cluster.local(2, "large").await.contains(0).await, ErrorKind::MemoryExhausted);

    (0..3).for_each(|replica| cluster.launch(replica, 0..3, &[]));
    let is_ready = is(bloomsmith_client::ReplicaState::Ready);
    until_seen(&cluster, [0, 2], |it| is_ready(it) && it.problem.is_none()).await;
    cluster.converge([0, 2], "large").await;
    assert_has(&cluster.local(2, "large").await, 0..1000).await;
}

#[tokio::test]
async fn a_replica_that_dropped_a_later_layer_knows_it_after_a_restart() {
    let mut cluster = Cluster::plan(3).start().await;
    let keys = 0..100_000;
    let filter = fill(&cluster, 0, "f", 0..1000).await;
    assert_each_has(&cluster, 0..3, "f", 0..1000).await;
    cluster[2].kill();
    filter.bulk_add(keys.clone()).await.unwrap();
    cluster.launch(2, 0..3, &["--max-memory", "1MiB"]);
    until_seen(&cluster, [2, 2], has_problem("dropped keys")).await;

    // Nobody is left to offer the keys again, and more memory alone does not bring them.
    (0..2).for_each(|replica| cluster[replica].kill());
    for budget in ["1MiB", "64MiB"] {
        cluster.launch(2, 0..3, &["--max-memory", budget]);
        let last = cluster.local(2, "f").await.contains(keys.end - 1).await;
        assert_fails(last, ErrorKind::MemoryExhausted);
    }

    (0..2).for_each(|replica| cluster.restart(replica));
    until_seen(&cluster, [2, 2], |it| it.problem.is_none()).await;
    assert_each_has(&cluster, 0..3, "f", keys.clone()).await;
    (0..2).for_each(|replica| cluster[replica].kill());
    cluster.restart(2);
    assert_has(&cluster.local(2, "f").await, keys).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_that_takes_most_of_the_budget_takes_keys_as_soon_as_it_is_made() {
    let cluster = three_with(&["--max-memory", "100MiB"]).await;
    let [writer, ..] = cluster.by_role().await;
    let client = without_retries(&cluster[writer]).await;
    for _ in 0..4 {
        client.create("f", kibibytes(76 << 10)).await.unwrap().add("key").await.unwrap();
        assert_sound(&cluster).await;
        client.filter("f").delete().await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_batch_leaves_no_claim_for_the_next_writer_to_respect() {
    let mut cluster = three_with(&["--max-memory", "1MiB"]).await;
    let [writer, follower, _] = cluster.by_role().await;
    let filter = fill(&cluster, writer, "f", 0..10).await;
    let size = filter.info().await.unwrap().size_bytes.div_ceil(1024);
    let client = cluster.client(follower).await;
    client.create("ballast", kibibytes(1024 - 2 * size)).await.unwrap();
    let batch = stream::iter([KeyBatch::from_iter(100..100_000)]);
    assert_fails(filter.add_batches(batch).next().await.unwrap(), ErrorKind::MemoryExhausted);
    // This is decided after the claim is withdrawn.
    client.create("later", kibibytes(1)).await.unwrap();

    cluster[writer].kill();
    client.filter("f").bulk_add(10..1000).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filter_in_steady_use_gives_back_the_memory_of_a_refused_merge() {
    let cluster = three_with(&["--max-memory", "8MiB"]).await;
    let target = fill(&cluster, 0, "target", 0..9000).await;
    let source = fill(&cluster, 0, "source", 10_000..160_000).await;
    assert_fails(target.merge(MergeFrom::new("source")).await, ErrorKind::MergeTooFull);
    source.delete().await.unwrap();
    let client = cluster.client(0).await;
    until("the memory to be free", async || {
        target.add(1).await?;
        Ok(client.create("large", kibibytes(7 << 10)).await?)
    })
    .await;
}

/// With default settings, so none may take longer than the timeout.
async fn assert_a_storm_of_creates_succeeds(addresses: &str) {
    const CREATES: usize = 3000;
    let clients = join_all((0..12).map(|_| Client::connect(addresses))).await;
    let clients: Vec<_> = clients.into_iter().map(Result::unwrap).collect();
    let create = |at: usize| clients[at % 12].create(at.to_string(), Spec::capacity(1000));
    join_all((0..CREATES).map(create)).await.into_iter().for_each(|made| drop(made.unwrap()));
    assert_eq!(clients[0].list("").await.unwrap().len(), CREATES);
    clients[0].create("exact", exact()).await.unwrap().add(1).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the cores to itself"]
async fn a_storm_of_creates_succeeds_on_one_server_and_on_three() {
    assert_a_storm_of_creates_succeeds(Server::start().addr()).await;
    let cluster = Cluster::plan(3).start().await;
    assert_a_storm_of_creates_succeeds(&cluster.addrs(0..3)).await;
}
