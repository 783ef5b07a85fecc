//! Bases count against caps, bounds and the budget, and never take what a filter was promised.

use std::time::Duration;

use bloomsmith_client::{
    Client, ErrorKind, Filter, ImportOptions, KeyType, MergeFrom, Policy, Spec, Template, Update,
};
use bloomsmith_tests::Server;
use bloomsmith_tests::wait::{holds, until};
use futures_util::future::join_all;

use crate::cluster::support::{assert_has, exact};
use crate::contract::foreign_files::REDIS_INTS;
use crate::security::support::assert_fails;
use crate::tenants::support::{connect, create, hourly, room_for_two};

/// A server whose filters take none of the memory under test.
struct Peer(Server);

impl Peer {
    /// A new filter of its own seed, which has that number as its key. Also gives its size.
    async fn source(&self, spec: Spec, seed: u64) -> (MergeFrom, u64) {
        let name = format!("source-{seed}");
        let filter = connect(&self.0).await.create(&name, spec.seed(seed)).await.unwrap();
        filter.add(seed).await.unwrap();
        (MergeFrom::new(name).peer(self.0.addr()).stack(), filter.info().await.unwrap().size_bytes)
    }
}

async fn assert_refused(target: &Filter, from: &MergeFrom, kind: ErrorKind, phrase: &str) {
    let before = target.info_with_digest().await.unwrap();
    for from in [from.clone().dry_run(), from.clone().force()] {
        assert_fails(target.merge(from).await, kind, phrase);
    }
    assert_eq!(target.info_with_digest().await.unwrap(), before);
}

/// The memory that filters take, and that they reserve beyond it.
async fn memory(client: &Client) -> (u64, u64) {
    let status = client.status().await.unwrap();
    (status.memory_bytes, status.memory_reserved_bytes)
}

#[tokio::test]
async fn bases_count_against_a_cap() {
    let (server, peer) = (Server::start(), Peer(Server::start()));
    let (first, size) = peer.source(exact(), 1).await;
    let (second, _) = peer.source(exact(), 2).await;
    let filter = create(&connect(&server).await, "f", Policy::default().max_bytes(size * 2)).await;
    filter.merge(first.clone()).await.unwrap();
    assert_refused(&filter, &second, ErrorKind::OverCap, "--max-bytes").await;

    // At its cap it still takes its capacity, and what its base's source gains.
    filter.bulk_add(100..9000).await.unwrap();
    connect(&peer.0).await.filter("source-1").add(50).await.unwrap();
    assert!(filter.merge(first).await.unwrap().added_bits > 0);
    assert_fails(filter.bulk_add(9000..20_000).await, ErrorKind::OverCap, "--max-bytes");

    filter.update(Update::default().max_bytes(size * 3)).await.unwrap();
    assert_eq!(filter.merge(second).await.unwrap().base_count, 2);
}

#[tokio::test]
async fn a_stack_and_an_add_that_race_keep_the_cap_together() {
    let server = Server::start();
    let client = connect(&server).await;
    let spec = Spec::capacity(1000).key_type(KeyType::Int64);
    let source = client.create("source", Spec::capacity(5_000_000).key_type(KeyType::Int64));
    let source = source.await.unwrap();
    source.add(1).await.unwrap();
    let size = source.info().await.unwrap().size_bytes;
    for delay_ms in 0..12 {
        let filter = client.create("f", spec).await.unwrap();
        // Either fits alone.
        let cap = size + filter.info().await.unwrap().size_bytes + 100;
        filter.update(Update::default().max_bytes(cap)).await.unwrap();
        let add = async {
            tokio::time::sleep(Duration::from_millis(delay_ms * delay_ms)).await;
            filter.add_all(0..3000).await
        };
        let (stacked, added) = tokio::join!(filter.merge(MergeFrom::new("source").stack()), add);
        assert_ne!(stacked.is_ok(), added.is_ok(), "{stacked:?} {added:?}");
        assert!(filter.info().await.unwrap().size_bytes <= cap);
        filter.delete().await.unwrap();
    }
}

#[tokio::test]
async fn a_window_cannot_spend_the_cap_of_its_slots_on_bases() {
    let (server, peer) = (Server::start(), Peer(Server::start()));
    let filter = connect(&server).await.create("w", hourly()).await.unwrap();
    let promised = filter.info().await.unwrap().reserved_bytes;
    let (first, size) = peer.source(hourly(), 1).await;
    let (second, _) = peer.source(hourly(), 2).await;
    filter.update(Update::default().max_bytes(promised + size)).await.unwrap();
    filter.merge(first).await.unwrap();
    assert_refused(&filter, &second, ErrorKind::OverCap, "--max-bytes").await;
}

#[tokio::test]
async fn bases_count_against_the_bound_of_a_template_until_a_clear() {
    let (server, peer) = (Server::start(), Peer(Server::start()));
    let client = connect(&server).await;
    let (first, size) = peer.source(exact(), 1).await;
    let (second, _) = peer.source(exact(), 2).await;
    client.set_template(Template::new("t:", exact()).max_total_bytes(size * 2)).await.unwrap();
    let total = async || client.list_templates("").await.unwrap()[0].total_bytes;
    let filter = client.create("t:1", exact()).await.unwrap();
    filter.merge(first).await.unwrap();
    assert_eq!(total().await, Some(size * 2));

    let bound = "--max-total-bytes";
    assert_refused(&filter, &second, ErrorKind::OverCap, bound).await;
    assert_fails(client.filter("t:2").add(1).await, ErrorKind::OverCap, bound);
    let redis = ImportOptions::redis_bloom().key_type(KeyType::Int64);
    assert_fails(client.import("t:2", REDIS_INTS, redis).await, ErrorKind::OverCap, bound);
    assert_fails(client.import("t:1", REDIS_INTS, redis.merge()).await, ErrorKind::OverCap, bound);

    filter.clear().await.unwrap();
    assert_eq!(total().await, Some(size));
    let imported = client.import("t:2", REDIS_INTS, redis).await.unwrap();
    assert_eq!(total().await, Some(size + imported.size_bytes + imported.reserved_bytes));
}

#[tokio::test]
async fn merges_that_race_do_not_pass_a_bound_together() {
    let (server, peer) = (Server::start(), Peer(Server::start()));
    let client = connect(&server).await;
    let (from, size) = peer.source(exact(), 1).await;
    client.set_template(Template::new("", exact()).max_total_bytes(size * 20)).await.unwrap();
    let mut filters = Vec::new();
    for number in 0..16 {
        filters.push(client.create(number.to_string(), exact()).await.unwrap());
    }
    let outcomes = join_all(filters.iter().map(|filter| filter.merge(from.clone()))).await;
    let (merged, refused): (Vec<_>, _) = outcomes.into_iter().partition(Result::is_ok);
    assert!((1..=4).contains(&merged.len()), "{merged:?}");
    for outcome in refused {
        assert_fails(outcome, ErrorKind::OverCap, "--max-total-bytes");
    }
    let total_bytes = client.list_templates("").await.unwrap()[0].total_bytes;
    assert_eq!(total_bytes, Some(size * (16 + merged.len() as u64)));
}

#[tokio::test]
async fn bases_never_take_the_memory_that_a_window_was_promised() {
    let mut server = Server::start_with(&[&room_for_two().await]);
    let peer = Peer(Server::start());
    let client = connect(&server).await;
    let target = client.create("a", hourly()).await.unwrap();
    let other = client.create("b", hourly()).await.unwrap();
    let promised = target.info().await.unwrap().reserved_bytes;

    // Each base is one slot of seven, and three and a half are free.
    let mut taken = 0;
    for seed in 1..=3 {
        let (from, size) = peer.source(hourly(), seed).await;
        target.merge(from).await.unwrap();
        taken += size;
        let info = target.info().await.unwrap();
        assert_eq!((info.size_bytes, info.reserved_bytes), (taken, promised));
        assert_eq!(memory(&client).await, (taken, promised * 2));
    }
    let (fourth, _) = peer.source(hourly(), 4).await;
    for filter in [&target, &other] {
        assert_refused(filter, &fourth, ErrorKind::MemoryExhausted, "reserve").await;
    }

    server.restart();
    let client = connect(&server).await;
    assert_eq!(memory(&client).await, (taken, promised * 2));
    for filter in ["a", "b"].map(|name| client.filter(name)) {
        filter.bulk_add(100..1900).await.unwrap();
        assert_has(&filter, 100..1900).await;
    }
    client.filter("a").clear().await.unwrap();
    until("the bases' memory to come back", async || {
        let (taken, reserved) = memory(&client).await;
        holds(taken + reserved == promised * 2, &(taken, reserved))
    })
    .await;
    client.filter("b").merge(fourth).await.unwrap();
}

#[tokio::test]
async fn an_import_keeps_the_memory_for_its_new_keys() {
    let server = Server::start_with(&["--max-memory=1MiB"]);
    let client = connect(&server).await;
    let redis =
        ImportOptions::redis_bloom().key_type(KeyType::Int64).capacity(100_000).fp_rate(1e-9);
    let info = client.import("f", REDIS_INTS, redis).await.unwrap();
    assert!(info.size_bytes + info.reserved_bytes > 512 << 10, "{info:?}");
    assert_eq!(memory(&client).await, (info.size_bytes, info.reserved_bytes));
    let second = client.import("g", REDIS_INTS, redis).await;
    assert_fails(second, ErrorKind::MemoryExhausted, "1.0 MiB");

    client.filter("f").bulk_add(0..99_000).await.unwrap();
    assert_eq!(memory(&client).await, (info.size_bytes + info.reserved_bytes, 0));
}
