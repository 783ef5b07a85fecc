//! Pulls from a peer that go wrong.

use bloomsmith_tests::{Flow, Proxy};
use pb::subscribe_response::Update;
use tonic::Status;

use crate::contract::mock_peer::{MockPeer, updates_of};
use crate::contract::support::*;

/// Over the 4 MiB of one message.
fn large() -> pb::FilterSpec {
    raw(6 << 23, 16)
}

#[tokio::test]
async fn a_pull_that_is_cut_leaves_the_target_unchanged() {
    let server = Server::start();
    let peer = Server::start();
    let target = filled(&server, "target", large(), 0..1000).await;
    // Enough keys that every line is sent whole.
    filled(&peer, "source", large(), 1000..201_000).await;
    let before = target.info().await;
    let proxy = Proxy::start(peer.addr());

    // Not in the handshake: a call that has not been sent yet may get a new connection.
    for bytes in [1000, 300_000, 3 << 20, 6 << 20] {
        proxy.cut_after(Flow::Replies, bytes);
        let outcome = target.merge(from_peer(proxy.addr(), "source")).await;
        refused(outcome, Reason::PeerFailed, &[proxy.addr()]);
        assert_eq!(target.info().await, before, "cut after {bytes} bytes");
    }
    target.merge(from_peer(proxy.addr(), "source")).await.unwrap();
    assert_eq!(target.hits(words(0..3000)).await, 3000);
    until_true("the connection to the peer to close", async || proxy.open() == 0).await;
}

/// With one bit changed in the header or the patch of the update at `position`.
fn flipped(updates: &[pb::SubscribeResponse], position: usize) -> Vec<pb::SubscribeResponse> {
    let mut updates = updates.to_vec();
    let bytes = match &mut updates[position].update {
        Some(Update::Layout(layout)) => &mut layout.header,
        Some(Update::Patches(all)) => &mut all.patches[0].data,
        other => panic!("{other:?}"),
    };
    *bytes = [&bytes[..20], &[bytes[20] ^ 1], &bytes[21..]].concat().into();
    updates
}

#[tokio::test]
async fn a_peer_that_sends_bad_updates_leaves_the_target_unchanged() {
    let server = Server::start();
    let target = filled(&server, "target", large(), 0..1000).await;
    let file = filled(&server, "source", large(), 1000..2000).await.export(Native).await.unwrap();
    let before = target.info().await;
    let updates = updates_of(&file);
    let end = updates.len();

    for (sent, error, phrase) in [
        (flipped(&updates, 0), None, "checksum"),
        (flipped(&updates, end / 2), None, "patch"),
        (flipped(&updates, end - 1), None, "patch"),
        ([&updates[..], &updates[1..2]].concat(), None, "patch"),
        (updates[1..].to_vec(), None, "patch"),
        (vec![pb::SubscribeResponse::default()], None, "no update"),
        (Vec::new(), None, "patch"),
        (updates[..end / 2].to_vec(), Some(Status::internal("on fire")), "on fire"),
    ] {
        let peer = MockPeer::start(&sent, error);
        let outcome = target.merge(from_peer(peer.addr(), "source")).await;
        refused(outcome, Reason::PeerFailed, &[peer.addr(), phrase]);
        assert_eq!(target.info().await, before, "{phrase}");
    }
    let sound = MockPeer::start(&updates, None);
    target.merge(from_peer(sound.addr(), "source")).await.unwrap();
    assert_eq!(target.hits(words(0..3000)).await, 2000);
}

#[tokio::test]
async fn a_long_error_from_a_peer_still_reaches_the_caller() {
    let server = Server::start();
    let target = Remote::new(&server, "target", exact(10)).await;
    let peer = MockPeer::start(&[], Some(Status::internal("x".repeat(10_000))));
    let outcome = target.merge(from_peer(peer.addr(), "source")).await;
    refused(outcome, Reason::PeerFailed, &[peer.addr(), "xxx"]);
}

#[tokio::test]
async fn a_missing_filter_is_told_from_a_missing_peer_filter() {
    let server = Server::start();
    let peer = Server::start();
    let target = Remote::new(&server, "target", exact(10)).await;
    let proxy = Proxy::start(peer.addr());

    let outcome = target.sibling("absent").merge(from_peer(proxy.addr(), "source")).await;
    refused(outcome, Reason::FilterNotFound, &["\"absent\""]);
    assert_eq!(proxy.accepted(), 0);
    let outcome = target.merge(from_peer(proxy.addr(), "target")).await;
    refused(outcome, Reason::FilterNotFound, &["peer", proxy.addr(), "\"target\""]);
}

#[tokio::test]
async fn only_a_plain_host_and_port_is_dialled() {
    let peer = Server::start();
    let proxy = Proxy::start(peer.addr());
    let addr = proxy.addr();
    let server = Server::start_with(&["--allow-peer", addr]);
    let target = Remote::new(&server, "target", exact(10)).await;
    filled(&peer, "source", exact(10), 0..5).await;

    for address in [format!("http://{addr}"), format!("{addr}/path"), format!("user@{addr}")] {
        let outcome = target.merge(from_peer(&address, "source")).await;
        refused(outcome, Reason::InvalidRequest, &["peer.address", &address, "HOST:PORT"]);
    }
    assert_eq!(proxy.accepted(), 0);
    target.merge(from_peer(addr, "source")).await.unwrap();
    assert_eq!(target.hits(words(0..10)).await, 5);
}
