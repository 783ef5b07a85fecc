//! TLS and tokens between shards.

use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::WAIT_TIMEOUT;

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
    (0..2).for_each(|server| cluster.launch_sharded(server, &singly(2), &words(&flags)));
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
        holds(status.replicas[0].problem.as_ref().is_some_and(|it| it.contains("token")), &status)
    })
    .await;
}
