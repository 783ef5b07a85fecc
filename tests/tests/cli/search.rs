//! `search`.

use bloomsmith_tests::Server;

use crate::cli::run::{Cli, numbers};

/// `day:1` has a and b, `day:2` has b and c, and `other` has d.
fn server_with_days() -> Server {
    let server = Server::start();
    for (name, flags, keys) in
        [("day:1", "", "a b"), ("day:2", "--seed 2", "b c"), ("other", "", "d")]
    {
        server.run(&format!("create {name} --capacity 30k --fp-rate 1e-12 {flags}")).ok();
        server.run(&format!("add {name} {keys}")).ok();
    }
    server
}

#[test]
fn each_key_gets_the_filters_that_may_have_it() {
    let server = server_with_days();
    let answers = "maybe\tday:1\ta\nmaybe\tday:1 day:2\tb\nno\t\td\n";
    for words in [
        "--prefix day: a b d",
        "--in day:2 --in day:1 a b d",
        "a --in day:1 b --in day:2 --in day:1 d",
    ] {
        assert_eq!(server.run(&format!("search {words}")).ok(), answers, "{words}");
    }
    assert_eq!(server.run("search --prefix day: b d --any").ok(), "maybe\t\tb\nno\t\td\n");
    assert_eq!(server.run("search --prefix day: a d c --only maybe").ok(), "a\nc\n");
    assert_eq!(server.run("search --prefix= --hex 64").ok(), "maybe\tother\t64\n");
    server.run("search --prefix day: a d --expect maybe").exits(3, "1 key did not have");
}

#[test]
fn records_are_printed_whole_and_in_order() {
    let server = server_with_days();
    server.feed("add day:1", numbers(0..20_000)).ok();
    server.feed("add day:2", numbers(10_000..30_000)).ok();
    let mut table = "n,id\n".to_owned();
    let mut expected = "answer\tfilters\tn,id\n".to_owned();
    let labels = ["maybe\tday:1", "maybe\tday:1 day:2", "maybe\tday:2", "no\t"];
    for id in 0..40_000 {
        table += &format!("x,{id}\n");
        expected += &format!("{}\tx,{id}\n", labels[id / 10_000]);
    }
    assert!(server.feed("search --prefix day: --csv id", table).ok() == expected);

    let records = "{\"id\":\"a\"}\n{\"id\":\"z\"}\n{}\n";
    let ended = server.feed("search --prefix day: --json-field id --only no", records);
    assert_eq!(ended.exits(1, "(2 keys before it looked up"), "{\"id\":\"z\"}\n");
}

#[test]
fn a_missing_filter_is_an_error_unless_it_is_allowed() {
    let server = server_with_days();
    assert_eq!(server.run("search --in day:1 --in typo").exits(1, "typo"), "");
    server.run("search --prefix typo a").exits(1, "typo");
    server.run("search --prefix day:* a").exits(1, "so try \"day:\"");
    assert_eq!(server.run("search --prefix typo a --allow-missing").ok(), "no\t\ta\n");
    let ended = server.run("search --in day:0 --in day:1 a z --allow-missing --summary");
    assert!(ended.stderr.ends_with("; missing: day:0\n"), "{}", ended.stderr);
    let answers = ended.exits(0, "searched 1 filter for 2 keys: 1 maybe, combined");
    assert_eq!(answers, "maybe\tday:1\ta\nno\t\tz\n");
}

#[test]
fn the_summary_has_the_rate_that_absent_keys_meet() {
    let server = Server::start();
    for part in 0..4 {
        server.run(&format!("create p{part} --capacity 5000 --fp-rate 2%")).ok();
        server.feed(&format!("add p{part}"), numbers(5000 * part..5000 * (part + 1))).ok();
    }
    let ended = server.feed("search --prefix p --only maybe --summary", numbers(50_000..100_000));
    let told: f64 = ended.stderr.split_whitespace().next_back().unwrap().parse().unwrap();
    let hits = ended.exits(0, "searched 4 filters for 50,000 keys").lines().count();
    assert!((hits as f64 / 50_000.0 / told - 1.0).abs() < 0.15, "{hits} hits at {told}");
}

#[test]
fn keys_are_read_in_the_type_of_the_filters_or_their_template() {
    let server = server_with_days();
    server.run("template set ids: --capacity 100 --fp-rate 1e-9 --key-type int64").ok();
    for selection in ["--in ids:1", "--prefix ids:", "--prefix ids:1", "--prefix id"] {
        assert_eq!(server.run(&format!("search {selection} 7")).ok(), "no\t\t7\n");
        server.run(&format!("search {selection} seven")).exits(1, "decimal integers");
    }
    server.run("add ids:2 7 -1").ok();
    for selection in ["--in ids:1 --in ids:2", "--prefix ids:"] {
        let answers = server.run(&format!("search {selection} 007 -1")).ok();
        assert_eq!(answers, "maybe\tids:2\t007\nmaybe\tids:2\t-1\n");
    }
    assert_eq!(server.run("search --in day:1 --in ids:2 7").exits(1, "ids:2"), "");
}
