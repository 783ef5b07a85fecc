//! `backup --keep`, and restoring from the place that it makes.

use std::fs;
use std::path::Path;

use bloomsmith_tests::Server;
use tempfile::TempDir;

use crate::cli::backup::{backed_up, children, create, names, with_dir};
use crate::cli::run::{Cli, feed, server_with_filter};

const LONG_AGO: &str = "2020-01-01T00-00-00.000Z";
const FAR_AHEAD: &str = "2999-01-01T00-00-00.000Z";

/// Returns the name of the new backup.
fn back_up(server: &Server, place: &TempDir, keep: usize) -> String {
    let report = with_dir(server, &format!("backup DIR --keep {keep} --json"), place).json();
    let location = Path::new(report["location"].as_str().unwrap());
    location.strip_prefix(place).unwrap().display().to_string()
}

fn put(place: &TempDir, folder: &str, file: &str) {
    let folder = place.path().join(folder);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(file), "something").unwrap();
}

#[test]
fn the_newest_are_kept_and_the_newest_complete_one_is_restored() {
    let server = Server::start();
    let place = TempDir::new().unwrap();
    let made = ["a", "b", "c"].map(|name| {
        create(&server, &[name]);
        back_up(&server, &place, 2)
    });
    assert_eq!(children(&place), made[1..]);

    put(&place, FAR_AHEAD, "000001.bloom");
    let copy = Server::start();
    let report = with_dir(&copy, "restore DIR", &place).ok();
    let newest = place.path().join(&made[2]);
    assert_eq!(report, format!("restored 3 filters from {}\n", newest.display()));
    assert_eq!(names(&copy), ["a", "b", "c"]);
}

#[test]
fn keep_says_what_it_removed() {
    let server = server_with_filter("");
    let place = TempDir::new().unwrap();
    let first = place.path().join(back_up(&server, &place, 1));
    let report = with_dir(&server, "backup DIR --keep 1", &place).ok();
    assert!(report.ends_with(&format!("\nremoved {}\n", first.display())), "{report}");

    let second = place.path().join(&children(&place)[0]);
    put(&place, LONG_AGO, "000001.bloom");
    let report = with_dir(&server, "backup DIR --keep 1 --json", &place).json();
    assert_eq!(report["removed"], serde_json::json!([place.path().join(LONG_AGO), second]));
}

#[test]
fn backups_of_a_server_that_lost_its_data_neither_replace_nor_hide_the_good_one() {
    let server = Server::start();
    let place = TempDir::new().unwrap();
    create(&server, &["a"]);
    let good = back_up(&server, &place, 1);
    let check = |from: &Server, flags: &str, holding: &str| {
        for _ in 0..2 {
            with_dir(from, &format!("backup DIR --keep 1 {flags}"), &place).warns(holding);
        }
        let left = children(&place);
        assert!(left.len() == 2 && left[0] == good, "{left:?}");
        let copy = Server::start();
        assert!(with_dir(&copy, "restore DIR", &place).warns(holding).contains(&good));
        assert_eq!(copy.digest("a"), server.digest("a"));
    };
    check(&server, "--prefix mistyped", "has no filters");
    let wiped = Server::start();
    check(&wiped, "", "has no filters");
    wiped.run("create a --capacity 100").ok();
    check(&wiped, "", "has only empty filters");

    let latest = back_up(&server, &place, 1);
    assert_eq!(children(&place), [latest]);
}

#[test]
fn backups_that_hold_less_do_not_count_against_those_that_hold_more() {
    let server = server_with_filter("");
    let place = TempDir::new().unwrap();
    let first = back_up(&server, &place, 2);
    with_dir(&server, "backup DIR --keep 2 --prefix mistyped", &place).warns("has no filters");
    back_up(&server, &place, 2);
    assert!(children(&place).contains(&first));
}

#[test]
fn an_index_that_does_not_say_counts_as_having_keys() {
    let server = server_with_filter("");
    let place = TempDir::new().unwrap();
    let first = back_up(&server, &place, 1);
    let index = place.path().join(&first).join("index.json");
    fs::write(&index, fs::read_to_string(&index).unwrap().replace("is_empty", "other")).unwrap();
    with_dir(&server, "backup DIR --keep 1", &place).warns("has only empty filters");
    assert!(children(&place).contains(&first));
}

#[test]
fn leftovers_go_unless_their_run_may_still_be_going() {
    let server = server_with_filter("");
    let place = TempDir::new().unwrap();
    let running = back_up(&server, &place, 1);
    fs::remove_file(place.path().join(&running).join("index.json")).unwrap();
    put(&place, LONG_AGO, "000001.bloom");
    with_dir(&server, "restore DIR", &place).exits(1, "unfinished");

    let latest = back_up(&server, &place, 1);
    assert_eq!(children(&place), [running, latest]);
}

#[test]
fn nothing_goes_that_keep_did_not_make() {
    let server = server_with_filter("");
    let place = TempDir::new().unwrap();
    let elsewhere = backed_up(&server);
    std::os::unix::fs::symlink(&elsewhere, place.path().join(LONG_AGO)).unwrap();
    with_dir(&server, "backup DIR", place.path().join("2020-01-01")).ok();
    let annotated = back_up(&server, &place, 1);
    put(&place, &annotated, "notes.txt");
    put(&place, "2020-01-02T00-00-00.000Z", "notes.txt");
    put(&place, "2020-01-03T00-00-00.000Z", "index.json");
    put(&place, "lost+found", "000001.bloom");
    let contents = |name: &String| children(place.path().join(name));
    let others = children(&place);
    let before: Vec<_> = others.iter().map(contents).collect();

    with_dir(&server, "backup DIR --keep 1", &place).exits(0, "is left alone");
    assert_eq!(others.iter().map(contents).collect::<Vec<_>>(), before);
}

#[test]
fn a_clock_that_went_back_does_not_cost_the_new_backup() {
    let server = server_with_filter("");
    let place = TempDir::new().unwrap();
    with_dir(&server, "backup DIR", place.path().join(FAR_AHEAD)).ok();
    let latest = back_up(&server, &place, 1);
    assert_eq!(children(&place), [latest]);
}

#[test]
fn a_wrong_place_or_count_is_refused() {
    let server = server_with_filter("");
    let backup = backed_up(&server);
    with_dir(&server, "backup DIR --keep 2", &backup).exits(1, "is itself a backup");
    with_dir(&server, "backup DIR --keep 0", &backup).exits(2, "at least 1");
    server.run("backup gs://bucket/prefix").exits(1, "gs:// is not supported");
    let current = TempDir::new().unwrap();
    for words in ["backup s3:/bucket/prefix", "backup S3:bucket --keep 1", "restore s3:/bucket"] {
        feed(server.cmd(words).current_dir(&current), "").exits(1, "lacks the two slashes");
    }
    assert!(children(&current).is_empty());
}

#[test]
fn runs_at_once_do_not_remove_each_others_backups() {
    let server = server_with_filter("");
    let place = TempDir::new().unwrap();
    for _ in 0..5 {
        let run = || with_dir(&server, "backup DIR --keep 1 --json", &place);
        std::thread::scope(|scope| {
            scope.spawn(run);
            scope.spawn(run);
        });
        let is_complete = |name: &String| place.path().join(name).join("index.json").exists();
        assert!(children(&place).iter().any(is_complete), "{:?}", children(&place));
    }
}
