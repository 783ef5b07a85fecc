//! Errors that any call can meet.

use std::process::Command;

use tonic::client::Grpc;
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use crate::contract::searches::in_names;
use crate::contract::support::*;

/// The outcome of every call that needs `filter` to exist. "other" does, and `file` is its export.
async fn every_call(filter: &Remote, file: &[u8]) -> Vec<Result<(), Status>> {
    let mut stub = filter.stub();
    let name = filter.name();
    let adds = stub.add_stream(stream::iter([add_message(&name, words(0..1))])).await;
    let queries = stub.contains_stream(stream::iter([query_message(&name, words(0..1))])).await;
    vec![
        adds.unwrap().into_inner().message().await.map(drop),
        queries.unwrap().into_inner().message().await.map(drop),
        stub.bulk_add(stream::iter([bulk_message(&name, words(0..1))])).await.map(drop),
        filter.add(words(0..1)).await.map(drop),
        filter.contains(words(0..1)).await.map(drop),
        filter.contains(words(0..0)).await.map(drop),
        stub.search(in_names(&["other", &name], words(0..1))).await.map(drop),
        filter.update(pb::UpdateFilterRequest::default()).await.map(drop),
        filter.clear("").await.map(drop),
        filter.rename("other", true, "").await.map(drop),
        filter.merge(from_local("other")).await.map(drop),
        filter.sibling("other").merge(from_local(&name)).await.map(drop),
        filter.export(Native).await.map(drop),
        filter.import(merging(), file).await.map(drop),
        filter.get().await.map(drop),
        filter.delete("").await,
    ]
}

#[tokio::test]
async fn an_unknown_filter_is_not_found_and_never_created() {
    let server = Server::start();
    let other = filled(&server, "other", exact(10), 0..5).await;
    let before = other.info().await;
    let file = other.export(Native).await.unwrap();
    for outcome in every_call(&other.sibling("Other"), &file).await {
        refused(outcome, Reason::FilterNotFound, &["\"Other\""]);
    }
    assert_eq!(other.info().await, before);
}

#[tokio::test]
async fn a_policy_refuses_with_reasons_of_its_own() {
    let server = Server::start();
    let filter = Remote::new(&server, "f", exact(10)).await;
    let max_bytes = Some(filter.info().await.size_bytes);
    let edit = pb::UpdateFilterRequest { max_bytes, protect: Some(true), ..Default::default() };
    let before = filter.update(edit).await.unwrap();
    refused(filter.add(words(0..10_000)).await, Reason::OverCap, &["\"f\"", "--max-bytes"]);
    refused(filter.delete("").await, Reason::Protected, &["\"f\"", "--unprotect"]);
    assert_eq!(filter.info().await.layers, before.layers);
}

#[tokio::test]
async fn a_bad_name_is_shown_escaped_and_short() {
    let server = Server::start();
    let other = Remote::new(&server, "other", exact(10)).await;
    let file = other.export(Native).await.unwrap();
    for (name, shown) in [
        ("", "\"\""),
        ("two words", "\"two words\""),
        ("größe", "größe"),
        ("a\nb\x1b\x7f", r"a\nb\u{1b}\u{7f}"),
        (&"x".repeat(201), "xxx"),
        (&"\u{1}".repeat(100_000), "100000 bytes"),
        (&"😀".repeat(25_000), "100000 bytes"),
    ] {
        let filter = other.sibling(name);
        let phrases = [shown, "1 to 200 printable ASCII"];
        for outcome in every_call(&filter, &file).await {
            refused(outcome, Reason::InvalidName, &phrases);
        }
        refused(filter.create(exact(10)).await, Reason::InvalidName, &phrases);
        refused(filter.import(creating(), &file).await, Reason::InvalidName, &phrases);
        refused(other.rename(name, false, "").await, Reason::InvalidName, &["new_name is"]);
        refused(other.merge(from_local(name)).await, Reason::InvalidName, &["source is"]);
    }
}

#[tokio::test]
async fn the_largest_message_is_taken_and_one_more_byte_is_explained() {
    use prost::Message;
    const LIMIT: usize = 4 << 20;
    let server = Server::start();
    let filter = Remote::new(&server, "f", exact(10)).await;
    let batch = |last| keys([1 << 20, 1 << 20, 1 << 20, last].map(|length| vec![7; length]));
    let last = (1 << 20) - (add_message("f", batch(1 << 20)).encoded_len() - LIMIT);
    let mut stub = filter.stub();
    let too_large = batch(last + 1);

    let adds = stub.add_stream(stream::iter([add_message("f", too_large.clone())])).await;
    for outcome in [
        adds.unwrap().into_inner().message().await.map(drop),
        stub.bulk_add(stream::iter([bulk_message("f", too_large.clone())])).await.map(drop),
        filter.add(too_large.clone()).await.map(drop),
        filter.contains(too_large).await.map(drop),
    ] {
        refused(outcome, Reason::MessageTooLarge, &["4194305", "4194304"]);
    }
    let upload = stream::iter([piece(&vec![0; LIMIT])]);
    refused(stub.import_filter(upload).await, Reason::MessageTooLarge, &["4194304"]);
    assert_eq!(filter.add(batch(last)).await.unwrap().new_count, 2);
}

#[tokio::test]
async fn a_call_outside_the_contract_has_a_reason_too() {
    let server = Server::start();
    let mut grpc = Grpc::new(channel(&server).await);
    for (path, code) in [
        ("/bloomsmith.v1.FilterService/Remove", Code::Unimplemented),
        ("/bloomsmith.v1.FilterService/GetFilter", Code::Internal),
    ] {
        grpc.ready().await.unwrap();
        // Bytes in field 1, where the name belongs, that are not UTF-8.
        let request = Request::new(vec![0xff_u8]);
        let codec = ProstCodec::<_, ()>::default();
        let outcome = grpc.unary(request, path.parse().unwrap(), codec).await;
        assert_eq!(refused(outcome, Reason::Transport, &[]).code(), code);
    }
}

#[tokio::test]
async fn an_upload_that_cannot_be_stored_is_reported_and_logged() {
    let source = Server::start();
    let server = Server::start();
    let file = Remote::new(&source, "f", exact(10)).await.export(Native).await.unwrap();
    std::fs::remove_dir_all(server.data_dir()).unwrap();
    let outcome = Remote::at(&server, "f").await.import(creating(), &file).await;
    let status = refused(outcome, Reason::StorageFailed, &["disk"]);
    until_true("the error to be logged", async || server.log().contains(status.message())).await;
}

#[tokio::test]
async fn a_server_that_stops_tells_its_open_streams() {
    let server = Server::start();
    let filter = Remote::new(&server, "f", exact(10)).await;
    let messages = stream::iter([add_message("f", words(0..1))]).chain(stream::pending());
    let mut replies = filter.stub().add_stream(messages).await.unwrap().into_inner();
    replies.message().await.unwrap().unwrap();

    let terminate = format!("kill -TERM {}", server.pid());
    assert!(Command::new("sh").args(["-c", &terminate]).status().unwrap().success());
    refused(in_time(replies.message()).await, Reason::ShuttingDown, &["shutting down"]);
}
