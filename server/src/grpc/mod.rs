//! The gRPC face of the server.

mod auth;
mod batches;
mod cluster;
mod connections;
mod deadline;
mod health;
mod keys;
mod lifecycle;
mod limits;
mod messages;
mod methods;
mod observe;
mod service;
mod spec;
mod status;
mod streams;
mod transfer;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::cluster_service_server::ClusterServiceServer;
use bloomsmith_proto::filter_service_server::FilterServiceServer;
use bloomsmith_proto::{CLUSTER_HEADER, DESCRIPTOR};
use futures_util::Stream;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::service::{LayerExt, Routes};
use tower::util::MapResponseLayer;

pub(crate) use health::HealthBoard;
pub use limits::Limits;
use limits::{Allowances, Pool};

use crate::metrics::Metrics;
use crate::node::Node;
use crate::peer::Peers;
use crate::replication::{self, Restart};
use crate::writer;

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
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
}

/// What a server keeps through a replica's restart.
pub(crate) struct Surroundings {
    pub(crate) peers: Arc<Peers>,
    pub(crate) limits: Limits,
    pub(crate) health: HealthBoard,
    pub(crate) metrics: Arc<Metrics>,
}

/// Serves the connections of `incoming` until it is told to end and calls have drained. Gives
/// `incoming` back if that was by the replica, which wants to start again.
pub(crate) async fn serve<Io, Incoming>(
    mut incoming: Incoming,
    node: Node,
    Surroundings { peers, limits, health, metrics }: &Surroundings,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<Option<(Incoming, Restart)>>
where
    Io: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    Incoming: Stream<Item = io::Result<Io>> + Unpin,
{
    let stopping = CancellationToken::new();
    let handler = Handler {
        node,
        peers: Arc::clone(peers),
        allowances: Arc::new(Allowances::new(*limits)),
        metrics: Arc::clone(metrics),
        stopping: stopping.clone(),
    };
    let stack = Arc::new(connections::Stack {
        routes: routes(&handler, health)?,
        allowances: Arc::clone(&handler.allowances),
        security: Arc::clone(&handler.node.store.platform().security),
        metrics: Arc::clone(metrics),
        stopping: stopping.clone(),
    });
    health.post(handler.node.health()).await;
    health.post_started().await;

    let ending = async {
        let restart_wanted = async { Some(handler.node.replica.as_ref()?.restart_wanted().await) };
        let restart = tokio::select! {
            biased;
            () = stop => None,
            Some(restart) = restart_wanted => Some(restart),
            never = handler.watch(health) => never,
        };
        tracing::info!("shutting down");
        health.close().await;
        if let Some(router) = handler.node.router() {
            router.step_down().await;
        }
        stopping.cancel();
        restart
    };
    let (mut connections, restart) =
        tokio::join!(connections::accept(&mut incoming, stack), ending);
    // New clients are refused at once, and can go elsewhere.
    let incoming = Some(incoming).zip(restart);
    let drain = async { while connections.join_next().await.is_some() {} };
    if tokio::time::timeout(DRAIN_DEADLINE, drain).await.is_err() {
        tracing::warn!("some calls did not end in {DRAIN_DEADLINE:?}");
    }
    Ok(incoming)
}

impl Handler {
    /// Posts changes of health, and closes the connections of clients that hold others up.
    async fn watch<Never>(&self, board: &HealthBoard) -> Never {
        let mut posted = None;
        loop {
            let health = self.node.health();
            if posted.replace(health) != Some(health) {
                board.post(health).await;
            }
            self.allowances.pools().for_each(Pool::hang_up_on_stalled_clients);
            tokio::time::sleep(WATCH_PERIOD).await;
        }
    }
}

fn routes(handler: &Handler, health: &HealthBoard) -> anyhow::Result<Routes> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTOR)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let replica = handler.node.replica.clone();
    let name_cluster = move |mut response: http::Response<Body>| {
        let cluster = replica.as_ref().and_then(|replica| replica.cluster());
        if let Some(Ok(value)) = cluster.map(|id| id.to_string().parse()) {
            response.headers_mut().insert(CLUSTER_HEADER, value);
        }
        response
    };
    let small = MAX_OTHER_MESSAGE_BYTES;
    let mut routes = Routes::new(FilterServiceServer::new(handler.clone()))
        .add_service(ClusterServiceServer::new(handler.clone()).max_decoding_message_size(small))
        .add_service(MapResponseLayer::new(name_cluster).named_layer(health.service()))
        .add_service(reflection().build_v1()?.max_decoding_message_size(small))
        .add_service(reflection().build_v1alpha()?.max_decoding_message_size(small));
    routes = match handler.node.replica.clone() {
        Some(replica) => {
            routes.add_service(replication::service(replica, handler.stopping.clone()))
        }
        None => routes.add_service(handler.node.displacement.clone()),
    };
    if let Some(router) = handler.node.router().cloned() {
        routes = routes.add_service(writer::service(router, handler.stopping.clone()));
    }
    Ok(routes.prepare())
}
