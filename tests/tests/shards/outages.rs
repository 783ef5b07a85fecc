//! Shards, and replicas of shards, that are away.

use bloomsmith_client::{ClusterStatus, Error, ErrorKind, MergeFrom, Policy, Search, Update};
use bloomsmith_tests::cluster::{Cluster, Load};
use bloomsmith_tests::wait::{holds, until};
use rustix::process::Signal;

use crate::cli::run::Cli;
use crate::cluster::machines::Machines;
use crate::cluster::support::{assert_fails, assert_has, copy_files, exact, fill, hits};
use crate::shards::support::*;
use crate::tenants::support::create;

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_that_needs_a_missing_shard_names_it_and_changes_nothing() {
    let mut cluster = shards(3).await;
    fill(&cluster, 0, "f", 0..100).await;
    cluster[2].kill();
    until_missed(&cluster, 0, 2).await;
    let client = asking_once(&cluster, 0).await;
    let filter = client.filter("f");
    let errors = [
        filter.contains_all(0..100_u64).await.map(drop),
        filter.add_all(100..200_u64).await.map(drop),
        client.search(&Search::prefix("f"), 0..100).await.map(drop),
        client.create("g", exact()).await.map(drop),
        filter.clear().await.map(drop),
        filter.rename("g").await.map(drop),
        filter.delete().await,
    ];
    for outcome in errors {
        let error = assert_fails(outcome, ErrorKind::Unavailable);
        assert!(error.message().contains("shard 2") && !error.is_uncertain(), "{error}");
    }
    cluster[0].run("status --check").exits(1, "");

    let mut answered = 0;
    for key in 0..100 {
        match filter.contains(key).await {
            Ok(is_present) => answered += u32::from(is_present),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Unavailable),
        }
    }
    assert!((50..85).contains(&answered), "the other two shards answered {answered} keys");

    cluster.restart(2);
    let filter = through(&cluster, 1, "f").await;
    assert_has(&filter, 0..100).await;
    assert_eq!(hits(&filter, 100..200).await, 0);
    assert_eq!(cluster.client(1).await.list("").await.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_with_too_few_replicas_is_named_without_a_wait_and_still_serves_local_calls() {
    let mut cluster = Cluster::plan(4);
    (0..4).for_each(|server| cluster.launch_sharded(server, &[0..1, 1..4], &[]));
    cluster.settle_shards(0..4).await;
    fill(&cluster, 0, "f", 0..100).await;
    cluster[2].kill();
    cluster[3].kill();
    let client = asking_once(&cluster, 0).await;
    let filter = client.filter("f");
    let says_why = |error: &Error| error.message().contains("only 1 of its 3 replicas");
    until("the last replica to miss the others", async || {
        let error = assert_fails(filter.info().await, ErrorKind::Unavailable);
        holds(says_why(&error), &error)
    })
    .await;
    for outcome in [
        filter.contains_all(100..200_u64).await.map(drop),
        filter.add_all(100..200_u64).await.map(drop),
        client.search(&Search::prefix("f"), 100..200).await.map(drop),
    ] {
        let error = assert_fails(outcome, ErrorKind::Unavailable);
        assert!(error.message().contains("shard 1") && says_why(&error), "{error}");
        assert!(!error.is_uncertain(), "{error}");
    }
    assert_eq!(hits(&cluster.local(0, "f").await, 100..200).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_add_whose_shard_freezes_says_that_it_may_be_partly_applied() {
    let cluster = shards(2).await;
    let filter = asking_once(&cluster, 0).await.filter("f");
    fill(&cluster, 0, "f", 0..100).await;
    // On a busy machine the server may give the shard up before the add reaches it.
    let error = until("an add to reach the frozen shard", async || {
        cluster.settle_shards(0..2).await;
        cluster[1].signal(Signal::STOP);
        let outcome = filter.add_all(100..200_u64).await;
        cluster[1].signal(Signal::CONT);
        let error = assert_fails(outcome, ErrorKind::Unavailable);
        if error.is_uncertain() { Ok(error) } else { Err(error.into()) }
    })
    .await;
    assert!(error.message().contains("shard 1"), "{error}");
    assert!(error.message().contains("some keys may have been added"), "{error}");
    assert_all_have(&cluster, 0..2, "f", 0..100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_the_first_shard_no_name_is_called_unknown() {
    let mut cluster = shards(2).await;
    fill(&cluster, 0, "f", 0..100).await;
    cluster[0].kill();
    until_missed(&cluster, 1, 0).await;
    let client = asking_once(&cluster, 1).await;
    for name in ["f", "none"] {
        let error = assert_fails(client.filter(name).contains(1).await, ErrorKind::Unavailable);
        assert!(error.message().contains("shard 0"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_that_has_lost_its_disks_gives_errors_until_the_filter_is_made_again() {
    let mut cluster = shards(2).await;
    let filter = fill(&cluster, 0, "f", 0..100).await;
    cluster[1].wipe();
    cluster.restart(1);
    cluster.settle_shards(0..2).await;
    let error = assert_fails(filter.contains_all(0..100_u64).await, ErrorKind::DataLoss);
    assert!(error.message().contains("shard 1"), "{error}");
    assert!(cluster.client(1).await.list("").await.unwrap()[0].damage.is_some());

    assert_fails(filter.clear().await, ErrorKind::DataLoss);
    assert_fails(filter.create(exact()).await, ErrorKind::DataLoss);
    let until_warning = async |is_due: bool| {
        let warns = |it: &ClusterStatus| format!("{it:?}").contains("lost their part on shard 1");
        cluster.until_status(1, "the warning", |status| warns(status) == is_due).await;
    };
    until_warning(true).await;

    filter.delete().await.unwrap();
    until_warning(false).await;
    fill(&cluster, 1, "f", 0..100).await;
    assert_all_have(&cluster, 0..2, "f", 0..100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_a_full_disk_would_break_off_is_refused_and_takes_no_filter_away() {
    for full in 0..2 {
        let machines = Machines::new(2);
        machines.start_as_shards();
        let client = machines[0].client().await;
        let live = until("the shards", async || Ok(client.create("live", exact()).await?)).await;
        live.add_all(0..100_u64).await.unwrap();
        let next = client.create("next", exact()).await.unwrap();

        machines[full].disk().set_capacity(Some(0));
        for outcome in [next.rename_replacing("live").await.map(drop), live.clear().await.map(drop)]
        {
            let error = assert_fails(outcome, ErrorKind::StorageFailed);
            assert!(error.message().contains(&format!("shard {full}")), "{error}");
        }
        assert_has(&live, 0..100).await;

        machines[full].disk().set_capacity(None);
        until("the swap", async || Ok(next.rename_replacing("live").await?)).await;
        assert_eq!(hits(&live, 0..100).await, 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_shards_of_three_serve_a_load_while_their_replicas_are_killed() {
    let mut cluster = Cluster::plan(6).start_sharded(2, &[]).await;
    fill(&cluster, 0, "f", 0..0).await;
    let mut load = Load::start(through(&cluster, 0, "f").await, through(&cluster, 3, "f").await, 0);
    for victims in [[1, 4], [2, 5]] {
        load.check(2000).await;
        victims.iter().for_each(|&victim| cluster[victim].kill());
        load.check(2000).await;
        victims.iter().for_each(|&victim| cluster.restart(victim));
        cluster.settle_shards(0..6).await;
    }
    let keys = load.finish().await.keys;
    cluster[0].kill();
    cluster[3].kill();
    assert_has(&through(&cluster, 5, "f").await, keys).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_on_an_old_disk_merges_no_old_part_and_holds_up_no_change() {
    let mut cluster = shards(2).await;
    let client = cluster.client(0).await;
    let source = fill(&cluster, 0, "source", 0..0).await;
    let target = fill(&cluster, 0, "target", 0..0).await;
    let protected = create(&client, "protected", Policy::default().protect()).await;
    cluster[1].kill();
    let old = tempfile::tempdir().unwrap();
    copy_files(cluster[1].data_dir(), old.path());
    cluster.restart(1);
    source.clear().await.unwrap();
    source.add_all(0..100_u64).await.unwrap();
    protected.update(Update::default().protect(false)).await.unwrap();

    cluster[1].wipe();
    copy_files(old.path(), cluster[1].data_dir());
    cluster.restart(1);
    assert_fails(target.merge(MergeFrom::new("source")).await, ErrorKind::DataLoss);
    assert_eq!(hits(&target, 0..100).await, 0);
    protected.clear().await.unwrap();
    protected.add_all(0..100_u64).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn no_replica_is_removed_while_a_shard_is_down_or_would_be_left_empty() {
    let mut cluster = Cluster::plan(4);
    (0..4).for_each(|server| cluster.launch_sharded(server, &[0..3, 3..4], &[]));
    cluster.settle_shards(0..4).await;
    let [replica, alone] = [2, 3].map(|server| cluster.name(server).to_owned());
    let client = cluster.client(0).await;
    let error = client.remove_replicas([&replica, &alone]).await.unwrap_err();
    assert!(error.message().contains("shards cannot be removed"), "{error}");
    cluster[3].kill();
    let error = asking_once(&cluster, 0).await.remove_replicas([&replica]).await.unwrap_err();
    assert!(!error.is_uncertain(), "{error}");

    cluster.restart(3);
    cluster.settle_shards(0..4).await;
    assert_eq!(client.remove_replicas([&replica]).await.unwrap().len(), 3);
}
