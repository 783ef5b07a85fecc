//! nginx's limits and its own pages.

use bloomsmith_client::{Added, Client, ErrorKind, Spec};
use bloomsmith_tests::Server;
use bloomsmith_tests::nginx::Nginx;
use futures_util::future::try_join_all;

use crate::cli::run::{Cli, server_with_filter};

#[test]
#[ignore = "needs nginx"]
fn a_large_import_names_the_limit_and_works_with_the_documented_settings() {
    let server = server_with_filter("");
    server.run("add f key").ok();
    let nginx = Nginx::at_its_defaults(&server);
    let file = nginx.run("export f -").bytes();
    assert!(file.len() > 1 << 20);
    nginx.feed("import copy -", &file).exits(1, "client_max_body_size");

    Nginx::as_documented(&server).feed("import copy -", &file).ok();
    assert_eq!(server.digest("copy"), server.digest("f"));
}

#[test]
#[ignore = "needs nginx"]
fn a_batch_that_no_stream_can_carry_names_the_limit() {
    let server = server_with_filter("");
    let nginx = Nginx::at_its_defaults(&server);
    nginx.feed("dedup f", vec![b'k'; 1 << 20]).exits(1, "client_max_body_size");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nginx"]
async fn small_calls_go_on_past_the_limit_of_a_stream_with_none_in_doubt() {
    let server = Server::start();
    let nginx = Nginx::at_its_defaults(&server);
    let client = Client::builder(&nginx.addr).retries(0).connect().await.unwrap();
    let filter = client.create("f", Spec::capacity(10_000).fp_rate(1e-12)).await.unwrap();
    let keys: Vec<String> = (0..5000).map(|number| format!("{number:01000}")).collect();
    for expected in [Added::New, Added::Seen] {
        let answers = try_join_all(keys.iter().map(|key| filter.add(key))).await.unwrap();
        assert!(answers.iter().all(|added| *added == expected));
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_page_of_the_proxy_has_the_kind_that_grpc_gives_its_status() {
    for (status, kind) in [
        (200, ErrorKind::Unexpected),
        (401, ErrorKind::Unauthenticated),
        (403, ErrorKind::Forbidden),
        (404, ErrorKind::Unexpected),
        (429, ErrorKind::Unavailable),
        (502, ErrorKind::Unavailable),
        (503, ErrorKind::Unavailable),
        (504, ErrorKind::Unavailable),
    ] {
        let nginx = Nginx::with_location(&format!("location / {{ return {status} '<html>'; }}"));
        let list = async { Client::connect(&nginx.addr).await?.list("").await };
        let error = list.await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.message().contains(&format!("HTTP status {status}")), "{error}");
    }
}
