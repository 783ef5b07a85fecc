//! The header of Spark's file, in big-endian 32-bit integers: the version, the hash count, in
//! version 2 a seed, and the count of words.

use super::{foreign, guava, native};
use crate::{FileError, KeyType, Scheme, SparkVersion, Spec};

/// Also gives the header's length.
pub(super) fn parse(start: &[u8], key_type: KeyType) -> Result<(Spec, usize), FileError> {
    if start.starts_with(&native::MAGIC) {
        return Err(FileError::NotSpark("it is in bloomsmith's native format"));
    }
    if start.starts_with(&guava::JAVA_SERIALIZATION) {
        return Err(FileError::NotSpark("it is a serialized Java object"));
    }
    let number = |at: usize| {
        let bytes = start.as_chunks().0.get(at).ok_or(FileError::HeaderCutShort)?;
        Ok(i32::from_be_bytes(*bytes))
    };
    let (version, seed, numbers) = match number(0)? {
        1 => (SparkVersion::V1, 0, 3),
        2 => (SparkVersion::V2, number(2)? as u32, 4),
        _ => return Err(FileError::NotSpark("it does not start with a version, 1 or 2")),
    };
    let (hashes @ 1.., words @ 1..) = (number(1)?, number(numbers - 1)?) else {
        return Err(FileError::NotSpark("its count of hashes or of words is not positive"));
    };
    let scheme = Scheme::Spark { version, seed, key_type };
    Ok((foreign::base_spec(scheme, words as u64 * 64, hashes as u64), 4 * numbers))
}
