//! Search.

use std::time::Duration;

use bloomsmith_proto::bitmap;
use pb::{FilterSpec, Funnel, SearchRequest, SearchResponse};
use tonic::Status;

use crate::contract::foreign_files::REDIS_500_WORDS;
use crate::contract::merges::{HOUR, stacking};
use crate::contract::support::*;

pub fn in_names(names: &[&str], batch: pb::Batch) -> SearchRequest {
    let names = names.iter().map(|&name| name.into()).collect();
    SearchRequest { names, batch: Some(batch), ..Default::default() }
}

pub fn in_prefix(prefix: &str, batch: pb::Batch) -> SearchRequest {
    SearchRequest { prefix: Some(prefix.into()), ..in_names(&[], batch) }
}

pub fn allowing_missing(request: SearchRequest) -> SearchRequest {
    SearchRequest { allow_missing: true, ..request }
}

async fn search(server: &Server, request: SearchRequest) -> Result<SearchResponse, Status> {
    Ok(server.stub().await.search(request).await?.into_inner())
}

/// Each filter that matches, with the positions of its keys.
fn matches(reply: &SearchResponse) -> Vec<(&str, Vec<usize>)> {
    let positions = |found: &pb::SearchMatch| bitmap::positions(&found.maybe_bitmap).collect();
    reply.matches.iter().map(|found| (found.name.as_str(), positions(found))).collect()
}

async fn set_template(server: &Server, prefix: &str, spec: FilterSpec) {
    let template = pb::Template { prefix: prefix.into(), spec: Some(spec), ..Default::default() };
    let request = pb::SetTemplateRequest { template: Some(template) };
    server.stub().await.set_template(request).await.unwrap();
}

#[tokio::test]
async fn names_or_a_prefix_say_which_filters_may_have_each_key() {
    let server = Server::start();
    for (name, numbers) in [("d:b", 2..4), ("d:a", 0..3), ("d:empty", 0..0), ("d", 8..9)] {
        filled(&server, name, exact(100), numbers).await;
    }
    let reply = search(&server, in_prefix("d:", words(0..9))).await.unwrap();
    assert_eq!(reply.maybe, [true, true, true, true, false, false, false, false, false]);
    let found = |name: &str, bitmap: [u8; 2]| pb::SearchMatch {
        name: name.into(),
        maybe_bitmap: bitmap.to_vec().into(),
    };
    assert_eq!(reply.matches, [found("d:a", [0b0111, 0]), found("d:b", [0b1100, 0])]);
    assert_eq!((reply.filter_count, reply.missing.len()), (3, 0));

    let repeated = in_names(&["d:empty", "d:b", "d:a", "d:b"], words(0..9));
    assert_eq!(search(&server, repeated.clone()).await.unwrap(), reply);
    let local = SearchRequest { consistency: pb::Consistency::Local.into(), ..repeated.clone() };
    assert_eq!(search(&server, local).await.unwrap(), reply);
    let any = search(&server, SearchRequest { any_only: true, ..repeated }).await.unwrap();
    assert_eq!(any, SearchResponse { matches: Vec::new(), ..reply });

    let all = search(&server, in_prefix("", keys(["word-8", "word-0", "word-8"]))).await.unwrap();
    assert_eq!(matches(&all), [("d", vec![0, 2]), ("d:a", vec![1])]);
    assert_eq!(all.filter_count, 4);
}

#[tokio::test]
async fn every_kind_of_filter_answers_as_it_does_alone_and_the_rates_combine() {
    let server = Server::start();
    // The rate of a search is that of layers with as many set bits, from which a tiny one strays.
    let spec = sized(10_000, 0.01);
    let mut filters = Vec::new();
    for (name, spec) in [
        ("grown", sized(3000, 0.01)),
        ("guava", guava(spec, Funnel::Utf16)),
        ("hourly", windowed(spec, HOUR)),
        ("raw", raw(100_000, 3)),
        ("seeded", FilterSpec { seed: 1, ..spec }),
        ("stacked", spec),
    ] {
        let first = (filters.len() + 1) * 10_000;
        filters.push(filled(&server, name, spec, first..first + 10_000).await);
    }
    filled(&server, "base", FilterSpec { seed: 2, ..spec }, 70_000..80_000).await;
    filters[5].merge(stacking(&from_local("base"))).await.unwrap();
    filters[5].sibling("base").delete("").await.unwrap();
    let redis = pb::ImportFilterRequest { format: pb::FileFormat::RedisBloom.into(), ..creating() };
    filters.push(filters[0].sibling("taken-over"));
    filters[6].import(redis, REDIS_500_WORDS).await.unwrap();

    let batch = || words(0..130_000);
    let reply = search(&server, in_prefix("", batch())).await.unwrap();
    assert_eq!(reply.matches.len(), filters.len());
    let mut any = vec![false; reply.maybe.len()];
    let mut none_has = 1.0;
    for (filter, found) in filters.iter().zip(&reply.matches) {
        let alone = filter.contains(batch()).await.unwrap();
        assert_eq!(found.name, filter.name());
        assert!(found.maybe_bitmap == bitmap::pack(&alone), "{}", found.name);
        any.iter_mut().zip(alone).for_each(|(any, maybe)| *any |= maybe);
        none_has *= 1.0 - filter.info().await.estimated_fp_rate;
    }
    assert!(reply.maybe == any);
    let measured = any[80_000..].iter().filter(|&&maybe| maybe).count() as f64 / 50_000.0;
    for rate in [measured, 1.0 - none_has] {
        let reported = reply.estimated_fp_rate;
        assert!((rate / reported - 1.0).abs() < 0.1, "{rate}, and reported {reported}");
    }
}

#[tokio::test]
async fn the_keys_of_a_window_expire_from_a_search() {
    let server = Server::start();
    filled(&server, "brief", windowed(exact(100), Duration::from_secs(1)), 0..1).await;
    filled(&server, "lasting", exact(100), 1..2).await;
    tokio::time::sleep(Duration::from_millis(1300)).await;
    let reply = search(&server, in_prefix("", words(0..2))).await.unwrap();
    assert_eq!((matches(&reply), reply.filter_count), (vec![("lasting", vec![1])], 2));
}

#[tokio::test]
async fn what_is_missing_is_an_error_unless_it_is_allowed_or_a_template_covers_it() {
    let server = Server::start();
    let filter = filled(&server, "f", exact(100), 0..1).await;
    let names = || in_names(&["t:2", "f", "t:1", "t:2"], words(0..2));
    let prefix = |prefix| in_prefix(prefix, words(0..2));
    refused(search(&server, names()).await, Reason::FilterNotFound, &["\"t:1\""]);
    refused(search(&server, prefix("t:")).await, Reason::FilterNotFound, &["starts with \"t:\""]);

    let some = search(&server, allowing_missing(names())).await.unwrap();
    assert_eq!((matches(&some), some.filter_count), (vec![("f", vec![0])], 1));
    assert_eq!(some.missing, ["t:1", "t:2"]);
    let nothing = SearchResponse { maybe: vec![false; 2], ..Default::default() };
    assert_eq!(search(&server, allowing_missing(prefix("t:"))).await.unwrap(), nothing);

    set_template(&server, "t:", exact(100)).await;
    assert_eq!(search(&server, names()).await.unwrap(), some);
    for covered in ["t", "t:", "t:1"] {
        assert_eq!(search(&server, prefix(covered)).await.unwrap(), nothing);
    }
    let any = SearchRequest { any_only: true, ..prefix("t:") };
    assert_eq!(search(&server, any).await.unwrap(), nothing);
    refused(search(&server, prefix("u")).await, Reason::FilterNotFound, &[]);
    let other_type = search(&server, in_names(&["t:1"], ints([1]))).await;
    refused(other_type, Reason::WrongKeyType, &["\"t:1\""]);
    refused(filter.sibling("t:1").get().await, Reason::FilterNotFound, &[]);
}

#[tokio::test]
async fn an_empty_batch_still_finds_out_which_filters_exist() {
    let server = Server::start();
    filled(&server, "bytes", sized(100, 0.01), 0..100).await;
    Remote::new(&server, "ints", of_ints(exact(100))).await;
    for batch in [None, Some(words(0..0))] {
        let request = SearchRequest { batch, ..in_names(&["bytes", "ints", "none"], words(0..0)) };
        refused(search(&server, request.clone()).await, Reason::FilterNotFound, &["\"none\""]);
        let reply = search(&server, allowing_missing(request)).await.unwrap();
        assert!(reply.maybe.is_empty() && reply.matches.is_empty(), "{reply:?}");
        assert!(reply.filter_count == 2 && reply.estimated_fp_rate > 0.001, "{reply:?}");
        assert_eq!(reply.missing, ["none"]);
    }
}

#[tokio::test]
async fn every_filter_must_take_the_keys() {
    let server = Server::start();
    Remote::new(&server, "bytes", exact(100)).await;
    Remote::new(&server, "text", guava(exact(100), Funnel::Utf8)).await;
    Remote::new(&server, "ints", of_ints(exact(100))).await.add(ints([7])).await.unwrap();
    for (batch, name) in [(words(0..1), "\"ints\""), (ints([7]), "\"bytes\"")] {
        let outcome = search(&server, allowing_missing(in_prefix("", batch))).await;
        refused(outcome, Reason::WrongKeyType, &[name]);
    }
    let not_text = search(&server, in_names(&["bytes", "text"], keys([[0xff]]))).await;
    refused(not_text, Reason::InvalidBatch, &["UTF-8"]);
    let reply = search(&server, in_names(&["ints"], ints([6, 7]))).await.unwrap();
    assert_eq!(reply.maybe, [false, true]);
}

#[tokio::test]
async fn a_request_that_makes_no_sense_is_refused() {
    let server = Server::start();
    Remote::new(&server, "f", exact(100)).await;
    let of = |batch| in_names(&["f"], batch);
    let plain = || of(words(0..1));
    for (request, reason, phrase) in [
        (in_names(&[], words(0..1)), Reason::InvalidRequest, "names or a prefix"),
        (SearchRequest { prefix: Some("".into()), ..plain() }, Reason::InvalidRequest, "not both"),
        (SearchRequest { consistency: 99, ..plain() }, Reason::InvalidRequest, "consistency is 99"),
        (allowing_missing(in_names(&["f", "a b"], words(0..1))), Reason::InvalidName, "\"a b\""),
        (in_prefix(&"\n".repeat(100_000), words(0..1)), Reason::FilterNotFound, "100000 bytes"),
        (of(pb::Batch { ints: vec![1], ..words(0..1) }), Reason::InvalidBatch, ""),
        (of(ints(0..250_001)), Reason::InvalidBatch, "250000"),
        (of(keys([vec![0; (1 << 20) + 1]])), Reason::InvalidBatch, "1048576"),
        (of(keys(vec![vec![0; 1 << 20]; 4])), Reason::MessageTooLarge, "4194304"),
    ] {
        refused(search(&server, request).await, reason, &[phrase]);
    }
}

#[tokio::test]
async fn a_search_takes_10_000_filters_and_1000_keys_for_each_and_no_more() {
    let server = Server::start_with(&["--max-filters", "20000"]);
    set_template(&server, "", of_ints(raw(512, 4))).await;
    // The longest names and a match in each filter make the largest reply.
    let names: Vec<_> = (0..10_000).map(|number| format!("{number:0200}")).collect();
    let adds: Vec<_> = names.iter().map(|name| bulk_message(name, ints([0]))).collect();
    server.stub().await.bulk_add(stream::iter(adds)).await.unwrap();
    let mut named = SearchRequest { names, ..in_names(&[], ints(0..1000)) };
    let reply = search(&server, named.clone()).await.unwrap();
    assert_eq!((reply.filter_count, reply.matches.len()), (10_000, 10_000));
    assert_eq!(search(&server, in_prefix("", ints([0]))).await.unwrap().filter_count, 10_000);

    let pairs = search(&server, in_prefix("", ints(0..1001))).await;
    refused(pairs, Reason::InvalidBatch, &["1001 keys", "10000 filters", "10000000"]);
    Remote::new(&server, "extra", of_ints(exact(10))).await;
    let by_prefix = search(&server, in_prefix("", ints([0]))).await;
    refused(by_prefix, Reason::InvalidRequest, &["over 10000 filters", "longer prefix"]);
    named.names.push("extra".into());
    refused(search(&server, named).await, Reason::InvalidRequest, &["10001 names", "10000"]);
}

#[tokio::test]
async fn a_search_hashes_in_at_most_64_ways_and_fewer_for_a_large_batch() {
    let server = Server::start();
    let create = async |seed: u64| {
        let spec = FilterSpec { seed, ..of_ints(exact(10)) };
        Remote::new(&server, &format!("{seed:02}"), spec).await;
    };
    for seed in 0..64 {
        create(seed).await;
    }
    assert_eq!(search(&server, in_prefix("", ints([0]))).await.unwrap().filter_count, 64);
    let ten_ways = |keys| search(&server, in_prefix("0", ints(0..keys)));
    assert_eq!(ten_ways(200_000).await.unwrap().filter_count, 10);
    refused(ten_ways(200_001).await, Reason::InvalidRequest, &["10 ways", "2000000 hashes"]);
    create(64).await;
    refused(search(&server, in_prefix("", ints([0]))).await, Reason::InvalidRequest, &["65 ways"]);
}

#[tokio::test]
async fn a_search_misses_no_key_while_its_filter_is_renamed_and_stacked() {
    let server = Server::start();
    let mut filter = filled(&server, "f0", degrading(exact(100)), 0..10).await;
    for step in 1..20 {
        let name = format!("f{step}");
        filled(&server, "source", exact(10), step * 10..step * 10 + 10).await;
        let change = async {
            filter.merge(stacking(&from_local("source"))).await.unwrap();
            filter.sibling("source").delete("").await.unwrap();
            filter.rename(&name, false, "").await.unwrap();
        };
        let searching = async {
            for _ in 0..5 {
                let reply = search(&server, in_prefix("f", words(0..step * 10))).await.unwrap();
                assert!(reply.filter_count == 1 && !reply.maybe.contains(&false), "{reply:?}");
            }
        };
        tokio::join!(change, searching);
        filter = filter.sibling(&name);
    }
}
