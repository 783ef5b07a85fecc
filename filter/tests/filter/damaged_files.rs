//! Files that are damaged or senseless get a named error: no panic, no quietly emptier filter, and
//! no allocation on the word of a header.

use std::cell::Cell;

use bloomsmith_filter::{
    Budget, Error, FileError, Filter, Format, Funnel, Header, Origin, Resources,
};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use crate::support::*;

const GOLDEN: [&[u8]; 5] = [
    include_bytes!("golden/plain.bloom"),
    include_bytes!("golden/raw.bloom"),
    include_bytes!("golden/guava.bloom"),
    include_bytes!("golden/grown.bloom"),
    include_bytes!("golden/window.bloom"),
];

/// Reads a file on a budget of its own length, and of a line for the padding of Guava's words.
fn read(file: &[u8], origin: Origin) -> Result<Filter, FileError> {
    let budget = Budget::new(file.len() as u64 + 64);
    let resources = Resources { budget: budget.clone(), ..TestClock::default().resources() };
    import(file, origin, &resources).map_err(|error| match error {
        Error::File(error) if budget.used() == 0 => error,
        other => panic!("{other}, with {} bytes still reserved", budget.used()),
    })
}

fn error_of(file: &[u8]) -> FileError {
    read(file, Origin::Native).unwrap_err()
}

#[test]
fn each_flipped_bit_and_byte_is_a_named_error_and_merges_nothing() {
    for file in GOLDEN {
        let spec = *Header::parse(file, Origin::Native).unwrap().unwrap().spec();
        let target = TestClock::default().filter(spec);
        let before = export(&target, Format::Native);
        for at in 0..file.len() {
            for mask in [1, 2, 4, 8, 16, 32, 64, 128, 255] {
                let mut damaged = file.to_vec();
                damaged[at] ^= mask;
                match (at, error_of(&damaged)) {
                    (0..8, FileError::NotNative)
                    | (8..12, FileError::UnknownVersion { .. })
                    | (12..16, FileError::HeaderCutShort | FileError::InvalidHeader(_))
                    | (12.., FileError::Checksum(_)) => {}
                    (at, error) => panic!("byte {at}: {error}"),
                }
                let merged = merge_file(&target, &damaged, Origin::Native);
                assert!(matches!(merged, Err(Error::File(_))), "byte {at}");
            }
        }
        assert_eq!(export(&target, Format::Native), before);
    }
}

#[test]
fn each_cut_and_any_extra_byte_is_a_named_error() {
    for file in GOLDEN {
        let header = 72 + 24 * usize::from(file[12]);
        let wrong_length =
            |actual| FileError::WrongLength { declared: file.len() as u64, actual: actual as u64 };
        for length in 0..file.len() {
            let expected =
                if length < header { FileError::HeaderCutShort } else { wrong_length(length) };
            assert_eq!(error_of(&file[..length]), expected);
        }
        assert_eq!(error_of(&[file, &[0]].concat()), wrong_length(file.len() + 1));
    }
}

#[test]
fn a_sound_chunk_in_the_wrong_place_is_damage() {
    const HEADER: usize = 96;
    const CHUNK: usize = 256 * 1024 + 8;
    let file_of = |spec| export(&filled(spec, 0..1000), Format::Native);
    let file = file_of(ints(500_000, 0.01));

    let mut swapped = file.clone();
    swapped[HEADER..HEADER + 2 * CHUNK].rotate_left(CHUNK);
    assert_eq!(error_of(&swapped), FileError::Checksum(HEADER as u64));

    let other = file_of(with_seed(ints(500_000, 0.01), 1));
    let spliced = [&file[..HEADER + CHUNK], &other[HEADER + CHUNK..]].concat();
    assert_eq!(error_of(&spliced), FileError::Checksum((HEADER + CHUNK) as u64));
}

#[test]
fn a_newer_version_is_refused_by_number() {
    let mut file = GOLDEN[0].to_vec();
    file[8] = 3;
    assert_eq!(error_of(&file), FileError::UnknownVersion { found: 3, known: 2 });
}

fn sound() -> RawFile {
    let layer = |index| RawLayer { index, ..RawLayer::default() };
    let layers = vec![layer(0), layer(1)];
    RawFile { capacity: 10, fp_rate: 0.01, layers, ..RawFile::default() }.fitted()
}

#[test]
fn senseless_fields_under_a_valid_checksum_are_named() {
    type Edit = fn(&mut RawFile);
    let cases: [(&str, Edit); 24] = [
        ("only by an import", |file| file.scheme = 3),
        ("fp_rate", |file| file.fp_rate = f64::NAN),
        ("bits", |file| file.capacity = 0),
        ("window", |file| file.window_ms = u64::MAX),
        ("scheme", |file| file.scheme = 7),
        ("key type", |file| file.keys = 2),
        ("funnel", |file| {
            file.scheme = 1;
            file.keys = 5;
        }),
        ("when_full", |file| file.when_full = 2),
        ("unused", |file| file.unused = 1),
        ("unused", |file| file.bits = 1),
        ("4097 layers", |file| file.layers = vec![file.layers[0]; 4097]),
        ("layer 0", |file| file.layers[0].index = 255),
        ("layer 0", |file| file.layers[0].slot = 1),
        ("layer 0", |file| file.layers[0].scheme = 1),
        ("layer 0", |file| file.layers[0].words = 0),
        ("layer 0", |file| file.layers[0].words = 24),
        ("layer 0", |file| file.layers[0].words = 4097 * 16),
        ("layer 0", |file| file.layers[0].hashes = 0),
        ("layer 0", |file| file.layers[0].hashes = 65),
        ("layer 1", |file| file.layers[1].index = 0),
        // Each of these is a sound geometry, but that of another spec.
        ("layer 0", |file| file.layers[0].hashes -= 1),
        ("layer 1", |file| file.layers[1].words *= 2),
        ("layer 0", |file| file.capacity = 1000),
        ("layer 0", |file| file.fp_rate = 1e-6),
    ];
    read(&sound().empty(), Origin::Native).unwrap();
    for (named, edit) in cases {
        let mut file = sound();
        edit(&mut file);
        let error = error_of(&file.empty());
        assert!(matches!(&error, FileError::InvalidHeader(why) if why.contains(named)), "{error}");
    }
}

#[test]
fn a_header_that_claims_huge_layers_allocates_nothing() {
    for words in [1 << 30, 1 << 60, 1 << 63, u64::MAX] {
        let mut file = sound();
        for layer in &mut file.layers {
            layer.words = words;
            layer.hashes = 8;
        }
        assert!(matches!(error_of(&file.header()), FileError::InvalidHeader(_)), "{words}");
    }
}

#[test]
fn a_header_whose_spec_implies_huge_layers_allocates_nothing() {
    for size in [1 << 33, 1 << 60, 1 << 63, u64::MAX] {
        let layers = vec![RawLayer::default()];
        let raw = RawFile { bits: size, hashes: 8, when_full: 1, layers, ..RawFile::default() };
        let by_capacity = |fp_rate| RawFile { capacity: size, fp_rate, ..sound() };
        for file in [raw, by_capacity(0.01), by_capacity(1e-15)] {
            let error = error_of(&file.fitted().header());
            assert!(matches!(error, FileError::WrongLength { .. }), "{size}: {error}");
        }
    }
}

#[test]
fn imports_and_merges_take_1024_layers_and_a_stored_file_may_have_more() {
    let file_of = |slots: u64| {
        let layer = |ahead| RawLayer { slot: (1 << 40) + ahead, ..RawLayer::default() };
        let layers = (0..slots).map(layer).collect();
        RawFile { window_ms: 100_000, layers, ..sound() }.fitted().empty()
    };
    let clock = TestClock::default();
    let most = file_of(1024);
    let too_many = file_of(1025);
    let spec = *import(&most, Origin::Native, &clock.resources()).unwrap().spec();
    let imported = import(&too_many, Origin::Native, &clock.resources());
    assert!(matches!(imported, Err(Error::TooManyLayers(1025))));

    merge_file(&clock.filter(spec), &most, Origin::Native).unwrap();
    let target = clock.filter(spec);
    add(&target, 0..1);
    assert!(matches!(merge_file(&target, &most, Origin::Native), Err(Error::TooManyLayers(1025))));
    assert_eq!(target.layers().len(), 1);

    reader(&too_many, Origin::Native).unwrap().add_to(&target).unwrap();
    assert_eq!(target.layers().len(), 1026);
}

/// Whatever was accepted must work, however odd its spec.
fn exercise(filter: &Filter, file: &[u8], origin: Origin) {
    assert_eq!(merge_file(filter, file, origin).map_or(0, |report| report.added_bits), 0);
    assert!((0.0..=1.0).contains(&filter.load().estimated_fp_rate));
    let keys: Vec<_> = hashes(&ints(1, 0.5), 0..50);
    match filter.add_hashes(&keys) {
        Ok(_) => assert_eq!(filter.contains_hashes(&keys), [true; 50]),
        Err(error) => assert!(matches!(error, Error::OverBudget { .. }), "{error}"),
    }
    assert!(filter.rate_if_over_capacity().is_none_or(|rate| rate <= 1.0));
    let again = read(&export(filter, Format::Native), Origin::Native).unwrap();
    assert_eq!(again.digest(), filter.digest());
}

fn edge_number() -> impl Strategy<Value = u64> {
    let near_a_power_of_two = (0..=64_u32, -1..=1_i64)
        .prop_map(|(power, off)| 1_u64.unbounded_shl(power).wrapping_add_signed(off));
    prop_oneof![0..70_u64, near_a_power_of_two, any::<u64>()]
}

/// Sets one of 14 fields. `layer` matters only for those of a layer.
fn edit_field(raw: &mut RawFile, field: prop::sample::Index, value: u64, layer: usize) {
    let layer = layer % raw.layers.len();
    match field.index(14) {
        0 => raw.capacity = value,
        1 => raw.fp_rate = 1.0 / value as f64,
        2 => raw.bits = value,
        3 => raw.window_ms = value,
        4 => raw.seed = value,
        5 => raw.hashes = value as u8,
        6 => raw.scheme = value as u8 % 4,
        7 => raw.keys = value as u8 % 6,
        8 => raw.when_full = value as u8 % 3,
        9 => raw.layers[layer].slot = value,
        10 => raw.layers[layer].words = value,
        11 => raw.layers[layer].index = value as u8,
        12 => raw.layers[layer].hashes = value as u8,
        _ => raw.layers.truncate(layer.max(1)),
    }
}

#[test]
fn any_header_with_a_valid_checksum_is_refused_or_works() {
    const CASES: u32 = 4000;
    let edit = (any::<prop::sample::Index>(), edge_number(), 0..8_usize);
    let cases = (select(&GOLDEN[..]), prop::collection::vec(edit, 1..3), any::<bool>());
    let accepted = Cell::new(0);
    let refused = Cell::new(0);
    let outcome = TestRunner::new(seeded(CASES)).run(&cases, |(golden, edits, fit_layers)| {
        let mut raw = RawFile::from_header(golden);
        let unedited = raw.header();
        for (field, value, layer) in edits {
            edit_field(&mut raw, field, value, layer);
        }
        if fit_layers {
            raw = raw.fitted();
        }
        let file = raw.empty();
        match read(&file, Origin::Native) {
            Ok(filter) => {
                exercise(&filter, &file, Origin::Native);
                accepted.set(accepted.get() + u32::from(raw.header() != unedited));
            }
            Err(_) => refused.set(refused.get() + 1),
        }
        Ok(())
    });
    outcome.unwrap();

    // Otherwise a reader that refused every header, or edits that changed none, would pass.
    assert!(accepted.get() >= CASES / 20, "only {} changed headers were accepted", accepted.get());
    assert!(refused.get() >= CASES / 20, "only {} headers were refused", refused.get());
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn noise_after_the_start_of_a_native_file_is_refused(
        kept in 0..=16_usize,
        noise in prop::collection::vec(any::<u8>(), 0..300),
    ) {
        prop_assert!(read(&[&GOLDEN[0][..kept], &noise].concat(), Origin::Native).is_err());
    }

    #[test]
    fn a_guava_file_is_accepted_exactly_if_its_header_fits_its_words(
        (strategy, hashes) in (0..3_u8, any::<u8>()),
        words in prop::collection::vec(any::<[u8; 8]>(), 0..20),
        claimed in prop::option::of(edge_number()),
    ) {
        let claimed = claimed.unwrap_or(words.len() as u64) as u32;
        let file = [&[strategy, hashes], &claimed.to_be_bytes()[..], words.as_flattened()].concat();
        let origin = Origin::Guava(Funnel::Long);
        let filter = read(&file, origin);
        let fits = strategy < 2 && hashes > 0 && claimed > 0 && claimed as usize == words.len();
        prop_assert_eq!(filter.is_ok(), fits);
        if let Ok(filter) = filter {
            prop_assert_eq!(&export(&filter, Format::Guava), &file);
            exercise(&filter, &file, origin);
        }
    }
}
