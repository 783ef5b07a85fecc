//! Streams, whose batches are joined on their way to the parts.

use bloomsmith_client::{Policy, Spec};
use bloomsmith_tests::cluster::Cluster;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::cluster::support::{fill, hits};
use crate::contract::support::*;
use crate::limits::raw::{Connection, batch_message, largest, packed};
use crate::shards::support::{shards, through};

#[tokio::test(flavor = "multi_thread")]
async fn a_streams_messages_are_applied_in_order() {
    let cluster = shards(2).await;
    fill(&cluster, 0, "f", 0..0).await;
    let messages = stream::iter(0..4000).map(|number| add_message("f", ints([number / 2])));
    let replies = cluster[1].stub().await.add_stream(messages).await.unwrap().into_inner();
    let new: Vec<_> = replies.map_ok(|reply| reply.new_count).try_collect().await.unwrap();
    assert!(new == [1, 0].repeat(2000));

    // A bad message fails only itself and those behind it, though all arrive together.
    let mut uneven = keys(["a"]);
    uneven.ints.push(1);
    let bad_ones = [keys(["text"]), uneven];
    let pairs = bad_ones.into_iter().flat_map(|bad| [(ints([4]), bad.clone()), (ints([]), bad)]);
    for (last_good, bad) in pairs {
        let batches =
            [ints([1]), ints([2, 3]), last_good, bad, ints([5000])].map(|it| add_message("f", it));
        let replies = cluster[1].stub().await.add_stream(stream::iter(batches)).await.unwrap();
        let outcomes: Vec<_> = replies.into_inner().map(|it| it.is_ok()).collect().await;
        assert_eq!(outcomes, [true, true, true, false]);
    }
    assert_eq!(hits(&through(&cluster, 0, "f").await, 5000..5001).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_batch_of_a_bulk_job_gets_its_own_answers_whatever_its_size_and_filter() {
    let cluster = shards(3).await;
    for name in ["f", "g"] {
        filled(&cluster[0], name, exact(1_000_000), 0..0).await;
    }
    let mut rng = fastrand::Rng::with_seed(1);
    // The largest need a lease, and three of them are more than is ever joined.
    let sizes = [0, 1, 7, 1000, 1000, 4000, 4000, 20_000, 50_000];
    let mut end = 0;
    let mut batches = Vec::new();
    for _ in 0..60 {
        let start = end;
        end += sizes[rng.usize(..sizes.len())];
        batches.push((if rng.u8(..8) == 0 { "g" } else { "f" }, start..end));
    }
    let mut stub = cluster[1].stub().await;

    let halves = batches.iter().map(|(name, keys)| (name, keys.start..keys.start + keys.len() / 2));
    let adds: Vec<_> = halves.map(|(name, keys)| add_message(name, words(keys))).collect();
    let replies = stub.add_stream(stream::iter(adds)).await.unwrap().into_inner();
    let new: Vec<_> = replies.map_ok(|reply| reply.new_count).try_collect().await.unwrap();
    assert!(new.into_iter().eq(batches.iter().map(|(_, keys)| keys.len() as u64 / 2)));

    let queries: Vec<_> =
        batches.iter().map(|(name, keys)| query_message(name, words(keys.clone()))).collect();
    let replies = stub.contains_stream(stream::iter(queries)).await.unwrap().into_inner();
    let answers: Vec<_> = replies.map_ok(|reply| reply.maybe).try_collect().await.unwrap();
    assert_eq!(answers.len(), batches.len());
    for (answers, (_, keys)) in answers.into_iter().zip(batches) {
        let due = (0..keys.len()).map(|at| at < keys.len() / 2);
        assert!(answers.into_iter().eq(due), "{keys:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn streams_that_read_no_reply_hold_up_nobody() {
    let cluster = Cluster::plan(2).start_sharded(2, &["--max-streams=2000"]).await;
    let filter = filled(&cluster[0], "f", exact(100_000), 0..10).await;
    // Together they have several times the keys that may be on their way.
    let messages = [packed(8000, 8), packed(8000, 8), packed(100_000, 8), packed(8000, 8)];
    let bytes = Bytes::from(messages.map(batch_message).concat());
    let mut unread = Vec::new();
    for method in ["ContainsStream", "AddStream"].repeat(8) {
        // With room for one byte, the server begins its first reply and cannot finish it.
        let connection = Connection::open(cluster[0].addr(), 1).await;
        let mut call = connection.call(method).await.unwrap();
        call.queue(bytes.clone());
        let mut replies = in_time(&mut call.reply).await.unwrap().into_body();
        in_time(replies.data()).await.unwrap().unwrap();
        unread.push((connection, call, replies));
    }
    in_time(filter.add(largest())).await.unwrap();
    assert_eq!(in_time(filter.hits(largest())).await, 1000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_past_a_cap_ends_after_the_batches_that_fit_or_says_that_it_is_in_doubt() {
    let cluster = shards(3).await;
    let client = cluster.client(0).await;
    let spec = Spec::capacity(10_000);
    let policy = Policy::default().max_bytes(20_000);
    for name in ["a", "b", "c", "d", "e"] {
        client.filter(name).create_with_policy(spec, policy).await.unwrap();
        let batches = (0..50).map(|at| add_message(name, words(at * 1000..(at + 1) * 1000)));
        let replies = cluster[0].stub().await.add_stream(stream::iter(batches)).await.unwrap();
        let mut replies: Vec<_> = replies.into_inner().collect().await;
        let status = replies.pop().unwrap().unwrap_err();
        assert!(status.message().contains(&format!("filter \"{name}\"")), "{status}");
        let is_in_doubt = status.message().contains("some keys may have been added");
        assert!(replies.len() >= 10 || is_in_doubt, "after {}: {status}", replies.len());
    }
}
