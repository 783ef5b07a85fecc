//! How many bases a filter takes, and the memory that they count for.

use bloomsmith_filter::{Error, Filter, Format, MAX_BASES, MAX_HASHERS, Origin, WhenTooFull};

use crate::support::*;

/// Stacks filters of `keys` keys each until one is refused, which must change nothing.
fn stack_until_refused(keys: u64, seed_of: fn(u64) -> u64) -> (Filter, Error) {
    let target = Filter::new(ints(1000, 0.01)).unwrap();
    let source =
        |at: u64| filled(with_seed(ints(10, 1e-9), seed_of(at)), at * 1000..at * 1000 + keys);
    for at in 0..1000 {
        let before = (target.base_count(), target.size_bytes());
        if let Err(refusal) = force_by(&target, &source(at), STACK) {
            assert_eq!((target.base_count(), target.size_bytes()), before);
            let copy = imported(&export(&target, Format::Native), Origin::Native);
            assert!((0..at).all(|at| holds(&copy, at * 1000..at * 1000 + keys)));
            return (target, refusal);
        }
    }
    panic!("none was refused");
}

#[test]
fn a_filter_takes_512_bases_and_then_still_renews_them() {
    let (target, refusal) = stack_until_refused(3, |_| 0);
    assert!(matches!(&refusal, Error::CannotStack(why) if why.contains("513 bases")), "{refusal}");
    let report = target.stack(&filled(ints(10, 1e-9), 0..6)).unwrap();
    assert!(report.added_bits > 0 && report.bases == MAX_BASES);

    let plain = target.merge(&filled(ints(20, 1e-9), 10..20));
    assert!(matches!(plain, Err(Error::Incompatible { if_stacked: None, .. })), "{plain:?}");
}

#[test]
fn a_filter_hashes_a_key_in_at_most_8_ways() {
    let (target, refusal) = stack_until_refused(3, |at| at + 1);
    assert!(matches!(&refusal, Error::CannotStack(why) if why.contains("9 ways")), "{refusal}");
    assert_eq!(target.hashers().len(), MAX_HASHERS);
    assert_eq!(target.stack(&filled(with_seed(ints(20, 1e-9), 1), 10..20)).unwrap().bases, 8);
}

#[test]
fn bases_have_at_most_1024_layers_beside_those_of_the_own_chain() {
    let (target, refusal) = stack_until_refused(150, |_| 0);
    assert!(matches!(refusal, Error::TooManyLayers(1025..)), "{refusal}");
    assert!(target.base_count() < MAX_BASES);

    // Its backup can still be restored once it has grown.
    add(&target, 10_000_000..10_500_000);
    let base_layers: usize = target.bases().iter().map(|base| base.layers.len()).sum();
    assert!(base_layers + target.layers().len() > 1024);
    let copy = imported(&export(&target, Format::Native), Origin::Native);
    assert_eq!(copy.digest(), target.digest());
}

#[test]
fn bases_count_against_the_budget_and_give_it_back() {
    let source = filled(ints(100, 0.001), 0..1000);
    let spec = ints(1000, 0.01);
    let needed = first_layer_bytes(spec) + source.size_bytes();

    let scarce = limited_to(needed - 1);
    let target = Filter::new_in(spec, &scarce).unwrap();
    assert!(matches!(target.stack(&source), Err(Error::OverBudget { .. })));
    assert_eq!((target.base_count(), scarce.budget.used()), (0, first_layer_bytes(spec)));

    let enough = limited_to(needed);
    let target = Filter::new_in(spec, &enough).unwrap();
    let dry_run = target.prepare_merge_by(&source, STACK, WhenTooFull::Refuse).unwrap();
    assert_eq!(enough.budget.used(), needed);
    drop(dry_run);
    assert_eq!((target.base_count(), enough.budget.used()), (0, first_layer_bytes(spec)));
    for _ in 0..2 {
        target.stack(&source).unwrap();
        assert_eq!((target.size_bytes(), enough.budget.used()), (needed, needed));
    }
    drop(target);
    assert_eq!(enough.budget.used(), 0);
}

#[test]
fn bases_count_against_a_cap() {
    let spec = ints(1000, 0.01);
    let [plain, stacked] = [(); 2].map(|()| Filter::new(spec).unwrap());
    let source = filled(ints(100, 0.001), 0..1000);
    stacked.stack(&source).unwrap();
    let batch = hashes(&spec, 1000..3000);
    plain.add_hashes(&batch).unwrap();
    let refusal = stacked.add_to_own_chain(&batch, plain.size_bytes());
    let Err(Error::OverCap { needed, .. }) = refusal else { panic!("{refusal:?}") };
    assert_eq!(needed, plain.size_bytes() + source.size_bytes());
    assert_eq!(stacked.growth().bytes_after_keys(2000), needed);
}
