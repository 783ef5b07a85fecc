//! Whole filters, and a replica that has no room for them.

use bloomsmith_client::{
    Client, ErrorKind, FileFormat, ImportOptions, KeyType, MergeFrom, ReplicaState, Spec,
};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::Cluster;
use tempfile::TempDir;

use crate::run::{Cli, feed};
use crate::support::{
    assert_each_has, assert_fails, assert_has, exact, fill, has_problem, hits, is, three_with_keys,
    until_seen, without_retries,
};

#[tokio::test]
async fn what_a_replica_took_by_add_import_and_merge_outlives_it() {
    // It grows, so there are several layers to carry.
    let (peer, keys) = (Server::start(), 0..30_000);
    let original = Client::connect(peer.addr()).await.unwrap().create("f", exact()).await.unwrap();
    original.bulk_add(keys.clone()).await.unwrap();
    let (digest, mut file) = (original.digest().await.unwrap(), Vec::new());
    original.export_to(&mut file, FileFormat::Native).await.unwrap();

    let mut cluster = Cluster::plan(3);
    (0..3).for_each(|replica| cluster.launch(replica, 0..3, &["--allow-peer", peer.addr()]));
    cluster.settle(0..3).await;
    let client = cluster.client(0).await;
    for way in ["add", "import", "import-merge", "merge", "peer-merge"] {
        if way != "import" {
            client.create(way, exact()).await.unwrap();
        }
        let (target, native) = (client.filter(way), ImportOptions::native());
        match way {
            "add" => target.bulk_add(keys.clone()).await.map(drop),
            "import" => client.import(way, &file[..], native).await.map(drop),
            "import-merge" => client.import(way, &file[..], native.merge()).await.map(drop),
            "merge" => target.merge(MergeFrom::new("import")).await.map(drop),
            _ => target.merge(MergeFrom::new("f").peer(peer.addr())).await.map(drop),
        }
        .expect(way);

        // At once, so that the others have only what the call itself gave them.
        cluster[0].kill();
        assert_has(&cluster.client(1).await.filter(way), keys.clone()).await;
        assert_each_has(&cluster, 1..3, way, keys.clone()).await;
        assert!(way == "add" || cluster.converge(1..3, way).await == digest, "{way}");
        cluster.restart(0);
        cluster.settle(0..3).await;
    }
}

#[tokio::test]
async fn a_replica_with_a_smaller_budget_says_so_and_never_answers_from_part_of_a_filter() {
    let mut cluster = Cluster::plan(3);
    (0..2).for_each(|replica| cluster.launch(replica, 0..3, &[]));
    cluster.launch(2, 0..3, &["--max-memory", "1MiB"]);
    cluster.settle(0..3).await;
    fill(&cluster, 0, "small", 0..1000).await;
    let spec = Spec::capacity(5_000_000).key_type(KeyType::Int64);
    assert_fails(cluster.client(2).await.create("large", spec).await, ErrorKind::MemoryExhausted);
    let large = cluster.client(0).await.create("large", spec).await.unwrap();
    large.bulk_add(0..1000).await.unwrap();

    until_seen(&cluster, [0, 2], has_problem("dropped keys")).await;
    assert_fails(cluster.local(2, "large").await.contains(0).await, ErrorKind::MemoryExhausted);
    assert_has(&cluster.client(2).await.filter("large"), 0..1000).await;
    assert_each_has(&cluster, 0..3, "small", 0..1000).await;

    // It cannot be half of a majority for keys that it cannot keep.
    cluster[1].kill();
    let client = without_retries(&cluster[0]).await;
    let error = assert_fails(client.filter("large").add(1000).await, ErrorKind::Unavailable);
    assert!(error.message().contains(cluster.name(2)), "{error}");
    client.filter("small").add(1000).await.unwrap();

    // A restart does not make it forget that it lacks them.
    cluster[0].kill();
    cluster.restart(2);
    assert_fails(cluster.local(2, "large").await.contains(0).await, ErrorKind::MemoryExhausted);

    (0..3).for_each(|replica| cluster.launch(replica, 0..3, &[]));
    until_seen(&cluster, [0, 2], |it| is(ReplicaState::Ready)(it) && it.problem.is_none()).await;
    cluster.converge([0, 2], "large").await;
    assert_has(&cluster.local(2, "large").await, 0..1000).await;
}

#[tokio::test]
async fn a_replica_that_dropped_a_later_layer_knows_it_after_a_restart() {
    let (mut cluster, keys) = (Cluster::plan(3), 0..100_000);
    (0..2).for_each(|replica| cluster.launch(replica, 0..3, &[]));
    cluster.launch(2, 0..3, &["--max-memory", "1MiB"]);
    cluster.settle(0..3).await;
    let filter = fill(&cluster, 0, "f", 0..1000).await;
    assert_each_has(&cluster, 0..3, "f", 0..1000).await;
    filter.bulk_add(keys.clone()).await.unwrap();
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

#[tokio::test]
async fn a_backup_through_a_stale_replica_is_whole_and_restores_to_a_cluster() {
    let (mut cluster, dir) = (three_with_keys().await, TempDir::new().unwrap());
    fill(&cluster, 0, "g", 0..10).await;
    cluster[2].kill();
    cluster.client(0).await.filter("f").bulk_add(1000..2000).await.unwrap();
    cluster.restart(2);
    feed(cluster[2].cmd("backup").arg(dir.path()), "").ok();

    let mut fresh = Cluster::plan(3).start().await;
    feed(fresh[0].cmd("restore").arg(dir.path()), "").ok();
    fresh[0].kill();
    assert_each_has(&fresh, 1..3, "f", 0..2000).await;
    for name in ["f", "g"] {
        assert_eq!(fresh.converge(1..3, name).await, cluster.converge(0..3, name).await);
    }

    let filter = cluster.client(1).await.filter("f");
    filter.bulk_add(2000..3000).await.unwrap();
    feed(cluster[0].cmd("restore --merge").arg(dir.path()), "").ok();
    assert_has(&filter, 0..3000).await;
    feed(cluster[0].cmd("restore --replace").arg(dir.path()), "").ok();
    assert_eq!((hits(&filter, 0..2000).await, hits(&filter, 2000..3000).await), (2000, 0));
}
