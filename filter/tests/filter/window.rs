//! Sliding windows, on a clock that the test moves. Times are seconds, and the window is 100.

use std::time::Duration;

use bloomsmith_filter::{Error, Filter, Format, Origin, Spec, WhenTooFull};

use crate::support::*;

const TICK: Duration = Duration::from_micros(1);

/// So low a rate that a key is present only if it was added.
fn exact(window: Duration) -> Spec {
    ints(1000, 1e-12).window(window)
}

#[test]
fn a_key_is_present_for_the_window_and_gone_by_a_quarter_more() {
    for window in [Duration::from_secs(1), Duration::from_millis(1003), WINDOW * 864] {
        let clock = TestClock::default();
        let start = |step| window * step / 40;
        for added in (1..=16).flat_map(|step| [start(step) - TICK, start(step)]) {
            clock.set(added);
            let filter = clock.filter(exact(window));
            add(&filter, 0..500);
            for twentieths in 0..=21 {
                clock.set(added + window * twentieths / 20);
                filter.expire();
                assert!(has_all(&filter, 0..500), "{window:?}, {added:?}, {twentieths}");
            }
            clock.set(added + window * 5 / 4);
            assert_eq!(count_present(&filter, 0..500), 0, "{window:?}, {added:?}");
        }
    }
}

#[test]
fn adding_again_renews_a_key_which_is_new_only_once_it_has_gone() {
    let clock = TestClock::default();
    let filter = clock.filter(exact(WINDOW));
    assert_eq!(add(&filter, 0..500), 500);
    for time in [1, 20, 120, 220, 320] {
        clock.set_secs(time);
        assert_eq!(add(&filter, 0..500), 0, "at {time}");
    }
    clock.set_secs(445);
    assert_eq!(add(&filter, 0..500), 500);
}

#[test]
fn a_key_taken_for_seen_by_mistake_still_lasts_its_window() {
    let clock = TestClock::default();
    let filter = clock.filter(ints(1000, 0.5).window(WINDOW));
    add(&filter, 0..1000);
    clock.set_secs(110);
    assert!(add(&filter, 1000..6000) < 4900);
    clock.set_secs(210);
    assert!(has_all(&filter, 1000..6000));
}

#[test]
fn neither_a_stale_peer_nor_an_old_export_revives_a_key() {
    let clock = TestClock::default();
    let stopped = TestClock::default();
    let filter = clock.filter(exact(WINDOW));
    let stale = stopped.filter(exact(WINDOW));
    let just_before_the_turn = Duration::from_secs(20) - TICK;
    clock.set(just_before_the_turn);
    add(&filter, 0..500);
    stale.merge(&filter).unwrap();
    let file = export(&filter, Format::Native);

    clock.set(just_before_the_turn + WINDOW);
    assert_eq!(filter.merge(&stale).unwrap().added_bits, 0);
    assert!(has_all(&filter, 0..500));

    clock.set_secs(125);
    filter.expire();
    assert!(has_all(&stale, 0..500));
    assert_eq!(filter.merge(&stale).unwrap().added_bits, 0);
    assert_eq!(merge_file(&filter, &file, Origin::Native).unwrap().added_bits, 0);
    for filter in [filter, import(&file, Origin::Native, &clock.resources()).unwrap()] {
        assert_eq!((count_present(&filter, 0..500), filter.size_bytes()), (0, 0));
    }
}

#[test]
fn an_idle_filter_gives_its_memory_back() {
    let clock = TestClock::default();
    let resources = clock.resources();
    let filter = Filter::new_in(exact(WINDOW), &resources).unwrap();
    let empty = (filter.digest(), filter.load());
    add(&filter, 0..5000);
    clock.set_secs(60);
    add(&filter, 5000..5100);

    clock.set_secs(125);
    filter.expire();
    assert_eq!(resources.budget.used(), first_layer_bytes(exact(WINDOW)));
    clock.set_secs(185);
    assert_eq!((filter.digest(), filter.load()), empty);
    filter.expire();
    assert_eq!((resources.budget.used(), filter.size_bytes()), (0, 0));
}

#[test]
fn memory_stays_flat_over_100_windows() {
    for rate in [0.01, 1e-6] {
        let clock = TestClock::default();
        let plain = ints(10_000, rate);
        let filter = clock.filter(plain.window(WINDOW));
        let mut peaks = [0; 100];
        for step in 0..2000 {
            clock.set_secs(step * 5);
            add(&filter, step * 500..(step + 1) * 500);
            let peak = &mut peaks[step as usize / 20];
            *peak = filter.size_bytes().max(*peak);
        }
        let ratio = peaks[1] as f64 / first_layer_bytes(plain) as f64;
        println!("a window of 10,000 at {rate:e} peaks at {ratio:.2}x a plain filter");
        assert!(peaks[0] <= peaks[1] && peaks[1..] == [peaks[1]; 99], "{peaks:?}");
        assert!(ratio <= 2.5, "{ratio}");
    }
}

#[test]
fn a_whole_window_in_one_burst_takes_three_steep_layers_or_four_gentle_ones() {
    let gentle = ints(1_000_000, 0.01);
    for (plain, layers) in [(steep(gentle), 3), (gentle, 4)] {
        let filter = TestClock::default().filter(plain.window(WINDOW));
        add(&filter, 0..1_000_000);
        let ratio = filter.size_bytes() as f64 / first_layer_bytes(plain) as f64;
        println!("a burst takes {ratio:.2}x a plain filter, if {:?}", plain.growth);
        assert_eq!(filter.layers().len(), layers);
    }
}

#[test]
fn a_skew_of_a_twentieth_of_the_window_is_safe_either_way() {
    let slow_clock = TestClock::default();
    let fast_clock = TestClock::default();
    let set = |time| {
        slow_clock.set(time);
        fast_clock.set(time + WINDOW / 20);
    };
    for added in (1..=20).map(|second| Duration::from_secs(second) - TICK) {
        let slow = slow_clock.filter(exact(WINDOW));
        let fast = fast_clock.filter(exact(WINDOW));
        set(added);
        add(&slow, 0..50);
        add(&fast, 50..100);
        slow.merge(&fast).unwrap();
        fast.merge(&slow).unwrap();
        for time in [added, added + WINDOW] {
            set(time);
            assert!(has_all(&slow, 0..100) && has_all(&fast, 0..100), "added at {added:?}");
        }
        set(added + WINDOW * 13 / 10);
        assert_eq!(count_present(&slow, 0..100) + count_present(&fast, 0..100), 0);
    }
}

#[test]
fn a_clock_that_steps_back_loses_nothing() {
    let clock = TestClock::default();
    let filter = clock.filter(exact(WINDOW));
    clock.set_secs(1000);
    add(&filter, 0..500);
    clock.set_secs(0);
    assert_eq!(add(&filter, 0..1000), 500);
    filter.expire();
    let copy = import(&export(&filter, Format::Native), Origin::Native, &clock.resources());
    assert!(has_all(&filter, 0..1000) && has_all(&copy.unwrap(), 0..1000));
}

#[test]
fn a_degrading_window_stops_at_three_layers_a_slot_and_recovers() {
    let clock = TestClock::default();
    let filter = clock.filter(ints(1000, 0.01).window(WINDOW).degrade());
    add(&filter, 0..20_000);
    assert!(has_all(&filter, 0..20_000));
    assert_eq!(filter.layers().len(), 3);
    assert!(filter.load().over_capacity && filter.rate_if_over_capacity().is_some());
    clock.set_secs(125);
    assert!(!filter.load().over_capacity && filter.rate_if_over_capacity().is_none());
}

#[test]
fn a_window_needs_a_clock() {
    assert!(matches!(Filter::new(exact(WINDOW)), Err(Error::NoClock)));
}

#[test]
fn merges_from_a_peer_far_ahead_never_make_a_filter_that_cannot_be_read_back() {
    let clock = TestClock::default();
    let ahead = TestClock::default();
    let spec = ints(10, 0.01).window(WINDOW);
    let filter = clock.filter(spec);
    let peer = ahead.filter(spec);
    for slot in 0..4200 {
        clock.set_secs(slot * 20);
        ahead.set_secs(slot * 20 + 100_000);
        add(&peer, slot..slot + 1);
        // A refusal is as good an outcome as a merge.
        if slot % 6 == 5 && filter.merge(&peer).is_err() {
            break;
        }
    }
    add(&filter, 0..1);
    import(&export(&filter, Format::Native), Origin::Native, &clock.resources()).unwrap();
}

#[test]
fn slots_from_a_copy_far_ahead_are_refused_before_they_pile_up() {
    let filter = TestClock::default().filter(ints(10, 0.01).window(WINDOW));
    let current = filter.growth().current_slot();
    let taken = (current + 1..current + 2000).take_while(|&slot| {
        let layer = bloomsmith_filter::LayerId { slot, index: 0 };
        filter
            .replication()
            .check_takes_slot(slot)
            .and_then(|()| filter.replication().or_lines(&layer.into(), 0, &[1; 64]))
            .is_ok()
    });
    assert_eq!(taken.count(), 1024);
    filter.replication().check_takes_slot(current).unwrap();
}

#[test]
fn a_merge_is_whole_even_if_a_wrong_clock_drops_its_slot_before_it_finishes() {
    let clock = TestClock::default();
    let source = clock.filter(exact(WINDOW));
    add(&source, 0..5000);
    assert!(source.layers().len() > 1);
    let target = clock.filter(exact(WINDOW));
    add(&target, 0..1);

    let file = export(&source, Format::Native);
    let mut file = reader(&file, Origin::Native).unwrap();
    let merge = target.prepare_file_merge(&mut file, WhenTooFull::Force).unwrap();
    let mut reservation = merge.postpone();
    clock.set_secs(1000);
    target.expire();
    clock.set_secs(0);
    file.merge_into(&target, &mut reservation).unwrap();
    assert!(has_all(&target, 0..5000));
}
