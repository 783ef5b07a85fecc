//! Memory is reserved before it is allocated, and given back.

use bloomsmith_filter::{Budget, Error, Filter, Format, Origin, Resources, Spec, WhenTooFull};

use crate::support::*;

#[test]
fn a_huge_spec_is_refused_with_the_bytes_needed_and_allowed() {
    let resources = Resources { budget: Budget::new(1 << 30), ..TestClock::default().resources() };
    for (spec, least_bytes) in [
        (ints(10_u64.pow(18), 0.01), 10_u128.pow(18)),
        (ints(u64::MAX, 0.01), u64::MAX.into()),
        (ints(u64::MAX, 1e-15), u64::MAX.into()),
        (ints(u64::MAX, 1e-15).window(WINDOW), u64::MAX.into()),
        (Spec::raw(u64::MAX, 64), 1 << 61),
    ] {
        let error = Filter::new_in(spec, &resources).unwrap_err();
        let Error::OverBudget { needed, .. } = error else { panic!("{error}") };
        assert!(needed >= least_bytes, "{error}");
        let message = error.to_string();
        assert!(message.contains("EiB of memory are needed, but the budget of 1.0 GiB"), "{error}");
        assert_eq!(resources.budget.used(), 0);
    }
}

#[test]
fn with_no_budget_an_impossible_size_is_still_an_error() {
    assert!(matches!(Filter::new(ints(10_u64.pow(18), 0.01)), Err(Error::OutOfMemory { .. })));
    assert!(matches!(Filter::new(ints(u64::MAX, 0.01)), Err(Error::OverBudget { .. })));
}

#[test]
fn filters_share_a_budget_and_give_it_back() {
    let spec = ints(1000, 0.01);
    let each = 1408;
    let resources = limited_to(3 * each + 5);
    let create = || Filter::new_in(spec, &resources);
    let mut filters: Vec<_> = (0..3).map(|_| create().unwrap()).collect();
    assert!(matches!(create(), Err(Error::OverBudget { needed: 1408, free: 5, limit: 4229 })));

    let waiting = Filter::unallocated(spec, &resources).unwrap();
    assert!(matches!(waiting.add(1), Err(Error::OverBudget { .. })));
    filters.pop();
    assert!(waiting.add(1).unwrap());
    drop((filters, waiting));
    assert_eq!(resources.budget.used(), 0);
}

#[test]
fn growth_that_does_not_fit_changes_nothing() {
    // The batch needs two more layers, and only the first of them fits.
    let resources = limited_to(10_000);
    let filter = Filter::new_in(ints(1000, 0.01), &resources).unwrap();
    add(&filter, 0..500);
    let before = export(&filter, Format::Native);
    let refused = filter.add_hashes(&hashes(filter.spec(), 500..5000));
    assert!(matches!(refused, Err(Error::OverBudget { .. })));
    assert_eq!(export(&filter, Format::Native), before);
    assert_eq!(resources.budget.used(), filter.size_bytes());

    add(&filter, 500..2500);
    assert!(has_all(&filter, 0..2500));
    assert_eq!((filter.layers().len(), resources.budget.used()), (2, filter.size_bytes()));
}

#[test]
fn a_filter_that_cannot_grow_refuses_new_keys_and_keeps_its_rate() {
    let spec = ints(10_000, 0.01);
    let filter = Filter::new_in(spec, &limited_to(first_layer_bytes(spec))).unwrap();
    let accepted: Vec<u64> = (0..12_000).filter(|key| filter.add(key).is_ok()).collect();
    assert!((10_000..11_000).contains(&accepted.len()), "{}", accepted.len());
    assert!(!filter.add_all(&accepted).unwrap().contains(&true));
    assert!(Measured::of_one(&filter, 1_000_000).is_at_most(0.01));
}

#[test]
fn a_merge_or_an_import_that_does_not_fit_changes_nothing() {
    let grown = filled(ints(1000, 0.01), 0..5000);
    let file = export(&grown, Format::Native);
    let resources = limited_to(grown.size_bytes() - 1);
    assert!(matches!(import(&file, Origin::Native, &resources), Err(Error::OverBudget { .. })));
    assert_eq!(resources.budget.used(), 0);

    let target = Filter::new_in(*grown.spec(), &resources).unwrap();
    let before = target.layers();
    assert!(matches!(target.merge(&grown), Err(Error::OverBudget { .. })));
    assert!(matches!(merge_file(&target, &file, Origin::Native), Err(Error::OverBudget { .. })));
    assert_eq!((target.layers(), resources.budget.used()), (before, target.size_bytes()));
}

#[test]
fn a_dry_run_gives_its_memory_back() {
    let grown = filled(ints(1000, 0.01), 0..5000);
    let resources = limited_to(1 << 20);
    let target = Filter::new_in(*grown.spec(), &resources).unwrap();
    let prepared = target.prepare_merge(&grown, WhenTooFull::Refuse).unwrap();
    assert_eq!(resources.budget.used(), grown.size_bytes());
    drop(prepared);
    assert_eq!(resources.budget.used(), first_layer_bytes(*grown.spec()));
}

#[test]
fn an_export_keeps_a_dropped_filters_memory_counted() {
    let resources = limited_to(1 << 20);
    let export = Filter::new_in(ints(1000, 0.01), &resources).unwrap().export(Format::Native);
    assert_eq!(resources.budget.used(), 1408);
    drop(export);
    assert_eq!(resources.budget.used(), 0);
}

#[test]
fn a_window_needs_room_for_seven_slots_and_reuses_it() {
    let clock = TestClock::default();
    let spec = ints(1000, 0.01).window(WINDOW);
    let create = |bytes| {
        Filter::new_in(spec, &Resources { budget: Budget::new(bytes), ..clock.resources() })
    };
    let seven_slots = 7 * first_layer_bytes(spec);
    assert!(matches!(create(seven_slots - 1), Err(Error::OverBudget { .. })));
    let filter = create(seven_slots).unwrap();
    for slot in 0..30 {
        clock.set_secs(slot * 20);
        add(&filter, slot * 200..(slot + 1) * 200);
    }
    assert_eq!(filter.size_bytes(), seven_slots);
}

#[test]
fn the_next_growth_is_told_once_a_layer_is_nearly_full() {
    let filter = filled(ints(10_000, 0.01), 0..7000);
    assert_eq!(filter.growth().next_growth_bytes(), 0);
    add(&filter, 7000..9000);
    let foretold = filter.size_bytes() + filter.growth().next_growth_bytes();
    add(&filter, 9000..12_000);
    assert_eq!((filter.layers().len(), filter.size_bytes()), (2, foretold));
    assert_eq!(filter.growth().next_growth_bytes(), 0);
}
