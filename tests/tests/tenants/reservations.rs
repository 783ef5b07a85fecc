//! The memory that a windowed filter is promised when it is created.

use bloomsmith_client::{ErrorKind, Spec, Template};
use bloomsmith_tests::Server;
use bloomsmith_tests::wait::until;

use crate::cluster::support::{assert_has, exact};
use crate::security::support::{ADMIN_PORT, assert_fails, until_value};
use crate::tenants::support::{connect, hourly, room_for_two};

#[tokio::test]
async fn three_windows_that_cannot_fit_together_are_not_all_accepted() {
    let server = Server::start_with(&[&room_for_two().await, ADMIN_PORT]);
    let client = connect(&server).await;
    let a = client.create("a", hourly()).await.unwrap();
    let b = client.create("b", hourly()).await.unwrap();
    let promised = a.info().await.unwrap().reserved_bytes;
    client.set_template(Template::new("t:", hourly())).await.unwrap();
    for outcome in [
        client.create("c", hourly()).await.map(drop),
        client.create("plain", Spec::raw(promised * 8, 3)).await.map(drop),
        client.filter("t:1").add(1).await.map(drop),
    ] {
        assert_fails(outcome, ErrorKind::MemoryExhausted, "reserve");
    }
    let status = client.status().await.unwrap();
    assert_eq!((status.memory_bytes, status.memory_reserved_bytes), (0, promised * 2));
    until_value(&server, "memory_reserved_bytes", (promised * 2) as f64).await;

    // What it takes comes out of what it was promised.
    a.add(1).await.unwrap();
    let info = a.info().await.unwrap();
    assert!(info.size_bytes > 0 && info.size_bytes + info.reserved_bytes == promised, "{info:?}");
    let status = client.status().await.unwrap();
    assert_eq!(status.memory_bytes + status.memory_reserved_bytes, promised * 2);

    b.delete().await.unwrap();
    until("room for c", async || Ok(client.create("c", hourly()).await?)).await;
}

#[tokio::test]
async fn a_filter_that_grows_leaves_a_window_what_it_was_promised() {
    let server = Server::start_with(&[&room_for_two().await]);
    let client = connect(&server).await;
    let window = client.create("w", hourly()).await.unwrap();
    let greedy = client.create("greedy", exact()).await.unwrap();
    assert_fails(greedy.bulk_add(0..1_000_000).await, ErrorKind::MemoryExhausted, "reserve");
    window.bulk_add(0..10_000).await.unwrap();
    assert_has(&window, 0..10_000).await;
}

#[tokio::test]
async fn a_directory_that_is_overcommitted_opens_and_serves() {
    let mut server = Server::start();
    let client = connect(&server).await;
    for name in ["a", "b", "c"] {
        client.create(name, hourly()).await.unwrap().add(1).await.unwrap();
    }
    server.restart_at("127.0.0.1:0", &[&room_for_two().await]);
    let client = connect(&server).await;
    for name in ["a", "b", "c"] {
        client.filter(name).add(2).await.unwrap();
        assert_has(&client.filter(name), 1..3).await;
    }
    let status = client.status().await.unwrap();
    assert!(status.memory_bytes + status.memory_reserved_bytes > status.memory_limit_bytes);
    assert_fails(client.create("d", exact()).await, ErrorKind::MemoryExhausted, "reserve");
}
