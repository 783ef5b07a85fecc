//! What a filter is.

use std::time::Duration;

use bloomsmith_proto as wire;

use crate::wire_enum::{contract_enum, from_wire, to_wire};

contract_enum! {
    /// What a filter does when it is given more keys than its capacity.
    WhenFull {
        /// Add layers and keep the rate. The default, given a capacity and the native scheme.
        Grow = "grow",
        /// Keep the size and let the rate rise. Adds say when it has.
        Degrade = "degrade",
    }
}

contract_enum! {
    /// The type of a filter's keys. A key of the other type is an error.
    KeyType {
        /// Text, bytes and tuples. The default.
        Bytes = "bytes",
        /// Integers.
        Int64 = "int64",
    }
}

contract_enum! {
    /// The rule that turns a key into bits.
    Scheme {
        /// XXH3-128, with bits grouped in cache lines. The fastest, and the default.
        Native = "native",
        /// The sizing and bits of Guava's `BloomFilter.create`.
        Guava = "guava",
        /// Guava's older strategy, found in old files.
        GuavaMitz32 = "guava-mitz32",
    }
}

contract_enum! {
    /// One of Guava's standard funnels. The server applies it.
    Funnel {
        /// `Funnels.byteArrayFunnel()`.
        Bytes = "bytes",
        /// `Funnels.stringFunnel(UTF_8)`.
        Utf8 = "utf8",
        /// `Funnels.unencodedCharsFunnel()`. Keys are still given as UTF-8 text.
        Utf16 = "utf16",
        /// `Funnels.integerFunnel()`. Keys are integers that fit an `i32`.
        Int = "int",
        /// `Funnels.longFunnel()`. Keys are integers.
        Long = "long",
    }
}

contract_enum! {
    /// The layout of a filter's file.
    FileFormat {
        /// Versioned and checksummed. Holds any filter, with its spec.
        Native = "native",
        /// What Guava's `BloomFilter.writeTo` writes. Holds only Guava filters.
        Guava = "guava",
        /// What Redis's `DUMP` gives for a Bloom filter of RedisBloom. For imports only.
        RedisBloom = "redisbloom",
        /// What Spark's `BloomFilter.writeTo` writes. For imports only.
        Spark = "spark",
    }
}

impl FileFormat {
    /// Those that an export can have.
    pub const EXPORTED: &[Self] = &[Self::Native, Self::Guava];
}

/// What a filter is. The server checks it, and fills in what is left unset.
///
/// ```
/// use std::time::Duration;
/// use bloomsmith_client::{KeyType, Spec};
///
/// let day = Duration::from_secs(24 * 60 * 60);
/// let spec = Spec::capacity(1_000_000).fp_rate(1e-4).key_type(KeyType::Int64).window(day);
/// assert_eq!((spec.capacity, spec.window), (Some(1_000_000), Some(day)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Spec {
    /// How many distinct keys the filter is sized for. With a window, the keys of one window.
    pub capacity: Option<u64>,
    /// The highest acceptable false-positive rate.
    pub fp_rate: Option<f64>,
    /// The raw size in bits.
    pub bits: Option<u64>,
    /// The raw number of bits that a key sets.
    pub hashes: Option<u32>,
    /// What happens past the capacity.
    pub when_full: Option<WhenFull>,
    /// How long a key is kept after its latest add.
    pub window: Option<Duration>,
    /// The one type of key that the filter takes.
    pub key_type: Option<KeyType>,
    /// The seed of the native hash.
    pub seed: u64,
    /// How keys become bits.
    pub scheme: Option<Scheme>,
    /// How Guava turns a key into bytes.
    pub funnel: Option<Funnel>,
}

impl Spec {
    /// A filter sized for so many distinct keys.
    pub fn capacity(keys: u64) -> Self {
        Self::from(wire::FilterSpec { capacity: keys, ..Default::default() })
    }

    /// A filter of so many bits, of which each key sets `hashes`. It cannot grow.
    pub fn raw(bits: u64, hashes: u32) -> Self {
        Self::from(wire::FilterSpec { bits, hashes, ..Default::default() })
    }

    /// Sets the highest acceptable false-positive rate. The default is 0.01.
    pub fn fp_rate(self, rate: f64) -> Self {
        Self { fp_rate: Some(rate), ..self }
    }

    /// Sets what happens past the capacity.
    pub fn when_full(self, when_full: WhenFull) -> Self {
        Self { when_full: Some(when_full), ..self }
    }

    /// Keeps a key for at least this long after its latest add, and at most 1.25 times as long.
    pub fn window(self, window: Duration) -> Self {
        Self { window: Some(window), ..self }
    }

    /// Sets the type of the keys.
    pub fn key_type(self, key_type: KeyType) -> Self {
        Self { key_type: Some(key_type), ..self }
    }

    /// Sets the seed of the native hash. Filters with different seeds merge only by stacking.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets how keys become bits.
    pub fn scheme(self, scheme: Scheme) -> Self {
        Self { scheme: Some(scheme), ..self }
    }

    /// Sets the funnel, which a Guava scheme needs.
    pub fn funnel(self, funnel: Funnel) -> Self {
        Self { funnel: Some(funnel), ..self }
    }

    /// Gives the filter the size and the bits that Guava would with this funnel.
    pub fn guava(self, funnel: Funnel) -> Self {
        self.scheme(Scheme::Guava).funnel(funnel)
    }
}

/// One that is too long for the wire goes as one that the server refuses, naming its limit.
pub(crate) fn wire_duration(duration: Duration) -> prost_types::Duration {
    duration.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 })
}

impl From<Spec> for wire::FilterSpec {
    fn from(spec: Spec) -> Self {
        Self {
            capacity: spec.capacity.unwrap_or(0),
            fp_rate: spec.fp_rate,
            bits: spec.bits.unwrap_or(0),
            hashes: spec.hashes.unwrap_or(0),
            when_full: to_wire(spec.when_full),
            window: spec.window.map(wire_duration),
            key_type: to_wire(spec.key_type),
            seed: spec.seed,
            scheme: to_wire(spec.scheme),
            funnel: to_wire(spec.funnel),
        }
    }
}

impl From<wire::FilterSpec> for Spec {
    fn from(spec: wire::FilterSpec) -> Self {
        Self {
            capacity: (spec.capacity != 0).then_some(spec.capacity),
            fp_rate: spec.fp_rate,
            bits: (spec.bits != 0).then_some(spec.bits),
            hashes: (spec.hashes != 0).then_some(spec.hashes),
            when_full: from_wire(WhenFull::ALL, spec.when_full),
            window: spec.window.and_then(|window| window.try_into().ok()),
            key_type: from_wire(KeyType::ALL, spec.key_type),
            seed: spec.seed,
            scheme: from_wire(Scheme::ALL, spec.scheme),
            funnel: from_wire(Funnel::ALL, spec.funnel),
        }
    }
}
