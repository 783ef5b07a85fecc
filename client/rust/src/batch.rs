//! Keys packed end to end, as they travel.

use std::sync::Arc;
use std::{fmt, iter, mem};

use bloomsmith_proto::{Batch, PackedKeys};
use bytes::Bytes;

use crate::key::wire_length;
use crate::{Error, ErrorKind, Key, KeyRef, KeyWriter, Result};

/// Enough to hide the cost of a message, and few enough to stay in the processor's cache.
pub(crate) const FULL_BATCH_KEYS: usize = 4096;
/// With one more key of the greatest length, a batch is still well within a message.
const FULL_BATCH_BYTES: usize = 256 << 10;

/// Whether so many keys, of so many bytes in all, are worth a message of their own.
#[inline]
pub(crate) fn fills_a_batch(keys: usize, bytes: usize) -> bool {
    keys >= FULL_BATCH_KEYS || bytes >= FULL_BATCH_BYTES
}

/// Keys that are sent together, packed into one buffer.
///
/// All must be byte keys, or all integers. A batch comes back with its [`Reply`](crate::Reply),
/// when it is cheap to clone and can be [cleared](KeyBatch::clear) and filled again.
///
/// ```
/// use bloomsmith_client::{KeyBatch, KeyRef};
///
/// let mut batch = KeyBatch::new();
/// batch.push("a");
/// batch.push(b"bc");
/// assert!(batch.iter().eq([KeyRef::Bytes(b"a"), KeyRef::Bytes(b"bc")]));
/// assert!(!batch.is_full());
/// ```
#[derive(Clone, Default)]
pub struct KeyBatch {
    /// The keys while they can change. Sharing them all along would cost an atomic a key.
    writable: KeyBuffer,
    /// The keys once they have been sent, when `writable` is empty.
    frozen: Option<Arc<KeyBuffer>>,
}

#[derive(Clone, Default)]
struct KeyBuffer {
    /// An integer takes 8 little-endian bytes.
    data: Vec<u8>,
    /// Empty while every key is `width` long.
    lengths: Vec<u32>,
    width: usize,
    count: usize,
    int_count: usize,
}

impl KeyBuffer {
    /// Counts `count` more keys, each `length` long.
    #[inline]
    fn note_lengths(&mut self, count: usize, length: usize) {
        if self.count == 0 {
            self.width = length;
        }
        // On the wire a width of 0 means "none", so empty keys need lengths.
        if length != self.width || length == 0 || !self.lengths.is_empty() {
            self.list_lengths().extend(iter::repeat_n(wire_length(length), count));
        }
        self.count += count;
    }

    /// Changes from one `width` to a length for each key.
    #[inline]
    fn list_lengths(&mut self) -> &mut Vec<u32> {
        if self.lengths.is_empty() {
            self.lengths.resize(self.count, wire_length(self.width));
        }
        &mut self.lengths
    }
}

/// What a batch holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum KeyForm {
    Empty,
    Bytes,
    Ints,
    Mixed,
}

impl KeyBatch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty batch with memory for `bytes` of keys. An integer takes 8.
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            writable: KeyBuffer { data: Vec::with_capacity(bytes), ..KeyBuffer::default() },
            frozen: None,
        }
    }

    /// Appends a key, even to a full batch.
    #[inline]
    pub fn push(&mut self, key: impl Key) {
        let keys = self.keys_mut();
        let start = keys.data.len();
        key.write_key(KeyWriter { data: &mut keys.data, int_count: &mut keys.int_count });
        keys.note_lengths(1, keys.data.len() - start);
    }

    /// Appends the keys of another batch.
    pub(crate) fn append(&mut self, other: &Self) {
        let keys = self.keys_mut();
        let other = other.keys();
        keys.data.extend_from_slice(&other.data);
        keys.int_count += other.int_count;
        if !other.lengths.is_empty() {
            keys.list_lengths().extend_from_slice(&other.lengths);
            keys.count += other.count;
        } else if other.count > 0 {
            keys.note_lengths(other.count, other.width);
        }
    }

    /// Whether it is time to send the batch: it has 4,096 keys or 256 KiB. The server takes up to
    /// 250,000 keys and 4 MiB.
    #[inline]
    pub fn is_full(&self) -> bool {
        fills_a_batch(self.len(), self.size_bytes())
    }

    /// The number of keys.
    #[inline]
    pub fn len(&self) -> usize {
        self.keys().count
    }

    /// Whether there are no keys.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The length of all keys together.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.keys().data.len()
    }

    /// Removes the keys, and keeps the memory unless a clone shares it.
    pub fn clear(&mut self) {
        let frozen = self.frozen.take().and_then(Arc::into_inner);
        let KeyBuffer { mut data, mut lengths, .. } =
            frozen.unwrap_or_else(|| mem::take(&mut self.writable));
        data.clear();
        lengths.clear();
        self.writable = KeyBuffer { data, lengths, ..KeyBuffer::default() };
    }

    /// The keys, in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = KeyRef<'_>> {
        let keys = self.keys();
        let ints = self.form() == KeyForm::Ints;
        let mut rest = &keys.data[..];
        (0..keys.count).map(move |index| {
            let length = keys.lengths.get(index).map_or(keys.width, |&length| length as usize);
            let (key, after) = rest.split_at(length);
            rest = after;
            match key.first_chunk() {
                Some(&int) if ints => KeyRef::Int(i64::from_le_bytes(int)),
                _ => KeyRef::Bytes(key),
            }
        })
    }

    /// Its size, or more if it holds far more memory than that.
    pub(crate) fn memory_estimate(&self) -> usize {
        let KeyBuffer { data, lengths, .. } = self.keys();
        data.len().max((data.capacity() + lengths.capacity() * size_of::<u32>()) / 2)
    }

    pub(crate) fn form(&self) -> KeyForm {
        match self.keys() {
            KeyBuffer { count: 0, .. } => KeyForm::Empty,
            KeyBuffer { int_count: 0, .. } => KeyForm::Bytes,
            KeyBuffer { count, int_count, .. } if count == int_count => KeyForm::Ints,
            _ => KeyForm::Mixed,
        }
    }

    /// Fails if it has both integers and bytes. No call takes such a batch, and
    /// [`iter`](Self::iter) gives its integers as bytes.
    pub fn check_one_type(&self) -> Result<()> {
        if self.form() != KeyForm::Mixed {
            return Ok(());
        }
        let message = "the keys are both integers and bytes, and a filter takes one type";
        Err(Error::new(ErrorKind::WrongKeyType, message))
    }

    /// The batch as a message, which shares its bytes.
    pub(crate) fn freeze(&mut self) -> Batch {
        let form = self.form();
        let keys = self.frozen.get_or_insert_with(|| Arc::new(mem::take(&mut self.writable)));
        debug_assert!(keys.lengths.is_empty() || keys.lengths.len() == keys.count);
        match form {
            KeyForm::Empty => Batch::default(),
            KeyForm::Ints => {
                let ints = keys.data.as_chunks().0.iter().map(|&int| i64::from_le_bytes(int));
                Batch { ints: ints.collect(), ..Batch::default() }
            }
            KeyForm::Bytes | KeyForm::Mixed => {
                let packed = PackedKeys {
                    data: Bytes::from_owner(SharedData(Arc::clone(keys))),
                    lengths: keys.lengths.clone(),
                    width: if keys.lengths.is_empty() { wire_length(keys.width) } else { 0 },
                };
                Batch { packed: Some(packed), ..Batch::default() }
            }
        }
    }

    #[inline]
    fn keys(&self) -> &KeyBuffer {
        self.frozen.as_deref().unwrap_or(&self.writable)
    }

    #[inline]
    fn keys_mut(&mut self) -> &mut KeyBuffer {
        if self.frozen.is_some() {
            self.reopen();
        }
        &mut self.writable
    }

    #[cold]
    fn reopen(&mut self) {
        if let Some(keys) = self.frozen.take() {
            self.writable = Arc::unwrap_or_clone(keys);
        }
    }
}

/// Lets a message borrow a batch's bytes, which come back to the caller with the reply.
struct SharedData(Arc<KeyBuffer>);

impl AsRef<[u8]> for SharedData {
    fn as_ref(&self) -> &[u8] {
        &self.0.data
    }
}

impl<K: Key> Extend<K> for KeyBatch {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        keys.into_iter().for_each(|key| self.push(key));
    }
}

impl<K: Key> FromIterator<K> for KeyBatch {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        let mut batch = Self::new();
        batch.extend(keys);
        batch
    }
}

/// Leaves out the keys, which may be private.
impl fmt::Debug for KeyBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyBatch").field("len", &self.len()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths_and_width(keys: &[&str]) -> (Vec<u32>, u32) {
        let mut batch = KeyBatch::from_iter(keys);
        let packed = batch.freeze().packed.unwrap();
        assert_eq!(packed.data, keys.concat());
        assert!(batch.iter().eq(keys.iter().map(|key| KeyRef::Bytes(key.as_bytes()))));
        (packed.lengths, packed.width)
    }

    #[test]
    fn only_equally_long_keys_travel_by_width() {
        assert_eq!(lengths_and_width(&["ab", "cd"]), (vec![], 2));
        assert_eq!(lengths_and_width(&["ab", "cd", "e", "fg"]), (vec![2, 2, 1, 2], 0));
        assert_eq!(lengths_and_width(&["", ""]), (vec![0, 0], 0));
    }

    #[test]
    fn appending_a_batch_is_pushing_its_keys() {
        let parts: [&[&str]; 6] = [&[], &[""], &["a"], &["bc", "de"], &["f", "gh"], &["ij"]];
        for (a, b) in parts.iter().flat_map(|a| parts.iter().map(move |b| (*a, *b))) {
            let mut joined = KeyBatch::from_iter(a);
            joined.append(&KeyBatch::from_iter(b));
            joined.push("kl");
            assert_eq!(joined.freeze(), KeyBatch::from_iter([a, b, &["kl"]].concat()).freeze());
        }
    }

    #[test]
    fn changing_a_sent_batch_leaves_its_clones_alone() {
        let mut batch = KeyBatch::from_iter([1, -2]);
        assert_eq!(batch.freeze().ints, [1, -2]);
        let mut grown = batch.clone();
        let mut cleared = batch.clone();
        grown.push(3_u8);
        cleared.clear();
        cleared.push("a");
        assert_eq!(grown.freeze().ints, [1, -2, 3]);
        assert!(cleared.iter().eq([KeyRef::Bytes(b"a")]));
        assert!(batch.iter().eq([KeyRef::Int(1), KeyRef::Int(-2)]));
    }
}
