//! The records of the key log. Each has a header with a checksum of its own, so that a damaged
//! frame still tells which filters it touches.

use bloomsmith_filter::{Filter, KeyHash, LayerId, Placement};
use xxhash_rust::xxh3::xxh3_64;

use crate::store::{Entry, Uid};

const HEADER_BYTES: usize = 40;
const KEYS: u32 = 1;
const LINES: u32 = 2;
const SPOTS: u32 = 3;

/// A hash, and its layer.
pub(crate) const KEY_BYTES: usize = 17;

/// The disk's pace bounds adds, so they take the shorter form where there is one.
pub(crate) fn encode_keys(out: &mut Vec<u8>, entry: &Entry, hashes: &[KeyHash], place: &Placement) {
    encode(out, entry.uid, place.slot, |out| {
        if entry.filter.write_spots(hashes, place, out) {
            return SPOTS;
        }
        KeyHash::write_all(hashes, out);
        out.extend_from_slice(&place.layers);
        KEYS
    });
}

/// Lines that another replica sent.
pub(crate) fn encode_lines(
    out: &mut Vec<u8>,
    uid: Uid,
    layer: LayerId,
    first: usize,
    words: &[u8],
) {
    encode(out, uid, layer.slot, |out| {
        out.extend_from_slice(&(first as u64).to_le_bytes());
        out.push(layer.index);
        out.extend_from_slice(words);
        LINES
    });
}

/// `append_body` returns the record's kind.
fn encode(out: &mut Vec<u8>, uid: Uid, slot: u64, append_body: impl FnOnce(&mut Vec<u8>) -> u32) {
    let start = out.len();
    out.resize(start + HEADER_BYTES, 0);
    let kind = append_body(out);
    let (header, body) = out[start..].split_at_mut(HEADER_BYTES);
    let (fields, checksum) = header.split_at_mut(32);
    fields[..16].copy_from_slice(uid.as_bytes());
    fields[16..24].copy_from_slice(&slot.to_le_bytes());
    fields[24..].copy_from_slice([kind, body.len() as u32].map(u32::to_le_bytes).as_flattened());
    checksum.copy_from_slice(&xxh3_64(fields).to_le_bytes());
}

pub(crate) struct Record<'a> {
    pub(crate) uid: Uid,
    slot: u64,
    kind: u32,
    body: &'a [u8],
}

impl<'a> Record<'a> {
    /// The records of a frame, or `None` if one's header is damaged.
    pub(crate) fn all(mut payload: &'a [u8]) -> Option<Vec<Self>> {
        let mut records = Vec::new();
        while !payload.is_empty() {
            let (fields, checksum) = payload.split_off(..HEADER_BYTES)?.split_at(32);
            if xxh3_64(fields).to_le_bytes() != checksum {
                return None;
            }
            let (uid, fields) = fields.split_first_chunk()?;
            let (slot, fields) = fields.split_first_chunk()?;
            let (kind, length) = fields.split_first_chunk()?;
            records.push(Self {
                uid: Uid::from_bytes(*uid),
                slot: u64::from_le_bytes(*slot),
                kind: u32::from_le_bytes(*kind),
                body: payload.split_off(..u32::from_le_bytes(*length.first_chunk()?) as usize)?,
            });
        }
        Some(records)
    }

    /// The record's kind, if only a later release knows it.
    pub(crate) fn unknown_kind(&self) -> Option<u32> {
        (![KEYS, LINES, SPOTS].contains(&self.kind)).then_some(self.kind)
    }

    /// Sets the record's bits again.
    pub(crate) fn replay(&self, filter: &Filter) -> Result<(), bloomsmith_filter::Error> {
        match self.kind {
            KEYS if self.body.len().is_multiple_of(KEY_BYTES) => {
                let (hashes, layers) = self.body.split_at(self.body.len() / KEY_BYTES * 16);
                let placement = Placement { slot: self.slot, layers: layers.to_vec() };
                filter.insert(&KeyHash::read_all(hashes), &placement)
            }
            SPOTS => filter.insert_spots(self.slot, self.body),
            LINES if let Some((first, [index, words @ ..])) = self.body.split_first_chunk() => {
                let layer = LayerId { slot: self.slot, index: *index };
                filter.or_lines(layer, u64::from_le_bytes(*first) as usize, words)
            }
            _ => Err(bloomsmith_filter::Error::NoSuchPlace),
        }
    }
}
