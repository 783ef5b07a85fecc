//! What works with no server.

use std::fs;
use std::path::Path;
use std::process::Command;

use bloomsmith_tests::{Server, bloomsmith};
use serde_json::Value;
use tempfile::tempdir;

use crate::cli::foreign_files::SPARK_LONGS;
use crate::cli::mock_redis::{DUMP_OF_1000, FALSE_POSITIVES};
use crate::cli::run::{Cli, feed, numbers};

/// Runs commands in a directory, with settings under which any use of a server fails.
struct NoServer<'a>(&'a Path);

impl Cli for NoServer<'_> {
    fn cmd(&self, words: &str) -> Command {
        let mut command = bloomsmith();
        command.env("BLOOMSMITH_SERVER", "no address").current_dir(self.0);
        command.args(words.split_whitespace());
        command
    }
}

#[test]
fn a_file_answers_and_is_described_as_its_filter_was() {
    let server = Server::start();
    let dir = tempdir().unwrap();
    let offline = NoServer(dir.path());
    for (name, flags) in [
        ("grown", "--capacity 500"),
        ("ints", "--capacity 5000 --key-type int64 --seed 7"),
        ("windowed", "--capacity 5000 --window 1d"),
        ("guava", "--capacity 5000 --scheme guava --funnel utf16"),
    ] {
        server.run(&format!("create {name} {flags}")).ok();
        server.feed(&format!("add {name}"), numbers(0..3000)).ok();
        feed(server.cmd(&format!("export {name} {name}")).current_dir(&dir), "").ok();

        let keys = numbers(0..20_000);
        let answers = server.feed(&format!("contains {name}"), &keys).ok();
        assert!(offline.feed(&format!("contains --offline {name}"), &keys).ok() == answers);
        let mut info = server.run(&format!("info {name} --json")).json();
        for unknown_to_a_file in ["uid", "created_at", "written_at"] {
            info[unknown_to_a_file] = Value::Null;
        }
        info["reserved_bytes"] = 0.into();
        assert_eq!(offline.run(&format!("info --offline {name} --json")).json(), info);
    }
    assert!(offline.run("info --offline grown").ok().contains(&server.digest("grown")));
    let table = offline.feed("contains --offline ints --csv id --only maybe", "id,n\n007,x\n").ok();
    assert_eq!(table, "id,n\n007,x\n");
    offline.run("contains --offline ints 7 --expect no").exits(3, "1 key did not have");

    feed(server.cmd("export guava java --format guava").current_dir(&dir), "").ok();
    offline.run("contains --offline java 7 --format guava --funnel utf16 --expect maybe").ok();
    offline.run("contains --offline java 7").exits(1, "name the format");
}

#[test]
fn the_files_of_redisbloom_and_spark_are_read_too() {
    let dir = tempdir().unwrap();
    let offline = NoServer(dir.path());
    fs::write(dir.path().join("redis"), DUMP_OF_1000).unwrap();
    fs::write(dir.path().join("spark"), SPARK_LONGS).unwrap();
    let words = "contains --offline redis --format redisbloom --only maybe";
    assert_eq!(offline.feed(words, numbers(0..20_000)).ok(), numbers(0..1000) + FALSE_POSITIVES);
    let info = offline.run("info --offline redis --format redisbloom").ok();
    assert_eq!(info.matches("\n  redisbloom, from an import: ").count(), 4, "{info}");

    let spark = "--offline spark --format spark --key-type int64";
    assert_eq!(offline.run(&format!("contains {spark} -7 5000")).ok(), "maybe\t-7\nno\t5000\n");
    assert_eq!(
        offline.run(&format!("info {spark} --json")).json()["bases"][0]["scheme"],
        "spark-v2"
    );
}

#[test]
fn a_damaged_file_gives_no_answer() {
    let server = Server::start();
    let dir = tempdir().unwrap();
    let offline = NoServer(dir.path());
    server.run("create f --capacity 5000").ok();
    let mut file = server.run("export f -").bytes();
    fs::write(dir.path().join("cut"), &file[..file.len() - 1]).unwrap();
    file[1000] ^= 1;
    fs::write(dir.path().join("flipped"), &file).unwrap();
    for (name, cause) in
        [("cut", "cut short"), ("flipped", "damaged"), ("none", "cannot open"), ("-", "a pipe")]
    {
        assert_eq!(offline.run(&format!("contains --offline {name} a")).exits(1, cause), "");
        assert_eq!(offline.run(&format!("info --offline {name}")).exits(1, cause), "");
    }
}

#[test]
fn a_dry_run_gives_the_sizes_that_the_filter_then_takes() {
    let server = Server::start();
    let dir = tempdir().unwrap();
    let offline = NoServer(dir.path());
    let size = |name| server.run(&format!("info {name} --json")).json()["size_bytes"].as_u64();
    let plan = |flags| offline.run(&format!("create f {flags} --dry-run --json")).json();

    for (name, flags) in [("f", "--capacity 10k"), ("raw", "--bits 1M --hashes 3")] {
        let created = server.run(&format!("create {name} {flags} --json")).json();
        let plan = plan(flags);
        assert_eq!(
            [&plan["spec"], &plan["size_bytes"]],
            [&created["spec"], &created["size_bytes"]]
        );
    }
    let first = size("f").unwrap();
    server.feed("add f", numbers(0..12_000)).ok();
    assert_eq!(plan("--capacity 10k")["first_growth_bytes"], size("f").unwrap() - first);

    // From 1 MiB, a growth only doubles it.
    let flags = "--capacity 150k --fp-rate 1e-12";
    server.run(&format!("create large {flags}")).ok();
    let first = size("large").unwrap();
    server.feed("add large", numbers(0..180_000)).ok();
    let growth = size("large").unwrap() - first;
    assert!(first >= 1 << 20 && (1..=first).contains(&growth), "{first}, and {growth} more");
    assert_eq!(plan(flags)["first_growth_bytes"], growth);

    // So long that no slot ends during the test.
    let flags = "--capacity 10k --window 3650d";
    server.run(&format!("create w {flags}")).ok();
    server.run("add w a").ok();
    assert_eq!(plan(flags)["size_bytes"], 7 * size("w").unwrap());
    server.feed("add w", numbers(1..10_000)).ok();
    assert_eq!(plan(flags)["burst_bytes"], size("w").unwrap());

    let flags = "--capacity 150k --fp-rate 1e-12 --window 3650d";
    server.run(&format!("create burst {flags}")).ok();
    server.feed("add burst", numbers(0..150_000)).ok();
    assert_eq!(plan(flags)["burst_bytes"], size("burst").unwrap());

    let text = offline.run("create big --capacity 1B --fp-rate 1% --dry-run").ok();
    assert!(text.starts_with("big would take 1.2 GiB, and "), "{text}");
    offline.run("create f --bits 64 --hashes 2 --window 1h --dry-run").exits(2, "window");
    offline.run("create f --capacity 1.8e19 --dry-run").exits(1, "over 16 EiB");
}
