//! A revocation list on three replicas, rebuilt while tokens are revoked.

mod database;
mod recipe;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use bloomsmith_client::{Client, LiveCopy};
use bloomsmith_tests::cluster::Cluster;
use futures_util::future::{join_all, try_join_all};

use crate::recipes::page::blocks;
use database::Database;
use recipe::{MAX_STALENESS, is_revoked, rebuild, revoke, watch};

/// Three replicas, a client and a copy through each, and an empty list.
async fn start() -> (Cluster, Vec<Client>, Vec<LiveCopy>, Database) {
    let cluster = Cluster::plan(3).start().await;
    let db = Database::default();
    let clients = join_all((0..3).map(|replica| cluster.client(replica))).await;
    rebuild(&db, &clients[0]).await.unwrap();
    let copies = try_join_all(clients.iter().map(watch)).await.unwrap();
    (cluster, clients, copies, db)
}

async fn assert_revoked(db: &Database, copies: &[LiveCopy], tokens: &[impl AsRef<str>]) {
    tokio::time::sleep(MAX_STALENESS).await;
    let check = async |copy, token| {
        assert!(is_revoked(db, copy, token).await.unwrap(), "{token} was lost");
    };
    for copy in copies {
        join_all(tokens.iter().map(|token| check(copy, token.as_ref()))).await;
    }
}

#[test]
fn the_page_shows_the_code_that_runs() {
    let [shown] = blocks("Rebuild a revocation list");
    let (_, run) = include_str!("recipe.rs").split_once("use super::Database;\n\n").unwrap();
    assert_eq!(shown, run);
}

#[tokio::test]
async fn a_rebuild_drops_expired_tokens_and_keeps_one_revoked_after_its_read() {
    let (_cluster, clients, copies, db) = start().await;
    for token in ["old", "expired"] {
        revoke(&db, &clients[1], token).await.unwrap();
    }
    db.expire("expired");

    let stalled = db.stall_next_read();
    let meanwhile = async {
        let _stall = stalled.await.unwrap();
        revoke(&db, &clients[1], "late").await.unwrap();
        assert_revoked(&db, &copies, &["old", "late"]).await;
    };
    tokio::join!(rebuild(&db, &clients[0]), meanwhile).0.unwrap();

    assert_revoked(&db, &copies, &["old", "late"]).await;
    assert!(!clients[2].filter("revoked").contains("expired").await.unwrap());
    assert!(!is_revoked(&db, &copies[2], "valid").await.unwrap());
}

#[tokio::test]
async fn a_rebuild_that_crashed_does_no_harm_and_is_simply_run_again() {
    let (_cluster, clients, copies, db) = start().await;
    revoke(&db, &clients[1], "before").await.unwrap();
    let stalled = db.stall_next_read();
    tokio::select! {
        outcome = rebuild(&db, &clients[0]) => unreachable!("it did not stall: {outcome:?}"),
        stall = stalled => drop(stall.unwrap()),
    }
    for token in ["after", "expired"] {
        revoke(&db, &clients[1], token).await.unwrap();
    }
    assert_revoked(&db, &copies, &["before", "after"]).await;

    db.expire("expired");
    rebuild(&db, &clients[2]).await.unwrap();
    assert_revoked(&db, &copies, &["before", "after"]).await;
    assert!(!clients[0].filter("revoked").contains("expired").await.unwrap());
}

#[tokio::test]
async fn no_revocation_that_races_a_swap_is_lost_even_when_a_replica_is() {
    let (mut cluster, _, copies, db) = start().await;
    let patient = Client::builder(cluster.addrs(0..3)).timeout(Duration::from_secs(60));
    let connect = async |_| patient.clone().retries(u32::MAX).connect().await.unwrap();
    let clients = join_all((0..4).map(connect)).await;
    let revoked = RefCell::new(Vec::new());
    let mut running = &copies[..];

    for round in 0..24 {
        let is_swapped = Cell::new(false);
        let keep_revoking = async |revoker: usize| {
            for number in (0..).take_while(|_| !is_swapped.get()) {
                let token = format!("{round}-{revoker}-{number}");
                revoke(&db, &clients[revoker % clients.len()], &token).await.unwrap();
                revoked.borrow_mut().push(token);
            }
        };
        let swap = async {
            rebuild(&db, &clients[0]).await.unwrap();
            is_swapped.set(true);
        };
        let stalled = db.stall_next_read();
        let outage = async {
            let _stall = stalled.await.unwrap();
            if round == 16 {
                cluster[2].kill();
                running = &copies[..2];
            }
        };
        tokio::join!(join_all((0..16).map(keep_revoking)), swap, outage);
        // Now, since the next rebuild would bring a lost token back from the database.
        assert_revoked(&db, running, &revoked.take()).await;
    }
}
