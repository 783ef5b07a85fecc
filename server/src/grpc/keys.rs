//! The keys of a batch, checked and hashed.

use bloomsmith_filter::{KeyHash, Spec};
use bloomsmith_proto::limits::{MAX_BATCH_KEYS, MAX_KEY_BYTES};
use bloomsmith_proto::{Batch, PackedKeys};

use crate::error::{Error, Result};

/// A batch in its one form.
pub(super) enum Keys<'a> {
    Varied { data: &'a [u8], lengths: &'a [u32] },
    Uniform { data: &'a [u8], width: usize },
    Ints(&'a [i64]),
}

impl<'a> Keys<'a> {
    /// Checks all that does not take a pass over the keys.
    pub(super) fn of(batch: &'a Batch) -> Result<Self> {
        let packed =
            batch.packed.as_ref().filter(|it| !it.data.is_empty() || !it.lengths.is_empty());
        let keys = match (batch.keys.lengths(), packed, &batch.ints[..]) {
            (lengths, None, []) => Self::Varied { data: batch.keys.data(), lengths },
            ([], Some(packed), []) => Self::packed(packed)?,
            ([], None, ints) => Self::Ints(ints),
            _ => return Err(invalid("a batch has one of keys, packed and ints, but this has two")),
        };
        match keys.len() {
            0..=MAX_BATCH_KEYS => Ok(keys),
            count => {
                Err(invalid(format!("the batch has {count} keys; the limit is {MAX_BATCH_KEYS}")))
            }
        }
    }

    fn packed(PackedKeys { data, lengths, width }: &'a PackedKeys) -> Result<Self> {
        match (*width as usize, &lengths[..]) {
            (0, lengths) => Ok(Self::Varied { data, lengths }),
            (width, []) if data.len().is_multiple_of(width) => Ok(Self::Uniform { data, width }),
            (width, []) => Err(invalid(format!(
                "packed.data has {} bytes, which is not a multiple of packed.width, {width}",
                data.len()
            ))),
            _ => Err(invalid("packed has both lengths and width, but must have one")),
        }
    }

    pub(super) fn len(&self) -> usize {
        match *self {
            Self::Varied { lengths, .. } => lengths.len(),
            Self::Uniform { data, width } => data.len() / width,
            Self::Ints(ints) => ints.len(),
        }
    }

    pub(super) fn hash(&self, spec: &Spec) -> Result<Vec<KeyHash>> {
        let mut hashes = Vec::with_capacity(self.len());
        match *self {
            Self::Varied { mut data, lengths } => {
                check_lengths(lengths, data.len())?;
                let next = |&length| data.split_off(..length as usize).unwrap_or_default();
                spec.hash_into(lengths.iter().map(next), &mut hashes)
            }
            Self::Uniform { data, width } => {
                check_length(0, width)?;
                spec.hash_into(data.chunks_exact(width), &mut hashes)
            }
            Self::Ints(ints) => spec.hash_into(ints, &mut hashes),
        }?;
        Ok(hashes)
    }
}

fn check_lengths(lengths: &[u32], bytes: usize) -> Result<()> {
    let sum: u64 = lengths.iter().map(|&length| u64::from(length)).sum();
    if sum != bytes as u64 {
        return Err(invalid(format!(
            "packed.lengths add up to {sum}, but packed.data has {bytes} bytes"
        )));
    }
    if bytes <= MAX_KEY_BYTES {
        return Ok(());
    }
    lengths.iter().enumerate().try_for_each(|(index, &length)| check_length(index, length as usize))
}

fn check_length(index: usize, length: usize) -> Result<()> {
    if length <= MAX_KEY_BYTES {
        return Ok(());
    }
    Err(invalid(format!(
        "key {index} of the batch has {length} bytes; the limit is {MAX_KEY_BYTES}"
    )))
}

fn invalid(message: impl Into<String>) -> Error {
    Error::InvalidBatch(message.into())
}
