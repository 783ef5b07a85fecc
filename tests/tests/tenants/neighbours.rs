//! A tenant neither takes the memory of its neighbours, nor learns of it from a refusal.

use std::time::Duration;

use bloomsmith_client::{Client, ErrorKind, Policy, Spec, Token};
use bloomsmith_proto::ExportFilterResponse;
use bloomsmith_tests::Server;
use bloomsmith_tests::secrets::{Secrets, random_token};
use bloomsmith_tests::wait::{holds, until};
use tonic::{Code, Streaming};

use crate::cluster::support::exact;
use crate::security::support::words;
use crate::tenants::support::{
    connect, create, fill_to_the_cap, hourly, read_to_end, unread_export,
};

/// Far more than the buffers between a server and a client that does not read.
const LARGE_BYTES: u64 = 16 << 20;

async fn assert_was_ended(export: Streaming<ExportFilterResponse>) {
    let status = read_to_end(export).await.unwrap_err();
    assert!(status.code() == Code::Unavailable && status.message().contains("ended"), "{status}");
}

#[tokio::test]
async fn an_export_of_a_cleared_filter_gives_its_memory_back_and_others_go_on() {
    let server = Server::start_with(&[&format!("--max-memory={}B", LARGE_BYTES * 5 / 2)]);
    let client = connect(&server).await;
    let cleared = client.create("cleared", Spec::raw(LARGE_BYTES * 8, 3)).await.unwrap();
    let kept = client.create("kept", Spec::raw(LARGE_BYTES * 8, 3)).await.unwrap();
    let outlived = [unread_export(&server, &cleared).await, unread_export(&server, &cleared).await];
    let harmless = unread_export(&server, &kept).await;

    cleared.clear().await.unwrap();
    cleared.add("k").await.unwrap();
    for export in outlived {
        assert_was_ended(export).await;
    }
    read_to_end(harmless).await.unwrap();
}

#[tokio::test]
async fn an_export_of_expired_slots_does_not_take_what_windows_were_promised() {
    let server = Server::start_with(&["--max-memory=42MiB"]);
    let client = connect(&server).await;
    let spec = Spec::capacity(8_000_000).window(Duration::from_secs(5));
    let exported = client.create("exported", spec).await.unwrap();
    let neighbour = client.create("neighbour", spec).await.unwrap();
    let add_to_both = async || {
        exported.add("k").await.unwrap();
        neighbour.add("k").await.unwrap();
    };
    until("most slots to have a layer", async || {
        add_to_both().await;
        let info = exported.info().await?;
        holds(info.size_bytes > info.reserved_bytes * 2, &info)
    })
    .await;

    let export = unread_export(&server, &exported).await;
    until("the export to be in the way", async || {
        add_to_both().await;
        holds(server.log().contains("ended an export"), &server.log())
    })
    .await;
    assert_was_ended(export).await;
}

#[tokio::test]
async fn a_refusal_shows_a_scoped_token_no_figures_of_the_server() {
    let (secrets, token) = (Secrets::new(), random_token());
    secrets.write("scoped", format!("admin t:a: {token}\n"));
    let scoped = format!("--scoped-token-file={}", secrets.path("scoped"));
    let flags = format!("{} {scoped} --max-memory=4MiB", secrets.token_flags());
    let server = Server::start_with(&words(&flags));
    let connect_with = async |token: &str| {
        Client::builder(server.addr()).token(Token::new(token).unwrap()).connect().await.unwrap()
    };
    let admin = connect_with(&secrets.read("admin")).await;
    let tenant = connect_with(&token).await;

    let large = Spec::raw(LARGE_BYTES * 8, 3);
    let refusal = admin.create("t:a:large", large).await.err().unwrap();
    assert!(refusal.message().contains("4.0 MiB"), "{refusal}");
    let growing = tenant.create("t:a:growing", exact()).await.unwrap();
    for refusal in [
        tenant.create("t:a:large", large).await.err().unwrap(),
        growing.bulk_add(0..2_000_000).await.err().unwrap(),
    ] {
        assert_eq!(refusal.kind(), ErrorKind::MemoryExhausted);
        assert!(!refusal.message().contains("iB"), "{refusal}");
    }
}

#[tokio::test]
async fn a_cap_advises_to_degrade_only_where_that_stops_growth() {
    let server = Server::start();
    let client = connect(&server).await;
    let capped = Policy::default().max_bytes(1 << 20);
    fill_to_the_cap(&create(&client, "plain", capped).await, "--when-full degrade").await;

    let window = client.filter("window");
    window.create_with_policy(hourly(), capped).await.unwrap();
    let refusal = window.bulk_add(0..1_000_000).await.err().unwrap();
    assert!(refusal.message().contains("--max-bytes"), "{refusal}");
    assert!(!refusal.message().contains("degrade"), "{refusal}");
}
