//! Export, import and merge.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bloomsmith_client::{
    ErrorKind, FileFormat, Filter, Funnel, ImportOptions, KeyBatch, KeyRef, KeyType, MergeFrom,
    Spec,
};
use bloomsmith_tests::Flow;
use futures_util::TryStreamExt;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

use crate::contract::foreign_files::{REDIS_150_WORDS, REDIS_500_WORDS, spark_file};
use crate::sdk::{Proxied, exact, kind, start, words};

async fn file_of(filter: &Filter, format: FileFormat) -> Vec<u8> {
    let mut file = Vec::new();
    let length = filter.export_to(&mut file, format).await.unwrap();
    assert_eq!(length, file.len() as u64);
    file
}

#[tokio::test]
async fn a_file_larger_than_a_message_makes_a_round_trip() {
    let (_server, client) = start().await;
    let filter = client.create("f", exact(1_000_000)).await.unwrap();
    filter.bulk_add(words(0..20_000)).await.unwrap();
    let file = file_of(&filter, FileFormat::Native).await;
    assert!(file.len() > 4 << 20);

    let info = client.import("copy", &file[..], ImportOptions::native()).await.unwrap();
    assert_eq!(info.spec, filter.info().await.unwrap().spec);
    assert_eq!(client.filter("copy").digest().await.unwrap(), filter.digest().await.unwrap());

    let again = client.import("copy", &file[..], ImportOptions::native()).await;
    assert_eq!(kind(again), ErrorKind::FilterExists);
    let other = client.create("other", exact(1_000_000)).await.unwrap();
    other.add("own").await.unwrap();
    client.import("other", &file[..], ImportOptions::native().merge()).await.unwrap();
    assert_eq!(other.contains_all(["own", "word-7", "x"]).await.unwrap(), [true, true, false]);
}

#[tokio::test]
async fn a_guava_file_makes_a_round_trip() {
    let (_server, client) = start().await;
    let filter = client.create("f", Spec::capacity(1000).guava(Funnel::Utf8)).await.unwrap();
    filter.add("a").await.unwrap();
    let file = file_of(&filter, FileFormat::Guava).await;
    client.import("copy", &file[..], ImportOptions::guava(Funnel::Utf8)).await.unwrap();
    let copy = client.filter("copy");
    assert_eq!(copy.contains_all(["a", "b"]).await.unwrap(), [true, false]);
    assert_eq!(file_of(&copy, FileFormat::Guava).await, file);
}

struct Unreadable;

impl AsyncRead for Unreadable {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context, _: &mut ReadBuf) -> Poll<io::Result<()>> {
        Poll::Ready(Err(io::Error::new(io::ErrorKind::StaleNetworkFileHandle, "disk gone")))
    }
}

#[tokio::test]
async fn an_import_that_breaks_says_why_and_creates_nothing() {
    let (_server, client) = start().await;
    let filter = client.create("f", exact(500_000)).await.unwrap();
    let file = file_of(&filter, FileFormat::Native).await;
    for length in [0, file.len() - 1, file.len()] {
        let reader = file[..length].chain(Unreadable);
        let error = client.import("copy", reader, ImportOptions::native()).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Io && error.message().contains("disk gone"), "{error}");
        assert_eq!(error.io_error().unwrap().kind(), io::ErrorKind::StaleNetworkFileHandle);
    }
    for short in [&[], &file[..file.len() - 1]] {
        let import = client.import("copy", short, ImportOptions::native());
        assert_eq!(kind(import.await), ErrorKind::InvalidFile);
    }
    assert_eq!(kind(client.filter("copy").info().await), ErrorKind::FilterNotFound);
}

#[tokio::test]
async fn an_export_that_breaks_says_so() {
    let setup = Proxied::start(exact(3_000_000)).await;
    setup.direct.bulk_add(words(0..100_000)).await.unwrap();
    let mut export = setup.filter.export(FileFormat::Native).await.unwrap();
    setup.proxy.cut_after(Flow::Replies, 1);
    assert_eq!(kind((&mut export).try_collect::<Vec<_>>().await), ErrorKind::Unavailable);
    assert_eq!(export.try_next().await.unwrap(), None);

    let full = io::Cursor::new(Box::<[u8]>::from([0; 10]));
    assert_eq!(kind(setup.direct.export_to(full, FileFormat::Native).await), ErrorKind::Io);
}

#[tokio::test]
async fn a_merge_from_a_peer_equals_adding_all_keys() {
    let (peer_server, peer) = start().await;
    let (_server, client) = start().await;
    let source = peer.create("source", exact(2000)).await.unwrap();
    let target = client.create("target", exact(2000)).await.unwrap();
    let whole = client.create("whole", exact(2000)).await.unwrap();
    source.bulk_add(words(0..1000)).await.unwrap();
    target.bulk_add(words(1000..2000)).await.unwrap();
    whole.bulk_add(words(0..2000)).await.unwrap();

    let from = MergeFrom::new("source").peer(peer_server.addr());
    let forecast = target.merge(from.clone().dry_run()).await.unwrap();
    assert!(forecast.added_bits > 0 && !target.contains("word-0").await.unwrap());
    assert_eq!(target.merge(from).await.unwrap(), forecast);
    assert_eq!(target.digest().await.unwrap(), whole.digest().await.unwrap());
}

#[tokio::test]
async fn a_merge_that_would_ruin_the_rate_needs_force() {
    let (_server, client) = start().await;
    let a = client.create("a", Spec::capacity(1000)).await.unwrap();
    let b = client.create("b", Spec::capacity(1000)).await.unwrap();
    client.create("seeded", Spec::capacity(1000).seed(1)).await.unwrap();
    a.bulk_add(words(0..1000)).await.unwrap();
    b.bulk_add(words(1000..2000)).await.unwrap();

    assert_eq!(kind(a.merge(MergeFrom::new("seeded")).await), ErrorKind::Incompatible);
    assert_eq!(kind(a.merge(MergeFrom::new("b")).await), ErrorKind::MergeTooFull);
    let file = file_of(&a, FileFormat::Native).await;
    assert!(a.merge(MergeFrom::new("b").force()).await.unwrap().over_capacity);

    let merge = ImportOptions::native().merge();
    assert_eq!(kind(client.import("b", &file[..], merge).await), ErrorKind::MergeTooFull);
    assert!(client.import("b", &file[..], merge.force()).await.unwrap().over_capacity);
}

#[tokio::test]
async fn a_stacked_source_is_described_as_a_base() {
    let (_server, client) = start().await;
    let hour = Duration::from_secs(3600);
    let target = client.create("target", exact(100)).await.unwrap();
    let source = client.create("source", exact(5000).window(hour)).await.unwrap();
    source.add("a").await.unwrap();
    assert_eq!(target.merge(MergeFrom::new("source").stack()).await.unwrap().base_count, 1);

    let theirs = source.info().await.unwrap();
    let base = target.info().await.unwrap().bases.remove(0);
    assert_eq!((base.scheme.as_str(), base.window), ("native", Some(hour)));
    assert_eq!((base.size_bytes, base.estimated_count), (theirs.size_bytes, 1));
    assert_eq!(source.export(FileFormat::Native).await.unwrap().uid(), theirs.uid);
    assert_eq!(base.source_uid, Some(theirs.uid));
}

#[tokio::test]
async fn files_of_other_programs_are_imported_with_their_options() {
    let (_server, client) = start().await;
    let redis = ImportOptions::redis_bloom();
    let info = client.import("r", REDIS_150_WORDS, redis.capacity(70).fp_rate(2e-3)).await.unwrap();
    assert_eq!((info.spec.capacity, info.spec.fp_rate), (Some(70), Some(2e-3)));
    assert!(info.bases.iter().all(|it| it.scheme == "redisbloom" && it.source_uid.is_none()));
    assert_eq!(client.import("r", REDIS_500_WORDS, redis.merge()).await.unwrap().bases.len(), 3);
    assert_eq!(client.filter("r").contains_all(words(499..501)).await.unwrap(), [true, false]);

    let file = spark_file([7_i64.to_le_bytes()]);
    let import = async |key_type, expected: &[KeyRef<'_>]| {
        let expected = KeyBatch::from_iter(expected);
        client.import_expecting("s", &file[..], ImportOptions::spark(key_type), expected).await
    };
    let (int, text) = (KeyRef::Int(7), KeyRef::Bytes(b"7"));
    assert_eq!(kind(import(KeyType::Bytes, &[text]).await), ErrorKind::InvalidFile);
    assert_eq!(kind(import(KeyType::Int64, &[int, text]).await), ErrorKind::WrongKeyType);
    import(KeyType::Int64, &[int]).await.unwrap();
    assert_eq!(client.filter("s").contains_all([7, 8]).await.unwrap(), [true, false]);
}
