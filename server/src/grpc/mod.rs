//! The gRPC face of the server.

mod batches;
mod keys;
mod lifecycle;
mod messages;
mod service;
mod spec;
mod status;
mod streams;
mod transfer;

use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::filter_service_server::{FilterServiceServer, SERVICE_NAME};
use bloomsmith_proto::{DESCRIPTOR, limits};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::{Server, TcpIncoming};
use tonic_health::ServingStatus;
use tower::util::MapResponseLayer;

use crate::error::{Error, Result};
use crate::peer::Peers;
use crate::store::Store;

/// Large and fixed: a distant client needs a large window for its throughput, and h2 closes a
/// connection whose small unread frames take half of one.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;

/// Large frames cost fewer system calls.
const MAX_FRAME_BYTES: u32 = 256 << 10;

/// How long calls get to finish once the server is told to stop.
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

/// What every call needs.
#[derive(Clone)]
struct Handler {
    store: Arc<Store>,
    peers: Arc<Peers>,
    stopping: CancellationToken,
}

impl Handler {
    /// Runs `work` off the async runtime.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = Arc::clone(&self.store);
        let outcome = tokio::task::spawn_blocking(move || work(&store)).await;
        outcome.map_err(|error| Error::Transport(tonic::Status::internal(error.to_string())))?
    }
}

/// Serves until `stop` completes and calls have drained.
pub(crate) async fn serve(
    listener: TcpListener,
    store: Arc<Store>,
    peers: Peers,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let stopping = CancellationToken::new();
    let handler = Handler { store, peers: Arc::new(peers), stopping: stopping.clone() };
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTOR)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };

    let serving = Server::builder()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_frame_size(MAX_FRAME_BYTES)
        .layer(MapResponseLayer::new(status::explain_early_refusal))
        .add_service(
            FilterServiceServer::new(handler).max_decoding_message_size(limits::MAX_MESSAGE_BYTES),
        )
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .serve_with_incoming_shutdown(
            TcpIncoming::from(listener).with_nodelay(Some(true)),
            stopping.cancelled(),
        );
    let deadline = async {
        stop.await;
        tracing::info!("shutting down");
        for service in ["", SERVICE_NAME] {
            health.set_service_status(service, ServingStatus::NotServing).await;
        }
        stopping.cancel();
        tokio::time::sleep(DRAIN_DEADLINE).await;
    };
    tokio::select! {
        drained = serving => drained?,
        () = deadline => tracing::warn!("some calls did not end in {DRAIN_DEADLINE:?}"),
    }
    Ok(())
}
