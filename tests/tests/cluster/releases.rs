//! What earlier releases wrote, and what they send. Nothing in `golden` is ever changed.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};

use bloomsmith_proto::replica::ControlRequest;
use bloomsmith_proto::replica::replica_service_client::ReplicaServiceClient;
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::{holds, until};
use tonic::Status;
use tonic::transport::server::TcpIncoming;

use crate::cli::run::{Cli, feed, numbers};
use crate::cluster::support::{copy_files, has_problem, until_seen, until_serving};

/// Each has the keys "0" to "499".
const FILTERS: [&str; 6] = ["cleared", "founded", "grown", "imported", "merged", "missed"];

/// Three replicas that were founded from a single server, gained and lost a fourth, and were killed
/// in the middle of an import. The third had been killed before `missed` was created.
fn golden(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cluster/golden/v1").join(name)
}

fn launch_on_golden(cluster: &mut Cluster, replica: usize) {
    cluster.launch(replica, 0..0, &[]);
    cluster[replica].wipe();
    copy_files(&golden(&format!("replica-{replica}")), cluster[replica].data_dir());
    cluster.launch(replica, 0..3, &[]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_first_releases_replicas_and_export_open_whole() {
    let mut cluster = Cluster::plan(3);
    (0..3).for_each(|replica| launch_on_golden(&mut cluster, replica));
    cluster.settle(0..3).await;
    let client = cluster.client(2).await;
    until("the broken import to go", async || {
        let names: Vec<_> = client.list("").await?.into_iter().map(|info| info.name).collect();
        holds(names == FILTERS, &names)
    })
    .await;

    feed(cluster[2].cmd("import exported").arg(golden("grown.bloom")), "").ok();
    for name in FILTERS.into_iter().chain(["exported"]) {
        let absent = cluster[2].feed(&format!("contains {name} --only no"), numbers(0..1000)).ok();
        assert_eq!(absent, numbers(500..1000), "{name}");
        assert_eq!(
            cluster[0].feed(&format!("dedup {name}"), numbers(0..2000)).ok(),
            numbers(500..2000)
        );
        cluster.converge(0..3, name).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_among_those_of_the_first_release_says_so_and_serves_local_calls() {
    let mut cluster = Cluster::plan(3);
    for old in 1..3 {
        // That is all that the first release makes of a greeting.
        let unknown = tower::service_fn(async |_| {
            Ok::<_, Infallible>(Status::unimplemented("").into_http::<tonic::body::Body>())
        });
        let incoming = TcpIncoming::bind(cluster.name(old).parse().unwrap()).unwrap();
        tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(unknown, incoming));
    }
    launch_on_golden(&mut cluster, 0);
    until_seen(&cluster, [0, 1], has_problem("replica protocol 1, and this one has protocol 2"))
        .await;
    until_serving(&cluster[0], &["alive", "local"]).await;
    until("the log", async || holds(cluster[0].log().contains("replica protocol 1"), &())).await;

    // Its calls name no protocol. It shows the refusal in its own status.
    let mut old =
        ReplicaServiceClient::connect(format!("http://{}", cluster[0].addr())).await.unwrap();
    let refusal = old.control(ControlRequest::default()).await.unwrap_err();
    assert!(
        refusal.message().contains("replica protocol 2, and this one has protocol 1"),
        "{refusal}"
    );

    cluster[0].run("--consistency local add grown 500").ok();
    assert!(cluster[0].stop().success());
    // The first release refuses this version, and so misreads nothing that this one has written.
    let version = |directory: &Path| fs::read(directory.join("catalog")).unwrap()[8];
    assert_eq!([version(&golden("replica-0")), version(cluster[0].data_dir())], [1, 2]);
}
