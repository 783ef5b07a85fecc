//! Two servers that follow each other.

use bloomsmith_tests::{Server, wait};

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
        shells[side].command(&format!("other={}\n{script}", servers[1 - side].addr())).spawn()
    });

    servers[0].feed("add seen", numbers(0..150_000)).ok();
    servers[1].feed("add seen", numbers(150_000..300_000)).ok();
    for server in &servers {
        wait::block_until_true("the other region's keys", || {
            server.feed("contains seen --only no", numbers(0..300_000)).ok().is_empty()
        });
        let hits = server.feed("contains seen --only maybe", numbers(300_000..700_000)).ok();
        assert!(hits.lines().count() <= 450, "the rate is above 0.001");
    }
    for mut follower in followers.map(Result::unwrap) {
        assert!(follower.try_wait().unwrap().is_none());
        follower.kill().unwrap();
        follower.wait().unwrap();
    }
}
