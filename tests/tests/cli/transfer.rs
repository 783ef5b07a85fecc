//! `merge`, `export` and `import`.

use std::fs;
use std::path::Path;

use bloomsmith_tests::Server;
use tempfile::TempDir;

use crate::cli::run::{Cli, Ended, feed, numbers, server_with_filter, spawn};

fn run_in(dir: impl AsRef<Path>, server: &Server, words: &str) -> Ended {
    feed(server.cmd(words).current_dir(dir), "")
}

fn file_count(dir: &TempDir) -> usize {
    fs::read_dir(dir).unwrap().count()
}

/// Filters `a` and `b`, each filled to its capacity with keys of its own.
fn two_full_filters() -> Server {
    let server = Server::start();
    for (name, keys) in [("a", 0..1000), ("b", 1000..2000)] {
        server.run(&format!("create {name} --capacity 1000")).ok();
        server.feed(&format!("add {name}"), numbers(keys)).ok();
    }
    server
}

#[test]
fn merge_pulls_from_a_peer_unless_it_is_a_dry_run() {
    let here = server_with_filter("");
    let peer = server_with_filter("");
    here.run("add f ours").ok();
    peer.run("add f theirs").ok();
    let merge = format!("merge f --from f --peer {}", peer.addr());
    let report = here.run(&format!("{merge} --dry-run --json")).json();
    assert_eq!(report["estimated_count"], 2);
    assert_eq!(here.run("contains f theirs").ok(), "no\ttheirs\n");
    assert!(here.run(&merge).ok().starts_with("merged f into f: "));
    assert_eq!(here.run("contains f ours theirs --only no").ok(), "");
}

#[test]
fn a_merge_that_ruins_the_rate_needs_force() {
    let server = two_full_filters();
    server.run("merge a --from b").exits(1, "rate");
    server.run("merge a --from b --force --dry-run").warns("a would be over capacity");
    server.run("merge a --from b --force").warns("a is over capacity");
    assert_eq!(server.feed("contains a --only no", numbers(0..2000)).ok(), "");
}

#[test]
fn so_does_an_import() {
    let server = two_full_filters();
    let file = server.run("export b -").bytes();
    server.feed("import a -", &file).exits(1, "exists");
    server.feed("import a - --merge", &file).exits(1, "rate");
    server.feed("import a - --merge --force", &file).warns("a is over capacity");
    assert_eq!(server.feed("contains a --only no", numbers(0..2000)).ok(), "");
}

#[test]
fn a_filter_travels_by_file() {
    let server = server_with_filter("");
    let dir = TempDir::new().unwrap();
    server.feed("add f", numbers(0..1000)).ok();
    fs::write(dir.path().join("f.bloom"), "older").unwrap();
    let report = run_in(&dir, &server, "export f f.bloom --json").json();
    assert_eq!(report["file_bytes"], fs::metadata(dir.path().join("f.bloom")).unwrap().len());
    assert_eq!(file_count(&dir), 1);
    assert!(run_in(&dir, &server, "import g f.bloom").ok().starts_with("imported g: about "));
    assert_eq!(server.digest("g"), server.digest("f"));
}

#[test]
fn a_guava_filter_travels_in_guavas_format() {
    let server = Server::start();
    server.run("create f --capacity 1000 --scheme guava --funnel utf8").ok();
    server.run("add f a").ok();
    let file = server.run("export f - --format guava").bytes();
    // The strategy, the hash count and the word count.
    assert_eq!(file[..6], [1, 7, 0, 0, 0, 150]);
    server.feed("import g - --format guava --funnel utf8 --expect a", file).ok();
    assert_eq!(server.run("contains g a b").ok(), "maybe\ta\nno\tb\n");
}

#[test]
fn a_damaged_file_imports_nothing() {
    let server = server_with_filter("");
    let file = server.run("export f -").bytes();
    for damaged in [&file[..file.len() - 1], b"", b"some text\n"] {
        server.feed("import g -", damaged).exits(1, "cannot import standard input");
    }
    server.run("info g").exits(1, "g");
}

#[test]
fn a_refused_export_leaves_the_old_file_alone() {
    let server = server_with_filter("");
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("old"), "precious").unwrap();
    for words in
        ["export typo old", "export f old --format guava", "export typo new", "export f no/dir"]
    {
        run_in(&dir, &server, words).exits(1, "error: ");
    }
    assert_eq!(fs::read(dir.path().join("old")).unwrap(), b"precious");
    assert_eq!(file_count(&dir), 1);
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
    use std::process::Command;

    use super::*;

    #[test]
    fn an_export_that_fails_midway_leaves_the_old_file_alone() {
        let server = server_with_filter("");
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("old"), "precious").unwrap();
        let export = server.cmd("export f old");
        let mut limited = Command::new("sh");
        limited.args(["-c", r#"trap '' XFSZ; ulimit -f 100; exec "$@""#, "sh"]);
        limited.arg(export.get_program()).args(export.get_args()).current_dir(&dir);
        feed(&mut limited, "").exits(1, "cannot write old");
        assert_eq!(fs::read(dir.path().join("old")).unwrap(), b"precious");
        assert_eq!(file_count(&dir), 1);
    }

    #[test]
    fn export_writes_through_a_fifo_and_dev_stdout() {
        let server = server_with_filter("");
        let dir = TempDir::new().unwrap();
        let file = server.run("export f -").bytes();
        assert!(server.run("export f /dev/stdout").bytes() == file);
        assert!(server.run("export f /dev/fd/1").bytes() == file);

        let fifo = dir.path().join("fifo");
        feed(Command::new("mkfifo").arg(&fifo), "").ok();
        let export = spawn(server.cmd("export f").arg(&fifo));
        assert!(fs::read(&fifo).unwrap() == file);
        Ended::wait(export).ok();
        assert!(fs::metadata(&fifo).unwrap().file_type().is_fifo());
    }

    #[test]
    fn export_keeps_a_link_and_the_permissions() {
        let server = server_with_filter("");
        let dir = TempDir::new().unwrap();
        let real = dir.path().join("real");
        let link = dir.path().join("link");
        fs::write(&real, "older").unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        symlink("real", &link).unwrap();
        run_in(&dir, &server, "export f link").ok();
        assert!(link.is_symlink());
        assert!(fs::read(&real).unwrap() == server.run("export f -").bytes());
        assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    }
}
