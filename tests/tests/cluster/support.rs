//! What these tests ask of a cluster again and again.

use std::fmt::Debug;
use std::ops::Range;
use std::path::Path;

use bloomsmith_client::{
    Client, ClusterStatus, Error, ErrorKind, Filter, KeyType, ReplicaState, ReplicaStatus, Spec,
};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::{holds, until};
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

/// A filter of integers in which these tests meet no false positive.
pub fn exact() -> Spec {
    Spec::capacity(10_000).fp_rate(1e-12).key_type(KeyType::Int64)
}

/// Creates an exact filter through one replica, and adds keys.
pub async fn fill(cluster: &Cluster, replica: usize, name: &str, keys: Range<u64>) -> Filter {
    let filter = cluster.client(replica).await.create(name, exact()).await.unwrap();
    filter.bulk_add(keys).await.unwrap();
    filter
}

/// Three replicas, with keys 0 to 999 in the filter `f`.
pub async fn three_with_keys() -> Cluster {
    let cluster = Cluster::plan(3).start().await;
    fill(&cluster, 0, "f", 0..1000).await;
    cluster
}

/// How many of the keys are present.
pub async fn hits(filter: &Filter, keys: Range<u64>) -> usize {
    filter.contains_all(keys).await.unwrap().into_iter().filter(|&is_hit| is_hit).count()
}

pub async fn assert_has(filter: &Filter, keys: Range<u64>) {
    let missing = keys.clone().count() - hits(filter, keys.clone()).await;
    assert_eq!(missing, 0, "false negatives among {keys:?} in {}", filter.name());
}

/// Waits for equal digests, and finds the keys in those bits.
pub async fn assert_each_has(
    cluster: &Cluster,
    replicas: Range<usize>,
    name: &str,
    keys: Range<u64>,
) {
    cluster.converge(replicas.clone(), name).await;
    assert_has(&cluster.local(replicas.start, name).await, keys).await;
}

/// A client that shows a replica's first answer.
pub async fn without_retries(server: &Server) -> Client {
    Client::builder(server.addr()).retries(0).connect().await.unwrap()
}

#[track_caller]
pub fn assert_fails<T: Debug>(outcome: Result<T, Error>, kind: ErrorKind) -> Error {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// Waits until a replica serves these health services, and no others of the three.
pub async fn until_serving(server: &Server, expected: &[&str]) {
    let endpoint = Channel::from_shared(format!("http://{}", server.addr())).unwrap();
    let mut health = HealthClient::new(endpoint.connect().await.unwrap());
    until("a replica's health", async || {
        let mut serving = Vec::new();
        for service in ["alive", "local", ""] {
            let reply = health.check(HealthCheckRequest { service: service.into() }).await?;
            serving.extend((reply.get_ref().status() == ServingStatus::Serving).then_some(service));
        }
        holds(serving == expected, &serving)
    })
    .await;
}

/// Waits until what `observer` says of `subject` is as `is_awaited` wants it.
pub async fn until_seen(
    cluster: &Cluster,
    [observer, subject]: [usize; 2],
    is_awaited: impl Fn(&ReplicaStatus) -> bool,
) -> ClusterStatus {
    let is_subject = |it: &&ReplicaStatus| it.address.as_deref() == Some(cluster.name(subject));
    let what = format!("what replica {observer} says of replica {subject}");
    let is_seen = |it: &ClusterStatus| it.replicas.iter().filter(is_subject).any(&is_awaited);
    cluster.until_status(observer, &what, is_seen).await
}

pub fn is(state: ReplicaState) -> impl Fn(&ReplicaStatus) -> bool {
    move |replica| replica.state == Some(state)
}

pub fn has_problem(phrase: &str) -> impl Fn(&ReplicaStatus) -> bool {
    move |replica| replica.problem.as_ref().is_some_and(|problem| problem.contains(phrase))
}

pub fn copy_files(from: &Path, to: &Path) {
    for file in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}
