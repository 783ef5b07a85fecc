//! A merge from a peer moves what differs.

use bloomsmith_client::{Client, Filter, MergeFrom};
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::{Flow, Proxy};

use super::{filled, has_all, ints, start};

const KEYS: i64 = 3_000_000;

/// Merges twice with a few new keys in between, and gives the bytes of each.
async fn merge_twice(
    source: &Filter,
    target: &Filter,
    from: MergeFrom,
    moved: impl Fn() -> u64,
) -> [u64; 2] {
    let at_start = moved();
    target.merge(from.clone()).await.unwrap();
    let after_first = moved();
    source.bulk_add(-5..0).await.unwrap();
    assert!(target.merge(from).await.unwrap().added_bits > 0);
    let after_second = moved();
    assert!(has_all(target, -5..20_000).await);
    [after_first - at_start, after_second - after_first]
}

fn through(proxy: &Proxy) -> u64 {
    (proxy.forwarded(Flow::Replies) + proxy.forwarded(Flow::Requests)) as u64
}

#[tokio::test]
async fn a_second_merge_moves_little_into_the_own_chain_and_into_a_base() {
    let (peer, far) = start().await;
    let (mut server, client) = start().await;
    let proxy = Proxy::start(peer.addr());
    for (name, capacity, base_count) in [("same", 2 * KEYS, 0), ("small", 10, 1)] {
        let source = filled(&far, name, ints(2 * KEYS as u64), 0..KEYS).await;
        let target = client.create(name, ints(capacity as u64)).await.unwrap();
        let from = MergeFrom::new(name).peer(proxy.addr()).stack();
        let [first, second] = merge_twice(&source, &target, from.clone(), || through(&proxy)).await;
        assert!(second < first / 100, "{second} of {first}");

        let again = target.merge(from).await.unwrap();
        assert_eq!((again.added_bits, again.base_count), (0, base_count));
        let digest = target.digest().await.unwrap();
        assert_eq!(digest == source.digest().await.unwrap(), base_count == 0);
        server.kill();
        server.restart();
        assert_eq!(target.digest().await.unwrap(), digest);
    }
}

#[tokio::test]
async fn a_second_merge_moves_little_between_replicas_too() {
    let (peer, far) = start().await;
    let source = filled(&far, "f", ints(2 * KEYS as u64), 0..KEYS).await;
    let cluster = Cluster::plan(3).with_network().start().await;
    let [_, other, _] = cluster.by_role().await;
    let target = cluster.client(other).await.create("f", ints(10)).await.unwrap();
    let from = MergeFrom::new("f").peer(peer.addr()).stack();
    let [first, second] = merge_twice(&source, &target, from, || cluster.network().bytes()).await;
    assert!(second < first / 20, "{second} of {first}");
    cluster.converge(0..3, "f").await;
}

#[tokio::test]
async fn a_source_that_an_or_no_longer_suits_becomes_a_whole_base() {
    let (peer, far) = start().await;
    let (_server, client) = start().await;
    let source = filled(&far, "f", ints(100_000), 0..1000).await;
    let target = filled(&client, "f", ints(100_000), -1000..0).await;
    let from = MergeFrom::new("f").peer(peer.addr()).stack();
    assert_eq!(target.merge(from.clone()).await.unwrap().base_count, 0);

    source.bulk_add(1000..400_000).await.unwrap();
    target.bulk_add(-400_000..-1000).await.unwrap();
    assert_eq!(target.merge(from).await.unwrap().base_count, 1);
    assert!(has_all(&target, -400_000..400_000).await);
}

#[tokio::test]
async fn a_peer_may_be_any_of_several_replicas() {
    let mut cluster = Cluster::plan(3).start().await;
    filled(&Client::connect(cluster.addrs(0..3)).await.unwrap(), "f", ints(100), 0..50).await;
    cluster[0].kill();
    let (_server, client) = start().await;
    let target = client.create("f", ints(100)).await.unwrap();
    target.merge(MergeFrom::new("f").peer(cluster.addrs(0..3))).await.unwrap();
    assert!(has_all(&target, 0..50).await);
}
