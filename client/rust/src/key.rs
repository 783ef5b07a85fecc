//! How a value becomes a key.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;

/// A value that can be added to a filter.
///
/// - Text and bytes are byte keys. Text is its UTF-8.
/// - Integers are keys for a filter whose [key type](crate::KeyType) is `Int64`. Only the value
///   counts: `1_u8` and `1_i64` are one key. A `u64` above `i64::MAX` is the `i64` with its bits.
/// - A tuple is a byte key: each part is its length as 4 little-endian bytes and then its bytes,
///   with an integer as 8 little-endian bytes. So `("ab", "c")` is not `("a", "bc")`.
///
/// A type of your own writes itself straight into the batch, with no allocation:
///
/// ```
/// use bloomsmith_client::{Key, KeyBatch, KeyRef, KeyWriter};
///
/// struct Visit {
///     user: u64,
///     page: String,
/// }
///
/// impl Key for Visit {
///     fn write_key(&self, out: KeyWriter<'_>) {
///         (self.user, &self.page).write_key(out)
///     }
/// }
///
/// let batch = KeyBatch::from_iter([Visit { user: 7, page: "/a".into() }]);
/// let expected = b"\x08\0\0\0\x07\0\0\0\0\0\0\0\x02\0\0\0/a";
/// assert!(batch.iter().eq([KeyRef::Bytes(expected)]));
/// ```
pub trait Key {
    /// Writes the key. Equal values must write equal keys, in every program that uses the filter.
    fn write_key(&self, out: KeyWriter<'_>);
}

/// Where a [`Key`] writes itself.
#[derive(Debug)]
pub struct KeyWriter<'a> {
    pub(crate) data: &'a mut Vec<u8>,
    pub(crate) int_count: &'a mut usize,
}

impl KeyWriter<'_> {
    /// Writes a byte key.
    #[inline]
    pub fn bytes(self, key: &[u8]) {
        self.data.extend_from_slice(key);
    }

    /// Writes an integer key.
    #[inline]
    pub fn int(self, key: i64) {
        *self.int_count += 1;
        self.bytes(&key.to_le_bytes());
    }

    /// Writes the text of a value, such as `format_args!("{tenant}:{id}")`, as a byte key.
    pub fn text(self, key: impl Display) {
        // Writing to a `Vec` cannot fail.
        let _ = write!(self.data, "{key}");
    }

    /// Writes a composite key, as a tuple of these parts does.
    pub fn parts(mut self, parts: impl IntoIterator<Item: Key>) {
        for part in parts {
            self.part(&part);
        }
    }

    fn part(&mut self, part: &impl Key) {
        self.data.extend_from_slice(&[0; 4]);
        let start = self.data.len();
        part.write_key(KeyWriter { data: self.data, int_count: &mut 0 });
        let length = wire_length(self.data.len() - start);
        self.data[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }
}

/// A key too long for this is refused, whatever length it states.
pub(crate) fn wire_length(length: usize) -> u32 {
    u32::try_from(length).unwrap_or(u32::MAX)
}

/// A key as it lies in a [`KeyBatch`](crate::KeyBatch).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyRef<'a> {
    /// A byte key.
    Bytes(&'a [u8]),
    /// An integer key.
    Int(i64),
}

impl Key for KeyRef<'_> {
    #[inline]
    fn write_key(&self, out: KeyWriter<'_>) {
        match *self {
            Self::Bytes(key) => out.bytes(key),
            Self::Int(key) => out.int(key),
        }
    }
}

impl<const N: usize> Key for [u8; N] {
    #[inline]
    fn write_key(&self, out: KeyWriter<'_>) {
        out.bytes(self);
    }
}

impl<K: Key + ToOwned + ?Sized> Key for Cow<'_, K> {
    #[inline]
    fn write_key(&self, out: KeyWriter<'_>) {
        K::write_key(self, out);
    }
}

macro_rules! byte_keys {
    ($($key:ty),*) => {$(
        impl Key for $key {
            #[inline]
            fn write_key(&self, out: KeyWriter<'_>) {
                out.bytes(self.as_ref());
            }
        }
    )*};
}
byte_keys!(str, String, [u8], Vec<u8>, Bytes);

macro_rules! int_keys {
    ($($key:ty),*) => {$(
        impl Key for $key {
            #[inline]
            fn write_key(&self, out: KeyWriter<'_>) {
                out.int(*self as i64);
            }
        }
    )*};
}
int_keys!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

macro_rules! pointer_keys {
    ($($pointer:ty),*) => {$(
        impl<K: Key + ?Sized> Key for $pointer {
            #[inline]
            fn write_key(&self, out: KeyWriter<'_>) {
                K::write_key(self, out);
            }
        }
    )*};
}
pointer_keys!(&K, &mut K, Box<K>, Rc<K>, Arc<K>);

macro_rules! tuple_key {
    ($($part:ident $index:tt),*) => {
        impl<$($part: Key),*> Key for ($($part,)*) {
            #[inline]
            fn write_key(&self, mut out: KeyWriter<'_>) {
                $(out.part(&self.$index);)*
            }
        }
    };
}
tuple_key!(A 0, B 1);
tuple_key!(A 0, B 1, C 2);
tuple_key!(A 0, B 1, C 2, D 3);
tuple_key!(A 0, B 1, C 2, D 3, E 4);
tuple_key!(A 0, B 1, C 2, D 3, E 4, F 5);
