//! Imports whose file becomes a base: from RedisBloom and Spark, and from Guava on request.

use std::ops::Range;

use pb::{FileFormat, Funnel, ImportFilterRequest as Import, KeyType};

use crate::contract::foreign_files::*;
use crate::contract::merges::HOUR;
use crate::contract::support::*;

fn redis() -> Import {
    Import { format: FileFormat::RedisBloom.into(), ..creating() }
}

fn spark() -> Import {
    Import { format: FileFormat::Spark.into(), ..creating() }
}

fn stacked_guava(funnel: Funnel) -> Import {
    Import { stack: true, ..guava_file(funnel) }
}

fn with_ints(first: Import) -> Import {
    Import { key_type: KeyType::Int64.into(), ..first }
}

fn merged(first: Import) -> Import {
    Import { merge: true, ..first }
}

fn expecting(keys: pb::Batch, first: Import) -> Import {
    Import { expect: Some(keys), ..first }
}

fn spark_words(numbers: Range<usize>) -> Vec<u8> {
    spark_file(numbers.map(|number| format!("word-{number}")))
}

async fn guava_words(server: &Server, numbers: Range<usize>) -> Vec<u8> {
    let filter = filled(server, "guava", guava(sized(1000, 1e-9), Funnel::Utf8), numbers).await;
    let file = filter.export(Guava).await.unwrap();
    filter.delete("").await.unwrap();
    file
}

/// A file of each kind with `words(0..500)`, and the schemes of the bases that it becomes.
async fn each_kind(server: &Server) -> [(Import, Vec<u8>, &'static [&'static str]); 3] {
    [
        (redis(), REDIS_500_WORDS.to_vec(), &["redisbloom"; 3]),
        (spark(), spark_words(0..500), &["spark-v1"]),
        (stacked_guava(Funnel::Utf8), guava_words(server, 0..500).await, &["guava"]),
    ]
}

fn size_of(info: &pb::FilterInfo) -> (u64, f64) {
    let spec = info.spec.unwrap();
    (spec.capacity, spec.fp_rate.unwrap())
}

#[tokio::test]
async fn a_file_becomes_bases_under_a_native_filter_that_grows() {
    let server = Server::start();
    let filter = Remote::at(&server, "f").await;
    for (first, file, schemes) in each_kind(&server).await {
        let info = filter.import(first, &file).await.unwrap();
        let spec = info.spec.unwrap();
        assert_eq!((spec.scheme(), spec.when_full()), (pb::Scheme::Native, pb::WhenFull::Grow));
        assert_eq!(info.bases.iter().map(|it| it.scheme.as_str()).collect::<Vec<_>>(), schemes);
        assert!(info.bases.iter().all(|it| it.source_uid.is_empty() && it.window.is_none()));
        assert!(info.estimated_count.abs_diff(500) < 20, "{info:?}");
        // The others are too small to have had the rate that they were sized for.
        assert_eq!(info.over_capacity, schemes != ["guava"], "{info:?}");
        assert_eq!(filter.hits(words(0..2000)).await, 500);

        // A few are false positives, since a small base has up to 0.1%.
        let new_count = filter.add(words(400..10_000)).await.unwrap().new_count;
        assert!((9480..=9500).contains(&new_count), "{new_count}");
        let grown = filter.info().await;
        assert!(grown.layers.len() > 1 && grown.bases == info.bases, "{grown:?}");
        let own_rate = grown.estimated_fp_rate - info.estimated_fp_rate;
        assert!(own_rate <= 1.2 * size_of(&info).1, "{grown:?}");
        assert_eq!(filter.hits(words(0..10_000)).await, 10_000);
        assert!(filter.hits(words(10_000..20_000)).await <= 20);

        // A program that creates its filter at each start keeps what was imported.
        assert!(!filter.create(spec).await.unwrap().created);
        let copy = filter.sibling("copy");
        copy.import(creating(), &filter.export(Native).await.unwrap()).await.unwrap();
        assert_eq!(copy.info().await.digest, grown.digest);
        copy.delete("").await.unwrap();
        filter.delete("").await.unwrap();
    }
}

#[tokio::test]
async fn the_size_for_new_keys_follows_from_the_file_unless_it_is_given() {
    let server = Server::start();
    let filter = Remote::at(&server, "f").await;
    // Redis's last layer and asked rate. For the others, bits times ln 2 over 30 hashes, and 2^-30.
    let defaults = [(400, 1e-9), (1514, 0.5_f64.powi(30)), (996, 0.5_f64.powi(30))];
    for ((first, file, _), default) in each_kind(&server).await.into_iter().zip(defaults) {
        for (capacity, fp_rate, due) in [
            (0, None, default),
            (77_000, None, (77_000, default.1)),
            (0, Some(0.001), (default.0, 0.001)),
            (5, Some(0.25), (5, 0.25)),
        ] {
            let info = filter.import(Import { capacity, fp_rate, ..first.clone() }, &file).await;
            assert_eq!(size_of(&info.unwrap()), due);
            filter.delete("").await.unwrap();
        }
    }
    // One that does not scale gives its only layer the whole rate.
    assert_eq!(size_of(&filter.import(redis(), REDIS_INTS).await.unwrap()), (100, 1e-9));
}

#[tokio::test]
async fn the_caller_says_which_type_of_key_a_file_has() {
    let server = Server::start();
    let spark_ints = spark_file((-50..50).map(i64::to_le_bytes));
    for (name, first, file) in [("redis", redis(), REDIS_INTS), ("spark", spark(), &spark_ints)] {
        let filter = Remote::at(&server, name).await;
        let info = filter.import(with_ints(first.clone()), file).await.unwrap();
        assert_eq!(info.spec.unwrap().key_type(), KeyType::Int64);
        assert_eq!(filter.hits(ints(-500..500)).await, 100);
        assert_eq!(filter.add(ints(0..100)).await.unwrap().new_count, 50);
        refused(filter.contains(words(0..1)).await, Reason::WrongKeyType, &["int64"]);
        refused(filter.import(merged(first), file).await, Reason::Incompatible, &["key type"]);
    }
    // Redis has an integer as its text.
    let text = Remote::at(&server, "text").await;
    text.import(redis(), REDIS_INTS).await.unwrap();
    assert_eq!(text.contains(keys(["-50", "49", "50"])).await.unwrap(), [true, true, false]);
}

#[tokio::test]
async fn a_stacked_guava_file_takes_keys_that_its_funnel_would_not() {
    let server = Server::start();
    let filter = Remote::at(&server, "f").await;
    filter.import(stacked_guava(Funnel::Utf8), &guava_words(&server, 0..10).await).await.unwrap();
    let not_text = || keys([[0xff, 0xfe]]);
    assert_eq!(filter.add(not_text()).await.unwrap().new_count, 1);
    assert_eq!(filter.hits(not_text()).await, 1);
    refused(filter.export(Guava).await, Reason::Incompatible, &["no bases"]);
}

#[tokio::test]
async fn importing_again_brings_only_what_the_file_has_gained() {
    let server = Server::start();
    let filter = Remote::at(&server, "f").await;
    let early = [REDIS_150_WORDS.to_vec(), spark_words(0..150), guava_words(&server, 0..150).await];
    for ((first, late, schemes), early) in each_kind(&server).await.into_iter().zip(early) {
        let roomy = Import { fp_rate: Some(1e-3), ..first.clone() };
        let uid = filter.import(roomy, &early).await.unwrap().uid;
        filter.add(words(1000..1100)).await.unwrap();
        let layers = filter.info().await.layers;

        let info = filter.import(merged(first.clone()), &late).await.unwrap();
        assert_eq!((&info.uid, &info.layers, info.bases.len()), (&uid, &layers, schemes.len()));
        assert!(info.estimated_count.abs_diff(600) < 20, "{info:?}");
        assert_eq!(filter.hits(words(0..2000)).await, 600);

        let digest = filter.info().await.digest;
        for file in [&late, &early] {
            filter.import(merged(first.clone()), file).await.unwrap();
            assert_eq!(filter.info().await.digest, digest);
        }
        filter.delete("").await.unwrap();
    }
}

#[tokio::test]
async fn unrelated_files_merge_as_bases_of_their_own_under_the_rules_of_merge() {
    let server = Server::start();
    let filter = filled(&server, "f", sized(1000, 1e-3), 5000..5100).await;
    let java = guava_words(&server, 1500..2000).await;
    let plain = filter.import(merged(guava_file(Funnel::Utf8)), &java).await;
    refused(plain, Reason::Incompatible, &["scheme", "--stack"]);
    for (first, file, bases) in [
        (redis(), REDIS_500_WORDS, 3),
        (spark(), &spark_words(500..1000), 4),
        (spark(), &spark_words(1000..1500), 5),
        (stacked_guava(Funnel::Utf8), &java, 6),
    ] {
        assert_eq!(filter.import(merged(first), file).await.unwrap().bases.len(), bases);
    }
    assert_eq!(filter.hits(words(0..6000)).await, 2100);

    let overfull = spark_words(10_000..16_000);
    let before = filter.info().await;
    refused(filter.import(merged(spark()), &overfull).await, Reason::MergeTooFull, &["force"]);
    assert_eq!(filter.info().await, before);
    let forced = Import { force: true, ..merged(spark()) };
    assert!(filter.import(forced, &overfull).await.unwrap().over_capacity);

    let hourly = Remote::new(&server, "hourly", windowed(exact(1000), HOUR)).await;
    for (first, file, _) in each_kind(&server).await {
        refused(hourly.import(merged(first), &file).await, Reason::Incompatible, &["window"]);
    }
}

#[tokio::test]
async fn expected_keys_are_looked_for_in_the_file_alone() {
    let server = Server::start();
    let filter = Remote::at(&server, "f").await;
    let native = filled(&server, "native", exact(100), 0..500).await.export(Native).await.unwrap();
    let plain_guava = (guava_file(Funnel::Utf8), guava_words(&server, 0..500).await);
    let kinds = each_kind(&server).await.map(|(first, file, _)| (first, file));
    for (first, file) in kinds.into_iter().chain([plain_guava, (creating(), native)]) {
        let lacking = || expecting(words(498..501), first.clone());
        refused(filter.import(lacking(), &file).await, Reason::InvalidFile, &["key 3 of 3"]);
        let other_type = expecting(ints([1]), first.clone());
        refused(filter.import(other_type, &file).await, Reason::WrongKeyType, &["int64"]);
        refused(filter.get().await, Reason::FilterNotFound, &[]);

        let right = || expecting(words(0..500), first.clone());
        filter.import(right(), &file).await.unwrap();
        filter.add(words(500..501)).await.unwrap();
        let before = filter.info().await;
        refused(filter.import(merged(lacking()), &file).await, Reason::InvalidFile, &["key 3"]);
        assert_eq!(filter.info().await, before);
        filter.import(merged(right()), &file).await.unwrap();
        filter.delete("").await.unwrap();
    }
}

#[tokio::test]
async fn an_expected_key_catches_a_wrong_funnel_or_type() {
    let server = Server::start();
    let filter = Remote::at(&server, "f").await;
    let java = guava_words(&server, 0..10).await;
    for (first, file) in [
        (expecting(words(0..1), guava_file(Funnel::Utf16)), &java),
        (expecting(words(0..1), stacked_guava(Funnel::Utf16)), &java),
        (expecting(keys(["7"]), spark()), &spark_file([7_i64.to_le_bytes()])),
        (expecting(ints([7]), with_ints(spark())), &spark_file(["7"])),
    ] {
        refused(filter.import(first, file).await, Reason::InvalidFile, &["funnel or key type"]);
    }
    let file = spark_words(0..1001);
    let too_many = filter.import(expecting(words(0..1001), spark()), &file).await;
    refused(too_many, Reason::InvalidBatch, &["1001 keys", "limit is 1000"]);
    filter.import(expecting(words(0..1000), spark()), &file).await.unwrap();
}

#[tokio::test]
async fn a_file_that_is_cut_damaged_or_of_another_kind_changes_nothing() {
    let server = Server::start();
    let target = filled(&server, "target", sized(1000, 0.01), 0..10).await;
    let fresh = target.sibling("fresh");
    let before = target.info().await;
    let native = target.export(Native).await.unwrap();
    let (dump, scala) = (REDIS_500_WORDS, &spark_words(0..500)[..]);
    let flipped = [&dump[..2000], &[dump[2000] ^ 1], &dump[2001..]].concat();
    let large = redis_dump_of(5 << 20);
    let cases: [(Import, &[u8], &str); 16] = [
        (redis(), &[], "empty"),
        (redis(), &dump[..5], "cut short"),
        (redis(), &dump[..2000], "cut short"),
        (redis(), &dump[..dump.len() - 2], "cut short"),
        (redis(), &large[..3 << 20], "cut short"),
        (redis(), &flipped, "checksum"),
        (redis(), &[dump, dump].concat(), "checksum"),
        (redis(), scala, "not a dump"),
        (redis(), &native, "native"),
        (creating(), dump, "name the format"),
        (spark(), &[], "cut short"),
        (spark(), &scala[..scala.len() - 1], "cut short"),
        (spark(), &[scala, &[0]].concat(), "too long"),
        (spark(), dump, "Spark"),
        (spark(), &native, "native"),
        // This header claims 16 GiB.
        (spark(), &[0, 0, 0, 1, 0, 0, 0, 1, 0x7f, 0xff, 0xff, 0xff], "cut short"),
    ];
    for (first, file, phrase) in cases {
        refused(fresh.import(first.clone(), file).await, Reason::InvalidFile, &[phrase]);
        refused(target.import(merged(first), file).await, Reason::InvalidFile, &[phrase]);
    }
    refused(fresh.get().await, Reason::FilterNotFound, &[]);
    assert_eq!(target.info().await, before);

    refused(target.import(redis(), dump).await, Reason::FilterExists, &["\"target\""]);
    refused(fresh.import(merged(redis()), dump).await, Reason::FilterNotFound, &["\"fresh\""]);
    assert_eq!(fresh.import(redis(), &large).await.unwrap().bases[0].size_bytes, 5 << 20);
}

#[tokio::test]
async fn fields_that_do_not_go_together_are_refused() {
    let server = Server::start();
    let filter = Remote::new(&server, "f", exact(10)).await;
    let fresh = filter.sibling("fresh");
    let utf8 = Funnel::Utf8.into();
    let policy = Some(pb::FilterPolicy { protect: true, ..Default::default() });
    for (first, phrase) in [
        (with_ints(creating()), "key_type is set"),
        (with_ints(stacked_guava(Funnel::Long)), "key_type is set"),
        (Import { key_type: 99, ..redis() }, "key_type is 99"),
        (Import { funnel: utf8, ..redis() }, "funnel is set"),
        (Import { funnel: utf8, ..spark() }, "funnel is set"),
        (Import { stack: true, ..creating() }, "only with merge"),
        (Import { capacity: 5, ..creating() }, "keeps its own spec"),
        (Import { fp_rate: Some(0.1), ..creating() }, "keeps its own spec"),
        (Import { capacity: 5, ..guava_file(Funnel::Utf8) }, "only with stack"),
        (Import { fp_rate: Some(0.1), ..guava_file(Funnel::Utf8) }, "only with stack"),
        (Import { capacity: 5, ..merged(redis()) }, "keeps its target's"),
        (Import { fp_rate: Some(0.1), ..merged(spark()) }, "keeps its target's"),
        (Import { policy, ..merged(redis()) }, "keeps its target's"),
    ] {
        let filter = if first.merge { &filter } else { &fresh };
        refused(filter.import(first, REDIS_INTS).await, Reason::InvalidRequest, &[phrase]);
    }
    for rate in [0.0, 1.0, -0.5, 1e-300, f64::NAN] {
        let first = Import { fp_rate: Some(rate), ..redis() };
        refused(fresh.import(first, REDIS_INTS).await, Reason::InvalidSpec, &["rate"]);
    }
    let both_types = pb::Batch { ints: vec![1], ..words(0..1) };
    let outcome = fresh.import(expecting(both_types, redis()), REDIS_INTS).await;
    refused(outcome, Reason::InvalidBatch, &[]);
    for format in [FileFormat::RedisBloom, FileFormat::Spark] {
        refused(filter.export(format).await, Reason::InvalidRequest, &["only be imported"]);
    }

    let info = fresh.import(Import { policy, stack: true, ..redis() }, REDIS_INTS).await.unwrap();
    assert_eq!(info.policy, policy);
}

#[tokio::test]
async fn a_dump_or_a_capacity_that_does_not_fit_the_budget_changes_nothing() {
    let server = Server::start_with(&["--max-memory", "1MiB"]);
    let target = filled(&server, "target", sized(1000, 0.01), 0..10).await;
    let ballast = Remote::new(&server, "ballast", raw(600 << 13, 4)).await;
    let fresh = target.sibling("fresh");
    let before = target.info().await;
    for bytes in [600 << 10, 1100 << 10, 8 << 20] {
        let dump = redis_dump_of(bytes);
        refused(fresh.import(redis(), &dump).await, Reason::MemoryExhausted, &["1.0 MiB"]);
        refused(target.import(merged(redis()), &dump).await, Reason::MemoryExhausted, &["1.0 MiB"]);
    }
    for capacity in [100_000, 1 << 40, u64::MAX] {
        let outcome =
            fresh.import(Import { capacity, fp_rate: Some(1e-9), ..redis() }, REDIS_INTS).await;
        refused(outcome, Reason::MemoryExhausted, &["1.0 MiB"]);
    }
    assert_eq!(target.info().await, before);

    ballast.delete("").await.unwrap();
    let dump = redis_dump_of(1000 << 10);
    until_true("room for the dump", async || fresh.import(redis(), &dump).await.is_ok()).await;
}
