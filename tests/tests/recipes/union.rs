//! Filters per day and per partition, merged.

use std::fs;

use bloomsmith_tests::Server;

use crate::cli::run::{Cli, numbers};
use crate::recipes::page::blocks;
use crate::recipes::shell::Shell;

const HEADING: &str = "Merge days and partitions";

/// Runs the page's days on a server. Each has 200,000 keys, and half of them return the next day.
fn build_week(server: &Server, first_key: u32) -> Shell {
    let [days, _] = blocks(HEADING);
    let shell = Shell::of(server);
    for (day, first) in ["mon", "tue", "wed"].into_iter().zip((first_key..).step_by(100_000)) {
        fs::write(shell.path(&format!("{day}.txt")), numbers(first..first + 200_000)).unwrap();
    }
    shell.run(days).ok();
    shell
}

#[test]
fn the_merged_week_is_the_filter_that_all_keys_would_make() {
    let here = Server::start();
    let other = Server::start();
    let shell = build_week(&here, 0);
    build_week(&other, 300_000);
    let [_, partitions] = blocks(HEADING);
    shell.run(&format!("other={}\n{partitions}", other.addr())).ok();

    let all = numbers(0..700_000);
    assert_eq!(here.feed("contains visitors:week --only no", &all).ok(), "");
    let hits = here.feed("contains visitors:week --only maybe", numbers(700_000..800_000)).ok();
    assert!(hits.lines().count() <= 100, "the rate is above 0.001");

    let merged = here.digest("visitors:week");
    here.run("clear visitors:week").ok();
    here.feed("add visitors:week", all).ok();
    assert_eq!(here.digest("visitors:week"), merged);
}

#[test]
fn days_of_any_size_are_stacked() {
    let server = Server::start();
    let shell = Shell::of(&server);
    // Tuesday outgrows its capacity.
    for (day, keys) in [("mon", 0..90_000), ("tue", 50_000..300_000), ("wed", 300_000..301_000)] {
        fs::write(shell.path(&format!("{day}.txt")), numbers(keys)).unwrap();
    }
    let [script] = blocks("Stack filters of any size");
    shell.run(script).ok();
    assert_eq!(server.feed("contains buyers:week --only no", numbers(0..301_000)).ok(), "");
    let hits = server.feed("contains buyers:week --only maybe", numbers(400_000..500_000)).ok();
    assert!(hits.lines().count() <= 100, "the rate is above 0.001");

    let digest = server.digest("buyers:week");
    shell.run(script).ok();
    assert_eq!(server.digest("buyers:week"), digest);
}

#[test]
fn days_that_are_sized_for_themselves_do_not_merge() {
    let server = Server::start();
    for (day, keys) in [("mon", 0..10_000), ("tue", 10_000..20_000)] {
        server.run(&format!("create {day} --capacity 10k --fp-rate 0.001")).ok();
        server.feed(&format!("add {day}"), numbers(keys)).ok();
    }
    let before = server.digest("mon");
    server.run("merge mon --from tue").exits(1, "--stack");
    assert_eq!(server.digest("mon"), before);
}
