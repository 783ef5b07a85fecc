//! Importing the files of Spark, Guava and RedisBloom.

use bloomsmith_tests::Server;

use crate::cli::mock_redis::DUMP_OF_1000;
use crate::cli::run::{Cli, numbers};

/// From spark-sketch 4.1.0: `BloomFilter.create(200, 0.001)`, given the longs from -100 to 99.
pub const SPARK_LONGS: &[u8] = include_bytes!("golden/spark-longs.bin");

#[test]
fn a_wrong_guess_at_sparks_type_is_refused_or_warned_of() {
    let server = Server::start();
    let import =
        |flags: &str| server.feed(&format!("import f - --format spark {flags}"), SPARK_LONGS);
    import("--expect 7").exits(1, "does not have expected key 1 of 1");
    import("--key-type int64 --expect 7 --expect 5000").exits(1, "expected key 2 of 2");
    import("--key-type int64 --expect seven").exits(2, "--expect: key 1 ");
    server.run("info f").exits(1, "f");

    let report = import("--key-type int64 --fp-rate 1% --expect -7 --expect 99").ok();
    assert!(report.ends_with(", 1 base\n"));
    server.feed("contains f --expect maybe", numbers(0..100)).ok();
    let digest = server.digest("f");
    import("--merge").warns("with a wrong --key-type");
    import("--merge --expect 7").ok();
    assert_eq!(server.digest("f"), digest);
}

#[test]
fn a_guava_file_grows_only_if_it_is_stacked() {
    let server = Server::start();
    server.run("create java --capacity 1000 --fp-rate 1e-6 --scheme guava --funnel long").ok();
    server.feed("add java", numbers(0..500)).ok();
    let file = server.run("export java - --format guava").bytes();
    let import = |words: &str| server.feed(&format!("import {words} --format guava"), &file);
    import("f - --funnel int --stack --expect 7").exits(1, "check its funnel");
    import("f - --funnel long --capacity 100").exits(2, "only with stack");
    import("plain - --funnel long").warns("with a wrong --funnel");

    import("f - --funnel long --stack --capacity 100 --fp-rate 1e-4 --expect 7").ok();
    server.feed("add f", numbers(500..20_000)).ok();
    server.feed("contains f --expect maybe", numbers(0..20_000)).ok();
    let info = server.run("info f --json").json();
    assert_eq!([&info["spec"]["scheme"], &info["bases"][0]["scheme"]], ["native", "guava"]);
    server.run("export f - --format guava").exits(1, "no bases");

    server.run("create native --capacity 100 --key-type int64").ok();
    import("native - --funnel long --merge --expect 7").exits(1, "--stack");
    import("native - --funnel long --merge --stack --expect 7").ok();
    server.feed("contains native --expect maybe", numbers(0..500)).ok();
}

#[test]
fn a_dump_is_checked_before_it_is_imported() {
    let server = Server::start();
    let import = |flags: &str, file: &[u8]| {
        server.feed(&format!("import f - --format redisbloom {flags}"), file)
    };
    import("", &DUMP_OF_1000[..2000]).exits(1, "cut short");
    import("", SPARK_LONGS).exits(1, "not a dump");
    import("--hex --expect 3130303030", DUMP_OF_1000).exits(1, "expected key 1 of 1");
    import("--hex --expect 393939", DUMP_OF_1000).ok();
}
