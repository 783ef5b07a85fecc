//! A merge that follows its source.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use bloomsmith_client::{Client, ErrorKind, Filter, Follower, MergeFrom, Policy};
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::secrets::Secrets;
use bloomsmith_tests::{Server, wait};
use futures_util::future::join_all;
use rustix::process::{Pid, Signal, kill_process};

use super::{end_of, exact, filled, has_all, ints, start, until_caught_up};

fn follow(target: &Filter, peer: &str) -> Follower {
    target.follow(MergeFrom::new("f").peer(peer).stack()).unwrap()
}

#[tokio::test]
async fn two_servers_follow_each_other_while_both_grow_and_keep_their_rates() {
    const KEYS: i64 = 300_000;
    let ((east_server, east), (west_server, west)) = (start().await, start().await);
    let east = east.create("f", ints(1000)).await.unwrap();
    let west = west.create("f", ints(1000)).await.unwrap();
    let followers = [follow(&east, west_server.addr()), follow(&west, east_server.addr())];
    for first in (0..KEYS).step_by(5000) {
        east.bulk_add(first..first + 5000).await.unwrap();
        west.bulk_add(-first - 5000..-first).await.unwrap();
    }
    for (follower, filter) in followers.iter().zip([&east, &west]) {
        until_caught_up(follower).await;
        assert!(has_all(filter, -KEYS..KEYS).await);
        assert_eq!(filter.info().await.unwrap().bases.len(), 1);
        let absent = filter.contains_all(KEYS..2 * KEYS).await.unwrap();
        let rate = absent.iter().filter(|&&maybe| maybe).count() as f64 / KEYS as f64;
        let reported = follower.status().unwrap().estimated_fp_rate.unwrap();
        assert!(rate < 0.021 && (rate / reported - 1.0).abs() < 0.1, "{rate}, {reported}");
    }
}

#[tokio::test]
async fn a_follower_goes_on_through_kills_of_both_servers_and_loses_nothing() {
    let ((mut peer, far), (mut server, client)) = (start().await, start().await);
    let source = filled(&far, "f", exact(10_000), 0..10).await;
    let target = client.create("f", exact(10)).await.unwrap();
    let follower = follow(&target, peer.addr());
    until_caught_up(&follower).await;

    peer.kill();
    wait::until_true("a problem", async || follower.status().unwrap().problem.is_some()).await;
    peer.restart();
    server.kill();
    source.bulk_add(10..20).await.unwrap();
    server.restart();
    until_caught_up(&follower).await;
    source.bulk_add(20..30).await.unwrap();
    until_caught_up(&follower).await;

    // Nothing can bring these keys again.
    drop(follower);
    server.kill();
    server.restart();
    assert!(has_all(&target, 0..30).await);
}

#[tokio::test]
async fn a_follower_goes_on_through_failovers_of_both_clusters() {
    let (mut east, mut west) = (Cluster::plan(3).start().await, Cluster::plan(3).start().await);
    let far = Client::connect(west.addrs(0..3)).await.unwrap();
    let source = filled(&far, "f", exact(100), 0..100).await;
    let client = Client::connect(east.addrs(0..3)).await.unwrap();
    let target = client.create("f", exact(10)).await.unwrap();
    let follower = follow(&target, &west.addrs(0..3));
    until_caught_up(&follower).await;
    let [[east_writer, ..], [west_writer, ..]] = [east.by_role().await, west.by_role().await];
    east[east_writer].kill();
    west[west_writer].kill();
    source.bulk_add(100..1000).await.unwrap();
    until_caught_up(&follower).await;
    source.add(1000).await.unwrap();
    until_caught_up(&follower).await;
    assert!(has_all(&target, 0..1001).await);
    east.restart(east_writer);
    east.converge(0..3, "f").await;
}

#[tokio::test]
async fn a_cleared_target_is_filled_again_and_a_cleared_source_takes_nothing_back() {
    let (_server, client) = start().await;
    let source = filled(&client, "source", exact(100), 0..10).await;
    let target = client.create("f", exact(100)).await.unwrap();
    let follower = target.follow(MergeFrom::new("source")).unwrap();
    until_caught_up(&follower).await;
    assert_eq!(target.digest().await.unwrap(), source.digest().await.unwrap());

    target.clear().await.unwrap();
    until_caught_up(&follower).await;
    source.clear().await.unwrap();
    source.bulk_add(10..20).await.unwrap();
    until_caught_up(&follower).await;
    assert!(has_all(&target, 0..20).await);
}

#[tokio::test]
async fn keys_of_a_windowed_source_leave_the_target_on_time() {
    let (_server, client) = start().await;
    let source = client.create("source", exact(100).window(Duration::from_secs(2))).await.unwrap();
    let target = client.create("f", exact(100)).await.unwrap();
    let _follower = target.follow(MergeFrom::new("source").stack()).unwrap();
    for key in 0..2 {
        wait::until_true("a key in its window", async || {
            source.add(key).await.unwrap();
            target.contains(key).await.unwrap()
        })
        .await;
        wait::until_true("its end", async || !target.contains(key).await.unwrap()).await;
    }
}

#[tokio::test]
async fn a_follower_stops_before_it_ruins_the_rate_or_passes_a_cap() {
    let (_server, client) = start().await;
    let source = filled(&client, "source", ints(10_000), 0..1).await;
    let target = filled(&client, "f", ints(10_000), -10_000..0).await;
    let follower = target.follow(MergeFrom::new("source")).unwrap();
    until_caught_up(&follower).await;
    for first in (0..10_000).step_by(50) {
        source.bulk_add(first..first + 50).await.unwrap();
    }
    assert_eq!(end_of(follower).await.kind(), ErrorKind::MergeTooFull);
    assert!(target.info().await.unwrap().estimated_fp_rate < 0.022);

    let capped = client.filter("capped");
    capped.create_with_policy(ints(10), Policy::default().max_bytes(1000)).await.unwrap();
    let follower = capped.follow(MergeFrom::new("source").stack()).unwrap();
    assert_eq!(end_of(follower).await.kind(), ErrorKind::OverCap);
}

#[tokio::test]
async fn the_noise_of_two_full_filters_does_not_stop_their_followers() {
    let (_server, client) = start().await;
    let pairs = (0..40_i64).map(async |pair| {
        let names = [0, 1].map(|side| format!("{pair}:{side}"));
        let (mut filters, mut followers) = (Vec::new(), Vec::new());
        for name in &names {
            filters.push(client.create(name, ints(300).fp_rate(1e-6)).await.unwrap());
        }
        for (side, filter) in filters.iter().enumerate() {
            followers.push(filter.follow(MergeFrom::new(&names[1 - side]).stack()).unwrap());
            let first = (2 * pair + side as i64) << 20;
            filter.bulk_add(first..first + 20_000).await.unwrap();
        }
        for follower in &followers {
            until_caught_up(follower).await;
        }
        filters[0].info().await.unwrap().estimated_fp_rate
    });
    let highest = join_all(pairs).await.into_iter().fold(0.0, f64::max);
    assert!((2e-6..2.4e-6).contains(&highest), "{highest}");
}

#[tokio::test]
async fn a_source_that_has_stacked_the_target_is_followed_only_by_stacking() {
    let (_server, client) = start().await;
    let east = filled(&client, "east", exact(100), 0..10).await;
    let west = filled(&client, "west", exact(100), 10..20).await;
    let eastward = east.follow(MergeFrom::new("west").stack()).unwrap();
    until_caught_up(&eastward).await;
    let error = end_of(west.follow(MergeFrom::new("east")).unwrap()).await;
    assert!(error.message().contains("with --stack"), "{error}");
    until_caught_up(&west.follow(MergeFrom::new("east").stack()).unwrap()).await;
    until_caught_up(&eastward).await;
    for filter in [east, west] {
        assert!(has_all(&filter, 0..20).await && filter.info().await.unwrap().bases.len() == 1);
    }
}

#[tokio::test]
async fn a_mistake_at_the_start_ends_a_follower() {
    let (_server, client) = start().await;
    let target = client.create("f", exact(100)).await.unwrap();
    client.create("other", exact(9999)).await.unwrap();
    let kind = async |from| end_of(target.follow(from).unwrap()).await.kind();
    assert_eq!(kind(MergeFrom::new("none")).await, ErrorKind::FilterNotFound);
    assert_eq!(kind(MergeFrom::new("f")).await, ErrorKind::InvalidRequest);
    let error = end_of(target.follow(MergeFrom::new("other")).unwrap()).await;
    assert!(error.kind() == ErrorKind::Incompatible && error.message().contains("--stack"));
    let secrets = Secrets::new();
    let guarded = Server::start_with(&Vec::from_iter(secrets.token_flags().split_whitespace()));
    for peer in [&guarded, &secrets.serve()] {
        let error = end_of(follow(&target, peer.addr())).await;
        assert!(error.message().contains("--peer-token-file"), "{error}");
    }
    assert_eq!(kind(MergeFrom::new("f").peer("a.invalid:1")).await, ErrorKind::PeerNotAllowed);
    assert!(target.follow(MergeFrom::new("other").dry_run()).is_err());
}

#[tokio::test]
async fn the_command_reports_its_lag_stores_no_secret_and_ends_at_a_signal() {
    let secrets = Secrets::new();
    let peer = secrets.serve();
    filled(&secrets.client(&peer, "admin").await, "f", exact(100), 0..10).await;
    let (server, client) = start().await;
    let target = client.create("f", exact(10)).await.unwrap();
    let mut command = server.cli();
    command.args(["merge", "f", "--from", "f", "--stack", "--follow", "--json"]);
    command.args(["--peer", peer.addr(), "--peer-tls-ca", &secrets.path("ca.crt")]);
    command.args(["--peer-token-file", &secrets.path("read")]);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let first: serde_json::Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
    assert!(first["lag_seconds"].is_number() && first["problem"].is_null(), "{first}");
    assert!(has_all(&target, 0..10).await);
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert!(child.wait().unwrap().success());

    let token = secrets.read("read");
    let files = std::fs::read_dir(server.data_dir()).unwrap();
    let contents = files.filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    for bytes in contents.chain([server.log().into_bytes()]) {
        assert!(!String::from_utf8_lossy(&bytes).contains(token.trim()));
    }
}
