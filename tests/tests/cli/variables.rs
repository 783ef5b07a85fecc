//! Settings from the environment, and `--timeout`.

use std::process::Command;

use bloomsmith_tests::{Server, bloomsmith};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::cli::run::{Cli, Ended, feed};

fn list(server: &Server, name: &str, value: &str) -> Ended {
    feed(bloomsmith().arg("list").env("BLOOMSMITH_SERVER", server.addr()).env(name, value), "")
}

/// A server that fails to start: if nothing else stops it, its data directory is a file.
fn failing_serve(variables: &[(&str, &str)]) -> Ended {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("file");
    std::fs::write(&file, "").unwrap();
    let mut command = bloomsmith();
    command.arg("serve").env("BLOOMSMITH_LISTEN", "127.0.0.1:0").env("BLOOMSMITH_DATA_DIR", file);
    feed(command.envs(variables.iter().copied()), "")
}

#[test]
fn a_switch_takes_the_usual_words() {
    let server = Server::start();
    for (words, is_on) in [(["1", "true", "YES"], true), (["0", "false", "no"], false)] {
        for word in words {
            list(&server, "BLOOMSMITH_ALLOW_PLAINTEXT", word).ok();
            let variables = [("BLOOMSMITH_ADMIN_TOKEN", ""), ("BLOOMSMITH_ALLOW_ANONYMOUS", word)];
            let cause = if is_on { "BLOOMSMITH_DATA_DIR" } else { "ADMIN_TOKEN is empty" };
            failing_serve(&variables).exits(1, cause);
        }
    }
}

#[test]
fn an_empty_variable_is_unset() {
    let empty =
        |names: &'static str| names.split(' ').map(|name| (format!("BLOOMSMITH_{name}"), ""));
    let mut env = Command::new("env");
    let names = "TLS_CERT TLS_KEY TLS_CA REPLICAS MAX_MEMORY LOG_FORMAT ADMIN_LISTEN ALLOW_PEER \
                 ALLOW_PLAINTEXT READ_TOKEN_FILE READ_TOKEN TIMEOUT";
    env.args(empty(names).map(|(name, _)| format!("{name}=")));
    let server = Server::start_under(env, &["--allow-anonymous"]);
    let names = "SERVER CONSISTENCY TIMEOUT TLS_CA TOKEN TOKEN_FILE ALLOW_PLAINTEXT";
    feed(server.cmd("list").envs(empty(names)), "").ok();
}

#[test]
fn an_error_about_a_variable_names_it() {
    let server = Server::start();
    for (name, value, status) in [
        ("BLOOMSMITH_ALLOW_PLAINTEXT", "maybe", 2),
        ("BLOOMSMITH_CONSISTENCY", "all", 2),
        ("BLOOMSMITH_TIMEOUT", "30", 2),
        ("BLOOMSMITH_TIMEOUT", "0s", 2),
        ("BLOOMSMITH_SERVER", "no address", 2),
        ("BLOOMSMITH_TLS_CA", "missing.pem", 1),
        ("BLOOMSMITH_TOKEN_FILE", "missing.txt", 1),
    ] {
        list(&server, name, value).exits(status, name);
    }
    for (name, value, status) in [
        ("BLOOMSMITH_MAX_MEMORY", "plenty", 2),
        ("BLOOMSMITH_REPLICAS", "127.0.0.1:1,no port", 2),
        ("BLOOMSMITH_TLS_CERT", "without-a-key.pem", 2),
        ("BLOOMSMITH_LISTEN", "no port", 1),
        ("BLOOMSMITH_READ_TOKEN_FILE", "missing.txt", 1),
        ("BLOOMSMITH_ADMIN_TOKEN", "short", 1),
    ] {
        failing_serve(&[(name, value)]).exits(status, name);
    }
}

#[test]
fn an_error_about_a_flag_names_no_variable() {
    let server = Server::start();
    for words in ["list --timeout soon", "create f", "list --tls-ca missing.pem"] {
        let mut command = server.cmd(words);
        let ended = feed(command.env("BLOOMSMITH_TIMEOUT", "5s"), "");
        assert!(ended.code != Some(0) && !ended.stderr.contains("BLOOMSMITH"), "{}", ended.stderr);
    }
}

#[test]
fn the_timeout_comes_from_the_flag_or_else_the_variable() {
    let server = Server::start();
    server.signal(Signal::STOP);
    list(&server, "BLOOMSMITH_TIMEOUT", "200ms").exits(1, "200ms");
    let mut command = server.cmd("list --timeout 300ms");
    feed(command.env("BLOOMSMITH_TIMEOUT", "1h"), "").exits(1, "300ms");
}

#[test]
fn an_empty_token_file_variable_does_not_open_the_server() {
    for role in ["READ", "WRITE", "ADMIN"] {
        let name = format!("BLOOMSMITH_{role}_TOKEN_FILE");
        failing_serve(&[(&name, "")]).exits(1, &format!("{name} is empty"));
    }
}

#[test]
fn a_misspelt_log_level_is_refused() {
    for value in ["warning", "verbose,bloomsmith=debug"] {
        failing_serve(&[("BLOOMSMITH_LOG", value)]).exits(1, "is not a level");
    }
    for value in ["", "WARN", "off", "3", "info,,bloomsmith", "h2=warn"] {
        failing_serve(&[("BLOOMSMITH_LOG", value)]).exits(1, "BLOOMSMITH_DATA_DIR");
    }
}
