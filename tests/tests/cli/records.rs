//! Keys in CSV and JSON Lines.

use std::fs;

use bloomsmith_tests::cluster::Cluster;
use tempfile::tempdir;

use crate::cli::run::{Cli, feed, server_with_filter};

const TABLE: &str = "name,id\n\"Ada, \"\"the first\"\"\",a\n\"two\nlines\",\"b\"\nagain,a\n";

#[test]
fn csv_records_are_printed_as_they_came_with_the_header_once() {
    let server = server_with_filter("");
    let fresh = TABLE.strip_suffix("again,a\n").unwrap();
    assert_eq!(server.feed("dedup f --csv id", TABLE.repeat(2)).ok(), fresh);
    assert_eq!(server.feed("dedup f --csv id", TABLE).ok(), "name,id\n");
    assert_eq!(server.run("contains f a b id").ok(), "maybe\ta\nmaybe\tb\nno\tid\n");

    let windows = "id;n\r\na;1\r\nc;2\r\n";
    let query = |flags| server.feed(&format!("contains f --delimiter ; {flags}"), windows).ok();
    assert_eq!(query("--csv id"), "answer\tid;n\r\nmaybe\ta;1\r\nno\tc;2\r\n");
    assert_eq!(query("--csv 1 --header --only no"), "id;n\r\nc;2\r\n");
    assert_eq!(server.feed("contains f - --csv 2 --delimiter tab", "x\ta").ok(), "maybe\tx\ta\n");
}

#[test]
fn a_numbered_column_takes_the_first_record_for_data() {
    let server = server_with_filter("");
    assert_eq!(server.feed("add f --csv 2", "1,a\n2,b\n").ok(), "added 2 keys to f: 2 new\n");
    server.feed("add f --csv 2024 --header", "name,2024\nx,c\n").ok();
    server.run("contains f a b c --expect maybe").ok();
}

#[test]
fn each_file_has_its_own_header() {
    let server = server_with_filter("");
    let dir = tempdir().unwrap();
    for (name, text) in [("1", "id,n\na,1\n"), ("2", "id,n\nb,2\n"), ("swapped", "n,id\n3,c\n")] {
        fs::write(dir.path().join(name), text).unwrap();
    }
    let run = |words| feed(server.cmd(words).current_dir(&dir), "");
    assert_eq!(run("dedup f --csv id --file 1 --file 2").ok(), "id,n\na,1\nb,2\n");
    run("dedup f --csv id --file 1 --file swapped").exits(1, "line 1 of swapped has other columns");
    assert_eq!(run("add f --csv id --file 1 --file swapped").ok(), "added 2 keys to f: 1 new\n");
    run("add f --csv 1 --header --file 1 --file swapped").exits(1, "swapped has other columns");
}

#[test]
fn a_table_that_would_be_misread_is_refused_at_its_line() {
    let server = server_with_filter("");
    let empty = server.digest("f");
    for (column, text, cause) in [
        ("ID", "name,id\nx,a\n", r#"has no column "ID": its columns are "name", "id""#),
        ("3", "x,a\n", r#"has no column "3": its columns are "x", "a""#),
        ("id", "name;id\nx;a\n", "if ';' separates the columns, give that as --delimiter"),
        ("1", "x\ta\n", "if tab separates the columns"),
        ("id", "id,id\na,b\n", r#"has two columns "id""#),
        ("id", "id,n\n\na,1,2\n", "line 3 of standard input has 3 columns, but the first"),
        ("id", "id,n\n,1\n", r#"line 2 of standard input has no key: the column "id" is empty"#),
        ("id", "id,n\na,\"5 inch\nb,2\n", "line 2 of standard input opens a quote"),
        ("id", "id,n\na,\"5 inch\nb,\"x\"\n", "line 2 of standard input opens a quote"),
        ("id", "id,n\ra,\"5 inch\rb,\"x\r", "line 2 of standard input opens a quote"),
        ("id", "id,n\n\"a\"b,1\n", "line 2 of standard input opens a quote"),
        ("id", "\u{feff}id\na\u{feff}id\nb", "line 2 of standard input holds a byte order mark"),
        ("id --hex", "id\n0x\n", "but --hex takes"),
    ] {
        server.feed(&format!("add f --csv {column}"), text).exits(1, cause);
    }
    assert_eq!(server.digest("f"), empty);
}

#[test]
fn a_json_string_is_its_contents_and_a_number_its_text() {
    let server = server_with_filter("");
    let values = [r#""caf\u00e9""#, "1.50", "1e3", "12345678901234567890123", "-0"];
    let records: String = values.map(|id| format!("{{\"user\": {{\"id\": {id} }}}}\r\n")).concat();
    assert_eq!(server.feed("dedup f --json-field user.id", records.repeat(2)).ok(), records);
    server.run("contains f --expect maybe café 1.50 1e3 12345678901234567890123 -0").ok();
    server.run("contains f --expect no 1.5 1000 0").ok();

    let record = r#"{"a.b": "café", "tags": [0, "café"], "user": {"id": "café"}}"#;
    for path in [".user.id", "/user/id", "tags.1", ".tags[1]", "/a.b"] {
        let answer = server.feed(&format!("contains f --json-field {path}"), record).ok();
        assert_eq!(answer, format!("maybe\t{record}\n"), "{path}");
    }
}

#[test]
fn a_json_record_without_one_key_is_refused_at_its_line() {
    let server = server_with_filter("");
    for (record, cause) in [
        (r#"{"ID": 1, "name": 2}"#, r#"has no field "id": its fields are "ID", "name""#),
        (r#"{"id": null}"#, r#"has "null" in the field "id", not a string or a number"#),
        (r#"{"id": {"a": 1}}"#, "not a string or a number"),
        (r#"{"id": ""}"#, r#"the field "id" is empty"#),
        (r#"{"id": "\ud800"}"#, "hex escape"),
        (r#"{"id": 1, "id": 2}"#, r#""id" is there twice"#),
        (r#"{"id": 1}{"id": 2}"#, "is not valid JSON (trailing characters at column 10)"),
        (r#"{"id": 1, "rest"#, "is not valid JSON"),
        (r#"[{"id": 1}]"#, "jq -c '.[]'"),
        ("7", r#"has no field "id""#),
    ] {
        let ended = server.feed("contains f --json-field id", format!("{{\"id\":0}}\n{record}\n"));
        assert!(ended.stderr.starts_with("error: line 2 of standard input "), "{}", ended.stderr);
        assert_eq!(ended.exits(1, cause), "no\t{\"id\":0}\n");
    }
}

#[test]
fn a_record_may_be_far_longer_than_a_key() {
    let server = server_with_filter("");
    let long = "x".repeat(20 << 20);
    let records = format!("{{\"text\":\"{long}\",\"id\":1}}\n{{\"id\":2}}\n");
    assert!(server.feed("dedup f --json-field id", &records).ok() == records);
    server.feed("add f --json-field text", records).exits(1, "over the limit for a key");
}

#[test]
fn records_hold_integers_and_hex_too() {
    let server = server_with_filter("--key-type int64");
    assert_eq!(server.feed("dedup f --csv id", "id,n\n007,a\n7,b\n").ok(), "id,n\n007,a\n");
    server.feed("contains f --json-field id --expect maybe", "{\"id\":7}\n{\"id\":\"7\"}").ok();
    server.run("create digests --capacity 100 --fp-rate 1e-9").ok();
    assert_eq!(server.feed("dedup digests --csv 1 --hex", "6A,x\n6a,y\n").ok(), "6A,x\n");
    server.run("contains digests j --expect maybe").ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn records_are_deduplicated_across_replicas_and_batches() {
    let cluster = Cluster::plan(3).start().await;
    cluster[0].run("create f --capacity 100k --fp-rate 1e-12").ok();
    let table = |ids: std::ops::Range<u32>| {
        let rows: String = ids.map(|id| format!("\"row,\n{id}\",{id}\n")).collect();
        format!("text,id\n{rows}")
    };
    assert!(cluster[1].feed("dedup f --csv id", table(0..30_000)).ok() == table(0..30_000));
    let second = cluster[2].feed("dedup f --csv id", table(20_000..50_000)).ok();
    assert!(second == table(30_000..50_000));
}
