//! What merges, what is refused, and what a merge reports.

use bloomsmith_filter::{Error, Filter, Format, Funnel, Origin, Spec, WhenTooFull};

use crate::support::*;

/// Checks that neither the source nor its file can be merged, even by force.
fn assert_incompatible(target: &Filter, source: &Filter, named: &str) {
    let before = export(target, Format::Native);
    let from_file = merge_file(target, &export(source, Format::Native), Origin::Native);
    for result in [target.merge(source), from_file] {
        let Err(Error::Incompatible { what, ours, theirs, .. }) = result else {
            panic!("{named}: {result:?}");
        };
        assert_eq!(what, named);
        assert_ne!(ours, theirs);
    }
    assert_eq!(export(target, Format::Native), before);
}

#[test]
fn each_incompatibility_is_named_and_leaves_the_target_unchanged() {
    let raw = Spec::raw(4096, 4);
    let sized = Spec::capacity(1000, 0.01);
    let guava = raw.guava(Funnel::Bytes);
    for (one, other, named) in [
        (raw, Spec::raw(8192, 4), "bits"),
        (sized, Spec::capacity(2000, 0.01), "bits"),
        (guava, Spec::raw(4160, 4).guava(Funnel::Bytes), "bits"),
        (sized.window(WINDOW), Spec::capacity(2000, 0.01).window(WINDOW), "bits"),
        (raw, Spec::raw(4096, 5), "hash count"),
        (raw, guava, "scheme"),
        (guava, mitz32(raw, Funnel::Bytes), "scheme"),
        (guava, raw.guava(Funnel::Utf16), "funnel"),
        (raw, with_seed(raw, 1), "seed"),
        (raw, raw.int64(), "key type"),
        (sized, sized.window(WINDOW), "window"),
        (sized.window(WINDOW), sized.window(WINDOW * 2), "window"),
    ] {
        let clock = TestClock::default();
        let one = clock.filter(one);
        let other = clock.filter(other);
        assert_incompatible(&one, &other, named);
        one.add_hashes(&hashes(&raw, 0..10)).unwrap();
        other.add_hashes(&hashes(&raw, 10..20)).unwrap();
        assert_incompatible(&one, &other, named);
        assert_incompatible(&other, &one, named);
    }
}

#[test]
fn how_a_size_was_asked_for_matters_only_once_the_source_has_grown() {
    for (alike, named) in
        [(Spec::raw(11_264, 6).int64(), "layers"), (ints(1020, 0.01), "bits once grown")]
    {
        let target = filled(alike, 0..300);
        let source = filled(ints(1000, 0.01), 300..600);
        target.merge(&source).unwrap();
        source.merge(&target).unwrap();
        assert_eq!(target.digest(), filled(ints(1000, 0.01), 0..600).digest());
        add(&source, 600..5000);
        assert_incompatible(&target, &source, named);
    }
}

#[test]
fn two_full_filters_are_refused_unless_forced_or_the_target_degrades() {
    let spec = ints(1000, 0.01);
    let target = filled(spec, 0..1000);
    let source = filled(spec, 1000..2000);
    let before = target.digest();
    let error = target.merge(&source).unwrap_err();
    let Error::MergeTooFull { rate, asked: 0.01, .. } = error else { panic!("{error}") };
    println!("two full filters: {error}");
    assert!(error.to_string().contains(&format!("{:.2}%", rate * 100.0)));
    assert_eq!(target.digest(), before);

    let degrading = filled(spec.degrade(), 0..1000);
    for report in [force_merge(&target, &source), degrading.merge(&source).unwrap()] {
        assert_eq!(report.load.estimated_fp_rate, rate);
        assert!(report.load.over_capacity);
    }
    assert!(Measured::of_one(&target, 200_000).agrees_with(rate));
    assert!(target.rate_if_over_capacity().is_some());
    assert!(has_all(&target, 0..2000) && has_all(&degrading, 0..2000));
}

#[test]
fn the_line_is_drawn_at_twice_the_rate() {
    let spec = ints(10_000, 0.01);
    let mut outcomes = Vec::new();
    for total in (10_000..14_000).step_by(100) {
        let target = filled(spec, 0..7000);
        let source = filled(spec, 7000..total);
        let union = filled(spec.degrade(), 0..total).load().estimated_fp_rate;
        outcomes.push(target.merge(&source).is_ok());
        assert_eq!(outcomes.last(), Some(&(union <= 0.02)), "{total} keys, rate {union}");
    }
    println!("merges fit below {} keys", 10_000 + 100 * outcomes.partition_point(|&fits| fits));
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn a_merge_that_adds_no_bit_always_succeeds() {
    let spec = ints(1000, 0.01);
    let ruined = filled(spec, 0..1000);
    let part = filled(spec, 1000..2000);
    force_merge(&ruined, &part);
    for source in [&ruined, &part, &filled(spec, 0..0)] {
        let report = ruined.merge(source).unwrap();
        assert!(report.added_bits == 0 && report.load.over_capacity);
    }
}

#[test]
fn a_dry_run_reports_what_the_merge_then_does() {
    let set = |filter: &Filter| filter.layers().iter().map(|layer| layer.set_bits).sum::<u64>();
    for spec in [ints(1000, 0.01), ints(500_000, 1e-4), ints(9000, 0.01).guava(Funnel::Long)] {
        let target = filled(spec, 0..100);
        let source = filled(spec, 50..8000);
        let before = (target.layers(), set(&target));
        let dry = target.prepare_merge(&source, WhenTooFull::Refuse).unwrap().report();
        assert_eq!(target.layers(), before.0);

        assert_eq!(target.merge(&source).unwrap(), dry);
        assert_eq!((dry.load, dry.added_bits), (target.load(), set(&target) - before.1));
        assert_eq!(set(&target), set_bits(&target).len() as u64);
    }
}

#[test]
fn filters_of_one_spec_merge_however_far_each_has_grown() {
    let spec = ints(1000, 0.01);
    let grown = filled(spec, 0..50_000);
    for target in [filled(spec, 0..500), filled(spec, 0..5000), filled(spec.degrade(), 0..0)] {
        target.merge(&grown).unwrap();
        assert!(has_all(&target, 0..50_000));
        assert_eq!(target.size_bytes(), grown.size_bytes());
    }
}

#[test]
fn grown_filters_with_different_keys_in_a_full_layer_are_refused() {
    let spec = ints(1000, 0.01);
    let target = filled(spec, 0..5000);
    let source = filled(spec, 2500..5000);
    assert!(matches!(target.merge(&source), Err(Error::MergeTooFull { .. })));
}

#[test]
fn fullness_survives_a_merge() {
    let spec = ints(10_000, 0.01);
    let target = filled(spec, 0..5000);
    target.merge(&filled(spec, 5000..10_000)).unwrap();
    assert_eq!(target.layers().len(), 1);
    add(&target, 10_000..14_000);
    assert_eq!(target.layers().len(), 2);
    assert!(Measured::of_one(&target, 1_000_000).is_at_most(0.01));
}
