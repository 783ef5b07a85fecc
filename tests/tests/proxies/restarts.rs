//! Deduplicating through nginx at its defaults.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};

use bloomsmith_client::{Added, Client, Spec};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::own_address;
use bloomsmith_tests::nginx::Nginx;
use futures_util::{StreamExt, stream};

use crate::cli::run::{Cli, Ended, spawn};

const LINES: usize = 1_000_000;

/// Each comes twice in a row, so a repeat is in doubt whenever a first time is.
fn lines() -> impl Iterator<Item = String> {
    (0..LINES).map(|number| format!("event-{}\n", number / 2))
}

fn start() -> (Server, Nginx) {
    let server = Server::start_at(&own_address(), &[]);
    server.run("create f --capacity 1M --fp-rate 1e-12").ok();
    let nginx = Nginx::at_its_defaults(&server);
    (server, nginx)
}

#[test]
#[ignore = "needs nginx"]
fn dedup_repeats_no_line() {
    let (_server, nginx) = start();
    let ended = nginx.feed("dedup f", lines().collect::<String>());
    assert_eq!(ended.stderr, "");
    assert!(ended.ok() == lines().step_by(2).collect::<String>());
}

#[test]
#[ignore = "needs nginx"]
fn dedup_loses_no_line_through_a_restart_and_warns_of_any_repeat() {
    let (mut server, nginx) = start();
    let mut dedup = spawn(&mut nginx.cmd("dedup f"));
    let mut input = dedup.stdin.take().unwrap();
    let feeding =
        std::thread::spawn(move || input.write_all(lines().collect::<String>().as_bytes()));
    let mut printed = Vec::new();
    for line in BufReader::new(dedup.stdout.take().unwrap()).lines() {
        printed.push(line.unwrap() + "\n");
        if printed.len() == LINES / 10 {
            server.restart();
        }
    }
    feeding.join().unwrap().unwrap();
    let ended = Ended::wait(dedup);
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    let has_repeats = printed.len() > LINES / 2;
    assert!(!has_repeats || ended.stderr.contains("may not be new"), "{}", ended.stderr);
    printed.dedup();
    assert!(printed.into_iter().eq(lines().step_by(2)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nginx"]
async fn through_a_restart_only_keys_marked_unknown_come_twice() {
    let (mut server, nginx) = start();
    let client = Client::connect(&nginx.addr).await.unwrap();
    let filter = client.create("g", Spec::capacity(1_000_000).fp_rate(1e-12)).await.unwrap();
    let mut answers = filter.add_stream(stream::iter(lines()));
    let mut met = HashSet::new();
    let mut answered = 0;
    let mut unknown = 0;
    while let Some(answer) = answers.next().await {
        let (line, added) = answer.unwrap();
        let truth = if met.insert(line) { Added::New } else { Added::Seen };
        assert!(added == truth || added == Added::Unknown, "line {answered} is {added:?}");
        unknown += usize::from(added == Added::Unknown);
        answered += 1;
        if answered == LINES / 5 {
            server.restart();
        }
    }
    assert_eq!(answered, LINES);
    // One stream has at most 1,000 KiB of them.
    assert!(unknown < LINES / 8, "{unknown}");
}
