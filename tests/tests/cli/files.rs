//! Several files, compressed ones, and keys in hex.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::{TempDir, tempdir};

use crate::cli::run::{Cli, Ended, feed, numbers, server_with_filter};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &str) -> Vec<u8> {
    zstd::encode_all(text.as_bytes(), 1).unwrap()
}

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let dir = tempdir().unwrap();
        for (name, bytes) in files {
            fs::write(dir.path().join(name), bytes).unwrap();
        }
        Self(dir)
    }

    fn feed(&self, server: &impl Cli, words: &str, input: &str) -> Ended {
        feed(server.cmd(words).current_dir(&self.0), input)
    }
}

#[test]
fn files_are_read_in_turn_and_unpacked_by_their_names() {
    let server = server_with_filter("");
    let folder = Folder::with(&[
        ("plain", b"a"),
        ("joined.gz", &[gzip("\u{feff}b\r\n"), gzip(&numbers(0..20_000))].concat()),
        ("JOINED.ZST", &[zstd("c\n"), zstd("d\n")].concat()),
    ]);
    let words = "dedup f --file plain --file joined.gz --file - --file JOINED.ZST";
    let printed = folder.feed(&server, words, "piped").ok();
    assert!(printed == format!("a\nb\n{}piped\nc\nd\n", numbers(0..20_000)));
}

#[test]
fn a_file_that_is_not_what_its_name_says_adds_nothing() {
    let server = server_with_filter("");
    let empty = server.digest("f");
    let keys = numbers(0..20_000);
    // Its time has an LF, so the file has a whole line before its first NUL.
    let mut dated = gzip(&keys);
    dated[3..8].copy_from_slice(b"\x01\n\x01\x01\x01");
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let folder = Folder::with(&[
        ("gzip", &gzip(&keys)),
        ("dated", &dated),
        ("zstd", &zstd(&keys)),
        ("utf16", &utf16(&keys)),
        ("chinese", &utf16("龍龍\n鳳鳳\n")),
        ("plain.gz", keys.as_bytes()),
        ("plain.zst", keys.as_bytes()),
        ("good", keys.as_bytes()),
    ]);
    for name in ["gzip", "dated", "zstd", "utf16", "chinese"] {
        let ended = folder.feed(&server, &format!("add f --file {name}"), "");
        ended.exits(1, &format!(" of {name} holds a NUL"));
    }
    for name in ["plain.gz", "plain.zst"] {
        let ended = folder.feed(&server, &format!("add f --file {name}"), "");
        ended.exits(1, &format!("cannot read {name}"));
    }
    folder.feed(&server, "add f --file good --file typo", "").exits(1, "cannot open typo");
    folder.feed(&server, "add f --file good --file .", "").exits(1, "is a directory");
    assert_eq!(server.digest("f"), empty);
}

#[test]
fn a_compressed_file_that_is_cut_short_fails_and_gives_no_half_key() {
    let server = server_with_filter("");
    let keys = numbers(100_000..190_000);
    for (name, whole) in [("cut.gz", gzip(&keys)), ("cut.zst", zstd(&keys))] {
        let folder = Folder::with(&[(name, &whole[..whole.len() * 3 / 4])]);
        let ended = folder.feed(&server, &format!("contains f --only no --file {name}"), "");
        let printed = ended.exits(1, &format!("of {name} cannot be read"));
        assert!(!printed.is_empty() && keys.starts_with(&printed), "{name}");
    }
}

#[test]
fn a_dash_is_standard_input_unless_two_come_before_it() {
    let server = server_with_filter("");
    assert_eq!(server.feed("add f -", "a\nb\n").ok(), "added 2 keys to f: 2 new\n");
    assert_eq!(server.feed("dedup f -", "b\nc\n").ok(), "c\n");
    assert_eq!(server.feed("contains f -", "c\n").ok(), "maybe\tc\n");
    assert_eq!(server.feed("contains f -- - a", "c\n").ok(), "no\t-\nmaybe\ta\n");
    server.run("add f x -").exits(2, "put -- first");
    server.run("dedup f keys.txt").exits(2, "--file FILE");
}

#[test]
fn hex_in_either_case_is_one_key_and_is_printed_as_written() {
    let server = server_with_filter("");
    assert_eq!(
        server.feed("dedup f --hex", "00FF0A\n00ff0a\n \n0x00Ff0a\n6162\n").ok(),
        "00FF0A\n6162\n"
    );
    assert_eq!(server.run("contains f --hex 00fF0A 00ff").ok(), "maybe\t00fF0A\nno\t00ff\n");
    server.run("contains f ab --expect maybe").ok();
    for bad in ["abc", "xy", "6162  file.txt"] {
        let cause = format!("line 2 of standard input is \"{bad}\", but --hex takes");
        server.feed("add f --hex", format!("61\n{bad}\n")).exits(1, &cause);
    }
    server.feed("add f --hex", "ab".repeat(1 << 20)).ok();
    server.run("create ints --capacity 10 --key-type int64").ok();
    server.run("add ints --hex ff").exits(2, "this filter takes integers");
}

#[test]
fn a_slip_with_a_files_name_is_not_silent() {
    let server = server_with_filter("");
    server.run("contains f Cargo.toml --expect no").warns("to read that file, give --file");
    server.feed("contains f --csv a.csv --expect no", "").warns("--expect checked nothing");
    server.run("add f --file a.csv b.csv").exits(2, "repeat --file");
}
