//! When a filter grows, when it does not, and what it says when it may not.

use bloomsmith_filter::{Error, Filter, Format, Funnel, Origin, Spec, WhenTooFull};

use crate::support::*;

#[test]
fn capacity_1000_takes_10_million_keys() {
    let filter = filled(ints(1000, 0.01), 0..10_000_000);
    let measured = Measured::of_one(&filter, 2_000_000);
    let bytes = filter.size_bytes();
    println!("10M into 1,000: {}, {bytes} B, {} layers", measured.rate(), filter.layers().len());
    assert!(measured.is_at_most(0.01), "{measured:?}");
    assert!(bytes < 58_000_000, "{bytes}");
    assert!(has_all(&filter, 0..10_000_000));
    assert!(!filter.load().over_capacity && filter.rate_if_over_capacity().is_none());
}

#[test]
fn a_filter_filled_exactly_has_not_grown_in_99_of_100_key_sets() {
    for (capacity, batch) in [(1, 1), (10, 1), (100, 1), (1000, 7), (1000, 1000), (20_000, 500)] {
        for rate in [0.5, 0.03, 0.01, 1e-7] {
            let spec = ints(capacity, rate);
            let grows = |set: &u64| {
                let filter = Filter::new(spec).unwrap();
                for batch in hashes(&spec, set * capacity..(set + 1) * capacity).chunks(batch) {
                    filter.add_hashes(batch).unwrap();
                }
                filter.size_bytes() > first_layer_bytes(spec)
            };
            let grown = (0..100).filter(grows).count();
            println!("exactly {capacity} by {batch} at {rate:e}: {grown} of 100 grew");
            assert!(grown <= 1, "{spec:?}: {grown} of 100 grew");
        }
    }
}

#[test]
fn repeated_keys_never_make_a_filter_grow() {
    // Every count, so that some leave a layer on the very point of being full.
    let filter = Filter::new(ints(100, 0.01)).unwrap();
    for count in 1..=800 {
        add(&filter, count - 1..count);
        let before = filter.layers();
        let thrice = hashes(filter.spec(), 0..count).repeat(3);
        assert!(!filter.add_hashes(&thrice).unwrap().new.contains(&true));
        assert_eq!(add(&filter, 0..1), 0);
        assert_eq!(filter.layers(), before, "at {count} keys");
    }
    assert!(filter.layers().len() >= 3);
}

#[test]
fn a_batch_needs_room_only_for_its_distinct_keys() {
    let filter = Filter::new(ints(100, 1e-9)).unwrap();
    let new = filter.add_hashes(&hashes(filter.spec(), 0..100).repeat(1000)).unwrap().new;
    assert!(!new[..100].contains(&false) && !new[100..].contains(&true));
    assert_eq!(filter.layers().len(), 1);
}

#[test]
fn trying_an_add_declines_rather_than_grow() {
    let filter = Filter::new(ints(100, 1e-9)).unwrap();
    assert_eq!(
        filter.try_add_to_own_chain(&hashes(filter.spec(), 0..10)).map(|it| it.new),
        Some(vec![true; 10])
    );
    let before = filter.layers();
    assert_eq!(filter.try_add_to_own_chain(&hashes(filter.spec(), 0..1000)), None);
    assert_eq!(filter.layers(), before);
}

#[test]
fn a_fixed_filter_far_over_capacity_says_so_with_a_finite_count() {
    for spec in [ints(1000, 0.01).degrade(), Spec::capacity(1000, 0.01).guava(Funnel::Long)] {
        for count in [20_000, 500_000] {
            let filter = filled(spec, 0..count);
            let load = filter.load();
            assert!(load.over_capacity && load.estimated_fp_rate > 0.99, "{load:?}");
            assert!(filter.rate_if_over_capacity().unwrap() > 0.99);
            assert!((10_000..30_000).contains(&load.estimated_count), "{load:?}");
            assert_eq!(filter.size_bytes(), first_layer_bytes(spec));
            assert!(has_all(&filter, 0..count));
        }
    }
}

#[test]
fn the_flag_rises_when_the_rate_is_clearly_above_the_one_asked_for() {
    for asked in [0.1, 0.01, 1e-7] {
        let filter = Filter::new(ints(100_000, asked).degrade()).unwrap();
        for step in 0..40 {
            add(&filter, step * 5000..(step + 1) * 5000);
            let load = filter.load();
            let quick = filter.rate_if_over_capacity();
            let excess = load.estimated_fp_rate / asked;
            if step % 10 == 9 {
                println!("degrade at {asked:e}, {} keys: {load:?}", (step + 1) * 5000);
            }
            assert_eq!(load.over_capacity, excess > 1.2);
            match quick {
                None => assert!(excess < 1.3, "not flagged at {excess} times {asked}"),
                Some(rate) => assert!((rate / load.estimated_fp_rate - 1.0).abs() < 0.1),
            }
        }
        assert!(filter.rate_if_over_capacity().is_some());
    }
}

#[test]
fn growth_keeps_the_flag_down() {
    // Not for tiny capacities: a few lines can be unlucky enough to be truly above the rate.
    for rate in [0.01, 1e-3, 1e-7] {
        for set in 0..20 {
            let filter = filled(ints(10_000, rate), set * 50_000..(set + 1) * 50_000);
            assert!(!filter.load().over_capacity && filter.rate_if_over_capacity().is_none());
        }
    }
}

#[test]
fn raw_sizes_ask_for_no_rate_and_are_never_flagged() {
    let filter = filled(Spec::raw(1024, 3), 0..20_000);
    assert_eq!(filter.load().estimated_fp_rate, 1.0);
    assert!(!filter.load().over_capacity && filter.rate_if_over_capacity().is_none());
}

#[test]
fn an_add_past_its_cap_is_refused_whole_and_says_what_it_needs() {
    let filter = filled(ints(1000, 0.01), 0..900);
    let before = filter.digest();
    let batch = hashes(filter.spec(), 900..5000);
    let refusal = filter.add_to_own_chain(&batch, filter.size_bytes());
    let Err(Error::OverCap { needed, .. }) = refusal else { panic!("{refusal:?}") };
    assert_eq!(filter.digest(), before);
    assert_eq!(filter.growth().bytes_after_keys(filter.growth().count_absent(&batch)), needed);
    filter.add_to_own_chain(&batch, needed).unwrap();
    assert_eq!(filter.size_bytes(), needed);
}

#[test]
fn keys_that_were_set_aside_can_come_later_and_keep_the_rate() {
    for late_keys in [300, 1500, 20_000] {
        let [ours, theirs] = [(); 2].map(|()| filled(ints(1000, 0.01), 0..500));
        let late = hashes(theirs.spec(), 500..500 + late_keys);
        let placement = theirs.add_hashes(&late).unwrap().placement;

        let set_aside = ours.growth().set_aside(late_keys);
        add(&ours, 100_000..200_000);
        ours.replication().insert(&late, &placement).unwrap();
        drop(set_aside);
        assert!(ours.load().estimated_fp_rate < 0.011, "{late_keys}: {:?}", ours.load());
    }
}

#[test]
fn bits_that_were_set_aside_come_back() {
    let filter = filled(ints(1000, 0.01), 0..500);
    drop(filter.growth().set_aside(10_000));
    add(&filter, 500..1000);
    assert_eq!(filter.layers().len(), 1);
}

#[test]
fn adds_allow_for_a_merge_that_is_under_way() {
    let spec = ints(10_000, 0.01);
    let target = Filter::new(spec).unwrap();
    let file = export(&filled(spec, 0..9000), Format::Native);
    let mut file = reader(&file, Origin::Native).unwrap();
    let mut reservation =
        target.prepare_file_merge(&mut file, WhenTooFull::Refuse).unwrap().postpone();
    add(&target, 10_000..20_000);
    file.merge_into(&target, &mut reservation).unwrap();
    assert!(has_all(&target, 0..9000) && has_all(&target, 10_000..20_000));
    assert!(target.load().estimated_fp_rate <= 0.01, "{:?}", target.load());
}

#[test]
fn the_bits_of_a_merge_count_once_as_they_arrive() {
    let spec = ints(10_000, 0.01);
    let target = Filter::new(spec).unwrap();
    let file = export(&filled(spec, 0..7000), Format::Native);
    let mut file = reader(&file, Origin::Native).unwrap();
    let mut reservation =
        target.prepare_file_merge(&mut file, WhenTooFull::Refuse).unwrap().postpone();
    file.merge_into(&target, &mut reservation).unwrap();
    add(&target, 7000..9000);
    assert_eq!(target.layers().len(), 1);
}
