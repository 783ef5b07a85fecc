//! Values as people type them, and errors that say what to do.

use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::{Server, bloomsmith};
use tempfile::tempdir;

use crate::cli::run::{Cli, feed, numbers};

#[test]
fn every_spelling_is_the_same_spec() {
    let server = Server::start_with(&["--max-filters", "1,000", "--max-memory", "1 GB"]);
    server.run("create f --capacity 1000000 --fp-rate 0.01 --window 24h").ok();
    for flags in [
        "--capacity 1,000,000 --fp-rate 1% --window 24H",
        "--capacity 0.001B --fp-rate 0,01 --window 1D --timeout 30S",
        "--capacity 1m --fp-rate 1/100 --window 1440MIN",
    ] {
        assert_eq!(
            server.run(&format!("create f {flags}")).ok(),
            "f already exists with this spec\n"
        );
    }
}

#[test]
fn a_value_with_two_meanings_is_refused_with_both() {
    let server = Server::start();
    for (words, cause) in [
        ("create f --capacity 10 --window 30M", "minutes or months"),
        ("create f --capacity 10 --window 1h30M", "minutes or months"),
        ("list --timeout 5M", "minutes or months"),
        ("bench --duration 1M", "minutes or months"),
        ("create f --capacity 100.000", "100 to some and 100000 to others"),
        ("create f --capacity 10 --fp-rate 1", "write it as 1%"),
        ("create f --bits 8B --hashes 1", "bytes, bits or billions"),
    ] {
        server.run(words).exits(2, cause);
    }
    let dir = tempdir().unwrap();
    let mut serve = bloomsmith();
    serve.args(["serve", "--listen", "127.0.0.1:0", "--max-memory", "512"]).current_dir(&dir);
    feed(&mut serve, "").exits(2, "write 512MiB");
}

fn assert_refusals_say_what_to_do(cli: &Server) {
    let remedy = "raise the server's --max-memory";
    let ended = cli.run("create big --capacity 100M");
    assert!(ended.stderr.contains("121.5 MiB of memory"), "{}", ended.stderr);
    assert!(ended.stderr.contains("budget of 1.0 MiB"), "{}", ended.stderr);
    assert!(ended.stderr.contains(r#"filter "big""#), "{}", ended.stderr);
    ended.exits(1, remedy);

    cli.run("create growing --capacity 200k").ok();
    let ended = cli.feed("add growing", numbers(0..250_000));
    assert!(ended.stderr.contains(r#"filter "growing""#), "{}", ended.stderr);
    ended.exits(1, remedy);

    cli.run("create small --capacity 1000").ok();
    let ended = cli.run("merge small --from growing");
    assert!(ended.stderr.contains(r#"filter "small""#), "{}", ended.stderr);
    assert!(ended.stderr.contains("(capacity 1000 at a rate of 0.01)"), "{}", ended.stderr);
    assert!(ended.stderr.contains("(capacity 200000 at a rate of 0.01)"), "{}", ended.stderr);
    ended.exits(1, "create the target with the source's spec");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_names_the_filter_the_sizes_and_the_remedy() {
    let flags = ["--max-memory", "1MiB"];
    assert_refusals_say_what_to_do(&Server::start_with(&flags));
    let mut cluster = Cluster::plan(3);
    (0..3).for_each(|replica| cluster.launch(replica, 0..3, &flags));
    cluster.settle(0..3).await;
    let [_, follower, _] = cluster.by_role().await;
    assert_refusals_say_what_to_do(&cluster[follower]);
}
