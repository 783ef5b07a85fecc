//! Policies, expiry, templates and reserved memory on three replicas.

use std::time::Instant;

use bloomsmith_client::{
    Added, Consistency, ErrorKind, FileFormat, ImportOptions, MergeFrom, Policy, Template, Update,
};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::until_true;
use futures_util::future::join_all;

use crate::cluster::machines::Machines;
use crate::cluster::support::{assert_each_has, assert_fails, assert_has, exact, hits};
use crate::tenants::support::{
    SECOND, connect, create, fill_to_the_cap, hourly, room_for_two, until_expired,
};

#[tokio::test(flavor = "multi_thread")]
async fn racing_first_adds_through_every_replica_lose_no_key_and_have_one_winner() {
    const SHARED_KEY: u64 = 3;
    let cluster = Cluster::plan(3).start().await;
    let clients = join_all((0..3).map(|replica| cluster.client(replica))).await;
    clients[0].set_template(Template::new("t:", exact())).await.unwrap();
    let races = (0..20).map(async |tenant| {
        let name = format!("t:{tenant}");
        assert_eq!(hits(&clients[tenant % 3].filter(&name), 0..4).await, 0);
        let adds = clients.iter().zip(0..).map(async |(client, own_key)| {
            client.filter(&name).add_all([own_key, SHARED_KEY]).await.unwrap()[1]
        });
        let answers = join_all(adds).await;
        let winners = answers.iter().filter(|it| it.is_new()).count();
        assert!(winners == 1 || winners == 0 && answers.contains(&Added::Unknown), "{answers:?}");
        assert_each_has(&cluster, 0..3, &name, 0..4).await;
    });
    join_all(races).await;
    assert_eq!(clients[2].list_templates("").await.unwrap()[0].filter_count, Some(20));

    for (replica, client) in clients.iter().enumerate() {
        let name = format!("t:local:{replica}");
        client.filter(&name).with_consistency(Consistency::Local).add(1).await.unwrap();
        assert_has(&clients[(replica + 1) % 3].filter(&name), 1..2).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn expiry_outlasts_the_writer_and_reaches_a_replica_that_was_down() {
    let mut cluster = Cluster::plan(3).start().await;
    let [writer, other, _] = cluster.by_role().await;
    let client = cluster.client(other).await;
    let start = Instant::now();
    let by_age = create(&client, "by-age", Policy::default().ttl(SECOND * 4)).await;
    let by_idleness = create(&client, "by-idleness", Policy::default().idle_ttl(SECOND * 4)).await;
    cluster[writer].kill();
    let expiries = [by_age, by_idleness].map(async |filter| {
        until_expired(&filter).await;
        assert!(start.elapsed() >= SECOND * 4);
    });
    join_all(expiries).await;

    cluster.restart(writer);
    for replica in 0..3 {
        cluster.until_status(replica, "no filter", |it| it.ready && it.filter_count == 0).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clock_that_is_far_ahead_expires_nothing() {
    let machines = Machines::new(1);
    machines.start([0], 0..0);
    let client = machines[0].client().await;
    let policy = Policy::default().ttl(SECOND * 3600).idle_ttl(SECOND * 3600);
    let filter = create(&client, "f", policy).await;
    filter.add(1).await.unwrap();
    machines[0].set_clock(365 * 24 * 3600);
    for must_restart in [false, true] {
        if must_restart {
            machines.start([0], 0..0);
        }
        // Once this one has gone, the server has looked at every filter.
        until_expired(&create(&client, "brief", Policy::default().ttl(SECOND)).await).await;
        assert_has(&filter, 1..2).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_was_down_goes_by_the_edits_that_it_missed() {
    let mut cluster = Cluster::plan(3).start().await;
    let [writer, _, sleeper] = cluster.by_role().await;
    let client = cluster.client(writer).await;
    let filter = create(&client, "f", Policy::default()).await;
    client.set_template(Template::new("old:", exact())).await.unwrap();
    let local = cluster.local(sleeper, "old:1").await;
    until_true("the template to spread", async || local.contains(1).await.is_ok()).await;
    cluster[sleeper].kill();
    let update = Update::default().protect(true).max_bytes(400_000);
    let edited = filter.update(update).await.unwrap();
    client.delete_template("old:").await.unwrap();
    client.set_template(Template::new("new:", exact())).await.unwrap();

    cluster.restart(sleeper);
    let client = cluster.client(sleeper).await;
    assert_fails(client.filter("old:1").contains(1).await, ErrorKind::FilterNotFound);
    assert!(!client.filter("new:1").contains(1).await.unwrap());
    let filter = client.filter("f");
    assert_eq!(filter.info().await.unwrap().policy, edited.policy);
    assert_fails(filter.clear().await, ErrorKind::Protected);
    let acknowledged = fill_to_the_cap(&filter, "--max-bytes").await;
    assert_each_has(&cluster, 0..3, "f", 0..acknowledged).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_creates_are_promised_no_more_than_the_smallest_replica_has() {
    let mut cluster = Cluster::plan(3);
    cluster.launch(0, 0..3, &[]);
    cluster.launch(1, 0..3, &[]);
    cluster.launch(2, 0..3, &[&room_for_two().await]);
    cluster.settle(0..3).await;
    let creates = (0..3).map(async |replica| {
        cluster.client(replica).await.create(replica.to_string(), hourly()).await
    });
    let (created, mut refused): (Vec<_>, Vec<_>) =
        join_all(creates).await.into_iter().partition(Result::is_ok);
    assert_eq!(created.len(), 2, "{refused:?}");
    assert_fails(refused.remove(0), ErrorKind::MemoryExhausted);

    let promised = created[0].as_ref().unwrap().info().await.unwrap().reserved_bytes;
    let shows_both = |bytes| bytes == Some(promised * 2);
    let what = "every replica's reserve";
    cluster
        .until_status(0, what, |it| {
            it.replicas.iter().all(|it| shows_both(it.memory_reserved_bytes))
        })
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cap_holds_for_local_adds_too() {
    let cluster = Cluster::plan(3).start().await;
    let [_, other, _] = cluster.by_role().await;
    create(&cluster.client(other).await, "f", Policy::default().max_bytes(400_000)).await;
    let acknowledged = fill_to_the_cap(&cluster.local(other, "f").await, "--max-bytes").await;
    assert_each_has(&cluster, 0..3, "f", 0..acknowledged).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_passes_a_bound_on_bytes_on_one_server_or_on_three() {
    let server = Server::start();
    let cluster = Cluster::plan(3).start().await;
    let [_, other, _] = cluster.by_role().await;
    for client in [connect(&server).await, cluster.client(other).await] {
        let large = create(&client, "large", Policy::default()).await;
        large.bulk_add(0..50_000).await.unwrap();
        let mut file = Vec::new();
        large.export_to(&mut file, FileFormat::Native).await.unwrap();
        client.set_template(Template::new("t:", exact()).max_total_bytes(200_000)).await.unwrap();
        let small = client.filter("t:small");
        small.add(1).await.unwrap();
        let import = async |name, options| client.import(name, &file[..], options).await.map(drop);
        for outcome in [
            small.add_all(0..50_000).await.map(drop),
            small.merge(MergeFrom::new("large")).await.map(drop),
            import("t:small", ImportOptions::native().merge()).await,
            import("t:new", ImportOptions::native()).await,
            client.create("t:new", hourly()).await.map(drop),
            large.rename_replacing("t:small").await.map(drop),
        ] {
            assert_fails(outcome, ErrorKind::OverCap);
        }
        assert_has(&small, 1..2).await;
        assert!(client.list_templates("").await.unwrap()[0].total_bytes <= Some(200_000));
    }
}
