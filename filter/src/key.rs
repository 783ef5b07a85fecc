//! Keys, and their hashes.

use bytemuck::{Pod, Zeroable};

/// A key, borrowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    /// Bytes, or text as UTF-8.
    Bytes(&'a [u8]),
    /// An integer. Equal values are the same key, whatever their width.
    Int(i64),
}

/// What can be used as a key.
pub trait AsKey {
    /// The key.
    fn as_key(&self) -> Key<'_>;
}

impl AsKey for Key<'_> {
    #[inline]
    fn as_key(&self) -> Key<'_> {
        *self
    }
}

impl<T: AsKey + ?Sized> AsKey for &T {
    #[inline]
    fn as_key(&self) -> Key<'_> {
        (**self).as_key()
    }
}

impl<const N: usize> AsKey for [u8; N] {
    #[inline]
    fn as_key(&self) -> Key<'_> {
        Key::Bytes(self)
    }
}

macro_rules! keys {
    ($($type:ty),* => |$key:ident| $body:expr) => {$(
        impl AsKey for $type {
            #[inline]
            fn as_key(&self) -> Key<'_> {
                let $key = self;
                $body
            }
        }
    )*};
}
keys!(str, String => |key| Key::Bytes(key.as_bytes()));
keys!([u8], Vec<u8> => |key| Key::Bytes(key));
keys!(i64 => |key| Key::Int(*key));
// A u64 above i64::MAX is the negative number with the same bits.
keys!(i8, i16, i32, isize, u8, u16, u32, u64, usize => |key| Key::Int(*key as i64));

/// All that a filter needs to know of a key. It is valid only for the [`Hasher`](crate::Hasher) that made it.
// In memory it is as it is stored and sent, so that a message's hashes need no copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct KeyHash {
    low: [u8; 8],
    high: [u8; 8],
}

impl KeyHash {
    /// `hashes` as they are stored and sent: 16 little-endian bytes each.
    pub fn bytes_of(hashes: &[Self]) -> &[u8] {
        bytemuck::must_cast_slice(hashes)
    }

    /// The inverse of [`bytes_of`](Self::bytes_of). Bytes past the last whole hash are ignored.
    pub fn all_in(bytes: &[u8]) -> &[Self] {
        bytemuck::must_cast_slice::<[u8; 16], Self>(bytes.as_chunks().0)
    }

    /// Appends the [bytes of](Self::bytes_of) `hashes`.
    pub fn write_all(hashes: &[Self], out: &mut Vec<u8>) {
        out.extend_from_slice(Self::bytes_of(hashes));
    }

    #[inline]
    pub(crate) fn new(hash: u128) -> Self {
        Self::from_halves(hash as u64, (hash >> 64) as u64)
    }

    #[inline(always)]
    pub(crate) fn from_halves(low: u64, high: u64) -> Self {
        Self { low: low.to_le_bytes(), high: high.to_le_bytes() }
    }

    #[inline(always)]
    pub(crate) fn low(self) -> u64 {
        u64::from_le_bytes(self.low)
    }

    #[inline(always)]
    pub(crate) fn high(self) -> u64 {
        u64::from_le_bytes(self.high)
    }
}
