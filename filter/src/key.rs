//! Keys, and their hashes.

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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct KeyHash {
    pub(crate) low: u64,
    pub(crate) high: u64,
}

impl KeyHash {
    /// Appends `hashes` as they are stored and sent: 16 little-endian bytes each.
    pub fn write_all(hashes: &[Self], out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + hashes.len() * 16, 0);
        for (bytes, hash) in out[start..].as_chunks_mut().0.iter_mut().zip(hashes) {
            *bytes = (u128::from(hash.high) << 64 | u128::from(hash.low)).to_le_bytes();
        }
    }

    /// The inverse of [`write_all`](Self::write_all). Bytes past the last whole hash are ignored.
    pub fn read_all(bytes: &[u8]) -> Vec<Self> {
        bytes.as_chunks().0.iter().map(|&hash| Self::new(u128::from_le_bytes(hash))).collect()
    }

    #[inline]
    pub(crate) fn new(hash: u128) -> Self {
        Self { low: hash as u64, high: (hash >> 64) as u64 }
    }
}
