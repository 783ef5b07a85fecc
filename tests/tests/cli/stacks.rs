//! `merge --stack`, several sources, and filters with bases.

use bloomsmith_tests::Server;
use serde_json::Value;

use crate::cli::backup::{backed_up, with_dir};
use crate::cli::foreign_files::SPARK_LONGS;
use crate::cli::mock_redis::DUMP_OF_1000;
use crate::cli::run::{Cli, numbers};

/// An empty `all`, and `p0`, `p1` and so on, each of another size and with 1,000 keys of its own.
fn server_with_parts(count: u32) -> Server {
    let server = Server::start();
    server.run("create all --capacity 100 --fp-rate 0.001").ok();
    for part in 0..count {
        let capacity = 300 + 100 * part;
        server.run(&format!("create p{part} --capacity {capacity} --fp-rate 1e-6")).ok();
        server.feed(&format!("add p{part}"), numbers(1000 * part..1000 * (part + 1))).ok();
    }
    server
}

#[test]
fn several_sources_are_stacked_one_after_another() {
    let server = server_with_parts(3);
    server.run("merge all --from p0").exits(1, "--stack");
    let one = server.run("merge all --from p0 --stack --json").json();
    let fields: Vec<_> = one.as_object().unwrap().keys().map(String::as_str).collect();
    let expected =
        "added_bits base_count dry_run estimated_count estimated_fp_rate name over_capacity";
    assert_eq!(fields.len(), 7);
    assert!(expected.split(' ').all(|field| fields.contains(&field)), "{one}");
    assert_eq!(one["base_count"], 1);

    let merge = "merge all --from p0 --from p1 --from p2 --stack";
    let judged = server.run(&format!("{merge} --dry-run")).warns("judges each source alone");
    assert!(judged.lines().all(|line| line.starts_with("would merge p")), "{judged}");
    assert!(judged.ends_with(", 2 bases\n"), "{judged}");
    let reports = server.run(&format!("{merge} --json")).json();
    let column = |field: &str| -> Vec<Value> {
        reports.as_array().unwrap().iter().map(|report| report[field].clone()).collect()
    };
    assert_eq!(column("source"), ["p0", "p1", "p2"]);
    assert_eq!(column("base_count"), [1, 2, 3]);
    assert_eq!(reports[0]["added_bits"], 0);
    server.feed("contains all --expect maybe", numbers(0..3000)).ok();
}

#[test]
fn a_merge_that_stops_says_what_it_did() {
    let server = server_with_parts(3);
    let merge = "merge all --stack --from p0 --from p1 --from typo --from p2";
    let stopped = "p0, p1 into all, but stopped at typo, and did not try p2: ";
    server.run(&format!("{merge} --dry-run")).exits(1, &format!("would merge {stopped}"));
    server.run("contains all 0 --expect no").ok();
    server.run(merge).exits(1, &format!("merged {stopped}"));
    assert_eq!(server.run("contains all 0 1000 2000 --only maybe").ok(), "0\n1000\n");
    server.run("merge all --from typo --from p2").exits(1, "error: stopped at typo, and did not");
}

#[test]
fn info_lists_a_few_bases_and_sums_up_many() {
    let server = server_with_parts(11);
    assert!(!server.run("info all").ok().contains("bases"));
    server.run("merge all --from p0 --stack").ok();
    let uid = server.run("info p0 --json").json()["uid"].as_str().unwrap().to_owned();
    let info = server.run("info all").ok();
    assert!(info.contains(&format!("\nbases            1\n  native, from {uid}: ")), "{info}");

    let sources: String = (1..11).map(|part| format!(" --from p{part}")).collect();
    assert_eq!(server.run(&format!("merge all --stack{sources}")).ok().lines().count(), 10);
    let info = server.run("info all").ok();
    assert!(
        info.contains("\nbases            11\n  11 native: ") && !info.contains(&uid),
        "{info}"
    );
}

#[test]
fn a_rate_that_bases_raise_is_not_blamed_on_the_capacity() {
    let server = server_with_parts(0);
    server.run("create coarse --capacity 1000 --fp-rate 0.1").ok();
    server.feed("add coarse", numbers(0..900)).ok();
    let merge = "merge all --from coarse --stack";
    let excess = "above its rate, counting 1 base";
    server.run(merge).exits(1, "twice");
    server.run(&format!("{merge} --force --dry-run")).warns(&format!("all would be {excess}"));
    server.run(&format!("{merge} --force")).warns(&format!("all is {excess}"));
    server.run("add all a").warns(excess);
    assert!(server.run("list --prefix all").ok().contains(excess));
}

#[test]
fn stacked_and_imported_filters_come_back_from_a_backup() {
    let server = server_with_parts(2);
    server.run("merge all --from p0 --from p1 --stack").ok();
    server.feed("import redis - --format redisbloom", DUMP_OF_1000).ok();
    let import = "import spark - --format spark --key-type int64 --fp-rate 1% --expect 1";
    server.feed(import, SPARK_LONGS).ok();
    let names = ["all", "redis", "spark"];
    for name in names {
        server.run(&format!("add {name} 9999")).ok();
    }
    let dir = backed_up(&server);

    let other = Server::start();
    with_dir(&other, "restore DIR", &dir).ok();
    with_dir(&other, "restore DIR --merge", &dir).ok();
    for name in names {
        let bases =
            |server: &Server| server.run(&format!("info {name} --json")).json()["bases"].take();
        assert_eq!(bases(&other), bases(&server));
        assert_eq!(other.digest(name), server.digest(name));
        let answers =
            |server: &Server| server.feed(&format!("contains {name}"), numbers(0..10_000)).ok();
        assert!(answers(&other) == answers(&server));
    }
    // The restored sources have new uids, and must not be stacked twice.
    assert!(other.run("merge all --from p0 --stack").ok().ends_with(", 2 bases\n"));
}
