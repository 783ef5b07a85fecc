//! `--max-memory`.

use std::time::Duration;

use crate::contract::support::*;

const LIMIT: &str = "1.0 MiB";

fn server_with_one_mebibyte() -> Server {
    Server::start_with(&["--max-memory", "1MiB"])
}

fn kibibytes(count: u64) -> pb::FilterSpec {
    raw(count << 13, 4)
}

#[tokio::test]
async fn an_absurd_size_is_refused_before_any_allocation() {
    let server = server_with_one_mebibyte();
    let filter = Remote::at(&server, "f").await;
    for spec in [
        sized(10_u64.pow(18), 0.01),
        sized(u64::MAX, 1e-15),
        raw(u64::MAX, 64),
        windowed(sized(u64::MAX, 0.01), Duration::from_secs(60)),
        guava(sized(1 << 30, 0.01), pb::Funnel::Long),
    ] {
        refused(filter.create(spec).await, Reason::MemoryExhausted, &["needed", LIMIT]);
    }
    refused(filter.create(kibibytes(2048)).await, Reason::MemoryExhausted, &["2.0 MiB", LIMIT]);
    refused(filter.get().await, Reason::FilterNotFound, &[]);
}

#[tokio::test]
async fn filters_share_the_budget_and_give_it_back() {
    let server = server_with_one_mebibyte();
    let a = Remote::new(&server, "a", kibibytes(400)).await;
    let b = Remote::new(&server, "b", kibibytes(400)).await;
    let c = a.sibling("c");
    refused(c.create(kibibytes(400)).await, Reason::MemoryExhausted, &["400.0 KiB", LIMIT]);

    // Neither of these needs room for a second copy.
    assert!(!a.create(kibibytes(400)).await.unwrap().created);
    a.clear("").await.unwrap();
    a.add(words(0..1)).await.unwrap();

    a.delete("").await.unwrap();
    until_true("room for c", async || c.create(kibibytes(400)).await.is_ok()).await;
    b.rename("c", true, "").await.unwrap();
    until_true("room for a", async || a.create(kibibytes(400)).await.is_ok()).await;
}

#[tokio::test]
async fn a_batch_whose_growth_does_not_fit_adds_nothing() {
    let server = server_with_one_mebibyte();
    let ballast = Remote::new(&server, "ballast", kibibytes(960)).await;
    let filter = filled(&server, "f", exact(100), 0..50).await;
    let before = filter.info().await;
    for count in [10_000, 20_000] {
        refused(filter.add(words(50..count)).await, Reason::MemoryExhausted, &[LIMIT]);
        assert_eq!(filter.info().await, before);
    }
    assert_eq!(filter.add(words(0..1000)).await.unwrap().new_count, 950);

    ballast.delete("").await.unwrap();
    until_true("room to grow", async || filter.add(words(0..20_000)).await.is_ok()).await;
    assert_eq!(filter.hits(words(0..20_000)).await, 20_000);
}

#[tokio::test]
async fn a_merge_or_an_import_that_does_not_fit_changes_nothing() {
    let server = server_with_one_mebibyte();
    let peer = Server::start();
    Remote::new(&server, "ballast", kibibytes(960)).await;
    let target = filled(&server, "target", exact(100), 0..50).await;
    let file = filled(&peer, "source", exact(100), 0..20_000).await.export(Native).await.unwrap();
    let before = target.info().await;
    let fresh = target.sibling("fresh");

    let pull = from_peer(peer.addr(), "source");
    for outcome in [
        target.merge(pb::MergeRequest { dry_run: true, ..pull.clone() }).await.map(drop),
        target.merge(pull).await.map(drop),
        target.import(merging(), &file).await.map(drop),
        fresh.import(creating(), &file).await.map(drop),
    ] {
        refused(outcome, Reason::MemoryExhausted, &[LIMIT]);
    }
    assert_eq!(target.info().await, before);
    assert!(fresh.create(kibibytes(48)).await.unwrap().created);
}
