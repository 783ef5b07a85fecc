//! TLS and tokens between shards.

use bloomsmith_client::{KeyBatch, KeyType, Spec};
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::WAIT_TIMEOUT;
use futures_util::{TryStreamExt, stream};

use crate::cluster::support::{assert_has, exact};
use crate::security::support::*;
use crate::shards::support::singly;

fn plan(secrets: &Secrets) -> Cluster {
    let cluster = Cluster::plan(2);
    secrets.issue(&[0, 1].map(|server| cluster.name(server).split_once(':').unwrap().0));
    cluster
}

async fn patient(secrets: &Secrets, server: &Server, token: &str) -> Client {
    until("a running server", async || {
        let builder = secrets.builder(server.addr(), token).timeout(WAIT_TIMEOUT);
        Ok(builder.retries(u32::MAX).connect().await?)
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_called_server_applies_roles_and_scopes_for_all_shards() {
    let secrets = Secrets::new();
    let mut cluster = plan(&secrets);
    secrets.write("tenant", random_token());
    secrets.write("scoped", format!("write a: {}", secrets.read("tenant")));
    let flags = format!("{} --scoped-token-file={}", secrets.flags(), secrets.path("scoped"));
    cluster.launch_sharded(0, &singly(2), &words(&flags));
    cluster.launch_sharded(1, &singly(2), &words(&format!("{flags} --max-memory=1MiB")));
    let admin = patient(&secrets, &cluster[0], "admin").await;
    for name in ["a:1", "b:1"] {
        admin.create(name, exact()).await.unwrap();
    }

    let tenant = patient(&secrets, &cluster[1], "tenant").await;
    tenant.filter("a:1").add_all(0..100_u64).await.unwrap();
    assert_has(&admin.filter("a:1"), 0..100).await;
    assert_fails(tenant.filter("b:1").contains(1).await, ErrorKind::Forbidden, "");
    assert_fails(tenant.filter("a:1").delete().await, ErrorKind::Forbidden, "");
    let names: Vec<_> = tenant.list("").await.unwrap().into_iter().map(|it| it.name).collect();
    assert_eq!(names, ["a:1"]);

    // One part takes its keys, and the other has no room. A tenant is told no figure of the server.
    admin
        .create("a:2", Spec::capacity(1000).fp_rate(1e-12).key_type(KeyType::Int64))
        .await
        .unwrap();
    let once = secrets.builder(cluster[1].addr(), "tenant").timeout(WAIT_TIMEOUT).retries(0);
    let filter = once.connect().await.unwrap().filter("a:2");
    let batch = stream::iter([KeyBatch::from_iter(0..200_000_u64)]);
    let error = filter.add_batches(batch).try_next().await.unwrap_err();
    assert!(error.is_uncertain() && error.message().contains("too little memory free"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shard_without_the_replicas_token_is_refused_even_with_the_admins() {
    let secrets = Secrets::new();
    let mut cluster = plan(&secrets);
    secrets.write("other", random_token());
    secrets.write("admins", format!("{}\n{}", secrets.read("admin"), secrets.read("other")));
    let replacing = |old, new| secrets.flags().replace(&secrets.path(old), &secrets.path(new));
    cluster.launch_sharded(0, &singly(2), &words(&replacing("admin", "admins")));
    cluster.launch_sharded(1, &singly(2), &words(&replacing("replica", "other")));
    let client = patient(&secrets, &cluster[1], "read").await;
    until("the refusal to show", async || {
        let status = client.status().await?;
        assert!(!status.ready);
        holds(
            status.replicas[0]
                .problem
                .as_ref()
                .is_some_and(|it| it.contains("--replica-token-file")),
            &status,
        )
    })
    .await;
}
