//! `restore`, and damaged filters.

use std::fs;

use bloomsmith_client::{Client, Spec};
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::block_until_true;
use bloomsmith_tests::{Proxy, Server, bloomsmith};
use futures_util::future::try_join_all;
use serde_json::json;
use tempfile::TempDir;

use crate::cli::backup::{backed_up, children, create, names, with_dir};
use crate::cli::run::{Cli, Ended, server_with_filter, spawn};

fn server_and_backup() -> (Server, TempDir) {
    let server = Server::start();
    create(&server, &["a", "b"]);
    let dir = backed_up(&server);
    (server, dir)
}

#[test]
fn a_taken_name_is_refused_unless_told_what_to_do() {
    let (server, dir) = server_and_backup();
    for change in ["delete a", "clear b", "add b later"] {
        server.run(change).ok();
    }
    with_dir(&server, "restore DIR", &dir).exits(1, "b already exists; use --replace, --merge");
    with_dir(&server, "restore DIR a typo", &dir).exits(1, "no filter named typo");
    with_dir(&server, "restore DIR --merge --replace", &dir).exits(2, "--merge");
    assert_eq!(names(&server), ["b"]);

    assert_eq!(with_dir(&server, "restore DIR --merge", &dir).ok(), "restored 2 filters\n");
    assert_eq!(server.run("contains b b later").ok(), "maybe\tb\nmaybe\tlater\n");
    server.run("add a later").ok();
    assert_eq!(with_dir(&server, "restore DIR b b --replace", &dir).ok(), "restored 1 filter\n");
    assert_eq!(server.run("contains b b later").ok(), "maybe\tb\nno\tlater\n");
    assert_eq!(server.run("contains a a later").ok(), "maybe\ta\nmaybe\tlater\n");
    assert_eq!(names(&server), ["a", "b"]);
}

#[test]
fn skipping_what_exists_finishes_a_restore_and_then_changes_nothing() {
    let (_, dir) = server_and_backup();
    let mut server = Server::start_with(&["--max-filters", "1"]);
    with_dir(&server, "restore DIR --skip-existing", &dir).exits(1, "restored 1 of 2");
    let first = names(&server).remove(0);
    server.run(&format!("add {first} later")).ok();
    server.stop();
    server.restart_at("127.0.0.1:0", &[]);

    let report = with_dir(&server, "restore DIR --skip-existing", &dir).ok();
    assert_eq!(report, "restored 1 filter, and skipped 1 that existed\n");
    let before = server.run("list --json").json();
    let report = with_dir(&server, "restore DIR --skip-existing --json", &dir).json();
    assert_eq!((&report["restored"], &report["skipped"]), (&json!([]), &json!(["a", "b"])));
    assert_eq!(server.run("list --json").json(), before);
    server.run(&format!("contains {first} {first} later --expect maybe")).ok();
    with_dir(&server, "restore DIR --skip-existing --merge", &dir).exits(2, "--merge");
}

#[test]
fn a_backup_of_version_1_is_restored() {
    let server = Server::start();
    let golden = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/golden/backup-1");
    with_dir(&server, "restore DIR", golden).ok();
    assert_eq!(server.run("contains users alice mallory").ok(), "maybe\talice\nno\tmallory\n");
    assert_eq!(server.run("contains ids 7 8").ok(), "maybe\t7\nno\t8\n");
}

#[test]
fn replacing_many_needs_room_for_only_one_more() {
    let server = Server::start_with(&["--max-filters", "6"]);
    let all = ["a", "b", "c", "d", "e"];
    create(&server, &all);
    let dir = backed_up(&server);
    assert_eq!(with_dir(&server, "restore DIR --replace", &dir).ok(), "restored 5 filters\n");
    assert_eq!(names(&server), all);
}

#[tokio::test]
async fn filters_restored_at_once_outlast_a_kill_of_every_replica() {
    let source = Server::start();
    let client = Client::connect(source.addr()).await.unwrap();
    let fill = async |key: u32| {
        let filter = client.create(format!("f{key}"), Spec::capacity(100)).await?;
        filter.add(key.to_string()).await
    };
    try_join_all((0..150).map(fill)).await.unwrap();
    let dir = backed_up(&source);

    let mut cluster = Cluster::plan(3).start().await;
    let [_, follower, _] = cluster.by_role().await;
    with_dir(&cluster[follower], "restore DIR", &dir).ok();
    (0..3).for_each(|replica| cluster[replica].kill());
    (0..3).for_each(|replica| cluster.restart(replica));
    cluster.settle(0..3).await;
    let client = cluster.client(0).await;
    for key in 0..150 {
        assert!(client.filter(format!("f{key}")).contains(key.to_string()).await.unwrap());
    }
}

#[test]
fn a_merge_that_is_too_full_can_be_forced() {
    let (server, dir) = (Server::start(), tempfile::tempdir().unwrap());
    let add = |first| {
        let keys: Vec<_> = (first..first + 1000).map(|key: u32| key.to_string()).collect();
        server.run(&format!("add f {}", keys.join(" "))).ok();
    };
    server.run("create f --capacity 1000").ok();
    add(0);
    with_dir(&server, "backup DIR", &dir).ok();
    server.run("clear f").ok();
    add(1000);
    with_dir(&server, "restore DIR --merge", &dir).exits(1, "--force");
    with_dir(&server, "restore DIR --merge --force", &dir).warns("f is over capacity");
    assert_eq!(server.run("contains f 0 1000").ok(), "maybe\t0\nmaybe\t1000\n");
}

#[test]
fn a_merge_that_cannot_work_is_refused_first() {
    let (_, dir) = server_and_backup();
    let server = Server::start();
    server.run("create b --capacity 100 --fp-rate 1e-12 --seed 1").ok();
    with_dir(&server, "restore DIR --merge", &dir).exits(1, "b has seed 1, and its backup 0");
    assert_eq!(names(&server), ["b"]);
}

#[test]
fn a_damaged_backup_changes_nothing() {
    let (_, dir) = server_and_backup();
    let server = Server::start();
    let read = |file| fs::read(dir.path().join(file)).unwrap();
    let file = read("000002.bloom");
    let index = String::from_utf8(read("index.json")).unwrap();
    let mut flipped = file.clone();
    flipped[100] ^= 1;
    for (name, contents, phrase) in [
        ("000002.bloom", flipped, "checksum"),
        ("000002.bloom", file[..file.len() - 1].into(), "checksum"),
        ("000002.bloom", read("000001.bloom"), "checksum"),
        ("index.json", index.replace("\"b\":", "\"c\":").into(), "checksum"),
        ("index.json", index.replace("\"file\": 2", "\"file\": 3").into(), "cannot read"),
        ("index.json", index.replace("\"file\": 2", "\"file\": \"../x\"").into(), "not the index"),
        ("index.json", index.replace("\"version\": 1", "\"version\": 2").into(), "version 2"),
        ("index.json", index[..index.len() - 1].into(), "not the index"),
    ] {
        let intact = read(name);
        fs::write(dir.path().join(name), contents).unwrap();
        with_dir(&server, "restore DIR", &dir).exits(1, phrase);
        assert!(names(&server).is_empty());
        fs::write(dir.path().join(name), intact).unwrap();
    }
}

#[test]
fn a_replace_without_room_keeps_the_old_filter() {
    let dir = backed_up(&server_with_filter(""));
    let server = Server::start_with(&["--max-memory", "1MB"]);
    create(&server, &["f"]);
    with_dir(&server, "restore DIR --replace", &dir).exits(1, "restored 0 of 1, and stopped at f");
    assert_eq!(names(&server), ["f"]);
    assert_eq!(server.run("contains f f").ok(), "maybe\tf\n");
}

#[test]
fn a_replace_whose_reply_is_lost_leaves_no_staging_filter() {
    let (server, dir) = server_and_backup();
    let proxy = Proxy::start(server.addr());
    proxy.drop_replies_after("restoring:");
    let words = ["--server", proxy.addr(), "restore", "--replace"];
    let mut restore = spawn(bloomsmith().args(words).arg(dir.path()).arg("a"));
    block_until_true("a staging filter", || {
        names(&server).len() == 3 || restore.try_wait().unwrap().is_some()
    });
    proxy.cut();
    Ended::wait(restore).exits(1, "stopped at a");
    assert_eq!(names(&server), ["a", "b"]);
}

#[test]
fn a_damaged_filter_is_shown_left_out_and_replaced() {
    let (_, good) = server_and_backup();
    let mut server = Server::start();
    // A restored filter has a file of its own, and one that was never added to has none.
    with_dir(&server, "restore DIR a", &good).ok();
    server.run("create b --capacity 10").ok();
    assert!(server.stop().success());
    for file in fs::read_dir(server.data_dir()).unwrap().map(|file| file.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "bits") {
            fs::write(file, "damaged").unwrap();
        }
    }
    server.restart();

    let table = server.run("list").warns("a may have lost keys");
    assert!(
        table.lines().map(|line| line.ends_with("DAMAGED")).eq([false, true, false]),
        "{table}"
    );
    assert!(server.run("list --json").warns(".bits").contains(".bits"));

    let partial = TempDir::new().unwrap();
    let report = with_dir(&server, "backup DIR", &partial).exits(1, "a may have lost keys");
    assert!(report.starts_with("saved 1 filter"), "{report}");
    let place = TempDir::new().unwrap();
    for _ in 0..2 {
        with_dir(&server, "backup DIR --keep 1", &place).exits(1, "a may have lost keys");
    }
    assert_eq!(children(&place).len(), 2, "a backup that lacks a filter prunes nothing");
    let other = Server::start();
    with_dir(&other, "restore DIR a", &partial).exits(1, "a was damaged");
    with_dir(&other, "restore DIR", &partial).exits(1, "a was damaged");
    assert_eq!(names(&other), ["b"]);

    with_dir(&server, "restore DIR a --merge", &good).exits(1, "use --replace");
    with_dir(&server, "restore DIR a --replace", &good).ok();
    assert_eq!(server.run("contains a a").ok(), "maybe\ta\n");
    assert_eq!(names(&server), ["a", "b"]);
}
