//! What a file gives must not depend on where its reads end.

use std::io::{self, Cursor};

use bloomsmith_client::KeyRef;
use bloomsmith_proto::limits::MAX_KEY_BYTES;

use super::*;

/// Hands out at most `.1` bytes a read.
struct Trickle(Cursor<Vec<u8>>, u64);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(self.1).read(buffer)
    }
}

#[derive(Debug, Default, PartialEq)]
struct Found {
    keys: Vec<String>,
    texts: Vec<String>,
    error: Option<String>,
}

fn read(file: impl Read + Send + 'static, format: &Format) -> Found {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let _entered = runtime.enter();
    let options = BatchOptions { syntax: KeySyntax::Bytes, is_hex: false, keeps_texts: true };
    let (mut batcher, mut batches) = Batcher::new(options);
    let format = format.clone();
    let reader = thread::spawn(move || {
        let result = read_file(file, "f", format, &mut batcher, &ProgressBar::hidden());
        batcher.flush();
        result
    });
    let string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut found = Found::default();
    while let Some(Batch { keys, texts }) = batches.blocking_recv() {
        found.texts.extend(texts.header.as_deref().into_iter().chain(texts.of(&keys)).map(string));
        found.keys.extend(keys.iter().map(|key| match key {
            KeyRef::Bytes(bytes) => string(bytes),
            KeyRef::Int(int) => int.to_string(),
        }));
    }
    found.error = reader.join().unwrap().err().map(|error| error.to_string());
    found
}

/// Reads `text` in pieces of every size.
fn read_in_every_way(text: impl AsRef<[u8]>, format: &Format) -> Found {
    let bytes = text.as_ref();
    let whole = read(Cursor::new(bytes.to_vec()), format);
    for step in 1..bytes.len() as u64 {
        assert_eq!(read(Trickle(Cursor::new(bytes.to_vec()), step), format), whole, "step {step}");
    }
    whole
}

fn csv(column: &str) -> Format {
    Format::Csv(Column { given: column.into(), delimiter: None, has_header: false })
}

fn json(path: &str) -> Format {
    Format::JsonLines(path.parse().unwrap())
}

#[test]
fn lines() {
    let text = "a\r\n\r\nGrüße 🌸\n\n\u{feff} b \r\nlast";
    let marked = format!("\u{feff}{text}");
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in [text.as_bytes(), marked.as_bytes(), &utf16] {
        assert_eq!(read_in_every_way(input, &Format::Lines).keys, ["a", "Grüße 🌸", " b ", "last"]);
    }
}

#[test]
fn a_mark_alone_is_no_key() {
    for input in [&b""[..], b"\xEF\xBB\xBF", b"\xFF\xFE", b"\xFE\xFF", b"\xFF\xFE\n\0"] {
        for format in [Format::Lines, csv("id"), json("id")] {
            assert_eq!(read_in_every_way(input, &format), Found::default(), "{input:?}");
        }
    }
}

#[test]
fn csv_records() {
    let text = "n,id\r\n1,\"a,\"\"b\"\"\"\r\n\r\n,\r\n\"x\r\ny\",c\r\n\u{feff}n,id\n3,id";
    let found = read_in_every_way(text, &csv("id"));
    assert_eq!(found.keys, ["a,\"b\"", "c", "id"]);
    assert_eq!(found.texts, ["n,id\r", "1,\"a,\"\"b\"\"\"\r", "\"x\r\ny\",c\r", "3,id"]);
    assert_eq!(found.error, None);
}

#[test]
fn a_fault_has_its_line_whatever_the_line_endings() {
    for ending in ["\n", "\r\n", "\r"] {
        let text = ["id,n", "", "a,\"x\ny\"", "", "b", "c,1"].join(ending);
        let found = read_in_every_way(text, &csv("id"));
        assert_eq!(found.keys, ["a"]);
        assert_eq!(found.error.unwrap(), "line 6 of f has 1 column, but the first record has 2");
    }
    for (text, format) in [
        ("a\n\nb\0c\nd\n", Format::Lines),
        ("a,1\nb,\"\n\0\"\n", csv("1")),
        ("{\"id\":\"a\"}\n\n\0", json("id")),
    ] {
        let found = read_in_every_way(text, &format);
        assert_eq!(found.keys, ["a"]);
        assert!(found.error.unwrap().starts_with("line 3 of f holds a NUL"), "{text:?}");
    }
}

#[test]
fn json_records() {
    let text = "{\"u\":{\"id\":1.50}}\r\n \n\u{feff}{\"id\":0,\"\\u0075\":{\"id\":\"\\u00e9\"}}";
    let found = read_in_every_way(text, &json("u.id"));
    assert_eq!((found.keys, found.error), (vec!["1.50".to_owned(), "é".to_owned()], None));
}

#[test]
fn the_limit_does_not_count_the_line_ending() {
    let longest = "x".repeat(MAX_KEY_BYTES);
    for ending in ["", "\n", "\r\n"] {
        let read = |start| read(Cursor::new(format!("{start}{longest}{ending}")), &Format::Lines);
        assert!(read("").keys == [longest.as_str()]);
        assert!(read("a\nx").error.unwrap().starts_with("line 2 of f is over the limit"));
    }
}

#[test]
fn an_endless_line_is_refused() {
    for (byte, format) in [(b'x', Format::Lines), (b'x', csv("1")), (b',', csv("1"))] {
        let error = read(io::repeat(byte), &format).error.unwrap();
        assert!(error.starts_with("line 1 of f") && error.contains("over"), "{error}");
    }
}
