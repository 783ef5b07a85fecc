//! `--max-memory`.

use std::time::Duration;

use crate::contract::merges::{dry, stacking};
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
        target.merge(dry(&pull)).await.map(drop),
        target.merge(pull).await.map(drop),
        target.import(merging(), &file).await.map(drop),
        fresh.import(creating(), &file).await.map(drop),
    ] {
        refused(outcome, Reason::MemoryExhausted, &[LIMIT]);
    }
    assert_eq!(target.info().await, before);
    assert!(fresh.create(kibibytes(48)).await.unwrap().created);
}

#[tokio::test]
async fn a_base_that_does_not_fit_changes_nothing_and_one_that_is_there_needs_no_more() {
    let server = server_with_one_mebibyte();
    let target = filled(&server, "target", sized(100, 1e-6), 0..50).await;
    let source = filled(&server, "source", kibibytes(400), 50..100).await;
    let ballast = Remote::new(&server, "ballast", kibibytes(400)).await;
    let before = target.info().await;
    let stack = stacking(&from_local("source"));
    for request in [dry(&stack), stack.clone()] {
        refused(target.merge(request).await, Reason::MemoryExhausted, &["400.0 KiB", LIMIT]);
    }
    assert_eq!(target.info().await, before);

    ballast.delete("").await.unwrap();
    until_true("room for the base", async || target.merge(stack.clone()).await.is_ok()).await;
    source.add(words(100..150)).await.unwrap();
    target.merge(stack).await.unwrap();
    assert_eq!(target.hits(words(0..200)).await, 150);
    refused(ballast.create(kibibytes(400)).await, Reason::MemoryExhausted, &[LIMIT]);
}

#[tokio::test]
async fn a_large_filter_at_most_doubles_and_so_can_use_most_of_the_budget() {
    const BUDGET: u64 = 5 << 20;
    let server = Server::start_with(&["--max-memory", &format!("{BUDGET}B")]);
    let filter = Remote::new(&server, "f", of_ints(exact(135_000))).await;
    let mut size = filter.info().await.size_bytes;
    assert!((1 << 20..BUDGET / 4).contains(&size), "{size}");
    let mut added = 0;
    let refusal = loop {
        let outcome = filter.add(ints(added..added + 25_000)).await;
        if outcome.is_err() {
            break outcome;
        }
        added += 25_000;
        let grown = filter.info().await.size_bytes;
        assert!(grown <= size * 2, "from {size} to {grown}");
        size = grown;
    };
    refused(refusal, Reason::MemoryExhausted, &["5.0 MiB"]);
    assert!(size > BUDGET * 4 / 5 && added > 3 * 135_000, "{added} keys in {size} bytes");
    assert!(!filter.info().await.over_capacity);
}
