//! The file of a sharded filter: this header, and then the native file of each part with
//! its checksum. docs/format.md specifies it.

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::checksums::CHECKSUM_BYTES;
use super::field_reader::FieldReader;
use super::spec_record::invalid;
use crate::{FileError, MAX_PARTS};

const MAGIC: [u8; 8] = *b"BLOOMSMP";
const VERSION: u32 = 1;
const FIXED_BYTES: usize = 40;

/// The length of the checksum that follows each part.
pub const PART_CHECKSUM_BYTES: usize = CHECKSUM_BYTES;

/// The start of a sharded filter's file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardedHeader {
    /// That of the exported filter. It only makes the checksums differ from another file's.
    pub uid: u128,
    /// The [`amount`](crate::Size::amount) of the filter as a whole.
    pub whole_amount: u64,
    /// The length of each part's file.
    pub part_bytes: Vec<u64>,
}

/// Ties a part to its file and to its place there. In another place its keys would not be found.
pub struct PartChecksum(Box<Xxh3>);

impl PartChecksum {
    /// Takes the next bytes of the part's file.
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Its stored form.
    pub fn to_bytes(&self) -> [u8; PART_CHECKSUM_BYTES] {
        self.0.digest().to_le_bytes()
    }
}

impl ShardedHeader {
    /// Whether a file that starts so is of this kind.
    pub fn is_at(start: &[u8]) -> bool {
        start.starts_with(&MAGIC)
    }

    /// Reads the header from the first [`Header::MAX_BYTES`](crate::Header::MAX_BYTES) of a file,
    /// or all of a shorter one.
    pub fn from_bytes(start: &[u8]) -> Result<Self, FileError> {
        let mut fields = FieldReader(start);
        if fields.take()? != MAGIC {
            return Err(FileError::NotNative);
        }
        let version = fields.u32()?;
        if version != VERSION {
            return Err(FileError::UnknownVersion { found: version, known: VERSION });
        }
        let count = fields.u32()?;
        if !(2..=MAX_PARTS.into()).contains(&count) {
            return Err(invalid(format!("it has {count} parts, but must have 2 to {MAX_PARTS}")));
        }
        let uid = u128::from_be_bytes(fields.take()?);
        let whole_amount = fields.u64()?;
        let part_bytes = (0..count).map(|_| fields.u64()).collect::<Result<_, _>>()?;
        fields.take::<CHECKSUM_BYTES>()?;
        let header = Self { uid, whole_amount, part_bytes };
        if start.starts_with(&header.to_bytes()) { Ok(header) } else { Err(FileError::Checksum(0)) }
    }

    /// Its stored form.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend([VERSION, self.part_count().into()].map(u32::to_le_bytes).as_flattened());
        bytes.extend(self.uid.to_be_bytes());
        bytes.extend(self.whole_amount.to_le_bytes());
        bytes.extend(self.part_bytes.iter().flat_map(|length| length.to_le_bytes()));
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }

    /// The checksum of the part with this index, before any of its bytes.
    pub fn part_checksum(&self, index: u16) -> PartChecksum {
        let mut checksum = PartChecksum(Box::default());
        checksum.update(&self.to_bytes());
        checksum.update(&u32::from(index).to_le_bytes());
        checksum
    }

    /// How many parts the filter has.
    pub fn part_count(&self) -> u16 {
        self.part_bytes.len() as u16
    }

    /// Where the first part's file starts.
    pub fn header_bytes(&self) -> usize {
        FIXED_BYTES + size_of_val(&self.part_bytes[..]) + CHECKSUM_BYTES
    }

    /// The length of the whole file.
    pub fn file_bytes(&self) -> u64 {
        let framing = self.header_bytes() + self.part_bytes.len() * PART_CHECKSUM_BYTES;
        self.part_bytes.iter().fold(framing as u64, |sum, &it| sum.saturating_add(it))
    }
}
