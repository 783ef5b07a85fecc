//! What RedisBloom records of a filter besides its bits, in a dump and in a scan alike.

use super::foreign;
use crate::error::MAX_MERGED_LAYERS;
use crate::{FileError, KeyType, RedisHash, Scheme, Spec};

const FORCE64_OPTION: u64 = 4;
const NO_SCALING_OPTION: u64 = 8;

pub(super) struct RedisLayout {
    pub(super) options: u64,
    /// Oldest first.
    pub(super) layers: Vec<RedisLayer>,
}

pub(super) struct RedisLayer {
    pub(super) capacity: u64,
    pub(super) rate: f64,
    pub(super) hashes: u64,
    pub(super) bits: u64,
    /// If not 0, the layer uses two to this power of bits, whatever `bits` says.
    pub(super) power: u64,
    pub(super) bytes: u64,
}

impl RedisLayer {
    fn used_bits(&self) -> u64 {
        match self.power {
            0 => self.bits,
            1..64 => 1 << self.power,
            _ => 0,
        }
    }

    pub(super) fn check(&self, number: usize) -> Result<(), FileError> {
        let bits = self.used_bits();
        let is_sound = bits >= 8
            && bits.div_ceil(8) <= self.bytes
            && self.hashes > 0
            && (0.0..=1.0).contains(&self.rate);
        if is_sound { Ok(()) } else { Err(not_redis(format!("layer {number} makes no sense"))) }
    }
}

impl RedisLayout {
    pub(super) fn check_layer_count(count: u64) -> Result<usize, FileError> {
        match usize::try_from(count) {
            Ok(count @ 1..=MAX_MERGED_LAYERS) => Ok(count),
            _ => Err(not_redis(format!(
                "it has {count} layers, and must have 1 to {MAX_MERGED_LAYERS}"
            ))),
        }
    }

    pub(super) fn base_specs(&self, key_type: KeyType) -> impl Iterator<Item = Spec> {
        let is_wide = self.options & FORCE64_OPTION != 0;
        let hash = if is_wide { RedisHash::Murmur64 } else { RedisHash::Murmur32 };
        let scheme = Scheme::RedisBloom { hash, key_type };
        self.layers.iter().map(move |it| foreign::base_spec(scheme, it.used_bits(), it.hashes))
    }

    /// A native chain with the rate that was asked of Redis, and the capacity of its last layer.
    pub(super) fn own_spec(&self, key_type: KeyType) -> Spec {
        // A filter that scales gives its first layer half of the rate.
        let factor = if self.options & NO_SCALING_OPTION == 0 { 2.0 } else { 1.0 };
        let rate = self.layers.first().map_or(0.0, |first| first.rate * factor);
        let capacity = self.layers.last().map_or(0, |last| last.capacity.min(last.used_bits()));
        foreign::own_spec(key_type, capacity, rate)
    }
}

pub(super) fn not_redis(why: impl Into<String>) -> FileError {
    FileError::NotRedisBloom(why.into())
}
