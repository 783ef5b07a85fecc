//! The keys of a batch, checked against the limits and hashed.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use bloomsmith_filter::{Hasher, KeyHash, KeyType};
use bytes::Bytes;

use super::access::Permit;
use crate::contract::{MAX_BATCH_KEYS, MAX_KEY_BYTES};
use crate::error::{Error, Result};
use crate::limits::{KeyPermit, Lease};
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
    /// On shards. A link holds these keys until they are answered, even if their caller has gone.
    permit: OnceLock<KeyPermit>,
}

/// A batch that has passed the checks that need no filter. `O` is the rest of its request.
pub(super) struct PermittedBatch<R, O> {
    pub(super) filter: Permit<R>,
    pub(super) keys: Arc<KeyBatch>,
    pub(super) options: O,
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
        Ok(Self { form, count, _lease: lease, permit: OnceLock::new() })
    }

    /// Keeps `permit` for as long as the keys live.
    pub(super) fn hold(&self, permit: KeyPermit) {
        self.permit.get_or_init(|| permit);
    }

    pub(super) fn size_bytes(&self) -> usize {
        match &self.form {
            KeyForm::Varied { data, lengths } => data.len() + size_of_val(&lengths[..]),
            KeyForm::Uniform { data, .. } => data.len(),
            KeyForm::Ints(ints) => size_of_val(&ints[..]),
        }
    }

    /// The one type of native filter that takes these keys. None if they are malformed, or if
    /// there are none, which any filter takes.
    pub(super) fn key_type(&self) -> Option<KeyType> {
        let is_ints = matches!(self.form, KeyForm::Ints(_));
        let is_typed = self.count > 0 && self.check_lengths().is_ok();
        is_typed.then_some(if is_ints { KeyType::Int64 } else { KeyType::Bytes })
    }

    pub(super) fn append_hashes(&self, hasher: Hasher, hashes: &mut Vec<KeyHash>) -> Result<()> {
        self.check_lengths()?;
        match &self.form {
            KeyForm::Varied { data, lengths } => {
                let mut rest = &data[..];
                let next_key = move |&length| rest.split_off(..length as usize).unwrap_or_default();
                hasher.hash_into(lengths.iter().map(next_key), hashes)?;
            }
            KeyForm::Uniform { data, width } => {
                hasher.hash_into(data.chunks_exact(width.get()), hashes)?;
            }
            KeyForm::Ints(ints) => hasher.hash_into(&ints[..], hashes)?,
        }
        Ok(())
    }

    fn check_lengths(&self) -> Result<()> {
        match &self.form {
            KeyForm::Varied { data, lengths } => check_lengths(lengths, data.len()),
            KeyForm::Uniform { width, .. } => check_length(0, width.get()),
            KeyForm::Ints(_) => Ok(()),
        }
    }
}

impl Keys for KeyBatch {
    fn count(&self) -> usize {
        self.count
    }

    fn hash(&self, hasher: Hasher) -> Result<Hashes> {
        let mut hashes = Vec::with_capacity(self.count);
        self.append_hashes(hasher, &mut hashes)?;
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
