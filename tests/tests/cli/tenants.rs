//! Policies and templates, and what backups keep of them.

use std::fs;

use bloomsmith_tests::Server;
use bloomsmith_tests::wait::block_until_true;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cli::backup::{backed_up, names, with_dir};
use crate::cli::run::{Cli, numbers, server_with_filter};

fn policy(server: &Server, name: &str) -> Value {
    server.run(&format!("info {name} --json")).json()["policy"].clone()
}

fn templates(server: &Server) -> Value {
    server.run("template list --json").json()
}

#[test]
fn update_changes_only_what_it_is_given() {
    let server = Server::start();
    server.run("create f --capacity 100 --ttl 24h --max-bytes 16MiB").ok();
    let updated = server.run("update f --idle-ttl 1h --protect --when-full degrade").ok();
    assert_eq!(
        updated.trim_end(),
        "updated f: ttl 1day, idle ttl 1h, max bytes 16.0 MiB, protected, when full degrade"
    );
    let shown = server.run("info f").ok();
    for fact in ["policy", "created", "last written", "expires"] {
        assert!(shown.lines().any(|line| line.starts_with(fact)), "{shown}");
    }
    server.run("delete f").exits(1, "protected");

    server.run("update f --ttl none --max-bytes None --unprotect").ok();
    let expected = json!({
        "ttl_seconds": null, "idle_ttl_seconds": 3600.0, "max_bytes": null, "protect": false,
    });
    assert_eq!(policy(&server, "f"), expected);
    server.run("delete f").ok();
}

#[test]
fn values_with_two_meanings_are_refused() {
    let server = Server::start();
    server.run("update f").exits(2, "--ttl");
    server.run("update f --ttl 0s").exits(2, "\"none\" removes it");
    server.run("update f --max-bytes 0B").exits(2, "more than zero");
    server.run("update f --max-bytes 16").exits(2, "no unit");
    server.run("update f --protect --unprotect").exits(2, "cannot be used with");
    server.run("create f --capacity 100 --ttl 0s").exits(2, "more than zero");
    server.run("import f file --merge --ttl 1h").exits(2, "cannot be used with");
}

#[test]
fn creating_again_keeps_an_edited_policy_and_says_so() {
    let server = Server::start();
    server.run("create f --capacity 100 --ttl 24h").ok();
    server.run("create f --capacity 100 --ttl 24h").ok();
    server.run("update f --ttl 48h").ok();
    server.run("create f --capacity 100").ok();
    server.run("create f --capacity 100 --ttl 24h").warns("keeps its policy (ttl 2days");
    assert_eq!(policy(&server, "f")["ttl_seconds"], 172_800.0);
}

#[test]
fn a_filter_expires() {
    let server = server_with_filter("--ttl 1s");
    block_until_true("the filter to expire", || names(&server).is_empty());
}

#[test]
fn a_window_shows_what_it_reserves() {
    let server = Server::start();
    assert!(server.run("create w --capacity 1M --window 1h").ok().contains("MiB reserved"));
    assert!(server.run("status").ok().contains("MiB reserved"));
}

#[test]
fn keys_are_read_by_the_spec_of_the_longest_template() {
    let server = Server::start();
    server.run("template set t: --capacity 100").ok();
    server.run("template set t:ids: --capacity 100 --key-type int64 --max-filters 1").ok();
    server.run("template set t:ids:1x --capacity 100").ok();

    assert_eq!(server.run("contains t:ids:1 7").ok(), "no\t7\n");
    server.run("add t:ids:1 seven").exits(1, "seven");
    assert!(names(&server).is_empty());
    server.run("add t:ids:1 007").ok();
    assert_eq!(server.run("contains t:ids:1 7").ok(), "maybe\t7\n");
    assert_eq!(server.feed("dedup t:words", "a\nb\na\n").ok(), "a\nb\n");
    server.run("add t:ids:2 7").exits(1, "--max-filters");
    server.run("add other a").exits(1, "other");
    assert!(server.run("template list t:ids:").ok().contains("1 of 1"));

    server.run("template delete t:").ok();
    server.run("add t:new a").exits(1, "t:new");
    server.run("template delete t:").exits(1, "template");
    assert_eq!(names(&server), ["t:ids:1", "t:words"]);
}

#[test]
fn a_cap_stops_a_load_and_keeps_what_was_added() {
    let server = Server::start();
    server.run("create f --capacity 100 --max-bytes 4KiB").ok();
    server.feed("add f", numbers(0..100)).ok();
    server.feed("add f", numbers(100..100_000)).exits(1, "--max-bytes");
    server.feed("contains f --expect maybe", numbers(0..100)).ok();
}

fn server_with_rules() -> Server {
    let server = Server::start();
    for words in [
        "template set a: --capacity 100 --fp-rate 0.0123456789 --idle-ttl 30d --max-filters 5",
        "template set a:w: --capacity 100 --window 90s --max-total-bytes 1GiB --seed 7",
        "template set b: --bits 1024 --hashes 3 --protect",
        "template set g: --capacity 100 --scheme guava --funnel long",
        "add a:1 key",
        "create kept --capacity 100 --ttl 36500ms --max-bytes 1MiB",
        "update kept --ttl 1000d --protect --when-full degrade",
    ] {
        server.run(words).ok();
    }
    server
}

#[test]
fn a_backup_holds_policies_and_templates() {
    let source = server_with_rules();
    let dir = backed_up(&source);
    let target = Server::start();
    let restored = with_dir(&target, "restore DIR", &dir).ok();
    assert_eq!(restored.trim_end(), "restored 2 filters and 4 templates");
    assert_eq!(templates(&target), templates(&source));
    for name in ["a:1", "kept"] {
        assert_eq!(policy(&target, name), policy(&source, name));
    }
    assert_eq!(target.run("info kept --json").json()["spec"]["when_full"], "degrade");
}

#[test]
fn a_restore_replaces_only_what_it_may() {
    let server = server_with_rules();
    let dir = backed_up(&server);
    let saved = templates(&server);
    server.run("template set a: --capacity 999").ok();
    server.run("add a:1 later").ok();
    let edited = templates(&server);

    with_dir(&server, "restore DIR --replace", &dir).exits(1, "kept is protected");
    server.run("contains a:1 later --expect maybe").ok();
    with_dir(&server, "restore DIR --merge", &dir).warns("differs from its backup");
    server.run("update kept --unprotect").ok();
    with_dir(&server, "restore DIR a:1 --replace", &dir).ok();
    assert_eq!(templates(&server), edited);

    with_dir(&server, "restore DIR --replace", &dir).ok();
    assert_eq!(templates(&server), saved);
    assert_eq!(policy(&server, "kept")["protect"], true);
    assert_eq!(names(&server), ["a:1", "kept"]);
}

#[test]
fn a_backup_of_a_prefix_holds_the_templates_under_it() {
    let server = server_with_rules();
    let dir = TempDir::new().unwrap();
    let saved = with_dir(&server, "backup DIR --prefix a:w --json", &dir).json();
    assert_eq!(saved["templates"], json!(["a:w:"]));
}

#[test]
fn a_pattern_is_not_taken_for_a_prefix() {
    let server = server_with_rules();
    let dir = TempDir::new().unwrap();
    with_dir(&server, "backup DIR --prefix a:*", &dir).exits(1, "try \"a:\"");
    server.run("list --prefix a:*").warns("plain text");
}

#[test]
fn a_merge_from_a_backup_says_which_policy_it_left() {
    let server = server_with_rules();
    let dir = backed_up(&server);
    server.run("update kept --ttl 1h").ok();
    with_dir(&server, "restore DIR --merge", &dir).warns("kept keeps its policy (ttl 1h");
}

#[test]
fn a_scoped_token_restores_its_filters_and_no_template() {
    let source = Server::start();
    source.run("template set a: --capacity 100").ok();
    source.run("add a:1 key").ok();
    let dir = backed_up(&source);
    let files = TempDir::new().unwrap();
    let write = |name: &str, text: &str| {
        let path = files.path().join(name);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    };
    let token = "5f0c2b7e9a41d8366c1e";
    let scoped = write("scoped", &format!("admin a: {token}\n"));
    let server = Server::start_with(&["--scoped-token-file", &scoped]);
    let restore = format!("--token-file {} restore DIR", write("token", token));

    let restored = with_dir(&server, &restore, &dir).warns("is not restored");
    assert_eq!(restored.trim_end(), "restored 1 filter");
    with_dir(&server, &format!("{restore} a:1 --replace"), &dir).exits(1, "not scoped");
}
