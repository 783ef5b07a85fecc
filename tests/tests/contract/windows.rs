//! Windows on the real clock. A slow machine checks fewer moments, but cannot fail a test.

use std::time::{Duration, Instant};

use bloomsmith_tests::wait::{holds, until};

use crate::contract::mock_peer::{MockPeer, updates_of};
use crate::contract::support::*;

const WINDOW: Duration = Duration::from_secs(1);

/// 1.25 windows, and the jitter that the server allows its clock.
const GONE_BY: Duration = Duration::from_millis(1250 + 5);

#[tokio::test]
async fn a_key_lasts_a_window_from_its_latest_add_and_not_much_longer() {
    let server = Server::start();
    let filter = Remote::new(&server, "f", windowed(exact(1000), WINDOW)).await;
    // When each key's latest add was sent and acknowledged. The adds span slots, so some come just
    // before a slot turns, and each renews key 0.
    let mut adds = vec![(Instant::now(), Instant::now())];
    let mut present = 0;
    while adds.len() <= 25 || present > 0 {
        if let number @ ..=25 = adds.len() {
            let sent = Instant::now();
            filter.add(keys(["word-0".into(), format!("word-{number}")])).await.unwrap();
            adds[0] = (sent, Instant::now());
            adds.push(adds[0]);
        }
        let asked = Instant::now();
        let answers = filter.contains(words(0..adds.len())).await.unwrap();
        for (key, (&maybe, &(sent, acknowledged))) in answers.iter().zip(&adds).enumerate() {
            assert!(maybe || sent.elapsed() >= WINDOW, "key {key} went early");
            assert!(!maybe || asked - acknowledged <= GONE_BY, "key {key} stayed late");
        }
        present = answers.into_iter().filter(|&maybe| maybe).count();
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(filter.add(words(0..26)).await.unwrap().new_count, 26);
}

#[tokio::test]
async fn a_stale_peer_or_an_old_export_revives_nothing() {
    let server = Server::start();
    let filter = Remote::new(&server, "f", windowed(exact(1000), WINDOW)).await;
    let empty_file = filter.export(Native).await.unwrap();
    // On a slow machine the keys may expire before the export, which then has nothing to revive.
    let file = until("an export that holds the keys", async || {
        filter.add(words(0..100)).await.unwrap();
        let file = filter.export(Native).await.unwrap();
        let hits = filter.hits(words(0..100)).await;
        holds(hits == 100, &hits).map(|()| file)
    })
    .await;
    assert!(file.len() > empty_file.len(), "the export has no layer");
    tokio::time::sleep(GONE_BY).await;

    let stale = MockPeer::start(&updates_of(&file), None);
    let copy = filter.sibling("copy");
    assert_eq!(filter.merge(from_peer(stale.addr(), "f")).await.unwrap().added_bits, 0);
    filter.import(merging(), &file).await.unwrap();
    copy.import(creating(), &file).await.unwrap();
    for filter in [filter, copy] {
        assert_eq!(filter.hits(words(0..100)).await, 0);
        assert_eq!(filter.info().await.layers, []);
    }
}

#[tokio::test]
async fn an_idle_filter_gives_its_memory_back_and_keeps_the_promise_of_it() {
    let server = Server::start_with(&["--max-memory", "1MiB"]);
    let idle = Remote::new(&server, "idle", windowed(exact(50_000), WINDOW)).await;
    let unwritten = idle.info().await;
    idle.add(words(0..100)).await.unwrap();
    until_true("the memory to come back", async || idle.info().await.size_bytes == 0).await;
    let info = idle.info().await;
    assert_eq!(info, pb::FilterInfo { write_time: info.write_time, ..unwritten });
    let nearly_all = raw(1000 << 13, 4);
    refused(idle.sibling("next").create(nearly_all).await, Reason::MemoryExhausted, &["reserve"]);
}
