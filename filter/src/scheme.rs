//! The choices of how a key becomes bits.

use std::fmt;

/// The rule that turns a key into bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Scheme {
    /// XXH3-128, with bits grouped in cache lines.
    Native {
        /// The one type of key that the filter takes.
        key_type: KeyType,
        /// The seed of the hash.
        seed: u64,
    },
    /// The sizing and bits of Guava's `BloomFilter`.
    Guava {
        /// Which of Guava's index rules.
        strategy: GuavaStrategy,
        /// How Guava turns a key into bytes.
        funnel: Funnel,
    },
    /// The bits of one layer of a RedisBloom filter. Only a base can have it.
    RedisBloom {
        /// Which of its hashes.
        hash: RedisHash,
        /// An integer is hashed as its decimal text, as a Redis client sends it.
        key_type: KeyType,
    },
    /// The bits of Spark's `BloomFilter`. Only a base can have it.
    Spark {
        /// Which of its index rules.
        version: SparkVersion,
        /// The seed of the hash.
        seed: u32,
        /// The type of the column that it was built from.
        key_type: KeyType,
    },
}

impl Scheme {
    /// The one type of key that it takes.
    pub fn key_type(self) -> KeyType {
        match self {
            Self::Native { key_type, .. }
            | Self::RedisBloom { key_type, .. }
            | Self::Spark { key_type, .. } => key_type,
            Self::Guava { funnel, .. } => funnel.key_type(),
        }
    }

    /// The seed of the hash.
    pub fn seed(self) -> u64 {
        match self {
            Self::Native { seed, .. } => seed,
            Self::Spark { seed, .. } => seed.into(),
            Self::Guava { .. } | Self::RedisBloom { .. } => 0,
        }
    }

    /// Its name in lower case, without its seed or its keys.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native { .. } => "native",
            Self::Guava { strategy: GuavaStrategy::Mitz64, .. } => "guava",
            Self::Guava { strategy: GuavaStrategy::Mitz32, .. } => "guava-mitz32",
            Self::RedisBloom { hash: RedisHash::Murmur64, .. } => "redisbloom",
            Self::RedisBloom { hash: RedisHash::Murmur32, .. } => "redisbloom-32",
            Self::Spark { version: SparkVersion::V1, .. } => "spark-v1",
            Self::Spark { version: SparkVersion::V2, .. } => "spark-v2",
        }
    }
}

/// RedisBloom's hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum RedisHash {
    /// MurmurHash2, found in old filters.
    Murmur32,
    /// MurmurHash64A.
    Murmur64,
}

/// The versions of Spark's file, each with an index rule of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum SparkVersion {
    /// Up to Spark 4.0.
    V1,
    /// From Spark 4.1.
    V2,
}

/// The type of a filter's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum KeyType {
    /// Byte strings; text is UTF-8.
    Bytes,
    /// Signed 64-bit integers.
    Int64,
}

impl fmt::Display for KeyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bytes => "bytes",
            Self::Int64 => "int64",
        })
    }
}

/// Guava's index rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum GuavaStrategy {
    /// `MURMUR128_MITZ_32`, found in old files.
    Mitz32,
    /// `MURMUR128_MITZ_64`, which `BloomFilter.create` uses.
    Mitz64,
}

/// Guava's standard funnels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
pub enum Funnel {
    /// `byteArrayFunnel()`.
    Bytes,
    /// `stringFunnel(UTF_8)`.
    Utf8,
    /// `unencodedCharsFunnel()`. Keys are still given as UTF-8.
    Utf16,
    /// `integerFunnel()`.
    Int,
    /// `longFunnel()`.
    Long,
}

impl Funnel {
    /// The type of key that it takes.
    pub fn key_type(self) -> KeyType {
        match self {
            Self::Bytes | Self::Utf8 | Self::Utf16 => KeyType::Bytes,
            Self::Int | Self::Long => KeyType::Int64,
        }
    }
}
