//! Stacked and imported filters.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use bloomsmith_client::{
    Added, Client, Consistency, Digest, ErrorKind, FileFormat, ImportOptions, KeyType, MergeFrom,
    ReplicaStatus, Search, Spec,
};
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::{holds, until};
use bloomsmith_tests::{Fault, REDIS_DUMP};
use tempfile::TempDir;

use crate::cli::run::{Cli, feed};
use crate::cluster::machines::Machines;
use crate::cluster::support::{assert_fails, assert_has, exact, hits};

const HOUR: Duration = Duration::from_secs(3600);

/// Each has the keys 0 to 299, and this many bases.
const FILTERS: [(&str, usize); 2] = [("imported", 2), ("stacked", 4)];

/// Stacks a filter with `keys` on `target`, and deletes it.
async fn stack(client: &Client, target: &str, spec: Spec, keys: Range<u64>) {
    let source = client.create("source", spec).await.unwrap();
    source.bulk_add(keys).await.unwrap();
    client.filter(target).merge(MergeFrom::new("source").stack()).await.unwrap();
    source.delete().await.unwrap();
}

async fn make_filters(client: &Client) {
    let redis = ImportOptions::redis_bloom().key_type(KeyType::Int64);
    client.import("imported", REDIS_DUMP, redis.capacity(1000).fp_rate(1e-3)).await.unwrap();
    client.filter("imported").bulk_add(100..300).await.unwrap();

    let stacked = client.create("stacked", exact().fp_rate(1e-6)).await.unwrap();
    stacked.bulk_add(100..150).await.unwrap();
    stack(client, "stacked", exact().seed(7), 150..250).await;
    stack(client, "stacked", exact().window(HOUR), 250..300).await;
    // Forced, since so small a layer does not have so low a rate.
    client.import("stacked", REDIS_DUMP, redis.merge().stack().force()).await.unwrap();
}

/// Waits for equal digests, and returns them once each replica has the keys in its own bits.
async fn assert_whole(cluster: &Cluster, replicas: &[usize]) -> Vec<Digest> {
    let mut digests = Vec::new();
    for (name, bases) in FILTERS {
        digests.push(cluster.converge(replicas.iter().copied(), name).await);
        for &replica in replicas {
            let copy = cluster.local(replica, name).await;
            assert_has(&copy, 0..300).await;
            assert_eq!(hits(&copy, 300..1000).await, 0);
            assert_eq!(copy.info().await.unwrap().bases.len(), bases, "{name} on {replica}");
        }
    }
    digests
}

#[tokio::test(flavor = "multi_thread")]
async fn bases_outlast_kills_an_empty_disk_damage_and_a_backup() {
    let mut cluster = Cluster::plan(3).start().await;
    let [writer, called, other] = cluster.by_role().await;
    make_filters(&cluster.client(called).await).await;
    cluster[called].kill();
    let digests = assert_whole(&cluster, &[writer, other]).await;

    (0..3).for_each(|replica| cluster[replica].kill());
    (0..3).for_each(|replica| cluster.restart(replica));
    assert_eq!(assert_whole(&cluster, &[0, 1, 2]).await, digests);

    cluster.settle(0..3).await;
    cluster[other].wipe();
    cluster.restart(other);
    cluster.settle(0..3).await;
    // What it got by repair is on its own disk.
    (0..3).for_each(|replica| cluster[replica].kill());
    cluster.restart(other);
    assert_eq!(assert_whole(&cluster, &[other]).await, digests);

    for file in fs::read_dir(cluster[writer].data_dir()).unwrap() {
        let path = file.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        if let Some(last) = bytes.last_mut().filter(|_| path.extension() == Some("bits".as_ref())) {
            *last ^= 1;
            fs::write(path, bytes).unwrap();
        }
    }
    cluster.restart(writer);
    let listed = cluster.client(writer).await.with_consistency(Consistency::Local);
    let listed = listed.list("").await.unwrap();
    assert_eq!(listed.iter().filter(|info| info.damage.is_some()).count(), FILTERS.len());
    cluster.restart(called);
    assert_eq!(assert_whole(&cluster, &[0, 1, 2]).await, digests);

    let backup = TempDir::new().unwrap();
    cluster.settle(0..3).await;
    feed(cluster[called].cmd("backup").arg(backup.path()), "").ok();
    let fresh = Cluster::plan(3).start().await;
    feed(fresh[0].cmd("restore").arg(backup.path()), "").warns("stacked is above its rate");
    assert_eq!(assert_whole(&fresh, &[0, 1, 2]).await, digests);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_lacks_a_base_calls_its_keys_neither_absent_nor_new() {
    let machines = Machines::three_of(3).await;
    let client = machines[0].client().await;
    let replicas = client.status().await.unwrap().replicas;
    let is_writer = |at: &usize| {
        let is_it = |it: &&ReplicaStatus| it.address.as_ref() == Some(&machines[*at].address);
        replicas.iter().find(is_it).unwrap().leader
    };
    let lacking = &machines[(1..3).find(|at| !is_writer(at)).unwrap()];
    client.create("f", exact()).await.unwrap().bulk_add(0..100).await.unwrap();
    let own_copy = lacking.local("f").await;
    until("its own keys", async || holds(own_copy.contains(99).await?, &())).await;

    // From now on it can take neither a merge's file nor a repair.
    lacking.disk().fail_from(0, Fault::Io);
    stack(&client, "f", exact().seed(1), 100..200).await;
    stack(&client, "f", exact().seed(2), 200..300).await;

    let through = lacking.client().await;
    let filter = through.filter("f");
    assert_has(&filter, 0..300).await;
    assert_eq!(hits(&filter, 300..400).await, 0);
    let expected: Vec<_> = (0..400).map(|key| key < 300).collect();
    for search in [Search::names(["f"]), Search::prefix("f"), Search::prefix("f").any_only()] {
        assert_eq!(through.search(&search, 0..400).await.unwrap().maybe, expected);
    }
    let added = filter.add_all(0..400).await.unwrap();
    let are_seen: Vec<_> = added.iter().map(|it| *it == Added::Seen).collect();
    assert_eq!(are_seen, expected);
    assert!(own_copy.info().await.unwrap().bases.is_empty());

    lacking.disk().repair();
    let digest = client.filter("f").digest().await.unwrap();
    until("the repair", async || holds(own_copy.digest().await? == digest, &())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_starts_ahead_never_vouches_for_a_base_that_it_dropped() {
    for has_clock_file in [true, false] {
        let machines = Machines::three_of(3).await;
        let client = machines[1].client().await;
        client.create("f", exact()).await.unwrap();
        machines[2].until("the filter", |it| it.filter_count == 1).await;
        machines.kill([2]);
        stack(&client, "f", exact().window(HOUR), 0..1000).await;
        until("the clock's file", async || holds(machines[0].disk().read("clock").is_some(), &()))
            .await;
        machines.kill([0, 1]);
        let mut files = machines[0].disk().files();
        files.retain(|name, _| has_clock_file || name != "clock");
        machines[0].put_disk(&files);
        machines[0].set_clock(2 * HOUR.as_secs() as i64);
        machines.start([0, 2], 0..3);

        let is_skewed = |it: &ReplicaStatus| it.clock_skew_millis > Some(7_100_000);
        machines[2].until("the skew", |it| it.replicas.iter().any(is_skewed)).await;
        // Long enough for its upkeep to have freed what looks expired.
        tokio::time::sleep(Duration::from_millis(600)).await;
        for machine in [&machines[0], &machines[2]] {
            let filter = machine.once("f").await;
            assert_fails(filter.contains(0).await, ErrorKind::Unavailable);
            assert_fails(filter.export(FileFormat::Native).await, ErrorKind::Unavailable);
            let once = Client::builder(&machine.address).retries(0).connect().await.unwrap();
            assert_fails(once.search(&Search::names(["f"]), [0]).await, ErrorKind::Unavailable);
        }
        machines[0].set_clock(0);
        if has_clock_file {
            assert_has(&machines[2].client().await.filter("f"), 0..1000).await;
        } else {
            let filter = machines[2].once("f").await;
            until("the refusal", async || {
                let error = assert_fails(filter.contains(0).await, ErrorKind::Unavailable);
                holds(error.message().contains("has dropped keys"), &error)
            })
            .await;
        }
        machines.start([1], 0..3);
        assert_has(&machines[2].client().await.filter("f"), 0..1000).await;
    }
}
