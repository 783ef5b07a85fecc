//! The records of the key log. Each has a header with a checksum of its own, so that a damaged
//! frame still tells which filters it touches.

use bloomsmith_filter::{Base, Filter, KeyHash, LayerAddress, LayerBits, LayerId, Placement};
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::Uid;

const HEADER_BYTES: usize = 40;

// The kinds of record.
const KEYS: u32 = 1;
const LINES: u32 = 2;
const SPOTS: u32 = 3;
const BASE_LINES: u32 = 4;
const BITS: u32 = 5;
const BASE_BITS: u32 = 6;

const HASH_BYTES: usize = 16;

/// A hash, and its layer.
pub(crate) const KEY_BYTES: usize = HASH_BYTES + 1;

/// The disk's pace bounds adds, so they take the shorter form where there is one.
pub(crate) fn encode_keys(
    out: &mut Vec<u8>,
    uid: Uid,
    filter: &Filter,
    hashes: &[KeyHash],
    placement: &Placement,
) {
    debug_assert_eq!(hashes.len(), placement.layers.len(), "each key has its layer");
    encode(out, uid, placement.slot, |out| {
        if filter.replication().write_spots(hashes, placement, out) {
            return SPOTS;
        }
        KeyHash::write_all(hashes, out);
        out.extend_from_slice(&placement.layers);
        KEYS
    });
}

/// Lines that another replica sent.
pub(crate) fn encode_lines(
    out: &mut Vec<u8>,
    uid: Uid,
    LayerAddress { id, base }: &LayerAddress,
    first: usize,
    words: &[u8],
) {
    encode(out, uid, id.slot, |out| {
        out.extend(base.iter().flat_map(Base::to_bytes));
        out.extend_from_slice(&(first as u64).to_le_bytes());
        out.push(id.index);
        out.extend_from_slice(words);
        if base.is_some() { BASE_LINES } else { LINES }
    });
}

/// Bits from another feed.
pub(crate) fn encode_bits(out: &mut Vec<u8>, uid: Uid, LayerBits { layer, bits }: &LayerBits) {
    encode(out, uid, layer.id.slot, |out| {
        out.extend(layer.base.iter().flat_map(Base::to_bytes));
        out.push(layer.id.index);
        out.extend_from_slice(bits.as_flattened());
        if layer.base.is_some() { BASE_BITS } else { BITS }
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

/// What a record says was set.
pub(crate) enum LoggedBits<'a> {
    Keys {
        hashes: &'a [KeyHash],
        placement: Placement,
    },
    /// Keys in their short form.
    Spots {
        slot: u64,
        bytes: &'a [u8],
    },
    Lines {
        layer: LayerAddress,
        first: usize,
        words: &'a [u8],
    },
    Bits(LayerBits),
}

pub(crate) struct LogRecord<'a> {
    pub(crate) uid: Uid,
    slot: u64,
    kind: u32,
    body: &'a [u8],
}

impl<'a> LogRecord<'a> {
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
        (![KEYS, LINES, SPOTS, BASE_LINES, BITS, BASE_BITS].contains(&self.kind))
            .then_some(self.kind)
    }

    /// None if the body does not suit the kind.
    pub(crate) fn bits(&self) -> Option<LoggedBits<'a>> {
        let slot = self.slot;
        match self.kind {
            KEYS if self.body.len().is_multiple_of(KEY_BYTES) => {
                let key_count = self.body.len() / KEY_BYTES;
                let (hashes, layers) = self.body.split_at(key_count * HASH_BYTES);
                let placement = Placement { slot, layers: layers.to_vec() };
                Some(LoggedBits::Keys { hashes: KeyHash::all_in(hashes), placement })
            }
            SPOTS => Some(LoggedBits::Spots { slot, bytes: self.body }),
            LINES => read_lines(None, slot, self.body),
            BITS => read_bits(None, slot, self.body),
            BASE_LINES | BASE_BITS => {
                let (base, body) = self.body.split_at_checked(Base::BYTES)?;
                let read = if self.kind == BASE_LINES { read_lines } else { read_bits };
                read(Some(Base::from_bytes(base).ok()?), slot, body)
            }
            _ => None,
        }
    }
}

fn read_lines(base: Option<Base>, slot: u64, body: &[u8]) -> Option<LoggedBits<'_>> {
    let (first, rest) = body.split_first_chunk()?;
    let (&index, words) = rest.split_first()?;
    let layer = LayerAddress { id: LayerId { slot, index }, base };
    Some(LoggedBits::Lines { layer, first: u64::from_le_bytes(*first) as usize, words })
}

fn read_bits(base: Option<Base>, slot: u64, body: &[u8]) -> Option<LoggedBits<'_>> {
    let (&index, rest) = body.split_first()?;
    let (bits, []) = rest.as_chunks() else { return None };
    let layer = LayerAddress { id: LayerId { slot, index }, base };
    Some(LoggedBits::Bits(LayerBits { layer, bits: bits.to_vec() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_records_of_lines() -> Vec<u8> {
        let mut payload = Vec::new();
        encode_lines(
            &mut payload,
            Uid::from_u128(1),
            &LayerId { slot: 7, index: 2 }.into(),
            5,
            &[9; 64],
        );
        encode_lines(
            &mut payload,
            Uid::from_u128(2),
            &LayerId { slot: 0, index: 0 }.into(),
            0,
            &[],
        );
        payload
    }

    #[test]
    fn records_read_back_as_they_were_written() {
        let payload = two_records_of_lines();
        let records = LogRecord::all(&payload).unwrap();
        assert_eq!(records.iter().map(|it| it.uid.as_u128()).collect::<Vec<_>>(), [1, 2]);
        let Some(LoggedBits::Lines { layer, first, words }) = records[0].bits() else {
            panic!("the record is not one of lines");
        };
        assert_eq!((layer.id, first, words), (LayerId { slot: 7, index: 2 }, 5, &[9; 64][..]));
    }

    #[test]
    fn damage_to_a_header_hides_every_uid_and_damage_to_a_body_none() {
        let payload = two_records_of_lines();
        let second = payload.len() - HEADER_BYTES - 9;
        for at in 0..payload.len() {
            let mut damaged = payload.clone();
            damaged[at] ^= 1;
            let is_in_header = at < HEADER_BYTES || (second..second + HEADER_BYTES).contains(&at);
            assert_eq!(LogRecord::all(&damaged).is_none(), is_in_header, "byte {at}");
        }
    }
}
