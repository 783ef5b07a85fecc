//! What these tests share.

use std::ops::Range;

use bloomsmith_client::{Client, Filter, ReplicaState};
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::{WAIT_TIMEOUT, holds, until};

use crate::cluster::support::{assert_has, is, until_seen};

/// Shards of one server each.
pub async fn shards(count: usize) -> Cluster {
    Cluster::plan(count).start_sharded(count, &[]).await
}

/// Each of one server. Only the second has `max_memory` as its `--max-memory`.
pub async fn two_shards_with_second_budget(max_memory: &str) -> Cluster {
    let mut cluster = Cluster::plan(2);
    cluster.launch_sharded(0, &singly(2), &[]);
    cluster.launch_sharded(1, &singly(2), &["--max-memory", max_memory]);
    cluster.settle_shards(0..2).await;
    cluster
}

/// The groups of so many shards of one server each.
pub fn singly(count: usize) -> Vec<Range<usize>> {
    (0..count).map(|server| server..server + 1).collect()
}

/// Shows a server's first answer, however long a busy machine takes over it.
pub async fn asking_once(cluster: &Cluster, server: usize) -> Client {
    // A server closes the connections that it took while it looked for its place in the list.
    until("a server to have its place", async || {
        let builder = Client::builder(cluster[server].addr()).timeout(WAIT_TIMEOUT);
        let client = builder.retries(0).connect().await?;
        client.status().await?;
        Ok(client)
    })
    .await
}

pub async fn part_count(cluster: &Cluster, name: &str) -> u32 {
    let filter = through(cluster, 0, name).await;
    until("the filter's info", async || Ok(filter.info().await?.part_count)).await
}

pub async fn through(cluster: &Cluster, server: usize, name: &str) -> Filter {
    cluster.client(server).await.filter(name)
}

pub async fn assert_all_have(
    cluster: &Cluster,
    servers: Range<usize>,
    name: &str,
    keys: Range<u64>,
) {
    for server in servers {
        assert_has(&through(cluster, server, name).await, keys.clone()).await;
    }
}

/// Waits until a server's own filters take no memory.
pub async fn until_empty(cluster: &Cluster, server: usize) {
    let client = cluster.client(server).await;
    until("the parts to go", async || {
        let status = client.status().await?;
        let called = status.replicas.iter().find(|replica| replica.called);
        holds(called.is_some_and(|it| it.memory_bytes == Some(0)), &status)
    })
    .await;
}

/// Waits until `observer` knows that it cannot reach `subject`.
pub async fn until_missed(cluster: &Cluster, observer: usize, subject: usize) {
    until_seen(cluster, [observer, subject], is(ReplicaState::Unreachable)).await;
}
