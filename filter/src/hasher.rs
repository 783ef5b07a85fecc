//! The ways to hash a key.

use murmur3::murmur3_x64_128_of_slice as murmur3;
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use crate::{
    AsKey, Error, Funnel, GuavaStrategy, Key, KeyHash, KeyType, RedisHash, Scheme, SparkVersion,
    Spec, foreign_hash,
};

/// The part of a scheme that decides a key's hash. A batch is hashed once for each that a filter's
/// chains have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Hasher {
    /// With one fixed choice for whatever does not affect the hash.
    pub(crate) scheme: Scheme,
    /// It is a base's, and its funnel cannot take every key that the filter can. Such a key is
    /// hashed as it is, since it only has to be found absent.
    pub(crate) is_lenient: bool,
}

impl Hasher {
    pub(crate) fn new(scheme: Scheme, is_for_base: bool) -> Self {
        let scheme = match scheme {
            Scheme::Guava { funnel, .. } => {
                Scheme::Guava { strategy: GuavaStrategy::Mitz64, funnel }
            }
            Scheme::Spark { seed, key_type, .. } => {
                Scheme::Spark { version: SparkVersion::V2, seed, key_type }
            }
            Scheme::Native { .. } | Scheme::RedisBloom { .. } => scheme,
        };
        let can_refuse = matches!(
            scheme,
            Scheme::Guava { funnel: Funnel::Utf8 | Funnel::Utf16 | Funnel::Int, .. }
        );
        Self { scheme, is_lenient: is_for_base && can_refuse }
    }

    /// The one type of key that it takes.
    pub fn key_type(self) -> KeyType {
        self.scheme.key_type()
    }

    /// Appends the hash of each key to `hashes`. After an error, what was appended is of no use.
    pub fn hash_into(
        self,
        keys: impl IntoIterator<Item: AsKey>,
        hashes: &mut Vec<KeyHash>,
    ) -> Result<(), Error> {
        self.hash_all(keys.into_iter(), hashes.len(), hashes)
    }

    /// The hash of one key, with no allocation.
    pub(crate) fn hash(self, key: impl AsKey) -> Result<KeyHash, Error> {
        let mut only = LastHash::default();
        self.hash_all([key].iter(), 0, &mut only)?;
        Ok(only.0)
    }

    /// An error counts keys from `start`.
    #[inline(always)]
    fn hash_all(
        self,
        keys: impl Iterator<Item: AsKey>,
        start: usize,
        hashes: &mut impl Extend<KeyHash>,
    ) -> Result<(), Error> {
        let expected = self.key_type();
        // One loop for each scheme: with the usual seed, XXH3's secrets are constants.
        let failure = match self.scheme {
            Scheme::Native { seed: 0, .. } => {
                hash_each(keys, expected, hashes, |key| Ok(with_bytes(key, xxh3_128)))
            }
            Scheme::Native { seed, .. } => hash_each(keys, expected, hashes, |key| {
                Ok(with_bytes(key, |bytes| xxh3_128_with_seed(bytes, seed)))
            }),
            Scheme::Guava { funnel, .. } => {
                let mut utf16 = Vec::new();
                hash_each(keys, expected, hashes, |key| match guava_hash(key, funnel, &mut utf16) {
                    Err(_) if self.is_lenient => Ok(with_bytes(key, |bytes| murmur3(bytes, 0))),
                    hashed => hashed,
                })
            }
            Scheme::RedisBloom { hash: RedisHash::Murmur64, .. } => {
                hash_each(keys, expected, hashes, |key| Ok(with_text(key, foreign_hash::redis_64)))
            }
            Scheme::RedisBloom { hash: RedisHash::Murmur32, .. } => {
                hash_each(keys, expected, hashes, |key| Ok(with_text(key, foreign_hash::redis_32)))
            }
            Scheme::Spark { seed, .. } => hash_each(keys, expected, hashes, |key| {
                Ok(with_bytes(key, |bytes| foreign_hash::spark(bytes, seed)))
            }),
        };
        match failure {
            None => Ok(()),
            Some((_, Unhashable::WrongType(given))) => Err(Error::WrongKeyType { expected, given }),
            Some((at, Unhashable::Funnel(problem))) => {
                Err(Error::InvalidKey { index: start + at, problem })
            }
        }
    }
}

impl Spec {
    /// The hasher of a filter's own chain.
    pub fn hasher(&self) -> Hasher {
        Hasher::new(self.scheme, false)
    }

    /// [`Hasher::hash_into`], for a filter's own chain.
    pub fn hash_into(
        &self,
        keys: impl IntoIterator<Item: AsKey>,
        hashes: &mut Vec<KeyHash>,
    ) -> Result<(), Error> {
        self.hasher().hash_into(keys, hashes)
    }
}

/// Why a key has no hash. Small, so that the hashing loop stays tight.
enum Unhashable {
    WrongType(KeyType),
    Funnel(&'static str),
}

/// Keeps the last hash that it is given.
#[derive(Default)]
struct LastHash(KeyHash);

impl Extend<KeyHash> for LastHash {
    #[inline(always)]
    fn extend<I: IntoIterator<Item = KeyHash>>(&mut self, hashes: I) {
        hashes.into_iter().for_each(|hash| self.0 = hash);
    }
}

/// Returns the first key that has no hash.
#[inline(always)]
fn hash_each(
    keys: impl Iterator<Item: AsKey>,
    expected: KeyType,
    hashes: &mut impl Extend<KeyHash>,
    mut hash: impl FnMut(Key<'_>) -> Result<u128, Unhashable>,
) -> Option<(usize, Unhashable)> {
    let mut failure = None;
    hashes.extend(keys.enumerate().map(|(at, key)| {
        let key = key.as_key();
        let given = match key {
            Key::Bytes(_) => KeyType::Bytes,
            Key::Int(_) => KeyType::Int64,
        };
        let hashed = if given == expected { hash(key) } else { Err(Unhashable::WrongType(given)) };
        KeyHash::new(hashed.unwrap_or_else(|why| {
            failure.get_or_insert((at, why));
            0
        }))
    }));
    failure
}

#[inline(always)]
fn with_bytes(key: Key<'_>, hash: impl Fn(&[u8]) -> u128) -> u128 {
    match key {
        Key::Bytes(bytes) => hash(bytes),
        Key::Int(int) => hash(&int.to_le_bytes()),
    }
}

#[inline(always)]
fn with_text(key: Key<'_>, hash: impl Fn(&[u8]) -> u128) -> u128 {
    match key {
        Key::Bytes(bytes) => hash(bytes),
        Key::Int(int) => hash(itoa::Buffer::new().format(int).as_bytes()),
    }
}

#[inline]
fn guava_hash(key: Key<'_>, funnel: Funnel, utf16: &mut Vec<u8>) -> Result<u128, Unhashable> {
    let text = |bytes| {
        str::from_utf8(bytes)
            .map_err(|_| Unhashable::Funnel("is not UTF-8 text, which the filter's funnel needs"))
    };
    Ok(match (funnel, key) {
        (Funnel::Utf8, Key::Bytes(bytes)) if !bytes.is_ascii() => {
            murmur3(text(bytes)?.as_bytes(), 0)
        }
        (Funnel::Utf16, Key::Bytes(bytes)) => {
            utf16.clear();
            utf16.extend(text(bytes)?.encode_utf16().flat_map(u16::to_le_bytes));
            murmur3(utf16, 0)
        }
        (Funnel::Int, Key::Int(int)) => {
            let problem = "is outside -2147483648 to 2147483647, the range of the int funnel";
            murmur3(&i32::try_from(int).map_err(|_| Unhashable::Funnel(problem))?.to_le_bytes(), 0)
        }
        _ => with_bytes(key, |bytes| murmur3(bytes, 0)),
    })
}
