//! Specs, bases and hashers as bytes, for native files, a server's log and its replicas.
//! docs/format.md specifies the first two.

use std::time::Duration;

use crate::geometry::Layout;
use crate::{
    Base, BaseOrigin, FileError, Funnel, Growth, GuavaStrategy, Hasher, KeyType, RedisHash, Scheme,
    Size, SparkVersion, Spec, WhenFull,
};

/// The last three are left for whatever holds the record.
pub(super) const SPEC_BYTES: usize = 48;

/// Where a base's record says what its id is.
const ORIGIN_OFFSET: usize = 61;

// A value is stored as its position in one of these.
const LAYOUTS: [Layout; 7] = [
    Layout::Lines,
    Layout::Guava(GuavaStrategy::Mitz64),
    Layout::Guava(GuavaStrategy::Mitz32),
    Layout::RedisBloom(RedisHash::Murmur64),
    Layout::RedisBloom(RedisHash::Murmur32),
    Layout::Spark(SparkVersion::V1),
    Layout::Spark(SparkVersion::V2),
];
const KEY_TYPES: [KeyType; 2] = [KeyType::Bytes, KeyType::Int64];
const FUNNELS: [Funnel; 5] =
    [Funnel::Bytes, Funnel::Utf8, Funnel::Utf16, Funnel::Int, Funnel::Long];
const WHEN_FULL: [WhenFull; 2] = [WhenFull::Grow, WhenFull::Degrade];
const GROWTH: [Growth; 2] = [Growth::Steep, Growth::Gentle];

pub(super) fn encode(spec: &Spec) -> [u8; SPEC_BYTES] {
    let (capacity, fp_rate, bits, hashes) = match spec.size {
        Size::Capacity { capacity, fp_rate } => (capacity, fp_rate, 0, 0),
        Size::Raw { bits, hashes } => (0, 0.0, bits, hashes as u8),
    };
    let window = spec.window.map_or(0, |window| window.as_millis() as u64);
    let [layout, keys] = scheme_codes(spec.scheme);
    let when_full = code_of(&WHEN_FULL, spec.when_full);
    let codes = [hashes, layout, keys, when_full, code_of(&GROWTH, spec.growth), 0, 0, 0];
    let numbers =
        [capacity, fp_rate.to_bits(), bits, window, spec.seed(), u64::from_le_bytes(codes)];
    std::array::from_fn(|at| numbers[at / 8].to_le_bytes()[at % 8])
}

/// The spec is not validated, and unused fields are not read.
pub(super) fn parse(record: &[u8; SPEC_BYTES]) -> Result<Spec, FileError> {
    let numbers = std::array::from_fn(|at| u64::from_le_bytes(record.as_chunks().0[at]));
    let [capacity, fp_rate, bits, window, seed, codes] = numbers;
    let [hashes, layout, keys, when_full, growth, ..] = codes.to_le_bytes();
    Ok(Spec {
        size: match capacity {
            0 => Size::Raw { bits, hashes: hashes.into() },
            _ => Size::Capacity { capacity, fp_rate: f64::from_bits(fp_rate) },
        },
        scheme: parse_scheme([layout, keys], seed)?,
        window: (window > 0).then(|| Duration::from_millis(window)),
        when_full: value_of(&WHEN_FULL, when_full, "when_full")?,
        growth: value_of(&GROWTH, growth, "growth")?,
    })
}

pub(super) fn layout_code(layout: Layout) -> u8 {
    code_of(&LAYOUTS, layout)
}

fn scheme_codes(scheme: Scheme) -> [u8; 2] {
    let keys = match scheme {
        Scheme::Guava { funnel, .. } => code_of(&FUNNELS, funnel),
        _ => code_of(&KEY_TYPES, scheme.key_type()),
    };
    [layout_code(Layout::of(scheme)), keys]
}

fn parse_scheme([layout, keys]: [u8; 2], seed: u64) -> Result<Scheme, FileError> {
    let key_type = || value_of(&KEY_TYPES, keys, "key type");
    Ok(match value_of(&LAYOUTS, layout, "scheme")? {
        Layout::Lines => Scheme::Native { key_type: key_type()?, seed },
        Layout::Guava(strategy) => {
            Scheme::Guava { strategy, funnel: value_of(&FUNNELS, keys, "funnel")? }
        }
        Layout::RedisBloom(hash) => Scheme::RedisBloom { hash, key_type: key_type()? },
        Layout::Spark(version) => {
            Scheme::Spark { version, seed: seed as u32, key_type: key_type()? }
        }
    })
}

impl Base {
    /// The length of its stored form.
    pub const BYTES: usize = 16 + SPEC_BYTES;

    /// Its stored form.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let (code, id) = match self.origin() {
            BaseOrigin::Filter(uid) => (0, uid),
            BaseOrigin::File(number) => (1, number),
        };
        let mut bytes = [0; Self::BYTES];
        bytes[..16].copy_from_slice(&id.to_be_bytes());
        bytes[16..].copy_from_slice(&encode(self.spec()));
        bytes[ORIGIN_OFFSET] = code;
        bytes
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FileError> {
        let (true, Some(&id), Some(record)) =
            (bytes.len() == Self::BYTES, bytes.first_chunk(), bytes.last_chunk())
        else {
            return Err(invalid("a base has the wrong length"));
        };
        let id = u128::from_be_bytes(id);
        let origins = [BaseOrigin::Filter(id), BaseOrigin::File(id)];
        let base = Self::new(value_of(&origins, bytes[ORIGIN_OFFSET], "origin")?, parse(record)?);
        base.spec().validate_as_base().map_err(|error| invalid(format!("in a base, {error}")))?;
        Ok(base)
    }
}

impl Hasher {
    /// The form in which it is sent.
    pub fn to_bytes(self) -> [u8; 11] {
        let mut bytes = [0; 11];
        bytes[..2].copy_from_slice(&scheme_codes(self.scheme));
        bytes[2] = self.is_lenient.into();
        bytes[3..].copy_from_slice(&self.scheme.seed().to_le_bytes());
        bytes
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&[layout, keys, is_lenient], seed) = bytes.split_first_chunk()?;
        let scheme =
            parse_scheme([layout, keys], u64::from_le_bytes(seed.try_into().ok()?)).ok()?;
        Some(Self::new(scheme, is_lenient != 0))
    }
}

/// The position of `value` in `table`, which has every value.
fn code_of<T: PartialEq>(table: &[T], value: T) -> u8 {
    debug_assert!(table.contains(&value));
    table.iter().take_while(|entry| **entry != value).count() as u8
}

fn value_of<T: Copy>(table: &[T], code: u8, what: &str) -> Result<T, FileError> {
    table.get(usize::from(code)).copied().ok_or_else(|| invalid(format!("unknown {what} {code}")))
}

pub(super) fn invalid(why: impl ToString) -> FileError {
    FileError::InvalidHeader(why.to_string())
}
