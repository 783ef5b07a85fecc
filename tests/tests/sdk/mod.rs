//! The Rust SDK against real servers.

mod cluster;
mod consistency;
mod errors;
mod failover;
pub mod front;
mod gathering;
mod health;
mod keys;
mod lifecycle;
mod paced_clock;
mod retries;
mod search;
mod streams;
mod timeouts;
mod transfer;

use std::fmt::Debug;
use std::ops::Range;

use bloomsmith_client::{Client, ClientBuilder, ErrorKind, Filter, KeyType, Result, Spec};
use bloomsmith_tests::{Proxy, Server};

/// A spec under which no test meets a false positive.
fn exact(capacity: u64) -> Spec {
    Spec::capacity(capacity).fp_rate(1e-12)
}

fn exact_ints(capacity: u64) -> Spec {
    exact(capacity).key_type(KeyType::Int64)
}

fn words(numbers: Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("word-{number}")).collect()
}

async fn start() -> (Server, Client) {
    let server = Server::start();
    let client = Client::connect(server.addr()).await.unwrap();
    (server, client)
}

/// A filter named "f", through a proxy and directly.
struct Proxied {
    server: Server,
    proxy: Proxy,
    client: Client,
    filter: Filter,
    direct: Filter,
}

impl Proxied {
    async fn start(spec: Spec) -> Self {
        Self::start_with(spec, |builder| builder).await
    }

    async fn start_with(spec: Spec, set: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Self {
        Self::in_front_of(Server::start(), spec, set).await
    }

    async fn in_front_of(
        server: Server,
        spec: Spec,
        set: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Self {
        let direct = Client::connect(server.addr()).await.unwrap();
        let direct = direct.create("f", spec).await.unwrap();
        let proxy = Proxy::start(server.addr());
        let client = set(Client::builder(proxy.addr())).connect().await.unwrap();
        Self { server, proxy, filter: client.filter("f"), client, direct }
    }
}

/// A client for all of these addresses.
fn builder<'a>(addresses: impl IntoIterator<Item = &'a str>) -> ClientBuilder {
    Client::builder(Vec::from_iter(addresses).join(","))
}

#[track_caller]
fn kind(result: Result<impl Debug>) -> ErrorKind {
    result.unwrap_err().kind()
}
