//! Backups in a bucket. Those that are ignored need SeaweedFS's `weed`.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::own_address;
use bloomsmith_tests::wait::{WAIT_TIMEOUT, block_until_true};
use serde_json::json;
use tempfile::TempDir;

use crate::cli::backup::{create, names};
use crate::cli::run::{Cli, Ended, feed, numbers};

const KEY_ID: &str = "test-key";
const SECRET: &str = "test-secret";

/// A command that can reach no store but `endpoint`, and asks nobody for credentials.
fn with_store(server: &Server, words: &str, endpoint: &str) -> Command {
    let mut command = server.cmd(words);
    command.env_clear();
    command.env("AWS_ENDPOINT_URL", endpoint);
    command.env("AWS_ACCESS_KEY_ID", KEY_ID);
    command.env("AWS_SECRET_ACCESS_KEY", SECRET);
    command
}

/// A SeaweedFS with the bucket `backups`. It has a loopback address to itself, and its usual ports.
struct Store {
    process: Child,
    ip: String,
    dir: TempDir,
}

impl Store {
    fn start() -> Self {
        let ip = own_address().split_once(':').unwrap().0.to_owned();
        let dir = TempDir::new().unwrap();
        let credentials = json!([{ "accessKey": KEY_ID, "secretKey": SECRET }]);
        let user = json!({ "name": "test", "credentials": credentials, "actions": ["Admin"] });
        fs::write(dir.path().join("s3.json"), json!({ "identities": [user] }).to_string()).unwrap();
        let process = Command::new("weed")
            .current_dir(&dir)
            .env_remove("AWS_ACCESS_KEY_ID")
            .args(["server", "-ip", &ip, "-dir=.", "-s3", "-s3.config=s3.json"])
            .args(["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"])
            .args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("weed, from SeaweedFS");
        let store = Self { process, ip, dir };
        block_until_true("S3's port", || TcpStream::connect((&*store.ip, 8333)).is_ok());
        store.shell("s3.bucket.create -name backups");
        store
    }

    fn shell(&self, line: &str) -> String {
        let mut shell = Command::new("weed");
        shell.current_dir(&self.dir).args(["shell", "-master", &format!("{}:9333", self.ip)]);
        shell.args(["-filer", &format!("{}:8888", self.ip)]);
        feed(&mut shell, format!("{line}\n")).exits(0, "")
    }

    fn cmd(&self, server: &Server, words: &str) -> Command {
        with_store(server, words, &format!("http://{}:8333", self.ip))
    }

    fn run(&self, server: &Server, words: &str) -> Ended {
        feed(&mut self.cmd(server, words), "")
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs SeaweedFS"]
fn backups_go_to_a_bucket_are_pruned_and_come_back() {
    let store = Store::start();
    let server = Server::start();
    create(&server, &["a"]);
    store.run(&server, "backup s3://backups/place/by-hand").ok();
    store.run(&server, "backup s3://backups/place/by-hand/").exits(1, "not empty");
    let back_up = || {
        let report = store.run(&server, "backup s3://backups/place --keep 2 --json").json();
        report["location"].as_str().unwrap().to_owned()
    };
    let oldest = back_up();
    let middle = back_up();
    // It is uploaded in several parts.
    server.run("create large --capacity 20M").ok();
    server.feed("add large", numbers(0..10_000)).ok();
    let newest = back_up();

    let copy = Server::start();
    let report = store.run(&copy, "restore s3://backups/place --skip-existing").ok();
    assert_eq!(report, format!("restored 2 filters from {newest}\n"));
    for name in names(&server) {
        assert_eq!(copy.digest(&name), server.digest(&name));
    }
    store.run(&copy, &format!("restore {oldest} --replace")).exits(1, "it is no backup");
    store.run(&copy, &format!("restore {middle} --replace")).ok();
    store.run(&copy, "restore s3://backups/place/by-hand --merge").ok();

    let missing = store.run(&copy, "restore s3://missing/place");
    let expected = format!(
        "error: cannot read s3://missing/place: the request to http://{}:8333 failed: \
         The specified bucket does not exist (404 Not Found)\n",
        store.ip
    );
    assert_eq!((missing.code, missing.stderr), (Some(1), expected));
    let with_secret = |secret: &str| {
        let mut command = store.cmd(&server, "backup s3://backups/other");
        feed(command.env("AWS_SECRET_ACCESS_KEY", secret).env("AWS_SESSION_TOKEN", ""), "")
    };
    with_secret("wrong").exits(1, "403");
    with_secret(&format!("{SECRET}\n")).ok();
}

#[test]
fn a_setting_that_cannot_work_is_named() {
    let server = Server::start();
    let endpoint = format!("http://{}", own_address());
    for (name, value) in [
        ("AWS_ENDPOINT_URL", "127.0.0.1:9000"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:99999"),
        ("AWS_ACCESS_KEY_ID", "two\nlines"),
        ("AWS_REGION", "eu west"),
    ] {
        let mut command = with_store(&server, "backup s3://bucket/prefix", &endpoint);
        feed(command.env(name, value), "").exits(1, name);
    }
    feed(&mut with_store(&server, "backup s3://", &endpoint), "").exits(1, "s3://BUCKET/PREFIX");
}

#[test]
fn a_store_that_is_silent_or_absent_is_named_once_within_the_timeout() {
    let server = Server::start();
    let silent = TcpListener::bind(own_address()).unwrap();
    let silent_address = silent.local_addr().unwrap().to_string();
    for (address, cause) in [(silent_address, "timed out"), (own_address(), "refused")] {
        let endpoint = format!("http://{address}");
        let began = Instant::now();
        let words = "backup s3://bucket/prefix --timeout 2s";
        let ended = feed(&mut with_store(&server, words, &endpoint), "");
        assert!(began.elapsed() < WAIT_TIMEOUT / 2);
        assert_eq!(ended.stderr.matches(&endpoint).count(), 1, "{}", ended.stderr);
        assert!(ended.stderr.len() < 200, "{}", ended.stderr);
        ended.exits(1, cause);
    }
}
