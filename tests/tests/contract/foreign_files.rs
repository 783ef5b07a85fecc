//! Files as RedisBloom and Spark write them.
//!
//! The dumps in `golden` are from `redis-cli --raw DUMP` on Redis 8.8, each after
//! `BF.RESERVE key 0.000000001 100`.

use bloomsmith_filter::RedisScan;

/// Has `words(0..150)`, in two layers.
pub const REDIS_150_WORDS: &[u8] = include_bytes!("golden/words-150.redis");

/// The same filter later, with `words(0..500)` in three layers.
pub const REDIS_500_WORDS: &[u8] = include_bytes!("golden/words-500.redis");

/// Is `NONSCALING`, and has the integers from -50 to 49.
pub const REDIS_INTS: &[u8] = include_bytes!("golden/ints.redis");

pub const SPARK_HASHES: u32 = 30;
pub const SPARK_BITS: u64 = 1 << 16;

/// A dump of one layer of so many bytes, with one bit set in each.
pub fn redis_dump_of(bytes: u64) -> Vec<u8> {
    let mut header = 1_u64.to_le_bytes().to_vec();
    // Layers, options and expansion.
    header.extend([1_u32, 5, 2].map(u32::to_le_bytes).as_flattened());
    // Bytes, bits, items, rate and bits for each item.
    let layer = [bytes, bytes * 8, 1, 0.005_f64.to_bits(), 0];
    header.extend(layer.map(u64::to_le_bytes).as_flattened());
    // Hashes, capacity and no power of two.
    header.extend([&8_u32.to_le_bytes()[..], &100_u64.to_le_bytes(), &[0]].concat());
    let (mut scan, mut dump) = RedisScan::start(&header).unwrap();
    dump.extend(scan.take_reply(bytes + 1, vec![1; bytes as usize]).unwrap());
    dump
}

/// In version 1. Spark hashes an integer as its 8 little-endian bytes.
pub fn spark_file(keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut words = vec![0_u64; SPARK_BITS as usize / 64];
    for key in keys {
        let first = spark_hash(key.as_ref(), 0);
        let second = spark_hash(key.as_ref(), first);
        for number in 1..=SPARK_HASHES {
            let combined = first.wrapping_add(number.wrapping_mul(second)) as i32;
            let bit = combined.max(!combined) as usize % SPARK_BITS as usize;
            words[bit / 64] |= 1 << (bit % 64);
        }
    }
    let header = [1, SPARK_HASHES, words.len() as u32].into_iter().flat_map(u32::to_be_bytes);
    header.chain(words.into_iter().flat_map(u64::to_be_bytes)).collect()
}

/// MurmurHash3 in 32 bits, but each byte of the tail is a block.
fn spark_hash(key: &[u8], seed: u32) -> u32 {
    let (blocks, tail) = key.as_chunks();
    let blocks = blocks.iter().copied().map(u32::from_le_bytes);
    let mix = |hash: u32, block: u32| {
        let block = block.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ block).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    };
    let hash = blocks.chain(tail.iter().map(|&byte| byte as i8 as u32)).fold(seed, mix);
    let hash = hash ^ key.len() as u32;
    let hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}
