//! Each alert fires from the series of real servers in that state, and none from sound ones.

mod machine;
mod promtool;

use std::fs;
use std::ops::Range;
use std::time::Duration;

use bloomsmith_client::{FileFormat, ImportOptions, KeyType, Template, WhenFull};
use bloomsmith_tests::Fault;
use bloomsmith_tests::cluster::{Cluster, own_address};
use bloomsmith_tests::wait::{holds, until};

use crate::cli::run::Cli;
use crate::security::support::*;
use machine::Machine;
use promtool::{RULE_FILES, assert_firing};

/// Longer than any alert waits, but that of backups.
const MINUTES: u32 = 20;

fn integers(capacity: u64) -> Spec {
    Spec::capacity(capacity).key_type(KeyType::Int64)
}

/// The servers' pages, once each has all the `awaited` values that it has a series for.
async fn pages_once(
    cluster: &Cluster,
    servers: Range<usize>,
    awaited: &[(&str, f64)],
) -> Vec<String> {
    until("the metrics", async || {
        let pages: Vec<_> = servers.clone().map(|server| scrape(&cluster[server])).collect();
        let is_met = |&(series, due): &(&str, f64)| {
            let mut values = pages.iter().filter_map(|page| value(page, series)).peekable();
            values.peek().is_some() && values.all(|it| it == due)
        };
        holds(awaited.iter().all(is_met), &pages).map(|()| pages)
    })
    .await
}

#[test]
fn every_alert_is_due_in_some_test_here() {
    for file in RULE_FILES {
        let rules = fs::read_to_string(file).unwrap();
        for name in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
            assert!(include_str!("mod.rs").contains(&format!("\"{name}\"")), "{name}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs promtool"]
async fn a_cluster_is_quiet_until_it_loses_replicas() {
    let mut cluster = Cluster::plan(3);
    (0..3).for_each(|replica| cluster.launch(replica, 0..3, &[ADMIN_PORT]));
    cluster.settle(0..3).await;
    let filter = cluster.client(0).await.create("f", integers(1000)).await.unwrap();
    for key in 0..100 {
        filter.add(key).await.unwrap();
    }
    assert_firing(&[0, 1, 2].map(|replica| scrape(&cluster[replica])), MINUTES, &[]);

    cluster.client(0).await.remove_replicas([cluster.name(2)]).await.unwrap();
    cluster.settle(0..2).await;
    until_value(&cluster[2], "ready", 0.0).await;
    let due = ["BloomsmithFewerMembersThanPods", "BloomsmithReplicaNotReady"];
    let mut pages = vec![scrape(&cluster[0]), scrape(&cluster[1]), scrape(&cluster[2])];
    assert_firing(&pages, MINUTES, &due);

    cluster[1].kill();
    until_value(&cluster[0], "has_majority", 0.0).await;
    pages = vec![scrape(&cluster[0])];
    let more = ["BloomsmithNoMajority", "BloomsmithReplicaDown"];
    assert_firing(&pages, MINUTES, &[due, more].concat());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs promtool"]
async fn shards_are_quiet_until_one_loses_its_majority_and_then_its_last_replica() {
    let cluster = &mut Cluster::plan(4).start_sharded(2, &[ADMIN_PORT]).await;
    let of_shards = |name| [0, 1].map(|shard| format!("{name}{{shard=\"{shard}\"}}"));
    let [up, ready, majority] = ["shard_up", "ready", "has_majority"].map(of_shards);
    let state = |shard: usize, due| [&up, &ready, &majority].map(|it| (it[shard].as_str(), due));
    let pages = pages_once(cluster, 0..4, &[state(0, 1.0), state(1, 1.0)].concat()).await;
    assert_firing(&pages, MINUTES, &[]);

    cluster[3].kill();
    let pages = pages_once(cluster, 0..3, &[state(0, 1.0), state(1, 0.0)].concat()).await;
    let due = [
        "BloomsmithShardDown",
        "BloomsmithNoMajority",
        "BloomsmithReplicaNotReady",
        "BloomsmithReplicaDown",
    ];
    assert_firing(&pages, MINUTES, &due);
    // As if its last replica could not be scraped.
    assert_firing(&pages[..2], MINUTES, &["BloomsmithShardDown"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs promtool"]
async fn a_delete_that_one_shard_cannot_write() {
    let addresses = [own_address(), own_address()];
    let shards = addresses.join(";");
    let (first, second) = tokio::join!(
        Machine::start_sharded(&addresses[0], &shards),
        Machine::start_sharded(&addresses[1], &shards)
    );
    // Through the second, so that the first has no failed calls.
    until("the filter", async || Ok(second.client.create("f", integers(1000)).await?)).await;
    second.disk.fail_from(0, Fault::Io);
    let ones = ["unfinished_changes", r#"shard_up{shard="0"}"#, r#"shard_up{shard="1"}"#];
    second.client.filter("f").delete().await.unwrap_err();
    let page = first.until_page(|page| ones.iter().all(|it| value(page, it) == Some(1.0))).await;
    assert_firing(&[page], MINUTES, &["BloomsmithChangeUnfinished"]);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn a_replica_that_stays_away() {
    let addresses = [own_address(), own_address()];
    let machine = Machine::start(&addresses[0], &addresses, Duration::ZERO).await;
    machine.until_warning("listed replicas are members").await;
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(120)).await;
    tokio::time::resume();
    let due = [
        "BloomsmithReplicaBehind",
        "BloomsmithReplicaDown",
        "BloomsmithReplicaNotReady",
        "BloomsmithFewerMembersThanPods",
        "BloomsmithNoMajority",
    ];
    assert_firing(&[machine.scrape().await], MINUTES, &due);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs promtool"]
async fn a_clock_that_is_ahead() {
    let addresses = [own_address(), own_address()];
    let right = Machine::start(&addresses[0], &addresses, Duration::ZERO).await;
    let _ahead = Machine::start(&addresses[1], &addresses, Duration::from_secs(30)).await;
    right.until_warning("differs from this replica's by").await;
    right.until_page(|page| value(page, "members") == Some(2.0)).await;
    let up = addresses.map(|address| format!("replica_up{{replica=\"{address}\"}}"));
    let ones = ["has_majority", "ready", &up[0], &up[1]];
    let page = right.until_page(|page| ones.iter().all(|it| value(page, it) == Some(1.0))).await;
    assert_firing(&[page], MINUTES, &["BloomsmithClockSkew"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs promtool"]
async fn a_disk_that_fills_and_then_fails() {
    let machine = Machine::start(&own_address(), &[], Duration::ZERO).await;
    let filter = machine.client.create("f", integers(1000)).await.unwrap();
    machine.disk.set_capacity(Some(32 << 20));
    machine.until_page(|page| value(page, "disk_free_bytes") < Some(64e6)).await;
    filter.add(1).await.unwrap();
    assert_firing(&[machine.scrape().await], MINUTES, &["BloomsmithLowDisk"]);

    machine.disk.fail_from(0, Fault::Io);
    assert_fails(filter.bulk_add([2]).await, ErrorKind::StorageFailed, "disk");
    let page = machine.until_page(|page| value(page, "server_errors_total") > Some(0.0)).await;
    // A single server stays ready, since it still answers queries.
    let due = [
        "BloomsmithDiskErrors",
        "BloomsmithLowDisk",
        "BloomsmithAddsRefused",
        "BloomsmithErrorRate",
        "BloomsmithReplicaDown",
    ];
    assert_firing(&[page], MINUTES, &due);
    // Last, since the calls that ask for it would lower the rate of errors.
    machine.until_warning("the disk has only").await;
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn filters_that_outgrow_the_budget() {
    let server = serve(&[], &format!("{ADMIN_PORT} --max-memory=50KiB"));
    let client = Client::connect(server.addr()).await.unwrap();
    let filter = client.create("f", integers(10_000)).await.unwrap();
    filter.bulk_add(0..9000).await.unwrap();
    until_value(&server, "filters_unable_to_grow", 1.0).await;
    assert_firing(&[scrape(&server)], MINUTES, &["BloomsmithGrowthWillNotFit"]);

    filter.bulk_add(9000..12_000).await.unwrap_err();
    until_value(&server, "server_errors_total", 1.0).await;
    let due = ["BloomsmithGrowthWillNotFit", "BloomsmithAddsRefused", "BloomsmithErrorRate"];
    assert_firing(&[scrape(&server)], MINUTES, &due);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn an_overfull_filter_that_takes_most_of_the_budget() {
    let server = serve(&[], &format!("{ADMIN_PORT} --max-memory=14KiB"));
    let client = Client::connect(server.addr()).await.unwrap();
    let filter = client.create("f", integers(10_000).when_full(WhenFull::Degrade)).await.unwrap();
    filter.bulk_add(0..20_000).await.unwrap();
    let due = ["BloomsmithNearMemoryBudget", "BloomsmithFilterOverCapacity"];
    assert_firing(&[scrape(&server)], MINUTES, &due);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn a_template_that_is_full_and_refuses_a_tenant() {
    let server = serve(&[], ADMIN_PORT);
    let client = Client::connect(server.addr()).await.unwrap();
    client.set_template(Template::new("t:", integers(1000)).max_filters(1)).await.unwrap();
    client.filter("t:1").add(1).await.unwrap();
    assert_fails(client.filter("t:2").add(1).await, ErrorKind::OverCap, "--max-filters");
    until_value(&server, "capped_adds_total", 1.0).await;
    assert_firing(&[scrape(&server)], MINUTES, &["BloomsmithTemplateNearBound"]);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn a_damaged_file() {
    let mut server = serve(&[], ADMIN_PORT);
    let client = Client::connect(server.addr()).await.unwrap();
    let mut file = Vec::new();
    let filter = client.create("f", integers(1000)).await.unwrap();
    filter.export_to(&mut file, FileFormat::Native).await.unwrap();
    client.import("imported", &file[..], ImportOptions::native()).await.unwrap();
    server.kill();
    for entry in fs::read_dir(server.data_dir()).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "bits") {
            let mut bytes = fs::read(&path).unwrap();
            bytes[200] ^= 1;
            fs::write(path, bytes).unwrap();
        }
    }
    server.restart();
    let status = server.run("status --check").exits(1, "has a problem");
    assert!(status.contains("damaged filters"), "{status}");
    assert_firing(&[scrape(&server)], MINUTES, &["BloomsmithFilterDamaged"]);
}

#[test]
#[ignore = "needs promtool"]
fn certificates_that_end() {
    let page =
        |secrets: &Secrets| [scrape(&serve(&[], &format!("{ADMIN_PORT} {}", secrets.flags())))];
    let secrets = Secrets::new();
    secrets.issue_dated(-70, 20);
    assert_firing(&page(&secrets), MINUTES, &[]);

    secrets.issue_dated(-80, 10);
    for secrets in [&secrets, &Secrets::with_authority_dated(-360, 5)] {
        assert_firing(&page(secrets), MINUTES, &["BloomsmithCertificateExpiring"]);
    }

    secrets.issue_dated(-90, -1);
    let due =
        ["BloomsmithCertificateExpired", "BloomsmithReplicaNotReady", "BloomsmithReplicaDown"];
    assert_firing(&page(&secrets), MINUTES, &due);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn a_backup_that_never_comes_or_does_not_come_again() {
    let server = serve(&[], ADMIN_PORT);
    let never = scrape(&server);
    Client::connect(server.addr()).await.unwrap().note_backup().await.unwrap();
    for page in [[never], [scrape(&server)]] {
        assert_firing(&page, 25 * 60, &[]);
        assert_firing(&page, 27 * 60, &["BloomsmithBackupOld"]);
    }
}
