//! Several addresses, consistency, and the commands that concern replicas.

use std::process::Command;

use bloomsmith_proto::{self as pb, ReplicaState};
use bloomsmith_tests::{Proxy, bloomsmith};
use serde_json::json;

use crate::cli::run::{Cli, feed, server_with_filter};
use crate::sdk::front::Front;

/// The value of `--server`.
impl Cli for str {
    fn cmd(&self, words: &str) -> Command {
        let mut command = bloomsmith();
        command.args(["--server", self]).args(words.split_whitespace());
        command
    }
}

#[test]
fn a_command_finds_the_replica_that_works() {
    let server = server_with_filter("");
    let frozen = Proxy::start(server.addr());
    frozen.freeze();
    let both = format!("{},{}", frozen.addr(), server.addr());
    both.run("add f a").ok();
    assert_eq!(both.run("contains f a b").ok(), "maybe\ta\nno\tb\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn consistency_comes_from_the_flag_before_the_environment() {
    let server = server_with_filter("");
    let [majority, local] = [(); 2].map(|()| Front::start(server.addr()));
    majority.set_health("local", false).await;
    local.set_health("", false).await;
    let both = format!("{},{}", majority.addr, local.addr);
    let run = |words, variable| feed(both.cmd(words).env("BLOOMSMITH_CONSISTENCY", variable), "");

    both.run("list").ok();
    run("list --consistency majority", "local").ok();
    assert_eq!(majority.script().calls.len(), 2);
    run("list", "local").ok();
    both.run("--consistency local list").ok();
    assert_eq!(local.script().calls.len(), 2);
    run("list", "all").exits(2, "majority, local");
}

#[tokio::test(flavor = "multi_thread")]
async fn status_shows_each_replica_and_remove_replicas_those_that_remain() {
    let server = server_with_filter("");
    let front = Front::start(server.addr());
    front.set_health("", false).await;
    let replica = |address: &str, state: ReplicaState| pb::ReplicaStatus {
        address: address.into(),
        state: state.into(),
        ..Default::default()
    };
    let replicas = vec![
        pb::ReplicaStatus {
            called: true,
            leader: true,
            version: "1.2.3".into(),
            memory_bytes: Some(64),
            memory_limit_bytes: Some(1 << 30),
            disk_free_bytes: Some(2 << 30),
            warnings: vec!["low\n".into()],
            ..replica("a:1", ReplicaState::Degraded)
        },
        pb::ReplicaStatus {
            lag: Some(prost_types::Duration { seconds: 3, nanos: 250_000_001 }),
            clock_skew_millis: Some(-1500),
            problem: "refused\x1b[2J".into(),
            ..replica("b:1", ReplicaState::Unreachable)
        },
    ];
    front.script().status = pb::GetStatusResponse {
        replicas,
        filter_count: 1,
        memory_bytes: 64,
        memory_limit_bytes: 1 << 30,
        ..Default::default()
    };
    let expected = r"ADDRESS  STATE        LEADER  LAG       SKEW    VERSION  MEMORY           FREE DISK  PROBLEM
a:1      degraded     yes     0s        -       1.2.3    64 B of 1.0 GiB  2.0 GiB    -
b:1      unreachable  no      3s 250ms  -1.50s  -        -                -          refused\u{1b}[2J

a:1 is not ready, and holds 1 filter in 64 B of 1.0 GiB
warning from a:1: low\n
";
    assert_eq!(front.addr.run("status").ok(), expected);
    let faults = "a:1 is degraded; a:1 has a warning; b:1 is unreachable; b:1 has a problem\n";
    assert_eq!(front.addr.run("status --check").exits(1, faults), expected);
    let status = front.addr.run("status --json").json();
    assert_eq!((&status["ready"], &status["cluster_id"]), (&json!(false), &json!(null)));
    assert_eq!(status["replicas"][1]["state"], "unreachable");
    assert_eq!(status["replicas"][1]["lag_seconds"], 3.250_000_001);

    assert_eq!(front.addr.run("remove-replicas b:1 c:1").ok(), "the members are now a:1\n");
    front.addr.run("remove-replicas").exits(2, "ADDR");
}

#[tokio::test(flavor = "multi_thread")]
async fn recover_needs_consent_and_one_address() {
    let server = server_with_filter("");
    let front = Front::start(server.addr());
    let refused = front.addr.run("recover").exits(1, "--accept-loss");
    assert_eq!(refused, "keys may be lost\naccepted: false\n");
    assert_eq!(front.addr.run("recover --accept-loss").ok(), "keys may be lost\naccepted: true\n");

    let both = format!("{},{}", front.addr, server.addr());
    both.run("recover --accept-loss").exits(2, "one replica");
    assert_eq!(front.script().calls.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_timeout_tells_the_last_error_before_it() {
    let server = server_with_filter("");
    let front = Front::start(server.addr());
    front.script().refusal = Some((tonic::Code::Unavailable, pb::ErrorReason::NoMajority));
    // The retries take over 2 s.
    front
        .addr
        .run("--timeout 2s contains f a")
        .exits(1, "in 2s. Before that, ERROR_REASON_NO_MAJORITY");
}
