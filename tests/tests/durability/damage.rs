//! What follows damage, and files that this release must not touch.

use bloomsmith::catalog::{Command, Uid};
use bloomsmith::store::OpenError;
use bloomsmith_tests::Fault;

use crate::durability::assert_says;
use crate::durability::flips::Sample;
use crate::durability::layout::{self, BLOCK, HEADER, VERSION};
use crate::durability::machine::{Machine, Shortcuts, kinds, name};

/// Flips a byte that only the filter "a" depends on.
fn damage_a(sample: &Sample, suffix: &str) -> (Machine, String) {
    let machine = Machine::with_files(&sample.files);
    let file = machine.names_ending(suffix).remove(0);
    machine.disk.flip(&file, 90, 1);
    (machine, file)
}

#[test]
fn damage_outlasts_restarts_and_checkpoints_and_its_file_is_kept() {
    let sample = Sample::new(true);
    for suffix in [".bits", ".log"] {
        let (machine, file) = damage_a(&sample, suffix);
        let kept = machine.disk.read(&file);
        for round in 0..3 {
            let store = machine.open();
            assert_says(store.add_keys("a", 0..1).unwrap_err(), &["may have lost keys", &file]);
            assert!(store.has("b", 7..9) && store.has("b", 20..20 + round));
            store.add_keys("b", 20 + round..21 + round).unwrap();
            store.checkpoints.run().unwrap();
            machine.disk.power_cut();
        }

        let store = machine.open();
        let new_uid = machine.new_id();
        store.execute(Command::Clear { name: name("a"), expected: None, new_uid }).unwrap();
        store.add_keys("a", 50..60).unwrap();
        store.checkpoints.run().unwrap();
        machine.disk.power_cut();
        assert!(machine.open().has("a", 50..60));
        assert_eq!(machine.disk.read(&file), kept);
    }
}

#[test]
fn no_fault_while_damage_is_being_noted_hides_or_spreads_it() {
    let sample = Sample::new(false);
    for (suffix, point) in
        [".bits", ".log"].into_iter().flat_map(|it| (0..40).map(move |at| (it, at)))
    {
        for is_cut in [true, false] {
            let (machine, _) = damage_a(&sample, suffix);
            let disk = &machine.disk;
            if is_cut {
                disk.cut_power_at(point)
            } else {
                disk.fail_from(point, Fault::Io)
            }
            let first = machine.open().digests();
            disk.power_cut();
            disk.repair();
            let mut second = machine.open().digests();
            assert_eq!(first, second);
            second.retain(|name, digest| *digest != sample.digests[name]);
            assert!(second.len() == 1 && second["a"].is_err(), "{second:?}");
        }
    }
}

#[test]
fn a_segment_begun_by_a_checkpoint_that_failed_is_missed() {
    let failed = (0..20).filter(|&point| {
        let machine = Machine::new(0);
        let store = machine.open();
        store.create("f", kinds()[0]).unwrap();
        store.add_keys("f", 0..9).unwrap();
        machine.disk.fail_at(point, Fault::Full);
        if store.checkpoints.run().is_ok() || store.add_keys("f", 9..20).is_err() {
            return false;
        }
        let mut files = machine.disk.files();
        files.remove(&machine.names_ending(".log").pop().unwrap());
        let after = Machine::with_files(&files).open().digests();
        assert!(after["f"].is_err() || after == store.digests(), "point {point}");
        true
    });
    assert!(failed.count() > 2);
}

#[test]
fn zeros_ahead_of_the_log_are_no_damage_but_zeros_over_it_are() {
    // A checkpoint that fails late leaves its first segment behind, with another after it.
    let left_behind = (0..20).filter(|&point| {
        let machine = Machine::new(0);
        let store = machine.open();
        store.create("f", kinds()[0]).unwrap();
        (0..10).for_each(|key| store.add_keys("f", key..key + 1).unwrap());
        let first = machine.names_ending(".log").remove(0);
        assert!(machine.disk.read(&first).unwrap().len() > 10 * BLOCK);
        machine.disk.fail_at(point, Fault::Full);
        if store.checkpoints.run().is_ok() || store.add_keys("f", 10..20).is_err() {
            return false;
        }
        let mut files = machine.disk.files();
        assert!(Machine::with_files(&files).open().has("f", 0..20), "point {point}");
        if layout::payloads(&files[&first]).len() > 10 {
            return false;
        }
        files.get_mut(&first).unwrap()[9 * BLOCK..].fill(0);
        assert!(Machine::with_files(&files).open().digests()["f"].is_err(), "point {point}");
        true
    });
    assert!(left_behind.count() > 2);
}

#[test]
fn files_of_others_are_left_alone() {
    let mut sample = Sample::new(true);
    let others = ["202701011200.log", "server.log", "notes.bits", "lost+found"];
    sample.files.extend(others.map(|name| (name.into(), b"text".into())));
    let machine = Machine::with_files(&sample.files);
    let store = machine.open();
    assert_eq!(store.digests(), sample.digests);
    store.checkpoints.run().unwrap();
    others.iter().for_each(|name| assert_eq!(machine.disk.read(name).unwrap(), b"text"));
}

#[test]
fn what_a_later_release_wrote_is_refused_by_name_and_left_as_it_is() {
    let sample = Sample::new(false);
    let catalog = &sample.files["catalog"];
    let segment = sample.last_segment();
    let snapshot = &catalog[HEADER..layout::payloads(catalog)[0].end];
    let number = segment.strip_suffix(".log").unwrap().parse().unwrap();
    let record = layout::record(Uid::nil(), 0, 99, 0, &[]);
    for (file, bytes, what) in [
        ("catalog", layout::file(0, VERSION + 1, &[b"new"]), "version 3"),
        ("catalog", layout::file(0, VERSION, &[snapshot, br#"{"split":1}"#]), "split"),
        (segment, layout::file(number, VERSION + 1, &[b"new"]), "version 3"),
        (segment, layout::file(number, VERSION, &[record]), "kind 99"),
    ] {
        let machine = Machine::with_files(&sample.files);
        machine.disk.put(file, &bytes);
        let refusal = machine.refusal();
        assert!(matches!(refusal, OpenError::UnknownVersion(_)), "{refusal}");
        assert_says(refusal, &[file, what, "run the release that wrote it"]);
    }
}

#[test]
fn a_catalog_that_gives_two_filters_one_uid_is_refused() {
    let sample = Sample::new(true);
    let catalog = &sample.files["catalog"];
    let snapshot = str::from_utf8(&catalog[HEADER..layout::payloads(catalog)[0].end]).unwrap();
    let [a, b] = ["a", "b"].map(|filter| sample.uids[filter].to_string());
    let machine = Machine::with_files(&sample.files);
    machine.disk.put("catalog", &layout::file(0, VERSION, &[snapshot.replacen(&a, &b, 1)]));
    assert_says(machine.refusal(), &["/sim/catalog contradicts itself"]);
}

#[test]
fn a_start_with_too_small_a_budget_loses_nothing() {
    let machine = Machine::new(0);
    let store = machine.open();
    for (filter, spec) in ["a", "b", "c", "d"].into_iter().zip(kinds()) {
        store.create(filter, spec).unwrap();
        store.add_keys(filter, 0..200).unwrap();
    }
    store.checkpoints.run().unwrap();
    store.add_keys("b", 200..2000).unwrap();
    machine.disk.power_cut();

    let needed = store.resources.budget.used();
    let files = machine.disk.files();
    for budget in (0..needed).step_by(97).chain([needed - 1]) {
        let error = machine.open_within(budget).err().expect("a refusal");
        assert_says(error, &["do not fit", "--max-memory"]);
        assert!(machine.disk.files() == files);
    }
    assert_eq!(machine.open_within(needed).unwrap().digests(), store.digests());
}
