//! Merges, exports and imports.

use bloomsmith_client::{
    ErrorKind, FileFormat, Filter, ImportOptions, KeyBatch, KeyType, MergeFrom, Policy, Search,
    Spec, Update,
};
use bloomsmith_filter::ShardedHeader;
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::{holds, until};
use tokio::io::AsyncWriteExt;

use crate::cluster::support::{assert_has, exact, fill, hits};
use crate::contract::foreign_files::REDIS_500_WORDS;
use crate::security::support::assert_fails;
use crate::shards::support::*;
use crate::tenants::support::{SECOND, connect, read_to_end, unread_export};

async fn exported(filter: &Filter) -> Vec<u8> {
    let mut file = Vec::new();
    filter.export_to(&mut file, FileFormat::Native).await.unwrap();
    file
}

#[tokio::test(flavor = "multi_thread")]
async fn a_merge_is_the_union_of_each_part_with_its_counterpart() {
    let cluster = shards(3).await;
    let client = cluster.client(2).await;
    let target = fill(&cluster, 2, "target", 0..1000).await;
    let source = fill(&cluster, 0, "source", 1000..2000).await;
    let both = fill(&cluster, 1, "both", 0..2000).await;
    let before = source.digest().await.unwrap();
    assert!(target.merge(MergeFrom::new("source").dry_run()).await.unwrap().added_bits > 0);
    assert_eq!(hits(&target, 1000..2000).await, 0);
    let report = target.merge(MergeFrom::new("source")).await.unwrap();
    assert!(report.estimated_count.abs_diff(2000) < 50, "{report:?}");
    assert_eq!(target.digest().await.unwrap(), both.digest().await.unwrap());
    assert_eq!(source.digest().await.unwrap(), before);

    let smaller = Spec::capacity(1000).fp_rate(1e-13).key_type(KeyType::Int64);
    client.create("smaller", smaller).await.unwrap().add_all(2000..2500).await.unwrap();
    assert_fails(target.merge(MergeFrom::new("smaller")).await, ErrorKind::Incompatible, "stack");
    target.merge(MergeFrom::new("smaller").stack()).await.unwrap();
    assert_all_have(&cluster, 0..3, "target", 0..2500).await;

    client.create("seeded", exact().seed(1)).await.unwrap();
    let refused = target.merge(MergeFrom::new("seeded").stack()).await;
    assert_fails(refused, ErrorKind::Incompatible, "same seed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_comes_back_in_as_many_parts_as_it_left() {
    let (two, three) = tokio::join!(shards(2), shards(3));
    let original = fill(&two, 1, "f", 0..30_000).await;
    let file = exported(&original).await;
    let client = three.client(2).await;
    client.import("f", &file[..], ImportOptions::native()).await.unwrap();
    let [theirs, ours] =
        [original.info_with_digest().await, client.filter("f").info_with_digest().await]
            .map(|info| info.map(|it| (it.spec, it.digest)).unwrap());
    assert_eq!(ours, theirs);
    assert_eq!(part_count(&three, "f").await, 2);
    assert_all_have(&three, 0..3, "f", 0..30_000).await;

    original.add_all(30_000..31_000).await.unwrap();
    let later = exported(&original).await;
    client.import("f", &later[..], ImportOptions::native().merge()).await.unwrap();
    assert_has(&client.filter("f"), 0..31_000).await;

    let wider = exported(&fill(&three, 0, "wider", 0..10).await).await;
    let refused = two.client(0).await.import("g", &wider[..], ImportOptions::native()).await;
    assert_fails(refused, ErrorKind::Incompatible, "3 parts");
    let refused = client.import("wider", &file[..], ImportOptions::native().merge()).await;
    assert_fails(refused, ErrorKind::Incompatible, "without their keys");
    let single = Server::start();
    let refused = connect(&single).await.import("f", &file[..], ImportOptions::native()).await;
    assert_fails(refused, ErrorKind::InvalidFile, "shard");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_damaged_in_any_part_leaves_no_filter() {
    let cluster = shards(2).await;
    let client = cluster.client(1).await;
    let original = fill(&cluster, 0, "f", 0..1000).await;
    let file = exported(&original).await;
    original.delete().await.unwrap();
    let flipped = |at: usize| {
        let mut file = file.clone();
        file[at] ^= 1;
        file
    };
    let cut = file[..file.len() - 1].to_vec();
    for bad in
        [flipped(17), flipped(1000), flipped(file.len() - 100), cut, [&file[..], b"x"].concat()]
    {
        let refused = client.import("f", &bad[..], ImportOptions::native()).await;
        assert_fails(refused, ErrorKind::InvalidFile, "");
        assert!(client.list("").await.unwrap().is_empty());
    }
    let (header, parts) = file.split_at(ShardedHeader::from_bytes(&file).unwrap().header_bytes());
    let (first, second) = parts.split_at(parts.len() / 2);
    let other = exported(&fill(&cluster, 0, "other", 0..0).await).await;
    client.filter("other").delete().await.unwrap();
    for mixed in [[header, second, first], [header, first, &other[other.len() - second.len()..]]] {
        let refused = client.import("f", &mixed.concat()[..], ImportOptions::native()).await;
        assert_fails(refused, ErrorKind::InvalidFile, "from another place or file");
    }
    let refused = client.import("f", &file[..], ImportOptions::redis_bloom()).await;
    assert_fails(refused, ErrorKind::InvalidRequest, "native");
    let known = KeyBatch::from_iter([1]);
    let refused = client.import_expecting("f", &file[..], ImportOptions::native(), known).await;
    assert_fails(refused, ErrorKind::InvalidRequest, "expect");
    until_empty(&cluster, 0).await;
    until_empty(&cluster, 1).await;

    client.import("f", &file[..], ImportOptions::native()).await.unwrap();
    assert_has(&original, 0..1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_foreign_file_stays_whole_and_is_searched_beside_sharded_filters() {
    let cluster = shards(2).await;
    let client = cluster.client(1).await;
    let words = |numbers: std::ops::Range<u32>| numbers.map(|number| format!("word-{number}"));
    client.import("seen:old", REDIS_500_WORDS, ImportOptions::redis_bloom()).await.unwrap();
    assert_eq!(part_count(&cluster, "seen:old").await, 1);
    client.filter("seen:old").add_all(words(500..600)).await.unwrap();
    let new = client.create("seen:new", Spec::capacity(1000)).await.unwrap();
    new.add_all(words(600..700)).await.unwrap();

    let options = ImportOptions::redis_bloom().merge().stack();
    let refused = client.import("seen:new", REDIS_500_WORDS, options).await;
    assert_fails(refused, ErrorKind::Incompatible, "ask both with search");
    let found = client.search(&Search::prefix("seen:"), words(0..700)).await.unwrap();
    assert_eq!(found.maybe, [true; 700]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_peer_of_equal_sharding_is_pulled_part_by_part() {
    let peer = shards(2).await;
    fill(&peer, 0, "f", 0..1000).await;
    let single = Server::start();
    connect(&single).await.create("f", exact()).await.unwrap();
    let cluster = shards(2).await;
    let target = fill(&cluster, 1, "f", 1000..2000).await;
    target.merge(MergeFrom::new("f").peer(peer[1].addr())).await.unwrap();
    assert_all_have(&cluster, 0..2, "f", 0..2000).await;

    let refused = target.merge(MergeFrom::new("f").peer(single.addr())).await;
    assert_fails(refused, ErrorKind::Incompatible, "part count");
    let whole = connect(&single).await.filter("f");
    let refused = whole.merge(MergeFrom::new("f").peer(peer[0].addr())).await;
    assert_fails(refused, ErrorKind::Incompatible, "part count");
}

/// Its parts are each larger than what a server reads at once.
async fn large_file(cluster: &Cluster) -> (Spec, Vec<u8>) {
    let spec = Spec::capacity(600_000).fp_rate(1e-12).key_type(KeyType::Int64);
    let source = cluster.client(0).await.create("source", spec).await.unwrap();
    source.add_all(0..1000).await.unwrap();
    let file = exported(&source).await;
    source.delete().await.unwrap();
    (spec, file)
}

/// Imports `file` as `f`, and does `meanwhile` before the end of its second part.
async fn import_around(
    cluster: &Cluster,
    file: &[u8],
    options: ImportOptions,
    meanwhile: impl Future<Output = ()>,
) -> bloomsmith_client::Result<()> {
    let client = cluster.client(1).await;
    let (mut writer, reader) = tokio::io::duplex(file.len());
    let writing = async move {
        let (start, end) = file.split_at(file.len() - 100);
        writer.write_all(start).await.unwrap();
        meanwhile.await;
        writer.write_all(end).await.unwrap();
    };
    tokio::join!(client.import("f", reader, options), writing).0.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_is_not_merged_into_two_filters_that_swap_names_meanwhile() {
    let cluster = shards(2).await;
    let (spec, file) = large_file(&cluster).await;
    let client = cluster.client(0).await;
    let target = client.create("f", spec).await.unwrap();
    let next = client.create("next", spec).await.unwrap();
    let swap = async {
        until("the first part", async || holds(hits(&target, 0..1000).await > 0, &())).await;
        next.rename_replacing("f").await.unwrap();
    };
    let outcome = import_around(&cluster, &file, ImportOptions::native().merge(), swap).await;
    assert_fails(outcome, ErrorKind::Unavailable, "replaced during the merge");
    assert_eq!(hits(&target, 0..1000).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_import_outlasts_other_calls_and_its_ttl_starts_at_its_end() {
    let cluster = shards(2).await;
    let (_, file) = large_file(&cluster).await;
    let filter = asking_once(&cluster, 0).await.filter("f");
    let mut resumed = None;
    let meddle = async {
        until("an update to meet the import", async || {
            let error = filter.update(Update::default().protect(true)).await.unwrap_err();
            holds(error.message().contains("has not reached every shard"), &error)
        })
        .await;
        resumed = Some(std::time::SystemTime::now());
    };
    let ttl = SECOND * 3600;
    let options = ImportOptions::native().policy(Policy::default().ttl(ttl));
    import_around(&cluster, &file, options, meddle).await.unwrap();
    let imported = through(&cluster, 0, "f").await;
    assert_has(&imported, 0..1000).await;
    let earliest = resumed.unwrap() + ttl - SECOND / 2;
    assert!(imported.info().await.unwrap().expires_at.unwrap() >= earliest);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_idle_time_counts_from_the_end_of_a_slow_merge() {
    let cluster = shards(2).await;
    let (spec, file) = large_file(&cluster).await;
    let target = through(&cluster, 0, "f").await;
    // The wait is longer than a lease.
    let (idle_time, wait) = (SECOND * 30, SECOND * 4);
    target.create_with_policy(spec, Policy::default().idle_ttl(idle_time)).await.unwrap();
    let mut resumed = None;
    let dawdle = async {
        until("the first part", async || holds(hits(&target, 0..1000).await > 0, &())).await;
        tokio::time::sleep(wait).await;
        resumed = Some(std::time::SystemTime::now());
    };
    import_around(&cluster, &file, ImportOptions::native().merge(), dawdle).await.unwrap();
    let earliest = resumed.unwrap() + idle_time - SECOND / 2;
    assert!(target.info().await.unwrap().expires_at.unwrap() >= earliest);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_part_of_an_export_leaves_its_shard_only_when_its_turn_has_come() {
    let cluster = Cluster::plan(4).with_network().start_sharded(4, &[]).await;
    let filter = cluster.client(0).await.create("f", Spec::capacity(8_000_000)).await.unwrap();
    filter.add_all((0..100).map(|key| key.to_string())).await.unwrap();
    // A part fits the window between shards, but not the buffers on the way to the client.
    let part_bytes = filter.info().await.unwrap().size_bytes / 4;
    let before = cluster.network().bytes();
    let sent = || cluster.network().bytes() - before;

    let export = unread_export(&cluster[0], &filter).await;
    until("the first part", async || holds(sent() >= part_bytes, &sent())).await;
    tokio::time::sleep(SECOND / 2).await;
    assert!(sent() < 2 * part_bytes, "{} bytes, for parts of {part_bytes}", sent());
    read_to_end(export).await.unwrap();
    assert!(sent() >= 4 * part_bytes);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_whole_file_that_the_called_server_has_no_room_for_names_its_shard() {
    let cluster = two_shards_with_second_budget("1MiB").await;
    let alone = Server::start();
    let source = connect(&alone).await.create("f", Spec::capacity(2_000_000)).await.unwrap();
    source.add("a").await.unwrap();
    let file = exported(&source).await;
    let import = async |server| {
        cluster.client(server).await.import("f", &file[..], ImportOptions::native()).await
    };
    assert_fails(import(1).await, ErrorKind::MemoryExhausted, "on shard 1");
    import(0).await.unwrap();
}
