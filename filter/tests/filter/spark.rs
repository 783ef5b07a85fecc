//! Spark's files. They have no checksum, so a flipped bit among the words goes unnoticed.

use bloomsmith_filter::{Error, FileError, Filter, Format, KeyType, Origin, Spec};

use crate::support::*;

const TEXT: Origin = Origin::Spark(KeyType::Bytes);

fn file_of(sample: &str) -> Vec<u8> {
    golden(&format!("spark/{sample}.bin"))
}

/// On a budget of nothing, so the error comes before any layer is allocated.
fn error_of(file: &[u8]) -> FileError {
    match import(file, TEXT, &limited_to(0)) {
        Err(Error::File(error)) => error,
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_answer_is_sparks() {
    for sample in SPARK_SAMPLES {
        let expected = recorded_maybes(&format!("spark/{sample}"), 300);
        assert!(expected.len() > 300, "{sample} has no false positive");
        let filter = imported(&file_of(sample), Origin::Spark(key_type_of(sample)));
        assert_eq!(maybes(&filter), expected, "{sample}");
        let copy = imported(&export(&filter, Format::Native), Origin::Native);
        assert_eq!(maybes(&copy), expected, "{sample}");
    }
}

#[test]
fn the_native_chain_follows_from_the_bits_and_hashes() {
    // 2,432 bits and 6 hashes.
    assert_eq!(imported(&file_of("v2-text"), TEXT).spec(), &Spec::capacity(280, 1.0 / 64.0));
}

#[test]
fn the_versions_share_a_hasher_and_a_seed_has_its_own() {
    let filter = imported(&file_of("v1-text"), TEXT);
    for (sample, bases, hashers) in [("v2-text", 2, 2), ("v2-text-seeded", 3, 3)] {
        assert_eq!(merge_file(&filter, &file_of(sample), TEXT).unwrap().bases, bases);
        assert_eq!(filter.hashers().len(), hashers);
    }
    let samples = ["v1-text", "v2-text", "v2-text-seeded"];
    let mut expected = samples.map(|it| recorded_maybes(&format!("spark/{it}"), 300)).concat();
    expected.sort_unstable();
    expected.dedup();
    assert_eq!(maybes(&filter), expected);
}

#[test]
fn expected_keys_catch_the_wrong_type() {
    let file = file_of("v1-integers");
    let keys = [1, 2, 3].map(integer);
    let mut as_integers = reader(&file, Origin::Spark(KeyType::Int64)).unwrap();
    let found = as_integers.check_has(3, |hasher| {
        let mut hashes = Vec::new();
        hasher.hash_into(keys, &mut hashes).map(|()| hashes)
    });
    found.unwrap();
    let refusal = reader(&file, TEXT).unwrap().check_has(3, |hasher| {
        let mut hashes = Vec::new();
        hasher.hash_into(keys.map(|key| key.to_string()), &mut hashes).map(|()| hashes)
    });
    assert!(matches!(refusal, Err(Error::File(FileError::LacksKey { index: 0, count: 3 }))));
}

#[test]
fn each_cut_and_any_extra_byte_is_a_named_error() {
    for (file, header) in [(file_of("v1-text"), 12), (file_of("v2-text"), 16)] {
        let wrong_length =
            |actual| FileError::WrongLength { declared: file.len() as u64, actual: actual as u64 };
        for length in 0..file.len() {
            let expected =
                if length < header { FileError::HeaderCutShort } else { wrong_length(length) };
            assert_eq!(error_of(&file[..length]), expected);
        }
        assert_eq!(error_of(&[&file[..], &[0]].concat()), wrong_length(file.len() + 1));
    }
}

#[test]
fn senseless_headers_and_other_things_are_named() {
    let header = |numbers: [i32; 3]| numbers.map(i32::to_be_bytes).concat();
    let native = export(&Filter::new(Spec::capacity(10, 0.01)).unwrap(), Format::Native);
    for (file, named) in [
        (header([3, 1, 1]), "version"),
        (header([1, 0, 1]), "not positive"),
        (header([1, 1, 0]), "not positive"),
        (header([1, 1, -1]), "not positive"),
        (header([1, 1, i32::MAX]), "cut short"),
        (vec![0xac, 0xed, 0, 5], "Java object"),
        (native, "native"),
    ] {
        let error = error_of(&file);
        assert!(error.to_string().contains(named), "{error}");
    }
}
