//! The keys of a batch, checked against the limits and hashed.

use std::num::NonZeroUsize;

use bloomsmith_filter::Hasher;
use bytes::Bytes;

use crate::contract::{MAX_BATCH_KEYS, MAX_KEY_BYTES};
use crate::error::{Error, Result};
use crate::limits::Lease;
use crate::store::{Hashes, Keys};

/// Keys as the caller sent them.
pub(crate) enum KeyForm {
    /// End to end, with the length of each.
    Varied {
        data: Bytes,
        lengths: Vec<u32>,
    },
    /// End to end, and all of one length.
    Uniform {
        data: Bytes,
        width: NonZeroUsize,
    },
    Ints(Vec<i64>),
}

/// Keys that have passed every check that takes no pass over them.
pub(super) struct KeyBatch {
    form: KeyForm,
    count: usize,
    /// The memory that they may take.
    _lease: Option<Lease>,
}

impl KeyBatch {
    pub(super) fn new(form: KeyForm, lease: Option<Lease>) -> Result<Self> {
        let count = match &form {
            KeyForm::Varied { lengths, .. } => lengths.len(),
            KeyForm::Uniform { data, width } if data.len() % *width == 0 => data.len() / *width,
            KeyForm::Uniform { data, width } => {
                return Err(Error::InvalidBatch(format!(
                    "packed.data has {} bytes, which is not a multiple of packed.width, {width}",
                    data.len()
                )));
            }
            KeyForm::Ints(ints) => ints.len(),
        };
        if count > MAX_BATCH_KEYS {
            return Err(Error::InvalidBatch(format!(
                "the batch has {count} keys; the limit is {MAX_BATCH_KEYS}"
            )));
        }
        Ok(Self { form, count, _lease: lease })
    }

    pub(super) fn size_bytes(&self) -> usize {
        match &self.form {
            KeyForm::Varied { data, lengths } => data.len() + size_of_val(&lengths[..]),
            KeyForm::Uniform { data, .. } => data.len(),
            KeyForm::Ints(ints) => size_of_val(&ints[..]),
        }
    }
}

impl Keys for KeyBatch {
    fn count(&self) -> usize {
        self.count
    }

    fn hash(&self, hasher: Hasher) -> Result<Hashes> {
        let mut hashes = Vec::with_capacity(self.count);
        match &self.form {
            KeyForm::Varied { data, lengths } => {
                check_lengths(lengths, data.len())?;
                let mut rest = &data[..];
                let next_key = move |&length| rest.split_off(..length as usize).unwrap_or_default();
                hasher.hash_into(lengths.iter().map(next_key), &mut hashes)?;
            }
            KeyForm::Uniform { data, width } => {
                check_length(0, width.get())?;
                hasher.hash_into(data.chunks_exact(width.get()), &mut hashes)?;
            }
            KeyForm::Ints(ints) => hasher.hash_into(&ints[..], &mut hashes)?,
        }
        Ok(hashes.into())
    }
}

fn check_lengths(lengths: &[u32], data_bytes: usize) -> Result<()> {
    let sum: u64 = lengths.iter().map(|&length| u64::from(length)).sum();
    if sum != data_bytes as u64 {
        return Err(Error::InvalidBatch(format!(
            "packed.lengths add up to {sum}, but packed.data has {data_bytes} bytes"
        )));
    }
    // Nearly every batch is too small to hold a key that is too long.
    if data_bytes > MAX_KEY_BYTES {
        for (index, &length) in lengths.iter().enumerate() {
            check_length(index, length as usize)?;
        }
    }
    Ok(())
}

fn check_length(index: usize, length: usize) -> Result<()> {
    if length <= MAX_KEY_BYTES {
        return Ok(());
    }
    Err(Error::InvalidBatch(format!(
        "key {index} of the batch has {length} bytes; the limit is {MAX_KEY_BYTES}"
    )))
}
