//! A filter a day, searched together.

use std::fs;

use bloomsmith_tests::Server;

use crate::recipes::page::blocks;
use crate::recipes::shell::Shell;

#[test]
fn a_search_names_the_days_of_each_key() {
    let server = Server::start();
    let shell = Shell::of(&server);
    fs::write(shell.path("users.txt"), "alice\ncarol\nbob\n").unwrap();
    let [adds, search, output, absent] = blocks("Search daily filters");
    shell.run(adds).ok();
    let printed = shell.run(search).ok();
    // The page has spaces for the tabs.
    assert_eq!(words(&printed), words(output));
    assert_eq!(shell.run(absent).exits(0, "searched 2 filters for 3 keys: 2 maybe"), "carol\n");
}

fn words(text: &str) -> Vec<Vec<&str>> {
    text.lines().map(|line| line.split_whitespace().collect()).collect()
}
