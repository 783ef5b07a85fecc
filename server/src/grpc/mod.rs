//! The gRPC face of the server.

mod batches;
mod cluster;
mod connections;
mod health;
mod keys;
mod lifecycle;
mod limits;
mod messages;
mod service;
mod spec;
mod status;
mod streams;
mod transfer;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::DESCRIPTOR;
use bloomsmith_proto::cluster_service_server::ClusterServiceServer;
use bloomsmith_proto::filter_service_server::FilterServiceServer;
use futures_util::Stream;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

pub(crate) use health::HealthBoard;
use limits::Allowances;
pub use limits::Limits;

use crate::node::Node;
use crate::peer::Peers;
use crate::replication;

/// How long calls get to finish once the server is told to stop.
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

/// How often health is posted and stalled clients are looked for.
const WATCH_PERIOD: Duration = Duration::from_millis(100);

/// Calls that carry no keys need no more, and are outside the limits.
const MAX_OTHER_MESSAGE_BYTES: usize = 4 << 10;

/// What every call needs.
#[derive(Clone)]
struct Handler {
    node: Node,
    peers: Arc<Peers>,
    allowances: Arc<Allowances>,
    stopping: CancellationToken,
    recovering: CancellationToken,
}

/// Why serving ended.
pub(crate) enum Ending {
    Stop,
    /// An operator wants a new cluster founded from this replica.
    Recover,
}

/// Serves the connections of `incoming` until it is told to end and calls have drained.
pub(crate) async fn serve<Io: AsyncRead + AsyncWrite + Send + Unpin + 'static>(
    incoming: impl Stream<Item = io::Result<Io>>,
    node: Node,
    peers: Arc<Peers>,
    limits: Limits,
    health: &HealthBoard,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<Ending> {
    let (stopping, recovering) = Default::default();
    let handler = Handler {
        node,
        peers,
        allowances: Arc::new(Allowances::new(limits)),
        stopping,
        recovering,
    };
    let Handler { node, allowances, stopping, recovering, .. } = &handler;
    let mut posted = node.health();
    health.post(posted).await;

    let mut serving = std::pin::pin!(connections::serve(
        incoming,
        routes(&handler, health)?,
        Arc::clone(allowances),
        stopping.clone()
    ));
    let watch = async {
        loop {
            tokio::time::sleep(WATCH_PERIOD).await;
            for pool in [&allowances.messages, &allowances.intakes, &allowances.exports] {
                pool.hang_up_on_stalled_clients();
            }
            if std::mem::replace(&mut posted, node.health()) != posted {
                health.post(posted).await;
            }
        }
    };
    let ending = tokio::select! {
        biased;
        () = stop => Ending::Stop,
        () = recovering.cancelled() => Ending::Recover,
        () = &mut serving => return Ok(Ending::Stop),
        never = watch => never,
    };

    tracing::info!("shutting down");
    health.close().await;
    let step_down = async {
        if let Some(replica) = &node.replica {
            replica.step_down().await;
        }
        stopping.cancel();
    };
    let (drained, ()) = tokio::join!(tokio::time::timeout(DRAIN_DEADLINE, serving), step_down);
    if drained.is_err() {
        tracing::warn!("some calls did not end in {DRAIN_DEADLINE:?}");
    }
    Ok(ending)
}

fn routes(handler: &Handler, health: &HealthBoard) -> anyhow::Result<Routes> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTOR)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let small = MAX_OTHER_MESSAGE_BYTES;
    let mut routes = Routes::new(FilterServiceServer::new(handler.clone()))
        .add_service(ClusterServiceServer::new(handler.clone()).max_decoding_message_size(small))
        .add_service(health.service())
        .add_service(reflection().build_v1()?.max_decoding_message_size(small))
        .add_service(reflection().build_v1alpha()?.max_decoding_message_size(small));
    if let Some(replica) = handler.node.replica.clone() {
        routes = routes.add_service(replication::service(replica, handler.stopping.clone()));
    }
    Ok(routes.prepare())
}
