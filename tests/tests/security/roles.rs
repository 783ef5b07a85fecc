//! Every call, with every kind of token.

use std::collections::BTreeSet;

use bloomsmith_tests::cluster::Cluster;
use futures_util::Stream;
use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::client::Grpc;
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;
use tonic_types::StatusExt;

use crate::security::support::*;
use crate::shards::support::singly;

const READ: &[&str] = &["read", "write", "admin"];
const WRITE: &[&str] = &["write", "admin"];
const ADMIN: &[&str] = &["admin"];

/// Each service's calls, and who may make them. `None` is anyone. A new call must be added here.
const EXPECTED: [(&str, &str, Option<&[&str]>); 12] = [
    (
        "bloomsmith.v1.FilterService",
        "Contains ContainsStream Search GetFilter ListFilters ListTemplates ExportFilter Subscribe",
        Some(READ),
    ),
    ("bloomsmith.v1.FilterService", "Add AddStream BulkAdd", Some(WRITE)),
    (
        "bloomsmith.v1.FilterService",
        "CreateFilter UpdateFilter ClearFilter DeleteFilter RenameFilter ImportFilter Merge",
        Some(ADMIN),
    ),
    ("bloomsmith.v1.FilterService", "SetTemplate DeleteTemplate Follow", Some(ADMIN)),
    ("bloomsmith.v1.ClusterService", "GetStatus NoteBackup", Some(READ)),
    ("bloomsmith.v1.ClusterService", "RemoveReplicas Recover", Some(ADMIN)),
    (
        "bloomsmith.replica.v1.ReplicaService",
        "Greet Control Check Write Compare Mend ReadFeed Stage",
        Some(&["replica"]),
    ),
    ("bloomsmith.replica.v1.WriterService", "Forward Transfer KeepMerging", Some(&["replica"])),
    ("bloomsmith.replica.v1.ShardService", "Introduce Batches Run", Some(&["replica"])),
    ("grpc.reflection.v1.ServerReflection", "ServerReflectionInfo", Some(READ)),
    ("grpc.reflection.v1alpha.ServerReflection", "ServerReflectionInfo", Some(READ)),
    ("grpc.health.v1.Health", "Check Watch", None),
];

fn expected() -> impl Iterator<Item = (String, Option<&'static [&'static str]>)> {
    EXPECTED.into_iter().flat_map(|(service, methods, roles)| {
        methods.split(' ').map(move |method| (format!("/{service}/{method}"), roles))
    })
}

/// The path of every call that a server has.
pub fn declared() -> BTreeSet<String> {
    let sets = [
        pb::DESCRIPTOR,
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
    ];
    let mut paths = BTreeSet::new();
    for file in sets.iter().flat_map(|set| FileDescriptorSet::decode(*set).unwrap().file) {
        for service in &file.service {
            let prefix = format!("/{}.{}", file.package(), service.name());
            paths.extend(service.method.iter().map(|method| format!("{prefix}/{}", method.name())));
        }
    }
    // The internal services are in no descriptor.
    let internal = include_str!("../../../proto/bloomsmith/replica/v1/replica_service.proto");
    for service in internal.split("\nservice ").skip(1) {
        let prefix = format!("/bloomsmith.replica.v1.{}", service.split_once(' ').unwrap().0);
        let methods =
            service.lines().filter_map(|it| it.trim().strip_prefix("rpc ")?.split_once('('));
        paths.extend(methods.map(|(name, _)| format!("{prefix}/{name}")));
    }
    paths
}

/// Starts a call of any kind.
pub async fn open<M: Message + 'static>(
    server: &Server,
    path: &str,
    authorization: Option<&str>,
    messages: impl Stream<Item = M> + Send + 'static,
) -> Result<Streaming<()>, Status> {
    let mut request = Request::new(messages);
    if let Some(value) = authorization {
        request.metadata_mut().insert("authorization", value.parse().unwrap());
    }
    let mut grpc = Grpc::new(channel(server.addr()).await);
    grpc.ready().await.unwrap();
    let replies = grpc.streaming(request, path.parse().unwrap(), ProstCodec::default());
    Ok(replies.await?.into_inner())
}

/// Sends one empty message, which no call takes as an order to change anything.
async fn call(server: &Server, path: &str, authorization: Option<&str>) -> Result<(), Status> {
    open(server, path, authorization, tokio_stream::once(())).await?.message().await.map(drop)
}

/// The code with which the token was refused, if it was.
async fn refusal(server: &Server, path: &str, authorization: Option<&str>) -> Option<Code> {
    let status = call(server, path, authorization).await.err()?;
    assert_ne!(status.code(), Code::Unimplemented, "{path}");
    let reason = status.get_details_error_info()?.reason;
    let reason = pb::ErrorReason::from_str_name(&reason)?;
    [pb::ErrorReason::Unauthenticated, pb::ErrorReason::Forbidden]
        .contains(&reason)
        .then(|| status.code())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_call_takes_exactly_the_roles_stated_here() {
    assert_eq!(expected().map(|(path, _)| path).collect::<BTreeSet<_>>(), declared());
    let secrets = Secrets::new();
    let mut cluster = Cluster::plan(2);
    cluster.launch(0, 0..1, &words(&secrets.token_flags()));
    cluster.launch_sharded(1, &singly(2)[1..], &words(&secrets.token_flags()));
    until_logged(&cluster[1], "this server is of shard 0").await;
    let admin = secrets.read("admin");
    let wrong = [
        format!("Bearer {}", random_token()),
        format!("Bearer {}", &admin[..31]),
        format!("Bearer {admin}0"),
        format!("Basic  {admin}"),
        "Bearer".into(),
        admin,
    ];
    for (path, roles) in expected() {
        let server = &cluster[usize::from(path.contains("ShardService"))];
        for shown in wrong.iter().map(|it| Some(it.as_str())).chain([None]) {
            let due = roles.map(|_| Code::Unauthenticated);
            assert_eq!(refusal(server, &path, shown).await, due, "{path} with {shown:?}");
        }
        for role in ROLES {
            let shown = format!("Bearer {}", secrets.read(role));
            let due = roles.filter(|it| !it.contains(&role)).map(|_| Code::PermissionDenied);
            assert_eq!(refusal(server, &path, Some(&shown)).await, due, "{path} as {role}");
        }
    }
}

#[tokio::test]
async fn another_spelling_of_a_path_reaches_no_call() {
    let secrets = Secrets::new();
    let server = serve(&[], &secrets.token_flags());
    let reader = format!("Bearer {}", secrets.read("read"));
    for path in [
        "/grpc.health.v1.Health/../bloomsmith.v1.FilterService/DeleteFilter",
        "/grpc.health.v1.Health/DeleteFilter",
        "/bloomsmith.v1.FilterService/Contains/../DeleteFilter",
        "/bloomsmith.v1.FilterService/DeleteFilter/Contains",
        "/bloomsmith.v1.FilterService/DeleteFilter?/grpc.health.v1.Health/Check",
        "/bloomsmith.v1.FilterService/Delete%46ilter",
        "//bloomsmith.v1.FilterService/DeleteFilter",
        "/bloomsmith.v1.FilterService/deletefilter",
        "/",
    ] {
        for shown in [None, Some(reader.as_str())] {
            let code = call(&server, path, shown).await.unwrap_err().code();
            let refusals = [Code::Unauthenticated, Code::PermissionDenied, Code::Unimplemented];
            assert!(refusals.contains(&code), "{path}: {code:?}");
        }
    }
}
