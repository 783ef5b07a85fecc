//! Moving a live application from RedisBloom.

use bloomsmith_tests::Server;

use crate::cli::mock_redis::{SCAN_OF_250, SCAN_OF_1000, replaying};
use crate::cli::run::{Cli, numbers};
use crate::recipes::page::blocks;
use crate::recipes::shell::Shell;

#[test]
fn no_key_is_lost_on_the_way_from_redis() {
    let server = Server::start();
    let shell = Shell::of(&server);
    let [import, catch_up] = blocks("Moving a live application");
    let run =
        |script, scan| shell.run(&format!("redis=redis://{}\n{script}", replaying(scan))).ok();
    let missed = || server.feed("contains seen --only no", numbers(0..1500)).ok().lines().count();

    run(import, SCAN_OF_250);
    // Old writers give Redis alone the keys up to 800. New ones give both the rest, also after
    // the second scan has passed.
    server.feed("add seen", numbers(800..1500)).ok();
    assert!(missed() > 500);
    run(catch_up, SCAN_OF_1000);
    assert_eq!(missed(), 0);
}
