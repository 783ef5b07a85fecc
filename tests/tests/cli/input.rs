//! How bytes become keys.

use crate::cli::run::{Cli, server_with_filter};

#[test]
fn every_way_of_saving_a_file_gives_the_same_keys() {
    let server = server_with_filter("");
    let clean = "a\nGrüße\n🌸\n";
    server.feed("add f", clean).ok();
    let windows = "\u{feff}a\r\nGrüße\r\n🌸\r\n";
    let variants: [Vec<u8>; 7] = [
        clean.trim_end().into(),
        clean.replace('\n', "\r\n").into(),
        format!("\n{}", clean.replace('\n', "\n\r\n\n")).into(),
        format!("\u{feff}{clean}").into(),
        windows.into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for variant in variants {
        assert_eq!(server.feed("contains f --only maybe", &variant).ok(), clean, "{variant:?}");
    }
}

#[test]
fn a_key_is_its_exact_bytes() {
    let server = server_with_filter("");
    let distinct = b"a\nA\n a\na \n \n\ta\ncaf\xe9\ncaf\xe8\n\xff\xfe\n";
    assert_eq!(server.feed("dedup f", distinct).stdout, distinct);
    let marked = [b"\xEF\xBB\xBF", &distinct[..]].concat();
    assert_eq!(server.feed("contains f --only maybe", marked).stdout, distinct);
}

#[test]
fn a_key_that_only_looks_like_another_is_kept_with_one_warning() {
    let server = server_with_filter("");
    for (input, cause) in [
        ("a\na \n \n", r#"has the key "a ", and its outer spaces count"#),
        ("zo\u{eb}\nzoe\u{308}\n", "its accent is a separate character"),
        ("bo\u{fffd}\n", "the text is damaged"),
    ] {
        assert_eq!(server.feed("dedup f", input).warns(cause), input);
    }
    server.feed("add f --csv 2", "1, b\n").warns(r#"has the key " b""#);
}

#[test]
fn the_longest_key_works_and_a_longer_one_is_named() {
    let server = server_with_filter("");
    let fits = format!("a\n{}\n", "x".repeat(1 << 20));
    let ended = server.feed("dedup f", format!("{fits}{}\nb\n", "y".repeat((1 << 20) + 1)));
    assert!(ended.exits(1, "line 3 of standard input is over the limit") == fits);
}

#[test]
fn lone_cr_endings_are_refused_and_add_nothing() {
    let server = server_with_filter("");
    let empty = server.digest("f");
    server.feed("add f", "a\rb\rc\r").exits(1, "lone CRs");
    assert_eq!(server.digest("f"), empty);
}

#[test]
fn a_cr_or_a_mark_inside_a_key_is_kept_with_one_warning() {
    let server = server_with_filter("");
    let input = "a\nb\rc\nd\re\n";
    assert_eq!(
        server.feed("dedup f", input).warns("line 2 of standard input holds a lone CR"),
        input
    );
    let input = "f\ng\u{feff}h\n";
    assert_eq!(server.feed("dedup f", input).warns("line 2 of standard input holds a byte"), input);
}

#[test]
fn a_nul_is_an_error_at_its_line() {
    let server = server_with_filter("");
    let ended = server.feed("dedup f", "a\nb\0c\nd\n");
    assert_eq!(ended.exits(1, "line 2 of standard input holds a NUL"), "a\n");
    server.run("contains f --hex 62 620063 64 --expect no").ok();
}

#[test]
fn marked_files_that_were_joined_give_the_keys_of_each() {
    let server = server_with_filter("");
    let joined = ["a\r\nb\r\n", "", "c\r\nd", "e"].map(|file| format!("\u{feff}{file}")).concat();
    let utf16: Vec<u8> = joined.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in [joined.as_bytes(), &utf16] {
        assert_eq!(server.feed("contains f --only no", input).ok(), "a\nb\nc\nd\ne\n");
    }
}
