//! nginx with TLS and several replicas, and the usual mistakes in setting it up.

use bloomsmith_tests::cluster::{Cluster, own_address};
use bloomsmith_tests::nginx::{Nginx, documented_block};
use bloomsmith_tests::secrets::Secrets;
use bloomsmith_tests::wait::block_until_true;

use crate::cli::run::Cli;

#[test]
#[ignore = "needs nginx"]
fn the_documented_settings_for_three_replicas_verify_them_and_outlast_one() {
    let secrets = Secrets::new();
    let mut cluster = Cluster::plan(3);
    let mut names = vec!["bloom.example.com"];
    names.extend((0..3).map(|replica| cluster.name(replica).split_once(':').unwrap().0));
    secrets.issue(&names);
    let flags = secrets.flags();
    let mut block = documented_block(1).replace("/etc/bloomsmith/", &secrets.path(""));
    for (replica, host) in ["a", "b", "c"].iter().enumerate() {
        cluster.launch(replica, 0..3, &flags.split_whitespace().collect::<Vec<_>>());
        block = block.replace(&format!("{host}.example.com:50051"), cluster.name(replica));
    }
    let [ca, token] = ["ca.crt", "admin"].map(|file| secrets.path(file));
    let access = format!("--tls-ca {ca} --tls-server-name bloom.example.com --token-file {token}");

    let nginx = Nginx::start(|addr| block.replace("0.0.0.0:8443", addr));
    let run = |words: &str| nginx.run(&format!("{access} {words}"));
    block_until_true("sound replicas", || run("status --check").code == Some(0));
    run("create f --capacity 100").ok();
    run("add f a").ok();
    cluster[0].kill();
    for _ in 0..3 {
        assert_eq!(run("--timeout 1m contains f a").ok(), "maybe\ta\n");
    }

    let stranger = Secrets::new();
    let block = block.replace(&ca, &stranger.path("ca.crt"));
    let distrustful = Nginx::start(|addr| block.replace("0.0.0.0:8443", addr));
    distrustful.run(&format!("{access} list")).exits(1, "HTTP status 502");
}

#[test]
#[ignore = "needs nginx"]
fn a_proxy_without_http2_or_a_caller_without_tls_is_explained() {
    let secrets = Secrets::new();
    let [certificate, key, ca] = ["tls.crt", "tls.key", "ca.crt"].map(|file| secrets.path(file));
    let listening_with = |words: &str| {
        let pair = format!("ssl_certificate {certificate}; ssl_certificate_key {key};");
        Nginx::start(|addr| format!("server {{ listen {addr} {words}; {pair} }}"))
    };
    listening_with("").run("list").exits(1, "does not speak HTTP/2");
    listening_with("ssl http2").run("list").exits(1, "wants TLS");
    let list = format!("list --tls-ca {ca} --tls-server-name 127.0.0.1");
    listening_with("ssl").run(&list).exits(1, "does not speak HTTP/2");
}

#[test]
#[ignore = "needs nginx"]
fn a_502_on_connecting_fails_the_command_as_a_refused_connection_does() {
    let location = format!("location / {{ grpc_pass grpc://{}; }}", own_address());
    Nginx::with_location(&location).run("list --timeout 1h").exits(1, "HTTP status 502");
}
