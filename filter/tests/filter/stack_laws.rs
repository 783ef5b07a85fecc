//! The laws of union for stacks of unlike filters, with uids and without.

use std::ops::Range;

use bloomsmith_filter::{Filter, Funnel, MergeRules, Spec};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

/// All with integer keys. With the seed 99 they hash in seven ways.
fn specs() -> Vec<Spec> {
    vec![
        ints(1000, 0.01),
        steep(ints(1000, 0.01)),
        ints(1000, 0.01).degrade(),
        ints(50, 1e-4),
        with_seed(ints(300, 0.01), 1),
        with_seed(ints(3000, 1e-7), u64::MAX),
        Spec::raw(20_000, 3).int64(),
        ints(2000, 0.01).guava(Funnel::Long),
        mitz32(ints(2000, 0.01), Funnel::Int),
        ints(500, 0.01).window(WINDOW),
        with_seed(ints(2000, 1e-3), 1).window(WINDOW / 2),
    ]
}

/// Those that take any other.
fn target_spec() -> impl Strategy<Value = Spec> {
    select(specs()).prop_filter("has a window", |spec| spec.window.is_none())
}

/// Specs with a number of keys each, and an order with repeats that has every one.
fn parts_and_order() -> impl Strategy<Value = (Vec<(Spec, u64)>, Vec<usize>)> {
    prop::collection::vec((select(specs()), 20..1500_u64), 1..6).prop_flat_map(|parts| {
        let twice: Vec<_> = (0..parts.len()).chain(0..parts.len()).collect();
        (Just(parts), Just(twice).prop_shuffle())
    })
}

fn rules(has_uids: bool, target: usize, source: usize) -> MergeRules {
    if has_uids { between(target, source) } else { STACK }
}

/// Filter `at` starts `at * stride` keys in.
fn fill(clock: &TestClock, parts: &[(Spec, u64)], stride: u64) -> Vec<Filter> {
    let filter = |(at, &(spec, keys))| clock.filled(spec, at * stride..at * stride + keys);
    (0..).zip(parts).map(filter).collect()
}

fn answers(filter: &Filter) -> Vec<bool> {
    filter.contains_all(0..12_000).unwrap()
}

/// Merges each of `filters` into each other one, and gives the bits that this added.
fn merge_all_pairs(filters: &[Filter], has_uids: bool) -> u64 {
    let pairs = (0..filters.len()).flat_map(|to| (0..filters.len()).map(move |from| (to, from)));
    let merge = |(to, from): (usize, usize)| {
        force_by(&filters[to], &filters[from], rules(has_uids, to, from))
    };
    pairs.map(|pair| merge(pair).unwrap().added_bits).sum()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_stack_has_all_that_its_parts_have_and_a_repeat_adds_nothing(
        spec in target_spec(),
        own_keys in 0..1500_u64,
        (parts, order) in parts_and_order(),
        stride in 0..1500_u64,
        has_uids: bool,
    ) {
        let clock = TestClock::default();
        let sources = fill(&clock, &parts, stride);
        let target = clock.filled(spec, 10_000..10_000 + own_keys);
        let mut least = answers(&target);
        // An OR may use up the rate that the target was asked for.
        let mut most = rate_of(&target).max(spec.fp_rate().unwrap_or(0.0));
        for (step, &at) in order.iter().enumerate() {
            let before = target.digest();
            let report = force_by(&target, &sources[at], rules(has_uids, 99, at)).unwrap();
            prop_assert_eq!(report.bases, target.base_count());
            prop_assert!((report.load.estimated_fp_rate - rate_of(&target)).abs() < 1e-12);
            if order[..step].contains(&at) {
                prop_assert_eq!((report.added_bits, target.digest()), (0, before));
            } else {
                most += rate_of(&sources[at]);
                least.iter_mut().zip(answers(&sources[at])).for_each(|(any, one)| *any |= one);
            }
        }
        prop_assert!(answers(&target).into_iter().zip(least).all(|(is, must)| is || !must));
        prop_assert!(rate_of(&target) <= most + 1e-12 && target.base_count() <= parts.len());
    }

    #[test]
    fn neither_order_nor_grouping_matters_where_no_or_is_possible(
        (parts, order) in parts_and_order(),
        group in 0..10_usize,
        has_uids: bool,
    ) {
        let clock = TestClock::default();
        let sources = fill(&clock, &parts, 1500);
        let stack_of = |uid, order: &[usize]| {
            let target = clock.filter(with_seed(ints(100, 0.01), 99));
            for &at in order {
                force_by(&target, &sources[at], rules(has_uids, uid, at)).unwrap();
            }
            target
        };
        let in_order = stack_of(97, &(0..parts.len()).collect::<Vec<_>>());
        let (first, rest) = order.split_at(group % order.len());
        let grouped = stack_of(98, first);
        force_by(&grouped, &stack_of(99, rest), rules(has_uids, 98, 99)).unwrap();
        prop_assert_eq!(grouped.digest(), in_order.digest());
        prop_assert_eq!(grouped.size_bytes(), in_order.size_bytes());

        let each: Vec<_> = sources.iter().map(answers).collect();
        let any: Vec<_> = (0..each[0].len()).map(|key| each.iter().any(|it| it[key])).collect();
        prop_assert!(answers(&grouped) == any);
    }

    #[test]
    fn cycles_of_merges_between_filters_that_take_keys_stay_bounded_and_settle(
        specs in prop::collection::vec(target_spec(), 2..5),
        (is_alike, has_window, has_uids, seed) in any::<(bool, bool, bool, u64)>(),
    ) {
        let clock = TestClock::default();
        let count = specs.len();
        let spec_of = |at: usize| match specs[if is_alike { 0 } else { at }] {
            spec if !has_window => spec,
            spec => with_seed(ints(300, 0.01), spec.seed()).window(WINDOW),
        };
        let filters: Vec<_> = (0..count).map(|at| clock.filter(spec_of(at))).collect();
        let keys = |steps: Range<u64>| steps.start * 20..steps.end * 20;
        let mut rng = fastrand::Rng::with_seed(seed);
        for step in 0..200 {
            clock.set_secs(step * 2);
            let (to, from) = (rng.usize(..count), rng.usize(..count));
            filters[from].add_all(keys(step..step + 1)).unwrap();
            filters[to].expire();
            let report = force_by(&filters[to], &filters[from], rules(has_uids, to, from)).unwrap();
            // Without uids, a chain that has absorbed another can take over that one's base.
            let most = if has_uids { count - 1 } else { 2 * count };
            prop_assert!(report.bases <= most, "{} bases at step {step}", report.bases);
        }
        prop_assert!((0..2 * count).any(|_| merge_all_pairs(&filters, has_uids) == 0));
        let live = keys(if has_window { 150 } else { 0 }..200);
        prop_assert!(filters.iter().all(|filter| holds(filter, live.clone())));
    }
}

#[test]
fn the_measured_rate_is_the_reported_one() {
    let clock = TestClock::default();
    let target = clock.filled(ints(2000, 0.01), 100_000..102_000);
    let parts: Vec<_> = specs().into_iter().map(|spec| (spec, 1200)).collect();
    for source in fill(&clock, &parts, 1200) {
        let reported = force_by(&target, &source, STACK).unwrap().load.estimated_fp_rate;
        let measured = Measured::of_stack(&target, 200_000);
        assert!(measured.agrees_with(reported), "{:?}: {measured:?}, {reported}", source.spec());
        // That which adds report, from the counts of set bits alone.
        assert!((target.modelled_rate() / reported - 1.0).abs() < 0.1);
    }
    assert_eq!(target.rate_if_over_capacity(), Some(target.modelled_rate()));
}
