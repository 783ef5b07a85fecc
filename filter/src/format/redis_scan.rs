//! Turns the replies of `BF.SCANDUMP` into what `DUMP` would have given, a piece at a time. `DUMP`
//! itself would stop a live server while it copies the whole filter.

use std::collections::VecDeque;

use crc::{Digest, Table};

use super::field_reader::FieldReader;
use super::redis_dump::{
    CHECKSUM, DOUBLE_OPCODE, END_OPCODE, LATEST_ENCODING, NUMBER_64, START, STRING_OPCODE, TYPE_ID,
    UNSIGNED_OPCODE,
};
use super::redis_layout::{RedisLayer, RedisLayout, not_redis};
use crate::FileError;

/// The bytes of a scan's header before its layers and for each, by release from the latest.
const HEADER_SHAPES: [(usize, usize); 3] = [(20, 53), (20, 49), (16, 49)];

/// A scan in progress. Its pieces together are a file of [`Origin::RedisBloom`](crate::Origin),
/// with every key that was added before the scan began.
pub struct RedisScan {
    /// The layers that are not complete.
    layers: VecDeque<RedisLayer>,
    /// Of the first of those.
    missing_bytes: u64,
    scanned_bytes: u64,
    total_bytes: u64,
    checksum: Digest<'static, u64, Table<16>>,
}

impl RedisScan {
    /// Begins with the bytes of the first reply, and also gives the file's first piece.
    pub fn start(header: &[u8]) -> Result<(Self, Vec<u8>), FileError> {
        let RedisLayout { options, layers } = parse_header(header)?;
        let mut piece = START.to_vec();
        piece.extend((TYPE_ID | LATEST_ENCODING).to_be_bytes());
        // The count of items and the expansion do not matter to a reader.
        for value in [0, layers.len() as u64, options, 0] {
            write_number(&mut piece, UNSIGNED_OPCODE, value);
        }
        let mut scan = Self {
            total_bytes: layers.iter().map(|layer| layer.bytes).fold(0, u64::saturating_add),
            layers: layers.into(),
            missing_bytes: 0,
            scanned_bytes: 0,
            checksum: CHECKSUM.digest(),
        };
        scan.begin_layer(&mut piece);
        scan.checksum.update(&piece);
        Ok((scan, piece))
    }

    /// The bytes of all layers together.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// What to give `BF.SCANDUMP` next, or `None` once the file is complete. A layer that Redis has
    /// added since the start is left out.
    pub fn cursor(&self) -> Option<u64> {
        (!self.layers.is_empty()).then_some(self.scanned_bytes + 1)
    }

    /// Takes the next reply, and gives the file's next piece.
    pub fn take_reply(&mut self, next_cursor: u64, bytes: Vec<u8>) -> Result<Vec<u8>, FileError> {
        let length = bytes.len() as u64;
        let expected_cursor = self.cursor().and_then(|cursor| cursor.checked_add(length));
        if !(1..=self.missing_bytes).contains(&length) || expected_cursor != Some(next_cursor) {
            return Err(not_redis("its layers changed during the scan, so try again"));
        }
        self.scanned_bytes += length;
        self.missing_bytes -= length;
        let mut piece = bytes;
        if self.missing_bytes == 0 {
            write_number(&mut piece, UNSIGNED_OPCODE, 0);
            self.layers.pop_front();
            self.begin_layer(&mut piece);
        }
        self.checksum.update(&piece);
        if self.layers.is_empty() {
            piece.extend(self.checksum.clone().finalize().to_le_bytes());
        }
        Ok(piece)
    }

    /// Writes all that comes before the next layer's bytes, or before the checksum.
    fn begin_layer(&mut self, piece: &mut Vec<u8>) {
        let Some(layer) = self.layers.front() else {
            // No version of RDB is named.
            return piece.extend([END_OPCODE, 0, 0]);
        };
        write_number(piece, UNSIGNED_OPCODE, layer.capacity);
        write_double(piece, layer.rate);
        write_number(piece, UNSIGNED_OPCODE, layer.hashes);
        write_double(piece, 0.0);
        write_number(piece, UNSIGNED_OPCODE, layer.bits);
        write_number(piece, UNSIGNED_OPCODE, layer.power);
        write_number(piece, STRING_OPCODE, layer.bytes);
        self.missing_bytes = layer.bytes;
    }
}

fn parse_header(header: &[u8]) -> Result<RedisLayout, FileError> {
    let mut fields = FieldReader(header);
    let _items = fields.u64()?;
    let count = RedisLayout::check_layer_count(fields.u32()?.into())?;
    let options = fields.u32()?.into();
    let shape =
        HEADER_SHAPES.into_iter().find(|(fixed, each)| fixed + count * each == header.len());
    let (fixed, each) = shape.ok_or_else(|| not_redis("its header has an unknown length"))?;
    let mut layers = Vec::new();
    for entry in header[fixed..].chunks(each) {
        let mut fields = FieldReader(entry);
        let [bytes, bits, _items] = [fields.u64()?, fields.u64()?, fields.u64()?];
        let [rate, _bits_per_item] = [fields.u64()?, fields.u64()?].map(f64::from_bits);
        let hashes = fields.u32()?.into();
        let capacity = if fields.0.len() > 8 { fields.u64()? } else { fields.u32()?.into() };
        let [power] = fields.take()?.map(u64::from);
        let layer = RedisLayer { capacity, rate, hashes, bits, power, bytes };
        layer.check(layers.len())?;
        layers.push(layer);
    }
    Ok(RedisLayout { options, layers })
}

fn write_number(piece: &mut Vec<u8>, opcode: u8, number: u64) {
    piece.extend([opcode, NUMBER_64]);
    piece.extend(number.to_be_bytes());
}

fn write_double(piece: &mut Vec<u8>, value: f64) {
    piece.push(DOUBLE_OPCODE);
    piece.extend(value.to_le_bytes());
}
