//! The gRPC face of the server.

mod batches;
mod connections;
mod keys;
mod lifecycle;
mod limits;
mod messages;
mod pipeline;
mod service;
mod spec;
mod status;
mod streams;
mod transfer;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::DESCRIPTOR;
use bloomsmith_proto::filter_service_server::{FilterServiceServer, SERVICE_NAME};
use futures_util::Stream;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::ServingStatus;

use limits::Allowances;
pub use limits::Limits;

use crate::peer::Peers;
use crate::store::Store;

/// How long calls get to finish once the server is told to stop.
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

const STALL_CHECK_PERIOD: Duration = Duration::from_millis(250);

/// Health checks and reflection need no more, and are outside the limits.
const MAX_OTHER_MESSAGE_BYTES: usize = 4 << 10;

/// What every call needs.
#[derive(Clone)]
struct Handler {
    store: Arc<Store>,
    peers: Arc<Peers>,
    allowances: Arc<Allowances>,
    stopping: CancellationToken,
}

/// Serves the connections of `incoming` until `stop` completes and calls have drained.
pub async fn serve<Io: AsyncRead + AsyncWrite + Send + Unpin + 'static>(
    incoming: impl Stream<Item = io::Result<Io>>,
    store: Arc<Store>,
    peers: Peers,
    limits: Limits,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let (stopping, allowances) = (CancellationToken::new(), Arc::new(Allowances::new(limits)));
    let handler = Handler {
        store,
        peers: Arc::new(peers),
        allowances: Arc::clone(&allowances),
        stopping: stopping.clone(),
    };
    let (mut health, health_service) = tonic_health::server::health_reporter();
    health.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTOR)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(FilterServiceServer::new(handler))
        .add_service(health_service.max_decoding_message_size(MAX_OTHER_MESSAGE_BYTES))
        .add_service(reflection().build_v1()?.max_decoding_message_size(MAX_OTHER_MESSAGE_BYTES))
        .add_service(
            reflection().build_v1alpha()?.max_decoding_message_size(MAX_OTHER_MESSAGE_BYTES),
        )
        .prepare();

    let serving = connections::serve(incoming, routes, Arc::clone(&allowances), stopping.clone());
    let deadline = async {
        stop.await;
        tracing::info!("shutting down");
        for service in ["", SERVICE_NAME] {
            health.set_service_status(service, ServingStatus::NotServing).await;
            // That ends the streams that watch it, once they have told their clients.
            health.clear_service_status(service).await;
            health.set_service_status(service, ServingStatus::NotServing).await;
        }
        stopping.cancel();
        tokio::time::sleep(DRAIN_DEADLINE).await;
    };
    let watch_for_stalls = async {
        loop {
            tokio::time::sleep(STALL_CHECK_PERIOD).await;
            for pool in [&allowances.messages, &allowances.intakes, &allowances.exports] {
                pool.hang_up_on_stalled_clients();
            }
        }
    };
    tokio::select! {
        () = serving => {}
        () = deadline => tracing::warn!("some calls did not end in {DRAIN_DEADLINE:?}"),
        () = watch_for_stalls => {}
    }
    Ok(())
}
