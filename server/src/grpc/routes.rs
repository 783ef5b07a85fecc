//! The services that clients call.

use std::sync::Arc;

use bloomsmith_proto::cluster_service_server::ClusterServiceServer;
use bloomsmith_proto::filter_service_server::FilterServiceServer;
use bloomsmith_proto::{CLUSTER_HEADER, DESCRIPTOR};
use tonic::Status;
use tonic::body::Body;
use tonic::codec::CompressionEncoding::Gzip;
use tonic::service::{LayerExt, Routes};
use tower::util::MapResponseLayer;

use super::cluster_rpc::ClusterRpc;
use super::filter_rpc::FilterRpc;
use super::health::HealthBoard;
use super::methods::MAX_SMALL_CALL_BYTES;
use crate::error::Error;
use crate::service::{Monitor, Service};

pub(crate) fn add_client_routes(
    routes: Routes,
    service: &Arc<Service>,
    monitor: &Monitor,
    health: &HealthBoard,
) -> anyhow::Result<Routes> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTOR)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let monitor = monitor.clone();
    // The SDK reads it, so that it never moves to another cluster.
    let add_cluster_id = move |mut response: http::Response<Body>| {
        if let Some(Ok(id)) = monitor.cluster_id().map(|id| id.to_string().parse()) {
            response.headers_mut().insert(CLUSTER_HEADER, id);
        }
        response
    };
    let cluster = ClusterServiceServer::new(ClusterRpc(Arc::clone(service)));
    let cluster = cluster.accept_compressed(Gzip);
    let reflection_v1 = reflection().build_v1()?.accept_compressed(Gzip);
    let reflection_v1alpha = reflection().build_v1alpha()?.accept_compressed(Gzip);
    Ok(routes
        .add_service(FilterServiceServer::new(FilterRpc(Arc::clone(service))))
        .add_service(cluster.max_decoding_message_size(MAX_SMALL_CALL_BYTES))
        .add_service(MapResponseLayer::new(add_cluster_id).named_layer(health.service()))
        .add_service(reflection_v1.max_decoding_message_size(MAX_SMALL_CALL_BYTES))
        .add_service(reflection_v1alpha.max_decoding_message_size(MAX_SMALL_CALL_BYTES))
        .prepare())
}

/// For a server that has no filters to serve yet: `routes`, health, and a refusal of all else that
/// sends its caller to another.
pub(crate) fn starting_routes(routes: Routes, health: &HealthBoard) -> Routes {
    let refuse = async || {
        Status::from(Error::NotReady(" yet: it is looking for its address in --shards"))
            .into_http::<Body>()
    };
    let mut routes = routes.add_service(health.service());
    let router = routes.axum_router_mut();
    *router = std::mem::take(router).fallback(refuse);
    routes
}
