//! A filter's policy, apart from its expiry.

use std::time::{Duration, SystemTime};

use bloomsmith_client::{
    ErrorKind, FileFormat, ImportOptions, MergeFrom, Policy, Spec, Update, WhenFull,
};
use bloomsmith_tests::Server;
use bloomsmith_tests::wait::{holds, until};

use crate::cluster::support::{assert_has, exact};
use crate::security::support::assert_fails;
use crate::tenants::support::{connect, create, fill_to_the_cap};

const HOUR: Duration = Duration::from_secs(3600);

/// Covers the rounding of times, and the coarse clock of the last write.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

#[track_caller]
fn assert_since(time: Option<SystemTime>, start: SystemTime, offset: Duration) {
    let range = start + offset - CLOCK_SLACK..SystemTime::now() + offset + CLOCK_SLACK;
    assert!(range.contains(&time.unwrap()), "{time:?} is outside {range:?}");
}

#[tokio::test]
async fn an_update_changes_only_what_it_names_and_outlasts_a_create_and_a_kill() {
    let mut server = Server::start();
    let first = Policy::default().ttl(HOUR).max_bytes(1 << 20);
    let filter = create(&connect(&server).await, "f", first).await;
    filter.add(1).await.unwrap();
    let update = Update::default().idle_ttl(HOUR * 2).protect(true);
    assert_eq!(filter.update(update).await.unwrap().policy, first.idle_ttl(HOUR * 2).protect());
    let update = Update::default().ttl(None).max_bytes(None).when_full(WhenFull::Degrade);
    let edited = filter.update(update).await.unwrap();
    assert_eq!(edited.policy, Policy::default().idle_ttl(HOUR * 2).protect());
    assert_eq!(edited.spec.when_full, Some(WhenFull::Degrade));

    server.restart();
    let filter = connect(&server).await.filter("f");
    let again = filter.create_with_policy(exact(), first).await.unwrap();
    assert!(!again.is_new);
    assert_eq!((again.info.uid, again.info.spec), (edited.uid, edited.spec));
    assert_eq!((again.info.policy, again.info.created_at), (edited.policy, edited.created_at));
    assert_fails(filter.create(exact().fp_rate(0.1)).await, ErrorKind::FilterExists, "\"f\"");
    assert_has(&filter, 1..2).await;
}

#[tokio::test]
async fn a_policy_that_cannot_hold_is_refused() {
    let server = Server::start();
    let client = connect(&server).await;
    let filter = create(&client, "f", Policy::default()).await;
    let fresh = client.filter("fresh");
    for time in [Duration::ZERO, Duration::from_millis(999), HOUR * 1_000_000, Duration::MAX] {
        let rule = "from 1 second to 100 years";
        for policy in [Policy::default().ttl(time), Policy::default().idle_ttl(time)] {
            let outcome = fresh.create_with_policy(exact(), policy).await;
            assert_fails(outcome, ErrorKind::InvalidSpec, rule);
        }
        for update in [Update::default().ttl(time), Update::default().idle_ttl(time)] {
            assert_fails(filter.update(update).await, ErrorKind::InvalidSpec, rule);
        }
    }
    let too_small = fresh.create_with_policy(exact(), Policy::default().max_bytes(100)).await;
    assert_fails(too_small, ErrorKind::InvalidSpec, "100 B");
    let raw = client.create("raw", Spec::raw(4096, 3)).await.unwrap();
    let growing = raw.update(Update::default().when_full(WhenFull::Grow)).await;
    assert_fails(growing, ErrorKind::InvalidSpec, "grow");
    assert_eq!(filter.info().await.unwrap().policy, Policy::default());
    assert!(client.list("fresh").await.unwrap().is_empty());
}

#[tokio::test]
async fn a_cap_refuses_growth_and_keeps_every_acknowledged_key() {
    const CAP: u64 = 400_000;
    let mut server = Server::start();
    let client = connect(&server).await;
    let filter = create(&client, "f", Policy::default().max_bytes(CAP)).await;
    let acknowledged = fill_to_the_cap(&filter, "--max-bytes").await;
    let full = filter.info_with_digest().await.unwrap();
    assert!(full.layers.len() > 1 && full.size_bytes <= CAP, "{full:?}");

    let large = create(&client, "large", Policy::default()).await;
    large.bulk_add(0..acknowledged * 2).await.unwrap();
    let merge = filter.merge(MergeFrom::new("large").force()).await;
    assert_fails(merge, ErrorKind::OverCap, "cap");
    assert_eq!(filter.info_with_digest().await.unwrap().digest, full.digest);

    // A cap below what it has already drops nothing, and a key that it has needs no growth.
    filter.update(Update::default().max_bytes(100_000)).await.unwrap();
    server.restart();
    let filter = connect(&server).await.filter("f");
    assert_has(&filter, 0..acknowledged).await;
    assert!(filter.add(0).await.unwrap().is_seen());
    let more = acknowledged..acknowledged + 1000;
    assert_fails(filter.add_all(more.clone()).await, ErrorKind::OverCap, "cap");

    filter.update(Update::default().max_bytes(None)).await.unwrap();
    filter.add_all(more.clone()).await.unwrap();
    assert_has(&filter, 0..more.end).await;
}

#[tokio::test]
async fn a_filter_stops_and_starts_growing_as_it_is_told_and_loses_no_key() {
    let mut server = Server::start();
    let filter = create(&connect(&server).await, "f", Policy::default()).await;
    filter.bulk_add(0..15_000).await.unwrap();
    let grown = filter.update(Update::default().when_full(WhenFull::Degrade)).await.unwrap();
    filter.bulk_add(15_000..80_000).await.unwrap();
    let degraded = filter.info().await.unwrap();
    assert!(degraded.size_bytes == grown.size_bytes && degraded.over_capacity, "{degraded:?}");

    filter.update(Update::default().when_full(WhenFull::Grow)).await.unwrap();
    filter.bulk_add(80_000..81_000).await.unwrap();
    let before = filter.info_with_digest().await.unwrap();
    assert!(before.size_bytes > grown.size_bytes);
    server.restart();
    let filter = connect(&server).await.filter("f");
    assert_eq!(filter.info_with_digest().await.unwrap().digest, before.digest);
    assert_has(&filter, 0..81_000).await;
}

#[tokio::test]
async fn protection_refuses_clear_delete_and_replace_and_follows_a_rename() {
    let server = Server::start();
    let client = connect(&server).await;
    let other = create(&client, "other", Policy::default()).await;
    let filter = create(&client, "old", Policy::default().protect()).await;
    filter.add(1).await.unwrap();
    let filter = filter.rename("f").await.unwrap();
    let phrase = "\"f\" is protected";
    assert_fails(filter.clear().await, ErrorKind::Protected, phrase);
    assert_fails(filter.delete().await, ErrorKind::Protected, phrase);
    assert_fails(other.rename_replacing("f").await, ErrorKind::Protected, phrase);
    filter.merge(MergeFrom::new("other")).await.unwrap();
    assert_has(&filter, 1..2).await;

    filter.update(Update::default().protect(false)).await.unwrap();
    filter.delete().await.unwrap();
}

#[tokio::test]
async fn a_clear_keeps_the_policy_and_an_import_takes_the_one_given() {
    let server = Server::start();
    let client = connect(&server).await;
    let policy = Policy::default().ttl(HOUR).max_bytes(1 << 20);
    let filter = create(&client, "f", policy).await;
    assert_eq!(filter.clear().await.unwrap().policy, policy);

    let mut file = Vec::new();
    filter.export_to(&mut file, FileFormat::Native).await.unwrap();
    for (name, policy) in [("plain", Policy::default()), ("kept", policy.protect())] {
        let options = ImportOptions::native().policy(policy);
        let imported = client.import(name, &file[..], options).await.unwrap();
        assert_eq!((imported.policy, imported.expires_at.is_some()), (policy, policy.protect));
    }
}

#[tokio::test]
async fn info_says_when_a_filter_was_created_and_written_and_will_expire() {
    let server = Server::start();
    let start = SystemTime::now();
    let filter = create(&connect(&server).await, "f", Policy::default()).await;
    let new = filter.info().await.unwrap();
    assert_since(new.created_at, start, Duration::ZERO);
    assert_eq!((new.written_at, new.expires_at), (new.created_at, None));

    let written = until("a later write", async || {
        filter.add(1).await?;
        let info = filter.info().await?;
        holds(info.written_at > new.written_at, &info).map(|()| info)
    })
    .await;
    assert_since(written.written_at, start, Duration::ZERO);
    assert_eq!(written.created_at, new.created_at);

    let start = SystemTime::now();
    let by_age = filter.update(Update::default().ttl(HOUR * 3)).await.unwrap();
    assert_since(by_age.expires_at, start, HOUR * 3);
    let by_idleness = filter.update(Update::default().idle_ttl(HOUR)).await.unwrap();
    assert_since(by_idleness.expires_at, start, HOUR + HOUR / 20);
}
