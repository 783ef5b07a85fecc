//! What Redis's `DUMP` gives for one of RedisBloom's Bloom filters. docs/format.md describes it.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use crc::{CRC_64_REDIS, Crc, Table};

use super::lzf::{self, Unpacker};
use super::native;
use super::redis_layout::{RedisLayer, RedisLayout, not_redis};
use crate::chunk::{Chunk, Span};
use crate::{Error, FileError};

pub(super) static CHECKSUM: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

/// The type of any module's value, and the mark of a 64-bit number: the id of the module's type.
pub(super) const START: [u8; 2] = [7, NUMBER_64];

/// `MBbloom--`, in 6 bits a letter. The low 10 bits are for the version of the encoding.
pub(super) const TYPE_ID: u64 = 0x3016_e5a2_89be_f800;
pub(super) const LATEST_ENCODING: u64 = 4;

const DRAGONFLY_TYPE: u8 = 33;

// What precedes each value.
pub(super) const END_OPCODE: u8 = 0;
pub(super) const UNSIGNED_OPCODE: u8 = 2;
pub(super) const DOUBLE_OPCODE: u8 = 4;
pub(super) const STRING_OPCODE: u8 = 5;

// The first byte of a number or a string, unless it is a small number itself.
const NUMBER_32: u8 = 0x80;
pub(super) const NUMBER_64: u8 = 0x81;
const TEXT_OF_INT_8: u8 = 0xc0;
const TEXT_OF_INT_16: u8 = 0xc1;
const TEXT_OF_INT_32: u8 = 0xc2;
const PACKED: u8 = 0xc3;

/// Where the bytes of one layer are.
#[derive(Clone, Debug)]
pub(crate) enum StoredString {
    Plain {
        offset: u64,
        bytes: u64,
    },
    Packed {
        offset: u64,
        packed_bytes: u64,
        bytes: u64,
    },
    /// Bytes that look like a decimal number are stored as that number.
    Text(String),
}

/// Gives the version of the encoding, or names what the file is instead.
pub(super) fn check_start(start: &[u8]) -> Result<u64, FileError> {
    let id = start.strip_prefix(&START).and_then(|rest| rest.first_chunk());
    let Some(id) = id.map(|id| u64::from_be_bytes(*id)) else {
        return Err(match start {
            [] | b"\n" => not_redis("it is empty, as for a key that does not exist"),
            [7] | [7, NUMBER_64, ..] => FileError::HeaderCutShort,
            [DRAGONFLY_TYPE, ..] => not_redis("it is Dragonfly's, which sets other bits"),
            [b'"', ..] => not_redis("it is quoted text; save it with redis-cli --raw"),
            [0xff, 0xfe, ..] => not_redis("a shell has saved it as UTF-16 text"),
            _ if start.starts_with(b"REDIS") => not_redis("it is a whole database; DUMP one key"),
            _ if start.starts_with(b"NOAUTH") || start.starts_with(b"NOPERM") => {
                not_redis("it is Redis's refusal; give redis-cli a user and password that may DUMP")
            }
            _ if start.starts_with(&native::MAGIC) => {
                not_redis("it is in bloomsmith's native format")
            }
            _ => not_redis("it does not start as a module's value does"),
        });
    };
    match (id & !1023, id & 1023) {
        (TYPE_ID, version @ 1..=LATEST_ENCODING) => Ok(version),
        (TYPE_ID, version) => Err(not_redis(format!(
            "its encoding has version {version}, and this release reads 1 to {LATEST_ENCODING}"
        ))),
        _ => Err(not_redis(match type_name(id).as_str() {
            "bloomfltr" => "it is valkey-bloom's, which sets other bits".into(),
            "MBbloomCF" => "it is a cuckoo filter".into(),
            name => format!("its type is {name}"),
        })),
    }
}

fn type_name(id: u64) -> String {
    const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    (0..9).map(|at| char::from(LETTERS[(id >> (58 - 6 * at)) as usize % 64])).collect()
}

/// Verifies a whole file, and finds its layers.
pub(super) fn parse(
    file: &mut (impl BufRead + Seek),
    file_bytes: u64,
) -> Result<(RedisLayout, Vec<StoredString>), Error> {
    let end = verify(file, file_bytes)?;
    file.rewind()?;
    let mut values = Values { file, position: 0, end };
    let version = check_start(&values.take::<10>()?)?;
    let _items = values.unsigned()?;
    let count = RedisLayout::check_layer_count(values.unsigned()?)?;
    let options = if version >= 2 { values.unsigned()? } else { 0 };
    if version >= 4 {
        let _expansion = values.unsigned()?;
    }
    let mut layers = Vec::new();
    let mut strings = Vec::new();
    for number in 0..count {
        let capacity = values.unsigned()?;
        let rate = values.double()?;
        let hashes = values.unsigned()?;
        let _bits_per_item = values.double()?;
        let bits = values.unsigned()?;
        let power = values.unsigned()?;
        let (string, bytes) = values.string()?;
        let _items = values.unsigned()?;
        let layer = RedisLayer { capacity, rate, hashes, bits, power, bytes };
        layer.check(number)?;
        layers.push(layer);
        strings.push(string);
    }
    values.opcode(END_OPCODE)?;
    let _rdb_version = values.take::<2>()?;
    if values.position != end {
        return Err(malformed(values.position));
    }
    Ok((RedisLayout { options, layers }, strings))
}

/// Returns where the checksum starts. `redis-cli` writes a newline after it.
fn verify(file: &mut (impl BufRead + Seek), file_bytes: u64) -> Result<u64, Error> {
    let before_last = file_bytes.checked_sub(9).ok_or(FileError::HeaderCutShort)?;
    let mut checksum = CHECKSUM.digest();
    file.rewind()?;
    let mut body = file.take(before_last);
    while let piece @ [_, ..] = body.fill_buf()? {
        checksum.update(piece);
        let length = piece.len();
        body.consume(length);
    }
    let mut last = [0; 9];
    file.read_exact(&mut last)?;
    if last[8] == b'\n' && checksum.clone().finalize().to_le_bytes() == last[..8] {
        return Ok(before_last);
    }
    checksum.update(&last[..1]);
    if checksum.finalize().to_le_bytes() == last[1..] {
        return Ok(before_last + 1);
    }
    Err(FileError::DumpChecksum.into())
}

/// Visits the chunks at `spans`. Each layer's bytes are its string, and then zeros.
pub(crate) fn read_chunks(
    file: &mut (impl BufRead + Seek),
    strings: &[StoredString],
    spans: impl Iterator<Item = Span>,
    visit: &mut dyn FnMut(Chunk<'_>),
) -> Result<(), Error> {
    let mut spans = spans.peekable();
    let mut bytes = Vec::new();
    for (layer, string) in strings.iter().enumerate() {
        let mut reader = string.open(file)?;
        while let Some(span) = spans.next_if(|span| span.layer == layer) {
            bytes.clear();
            match reader.by_ref().take(span.words as u64 * 8).read_to_end(&mut bytes) {
                Err(error) if is_bad_packing(&error) => {
                    return Err(not_redis(format!("layer {layer} does not unpack")).into());
                }
                outcome => outcome?,
            };
            bytes.resize(span.padded_bytes(), 0);
            visit(span.chunk(&bytes));
        }
    }
    Ok(())
}

fn is_bad_packing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof)
}

impl StoredString {
    fn open<'a>(&'a self, file: &'a mut (impl BufRead + Seek)) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match *self {
            Self::Plain { offset, bytes } => {
                file.seek(SeekFrom::Start(offset))?;
                Box::new(file.take(bytes))
            }
            Self::Packed { offset, packed_bytes, bytes } => {
                file.seek(SeekFrom::Start(offset))?;
                Box::new(Unpacker::new(file.take(packed_bytes)).take(bytes))
            }
            Self::Text(ref text) => Box::new(text.as_bytes()),
        })
    }
}

/// The part of a file that is yet to be read.
struct Values<'a, R> {
    file: &'a mut R,
    position: u64,
    end: u64,
}

impl<R: Read + Seek> Values<'_, R> {
    fn unsigned(&mut self) -> Result<u64, Error> {
        self.opcode(UNSIGNED_OPCODE)?;
        self.number()
    }

    fn double(&mut self) -> Result<f64, Error> {
        self.opcode(DOUBLE_OPCODE)?;
        self.take().map(f64::from_le_bytes)
    }

    /// Also gives its length.
    fn string(&mut self) -> Result<(StoredString, u64), Error> {
        self.opcode(STRING_OPCODE)?;
        let int = match self.take()? {
            [TEXT_OF_INT_8] => i8::from_le_bytes(self.take()?).into(),
            [TEXT_OF_INT_16] => i16::from_le_bytes(self.take()?).into(),
            [TEXT_OF_INT_32] => i32::from_le_bytes(self.take()?),
            [PACKED] => {
                let packed_bytes = self.number()?;
                let bytes = self.number()?;
                if bytes / lzf::MAX_EXPANSION > packed_bytes {
                    return Err(malformed(self.position));
                }
                let offset = self.skip(packed_bytes)?;
                return Ok((StoredString::Packed { offset, packed_bytes, bytes }, bytes));
            }
            [first] => {
                let bytes = self.number_after(first)?;
                return Ok((StoredString::Plain { offset: self.skip(bytes)?, bytes }, bytes));
            }
        };
        let text = int.to_string();
        let bytes = text.len() as u64;
        Ok((StoredString::Text(text), bytes))
    }

    fn opcode(&mut self, expected: u8) -> Result<(), Error> {
        if self.take()? == [expected] { Ok(()) } else { Err(malformed(self.position)) }
    }

    fn number(&mut self) -> Result<u64, Error> {
        let [first] = self.take()?;
        self.number_after(first)
    }

    fn number_after(&mut self, first: u8) -> Result<u64, Error> {
        Ok(match first {
            0..0x40 => first.into(),
            0x40..0x80 => u16::from_be_bytes([first & 0x3f, self.take::<1>()?[0]]).into(),
            NUMBER_32 => u32::from_be_bytes(self.take()?).into(),
            NUMBER_64 => u64::from_be_bytes(self.take()?),
            _ => return Err(malformed(self.position)),
        })
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        self.advance(N as u64)?;
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Returns where the skipped bytes start.
    fn skip(&mut self, bytes: u64) -> Result<u64, Error> {
        self.advance(bytes)?;
        self.file.seek(SeekFrom::Start(self.position))?;
        Ok(self.position - bytes)
    }

    fn advance(&mut self, bytes: u64) -> Result<(), Error> {
        if bytes > self.end - self.position {
            return Err(malformed(self.position));
        }
        self.position += bytes;
        Ok(())
    }
}

fn malformed(position: u64) -> Error {
    not_redis(format!("what it has near byte {position} makes no sense")).into()
}
