//! The value of `--shards`: making it longer, and getting it wrong.

use std::ops::Range;

use bloomsmith_client::{ClusterStatus, ErrorKind, MergeFrom};
use bloomsmith_tests::cluster::{Cluster, Load, own_address};
use bloomsmith_tests::wait::{holds, until};
use bloomsmith_tests::{Proxy, Server, bloomsmith};

use crate::cli::run::feed;
use crate::cluster::support::{assert_fails, copy_files, fill, has_problem, until_seen};
use crate::shards::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_new_shard_takes_parts_of_new_filters_only() {
    let mut cluster = Cluster::plan(3);
    (0..2).for_each(|server| cluster.launch_sharded(server, &singly(2), &[]));
    cluster.settle_shards(0..2).await;
    fill(&cluster, 0, "old", 0..1000).await;

    for server in [2, 0] {
        cluster.launch_sharded(server, &singly(3), &[]);
    }
    until_seen(&cluster, [0, 1], has_problem("its --shards is shorter")).await;
    fill(&cluster, 1, "meanwhile", 0..1000).await;
    cluster.launch_sharded(1, &singly(3), &[]);
    cluster.settle_shards(0..3).await;
    let new = fill(&cluster, 2, "new", 0..1000).await;

    for (name, parts) in [("old", 2), ("meanwhile", 2), ("new", 3)] {
        assert_eq!(part_count(&cluster, name).await, parts, "{name}");
        assert_all_have(&cluster, 0..3, name, 0..1000).await;
    }
    let error = assert_fails(new.merge(MergeFrom::new("old")).await, ErrorKind::Incompatible);
    assert!(error.message().contains("without its keys"), "{error}");
    new.rename_replacing("old").await.unwrap();
    assert_eq!(part_count(&cluster, "old").await, 3);
    assert_all_have(&cluster, 0..3, "old", 0..1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn shards_of_one_replica_take_in_others_before_they_restart() {
    let mut cluster = Cluster::plan(6);
    let flags = &["--always-replica"];
    for server in [0, 3] {
        cluster.launch_sharded(server, &[0..1, 3..4], flags);
    }
    fill(&cluster, 0, "f", 0..1000).await;

    // As a StatefulSet does it: the new ones must be ready first.
    for servers in [&[1, 2, 4, 5][..], &[0, 3]] {
        servers.iter().for_each(|&server| cluster.launch_sharded(server, &[0..3, 3..6], flags));
        for &server in servers {
            cluster.until_status(server, "it to be ready", |status| status.ready).await;
        }
    }
    cluster.settle_shards(0..6).await;
    cluster[0].kill();
    cluster[3].kill();
    assert_all_have(&cluster, 4..6, "f", 0..1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_with_data_becomes_the_first_shard_under_load() {
    let mut cluster = Cluster::plan(4);
    (0..3).for_each(|replica| cluster.launch(replica, 0..3, &[]));
    cluster.settle(0..3).await;
    let filter = fill(&cluster, 0, "old", 0..0).await;
    let mut load = Load::start(filter, through(&cluster, 1, "old").await, 0);
    for server in [3, 2, 1, 0] {
        load.check(1000).await;
        cluster.launch_sharded(server, &[0..3, 3..4], &[]);
    }
    cluster.settle_shards(0..4).await;
    load.check(1000).await;
    assert_all_have(&cluster, 0..4, "old", load.finish().await.keys).await;

    fill(&cluster, 3, "new", 0..1000).await;
    assert_eq!((part_count(&cluster, "old").await, part_count(&cluster, "new").await), (1, 2));
}

/// Starts `server` with these groups, and waits for it to refuse a query.
async fn assert_refuses(
    cluster: &mut Cluster,
    server: usize,
    groups: &[Range<usize>],
    phrase: &str,
) {
    cluster.launch_sharded(server, groups, &[]);
    let filter = asking_once(cluster, server).await.filter("f");
    until(phrase, async || {
        let error = assert_fails(filter.contains_all(0..100_u64).await, ErrorKind::Unavailable);
        holds(error.message().contains(phrase), &error)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_does_not_start_in_another_shard_or_with_a_short_list_or_none() {
    let mut cluster = shards(3).await;
    fill(&cluster, 0, "f", 0..100).await;
    cluster[1].kill();
    let [first, own, last] = [0, 1, 2].map(|server| cluster.name(server));
    for (flag, phrase) in [
        (Some(format!("--shards={own};{first};{last}")), "keep the groups in their order"),
        (Some(format!("--shards={first};{own}")), "one of 3 shards"),
        (None, "one of 3 shards"),
    ] {
        let mut serve = bloomsmith();
        serve.args(["serve", "--listen", own, "--data-dir"]).arg(cluster[1].data_dir());
        feed(serve.args(flag), "").exits(1, phrase);
    }
    cluster.restart(1);
    assert_all_have(&cluster, 0..3, "f", 0..100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_with_other_shards_reordered_reaches_none_of_them() {
    let mut cluster = shards(3).await;
    fill(&cluster, 0, "f", 0..100).await;
    assert_refuses(&mut cluster, 0, &[0..1, 2..3, 1..2], "but --shards has it in shard").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_with_data_cannot_be_a_later_shard() {
    let mut cluster = Cluster::plan(2);
    cluster.launch(1, 0..0, &[]);
    fill(&cluster, 1, "f", 0..100).await;
    cluster.launch_sharded(0, &singly(2), &[]);
    assert_refuses(&mut cluster, 1, &singly(2), "must be the first of --shards").await;
    assert_refuses(&mut cluster, 0, &singly(2), "in the wrong order").await;

    (0..2).for_each(|server| cluster.launch_sharded(server, &[1..2, 0..1], &[]));
    assert_all_have(&cluster, 0..2, "f", 0..100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_first_shard_that_has_lost_its_disks_calls_no_filter_unknown() {
    let mut cluster = shards(2).await;
    fill(&cluster, 0, "f", 0..100).await;
    cluster[0].wipe();
    assert_refuses(&mut cluster, 0, &singly(2), "has lost its disks").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_of_another_cluster_is_not_asked() {
    let mut cluster = Cluster::plan(4);
    for server in 0..4 {
        let first = server / 2 * 2;
        cluster.launch_sharded(server, &[first..first + 1, first + 1..first + 2], &[]);
    }
    fill(&cluster, 0, "f", 0..100).await;
    fill(&cluster, 2, "f", 0..0).await;
    assert_refuses(&mut cluster, 0, &[0..1, 3..4], "another cluster").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_whose_disk_has_moved_to_another_takes_no_call() {
    let mut cluster = Cluster::plan(3);
    (0..2).for_each(|server| cluster.launch_sharded(server, &singly(2), &[]));
    fill(&cluster, 0, "f", 0..100).await;
    cluster[1].kill();
    cluster.launch(2, 0..0, &[]);
    cluster[2].wipe();
    copy_files(cluster[1].data_dir(), cluster[2].data_dir());
    [0, 2].into_iter().for_each(|server| cluster.launch_sharded(server, &[0..1, 2..3], &[]));
    assert_all_have(&cluster, 0..1, "f", 0..100).await;
    assert_refuses(&mut cluster, 1, &singly(2), "another server as shard 1").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn two_servers_that_each_list_themselves_first_found_nothing() {
    let mut cluster = Cluster::plan(2);
    cluster.launch_sharded(0, &singly(2), &[]);
    assert_refuses(&mut cluster, 1, &[1..2, 0..1], "to list it in shard 0 too").await;
    cluster.launch_sharded(1, &singly(2), &[]);
    fill(&cluster, 1, "f", 0..100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_two_addresses_lead_to_waits_until_only_its_own_does() {
    let [first, own] = [(); 2].map(|()| own_address());
    let stale_name = Proxy::start(&own);
    let list = format!("--shards={};{own}", stale_name.addr());
    let second = Server::start_at(&own, &[&list]);
    until("the warning", async || {
        let log = second.log();
        holds(log.contains("both lead to this server"), &log)
    })
    .await;

    stale_name.retarget(&first);
    stale_name.cut();
    let _first = Server::start_at(&first, &[&list]);
    until("its place", async || {
        let log = second.log();
        holds(log.contains("this server is of shard 1 of 2"), &log)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_whose_shard_has_yet_to_form_does_not_call_the_first_shard_down() {
    let mut cluster = Cluster::plan(4);
    cluster.launch_sharded(0, &singly(1), &[]);
    fill(&cluster, 0, "f", 0..100).await;
    (0..2).for_each(|server| cluster.launch_sharded(server, &[0..1, 1..4], &[]));
    let warns_of_its_own_alone = |status: &ClusterStatus| {
        let called = status.replicas.iter().filter(|it| it.called);
        let warns =
            |phrase| called.clone().flat_map(|it| &it.warnings).any(|it| it.contains(phrase));
        warns("listed replicas are members") && !warns("shard 0")
    };
    cluster.until_status(1, "the warning", warns_of_its_own_alone).await;
}
