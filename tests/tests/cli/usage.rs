//! Arguments, help and completions.

use bloomsmith_tests::{Server, bloomsmith};

use crate::cli::run::{Cli, feed, server_with_filter};

const COMMANDS: [&str; 17] = [
    "create",
    "add",
    "contains",
    "search",
    "dedup",
    "merge",
    "info",
    "list",
    "clear",
    "delete",
    "rename",
    "export",
    "import",
    "bench",
    "status",
    "remove-replicas",
    "recover",
];

#[test]
fn wrong_usage_exits_with_2_and_names_the_cause() {
    let server = Server::start();
    for (words, cause) in [
        ("create f", "--capacity"),
        ("create f --capacity 0", "whole number"),
        ("create f --capacity 1.000", "whole number"),
        ("create f --capacity 10 --bits 64 --hashes 2", "cannot be used with"),
        ("create f --bits 64", "--hashes"),
        ("create f --capacity 10 --fp-rate 2", "rate"),
        ("create f --capacity 10 --fp-rate NaN", "rate"),
        ("create f --capacity 10 --window 24", "--window"),
        ("create f --capacity 10 --scheme guava", "--funnel"),
        ("create grüße --capacity 10", "name"),
        ("add f a --file keys.txt", "cannot be given beside --file"),
        ("contains f --only yes", "maybe, no"),
        ("add f a --csv id", "not from arguments"),
        ("add f --csv 0", "from 1"),
        ("add f --delimiter ;", "--csv"),
        ("add f --csv id --delimiter ab", "one ASCII character"),
        ("add f --csv id --json-field id", "cannot be used with"),
        ("add f --json-field a..b", "a field's path"),
        ("info f --format guava", "--offline"),
        ("merge f", "--from"),
        ("import f - --format guava", "--funnel"),
        ("import f - --force", "--merge"),
        ("import f", "<FILE>"),
        ("import f - --redis-key k", "--redis"),
        ("import f - --merge --capacity 5", "cannot be used with"),
        ("import f - --expect a", "a native file"),
        ("import f - --key-type int64", "only a file from RedisBloom or Spark"),
        ("export f - --format spark", "native, guava]"),
        ("search a", "--in"),
        ("search --in f --prefix f", "cannot be used with"),
        ("search --in f g --file keys.txt", "cannot be given beside --file"),
    ] {
        assert_eq!(server.run(words).exits(2, cause), "", "{words}");
    }
}

#[test]
fn the_server_is_named_by_flag_before_environment() {
    let server = server_with_filter("");
    let list = |variable: &str, flags: &[&str]| {
        feed(bloomsmith().env("BLOOMSMITH_SERVER", variable).arg("list").args(flags), "")
    };
    assert!(list(server.addr(), &[]).ok().contains("\nf "));
    assert!(list("no address", &["--server", server.addr()]).ok().contains("\nf "));
    list("no address", &[]).exits(2, "no address");
}

#[test]
fn every_command_has_help_with_its_own_flags_first() {
    for command in COMMANDS {
        let help = feed(bloomsmith().args([command, "--help"]), "").ok();
        assert!(help.contains(&format!(" {command} [OPTIONS]")), "{help}");
        let (own, shared) = help.split_once("\nConnection:\n").unwrap();
        assert!(own.contains("\nOptions:\n") && !own.contains("--server <"), "{help}");
        assert!(
            shared.trim_start().starts_with("--server <") && !shared.contains("--json  "),
            "{help}"
        );
    }
}

#[test]
fn completions_know_every_command() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = feed(bloomsmith().args(["completions", shell]), "").ok();
        for word in COMMANDS.iter().chain(&["fp-rate"]) {
            assert!(script.contains(word), "{shell} lacks {word}");
        }
    }
    feed(bloomsmith().args(["completions", "cmd"]), "").exits(2, "bash");
}
