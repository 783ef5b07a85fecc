//! Errors have a kind, and a message that names the cause.

use std::time::Duration;

use bloomsmith_client::{Client, ErrorKind, FileFormat, MergeFrom, Spec};
use bloomsmith_tests::Server;
use tokio::net::TcpSocket;

use crate::sdk::{exact, kind, start, words};

/// An address that refuses connections for as long as the socket is kept.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let addr = socket.local_addr().unwrap().to_string();
    (socket, addr)
}

#[tokio::test]
async fn a_failure_to_connect_names_the_address_and_the_cause() {
    let (_socket, addr) = closed_port();
    let error = Client::connect(&addr).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.message().contains(&addr) && error.message().contains("refused"), "{error}");

    let (_socket, other) = closed_port();
    let error = Client::connect(format!("{addr},{other}")).await.unwrap_err();
    assert!(error.message().contains(&addr) && error.message().contains(&other), "{error}");
    assert_eq!(error.message().matches("refused").count(), 2, "{error}");

    let error = Client::connect("no port").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidAddress);
    assert!(error.message().contains("no port"), "{error}");
}

#[tokio::test]
async fn refusals_carry_the_servers_reason_and_words() {
    let server = Server::start();
    let client = Client::connect(format!("http://{}", server.addr())).await.unwrap();
    let error = client.filter("misspelt").contains("a").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::FilterNotFound);
    assert!(!error.is_retryable() && error.to_string().contains("misspelt"), "{error}");

    let filter = client.create("f", exact(10)).await.unwrap();
    for (name, spec, expected) in [
        ("f", exact(11), ErrorKind::FilterExists),
        ("a b", exact(10), ErrorKind::InvalidName),
        ("g", Spec::capacity(0), ErrorKind::InvalidSpec),
        ("g", Spec::capacity(10).fp_rate(0.0), ErrorKind::InvalidSpec),
        ("g", Spec::capacity(10).window(Duration::MAX), ErrorKind::InvalidSpec),
        ("g", Spec::capacity(1 << 45), ErrorKind::MemoryExhausted),
    ] {
        assert_eq!(kind(client.create(name, spec).await), expected, "{spec:?}");
    }
    assert_eq!(kind(filter.export(FileFormat::Guava).await), ErrorKind::Incompatible);
}

#[tokio::test]
async fn a_failed_peer_is_reported_and_not_retried() {
    let (server, _) = start().await;
    let client = Client::builder(server.addr()).retries(u32::MAX).connect().await.unwrap();
    let filter = client.create("f", exact(10)).await.unwrap();
    let (_socket, peer) = closed_port();
    assert_eq!(kind(filter.merge(MergeFrom::new("f").peer(peer)).await), ErrorKind::PeerFailed);
}

#[tokio::test]
async fn a_refusal_after_earlier_batches_were_added_is_uncertain() {
    let (_server, client) = start().await;
    let filter = client.create("f", exact(100_000)).await.unwrap();
    let too_long = "k".repeat((1 << 20) + 1);
    let keys = || words(0..10_000).into_iter().chain([too_long.clone()]);
    let errors = [filter.add_all(keys()).await.err(), filter.bulk_add(keys()).await.err()];
    for error in errors.map(Option::unwrap) {
        assert_eq!((error.kind(), error.is_uncertain()), (ErrorKind::InvalidBatch, true));
    }
    assert!(!filter.add_all([&too_long]).await.unwrap_err().is_uncertain());
    assert!(!filter.contains_all(keys()).await.unwrap_err().is_uncertain());
}
