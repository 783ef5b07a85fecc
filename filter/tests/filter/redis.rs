//! Dumps of RedisBloom's filters.

use bloomsmith_filter::{
    Error, FileError, Filter, Format, Hasher, KeyHash, KeyType, Origin, Size, Spec,
};

use crate::support::*;

/// After `BF.RESERVE v 0.01 100` and `BF.ADD v hello`.
const HELLO: &str = "07813016e5a289bef8040201020102050202024064047b14ae47e17a743f020804e9862fb2350e\
    2640024480020005c31f4090010000a0000320000002a00ae021000002e01a36e00c582014e00b000100000201000e00\
    d649c5ce13c33984";

fn hello() -> Vec<u8> {
    (0..HELLO.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&HELLO[at..at + 2], 16).unwrap())
        .collect()
}

fn dump(sample: &str) -> Vec<u8> {
    golden(&format!("redis/{sample}.dump"))
}

/// On a budget of nothing, so the error comes before any layer is allocated.
fn error_of(file: &[u8]) -> FileError {
    match import(file, REDIS, &limited_to(0)) {
        Err(Error::File(error)) => error,
        other => panic!("{other:?}"),
    }
}

fn hashed(hasher: Hasher, keys: &[&str]) -> Result<Vec<KeyHash>, Error> {
    let mut hashes = Vec::new();
    hasher.hash_into(keys, &mut hashes).map(|()| hashes)
}

#[test]
fn the_hash_and_the_bits_of_hello() {
    let filter = imported(&hello(), REDIS);
    let mut stored = Vec::new();
    KeyHash::write_all(&hashed(filter.hashers()[1], &["hello"]).unwrap(), &mut stored);
    assert_eq!(stored, 0xa7d451d588a0c2a4_5ba5b8a59803e699_u128.to_le_bytes());
    assert_eq!(set_bits(&filter), [77, 97, 497, 517, 537, 789, 809, 957]);
    assert_eq!(filter.bases()[0].layers[0].geometry.bits(), 1152);
    assert_eq!(filter.contains_all(["hello", "world"]).unwrap(), [true, false]);
    assert_eq!(filter.spec(), &Spec::capacity(100, 0.01));
}

#[test]
fn every_answer_is_redisblooms() {
    for (sample, added, layers) in REDIS_SAMPLES.into_iter().chain([("many-hashes", 10, 3)]) {
        let expected = recorded_maybes(&format!("redis/{sample}"), added);
        assert!(expected.len() as u64 > added, "{sample} has no false positive");
        let origin = Origin::RedisBloom(key_type_of(sample));
        let filter = imported(&dump(sample), origin);
        assert_eq!((maybes(&filter), filter.base_count()), (expected.clone(), layers), "{sample}");

        let mut native = Vec::new();
        reader(&dump(sample), origin).unwrap().write_native(&mut native).unwrap();
        assert_eq!(maybes(&imported(&native, Origin::Native)), expected, "{sample}");
    }
}

#[test]
fn a_packed_layer_of_several_chunks_is_unpacked() {
    let filter = imported(&dump("sparse"), REDIS);
    assert!(filter.size_bytes() > 256 * 1024 && dump("sparse").len() < 10_000);
    assert_eq!(maybes(&filter), recorded_maybes("redis/sparse", 40));
    assert_eq!(set_bits(&filter).len(), 280);
}

/// These were written from other samples, and RedisBloom gave the same answers after a `RESTORE`.
#[test]
fn older_encodings_are_read() {
    for (version, sample) in [(1, "power-of-two"), (2, "hash-32"), (3, "scaling")] {
        let old = imported(&dump(&format!("encoding-{version}")), REDIS);
        assert_eq!(maybes(&old), maybes(&imported(&dump(sample), REDIS)), "{version}");
    }
}

#[test]
fn bytes_that_redis_stored_as_a_number_are_its_digits() {
    for (stored, digits) in [
        (&[0xc0, 0xf9][..], "-7"),
        (&[0xc1, 0x39, 0x30], "12345"),
        (&[0xc2, 0, 0, 0, 1], "16777216"),
    ] {
        let bits_of = |string: &[u8]| {
            set_bits(&imported(&dump_of(digits.len() as u64 * 8, 1, string), REDIS))
        };
        assert_eq!(bits_of(stored), bits_of(&plain_string(digits.as_bytes())));
    }
}

#[test]
fn an_integer_is_its_decimal_text() {
    let as_text = imported(&dump("integers"), REDIS);
    assert!(
        !as_text.contains_all((0..250).map(|it| integer(it).to_string())).unwrap().contains(&false)
    );
}

#[test]
fn only_the_first_255_hashes_are_tested() {
    let filter = imported(&dump_of(64, 1 << 40, &plain_string(&[255; 8])), REDIS);
    assert_eq!(filter.bases()[0].layers[0].geometry.hashes(), 255);
    assert!(filter.contains("any").unwrap());
}

#[test]
fn new_keys_go_to_a_native_chain_with_the_rate_asked_of_redis() {
    for (sample, capacity, fp_rate) in [("scaling", 400, 0.02), ("non-scaling", 300, 0.02)] {
        let filter = imported(&dump(sample), REDIS);
        assert_eq!(filter.spec().size, Size::Capacity { capacity, fp_rate });
        let before = (filter.bases(), rate_of(&filter));
        assert!(!filter.add(text(1)).unwrap());
        filter.add_all((10_000..60_000).map(text)).unwrap();
        assert!(filter.layers().len() > 1 && filter.bases() == before.0);
        assert!(rate_of(&filter) < before.1 + 1.2 * fp_rate, "{:?}", filter.load());
    }
}

#[test]
fn the_native_chain_can_be_sized() {
    let file = hello();
    let mut file = reader(&file, REDIS).unwrap();
    assert!(matches!(file.stack_under(None, Some(1.0)), Err(Error::InvalidSpec { .. })));
    file.stack_under(Some(5000), None).unwrap();
    assert_eq!(file.header().spec(), &Spec::capacity(5000, 0.01));
    file.stack_under(None, Some(1e-6)).unwrap();
    assert_eq!(file.header().spec(), &Spec::capacity(5000, 1e-6));
}

#[test]
fn a_later_dump_goes_into_the_bases_of_an_earlier_one() {
    // Earlier, there were two layers, and the second had fewer bits set.
    let mut earlier = recorded_scan("scaling")[..3].to_vec();
    earlier[0].1.truncate(20 + 2 * 53);
    earlier[0].1[8] = 2;
    earlier[2].1.iter_mut().for_each(|byte| *byte &= 0x5a);
    let earlier = scanned(&earlier).unwrap();
    let filter = imported(&earlier, REDIS);

    let report = merge_file(&filter, &dump("scaling"), REDIS).unwrap();
    assert!(report.added_bits > 0 && report.bases == 4, "{report:?}");
    assert_eq!(filter.digest(), imported(&dump("scaling"), REDIS).digest());
    for again in [earlier, dump("scaling")] {
        let report = merge_file(&filter, &again, REDIS).unwrap();
        assert_eq!((report.added_bits, report.bases), (0, 4));
    }
}

#[test]
fn another_filter_of_the_same_sizes_gets_bases_of_its_own() {
    let [one, other] = [0x0f, 0x3c].map(|byte| dump_of(512, 8, &plain_string(&[byte; 64])));
    let filter = imported(&one, REDIS);
    assert_eq!(merge_file(&filter, &other, REDIS).unwrap().bases, 2);
    assert!(filter.bases().iter().all(|base| base.layers[0].set_bits == 256));
}

#[test]
fn expected_keys_are_looked_for_in_every_layer() {
    let file = dump("scaling");
    let mut file = reader(&file, REDIS).unwrap();
    let mut check = |keys: &[&str]| file.check_has(keys.len(), |hasher| hashed(hasher, keys));
    check(&[&text(0), &text(100), &text(399)]).unwrap();
    let refusal = check(&[&text(0), "absent", &text(1)]);
    assert!(matches!(refusal, Err(Error::File(FileError::LacksKey { index: 1, count: 3 }))));
}

#[test]
fn one_newline_may_follow() {
    let with = |end: &[u8]| [&hello(), end].concat();
    assert!(imported(&with(b"\n"), REDIS).contains("hello").unwrap());
    for end in [&b"\n\n"[..], b"\r\n", b"x"] {
        assert_eq!(error_of(&with(end)), FileError::DumpChecksum);
    }
    // A CRC that is followed by zeros still matches, so the structure must refuse this.
    assert!(matches!(error_of(&with(b"\0")), FileError::NotRedisBloom(_)));
}

#[test]
fn each_cut_and_each_flipped_bit_and_byte_is_a_named_error() {
    for file in REDIS_SAMPLES.map(|(sample, ..)| dump(sample)) {
        for at in 0..file.len() {
            match (at, error_of(&file[..at])) {
                (0, FileError::NotRedisBloom(_))
                | (1..10, FileError::HeaderCutShort)
                | (10.., FileError::DumpChecksum) => {}
                (at, error) => panic!("cut at {at}: {error}"),
            }
            for mask in [1, 2, 4, 8, 16, 32, 64, 128, 255] {
                let mut damaged = file.clone();
                damaged[at] ^= mask;
                match (at, error_of(&damaged)) {
                    (0..10, FileError::NotRedisBloom(_)) | (9.., FileError::DumpChecksum) => {}
                    (at, error) => panic!("byte {at}: {error}"),
                }
            }
        }
    }
}

#[test]
fn sizes_that_the_file_does_not_bear_out_allocate_nothing() {
    for size in [1 << 20, 1 << 40, 1 << 61, u64::MAX] {
        for file in [
            dump_of(size, 7, &plain_string(&[0; 64])),
            dump_of(size, 7, &dump_number(size)),
            dump_of(size, 7, &packed_string(&[0; 64], size)),
            dump_of(size, 7, &[vec![0xc3], dump_number(size), dump_number(size)].concat()),
        ] {
            assert!(matches!(error_of(&file), FileError::NotRedisBloom(_)), "{size}");
        }
    }
}

#[test]
fn other_things_are_refused_by_name() {
    let module = |id: u64| seal_dump(&[vec![7], dump_number(id), vec![0, 12, 0]].concat());
    let native = export(&Filter::new(Spec::capacity(10, 0.01)).unwrap(), Format::Native);
    for (file, named) in [
        (dump("cuckoo"), "cuckoo"),
        (module(0x6e5a_2899_f96d_ac01), "valkey-bloom"),
        (seal_dump(&[33, 0, 0, 9, 0]), "Dragonfly"),
        (module(0x3016_e5a2_89be_f805), "version 5"),
        (module(0x3016_e5a2_89be_f800), "version 0"),
        (module(0x45e2_5238_df91_2c03), "ReJSON-RL"),
        (b"\n".to_vec(), "does not exist"),
        (b"\"\\a\\x810\"\n".to_vec(), "--raw"),
        (b"\xff\xfe\x07\0".to_vec(), "UTF-16"),
        (b"REDIS0012".to_vec(), "whole database"),
        (b"NOAUTH Authentication required.\n".to_vec(), "password"),
        (native, "native"),
        (dump_of(64, 0, &plain_string(&[0; 8])), "layer 0"),
        (dump_of(7, 1, &plain_string(&[0; 8])), "layer 0"),
    ] {
        let error = error_of(&file);
        assert!(matches!(&error, FileError::NotRedisBloom(why) if why.contains(named)), "{error}");
    }
}

#[test]
fn only_an_import_makes_a_chain_of_this_scheme() {
    let filter = imported(&hello(), Origin::RedisBloom(KeyType::Int64));
    let refusal = Filter::new(*filter.bases()[0].base.spec());
    assert!(matches!(refusal, Err(Error::InvalidSpec { field: "scheme", .. })));
}

/// After `BF.RESERVE v 0.000001 100`, and adds of 0 to 699.
#[test]
fn small_layers_report_the_rate_that_they_have_and_not_the_one_asked_for() {
    let filter = imported(&dump("small-low-rate"), Origin::RedisBloom(KeyType::Int64));
    let Measured { hits, queries } = Measured::of_stack(&filter, 2_000_000);
    let measured = hits as f64 / queries as f64;
    for reported in [rate_of(&filter), filter.modelled_rate()] {
        assert!(
            measured > 1e-4 && (0.6..1.6).contains(&(reported / measured)),
            "{reported} {measured}"
        );
    }
    assert_eq!(filter.spec().size, Size::Capacity { capacity: 400, fp_rate: 1e-6 });
    assert!(filter.load().over_capacity);
}
