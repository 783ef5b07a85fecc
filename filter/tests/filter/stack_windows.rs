//! Stacks in which the source, the target or both have a window.

use std::time::Duration;

use bloomsmith_filter::{Budget, Error, Filter, Format, Origin, Resources, Spec};

use crate::support::*;

/// It has no false positive among a few thousand keys.
fn exact() -> Spec {
    ints(1000, 1e-9)
}

#[test]
fn stacked_keys_expire_by_their_own_window_and_their_base_goes() {
    for spec in [exact(), exact().window(WINDOW * 10)] {
        let clock = TestClock::default();
        let resources = Resources { budget: Budget::new(1 << 20), ..clock.resources() };
        let target = Filter::new_in(spec, &resources).unwrap();
        target.add(5000).unwrap();
        let alone = (target.size_bytes(), target.digest());
        let source = clock.filled(with_seed(exact(), 1).window(WINDOW), 0..100);
        clock.set_secs(60);
        add(&source, 100..200);
        target.stack(&source).unwrap();
        assert_eq!(target.base_windows(), Some((WINDOW, WINDOW)));
        let file = export(&target, Format::Native);

        for second in 60..=190 {
            clock.set_secs(second);
            assert_eq!(target.contains_all(0..200).unwrap(), source.contains_all(0..200).unwrap());
            assert_eq!(
                (holds(&target, 0..100), lacks(&target, 100..200)),
                (second < 125, second >= 185)
            );
            target.expire();
            assert_eq!(target.base_count(), usize::from(second < 185));
        }
        assert_eq!((target.size_bytes(), target.digest()), alone);
        assert_eq!((resources.budget.used(), target.hashers().len()), (alone.0, 1));

        // Neither the stale source nor an old file brings a key back.
        assert_eq!(target.stack(&source).unwrap().bases, 0);
        assert_eq!(merge_file(&target, &file, Origin::Native).unwrap().bases, 0);
        assert_eq!(import(&file, Origin::Native, &resources).unwrap().digest(), alone.1);
    }
}

#[test]
fn a_key_that_is_added_outlives_the_base_that_had_it() {
    let clock = TestClock::default();
    let target = clock.filter(exact());
    target.stack(&clock.filled(exact().window(WINDOW), 0..100)).unwrap();
    assert_eq!(target.add_all(0..50).unwrap(), [false; 50]);
    clock.set(WINDOW * 2);
    assert!(holds(&target, 0..50) && lacks(&target, 50..100));
}

#[test]
fn following_a_windowed_source_takes_one_base_of_its_size() {
    for rules in [STACK, between(1, 2)] {
        let clock = TestClock::default();
        let target = clock.filter(exact());
        let source = clock.filter(exact().window(WINDOW));
        for step in 0..100 {
            clock.set_secs(step * 7);
            add(&source, step * 50..(step + 1) * 50);
            assert_eq!(force_by(&target, &source, rules).unwrap().bases, 1);
            assert_eq!(target.bases()[0].layers, source.layers());
            source.expire();
            target.expire();
            assert_eq!(target.size_bytes(), first_layer_bytes(exact()) + source.size_bytes());
        }
    }
}

#[test]
fn a_windowed_target_takes_only_windows_that_are_no_longer() {
    let clock = TestClock::default();
    let longer = WINDOW + Duration::from_millis(1);
    for (window, is_taken) in
        [(Some(WINDOW / 2), true), (Some(WINDOW), true), (Some(longer), false), (None, false)]
    {
        let target = clock.filter(exact().window(WINDOW));
        let source = clock.filled(Spec { window, ..with_seed(exact(), 1) }, 0..100);
        let plain = target.merge(&source).unwrap_err();
        assert_eq!(plain.to_string().contains("--stack"), is_taken, "{plain}");
        match force_by(&target, &source, STACK) {
            Ok(_) => assert!(is_taken && holds(&target, 0..100)),
            Err(Error::CannotStack(why)) => {
                assert!(!is_taken && why.contains("window") && lacks(&target, 0..100));
            }
            Err(error) => panic!("{error}"),
        }
    }
}

#[test]
fn a_windowed_source_needs_a_clock_in_the_target() {
    let source = TestClock::default().filled(exact().window(WINDOW), 0..100);
    let target = Filter::new(exact()).unwrap();
    assert!(matches!(target.stack(&source), Err(Error::NoClock)));
    assert_eq!(target.base_count(), 0);
}
