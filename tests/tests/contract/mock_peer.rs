//! A peer whose exports are whatever a test wants them to be.

use std::convert::Infallible;

use tokio::task::JoinHandle;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::server::Grpc;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::contract::support::*;

/// Serves on a free loopback port until it is dropped.
pub struct MockPeer {
    addr: String,
    task: JoinHandle<Result<(), tonic::transport::Error>>,
}

impl MockPeer {
    /// Answers any call with `file`, and then with `error` if there is one.
    pub fn start(file: &[u8], error: Option<Status>) -> Self {
        let total_bytes = file.len() as u64;
        let reply = |data: &[u8]| {
            Ok(pb::ExportFilterResponse {
                uid: String::new(),
                data: data.to_vec().into(),
                total_bytes,
            })
        };
        let replies: Vec<_> = file.chunks(100_000).map(reply).chain(error.map(Err)).collect();
        let export = service_fn(move |_: Request<pb::ExportFilterRequest>| {
            std::future::ready(Ok::<_, Status>(Response::new(stream::iter(replies.clone()))))
        });
        let service = service_fn(move |request: http::Request<Body>| {
            let mut grpc = Grpc::new(ProstCodec::default());
            let export = export.clone();
            async move { Ok::<_, Infallible>(grpc.server_streaming(export, request).await) }
        });

        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let addr = incoming.local_addr().unwrap().to_string();
        let serving = tonic::transport::Server::builder().serve_with_incoming(service, incoming);
        Self { addr, task: tokio::spawn(serving) }
    }

    pub fn addr(&self) -> &str {
        &self.addr
    }
}

impl Drop for MockPeer {
    fn drop(&mut self) {
        self.task.abort();
    }
}
