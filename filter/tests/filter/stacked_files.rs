//! Native files with bases. golden/stacked.bloom was written by a separate implementation of
//! docs/format.md, and every later release must read it.

use bloomsmith_filter::{BaseOrigin, Error, FileError, Format, Funnel, Header, Origin, Spec};

use crate::support::*;

const GOLDEN: &[u8] = include_bytes!("golden/stacked.bloom");

// Where its three bases, its four entries and its header's checksum start.
const BASES: usize = 64;
const ENTRIES: usize = BASES + 3 * 64;
const CHECKSUM: usize = ENTRIES + 4 * 24;

fn error_of(file: &[u8]) -> FileError {
    match import(file, Origin::Native, &TestClock::default().resources()) {
        Err(Error::File(error)) => error,
        other => panic!("{other:?}"),
    }
}

#[test]
fn golden_with_a_seeded_base_a_windowed_one_and_one_from_redis() {
    let clock = TestClock::default();
    let filter = import(GOLDEN, Origin::Native, &clock.resources()).unwrap();
    assert_eq!(filter.spec(), &Spec::capacity(100, 0.01));
    let origins: Vec<_> = filter.bases().iter().map(|it| it.base.origin()).collect();
    assert_eq!(
        origins,
        [BaseOrigin::Filter(0x102), BaseOrigin::Filter(0x304), BaseOrigin::File(1)]
    );
    let keys = ["ada", "grace", "edsger", "hello", "alan"];
    assert_eq!(filter.contains_all(keys).unwrap(), [true, true, true, true, false]);
    assert_eq!(digest_hex(&filter), "a25e163f6581cb71303b7b58ad43fb0b");
    assert_eq!(export(&filter, Format::Native), GOLDEN);
    clock.set(WINDOW * 2);
    assert_eq!(filter.contains_all(keys).unwrap(), [true, true, false, true, false]);
}

#[test]
fn a_stack_survives_a_round_trip_and_carries_on() {
    let clock = TestClock::default();
    let original = clock.filled(ints(100, 0.01), 0..500);
    let specs = [
        steep(ints(300, 0.01)),
        with_seed(ints(300_000, 1e-4), 5),
        ints(1000, 0.01).window(WINDOW),
        Spec::raw(64 * 301, 7).guava(Funnel::Int),
    ];
    for (at, spec) in (1..).zip(specs) {
        let source = clock.filled(spec, at * 1000..at * 1000 + 500);
        let rules = if at % 2 == 0 { STACK } else { between(0, at as usize) };
        force_by(&original, &source, rules).unwrap();
        let file = export(&original, Format::Native);
        let header = Header::parse(&file, Origin::Native).unwrap().unwrap();
        assert_eq!((file[8], header.file_bytes()), (2, file.len() as u64));
        assert_eq!(header.memory_bytes(), original.size_bytes().into());

        let copy = import(&file, Origin::Native, &clock.resources()).unwrap();
        assert!(export(&copy, Format::Native) == file && copy.bases() == original.bases());
        add(&source, at * 1000 + 500..at * 1000 + 1000);
        for filter in [&original, &copy] {
            assert_eq!(force_by(filter, &source, rules).unwrap().bases as u64, at);
        }
        assert_eq!(copy.digest(), original.digest());
    }
}

#[test]
fn a_filter_is_of_version_1_again_once_its_bases_have_expired() {
    let clock = TestClock::default();
    let filter = clock.filled(ints(100, 0.01), 0..10);
    let before = export(&filter, Format::Native);
    filter.stack(&clock.filled(ints(100, 0.01).window(WINDOW), 10..20)).unwrap();
    assert_eq!((before[8], export(&filter, Format::Native)[8]), (1, 2));
    clock.set(WINDOW * 2);
    assert_eq!(export(&filter, Format::Native), before);
}

#[test]
fn each_cut_and_each_flipped_bit_and_byte_is_a_named_error_and_merges_nothing() {
    let target = TestClock::default().filter(Spec::capacity(100, 0.01));
    let before = export(&target, Format::Native);
    for at in 0..GOLDEN.len() {
        let wrong_length =
            FileError::WrongLength { declared: GOLDEN.len() as u64, actual: at as u64 };
        let expected = if at < CHECKSUM + 8 { FileError::HeaderCutShort } else { wrong_length };
        assert_eq!(error_of(&GOLDEN[..at]), expected);
        for mask in [1, 2, 3, 4, 8, 16, 32, 64, 128, 255] {
            let mut damaged = GOLDEN.to_vec();
            damaged[at] ^= mask;
            match (at, error_of(&damaged)) {
                (0..8, FileError::NotNative)
                | (8..12, FileError::UnknownVersion { .. })
                | (12..16, FileError::InvalidHeader(_))
                | (12..16 | 62..64, FileError::HeaderCutShort)
                | (8.., FileError::Checksum(_)) => {}
                (at, error) => panic!("byte {at}: {error}"),
            }
            assert!(matches!(merge_file(&target, &damaged, Origin::Native), Err(Error::File(_))));
        }
    }
    assert_eq!((export(&target, Format::Native), target.base_count()), (before, 0));
}

#[test]
fn senseless_bases_under_a_valid_checksum_are_named() {
    type Edit = fn(&mut [u8]);
    let cases: [(&str, Edit); 9] = [
        ("unknown growth", |fields| fields[60] = 2),
        ("unknown origin", |fields| fields[BASES + 61] = 2),
        ("unused", |fields| fields[BASES + 62] = 1),
        ("unused", |fields| fields[BASES + 59] = 0),
        ("type of key", |fields| fields[BASES + 58] = 1),
        ("in a base, fp_rate", |fields| fields[BASES + 24..][..8].fill(0)),
        ("in a base, size", |fields| fields[BASES + 128 + 32..][..8].fill(0)),
        ("layer 1", |fields| fields[ENTRIES + 24 + 20] = 4),
        ("comes twice", |fields| {
            fields.copy_within(BASES..BASES + 64, BASES + 128);
            fields.copy_within(ENTRIES + 24..ENTRIES + 44, ENTRIES + 72);
        }),
    ];
    for (named, edit) in cases {
        let mut fields = GOLDEN[..CHECKSUM].to_vec();
        edit(&mut fields);
        let error = error_of(&seal_native(fields, [], 0));
        assert!(
            matches!(&error, FileError::InvalidHeader(why) if why.contains(named)),
            "{named}: {error}"
        );
    }
}
