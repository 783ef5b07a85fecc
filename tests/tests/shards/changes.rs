//! Creates, clears, renames and deletes, whole and broken off.

use bloomsmith_client::{Client, ErrorKind, Policy, Spec, Update};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::{holds, until};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::cluster::support::{assert_fails, assert_has, exact, fill, hits};
use crate::shards::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_knew_the_old_filter_sees_each_change() {
    let cluster = shards(2).await;
    let client = cluster.client(0).await;
    let filter = fill(&cluster, 0, "f", 0..100).await;
    let watching = through(&cluster, 1, "f").await;
    assert_has(&watching, 0..100).await;
    assert!(!watching.create(exact()).await.unwrap().is_new);
    assert_fails(watching.create(Spec::capacity(5)).await, ErrorKind::FilterExists);

    filter.clear().await.unwrap();
    assert_eq!(hits(&watching, 0..100).await, 0);

    // With another seed, each key may belong to another shard.
    let next = client.create("next", exact().seed(1)).await.unwrap();
    next.add_all(100..200_u64).await.unwrap();
    assert_fails(next.rename("f").await, ErrorKind::FilterExists);
    next.rename_replacing("f").await.unwrap();
    watching.add_all(200..300_u64).await.unwrap();
    assert_all_have(&cluster, 0..2, "f", 100..300).await;
    let names: Vec<_> = client.list("").await.unwrap().into_iter().map(|it| it.name).collect();
    assert_eq!(names, ["f"]);

    filter.update(Update::default().protect(true)).await.unwrap();
    assert_fails(watching.delete().await, ErrorKind::Protected);
    assert_eq!(watching.info().await.unwrap().policy, Policy::default().protect());
    filter.update(Update::default().protect(false)).await.unwrap();
    filter.delete().await.unwrap();
    assert_fails(watching.contains(100).await, ErrorKind::FilterNotFound);
    until_empty(&cluster, 0).await;
    until_empty(&cluster, 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_create_that_one_shard_has_no_room_for_leaves_nothing() {
    let cluster = two_shards_with_second_budget("1MiB").await;
    let filter = through(&cluster, 0, "f").await;
    let error =
        assert_fails(filter.create(Spec::capacity(4_000_000)).await, ErrorKind::MemoryExhausted);
    assert!(error.message().contains("on shard 1"), "{error}");
    assert!(!error.message().contains("shard 0"), "{error}");
    assert_fails(filter.info().await, ErrorKind::FilterNotFound);
    until_empty(&cluster, 0).await;
    assert!(filter.create(exact()).await.unwrap().is_new);
}

#[derive(Clone, Copy, Debug)]
enum Change {
    Create,
    Clear,
    Swap,
    Delete,
}

impl Change {
    async fn make(self, client: &Client, round: &str) -> bloomsmith_client::Result<()> {
        let (old, next) = (format!("old{round}"), format!("next{round}"));
        match self {
            Self::Create => client.create(format!("new{round}"), exact()).await.map(drop),
            Self::Clear => client.filter(old).clear().await.map(drop),
            Self::Swap => client.filter(next).rename_replacing(old).await.map(drop),
            Self::Delete => client.filter(old).delete().await,
        }
    }
}

/// Makes the second shard die at its step of `change`. `old` has the keys 0 to 199, and `next` 100 to
/// 299. Returns the ending of their names, since a write for another cause can spoil a round.
async fn break_off(cluster: &mut Cluster, change: Change) -> String {
    for round in 0..10 {
        let round = round.to_string();
        fill(cluster, 0, &format!("old{round}"), 0..200).await;
        let next = cluster.client(0).await.create(format!("next{round}"), exact().seed(1)).await;
        next.unwrap().add_all(100..300_u64).await.unwrap();
        let client = asking_once(cluster, 0).await;
        die_at_next_write(&cluster[1]);
        let error = assert_fails(change.make(&client, &round).await, ErrorKind::Unavailable);
        cluster[1].kill();
        assert!(error.message().contains("shard 1"), "{error}");
        if error.is_uncertain() {
            assert!(error.message().contains("has not reached every shard"), "{error}");
            return round;
        }
        cluster.restart(1);
        cluster.settle_shards(0..2).await;
    }
    panic!("no {change:?} broke off");
}

/// A write past the limit on a file's size is a fatal signal.
fn die_at_next_write(server: &Server) {
    let pid = Pid::from_raw(server.pid() as i32);
    for resource in [Resource::Core, Resource::Fsize] {
        prlimit(pid, resource, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_swap_that_breaks_off_says_no_to_no_key_of_both_and_is_finished() {
    let mut cluster = shards(2).await;
    let round = break_off(&mut cluster, Change::Swap).await;
    let name = format!("old{round}");
    let asking = asking_once(&cluster, 0).await.filter(&name);
    assert_fails(asking.contains_all(100..200_u64).await, ErrorKind::Unavailable);

    cluster.restart(1);
    until("the swap to be finished", async || {
        let answers = asking.contains_all(100..300_u64).await?;
        assert!(!answers[..100].contains(&false));
        holds(!answers.contains(&false), &answers)
    })
    .await;
    assert_eq!(hits(&through(&cluster, 1, &name).await, 0..100).await, 0);
    let next = through(&cluster, 1, &format!("next{round}")).await;
    assert_fails(next.info().await, ErrorKind::FilterNotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_create_that_breaks_off_takes_no_key_until_it_is_run_again() {
    let mut cluster = shards(2).await;
    let round = break_off(&mut cluster, Change::Create).await;
    let name = format!("new{round}");
    let adding = asking_once(&cluster, 0).await.filter(&name);
    assert_fails(adding.add_all(0..100_u64).await, ErrorKind::FilterNotFound);

    cluster.restart(1);
    fill(&cluster, 1, &name, 0..100).await;
    assert_all_have(&cluster, 0..2, &name, 0..100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clear_that_breaks_off_is_finished_by_running_it_again() {
    let mut cluster = shards(2).await;
    let round = break_off(&mut cluster, Change::Clear).await;
    cluster.restart(1);
    let client = cluster.client(1).await;
    // The steward may finish it between the two calls of a clear.
    until("another clear", async || Ok(Change::Clear.make(&client, &round).await?)).await;
    let filter = client.filter(format!("old{round}"));
    filter.add_all(200..300_u64).await.unwrap();
    assert_eq!(hits(&filter, 0..300).await, 100);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delete_that_breaks_off_is_finished_after_both_shards_restart() {
    let mut cluster = shards(2).await;
    let round = break_off(&mut cluster, Change::Delete).await;
    cluster.restart(0);
    cluster.restart(1);
    let name = format!("old{round}");
    assert_fails(through(&cluster, 1, &name).await.info().await, ErrorKind::FilterNotFound);
    assert_eq!(hits(&fill(&cluster, 1, &name, 0..0).await, 0..200).await, 0);
}
