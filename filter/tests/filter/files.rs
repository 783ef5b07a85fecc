//! Sound native files. Those in golden/ were written by a separate implementation of
//! docs/format.md, and every later release must read them.

use std::io::Cursor;

use bloomsmith_filter::{AsKey, Error, FileError, Filter, Format, Funnel, Header, Origin, Spec};

use crate::support::*;

const NAMES: [&str; 3] = ["ada", "grace", "edsger"];

/// Reads a file, and checks that it holds `keys` and is written back byte for byte.
fn read_golden(file: &[u8], spec: Spec, keys: &[impl AsKey], digest: &str, clock: &TestClock) {
    let filter = import(file, Origin::Native, &clock.resources()).unwrap();
    assert_eq!(filter.spec(), &spec);
    assert_eq!(filter.contains_all(keys).unwrap(), [true; 3]);
    assert_eq!(digest_hex(&filter), digest);
    assert_eq!(export(&filter, Format::Native), file);
}

/// As [`read_golden`], and checks that a new filter given the keys 40 seconds apart writes it too.
fn check_golden(file: &[u8], spec: Spec, keys: &[impl AsKey], digest: &str) {
    let clock = TestClock::default();
    let filter = clock.filter(spec);
    for (key, time) in keys.iter().zip([0, 40, 80]) {
        clock.set_secs(time);
        filter.add(key).unwrap();
    }
    assert_eq!(export(&filter, Format::Native), file);
    read_golden(file, spec, keys, digest, &clock);
}

#[test]
fn golden_plain() {
    let file = include_bytes!("golden/plain.bloom");
    let spec = Spec::capacity(100, 0.01);
    check_golden(file, spec, &NAMES, "b3376ad6e963424cf8bb37f5bb05bf9a");
}

#[test]
fn golden_raw_size_with_integers_and_a_seed() {
    let spec = with_seed(Spec::raw(1500, 11).int64(), 42);
    let file = include_bytes!("golden/raw.bloom");
    check_golden(file, spec, &[-1, 0, 1], "577d0a8a4d77e7674df191f010b77b74");
}

#[test]
fn golden_guava_scheme() {
    let spec = Spec::capacity(100, 0.01).guava(Funnel::Utf16);
    let file = include_bytes!("golden/guava.bloom");
    check_golden(file, spec, &NAMES, "c67ed2cb67790ecf48830cee6f4e4d7e");
}

#[test]
fn golden_window() {
    let spec = Spec::capacity(100, 0.01).window(WINDOW);
    let file = include_bytes!("golden/window.bloom");
    check_golden(file, spec, &NAMES, "04f9af81b8a3723ecd024f88da3adb59");
}

#[test]
fn golden_with_a_key_in_each_of_three_layers() {
    let file = include_bytes!("golden/grown.bloom");
    let spec = Spec::capacity(100, 0.01);
    read_golden(file, spec, &NAMES, "6252c1fae53d2fa8eb59dcb1c9c44753", &TestClock::default());
}

#[test]
fn every_kind_of_filter_survives_a_round_trip_and_carries_on() {
    for spec in [
        Spec::capacity(5000, 0.01),
        Spec::capacity(10, 0.01),
        Spec::capacity(10, 0.01).degrade(),
        with_seed(ints(1000, 1e-12), u64::MAX),
        ints(500_000, 1e-4),
        ints(1000, 0.01).window(WINDOW),
        ints(100, 0.01).window(WINDOW).degrade(),
        Spec::raw(100_000, 64),
        Spec::raw(32_768 * 64, 1),
        Spec::raw(32_769 * 64, 255).guava(Funnel::Long),
        Spec::capacity(5000, 0.01).guava(Funnel::Bytes),
        mitz32(Spec::capacity(5000, 0.01), Funnel::Int),
    ] {
        let clock = TestClock::default();
        let original = Filter::unallocated(spec, &clock.resources()).unwrap();
        for step in 0..4 {
            let file = export(&original, Format::Native);
            let header = Header::parse(&file, Origin::Native).unwrap().unwrap();
            assert_eq!(header.file_bytes(), file.len() as u64);
            assert_eq!(header.memory_bytes(), original.size_bytes().into());

            let copy = import(&file, Origin::Native, &clock.resources()).unwrap();
            assert_eq!((copy.spec(), copy.layers()), (&spec, original.layers()));
            assert!(has_all(&copy, 0..step * 1000), "{spec:?}");
            let merged = clock.filter(spec);
            merge_file(&merged, &file, Origin::Native).unwrap();
            assert_eq!(merged.digest(), original.digest(), "{spec:?}");

            clock.set_secs(step * 15);
            let more = step * 1000..(step + 1) * 1000;
            add(&copy, more.clone());
            add(&original, more);
            assert_eq!(copy.digest(), original.digest(), "{spec:?}");
        }
    }
}

#[test]
fn an_export_comes_in_small_pieces_and_stays_sound_while_the_filter_changes() {
    let filter = filled(ints(500_000, 0.01), 0..100_000);
    let mut file = Vec::new();
    for (piece, step) in filter.export(Format::Native).unwrap().zip(1..) {
        assert!(piece.len() <= 256 * 1024 + 8);
        file.extend(piece);
        add(&filter, step * 200_000..(step + 1) * 200_000);
    }
    assert!(filter.layers().len() > 1);
    assert!(has_all(&Filter::read_from(Cursor::new(file)).unwrap(), 0..100_000));
}

#[test]
fn a_file_with_a_window_needs_a_clock() {
    let file = Cursor::new(include_bytes!("golden/window.bloom"));
    assert!(matches!(Filter::read_from(file), Err(Error::NoClock)));
}

#[test]
fn add_to_is_a_merge_that_is_never_too_full() {
    let spec = ints(1000, 0.01);
    let file = export(&filled(spec, 0..5000), Format::Native);
    let [added, merged] = [(); 2].map(|()| filled(spec, 5000..7000));
    merge_file(&merged, &file, Origin::Native).unwrap();
    assert!(merged.load().estimated_fp_rate > 0.02);

    let mut file = reader(&file, Origin::Native).unwrap();
    for _ in 0..2 {
        file.add_to(&added).unwrap();
        assert_eq!((added.digest(), added.layers()), (merged.digest(), merged.layers()));
    }
    assert!(has_all(&added, 0..7000));

    let other = Filter::new(with_seed(spec, 1)).unwrap();
    assert!(matches!(file.add_to(&other), Err(Error::Incompatible { what: "seed", .. })));
    assert!(set_bits(&other).is_empty());
}

#[test]
fn write_native_writes_what_an_import_would_export() {
    // Guava's words end inside a line, and inside a second chunk.
    let guava = filled(Spec::raw(32_771 * 64, 3).guava(Funnel::Long), 0..100_000);
    let grown = filled(ints(100_000, 0.01), 0..200_000);
    for (filter, format, origin) in [
        (&guava, Format::Guava, Origin::Guava(Funnel::Long)),
        (&guava, Format::Native, Origin::Native),
        (&grown, Format::Native, Origin::Native),
    ] {
        let mut written = Vec::new();
        reader(&export(filter, format), origin).unwrap().write_native(&mut written).unwrap();
        assert!(written == export(filter, Format::Native), "{origin:?}");
    }
}

#[test]
fn neither_add_to_nor_write_native_passes_on_a_damaged_chunk() {
    let spec = ints(1000, 0.01);
    let mut file = export(&filled(spec, 0..100), Format::Native);
    file[100] ^= 1;
    let mut file = reader(&file, Origin::Native).unwrap();
    let filter = Filter::new(spec).unwrap();
    let mut written = Vec::new();
    for result in [file.add_to(&filter), file.write_native(&mut written)] {
        assert!(matches!(result, Err(Error::File(FileError::Checksum(96)))));
    }
    assert_eq!((set_bits(&filter).len(), written.len()), (0, 96));
}

#[test]
fn a_failed_write_is_reported() {
    let filter = filled(ints(1000, 0.01), 0..10);
    assert!(filter.export(Format::Native).unwrap().write_to(&mut [0; 500][..]).is_err());
    let file = export(&filter, Format::Native);
    let written = reader(&file, Origin::Native).unwrap().write_native(&mut [0; 500][..]);
    assert!(matches!(written, Err(Error::Io(_))));
}
