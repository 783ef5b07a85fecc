//! The commands on shards.

use std::collections::BTreeSet;

use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::{Server, wait};
use serde_json::json;
use tempfile::TempDir;

use crate::cli::backup::{backed_up, names, with_dir};
use crate::cli::run::{Cli, numbers};
use crate::shards::support::{singly, two_shards_with_second_budget};

/// Each of one server.
async fn start_shards(count: usize) -> Cluster {
    Cluster::plan(count).start_sharded(count, &[]).await
}

/// Creates `f`, with the keys from 0 to 999.
fn fill(server: &Server) {
    server.run("create f --capacity 2000 --fp-rate 1e-12").ok();
    server.feed("add f", numbers(0..1000)).ok();
}

fn assert_has_keys(server: &Server, name: &str) {
    let found = server.feed(&format!("contains {name} --only maybe"), numbers(0..2000)).ok();
    assert_eq!(found, numbers(0..1000));
}

#[tokio::test(flavor = "multi_thread")]
async fn info_shows_the_parts_and_each_base_once() {
    let cluster = start_shards(2).await;
    let server = &cluster[1];
    fill(server);
    server.run("create all --capacity 10").ok();
    server.run("merge all --from f --stack").ok();
    let info = server.run("info all --json").json();
    assert_eq!((&info["part_count"], &info["spec"]["capacity"]), (&json!(2), &json!(10)));
    let text = server.run("info all").ok();
    assert!(text.contains("\nparts            2\n"), "{text}");
    assert!(text.contains("\nbases            1\n"), "{text}");
    let source = server.run("info f --json").json();
    assert_eq!(text.matches(source["uid"].as_str().unwrap()).count(), 1, "{text}");

    server.run("create whole --capacity 10 --scheme guava --funnel utf8").ok();
    assert_eq!(server.run("info whole --json").json()["part_count"], 1);
    assert!(!server.run("info whole").ok().contains("parts"));

    let listed = server.run("list").ok();
    let part_counts: Vec<_> = listed.lines().map(|it| it.split_whitespace().nth(5)).collect();
    assert_eq!(part_counts[1..], [Some("2"), Some("2"), Some("1")], "{listed}");
    assert!(listed.contains("PARTS") && !server.run("list --prefix whole").ok().contains("PARTS"));
}

#[tokio::test(flavor = "multi_thread")]
async fn status_covers_every_shard_and_its_check_names_one_that_is_down() {
    let mut cluster = start_shards(2).await;
    let status = cluster[1].run("status --json").json();
    let shards = [&status["replicas"][0]["shard"], &status["replicas"][1]["shard"]];
    assert_eq!(json!([status["shard_count"], shards]), json!([2, [0, 1]]));
    let text = wait::until("sound shards", async || match cluster[0].run("status --check") {
        ended if ended.code == Some(0) => Ok(ended.ok()),
        ended => Err(ended.stderr.into()),
    })
    .await;
    let cells = |line| text.lines().nth(line).unwrap().split_whitespace().take(3).collect();
    let rows: [Vec<_>; 3] = [0, 1, 2].map(cells);
    let [first, second] = [0, 1].map(|server| cluster.name(server));
    assert_eq!(
        rows,
        [["SHARD", "ADDRESS", "STATE"], ["0", first, "ready"], ["1", second, "ready"]]
    );

    let fault = format!("{second} of shard 1 is unreachable");
    cluster[1].kill();
    wait::until("the check to fail", async || {
        let ended = cluster[0].run("status --check");
        wait::holds(ended.code == Some(1) && ended.stderr.contains(&fault), &ended.stderr)
    })
    .await;

    let alone = Server::start().run("status --json").json();
    assert_eq!(json!([alone["shard_count"], alone["replicas"][0]["shard"]]), json!([0, null]));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_export_is_imported_in_its_parts_and_only_where_they_fit() {
    let cluster = start_shards(2).await;
    let server = &cluster[1];
    fill(server);
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("f.bloom");
    with_dir(server, "export f DIR", &file).ok();
    assert_eq!(with_dir(&cluster[0], "import copy DIR --json", &file).json()["part_count"], 2);
    assert_eq!(server.digest("copy"), server.digest("f"));
    assert_has_keys(server, "copy");
    server.run("clear copy").ok();
    server.feed("import copy - --merge", server.run("export f -").bytes()).ok();
    assert_has_keys(server, "copy");

    let alone = Server::start();
    with_dir(&alone, "import f DIR", &file).exits(1, "sharded");
    with_dir(&alone, "info --offline DIR", &file).exits(1, "sharded");
    fill(&alone);
    let whole = alone.run("export f -").bytes();
    server.feed("import f - --merge", &whole).exits(1, "its part count is 2");
    assert_eq!(server.feed("import whole - --json", &whole).json()["part_count"], 1);
    assert_has_keys(server, "whole");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_is_restored_in_its_parts_on_as_many_shards_or_more() {
    let (two, three) = (start_shards(2).await, start_shards(3).await);
    fill(&two[0]);
    two[0].run("create a-whole --capacity 10 --scheme guava --funnel utf8").ok();
    two[0].run("template set t: --capacity 10").ok();
    let backup = backed_up(&two[1]);

    let server = &three[2];
    with_dir(server, "restore DIR", &backup).ok();
    assert_eq!(server.run("info f --json").json()["part_count"], 2);
    assert_eq!(server.digest("f"), two[0].digest("f"));
    server.run("add t:1 a").ok();
    server.run("clear f").ok();
    with_dir(server, "restore DIR f --merge", &backup).ok();
    assert_has_keys(server, "f");

    server.run("delete f").ok();
    server.run("create f --capacity 2000 --fp-rate 1e-12").ok();
    with_dir(server, "restore DIR --merge", &backup).exits(1, "part_count 3, and its backup 2");
    with_dir(server, "restore DIR --replace", &backup).ok();
    assert_has_keys(server, "f");
    assert_eq!(names(server), ["a-whole", "f", "t:1"]);

    let alone = Server::start();
    with_dir(&alone, "restore DIR", &backup).exits(1, "f has 2 parts, and needs as many shards");
    assert!(names(&alone).is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn dedup_loses_no_line_when_one_shard_runs_out_of_memory() {
    let mut cluster = two_shards_with_second_budget("256KiB").await;
    cluster[0].run("create f --capacity 10k --fp-rate 1e-12").ok();
    let lines = numbers(0..100_000);
    let first = cluster[0].feed("dedup f", &lines);
    assert!(first.stderr.contains("may not be new"), "{}", first.stderr);
    let mut printed = first.exits(1, "raise the server's --max-memory");

    cluster.launch_sharded(1, &singly(2), &[]);
    cluster.settle_shards(0..2).await;
    printed += &cluster[0].feed("dedup f", &lines).ok();
    assert!(BTreeSet::from_iter(printed.lines()) == BTreeSet::from_iter(lines.lines()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_with_a_shard_down_fails_and_leaves_no_index() {
    let mut cluster = start_shards(2).await;
    fill(&cluster[0]);
    cluster[1].kill();
    let dir = TempDir::new().unwrap();
    let ended = with_dir(&cluster[0], "backup DIR --timeout 2s", &dir);
    assert_eq!(ended.code, Some(1), "{}", ended.stderr);
    assert!(!dir.path().join("index.json").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn bench_fills_every_part_and_a_dry_run_is_near_the_true_size() {
    let cluster = start_shards(2).await;
    let server = &cluster[1];
    let flags = "--capacity 250 --fp-rate 1e-12 --batch 100 --callers 4 --duration 0s --json";
    let result = server.run(&format!("bench {flags}")).json();
    let yeses = ["add", "present", "absent"].map(|phase| &result[phase]["yes"]);
    assert_eq!(json!([result["filter"]["part_count"], yeses]), json!([2, [250, 400, 0]]));
    assert!(names(server).is_empty());

    let size = |words| server.run(words).json()["size_bytes"].as_f64().unwrap();
    let planned = size("create f --capacity 1M --dry-run --json");
    let taken = size("create f --capacity 1M --json");
    assert!((1.0..1.01).contains(&(taken / planned)), "{taken} for {planned}");
}

#[tokio::test(flavor = "multi_thread")]
async fn remove_replicas_reaches_another_shard_and_recover_concerns_the_called_one() {
    let mut cluster = Cluster::plan(4);
    (0..4).for_each(|server| cluster.launch_sharded(server, &[0..1, 1..4], &[]));
    cluster.settle_shards(0..4).await;
    fill(&cluster[0]);
    cluster[1].run("recover").exits(1, "cannot recover from this replica");

    let words = format!("remove-replicas {} --json --timeout 60s", cluster.name(3));
    let members = cluster[0].run(&words).json();
    let mut rest = [1, 2].map(|server| cluster.name(server));
    let mut members: Vec<_> =
        members["members"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    members[1..].sort_unstable();
    rest.sort_unstable();
    assert_eq!(members, [cluster.name(0), rest[0], rest[1]]);
    assert_has_keys(&cluster[0], "f");
}
