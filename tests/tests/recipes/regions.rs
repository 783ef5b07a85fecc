//! Two servers that follow each other.

use std::process::Stdio;

use bloomsmith_tests::{KilledOnDrop, Server, wait};

use crate::cli::run::{Cli, numbers};
use crate::recipes::page::blocks;
use crate::recipes::shell::Shell;

#[test]
fn each_region_comes_to_have_the_keys_of_both() {
    let servers = [Server::start(), Server::start()];
    let [script] = blocks("Two regions");
    // As if a supervisor had run it once already.
    let create = script.lines().next().unwrap();
    servers.iter().for_each(|server| drop(Shell::of(server).run(create).ok()));
    let shells = servers.each_ref().map(Shell::of);
    let followers = [0, 1].map(|side| {
        let script = format!("other={}\n{script}", servers[1 - side].addr());
        KilledOnDrop(shells[side].command(&script).stdout(Stdio::null()).spawn().unwrap())
    });

    // Not `ok`: the commands may warn that a filter is above its own half of the rate.
    let output = |server: &Server, words, keys| {
        let ended = server.feed(words, numbers(keys));
        assert_eq!(ended.code, Some(0), "{}", ended.stderr);
        String::from_utf8(ended.stdout).unwrap()
    };
    output(&servers[0], "add seen", 0..150_000);
    output(&servers[1], "add seen", 150_000..300_000);
    for server in &servers {
        wait::block_until_true("the other region's keys", || {
            output(server, "contains seen --only no", 0..300_000).is_empty()
        });
        let hits = output(server, "contains seen --only maybe", 300_000..700_000);
        assert!(hits.lines().count() <= 450, "the rate is above 0.001");
    }
    for mut follower in followers {
        assert!(follower.0.try_wait().unwrap().is_none());
    }
}
