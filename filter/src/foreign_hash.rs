//! The hashes of RedisBloom and Spark. Each hashes a key twice, the second time with the first
//! result as the seed. No maintained crate has MurmurHash2, and Spark's MurmurHash3 is its own.

/// The first hash is the low half.
#[inline(always)]
pub(crate) fn redis_64(key: &[u8]) -> u128 {
    let first = murmur64a(key, MURMUR64_FACTOR);
    u128::from(murmur64a(key, first)) << 64 | u128::from(first)
}

#[inline(always)]
pub(crate) fn redis_32(key: &[u8]) -> u128 {
    let first = murmur2(key, 0x9747_b28c);
    u128::from(murmur2(key, first)) << 64 | u128::from(first)
}

/// Both hashes are in the low half, the first lowest.
#[inline(always)]
pub(crate) fn spark(key: &[u8], seed: u32) -> u128 {
    let first = spark_murmur3(key, seed);
    u128::from(spark_murmur3(key, first)) << 32 | u128::from(first)
}

const MURMUR64_FACTOR: u64 = 0xc6a4_a793_5bd1_e995;

#[inline(always)]
fn murmur64a(key: &[u8], seed: u64) -> u64 {
    let times = |value: u64| value.wrapping_mul(MURMUR64_FACTOR);
    let fold = |value: u64| value ^ value >> 47;
    let (blocks, tail) = key.as_chunks();
    let mut hash = seed ^ times(key.len() as u64);
    for &block in blocks {
        hash = times(hash ^ times(fold(times(u64::from_le_bytes(block)))));
    }
    if !tail.is_empty() {
        hash = times(hash ^ little_endian(tail));
    }
    fold(times(fold(hash)))
}

#[inline(always)]
fn murmur2(key: &[u8], seed: u32) -> u32 {
    let times = |value: u32| value.wrapping_mul(0x5bd1_e995);
    let (blocks, tail) = key.as_chunks();
    let mut hash = seed ^ key.len() as u32;
    for &block in blocks {
        let block = times(u32::from_le_bytes(block));
        hash = times(hash) ^ times(block ^ block >> 24);
    }
    if !tail.is_empty() {
        hash = times(hash ^ little_endian(tail) as u32);
    }
    hash = times(hash ^ hash >> 13);
    hash ^ hash >> 15
}

/// Unlike the standard one, it mixes each of the last bytes as a whole block, with its sign.
#[inline(always)]
fn spark_murmur3(key: &[u8], seed: u32) -> u32 {
    let mix = |hash: u32, block: u32| {
        let block = block.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ block).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    };
    let (blocks, tail) = key.as_chunks();
    let hash = blocks.iter().map(|&block| u32::from_le_bytes(block)).fold(seed, mix);
    let mut hash = tail.iter().map(|&byte| byte as i8 as u32).fold(hash, mix);
    hash ^= key.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}

#[inline(always)]
fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
