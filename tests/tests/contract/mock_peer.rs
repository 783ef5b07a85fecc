//! A peer whose subscriptions are whatever a test wants them to be.

use std::convert::Infallible;
use std::io::Cursor;
use std::time::SystemTime;

use bloomsmith_filter::{Ask, FileReader, Leaves, Origin, Pairing, Resources, Update};
use bloomsmith_proto::subscription;
use tokio::task::JoinHandle;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::server::Grpc;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::contract::support::*;

/// Serves on a free loopback port until it is dropped.
pub struct MockPeer {
    addr: String,
    task: JoinHandle<Result<(), tonic::transport::Error>>,
}

/// What a peer would send of the filter in `file`: its layout, and then its bits. No key expires.
pub fn updates_of(file: &[u8]) -> Vec<pb::SubscribeResponse> {
    let resources = Resources::with_clock(|| SystemTime::UNIX_EPOCH);
    let mut file = FileReader::open(Cursor::new(file), Origin::Native).unwrap();
    let filter = file.to_filter(&resources).unwrap();
    let header = filter.patches().layout();
    let layout = Pairing::same(header.clone());
    let patches = (0..layout.branch_count()).map(|branch| {
        let whole = Leaves { branch, digests: Vec::new() };
        Update::Patches(layout.patch_differing_leaves(filter.replication(), &whole))
    });
    let first = Update::Layout { uid: Some(1), header, begins_comparison: true };
    [first].into_iter().chain(patches).map(subscription::response).collect()
}

impl MockPeer {
    /// Answers a subscription with `updates`, and then with `error` or else the mark that was asked for.
    pub fn start(updates: &[pb::SubscribeResponse], error: Option<Status>) -> Self {
        let updates = updates.to_vec();
        let subscribe = service_fn(move |request: Request<Streaming<pb::SubscribeRequest>>| {
            let (updates, error) = (updates.clone(), error.clone());
            async move {
                let first = request.into_inner().message().await?.unwrap();
                let Ok((_, Ask::Mark(mark))) = subscription::ask(first) else { panic!("no mark") };
                let last = error.map_or(Ok(subscription::response(Update::Mark(mark))), Err);
                let replies = updates.into_iter().map(Ok).chain([last]);
                Ok::<_, Status>(Response::new(stream::iter(replies)))
            }
        });
        let service = service_fn(move |request: http::Request<Body>| {
            let mut grpc = Grpc::new(ProstCodec::default());
            let subscribe = subscribe.clone();
            async move {
                Ok::<_, Infallible>(match request.uri().path().ends_with("/Subscribe") {
                    true => grpc.streaming(subscribe, request).await,
                    false => Status::unimplemented("").into_http(),
                })
            }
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
