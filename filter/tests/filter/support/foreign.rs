//! Files that the real RedisBloom 8.8 and spark-sketch wrote, with their answers.
//!
//! Each filter was given the first of 5,000 keys and asked for all. It had every key that it was
//! given, and `NAME.maybe` lists the numbers of the others that it answered "maybe" to.

use std::fs;

use bloomsmith_filter::{FileError, Filter, KeyType, Origin, RedisScan, Resources};
use crc::{CRC_64_REDIS, Crc};

use super::import;

const ASKED: u64 = 5000;

pub const REDIS: Origin = Origin::RedisBloom(KeyType::Bytes);

/// Each one's name, and how many keys and layers it has. The last three began as headers given to
/// `BF.LOADCHUNK`, since RedisBloom no longer creates such filters.
pub const REDIS_SAMPLES: [(&str, u64, usize); 8] = [
    ("scaling", 400, 4),
    ("expansion-1", 280, 5),
    ("expansion-4", 300, 3),
    ("non-scaling", 290, 1),
    ("integers", 250, 2),
    ("hash-32", 250, 2),
    ("power-of-two", 250, 2),
    ("odd-bytes", 250, 2),
];

/// Each has 300 keys. Version 1 is from release 3.5.7, and version 2 from 4.1.0.
pub const SPARK_SAMPLES: [&str; 5] =
    ["v1-text", "v1-integers", "v2-text", "v2-text-seeded", "v2-integers-seeded"];

pub fn golden(path: &str) -> Vec<u8> {
    fs::read(format!("{}/tests/filter/golden/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn key_type_of(sample: &str) -> KeyType {
    if sample.contains("integers") { KeyType::Int64 } else { KeyType::Bytes }
}

/// Lengths vary, to reach every case of a hash's tail.
pub fn text(number: u64) -> String {
    ["plain", "größe", "日本語", "😀", "x"][number as usize % 5].repeat(number as usize % 7)
        + &number.to_string()
}

/// Of either sign and any width.
pub fn integer(number: u64) -> i64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64 >> (number % 64)
}

/// The numbers of the keys that `filter` may have.
pub fn maybes(filter: &Filter) -> Vec<u64> {
    let answers = match filter.spec().key_type() {
        KeyType::Bytes => filter.contains_all((0..ASKED).map(text)),
        KeyType::Int64 => filter.contains_all((0..ASKED).map(integer)),
    };
    (0..).zip(answers.unwrap()).filter_map(|(number, maybe)| maybe.then_some(number)).collect()
}

/// What the program that wrote a sample answered.
pub fn recorded_maybes(path: &str, added: u64) -> Vec<u64> {
    let listed = String::from_utf8(golden(&format!("{path}.maybe"))).unwrap();
    (0..added).chain(listed.lines().map(|line| line.parse().unwrap())).collect()
}

pub fn imported(file: &[u8], origin: Origin) -> Filter {
    import(file, origin, &Resources::default()).unwrap()
}

/// Appends a dump's checksum.
pub fn seal_dump(body: &[u8]) -> Vec<u8> {
    static CHECKSUM: Crc<u64> = Crc::<u64>::new(&CRC_64_REDIS);
    [body, &CHECKSUM.checksum(body).to_le_bytes()].concat()
}

/// A number in the longest of a dump's forms.
pub fn dump_number(number: u64) -> Vec<u8> {
    [&[0x81][..], &number.to_be_bytes()].concat()
}

/// A dump of one layer. `string` is its bytes as they are stored, with their length.
pub fn dump_of(bits: u64, hashes: u64, string: &[u8]) -> Vec<u8> {
    let unsigned = |number| [vec![2], dump_number(number)].concat();
    let double = |value: f64| [&[4][..], &value.to_le_bytes()].concat();
    let start = [vec![7], dump_number(0x3016_e5a2_89be_f804)].concat();
    let chain = [0, 1, 5, 2].map(unsigned).concat();
    let sizes = [unsigned(100), double(0.005), unsigned(hashes), double(11.0)].concat();
    let layer = [sizes, unsigned(bits), unsigned(0), vec![5], string.into(), unsigned(0)].concat();
    seal_dump(&[start, chain, layer, vec![0, 12, 0]].concat())
}

pub fn plain_string(bytes: &[u8]) -> Vec<u8> {
    [&dump_number(bytes.len() as u64), bytes].concat()
}

pub fn packed_string(packed: &[u8], unpacked_bytes: u64) -> Vec<u8> {
    [&[0xc3][..], &dump_number(packed.len() as u64), &dump_number(unpacked_bytes), packed].concat()
}

/// A reply of `BF.SCANDUMP`: the next cursor, and bytes.
pub type ScanReply = (u64, Vec<u8>);

/// In `NAME.scan`, each is a cursor and a length of 8 little-endian bytes, and then the bytes.
pub fn recorded_scan(sample: &str) -> Vec<ScanReply> {
    let file = golden(&format!("redis/{sample}.scan"));
    let mut rest = &file[..];
    let mut replies = Vec::new();
    while let [cursor, length, ..] = *rest.as_chunks().0 {
        let bytes;
        (bytes, rest) = rest[16..].split_at(u64::from_le_bytes(length) as usize);
        replies.push((u64::from_le_bytes(cursor), bytes.to_vec()));
    }
    replies
}

/// The file that a scan makes of `replies`. Past their end it gets what ends a scan in Redis.
pub fn scanned(replies: &[ScanReply]) -> Result<Vec<u8>, FileError> {
    let mut replies = replies.iter().cloned();
    let (mut last_cursor, header) = replies.next().unwrap();
    let (mut scan, mut file) = RedisScan::start(&header)?;
    while let Some(cursor) = scan.cursor() {
        assert_eq!(cursor, last_cursor);
        let (next_cursor, bytes) = replies.next().unwrap_or_default();
        file.extend(scan.take_reply(next_cursor, bytes)?);
        last_cursor = next_cursor;
    }
    assert_eq!(scan.total_bytes() + 1, last_cursor);
    Ok(file)
}
