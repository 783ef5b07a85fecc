//! What these tests share.

use std::time::Duration;

use bloomsmith_client::{Client, ErrorKind, Filter, Policy, Spec};
use bloomsmith_proto::filter_service_client::FilterServiceClient;
use bloomsmith_proto::{ExportFilterRequest, ExportFilterResponse, FileFormat};
use bloomsmith_tests::Server;
use bloomsmith_tests::wait::{holds, until};
use tonic::Streaming;
use tonic::transport::Endpoint;

use crate::cluster::support::exact;
use crate::security::support::assert_fails;

pub async fn connect(server: &Server) -> Client {
    Client::connect(server.addr()).await.unwrap()
}

pub async fn create(client: &Client, name: &str, policy: Policy) -> Filter {
    let filter = client.filter(name);
    assert!(filter.create_with_policy(exact(), policy).await.unwrap().is_new);
    filter
}

/// Adds keys from 0 up until growth is refused, and says how many were acknowledged.
pub async fn fill_to_the_cap(filter: &Filter, phrase: &str) -> u64 {
    for start in (0..1_000_000).step_by(1000) {
        let outcome = filter.add_all(start..start + 1000).await;
        if outcome.is_err() {
            assert_fails(outcome, ErrorKind::OverCap, phrase);
            return start;
        }
    }
    panic!("{} has no cap", filter.name());
}

pub const SECOND: Duration = Duration::from_secs(1);

/// It waits with queries, so they renew nothing.
pub async fn until_expired(filter: &Filter) {
    until("the filter to expire", async || {
        let outcome = filter.contains(0).await.map_err(|error| error.kind());
        holds(outcome == Err(ErrorKind::FilterNotFound), &outcome)
    })
    .await;
}

pub fn hourly() -> Spec {
    exact().window(Duration::from_secs(3600))
}

/// A `--max-memory` with room for two and a half [`hourly`] filters.
pub async fn room_for_two() -> String {
    let server = Server::start();
    let filter = connect(&server).await.create("w", hourly()).await.unwrap();
    format!("--max-memory={}B", filter.info().await.unwrap().reserved_bytes * 5 / 2)
}

pub async fn unread_export(server: &Server, filter: &Filter) -> Streaming<ExportFilterResponse> {
    let endpoint = Endpoint::from_shared(format!("http://{}", server.addr())).unwrap();
    let channel = endpoint.initial_stream_window_size(1 << 16).connect().await.unwrap();
    let (name, format) = (filter.name().into(), FileFormat::Native.into());
    let request = ExportFilterRequest { name, format, ..Default::default() };
    FilterServiceClient::new(channel).export_filter(request).await.unwrap().into_inner()
}

pub async fn read_to_end(mut export: Streaming<ExportFilterResponse>) -> Result<(), tonic::Status> {
    while export.message().await?.is_some() {}
    Ok(())
}
