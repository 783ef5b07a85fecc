//! ExportFilter and ImportFilter.

use std::io::Cursor;
use std::time::Duration;

use bloomsmith_filter::{Filter, Format, Spec};
use bloomsmith_tests::{Flow, Proxy, Stub};
use pb::{Funnel, ImportFilterRequest};

use crate::contract::support::*;

/// Over the 4 MiB of one message.
fn large() -> pb::FilterSpec {
    exact(800_000)
}

#[tokio::test]
async fn every_kind_of_filter_survives_the_trip() {
    let here = Server::start();
    let there = Server::start();
    let day = Duration::from_secs(86_400);
    let kinds = [
        ("large", large(), 1000),
        ("empty", exact(10), 0),
        ("grown", pb::FilterSpec { seed: 5, ..exact(10) }, 1000),
        ("overfull", degrading(sized(10, 0.01)), 1000),
        ("raw", raw(12_345, 9), 1000),
        ("guava", guava(exact(1001), Funnel::Utf16), 1000),
        ("windowed", windowed(exact(100), day), 1000),
        ("unwritten", windowed(exact(100), day), 0),
    ];
    for (name, spec, count) in kinds {
        let original = filled(&here, name, spec, 0..count).await;
        let before = original.info().await;
        let file = original.export(Native).await.unwrap();
        assert_eq!(file.len() > 4 << 20, name == "large");

        let copy = Remote::at(&there, name).await;
        let pb::FilterInfo { uid, create_time, write_time, .. } =
            copy.import(creating(), &file).await.unwrap();
        assert_ne!(uid, before.uid);
        assert_eq!(copy.info().await, pb::FilterInfo { uid, create_time, write_time, ..before });
        assert!(copy.export(pb::FileFormat::Unspecified).await.unwrap() == file, "{name}");
        copy.add(words(count..count + 10)).await.unwrap();
        assert_eq!(copy.hits(words(0..count + 10)).await, count + 10, "{name}");
    }
}

#[tokio::test]
async fn a_file_may_be_cut_anywhere_and_only_its_first_message_has_options() {
    let server = Server::start();
    let original = filled(&server, "original", large(), 0..1000).await;
    let file = original.export(Native).await.unwrap();

    let mut rest = &file[3..];
    let mut messages = vec![ImportFilterRequest { name: "copy".into(), ..piece(&file[..3]) }];
    for length in [1; 200].into_iter().chain([0, 7, 0, 3_000_001, 65_537, usize::MAX, 0]) {
        let data = piece(rest.split_off(..length.min(rest.len())).unwrap()).data;
        let ignored = ImportFilterRequest { merge: true, format: 99, ..guava_file(Funnel::Int) };
        messages.push(ImportFilterRequest { name: "ignored".into(), data, ..ignored });
    }
    original.stub().import_filter(stream::iter(messages)).await.unwrap();
    assert_eq!(original.sibling("copy").info().await.digest, original.info().await.digest);
}

#[tokio::test]
async fn a_damaged_file_changes_nothing() {
    let server = Server::start();
    let file =
        filled(&server, "source", exact(100_000), 0..1000).await.export(Native).await.unwrap();
    let target = filled(&server, "target", exact(100_000), 1000..2000).await;
    let before = target.info().await;
    let fresh = target.sibling("fresh");
    let end = file.len();
    let flipped = |at: usize| [&file[..at], &[file[at] ^ 2], &file[at + 1..]].concat();

    let whole = end.to_string();
    let short = (end - 1).to_string();
    let cases: Vec<(Vec<u8>, Vec<&str>)> = vec![
        (flipped(0), vec!["not a bloomsmith filter"]),
        (flipped(8), vec!["version 3", "up to version 2"]),
        (flipped(20), vec!["checksum"]),
        (flipped(end / 2), vec!["checksum"]),
        (flipped(end - 1), vec!["checksum"]),
        (file[..end - 1].to_vec(), vec!["cut short", &whole, &short]),
        (file[..30].to_vec(), vec!["cut short"]),
        (Vec::new(), vec!["cut short"]),
        ([&file[..], &[0]].concat(), vec!["too long", &whole]),
    ];
    for (damaged, phrases) in cases {
        refused(fresh.import(creating(), &damaged).await, Reason::InvalidFile, &phrases);
        refused(target.import(merging(), &damaged).await, Reason::InvalidFile, &phrases);
    }
    refused(fresh.get().await, Reason::FilterNotFound, &[]);
    assert_eq!(target.info().await, before);
}

#[tokio::test]
async fn an_upload_that_stops_halfway_changes_nothing() {
    let server = Server::start();
    let file = filled(&server, "source", large(), 0..1000).await.export(Native).await.unwrap();
    let target = filled(&server, "target", large(), 1000..2000).await;
    let before = target.info().await;
    let fresh = target.sibling("fresh");
    let half = file.len() / 2;

    for (name, merge) in [("fresh", false), ("target", true)] {
        for disconnect in [false, true] {
            let proxy = Proxy::start(server.addr());
            let mut stub = Stub::connect(format!("http://{}", proxy.addr())).await.unwrap();
            let first = ImportFilterRequest { name: name.into(), merge, ..piece(&file[..half]) };
            let messages = stream::iter([first]).chain(stream::pending());
            let upload = tokio::spawn(async move { stub.import_filter(messages).await });
            until_true("half of the file to be sent", async || {
                proxy.forwarded(Flow::Requests) > half
            })
            .await;
            if disconnect {
                proxy.cut()
            } else {
                upload.abort()
            }
            assert!(!matches!(upload.await, Ok(Ok(_))));

            refused(fresh.get().await, Reason::FilterNotFound, &[]);
            assert_eq!(target.info().await, before);
        }
    }
    fresh.import(creating(), &file).await.unwrap();
    assert_eq!(target.info().await, before);
}

#[tokio::test]
async fn an_import_needs_a_free_name_unless_it_merges_under_the_rules_of_merge() {
    let server = Server::start();
    let spec = sized(1000, 0.01);
    let target = filled(&server, "target", spec, 0..500).await;
    let half = filled(&server, "half", spec, 500..1000).await.export(Native).await.unwrap();
    let full = filled(&server, "full", spec, 1000..2000).await.export(Native).await.unwrap();
    let uid = target.info().await.uid;

    refused(target.import(creating(), &half).await, Reason::FilterExists, &["\"target\""]);
    let reply = target.import(merging(), &half).await.unwrap();
    assert!(reply.uid == uid && reply.estimated_count.abs_diff(1000) < 50, "{reply:?}");
    let merged = target.info().await;
    assert_eq!(merged.digest, filled(&server, "whole", spec, 0..1000).await.info().await.digest);

    refused(target.import(merging(), &full).await, Reason::MergeTooFull, &["force"]);
    assert_eq!(target.info().await, merged);
    let forced = ImportFilterRequest { force: true, ..merging() };
    assert!(target.import(forced, &full).await.unwrap().over_capacity);
    assert_eq!(target.hits(words(0..2000)).await, 2000);
}

#[tokio::test]
async fn an_export_outlives_its_filter() {
    let server = Server::start();
    let filter = filled(&server, "f", large(), 0..1000).await;
    let request =
        pb::ExportFilterRequest { name: "f".into(), format: Native.into(), ..Default::default() };
    let unread = server.stub().await.export_filter(request).await.unwrap().into_inner();
    filter.add(words(1000..2000)).await.unwrap();
    filter.delete("").await.unwrap();

    let file = unread.map_ok(|reply| reply.data.to_vec()).try_concat().await.unwrap();
    filter.import(creating(), &file).await.unwrap();
    assert_eq!(filter.hits(words(0..1000)).await, 1000);
}

#[tokio::test]
async fn an_export_that_names_a_uid_gives_no_other_filter() {
    let server = Server::start();
    let live = filled(&server, "live", exact(10), 0..10).await;
    let next = filled(&server, "next", exact(10), 10..20).await;
    let export = async |uid: &str| {
        let request = pb::ExportFilterRequest {
            name: "live".into(),
            expected_uid: uid.into(),
            ..Default::default()
        };
        server.stub().await.export_filter(request).await.map(drop)
    };
    let uid = live.info().await.uid;
    export(&uid).await.unwrap();
    next.rename("live", true, "").await.unwrap();
    refused(export(&uid).await, Reason::UidMismatch, &[&uid]);
    refused(export("nonsense").await, Reason::InvalidRequest, &["expected_uid"]);
}

#[tokio::test]
async fn a_file_built_offline_is_swapped_in_and_read_back() {
    let server = Server::start();
    let live = filled(&server, "live", exact(10), 0..10).await;
    let offline = Filter::new(Spec::capacity(100, 1e-12)).unwrap();
    let mut file = Vec::new();
    offline.add_all(["ada", "grace"]).unwrap();
    offline.export(Format::Native).unwrap().write_to(&mut file).unwrap();

    let staging = live.sibling("staging");
    staging.import(creating(), &file).await.unwrap();
    staging.rename("live", true, "").await.unwrap();
    assert_eq!(live.info().await.digest[..], offline.digest());
    assert_eq!(live.contains(keys(["ada", "grace", "word-0"])).await.unwrap(), [true, true, false]);

    live.add(keys(["edsger"])).await.unwrap();
    let download = Filter::read_from(Cursor::new(live.export(Native).await.unwrap())).unwrap();
    assert_eq!(download.contains_all(["ada", "edsger", "alan"]).unwrap(), [true, true, false]);
}

#[tokio::test]
async fn a_mistake_about_the_format_is_explained() {
    let server = Server::start();
    let ours = Remote::new(&server, "native", exact(10)).await;
    let theirs = Remote::new(&server, "guava", guava(exact(10), Funnel::Utf8)).await;
    let native = ours.export(Native).await.unwrap();
    let java = theirs.export(Guava).await.unwrap();
    refused(ours.export(Guava).await, Reason::Incompatible, &["Guava"]);
    let unknown = pb::ExportFilterRequest { name: ours.name(), format: 99, ..Default::default() };
    refused(ours.stub().export_filter(unknown).await, Reason::InvalidRequest, &["format is 99"]);

    let fresh = ours.sibling("fresh");
    let utf8 = || guava_file(Funnel::Utf8);
    let cases: [(_, &[u8], _, _); 9] = [
        (guava_file(Funnel::Unspecified), &java, Reason::InvalidRequest, "funnel"),
        (ImportFilterRequest { format: 0, ..utf8() }, &native, Reason::InvalidRequest, "funnel"),
        (
            ImportFilterRequest { format: 99, ..utf8() },
            &java,
            Reason::InvalidRequest,
            "format is 99",
        ),
        (
            ImportFilterRequest { funnel: 99, ..utf8() },
            &java,
            Reason::InvalidRequest,
            "funnel is 99",
        ),
        (creating(), &java, Reason::InvalidFile, "Guava"),
        (utf8(), &native, Reason::InvalidFile, "native"),
        (utf8(), &java[..java.len() - 1], Reason::InvalidFile, "cut short"),
        // These headers claim 16 GiB, and a negative size.
        (utf8(), &[1, 1, 0x7f, 0xff, 0xff, 0xff], Reason::InvalidFile, "cut short"),
        (utf8(), &[1, 1, 0xff, 0xff, 0xff, 0xff], Reason::InvalidFile, "not positive"),
    ];
    for (first, file, reason, phrase) in cases {
        refused(fresh.import(first, file).await, reason, &[phrase]);
    }
    refused(fresh.stub().import_filter(stream::empty()).await, Reason::InvalidName, &["name"]);
    refused(fresh.get().await, Reason::FilterNotFound, &[]);
}
