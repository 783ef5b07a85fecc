//! The rules of a union, which are the same wherever its source is.

use std::time::Duration;

use pb::{FilterSpec, Funnel, MergeRequest};

use crate::contract::support::*;

pub const HOUR: Duration = Duration::from_secs(3600);

/// Runs `test` with the source on the target's server and then on a peer. It gets the two servers,
/// and the request that merges from the filter "source".
pub async fn locally_and_from_a_peer(test: impl AsyncFn(&Server, &Server, MergeRequest)) {
    let alone = Server::start();
    test(&alone, &alone, from_local("source")).await;
    let server = Server::start();
    let peer = Server::start();
    test(&server, &peer, from_peer(peer.addr(), "source")).await;
}

pub fn dry(request: &MergeRequest) -> MergeRequest {
    MergeRequest { dry_run: true, ..request.clone() }
}

pub fn forced(request: &MergeRequest) -> MergeRequest {
    MergeRequest { force: true, ..request.clone() }
}

pub fn stacking(request: &MergeRequest) -> MergeRequest {
    MergeRequest { stack: true, ..request.clone() }
}

fn set_bits(info: &pb::FilterInfo) -> u64 {
    info.layers.iter().map(|layer| layer.set_bits).sum()
}

#[tokio::test]
async fn a_union_equals_one_filter_given_all_the_keys() {
    locally_and_from_a_peer(async |server, peer, merge| {
        let spec = sized(10_000, 0.01);
        for spec in
            [spec, FilterSpec { seed: 9, ..spec }, raw(99_999, 11), guava(spec, Funnel::Utf16)]
        {
            let target = filled(server, "target", spec, 0..5000).await;
            let source = filled(peer, "source", spec, 4000..9000).await;
            let whole = filled(server, "whole", spec, 0..9000).await;
            let before = target.info().await;
            let source_before = source.info().await;

            let foreseen = target.merge(dry(&merge)).await.unwrap();
            assert_eq!(target.info().await, before);
            let report = target.merge(merge.clone()).await.unwrap();
            let after = target.info().await;
            assert_eq!(report, foreseen);
            assert_eq!(after.digest, whole.info().await.digest);
            assert_eq!(report.added_bits, set_bits(&after) - set_bits(&before));
            assert_eq!(report.estimated_count, after.estimated_count);
            assert!((report.estimated_fp_rate / after.estimated_fp_rate - 1.0).abs() < 1e-9);
            assert!(report.estimated_count.abs_diff(9000) < 200 && !report.over_capacity);
            assert_eq!((&after.uid, source.info().await), (&before.uid, source_before));

            assert_eq!(target.merge(merge.clone()).await.unwrap().added_bits, 0);
            for filter in [target, source, whole] {
                filter.delete("").await.unwrap();
            }
        }
    })
    .await;
}

#[tokio::test]
async fn each_incompatibility_is_named_and_cannot_be_forced() {
    let plain = sized(1000, 0.01);
    let java = guava(raw(4096, 4), Funnel::Utf8);
    let cases: &[(FilterSpec, FilterSpec, &[&str])] = &[
        (raw(4096, 4), raw(8192, 4), &["bits", "4096", "8192"]),
        (plain, sized(2000, 0.01), &["bits"]),
        (raw(4096, 4), raw(4096, 5), &["hash count", "4", "5"]),
        (raw(4096, 4), java, &["scheme", "native", "guava"]),
        (
            java,
            FilterSpec { scheme: pb::Scheme::GuavaMitz32.into(), ..java },
            &["scheme", "guava-mitz32"],
        ),
        (java, guava(java, Funnel::Utf16), &["funnel", "utf8", "utf16"]),
        (plain, FilterSpec { seed: 77, ..plain }, &["seed", "0", "77"]),
        (of_ints(plain), plain, &["key type", "int64", "bytes"]),
        (plain, windowed(plain, HOUR), &["window", "none", "3600s"]),
        (windowed(plain, HOUR), windowed(plain, HOUR * 2), &["window", "3600s", "7200s"]),
    ];
    locally_and_from_a_peer(async |server, peer, merge| {
        for &(ours, theirs, phrases) in cases {
            let target = Remote::new(server, "target", ours).await;
            let source = filled(peer, "source", theirs, 0..100).await;
            let before = target.info().await;
            let file = source.export(Native).await.unwrap();
            for request in [merge.clone(), dry(&merge), forced(&merge)] {
                refused(target.merge(request).await, Reason::Incompatible, phrases);
            }
            refused(target.import(merging(), &file).await, Reason::Incompatible, phrases);
            assert_eq!(target.info().await, before);
            target.delete("").await.unwrap();
            source.delete("").await.unwrap();
        }
    })
    .await;
}

#[tokio::test]
async fn a_union_that_would_ruin_the_rate_needs_force_or_a_degrading_target() {
    locally_and_from_a_peer(async |server, peer, merge| {
        let target = filled(server, "target", sized(1000, 0.01), 0..1000).await;
        filled(peer, "source", sized(1000, 0.01), 1000..2000).await;
        let before = target.info().await;
        let forced = forced(&merge);

        let foreseen = target.merge(dry(&forced)).await.unwrap();
        let rate = foreseen.estimated_fp_rate;
        assert!(foreseen.over_capacity && rate > 0.02, "{foreseen:?}");
        let phrases = [&*format!("{:.2}%", rate * 100.0), "0.01", "force"];
        refused(target.merge(dry(&merge)).await, Reason::MergeTooFull, &phrases);
        refused(target.merge(merge.clone()).await, Reason::MergeTooFull, &phrases);
        assert_eq!(target.info().await, before);

        assert_eq!(target.merge(forced).await.unwrap(), foreseen);
        assert_eq!(target.hits(words(0..2000)).await, 2000);
        let measured = target.hits(words(2000..22_000)).await as f64 / 20_000.0;
        assert!((measured / rate - 1.0).abs() < 0.1, "measured {measured}, reported {rate}");
        assert!(target.info().await.over_capacity);
        until_true("a warning", async || server.log().contains("over capacity")).await;

        // A merge that adds no bit succeeds, however full the target is.
        for again in [merge.clone(), from_local("target"), from_peer(server.addr(), "target")] {
            assert_eq!(target.merge(again).await.unwrap().added_bits, 0);
        }
        let lenient = filled(server, "lenient", degrading(sized(1000, 0.01)), 0..1000).await;
        assert_eq!(lenient.merge(merge).await.unwrap(), foreseen);
    })
    .await;
}

#[tokio::test]
async fn filters_merge_however_far_each_has_grown() {
    locally_and_from_a_peer(async |server, peer, merge| {
        let grown = filled(peer, "source", exact(100), 0..5000).await.info().await;
        assert!(grown.layers.len() > 3);
        let target = filled(server, "target", exact(100), 0..50).await;
        let before = target.info().await;
        target.merge(dry(&merge)).await.unwrap();
        assert_eq!(target.info().await, before);

        target.merge(merge.clone()).await.unwrap();
        assert_eq!(target.info().await.digest, grown.digest);
        assert_eq!(target.add(words(0..20_000)).await.unwrap().new_count, 15_000);
        assert_eq!(target.merge(merge).await.unwrap().added_bits, 0);
        assert_eq!(target.hits(words(0..21_000)).await, 20_000);
    })
    .await;
}

#[tokio::test]
async fn windowed_filters_merge() {
    locally_and_from_a_peer(async |server, peer, merge| {
        let spec = windowed(exact(10_000), HOUR);
        filled(peer, "source", spec, 100..200).await;
        for (name, own) in [("unwritten", 0), ("written", 100)] {
            let target = filled(server, name, spec, 0..own).await;
            target.merge(merge.clone()).await.unwrap();
            assert_eq!(target.hits(words(0..300)).await, own + 100);
            assert_eq!(target.add(words(100..200)).await.unwrap().new_count, 0);
        }
    })
    .await;
}

#[tokio::test]
async fn sizes_that_were_asked_for_in_different_ways_merge() {
    let server = Server::start();
    let layer = filled(&server, "source", exact(1000), 0..100).await.info().await.layers[0];
    let target = Remote::new(&server, "target", raw(layer.bits, layer.hashes)).await;
    target.merge(from_local("source")).await.unwrap();
    assert_eq!(target.hits(words(0..200)).await, 100);
}

#[tokio::test]
async fn no_add_is_lost_while_filters_merge_into_each_other() {
    locally_and_from_a_peer(async |server, peer, merge| {
        let target = Remote::new(server, "target", exact(40_000)).await;
        let source = Remote::new(peer, "source", exact(40_000)).await;
        let back = if merge.peer.is_some() {
            from_peer(server.addr(), "target")
        } else {
            from_local("target")
        };
        for start in (0..10_000).step_by(1000) {
            let middle = start + 500;
            let end = start + 1000;
            source.add(words(start..middle)).await.unwrap();
            let all = async {
                tokio::try_join!(
                    target.merge(merge.clone()),
                    target.add(words(middle..end)),
                    source.merge(back.clone())
                )
            };
            in_time(all).await.unwrap();
            assert_eq!(target.hits(words(start..end)).await, 1000);
        }
    })
    .await;
}
