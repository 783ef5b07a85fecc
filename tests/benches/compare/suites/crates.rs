//! Filters in this process: ours, and other Rust crates'.

use anyhow::Result;
use bloomsmith_filter::{AsKey, Filter};
use fastbloom::AtomicBloomFilter;

use crate::keys::{BATCH, Key};
use crate::measure::{Pass, RATE, Work, count_yes};

pub fn our_pass<K: AsKey>(filter: &Filter, work: Work, keys: &[K]) -> Result<Pass> {
    match work {
        Work::Add => Pass::in_batches(keys, |batch| Ok(count_yes(filter.add_all(batch)?))),
        _ => Pass::in_batches(keys, |batch| Ok(count_yes(filter.contains_all(batch)?))),
    }
}

/// Another crate's filter.
pub trait Peer {
    const NAME: &str;

    /// A filter at the usual rate, whose pages have all been touched, as ours have.
    fn with_capacity(capacity: usize) -> Self;
    fn hash(&self, key: &Key) -> u64;
    /// Whether the key was new.
    fn add(&mut self, hash: u64) -> bool;
    fn has(&self, hash: u64) -> bool;

    /// Hashing a whole batch before probing lets more cache misses overlap, but costs a little.
    fn pass(&mut self, work: Work, keys: &[Key], hash_first: bool) -> Result<Pass> {
        let mut hashes = Vec::with_capacity(BATCH);
        Pass::in_batches(keys, |batch| {
            if hash_first {
                hashes.clear();
                hashes.extend(batch.iter().map(|key| self.hash(key)));
            }
            Ok(match (work, hash_first) {
                (Work::Add, true) => count_yes(hashes.iter().map(|&hash| self.add(hash))),
                (Work::Add, false) => count_yes(batch.iter().map(|key| self.add(self.hash(key)))),
                (_, true) => count_yes(hashes.iter().map(|&hash| self.has(hash))),
                (_, false) => count_yes(batch.iter().map(|key| self.has(self.hash(key)))),
            })
        })
    }
}

impl Peer for AtomicBloomFilter {
    const NAME: &str = "fastbloom 0.17, atomic";

    fn with_capacity(capacity: usize) -> Self {
        let filter = Self::with_false_pos(RATE).seed(&1).expected_items(capacity);
        filter.clear();
        filter
    }

    fn hash(&self, key: &Key) -> u64 {
        // As an array, the key's length would be hashed too.
        self.source_hash(&u128::from_le_bytes(*key))
    }

    fn add(&mut self, hash: u64) -> bool {
        !self.insert_hash(hash)
    }

    fn has(&self, hash: u64) -> bool {
        self.contains_hash(hash)
    }
}

impl Peer for sbbf_rs_safe::Filter {
    const NAME: &str = "sbbf-rs-safe 0.3";

    fn with_capacity(capacity: usize) -> Self {
        // This layout needs 10.5 bits a key for 1%, and the constructor takes whole bits.
        let mut filter = Self::new(21, capacity / 2);
        std::hint::black_box(&mut filter).reset();
        filter
    }

    fn hash(&self, key: &Key) -> u64 {
        xxhash_rust::xxh3::xxh3_64(key)
    }

    fn add(&mut self, hash: u64) -> bool {
        !self.insert_hash(hash)
    }

    fn has(&self, hash: u64) -> bool {
        self.contains_hash(hash)
    }
}
