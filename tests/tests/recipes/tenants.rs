//! A filter for each tenant, made by its first add, behind a token that sees no other.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::{Duration, Instant};

use bloomsmith_tests::Server;
use tempfile::TempDir;

use crate::recipes::page::blocks;
use crate::recipes::shell::Shell;

const HEADING: &str = "A filter for each tenant";

const ADMIN: &str = "bloomsmith --token-file admin-token";

/// A server that is set up as the page says, and knows its tenants' tokens.
struct Service {
    shell: Shell,
    _server: Server,
    _tokens: TempDir,
}

impl Service {
    fn start() -> Self {
        let tokens = TempDir::new().unwrap();
        let [admin, scoped] = ["admin-token", "scoped-tokens"].map(|it| tokens.path().join(it));
        fs::write(&admin, "the-token-of-the-administrator").unwrap();
        fs::write(&scoped, "").unwrap();
        let server = Server::start_with(&[
            &format!("--admin-token-file={}", admin.display()),
            &format!("--scoped-token-file={}", scoped.display()),
        ]);
        let shell = Shell::of(&server);
        symlink(admin, shell.path("admin-token")).unwrap();
        symlink(scoped, shell.path("scoped-tokens")).unwrap();

        let [set_up, ..] = blocks::<3>(HEADING);
        shell.run(set_up).ok();
        // Its line is the file's last.
        let deadline = Instant::now() + Duration::from_secs(60);
        while shell.run("bloomsmith --token-file globex-token list").code != Some(0) {
            assert!(Instant::now() < deadline, "the server has not loaded the tokens");
            std::thread::sleep(Duration::from_millis(50));
        }
        Self { shell, _server: server, _tokens: tokens }
    }
}

#[test]
fn a_first_add_creates_the_filter_and_a_query_does_not() {
    let Service { shell, .. } = &Service::start();
    let [_, as_acme, _] = blocks(HEADING);
    let output = shell.run(as_acme).ok();
    assert!(output.starts_with("no\talice\n"), "{output}");
    assert!(output.ends_with("maybe\talice\n"), "{output}");
    shell.run("bloomsmith --token-file acme-token contains tenant:acme:other alice").ok();

    let filters = shell.run(&format!("{ADMIN} list --json")).json();
    assert_eq!(filters.as_array().unwrap().len(), 1);
    assert_eq!(filters[0]["name"], "tenant:acme:seen");
    assert_eq!(filters[0]["policy"]["idle_ttl_seconds"], 30.0 * 86_400.0);
    assert_eq!(filters[0]["policy"]["max_bytes"], 1 << 20);
}

#[test]
fn another_tenant_learns_nothing_of_the_filter() {
    let Service { shell, .. } = &Service::start();
    let [_, as_acme, as_globex] = blocks(HEADING);
    let before = shell.run(as_globex).stderr;
    shell.run(as_acme).ok();
    let after = shell.run(as_globex);
    assert_eq!(after.stderr, before);
    assert_eq!(after.exits(1, "does not have the read role"), "");
    let listed = shell.run("bloomsmith --token-file globex-token list --json").json();
    assert_eq!(listed, serde_json::json!([]));
}

#[test]
fn a_tenant_at_its_cap_keeps_its_keys_and_stops_no_other() {
    let Service { shell, .. } = &Service::start();
    let [_, as_acme, _] = blocks(HEADING);
    shell.run(as_acme).ok();
    let acme = "bloomsmith --token-file acme-token";
    shell.run(&format!("seq 1000000 | {acme} add tenant:acme:seen")).exits(1, "past its cap");
    shell.run(&format!("{acme} contains tenant:acme:seen --expect maybe alice")).ok();
    shell.run("bloomsmith --token-file globex-token add tenant:globex:seen bob").ok();
}
