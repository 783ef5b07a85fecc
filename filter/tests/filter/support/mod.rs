//! What the tests share.

mod clock;
mod foreign;
mod keys;
mod measure;
mod raw_file;
mod stacking;

use std::io::Cursor;
use std::ops::Range;

use bloomsmith_filter::{
    Budget, Error, FileReader, Filter, Format, Funnel, Growth, GuavaStrategy, MergeReport, Origin,
    Resources, Scheme, Spec, WhenTooFull,
};
use proptest::test_runner::{Config, RngSeed};

pub use clock::{TestClock, WINDOW};
pub use foreign::*;
pub use keys::{Keys, add, count_present, has_all, hashes};
pub use measure::Measured;
pub use raw_file::{RawFile, RawLayer, seal_native};
pub use stacking::*;

pub const FUNNELS: [Funnel; 5] =
    [Funnel::Bytes, Funnel::Utf8, Funnel::Utf16, Funnel::Int, Funnel::Long];

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A growing filter of integers.
pub fn ints(capacity: u64, fp_rate: f64) -> Spec {
    Spec::capacity(capacity, fp_rate).int64()
}

pub fn with_seed(spec: Spec, seed: u64) -> Spec {
    Spec { scheme: Scheme::Native { key_type: spec.key_type(), seed }, ..spec }
}

pub fn steep(spec: Spec) -> Spec {
    Spec { growth: Growth::Steep, ..spec }
}

pub fn mitz32(spec: Spec, funnel: Funnel) -> Spec {
    Spec { scheme: Scheme::Guava { strategy: GuavaStrategy::Mitz32, funnel }, ..spec.degrade() }
}

pub fn filled(spec: Spec, keys: Range<u64>) -> Filter {
    let filter = Filter::new(spec).unwrap();
    add(&filter, keys);
    filter
}

pub fn limited_to(bytes: u64) -> Resources {
    Resources { budget: Budget::new(bytes), clock: None }
}

pub fn first_layer_bytes(spec: Spec) -> u64 {
    spec.geometry(0).unwrap().bytes() as u64
}

pub fn export(filter: &Filter, format: Format) -> Vec<u8> {
    let mut file = Vec::new();
    filter.export(format).unwrap().write_to(&mut file).unwrap();
    file
}

pub fn reader(file: &[u8], origin: Origin) -> Result<FileReader<Cursor<&[u8]>>, Error> {
    FileReader::open(Cursor::new(file), origin)
}

pub fn import(file: &[u8], origin: Origin, resources: &Resources) -> Result<Filter, Error> {
    reader(file, origin)?.to_filter(resources)
}

pub fn merge_file(target: &Filter, file: &[u8], origin: Origin) -> Result<MergeReport, Error> {
    target.prepare_file_merge(&mut reader(file, origin)?, WhenTooFull::Force)?.apply()
}

pub fn force_merge(target: &Filter, source: &Filter) -> MergeReport {
    target.prepare_merge(source, WhenTooFull::Force).unwrap().apply().unwrap()
}

/// The numbers of the set bits, counted through all the layers.
pub fn set_bits(filter: &Filter) -> Vec<u64> {
    let mut bits = Vec::new();
    let mut start = 0;
    for chunk in filter.export(Format::Native).unwrap().skip(1) {
        let (_checksum, words) = chunk.as_chunks().0.split_last().unwrap();
        for mut word in words.iter().copied().map(u64::from_le_bytes) {
            while word != 0 {
                bits.push(start + u64::from(word.trailing_zeros()));
                word &= word - 1;
            }
            start += 64;
        }
    }
    bits
}

pub fn digest_hex(filter: &Filter) -> String {
    format!("{:032x}", u128::from_be_bytes(filter.digest()))
}
