//! Comparing a filter with one elsewhere, and the patches and sparse files that carry the difference.

use std::io::Cursor;

use bloomsmith_filter::{
    Error, FileReader, Filter, Format, Funnel, Mirror, Origin, Pairing, Patch, Resources,
    SparseEncoder, Spec,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::*;

/// What `taker` lacks of `giver`, each with the position of its layer.
fn difference(giver: &Filter, taker: &Filter, layout: &Pairing) -> Vec<(usize, Patch)> {
    let digests = layout.digest_branches(giver.replication(), 0..layout.branch_count());
    let differing = layout.digest_differing_leaves(taker.replication(), 0, &digests);
    let patches = |leaves| layout.patch_differing_leaves(giver.replication(), leaves);
    differing.iter().flat_map(patches).collect()
}

/// Returns the bytes of the patches.
fn update(mirror: &Mirror, original: &Filter) -> usize {
    let layout = Pairing::same(original.patches().layout());
    mirror.take_layout(&layout).unwrap();
    let send = |(layer, patch): (usize, Patch)| {
        let bytes = patch.to_bytes();
        mirror.apply(&layout, layer, &Patch::from_bytes(&bytes).unwrap()).unwrap();
        bytes.len()
    };
    difference(original, mirror.filter(), &layout).into_iter().map(send).sum()
}

fn mirror_of(original: &Filter) -> Mirror {
    let mirror = Mirror::new(&original.patches().layout()).unwrap();
    update(&mirror, original);
    mirror
}

fn sparse_file(original: &Filter) -> Vec<u8> {
    let layout = Pairing::same(original.patches().layout());
    let empty = Filter::unallocated(*original.spec(), &Resources::default()).unwrap();
    let mut encoder = SparseEncoder::new(layout.giver());
    for (layer, patch) in difference(original, &empty, &layout) {
        encoder.push(layer, &patch).unwrap();
    }
    encoder.finish()
}

fn open_stored(file: &[u8]) -> Result<Filter, Error> {
    FileReader::open_stored(Cursor::new(file))?.to_filter(&Resources::default())
}

#[test]
fn a_mirror_gets_the_bits_of_every_kind_of_filter() {
    for spec in [
        ints(300_000, 0.01),
        ints(100, 0.01),
        ints(100, 1e-9),
        Spec::capacity(777, 0.01).guava(Funnel::Long),
    ] {
        let original = Filter::new(spec).unwrap();
        let mirror = mirror_of(&original);
        for keys in [0..1, 1..50, 50..20_000, 20_000..20_001] {
            add(&original, keys.clone());
            update(&mirror, &original);
            assert!(has_all(mirror.filter(), 0..keys.end), "{spec:?}");
            assert_eq!(mirror.filter().digest(), original.digest(), "{spec:?}");
            assert_eq!(update(&mirror, &original), 0, "{spec:?}");
        }
    }
}

#[test]
fn a_mirror_of_bases_from_other_programs_gives_their_answers() {
    let redis = REDIS_SAMPLES.map(|(name, ..)| (format!("redis/{name}.dump"), name, false));
    let spark = SPARK_SAMPLES.map(|name| (format!("spark/{name}.bin"), name, true));
    for (path, name, is_spark) in redis.into_iter().chain(spark) {
        let origin = if is_spark { Origin::Spark } else { Origin::RedisBloom };
        let original = imported(&golden(&path), origin(key_type_of(name)));
        assert_eq!(maybes(mirror_of(&original).filter()), maybes(&original), "{path}");
    }
}

#[test]
fn a_mirror_drops_a_slot_only_when_the_original_does() {
    let clock = TestClock::default();
    let original = clock.filter(ints(1000, 1e-6).window(WINDOW));
    add(&original, 0..100);
    let mirror = mirror_of(&original);

    clock.set_secs(1000);
    add(&original, 100..200);
    assert!(has_all(mirror.filter(), 0..100));

    update(&mirror, &original);
    assert_eq!(count_present(mirror.filter(), 0..100), 0);
    assert!(has_all(mirror.filter(), 100..200));
}

#[test]
fn a_few_new_keys_cost_a_leaf_each() {
    let original = filled(ints(1_000_000, 0.01), 0..900_000);
    let mirror = mirror_of(&original);
    add(&original, 900_000..900_010);
    let sent = update(&mirror, &original);
    assert!((1..=10 * 1100).contains(&sent), "{sent} bytes");
}

#[test]
fn a_patch_with_any_content_is_applied_or_refused() {
    let mut rng = fastrand::Rng::with_seed(1);
    let original = filled(Spec::capacity(777, 0.01).guava(Funnel::Long), 0..3);
    let layout = Pairing::same(original.patches().layout());
    let full = filled(*original.spec(), 0..700);
    let samples = [&original, &full].map(|giver| {
        difference(giver, &Filter::new(*original.spec()).unwrap(), &layout)[0].1.to_bytes()
    });
    let mut outcomes = [0, 0];
    for case in 0..20_000 {
        let mut bytes = samples[case % 2].clone();
        bytes.truncate(bytes.len() - 8);
        let at = rng.usize(..bytes.len().min(40));
        bytes[at] = rng.u8(..);
        bytes.extend(xxh3_64(&bytes).to_le_bytes());

        let mirror = mirror_of(&original);
        let is_applied =
            Patch::from_bytes(&bytes).is_ok_and(|patch| mirror.apply(&layout, 0, &patch).is_ok());
        outcomes[usize::from(is_applied)] += 1;
        assert!(has_all(mirror.filter(), 0..3));
        // No bit lies past the layer's end.
        import(&export(mirror.filter(), Format::Native), Origin::Native, &Resources::default())
            .unwrap();
    }
    assert!(outcomes.iter().all(|&count| count > 1000), "{outcomes:?}");
}

#[test]
fn a_sparse_file_holds_its_filter_in_few_bytes() {
    for (spec, keys, most_bytes) in
        [(ints(10_000_000, 0.01), 100, 10_000), (ints(100, 0.01), 20_000, 200_000)]
    {
        let original = filled(spec, 0..keys);
        let file = sparse_file(&original);
        assert!(file.len() < most_bytes, "{} bytes", file.len());
        assert_eq!(open_stored(&file).unwrap().digest(), original.digest());
        assert!(reader(&file, Origin::Native).is_err(), "a caller must not be able to upload one");
    }
}

#[test]
fn any_damage_to_a_sparse_file_is_found() {
    let file = sparse_file(&filled(ints(100_000, 0.01), 0..5));
    for at in 0..file.len() {
        assert!(open_stored(&file[..at]).is_err(), "cut at {at}");
        let mut flipped = file.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(open_stored(&flipped).is_err(), "flipped at {at}");
    }
    assert!(open_stored(&[&file[..], &[0]].concat()).is_err());
}
