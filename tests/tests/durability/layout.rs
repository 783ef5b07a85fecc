//! Frames and records as docs/storage.md has them, written apart from the server's code.

use std::ops::Range;

use bloomsmith::catalog::Uid;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub const VERSION: u32 = 2;
pub const BLOCK: usize = 4096;
pub const HEADER: usize = 40;

pub fn segment(number: u64) -> String {
    format!("{number:012}.log")
}

pub fn header(number: u64, version: u32, offset: usize, length: u32, payload: &[u8]) -> Vec<u8> {
    let mut bytes = b"BLOOMSML".to_vec();
    bytes.extend([version, length].map(u32::to_le_bytes).as_flattened());
    bytes.extend([offset as u64, xxh3_64(payload)].map(u64::to_le_bytes).as_flattened());
    bytes.extend(xxh3_64_with_seed(&bytes, number).to_le_bytes());
    bytes
}

pub fn file(number: u64, version: u32, payloads: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut file = Vec::new();
    for payload in payloads.iter().map(AsRef::as_ref) {
        file.extend(header(number, version, file.len(), payload.len() as u32, payload));
        file.extend(payload);
        file.resize(file.len().next_multiple_of(BLOCK), 0);
    }
    file
}

pub fn record(uid: Uid, slot: u64, kind: u32, length: u32, body: &[u8]) -> Vec<u8> {
    let mut bytes = uid.as_bytes().to_vec();
    bytes.extend(slot.to_le_bytes());
    bytes.extend([kind, length].map(u32::to_le_bytes).as_flattened());
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes.extend(body);
    bytes
}

/// A key of a record of kind 3, from its hash as it is stored in one of kind 1.
pub fn spot(hash: &[u8; 16], lines: u64) -> Vec<u8> {
    let high = u128::from_le_bytes(*hash) >> 64;
    let place = ((high * u128::from(lines)) >> 64) * 8 + high % 8;
    let bits = hash[..8].iter().rev().fold(0, |bits, byte| bits * 64 + u64::from(byte % 64));
    [&place.to_le_bytes()[..4], &bits.to_le_bytes()[..6]].concat()
}

fn length_at(file: &[u8], offset: usize) -> usize {
    u32::from_le_bytes(*file[offset..].first_chunk().unwrap()) as usize
}

/// Where the payloads of a sound file are.
pub fn payloads(file: &[u8]) -> Vec<Range<usize>> {
    let at = |start: usize| {
        let is_frame = file.get(start..).is_some_and(|rest| rest.iter().any(|&byte| byte != 0));
        is_frame.then(|| start + HEADER..start + HEADER + length_at(file, start + 12))
    };
    std::iter::successors(at(0), |last| at(last.end.next_multiple_of(BLOCK))).collect()
}

/// The uid of each record of a payload, and where its body is.
pub fn records(file: &[u8], payload: &Range<usize>) -> Vec<(Uid, Range<usize>)> {
    let at = |start: usize| {
        (start < payload.end).then(|| {
            let uid = Uid::from_bytes(*file[start..].first_chunk().unwrap());
            (uid, start + HEADER..start + HEADER + length_at(file, start + 28))
        })
    };
    std::iter::successors(at(payload.start), |(_, last)| at(last.end)).collect()
}
