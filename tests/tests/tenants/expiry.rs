//! Filters that are deleted when their time is up.

use std::time::Instant;

use bloomsmith_client::{ErrorKind, Policy, Template, Update};
use bloomsmith_tests::Server;
use bloomsmith_tests::wait::{holds, until, until_true};

use crate::cluster::support::{assert_has, exact, hits};
use crate::tenants::support::{SECOND, connect, create, until_expired};

#[tokio::test]
async fn a_ttl_deletes_even_a_protected_filter_that_takes_adds_and_never_early() {
    let server = Server::start();
    let client = connect(&server).await;
    let start = Instant::now();
    let filter = create(&client, "f", Policy::default().ttl(SECOND * 2).protect()).await;
    until("the filter to expire", async || {
        let outcome = filter.add(1).await.map_err(|error| error.kind());
        holds(outcome == Err(ErrorKind::FilterNotFound), &outcome)
    })
    .await;
    assert!(start.elapsed() >= SECOND * 2);
    until_true("its memory", async || client.status().await.unwrap().memory_bytes == 0).await;
    assert_eq!(hits(&create(&client, "f", Policy::default()).await, 1..2).await, 0);
}

#[tokio::test]
async fn an_update_starts_a_ttl_again_or_removes_it() {
    let server = Server::start();
    let client = connect(&server).await;
    let policy = Policy::default().ttl(SECOND * 4);
    let spared = create(&client, "spared", policy).await;
    spared.update(Update::default().ttl(None)).await.unwrap();
    let put_off = create(&client, "put-off", policy).await;
    until_expired(&create(&client, "brief", Policy::default().ttl(SECOND)).await).await;

    let start = Instant::now();
    put_off.update(Update::default().ttl(SECOND * 4)).await.unwrap();
    until_expired(&put_off).await;
    assert!(start.elapsed() >= SECOND * 4);
    assert_eq!(spared.info().await.unwrap().expires_at, None);
}

#[tokio::test]
async fn adds_keep_an_idle_filter_and_queries_do_not() {
    let server = Server::start();
    let client = connect(&server).await;
    let policy = Policy::default().idle_ttl(SECOND * 3);
    let busy = create(&client, "busy", policy).await;
    let idle = create(&client, "idle", policy).await;
    let adding = async {
        loop {
            // A key that it has already renews it too.
            busy.add(1).await.unwrap();
            tokio::time::sleep(SECOND / 10).await;
        }
    };
    tokio::select! {
        () = adding => {}
        () = until_expired(&idle) => {}
    }
    let start = Instant::now();
    assert!(busy.add(1).await.unwrap().is_seen());
    until_expired(&busy).await;
    assert!(start.elapsed() >= SECOND * 3);
}

#[tokio::test]
async fn a_restart_neither_forgets_a_ttl_nor_brings_an_expired_filter_back() {
    let mut server = Server::start();
    let client = connect(&server).await;
    let start = Instant::now();
    create(&client, "f", Policy::default().ttl(SECOND * 3)).await;
    create(&client, "kept", Policy::default().ttl(SECOND * 3600)).await.add(1).await.unwrap();
    server.restart();
    until_expired(&connect(&server).await.filter("f")).await;
    assert!(start.elapsed() >= SECOND * 3);

    server.restart();
    let client = connect(&server).await;
    assert!(client.list("f").await.unwrap().is_empty());
    assert_has(&client.filter("kept"), 1..2).await;
}

#[tokio::test]
async fn under_a_template_an_expired_filter_is_empty_and_frees_its_place() {
    let server = Server::start();
    let client = connect(&server).await;
    let template = Template::new("t:", exact()).policy(Policy::default().ttl(SECOND));
    client.set_template(template.max_filters(1)).await.unwrap();
    let filter = client.filter("t:1");
    filter.add(1).await.unwrap();
    until_true("the key to go", async || !filter.contains(1).await.unwrap()).await;
    assert!(filter.add(1).await.unwrap().is_new());
}
