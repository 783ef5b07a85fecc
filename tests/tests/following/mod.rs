//! Copies, followers, and merges that cost what differs.

mod copies;
mod followers;
mod pulls;
mod sharded;
mod subscribers;

use std::ops::Range;
use std::time::Duration;

use bloomsmith_client::{Client, Filter, Follower, KeyType, LiveCopy, Spec};
use bloomsmith_tests::cluster::own_address;
use bloomsmith_tests::{Server, wait};
use tokio::time::Instant;

const STALENESS: Duration = Duration::from_millis(300);

/// So long that no mark comes during a test, and only changes that are pushed arrive.
const FOR_EVER: Duration = Duration::from_secs(3600);

fn ints(capacity: u64) -> Spec {
    Spec::capacity(capacity).key_type(KeyType::Int64)
}

/// A spec under which no test meets a false positive.
fn exact(capacity: u64) -> Spec {
    ints(capacity).fp_rate(1e-12)
}

async fn filled(client: &Client, name: &str, spec: Spec, keys: Range<i64>) -> Filter {
    let filter = client.create(name, spec).await.unwrap();
    filter.bulk_add(keys).await.unwrap();
    filter
}

async fn start() -> (Server, Client) {
    // It keeps such an address through a restart.
    let server = Server::start_at(&own_address(), &[]);
    let client = Client::connect(server.addr()).await.unwrap();
    (server, client)
}

async fn has_all(filter: &Filter, keys: Range<i64>) -> bool {
    !filter.contains_all(keys).await.unwrap().contains(&false)
}

/// Returns once the copy by itself gives `answer` for each of `keys`.
async fn until_copy_says(copy: &LiveCopy, keys: Range<i64>, answer: bool) {
    let batch = keys.collect();
    wait::until_true("the copy's answer", async || {
        copy.try_contains_batch(&batch).is_some_and(|answers| !answers.contains(&!answer))
    })
    .await;
}

/// Returns once the follower says that it has all that its source has now.
async fn until_caught_up(follower: &Follower) {
    // A lag leaves out the time that its report took to come.
    let since = Instant::now() + Duration::from_millis(300);
    wait::until("the follower", async || {
        let status = follower.status().unwrap();
        wait::holds(status.lag.is_some_and(|lag| lag < since.elapsed()), &status)
    })
    .await;
}

async fn end_of(mut follower: Follower) -> bloomsmith_client::Error {
    wait::until("the follower's end", async || {
        Ok(follower.next().await.err().ok_or("it goes on")?)
    })
    .await
}
