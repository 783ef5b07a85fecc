//! What a merge that may stack does, and how a filter with bases answers.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use bloomsmith_filter::{
    BaseOrigin, Error, Filter, Format, Funnel, IfStacked, MergeRules, Origin, Spec, WhenTooFull,
};

use crate::support::*;

fn advice(refusal: &Error) -> Option<IfStacked> {
    match refusal {
        Error::Incompatible { if_stacked, .. } | Error::MergeTooFull { if_stacked, .. } => {
            *if_stacked
        }
        other => panic!("{other}"),
    }
}

#[test]
fn an_or_is_used_exactly_while_it_keeps_the_rate() {
    let spec = ints(10_000, 0.01);
    let mut outcomes = Vec::new();
    for total in (9000..12_000).step_by(100) {
        let target = filled(spec, 0..5000);
        let union = filled(spec.degrade(), 0..total);
        let report = target.stack(&filled(spec, 5000..total)).unwrap();
        assert_eq!(report.bases == 0, rate_of(&union) <= 0.01, "{total} keys");
        assert_eq!(report.bases == 0, target.digest() == union.digest());
        outcomes.push(report.bases);
    }
    assert!(outcomes.contains(&0) && outcomes.contains(&1));
}

#[test]
fn an_or_is_used_if_it_is_no_worse_than_a_base() {
    // Neither has a rate to keep, and the source has most of the target's keys.
    let spec = Spec::raw(10_000, 5).int64();
    for (keys, bases) in [(10..1000, 0), (1000..2000, 1)] {
        assert_eq!(filled(spec, 0..900).stack(&filled(spec, keys)).unwrap().bases, bases);
    }
}

#[test]
fn a_refusal_names_the_rate_that_stacking_then_gives() {
    let spec = ints(1000, 0.01);
    for (theirs, keys) in [
        (spec, 1000),
        (spec, 20_000),
        (ints(5000, 1e-3), 5000),
        (with_seed(spec, 1), 900),
        (spec.window(WINDOW), 1000),
        (spec.guava(Funnel::Long), 900),
        (ints(100, 0.1), 1000),
    ] {
        let clock = TestClock::default();
        let target = clock.filled(spec, 0..900);
        let source = clock.filled(theirs, 1000..1000 + keys);
        let before = export(&target, Format::Native);
        let refusal = target.merge(&source).unwrap_err();
        let IfStacked { rate, is_too_full } = advice(&refusal).unwrap();
        let message = refusal.to_string();
        assert!(message.contains("--stack") && message.contains(&format!("{:.2}%", rate * 100.0)));
        assert_eq!(message.contains("--stack and --force"), is_too_full, "{message}");
        assert_eq!(is_too_full, theirs.fp_rate() == Some(0.1), "{message}");
        assert_eq!(export(&target, Format::Native), before);

        let dry =
            target.prepare_merge_by(&source, STACK, WhenTooFull::Refuse).map(|it| it.report());
        assert_eq!(dry.is_err(), is_too_full);
        assert_eq!(export(&target, Format::Native), before);
        let report = force_by(&target, &source, STACK).unwrap();
        assert!(dry.ok().is_none_or(|dry| dry == report));
        assert!((rate_of(&target) / rate - 1.0).abs() < 1e-9, "{theirs:?}");
    }
}

#[test]
fn a_refusal_does_not_name_stacking_where_that_cannot_help() {
    let target = filled(ints(1000, 0.01), 0..1000);
    let text = Filter::new(Spec::capacity(1000, 0.01)).unwrap();
    let too_full = filled(ints(1000, 0.1), 1000..2000);
    for refusal in [target.merge(&text), target.stack(&text), target.stack(&too_full)] {
        let refusal = refusal.unwrap_err();
        assert!(
            advice(&refusal).is_none() && !refusal.to_string().contains("--stack"),
            "{refusal}"
        );
    }
}

#[test]
fn two_full_filters_stack_at_the_sum_of_their_rates_and_a_third_is_refused() {
    let [target, second, third] =
        [0, 1, 2].map(|at| filled(ints(100_000, 0.01), at * 100_000..(at + 1) * 100_000));
    let sum = rate_of(&target) + rate_of(&second);
    let report = target.stack(&second).unwrap();
    println!("two full filters, stacked: {report:?}");
    assert!(
        (sum * 0.99..=sum).contains(&report.load.estimated_fp_rate) && report.load.over_capacity
    );
    assert!(report.load.estimated_count.abs_diff(200_000) < 2000);
    assert!(matches!(target.stack(&third), Err(Error::MergeTooFull { .. })));
    assert_eq!(target.base_count(), 1);
}

#[test]
fn stacking_again_adds_only_what_is_new() {
    for rules in [STACK, between(1, 2)] {
        let target = Filter::new(ints(1000, 0.01)).unwrap();
        let source = Filter::new(ints(100, 1e-4)).unwrap();
        let mut had = 0;
        for step in 0..10 {
            add(&source, step * 300..(step + 1) * 300);
            let has: u64 = source.layers().iter().map(|layer| layer.set_bits).sum();
            let report = force_by(&target, &source, rules).unwrap();
            assert_eq!((report.added_bits, report.bases), (has - had, 1));
            assert_eq!(target.bases()[0].layers, source.layers());
            had = has;
        }
        let origin = target.bases()[0].base.origin();
        assert_eq!(origin == BaseOrigin::Filter(2), rules.source_uid.is_some());
    }
}

#[test]
fn a_source_with_a_new_uid_goes_into_the_base_that_has_most_of_its_bits() {
    for (stacked, later, bases) in [(3000, 4000, 1), (1000, 9000, 2), (3, 4, 2)] {
        let target = Filter::new(ints(1000, 0.01)).unwrap();
        let spec = ints(10_000, 1e-3);
        force_by(&target, &filled(spec, 0..stacked), between(1, 2)).unwrap();
        for keys in [later, later + 1] {
            let report = force_by(&target, &filled(spec, 0..keys), between(1, 3)).unwrap();
            assert!(report.bases == bases && holds(&target, 0..keys), "{report:?}");
        }
    }
}

#[test]
fn a_plain_merge_brings_bases_along_and_renews_one_that_is_there() {
    let spec = ints(1000, 0.01);
    let [target, middle] = [0..100, 100..200].map(|keys| filled(spec, keys));
    let far = filled(with_seed(spec, 1), 200..300);
    middle.stack(&far).unwrap();
    assert_eq!(target.merge(&middle).unwrap().bases, 1);
    add(&far, 300..400);
    assert_eq!(target.merge(&far).unwrap().bases, 1);
    assert!(holds(&target, 0..400));
}

#[test]
fn copies_that_are_given_one_plan_stay_alike() {
    let spec = ints(1000, 0.01);
    // The second has yet to get the keys that rule an OR out.
    let [writer, behind] = [0..1000, 0..0].map(|keys| filled(spec, keys));
    let mut plan = Vec::new();
    writer.plan_merge(&filled(spec, 1000..1900), STACK).unwrap().write_to(&mut plan).unwrap();
    let mut plan = reader(&plan, Origin::Native).unwrap();
    for copy in [&writer, &behind] {
        copy.prepare_planned_merge(&mut plan, WhenTooFull::Refuse).unwrap().apply().unwrap();
    }
    assert_eq!((behind.base_count(), behind.bases()), (1, writer.bases()));
}

#[test]
fn a_key_that_a_base_has_is_not_new_and_is_written_all_the_same() {
    for seed in [0, 1] {
        let target = Filter::new(ints(1000, 1e-9)).unwrap();
        target.stack(&filled(with_seed(ints(5000, 1e-9), seed), 0..3000)).unwrap();
        assert_eq!((target.add(0).unwrap(), target.add(9000).unwrap()), (false, true));
        let expected: Vec<_> = (0..6000).map(|key| key >= 3000).collect();
        assert_eq!(target.add_all(0..6000).unwrap(), expected);
        assert!(target.load().estimated_count.abs_diff(9000) < 200);
    }
}

#[test]
fn hashes_alone_never_give_a_false_no_or_a_false_new() {
    let spec = ints(1000, 1e-9);
    let keys = hashes(&spec, 9..11);
    let target = Filter::new(spec).unwrap();
    target.stack(&filled(ints(100, 1e-9), 0..10)).unwrap();
    assert_eq!(target.contains_hashes(&keys), [true, false]);
    assert_eq!(target.add_hashes(&keys).unwrap().new, [false, true]);

    target.stack(&filled(with_seed(spec, 1), 20..30)).unwrap();
    let keys = hashes(&spec, 29..31);
    assert_eq!(target.contains_hashes(&keys), [true, true]);
    assert!(matches!(target.add_hashes(&keys), Err(Error::NeedsKeys)));
    assert!(!target.contains(30).unwrap());
}

#[test]
fn a_batch_is_hashed_once_for_each_hasher() {
    let target = Filter::new(ints(1000, 0.01)).unwrap();
    for (at, seed) in (0..).zip([1, 0, 2, 1, 0, 2]) {
        target.stack(&filled(with_seed(ints(100, 1e-6), seed), at * 50..(at + 1) * 50)).unwrap();
    }
    let mut asked = Vec::new();
    let answers = target.contains_by(|hasher| {
        asked.push(hasher);
        let mut hashes = Vec::new();
        hasher.hash_into(0..301, &mut hashes).map(|()| hashes)
    });
    assert_eq!(answers.unwrap().iter().position(|maybe| !maybe), Some(300));
    assert_eq!((target.base_count(), asked.len(), asked), (6, 3, target.hashers()));
}

#[test]
fn a_key_that_a_bases_funnel_cannot_take_is_absent_from_it() {
    let spec = Spec::capacity(100, 1e-9);
    for funnel in [Funnel::Utf8, Funnel::Utf16] {
        let source = Filter::new(spec.guava(funnel)).unwrap();
        source.add("größe").unwrap();
        let target = Filter::new(spec).unwrap();
        target.stack(&source).unwrap();
        let keys = ["größe".as_bytes(), b"gr\xf6\xdfe"];
        assert_eq!(target.contains_all(keys).unwrap(), [true, false]);
        assert_eq!(target.add_all(keys).unwrap(), [false, true]);
    }
    let target = Filter::new(spec.int64()).unwrap();
    target.stack(&filled(spec.guava(Funnel::Int), 0..10)).unwrap();
    let keys = [5, (1_i64 << 32) + 5];
    assert_eq!(target.contains_all(keys).unwrap(), [true, false]);
    assert_eq!(target.add_all(keys).unwrap(), [false, true]);
}

#[test]
fn guavas_file_becomes_a_base_on_request() {
    let guava = filled(ints(1000, 0.01).guava(Funnel::Long), 0..1000);
    let file = export(&guava, Format::Guava);
    let mut file = reader(&file, Origin::Guava(Funnel::Long)).unwrap();
    file.stack_under(None, None).unwrap();
    let filter = file.to_filter(&limited_to(1 << 20)).unwrap();
    assert_eq!(filter.spec(), &ints(950, 1.0 / 128.0));
    assert_eq!(filter.contains_all(0..20_000).unwrap(), guava.contains_all(0..20_000).unwrap());
    filter.add_all(1000..20_000).unwrap();
    assert!(rate_of(&filter) < 0.02);

    let native = export(&filter, Format::Native);
    let refusal = reader(&native, Origin::Native).unwrap().stack_under(None, None);
    assert!(matches!(refusal, Err(Error::CannotStack(_))));
    guava.stack(&filter).unwrap();
    assert!(matches!(guava.export(Format::Guava), Err(Error::NotGuava)));
}

#[test]
fn stacks_beside_adds_and_queries_lose_no_key() {
    const STEPS: u64 = 60;
    let keys = |part: u64, steps: std::ops::Range<u64>| {
        (part << 20) + steps.start * 100..(part << 20) + steps.end * 100
    };
    let specs = [ints(100, 1e-6), ints(100, 1e-6), with_seed(ints(300, 1e-6), 1)];
    let filters = specs.map(|spec| Filter::new(spec).unwrap());
    let done = [0; 3].map(AtomicU64::new);
    thread::scope(|scope| {
        for (at, filter) in filters.iter().enumerate() {
            let (target, done) = (&filters[0], &done);
            scope.spawn(move || {
                for step in 0..STEPS {
                    filter.add_all(keys(at as u64, step..step + 1)).unwrap();
                    force_by(target, filter, between(0, at)).unwrap();
                    done[at].store(step + 1, SeqCst);
                    force_by(filter, target, between(at, 0)).unwrap();
                    target.expire();
                    for (part, steps) in (0..).zip(done) {
                        assert!(holds(target, keys(part, 0..steps.load(SeqCst))));
                    }
                }
            });
        }
    });
    assert!(filters.iter().all(|filter| filter.base_count() <= 2));
    assert!((0..3).all(|part| holds(&filters[0], keys(part, 0..STEPS))));
}

#[test]
fn only_a_merge_that_can_be_more_than_an_or_needs_a_plan() {
    let target = filled(ints(1000, 0.01), 0..10);
    let [same, other] =
        [1000, 2000].map(|it| filled(ints(it, 0.01), 10..20).export(Format::Native).unwrap());
    let plain = MergeRules::default();
    assert!(!target.needs_plan(same.header(), plain));
    assert!(target.needs_plan(same.header(), STACK) && target.needs_plan(other.header(), plain));
}
