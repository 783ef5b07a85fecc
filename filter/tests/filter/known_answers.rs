//! Stored filters depend on these answers: if one changes, old files give false negatives or stop
//! merging. They come from a separate implementation of docs/format.md, not from this crate.

use bloomsmith_filter::{AsKey, Filter, Format, Origin, Resources, Spec};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::*;

fn bits_of(spec: Spec, key: impl AsKey) -> Vec<u64> {
    let filter = Filter::new(spec).unwrap();
    filter.add(key).unwrap();
    set_bits(&filter)
}

/// The bits of "hello" in layer `index` of a filter at 1%.
fn bits_in_layer(capacity: u64, index: u8) -> Vec<u64> {
    let layer = |index| {
        let geometry = Spec::capacity(capacity, 0.01).geometry(index).unwrap();
        let words = geometry.bits() / 64;
        let hashes = geometry.hashes() as u8;
        RawLayer { index, words, hashes, ..RawLayer::default() }
    };
    let layers: Vec<_> = (0..=index).map(layer).collect();
    let before: u64 = layers[..index.into()].iter().map(|layer| layer.words * 64).sum();
    let file = RawFile { capacity, fp_rate: 0.01, layers, ..RawFile::default() }.empty();
    let filter = import(&file, Origin::Native, &Resources::default()).unwrap();
    filter.add("hello").unwrap();
    set_bits(&filter).iter().map(|bit| bit - before).collect()
}

#[test]
fn the_hash_is_xxh3_128_stored_low_half_first() {
    let mut hashes = Vec::new();
    Spec::capacity(1, 0.5).hash_into(["hello"], &mut hashes).unwrap();
    let mut stored = Vec::new();
    bloomsmith_filter::KeyHash::write_all(&hashes[..1], &mut stored);
    assert_eq!(stored, 0xb5e9c1ad071b3e7f_c779cfaa5e523818_u128.to_le_bytes());
    assert_eq!(bloomsmith_filter::KeyHash::all_in(&stored), &hashes[..1]);
}

#[test]
fn bits_in_one_line() {
    let line = Spec::raw(512, 8);
    assert_eq!(bits_of(line, "hello"), [24, 120, 146, 222, 298, 335, 441, 455]);
    assert_eq!(bits_of(line, ""), [63, 73, 141, 198, 292, 323, 385, 480]);
    assert_eq!(bits_of(line, "naïve 🌸"), [19, 105, 182, 249, 279, 343, 387, 475]);
    assert_eq!(bits_of(line, [b'x'; 300]), [20, 117, 136, 253, 288, 372, 401, 485]);
    assert_eq!(bits_of(Spec::capacity(1000, 0.01), "hello"), [7704, 7800, 7826, 7902, 7978, 8135]);
}

#[test]
fn bits_in_sections_that_share_the_hashes_unevenly() {
    let expected: [&[u64]; 3] = [
        &[7192, 7288, 7314, 7390, 7466, 7503, 7623],
        &[13341, 13398, 13458, 13545, 13611, 13805],
        &[22571, 22650, 22668, 22764, 22808, 22873],
    ];
    assert_eq!(bits_of(Spec::raw(30_000, 19), "hello"), expected.concat());
}

#[test]
fn bits_on_either_side_of_the_size_at_which_stripes_begin() {
    assert_eq!(
        bits_of(Spec::raw(4095 * 1024, 10), "hello"),
        [1489432, 1489528, 1489554, 1489630, 1489863, 2822685, 2822742, 2822802, 2822889, 2823149]
    );
    assert_eq!(
        bits_of(Spec::raw(4096 * 1024, 10), "hello"),
        [1489944, 1490040, 1490066, 1490142, 1490375, 3609629, 3609686, 3609746, 3609833, 3610093]
    );
}

#[test]
fn bits_in_later_layers() {
    assert_eq!(
        bits_in_layer(1000, 1),
        [15884, 15982, 16150, 16240, 16260, 16359, 27152, 27336, 27420, 27477, 27545, 27616]
    );
    assert_eq!(
        bits_in_layer(1000, 3),
        [76812, 76926, 77079, 77134, 77184, 77253, 123916, 123973, 124163, 124235, 124323, 124378]
    );
    let striped = [
        [2829836, 2829934, 2830102, 2830192, 2830212, 2830311],
        [6938128, 6938312, 6938396, 6938453, 6938521, 6938592],
    ];
    assert_eq!(bits_in_layer(200_000, 1), striped.concat());
}

#[test]
fn bits_under_a_seed() {
    let seeded = |seed| with_seed(Spec::capacity(1000, 0.01), seed);
    assert_eq!(bits_of(seeded(42), "hello"), [4630, 4702, 4757, 4812, 4926, 4955]);
    assert_eq!(bits_of(seeded(u64::MAX), [b'x'; 300]), [2056, 2131, 2225, 2414, 2433, 2536]);
    assert_eq!(bits_of(seeded(42).int64(), 1), [3232, 3304, 3355, 3403, 3459, 3546]);
}

#[test]
fn bits_of_integers() {
    let spec = ints(1000, 0.01);
    assert_eq!(bits_of(spec, 0), [1586, 1637, 1821, 1908, 1923, 1989]);
    assert_eq!(bits_of(spec, 1), [8226, 8312, 8333, 8540, 8584, 8700]);
    assert_eq!(bits_of(spec, -1), [9264, 9328, 9390, 9545, 9650, 9675]);
    assert_eq!(bits_of(spec, i64::MIN), [4123, 4209, 4235, 4338, 4359, 4451]);
    assert_eq!(bits_of(spec, u64::MAX), bits_of(spec, -1_i8));
}

#[test]
fn geometry_by_capacity_and_rate_under_steep_growth() {
    // Capacity, rate, whether it has a window, layer; then bits and hashes.
    for (capacity, rate, windowed, index, bits, hashes) in [
        (1, 0.5, false, 0, 512, 1),
        (3, 0.99, false, 0, 512, 1),
        (1, 1e-7, false, 0, 1_536, 21),
        (1_000, 0.01, false, 0, 11_264, 6),
        (1_000, 0.01, false, 1, 41_984, 12),
        (1_000, 0.01, false, 13, 187_170_816, 14),
        (1_000, 1e-12, false, 0, 67_584, 32),
        (1_000, 1e-15, false, 0, 84_480, 40),
        (10_000, 0.03, false, 0, 78_336, 5),
        (1_000_000, 0.5, false, 0, 1_676_288, 1),
        (1_000_000, 0.01, false, 0, 10_215_424, 6),
        (1_000_000, 0.001, false, 0, 16_064_512, 8),
        (1_000_000, 1e-4, false, 0, 20_168_704, 12),
        (33_554_432, 1e-7, false, 0, 1_191_665_664, 21),
        (100_000_000, 0.01, false, 0, 1_019_043_840, 6),
        (10_000_000_000, 1e-9, false, 0, 474_771_038_208, 24),
        (1_001, 0.01, true, 0, 4_096, 8),
        (1_000_000, 0.01, true, 0, 3_031_040, 8),
        (1_000_000, 0.01, true, 2, 19_906_560, 14),
    ] {
        let spec = Spec { window: windowed.then_some(WINDOW), ..Spec::capacity(capacity, rate) };
        for spec in [spec, spec.degrade()].map(steep) {
            let geometry = spec.geometry(index).unwrap();
            assert_eq!((geometry.bits(), geometry.hashes()), (bits, hashes), "{spec:?}, {index}");
        }
    }
}

#[test]
fn geometry_under_gentle_growth() {
    // As above. In the first five the rules agree.
    for (capacity, rate, windowed, index, bits, hashes) in [
        (1_000, 0.01, false, 1, 41_984, 12),
        (1_000, 0.01, false, 8, 5_586_944, 12),
        (1_000_000, 0.01, false, 0, 10_215_424, 6),
        (10_000, 0.01, true, 4, 825_344, 14),
        (1_000_000, 0.01, true, 0, 3_031_040, 8),
        (1_000, 0.01, false, 13, 176_422_912, 14),
        (1_000_000, 0.01, false, 1, 10_207_232, 12),
        (1_000_000, 0.01, false, 2, 20_414_464, 12),
        (1_000_000, 1e-9, false, 1, 47_579_136, 32),
        (10_000, 0.01, true, 5, 1_576_960, 16),
        (1_000_000, 0.01, true, 1, 3_031_040, 14),
        (1_000_000, 0.01, true, 2, 6_062_080, 14),
    ] {
        let spec = Spec { window: windowed.then_some(WINDOW), ..Spec::capacity(capacity, rate) };
        for spec in [spec, spec.degrade()] {
            let geometry = spec.geometry(index).unwrap();
            assert_eq!((geometry.bits(), geometry.hashes()), (bits, hashes), "{spec:?}, {index}");
        }
    }
}

#[test]
fn geometry_by_raw_size() {
    for (asked, hashes, bits) in [
        (1, 1, 512),
        (513, 8, 1024),
        (1, 64, 4096),
        (30_000, 19, 30_720),
        (4095 * 512, 8, 4095 * 512),
        (4097 * 512, 8, 4112 * 512),
    ] {
        let geometry = Spec::raw(asked, hashes).geometry(0).unwrap();
        assert_eq!((geometry.bits(), geometry.hashes()), (bits, hashes));
    }
}

#[test]
fn digests() {
    let filter = Filter::new(Spec::capacity(1000, 0.01)).unwrap();
    assert_eq!(digest_hex(&filter), "99aa06d3014798d86001c324468d497f");
    filter.add("hello").unwrap();
    assert_eq!(digest_hex(&filter), "1291f7644e6fe1c22ad98351f8f2f0f0");
}

#[test]
fn a_striped_filter_of_several_chunks() {
    let filter = filled(ints(300_000, 1e-4), 0..10_000);
    assert_eq!(digest_hex(&filter), "1e30de3b11afcb91bf44480d8a3c55af");
    let file = export(&filter, Format::Native);
    assert_eq!((file.len(), xxh3_64(&file)), (757_880, 0x9a5a086243a4e90a));
}
