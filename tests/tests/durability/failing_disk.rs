//! A disk that is full or broken, for one write or until it is repaired.

use std::sync::Arc;

use bloomsmith::error::Error;
use bloomsmith::store::{LocalSource, Store};
use bloomsmith_tests::Fault;
use bloomsmith_tests::wait::until_true;
use futures_util::future::join_all;

use crate::durability::machine::{FORCE, Machine, Shortcuts, kinds, name, upload};
use crate::durability::workload::Workload;
use crate::durability::{assert_says, seeds};

fn assert_clear(error: Error, fault: Fault) {
    let cause = if fault == Fault::Full { "No space left" } else { "Input/output error" };
    assert_says(error, &["the server's disk failed", "/sim/", cause]);
}

async fn heals(store: &Arc<Store>) {
    tokio::select! {
        () = bloomsmith::store::run_upkeep(Arc::clone(store)) => unreachable!(),
        () = until_true("writes to be accepted", async || store.disk_guard.check_writable().is_ok()) => {}
    }
}

async fn fail_at(seed: u64, point: u64, fault: Fault, is_lasting: bool) {
    let context = format!("seed {seed}, point {point}, {fault:?}, lasting: {is_lasting}");
    let mut workload = Workload::new(seed, point);
    let disk = workload.machine.disk.clone();
    if is_lasting {
        disk.fail_from(point, fault)
    } else {
        disk.fail_at(point, fault)
    }
    let store = Arc::new(workload.start().expect(&context));
    workload.run(&store).unwrap_or_else(|error| assert_clear(error, fault));
    for _ in 0..3 {
        workload.step(&store).unwrap_or_else(|error| assert_clear(error, fault));
    }
    workload.model.check(&store).expect(&context);

    match point % 3 {
        0 => disk.power_cut(),
        1 => {
            let _ = store.close();
            disk.crash();
            workload.start().expect(&context);
            disk.power_cut();
        }
        _ => {
            disk.repair();
            heals(&store).await;
            workload.add(&store).expect(&context);
            workload.step(&store).expect(&context);
            disk.power_cut();
        }
    }
    disk.repair();
    workload.start().expect(&context).disk_guard.check_writable().expect(&context);
}

async fn fail_at_each_write(fault: Fault, is_lasting: bool) {
    // Each case has a workload of its own.
    let case = u64::from(fault == Fault::Full) * 2 + u64::from(is_lasting);
    let mut faults = 0;
    for seed in seeds(1).map(|seed| seed * 4 + case) {
        let points = Workload::write_points(seed);
        faults += join_all(points.map(|point| fail_at(seed, point, fault, is_lasting))).await.len();
    }
    println!("{faults} write points failed with {fault:?}, lasting: {is_lasting}");
}

#[tokio::test]
async fn a_passing_enospc_at_any_write_loses_nothing() {
    fail_at_each_write(Fault::Full, false).await;
}

#[tokio::test]
async fn a_lasting_enospc_at_any_write_loses_nothing() {
    fail_at_each_write(Fault::Full, true).await;
}

#[tokio::test]
async fn a_passing_eio_at_any_write_loses_nothing() {
    fail_at_each_write(Fault::Io, false).await;
}

#[tokio::test]
async fn a_lasting_eio_at_any_write_loses_nothing() {
    fail_at_each_write(Fault::Io, true).await;
}

#[tokio::test]
async fn a_server_starts_on_a_full_disk_answers_queries_and_heals_by_itself() {
    let machine = Machine::new(0);
    let spec = kinds()[1];
    let store = machine.open();
    store.create("f", spec).unwrap();
    store.add_keys("f", 0..100).unwrap();
    machine.disk.power_cut();
    machine.disk.fail_from(0, Fault::Full);

    let store = Arc::new(machine.open());
    let upkeep = tokio::spawn(bloomsmith::store::run_upkeep(Arc::clone(&store)));
    let before = machine.disk.operations();
    until_true("a try at healing", async || machine.disk.operations() > before).await;
    assert!(store.has("f", 0..100));
    assert_clear(store.add_keys("f", 100..200).unwrap_err(), Fault::Full);
    assert_clear(store.merge_in("f", &machine.filter(spec, 0..9)).unwrap_err(), Fault::Full);
    assert_clear(store.create("g", spec).unwrap_err(), Fault::Full);
    assert!(!store.has("f", 100..200));

    machine.disk.repair();
    until_true("an add", async || store.add_keys("f", 100..200).is_ok()).await;
    upkeep.abort();
    machine.disk.power_cut();
    assert!(machine.open().has("f", 0..200));
}

#[test]
fn a_first_start_that_could_not_write_leaves_nothing_that_looks_like_damage() {
    for (uploads, point) in [false, true].into_iter().flat_map(|it| (0..20).map(move |at| (it, at)))
    {
        let machine = Machine::new(point);
        machine.disk.fail_at(0, Fault::Full);
        let store = machine.open();
        machine.disk.crash_at(point);
        match uploads {
            true => drop(upload(&store, &machine.filter(kinds()[0], 0..9))),
            false => drop(store.checkpoints.run()),
        }
        machine.disk.crash();
        assert!(machine.open().digests().is_empty());
    }
}

#[test]
fn a_merge_of_known_keys_is_not_acknowledged_while_a_failed_delete_may_be_on_disk() {
    let machine = Machine::new(0);
    let spec = kinds()[0];
    let store = machine.open();
    store.create("f", spec).unwrap();
    store.add_keys("f", 0..9).unwrap();
    let spool = upload(&store, &machine.filter(spec, 0..9)).unwrap();
    // The sync, after the writes of the event and of the zeros ahead.
    machine.disk.fail_at(2, Fault::Io);
    store.delete("f").unwrap_err();
    let target = store.filters.get(&name("f")).unwrap();
    let merged = store.merge(&target, LocalSource::File(spool), FORCE);
    assert_clear(merged.unwrap_err(), Fault::Io);
    machine.disk.crash();
    assert!(machine.open().digests().is_empty());
}
