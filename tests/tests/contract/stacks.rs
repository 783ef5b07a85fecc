//! Merges that may stack, and the bases that they leave.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use bloomsmith_filter::{Filter, Format, MergeRules, Spec, WhenTooFull};
use bloomsmith_tests::wait::{holds, until};
use pb::{FilterSpec, Funnel, ImportFilterRequest, MergeRequest};
use prost::Message;
use tonic::Status;

use crate::contract::merges::{HOUR, dry, forced, locally_and_from_a_peer, stacking};
use crate::contract::support::*;

/// A native file that is one base short of the limit.
static FILE_OF_511_BASES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let filter = Filter::new(Spec::capacity(10, 1e-9)).unwrap();
    for uid in 1..=511 {
        let source = Filter::new(Spec::raw(512, 8)).unwrap();
        source.add_all([format!("base-{uid}")]).unwrap();
        let rules = MergeRules { stack: true, source_uid: Some(uid), target_uid: None };
        filter.prepare_merge_by(&source, rules, WhenTooFull::Refuse).unwrap().apply().unwrap();
    }
    let mut file = Vec::new();
    filter.export(Format::Native).unwrap().write_to(&mut file).unwrap();
    file
});

fn seeded(seed: u64) -> FilterSpec {
    FilterSpec { seed, ..exact(1000) }
}

/// The rate that a refusal promises for a merge that stacks.
fn advised_rate(refusal: &Status) -> f64 {
    let (_, rest) = refusal.message().split_once("for a rate of ").unwrap();
    rest.split(' ').next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn any_source_becomes_one_base_that_takes_what_the_source_gains() {
    let mitz32 = pb::Scheme::GuavaMitz32.into();
    let sources = [
        (exact(50), "native"),
        (FilterSpec { seed: 7, ..exact(2000) }, "native"),
        (raw(1 << 17, 30), "native"),
        (windowed(exact(10_000), HOUR), "native"),
        (guava(exact(2000), Funnel::Utf8), "guava"),
        (guava(exact(2000), Funnel::Utf16), "guava"),
        (FilterSpec { scheme: mitz32, ..guava(exact(2000), Funnel::Bytes) }, "guava-mitz32"),
    ];
    locally_and_from_a_peer(async |server, peer, merge| {
        let stack = stacking(&merge);
        for (spec, scheme) in sources {
            let target = filled(server, "target", sized(1000, 1e-5), 0..500).await;
            let source = filled(peer, "source", spec, 500..1500).await;
            let (before, theirs) = (target.info().await, source.info().await);

            let foreseen = target.merge(dry(&stack)).await.unwrap();
            assert_eq!(target.info().await, before);
            let report = target.merge(stack.clone()).await.unwrap();
            let after = target.info().await;
            assert_eq!(report, foreseen);
            assert_eq!(report.added_bits, theirs.layers.iter().map(|it| it.set_bits).sum::<u64>());
            assert_eq!((report.base_count, report.estimated_count), (1, after.estimated_count));
            assert!(after.estimated_count.abs_diff(1500) < 30 && !after.over_capacity, "{after:?}");
            let base = pb::BaseInfo {
                scheme: scheme.into(),
                source_uid: theirs.uid.clone(),
                window: spec.window,
                size_bytes: theirs.size_bytes,
                estimated_count: theirs.estimated_count,
                estimated_fp_rate: theirs.estimated_fp_rate,
            };
            assert_eq!(after.bases, [base]);
            assert_eq!(after.size_bytes, before.size_bytes + theirs.size_bytes);
            assert_eq!((&after.uid, &after.layers), (&before.uid, &before.layers));
            assert_ne!(after.digest, before.digest);
            assert_eq!(source.info().await, theirs);
            assert_eq!(target.hits(words(0..3000)).await, 1500, "{spec:?}");

            assert_eq!(target.merge(stack.clone()).await.unwrap().added_bits, 0);
            source.add(words(1500..2000)).await.unwrap();
            assert_eq!(target.merge(stack.clone()).await.unwrap().base_count, 1);
            assert_eq!(target.hits(words(0..3000)).await, 2000, "{spec:?}");
            target.delete("").await.unwrap();
            source.delete("").await.unwrap();
        }
    })
    .await;
}

#[tokio::test]
async fn a_base_follows_its_source_through_a_rename_but_not_a_clear() {
    locally_and_from_a_peer(async |server, peer, merge| {
        let target = Remote::new(server, "target", exact(1000)).await;
        let source = filled(peer, "source", seeded(1), 0..100).await;
        target.merge(stacking(&merge)).await.unwrap();

        source.rename("renamed", false, "").await.unwrap();
        let source = source.sibling("renamed");
        let merge = MergeRequest { source: source.name(), ..merge };
        source.add(words(100..200)).await.unwrap();
        // It has a base already, so it needs no leave to stack.
        assert_eq!(target.merge(merge.clone()).await.unwrap().base_count, 1);

        source.clear("").await.unwrap();
        source.add(words(200..300)).await.unwrap();
        refused(target.merge(merge.clone()).await, Reason::Incompatible, &["seed", "--stack"]);
        assert_eq!(target.merge(stacking(&merge)).await.unwrap().base_count, 2);
        assert_eq!(target.hits(words(0..400)).await, 300);
    })
    .await;
}

#[tokio::test]
async fn an_or_is_used_where_it_keeps_the_rate() {
    locally_and_from_a_peer(async |server, peer, merge| {
        let spec = sized(10_000, 0.01);
        let target = filled(server, "target", spec, 0..4000).await;
        filled(peer, "source", spec, 4000..8000).await;
        assert_eq!(target.merge(stacking(&merge)).await.unwrap().base_count, 0);
        let whole = filled(server, "whole", spec, 0..8000).await;
        assert_eq!(target.info().await.digest, whole.info().await.digest);
    })
    .await;
}

#[tokio::test]
async fn two_full_filters_stack_at_the_rate_that_the_refusal_named_and_a_third_needs_force() {
    locally_and_from_a_peer(async |server, peer, merge| {
        let spec = sized(10_000, 0.01);
        let target = filled(server, "target", spec, 0..10_000).await;
        let source = filled(peer, "source", spec, 10_000..20_000).await;
        let sum = target.info().await.estimated_fp_rate + source.info().await.estimated_fp_rate;

        let refusal = target.merge(merge.clone()).await;
        let refusal = refused(refusal, Reason::MergeTooFull, &["merge with --stack for"]);
        let report = target.merge(stacking(&merge)).await.unwrap();
        let rate = report.estimated_fp_rate;
        assert!(report.base_count == 1 && report.over_capacity && rate <= sum, "{report:?}");
        assert!((advised_rate(&refusal) / rate - 1.0).abs() < 0.001, "{refusal:?} {rate}");
        let measured = target.hits(words(100_000..200_000)).await as f64 / 100_000.0;
        assert!((measured / rate - 1.0).abs() < 0.1, "measured {measured}, reported {rate}");

        filled(peer, "third", FilterSpec { seed: 3, ..spec }, 20_000..30_000).await;
        let third = MergeRequest { source: "third".into(), ..merge };
        let stack = stacking(&third);
        let before = target.info().await;
        let refusal = target.merge(third).await;
        let refusal = refused(refusal, Reason::Incompatible, &["--stack and --force"]);
        for request in [dry(&stack), stack.clone()] {
            refused(target.merge(request).await, Reason::MergeTooFull, &["0.01", "force"]);
        }
        assert_eq!(target.info().await, before);
        let rate = target.merge(forced(&stack)).await.unwrap().estimated_fp_rate;
        assert!((advised_rate(&refusal) / rate - 1.0).abs() < 0.001, "{refusal:?} {rate}");
        assert_eq!(target.hits(words(0..30_000)).await, 30_000);
        assert_eq!(target.merge(stack).await.unwrap().added_bits, 0);
    })
    .await;
}

#[tokio::test]
async fn filters_that_have_both_grown_stack() {
    locally_and_from_a_peer(async |server, peer, merge| {
        let target = filled(server, "target", sized(100, 0.001), 0..5000).await;
        filled(peer, "source", sized(100, 0.001), 5000..10_000).await;
        refused(target.merge(merge.clone()).await, Reason::MergeTooFull, &["--stack"]);
        assert!(target.merge(stacking(&merge)).await.unwrap().estimated_fp_rate <= 0.002);
        target.add(words(10_000..30_000)).await.unwrap();
        assert_eq!(target.hits(words(0..30_000)).await, 30_000);
        assert!(target.info().await.estimated_fp_rate <= 0.0025);
    })
    .await;
}

#[tokio::test]
async fn another_type_of_key_or_keys_that_would_outlast_a_window_never_stack() {
    let hourly = windowed(exact(1000), HOUR);
    let cases: [(_, _, &[&str]); 3] = [
        (of_ints(exact(1000)), exact(1000), &["key type", "int64", "bytes"]),
        (hourly, exact(1000), &["window of 3600s", "none"]),
        (hourly, windowed(exact(1000), HOUR * 2), &["window of 3600s", "7200s"]),
    ];
    locally_and_from_a_peer(async |server, peer, merge| {
        for (ours, theirs, phrases) in cases {
            let target = Remote::new(server, "target", ours).await;
            let source = filled(peer, "source", theirs, 0..100).await;
            let before = target.info().await;
            refused(target.merge(forced(&stacking(&merge))).await, Reason::Incompatible, phrases);
            let plain = refused(target.merge(merge.clone()).await, Reason::Incompatible, &[]);
            assert!(!plain.message().contains("--stack"), "{plain:?}");
            assert_eq!(target.info().await, before);
            target.delete("").await.unwrap();
            source.delete("").await.unwrap();
        }

        let target = filled(server, "target", hourly, 0..100).await;
        filled(peer, "source", windowed(exact(1000), HOUR / 2), 100..200).await;
        assert_eq!(target.merge(stacking(&merge)).await.unwrap().base_count, 1);
        assert_eq!(target.hits(words(0..300)).await, 200);
    })
    .await;
}

#[tokio::test]
async fn the_keys_of_a_windowed_source_expire_on_time_and_their_base_goes() {
    const WINDOW: Duration = Duration::from_secs(1);
    /// 1.25 windows, and the jitter that the server allows its clock.
    const GONE_BY: Duration = Duration::from_millis(1250 + 5);
    let server = Server::start();
    let target = filled(&server, "target", exact(1000), 0..100).await;
    let source = Remote::new(&server, "source", windowed(exact(1000), WINDOW)).await;
    let before = target.info().await;
    // On a slow machine the keys may expire before the merge.
    let (sent, acknowledged) = until("a merge that brings the keys", async || {
        let sent = Instant::now();
        source.add(words(100..200)).await.unwrap();
        let acknowledged = Instant::now();
        let report = target.merge(stacking(&from_local("source"))).await.unwrap();
        holds(report.added_bits > 0, &report).map(|()| (sent, acknowledged))
    })
    .await;
    until_true("the keys to expire", async || {
        let asked = Instant::now();
        let hits = target.hits(words(100..200)).await;
        assert!(hits == 100 || sent.elapsed() >= WINDOW, "they went early");
        assert!(hits == 0 || asked - acknowledged <= GONE_BY, "they stayed late");
        hits == 0
    })
    .await;
    until("the base to go", async || {
        let info = target.info().await;
        holds(info == pb::FilterInfo { write_time: info.write_time, ..before.clone() }, &info)
    })
    .await;
}

#[tokio::test]
async fn a_filter_hashes_a_key_in_at_most_eight_ways() {
    let server = Server::start();
    let target = Remote::new(&server, "target", seeded(0)).await;
    let stack = async |name: &str, seed, first| {
        filled(&server, name, FilterSpec { seed, ..exact(500) }, first..first + 10).await;
        target.merge(stacking(&from_local(name))).await
    };
    for seed in 1..8 {
        stack(&format!("s{seed}"), seed, seed as usize * 10).await.unwrap();
    }
    let before = target.info().await;
    refused(stack("ninth", 8, 500).await, Reason::Incompatible, &["9 ways", "limit is 8"]);
    let plain = refused(target.merge(from_local("ninth")).await, Reason::Incompatible, &["seed"]);
    assert!(!plain.message().contains("--stack"), "{plain:?}");
    assert_eq!(target.info().await, before);

    assert_eq!(stack("own-seed", 0, 0).await.unwrap().base_count, 8);
    assert_eq!(stack("known-seed", 7, 80).await.unwrap().base_count, 9);
    assert_eq!(target.hits(words(0..1000)).await, 90);
}

#[tokio::test]
async fn a_filter_has_at_most_512_bases_and_those_still_take_what_is_new() {
    let server = Server::start();
    let target = Remote::at(&server, "target").await;
    target.import(creating(), &FILE_OF_511_BASES).await.unwrap();
    let last = filled(&server, "last", exact(100), 0..10).await;
    filled(&server, "extra", exact(100), 50..60).await;
    assert_eq!(target.merge(stacking(&from_local("last"))).await.unwrap().base_count, 512);

    let before = target.info().await;
    let extra = forced(&stacking(&from_local("extra")));
    refused(target.merge(extra).await, Reason::Incompatible, &["513 bases", "limit is 512"]);
    assert_eq!(target.info().await, before);

    last.add(words(10..20)).await.unwrap();
    assert_eq!(target.merge(from_local("last")).await.unwrap().base_count, 512);
    assert_eq!(target.hits(words(0..100)).await, 20);
    assert_eq!(target.hits(keys(["base-1", "base-511", "base-512"])).await, 2);
}

#[tokio::test]
async fn a_page_of_filters_with_very_many_bases_fits_a_message() {
    let server = Server::start();
    let names: Vec<_> = (0..150).map(|number| format!("f{number:03}")).collect();
    let any = Remote::at(&server, "any").await;
    for name in &names {
        any.sibling(name).import(creating(), &FILE_OF_511_BASES).await.unwrap();
    }
    let mut request = pb::ListFiltersRequest { page_size: 1000, ..Default::default() };
    let (mut listed, mut bytes) = (Vec::new(), 0);
    loop {
        // The stub takes no reply over 4 MiB.
        let page = any.stub().list_filters(request.clone()).await.unwrap().into_inner();
        bytes += page.encoded_len();
        assert!(page.filters.iter().all(|it| it.bases.len() == 511));
        listed.extend(page.filters.into_iter().map(|it| it.name));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    assert_eq!(listed, names);
    assert!(bytes > 4 << 20, "{bytes} bytes would have fitted one page");
}

#[tokio::test]
async fn filters_that_stack_each_other_in_a_ring_gain_one_base_for_each_other() {
    let servers = [Server::start(), Server::start()];
    let mut ring = Vec::new();
    for (at, spec) in [seeded(1), seeded(2), exact(50)].into_iter().enumerate() {
        let server = &servers[at % 2];
        let name = format!("f{at}");
        let pull = stacking(&from_peer(server.addr(), &name));
        // Its own rate leaves room for the others'.
        let spec = FilterSpec { fp_rate: Some(1e-9), ..spec };
        ring.push((Remote::new(server, &name, spec).await, pull));
    }
    let pass_on = async |at: usize| ring[(at + 1) % 3].0.merge(ring[at].1.clone()).await.unwrap();
    for step in 0..15 {
        let adding = ring[step % 3].0.add(words(step * 20..step * 20 + 20));
        let (added, report) = tokio::join!(adding, pass_on(step % 3));
        assert!(added.unwrap().new_count == 20 && report.base_count <= 2, "{report:?}");
    }
    for step in 0..9 {
        let report = pass_on(step % 3).await;
        assert!(step < 6 || (report.added_bits, report.base_count) == (0, 2), "{report:?}");
    }
    for (filter, _) in &ring {
        assert_eq!(filter.hits(words(0..1000)).await, 300);
    }
}

#[tokio::test]
async fn a_key_in_a_base_is_not_new_and_only_a_clear_drops_it() {
    let server = Server::start();
    let target = filled(&server, "target", exact(1000), 0..100).await;
    let source = filled(&server, "source", seeded(1), 100..200).await;
    target.merge(stacking(&from_local("source"))).await.unwrap();
    source.delete("").await.unwrap();
    let bases = target.info().await.bases;

    assert_eq!(target.add(words(50..250)).await.unwrap().new_count, 50);
    let again = target.create(exact(1000)).await.unwrap();
    assert!(!again.created);
    assert_eq!(again.filter.unwrap().bases, bases);
    assert_eq!(target.rename("renamed", false, "").await.unwrap().bases, bases);

    let renamed = target.sibling("renamed");
    let cleared = renamed.clear("").await.unwrap();
    assert!(cleared.bases.is_empty() && cleared.estimated_count == 0, "{cleared:?}");
    assert_eq!(renamed.add(words(0..250)).await.unwrap().new_count, 250);
}

#[tokio::test]
async fn bases_travel_in_a_native_file_and_with_a_plain_merge_but_not_in_guavas_file() {
    let server = Server::start();
    let spec = guava(exact(1000), Funnel::Utf8);
    let source = filled(&server, "source", spec, 0..100).await;
    filled(&server, "inner", seeded(1), 100..200).await;
    source.merge(stacking(&from_local("inner"))).await.unwrap();
    let stacked = source.info().await;
    refused(source.export(Guava).await, Reason::Incompatible, &["no bases"]);

    let file = source.export(Native).await.unwrap();
    source.sibling("imported").import(creating(), &file).await.unwrap();
    Remote::new(&server, "merged", spec).await.merge(from_local("source")).await.unwrap();
    Remote::new(&server, "uploaded", spec).await.import(merging(), &file).await.unwrap();
    for name in ["imported", "merged", "uploaded"] {
        let info = source.sibling(name).info().await;
        assert_eq!((&info.bases, &info.digest), (&stacked.bases, &stacked.digest), "{name}");
    }
}

#[tokio::test]
async fn a_native_file_stacks_and_a_later_one_of_its_filter_goes_into_the_same_base() {
    let server = Server::start();
    let target = Remote::new(&server, "target", sized(1000, 1e-9)).await;
    let source = filled(&server, "source", exact(50), 0..100).await;
    let stack = || ImportFilterRequest { stack: true, ..merging() };
    let early = source.export(Native).await.unwrap();
    source.add(words(100..1000)).await.unwrap();
    let late = source.export(Native).await.unwrap();

    refused(target.import(merging(), &early).await, Reason::Incompatible, &["--stack"]);
    for (file, hits) in [(&early, 100), (&late, 1000), (&early, 1000)] {
        let bases = target.import(stack(), file).await.unwrap().bases;
        assert!(bases.len() == 1 && bases[0].source_uid.is_empty(), "{bases:?}");
        assert_eq!(target.hits(words(0..2000)).await, hits);
    }
}
