//! The two rules of growth, and filters of one beside those of the other.

use bloomsmith_filter::{Filter, Format, Growth, Origin, Size, Spec};

use crate::support::*;

const MIB: u128 = 1 << 20;

/// Just over 1 MiB, so the rules differ from layer 1 on.
fn large() -> Spec {
    ints(850_000, 0.01)
}

fn layer_bits(filter: &Filter) -> Vec<u64> {
    filter.layers().iter().map(|layer| layer.geometry.bits()).collect()
}

#[test]
fn no_layer_is_larger_than_both_a_mebibyte_and_those_before_it() {
    for capacity in [1, 77, 1000, 123_456, 1_000_000, 10_000_000_000] {
        for rate in [0.99, 0.5, 0.03, 0.01, 1e-3, 1e-7, 1e-15] {
            let plain = ints(capacity, rate);
            for (spec, slots) in [(plain, 1), (plain.window(WINDOW), 7)] {
                let mut before = 0;
                for index in 0..24 {
                    let layer = spec.geometry(index).unwrap();
                    if before * slots < MIB {
                        assert_eq!(layer, steep(spec).geometry(index).unwrap());
                        // Other slots may have made the whole filter a mebibyte.
                        assert!(index == 0 || slots == 1 || layer.bytes() <= MIB, "{spec:?}");
                    } else {
                        let sizes = before * 9 / 10..=before;
                        assert!(sizes.contains(&layer.bytes()), "{spec:?}, layer {index}");
                    }
                    before += layer.bytes();
                }
            }
        }
    }
}

#[test]
fn no_add_more_than_doubles_a_large_filter_and_the_rate_holds() {
    for spec in [large(), large().window(WINDOW), ints(500_000, 1e-4)] {
        let clock = TestClock::default();
        let filter = clock.filter(spec);
        let mut large_steps = 0;
        for step in 0..150 {
            clock.set_secs(step / 2);
            let before = filter.size_bytes();
            add(&filter, step * 20_000..(step + 1) * 20_000);
            if u128::from(before) >= MIB && filter.size_bytes() > before {
                assert!(filter.size_bytes() <= 2 * before, "{spec:?}, from {before}");
                large_steps += 1;
            }
        }
        assert!(large_steps >= 3 && has_all(&filter, 0..3_000_000), "{spec:?}");
        let measured = Measured::of_one(&filter, 1_000_000);
        assert!(measured.is_at_most(spec.fp_rate().unwrap()), "{spec:?}: {measured:?}");
    }
}

#[test]
fn a_degrading_window_holds_its_burst_and_then_stops_growing() {
    for gentle in [ints(300_000, 1e-4), ints(600_000, 0.01), ints(600_000, 0.1)] {
        for spec in [gentle, steep(gentle)] {
            let Size::Capacity { capacity, fp_rate } = spec.size else { panic!() };
            let filter = TestClock::default().filter(spec.window(WINDOW).degrade());
            add(&filter, 0..capacity * 7 / 5);
            assert!(rate_of(&filter) <= fp_rate / 7.0 * 1.02, "{spec:?}: {:?}", filter.load());
            let layers = layer_bits(&filter);
            println!("a degrading burst takes {} layers of {spec:?}", layers.len());
            add(&filter, capacity * 7 / 5..capacity * 6);
            assert!(layer_bits(&filter) == layers && filter.load().over_capacity, "{spec:?}");
        }
    }
}

#[test]
fn a_steep_filter_keeps_its_layers_and_its_rule_through_a_file_of_version_1() {
    let spec = steep(large());
    let file = export(&filled(spec, 0..1_000_000), Format::Native);
    assert_eq!(file[8], 1);
    let filter = imported(&file, Origin::Native);
    assert_eq!(filter.spec(), &spec);
    add(&filter, 1_000_000..3_000_000);
    assert_eq!(layer_bits(&filter), [0, 1, 2].map(|index| spec.geometry(index).unwrap().bits()));
    assert!(has_all(&filter, 0..3_000_000) && rate_of(&filter) <= 0.01);
}

#[test]
fn a_file_is_of_version_1_until_it_has_a_gentle_layer() {
    for (spec, keys, version) in [
        (steep(large()), 1000, 1),
        (large(), 1000, 1),
        (ints(10, 0.01), 1000, 1),
        (large(), 1_000_000, 2),
    ] {
        let filter = filled(spec, 0..keys);
        let file = export(&filter, Format::Native);
        let copy = imported(&file, Origin::Native);
        assert_eq!((file[8], copy.spec().growth), (version, Growth::Gentle), "{spec:?}");
        assert_eq!(copy.digest(), filter.digest());
    }
}

#[test]
fn the_rules_merge_both_ways_and_stack_only_if_the_source_has_grown() {
    for (ours, theirs) in [(large(), steep(large())), (steep(large()), large())] {
        let target = filled(ours, 0..300_000);
        let source = filled(theirs, 300_000..600_000);
        assert_eq!(target.merge(&source).unwrap().bases, 0);

        add(&source, 600_000..1_300_000);
        add(&target, 2_000_000..2_400_000);
        assert_eq!((target.layers().len(), source.layers().len()), (2, 2));
        assert_eq!(target.merge(&source).unwrap().bases, 1);
        add(&source, 1_300_000..1_400_000);
        assert_eq!(target.merge(&source).unwrap().bases, 1);
        assert_eq!(source.merge(&target).unwrap().bases, 1);
        for filter in [&target, &source] {
            assert!(holds(filter, 0..1_400_000) && holds(filter, 2_000_000..2_400_000));
        }
    }
}
