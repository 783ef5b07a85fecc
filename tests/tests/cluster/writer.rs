//! One replica decides, whichever is called.

use std::ops::Range;
use std::time::Duration;

use bloomsmith_client::{Added, Client, ErrorKind, KeyBatch, KeyType, MergeFrom, Spec};
use bloomsmith_proto::{self as pb, ErrorReason};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::{holds, until};
use futures_util::future::join_all;
use futures_util::{TryStreamExt, stream};
use tonic_types::StatusExt;

use crate::cluster::support::{
    assert_each_has, assert_fails, assert_has, exact, fill, has_problem, hits, until_seen,
    until_serving, without_retries,
};

fn ints(capacity: u64, rate: f64) -> Spec {
    Spec::capacity(capacity).fp_rate(rate).key_type(KeyType::Int64)
}

#[tokio::test(flavor = "multi_thread")]
async fn of_racing_merges_that_would_ruin_the_rate_only_one_passes() {
    let cluster = Cluster::plan(3).start().await;
    let clients = join_all((0..3).map(|replica| cluster.client(replica))).await;
    let spec = ints(20_000, 0.01);
    for (source, client) in (0..).zip(&clients) {
        let filter = client.create(format!("source-{source}"), spec).await.unwrap();
        filter.bulk_add(source * 20_000..(source + 1) * 20_000_u64).await.unwrap();
    }
    for round in 0..5 {
        let target = clients[0].create(format!("target-{round}"), spec).await.unwrap();
        let merge = async |at: usize| {
            clients[at].filter(target.name()).merge(MergeFrom::new(format!("source-{at}"))).await
        };
        let (passed, refused): (Vec<_>, Vec<_>) =
            join_all((0..3).map(merge)).await.into_iter().partition(Result::is_ok);
        assert_eq!(passed.len(), 1, "{passed:?} {refused:?}");
        refused.into_iter().for_each(|it| drop(assert_fails(it, ErrorKind::MergeTooFull)));
        cluster.converge(0..3, target.name()).await;
        assert!(target.info().await.unwrap().estimated_fp_rate <= 0.01);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_rate_holds_for_two_streams_whose_replicas_cannot_reach_each_other() {
    let cluster = Cluster::plan(3).with_network().start().await;
    let [writer, one, other] = cluster.by_role().await;
    let filter = cluster.client(writer).await.create("f", ints(300_000, 1e-4)).await.unwrap();
    cluster.network().cut_between(one, other);
    let stream =
        async |replica, keys| cluster.client(replica).await.filter("f").bulk_add(keys).await;
    tokio::try_join!(stream(one, 0..250_000), stream(other, 250_000..500_000)).unwrap();

    cluster.network().heal();
    assert_each_has(&cluster, 0..3, "f", 0..500_000).await;
    let info = filter.info().await.unwrap();
    assert!(info.layers.len() > 1 && info.estimated_fp_rate <= 1e-4, "{info:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_reaches_a_majority_but_not_the_writer_says_so_and_clients_move() {
    let cluster = Cluster::plan(3).with_network().start().await;
    let [writer, stranded, other] = cluster.by_role().await;
    fill(&cluster, writer, "old", 0..10).await;
    let moving = cluster.client_starting_at(stranded).await;
    let staying = without_retries(&cluster[stranded]).await;

    cluster.network().cut_between(writer, stranded);
    fill(&cluster, writer, "new", 0..10).await;
    until_serving(&cluster[stranded], &["alive", "local"]).await;
    until_seen(&cluster, [other, stranded], has_problem("no writer")).await;
    let refusal = assert_fails(staying.filter("old").add(10).await, ErrorKind::Unavailable);
    assert!(!refusal.is_uncertain() && refusal.message().contains("no writer"), "{refusal}");
    assert_fails(staying.filter("new").contains(0).await, ErrorKind::Unavailable);
    // A query needs no writer.
    assert_has(&staying.filter("old"), 0..10).await;

    assert_eq!(moving.filter("old").add(10).await.unwrap(), Added::New);
    assert_has(&moving.filter("new"), 0..10).await;
    cluster.network().heal();
    cluster.settle(0..3).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_whose_slot_ends_before_they_are_acknowledged_go_to_the_next_too() {
    let cluster = Cluster::plan(3).with_network().start().await;
    let [writer, ..] = cluster.by_role().await;
    let window = Duration::from_secs(4);
    let filter = cluster.client(writer).await.create("f", exact().window(window)).await.unwrap();
    let own_bits = cluster.local(writer, "f").await;
    filter.add(0).await.unwrap();

    cluster.network().cut_off(&[writer]);
    let heal_a_slot_later = async {
        until("the bits", async || holds(own_bits.contains(1).await?, &())).await;
        tokio::time::sleep(window / 5).await;
        let before = own_bits.info().await.unwrap().estimated_count;
        cluster.network().heal();
        before
    };
    let (added, before) = tokio::join!(filter.add(1), heal_a_slot_later);
    assert_ne!(added.unwrap(), Added::Seen);
    // A key counts once for each slot that has it.
    assert!(own_bits.info().await.unwrap().estimated_count > before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_batch_into_a_tiny_filter_takes_few_round_trips() {
    let cluster = Cluster::plan(3).with_network().start().await;
    // The client's timeout has room for a hundred of them.
    cluster.network().delay(Duration::from_millis(50));
    let [_, follower, _] = cluster.by_role().await;
    let client = Client::connect(cluster[follower].addr()).await.unwrap();
    let tiny = ints(100, 1e-9);
    for (name, spec) in [("plain", tiny), ("windowed", tiny.window(Duration::from_secs(3600)))] {
        let filter = client.create(name, spec).await.unwrap();
        let batch = stream::iter([KeyBatch::from_iter(0..20_000)]);
        let reply = filter.add_batches(batch).try_next().await.unwrap().unwrap();
        assert_eq!(reply.answers().count(), 20_000);
        assert!(reply.answers().all(|added| !added.is_seen()));
        assert_has(&filter, 0..20_000).await;
    }
}

/// Sends a hundred batches of 10,000 keys to the filter `tiny` at once, and returns the reasons why
/// they failed. There is none where the caller's own library was first to give up.
async fn add_with_short_deadlines(server: &Server) -> Vec<String> {
    let stub = server.stub().await;
    let add = async |number: i64| {
        let batch =
            pb::Batch { ints: (number * 10_000..).take(10_000).collect(), ..Default::default() };
        let request =
            pb::AddRequest { name: "tiny".into(), batch: Some(batch), ..Default::default() };
        let mut request = tonic::Request::new(request);
        request.set_timeout(Duration::from_millis(150));
        stub.clone().add(request).await.unwrap_err()
    };
    let errors = join_all((0..100).map(add)).await;
    errors.iter().filter_map(|error| Some(error.get_details_error_info()?.reason)).collect()
}

/// How many of those keys were added. Until the replicas agree, a query may or may not meet the
/// bits of a batch that was never acknowledged.
async fn settled_hits(cluster: &Cluster, replicas: Range<usize>) -> usize {
    cluster.client(0).await.filter("tiny").add(-1).await.unwrap();
    until("a count of keys during which no bit changes", async || {
        let before = cluster.converge(replicas.clone(), "tiny").await;
        let applied = hits(&cluster.local(0, "tiny").await, 0..1_000_000).await;
        let after = cluster.converge(replicas.clone(), "tiny").await;
        holds(before == after, &applied).map(|()| applied)
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn adds_whose_deadline_passes_hold_up_no_query_and_are_never_cut_short() {
    let cluster = Cluster::plan(3).with_network().start().await;
    let [_, follower, _] = cluster.by_role().await;
    let other = fill(&cluster, follower, "other", 0..1000).await;
    cluster.client(follower).await.create("tiny", ints(100, 1e-12)).await.unwrap();

    // The way to the writer and back takes longer than their deadline.
    cluster.network().delay(Duration::from_millis(100));
    let adds = add_with_short_deadlines(&cluster[follower]);
    let (reasons, ()) = tokio::join!(adds, assert_has(&other, 0..1000));
    let timed_out = ErrorReason::DeadlineExceeded.as_str_name();
    assert!(reasons.iter().all(|reason| reason == timed_out), "{reasons:?}");

    cluster.network().delay(Duration::ZERO);
    assert_has(&other, 0..1000).await;
    let applied = settled_hits(&cluster, 0..3).await;
    assert!(applied.is_multiple_of(10_000), "{applied}");
}

#[tokio::test(flavor = "multi_thread")]
async fn adds_whose_deadline_passes_stop_waiting_at_the_writer() {
    let cluster = Cluster::plan(5).with_network().start().await;
    let writer = cluster.writer().await;
    let follower = (writer + 1) % 5;
    cluster.client(follower).await.create("tiny", ints(100, 1e-12)).await.unwrap();

    // The adds reach the writer, but the claim that they need reaches no majority.
    cluster.network().cut_off(&[writer, follower]);
    add_with_short_deadlines(&cluster[follower]).await;
    cluster.network().heal();

    // The writer may be yet to hear that some were given up.
    let applied = settled_hits(&cluster, 0..5).await;
    assert!(applied < 500_000, "{applied}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clean_stop_of_the_writer_leaves_no_add_in_doubt_and_no_room_set_aside() {
    let mut cluster = Cluster::plan(3).start().await;
    let [writer, follower, _] = cluster.by_role().await;
    let filter = cluster.client(follower).await.create("f", ints(100_000, 1e-12)).await.unwrap();
    let batches = (0..990_u64).map(|at| KeyBatch::from_iter(at * 100..(at + 1) * 100));
    let mut replies = filter.add_batches(stream::iter(batches));
    let mut answered = 0;
    while let Some(reply) = replies.try_next().await.unwrap() {
        assert!(reply.answers().all(|added| added == Added::New), "in batch {answered}");
        answered += 1;
        if answered == 1 {
            assert!(cluster[writer].stop().success());
        }
    }
    assert_eq!(answered, 990);
    assert_eq!(filter.add_all(99_000..99_900).await.unwrap(), [Added::New; 900]);
    assert_eq!((answered, filter.info().await.unwrap().layers.len()), (990, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_merge_counts_the_keys_of_a_lost_writer_under_its_second_successor_too() {
    let mut cluster = Cluster::plan(3).start().await;
    let [lost, first, second] = cluster.by_role().await;
    let client = without_retries(&cluster[lost]).await;
    let spec = Spec::capacity(10_000).fp_rate(0.01).key_type(KeyType::Int64);
    client.create("source", spec).await.unwrap().bulk_add(0..9500).await.unwrap();
    let filter = client.create("f", spec).await.unwrap();
    // It has claimed these many keys when the others go.
    filter.add_all(std::iter::repeat_n(10_000, 6000)).await.unwrap();
    [lost, first, second].into_iter().for_each(|replica| cluster[replica].kill());

    [first, second].into_iter().for_each(|replica| cluster.restart(replica));
    let filter = cluster.client(first).await.filter("f");
    filter.bulk_add(10_001..10_200).await.unwrap();
    assert_fails(filter.merge(MergeFrom::new("source")).await, ErrorKind::MergeTooFull);
    [first, second].into_iter().for_each(|replica| cluster.restart(replica));
    assert_fails(filter.merge(MergeFrom::new("source")).await, ErrorKind::MergeTooFull);
}
