//! Making a certificate, the usual mistakes in that, and its dates.

use std::process::Command;

use bloomsmith_client::MergeFrom;
use bloomsmith_tests::bloomsmith;
use bloomsmith_tests::cluster::own_address;

use crate::cli::run::{Cli, feed};
use crate::security::support::*;

/// The command of the manual.
fn documented() -> &'static str {
    let page = include_str!("../../../docs/security.md");
    let (_, section) = page.split_once("## Making a certificate").unwrap();
    section.split("```").nth(1).unwrap().strip_prefix("sh").unwrap()
}

/// Secrets whose files a script has replaced.
fn made_by(script: &str) -> Secrets {
    let secrets = Secrets::new();
    feed(Command::new("sh").current_dir(secrets.path("")).args(["-ec", script]), "").exits(0, "");
    secrets
}

fn client_flags(secrets: &Secrets) -> String {
    format!("--tls-ca {} --token-file {}", secrets.path("ca.crt"), secrets.path("admin"))
}

/// A command, a merge, another replica and the server itself must each say `phrase`.
async fn assert_all_say(secrets: &Secrets, phrase: &str) {
    let server = secrets.serve();
    server.run(&format!("list {}", client_flags(secrets))).exits(1, phrase);
    until_logged(&server, phrase).await;

    let merger = Server::start();
    let client = Client::connect(merger.addr()).await.unwrap();
    let target = client.create("f", Spec::capacity(9)).await.unwrap();
    let from = MergeFrom::new("f").peer(server.addr()).peer_tls(secrets.tls());
    assert_fails(target.merge(from).await, ErrorKind::PeerFailed, phrase);

    let sound = Secrets::new();
    sound.write("ca.crt", secrets.read("ca.crt"));
    let replica = serve(&[], &format!("{} --replicas={}", sound.flags(), server.addr()));
    until_logged(&replica, &format!("cannot reach a replica: it {phrase}")).await;
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn the_documented_certificate_serves_clients_and_replicas() {
    let address = own_address();
    let (ip, _) = address.split_once(':').unwrap();
    let secrets = made_by(&documented().replace("DNS:bloom.example.com", &format!("IP:{ip}")));
    let flags = format!("{} --replicas={address}", secrets.flags());
    let replica = Server::start_at(&address, &words(&flags));
    // A replica is ready only once it has dialled itself.
    let check = format!("status --check {}", client_flags(&secrets));
    until("a sound replica", async || {
        let ended = replica.run(&check);
        holds(ended.code == Some(0), &ended.stderr)
    })
    .await;

    let secrets = made_by(documented());
    let server = secrets.serve();
    for name in ["127.0.0.1", "localhost", "bloom.example.com"] {
        server.run(&format!("list --tls-server-name {name} {}", client_flags(&secrets))).ok();
    }
    let misnamed = server.run(&format!("list --tls-server-name a.test {}", client_flags(&secrets)));
    misnamed.exits(1, "is for bloom.example.com, localhost, 127.0.0.1. Dial");
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn a_certificate_that_lacks_an_option_of_the_command_is_explained() {
    let without = |option| made_by(&documented().replace(option, ""));
    let authority = without("-addext basicConstraints=critical,CA:FALSE");
    assert_all_say(&authority, "shows an authority's certificate (CA:TRUE)").await;
    let nameless =
        without("-addext subjectAltName=DNS:bloom.example.com,DNS:localhost,IP:127.0.0.1");
    assert_all_say(&nameless, "has a certificate with no subjectAltName").await;
}

#[test]
#[ignore = "needs openssl"]
fn a_pair_that_cannot_work_stops_the_start_with_the_way_out() {
    for (script, phrase) in [
        ("mv tls.key x; mv tls.crt tls.key; mv x tls.crt", "swap them"),
        ("openssl genrsa -out tls.key 2048", "the key is not that of the first certificate"),
        ("cat ca.crt tls.crt > x; mv x tls.crt", "own certificate first"),
        (
            "openssl pkey -in tls.key -aes256 -passout pass:abcd -out x; mv x tls.key",
            "is encrypted",
        ),
        ("openssl genrsa -traditional -aes256 -passout pass:abcd -out tls.key", "is encrypted"),
    ] {
        let secrets = made_by(script);
        // The data directory is a file, so no mistake can leave a server running.
        let flags = format!(
            "serve --listen 127.0.0.1:0 --data-dir {} {}",
            secrets.path("read"),
            secrets.flags()
        );
        feed(bloomsmith().args(words(&flags)), "").exits(1, phrase);
    }
}

#[tokio::test]
async fn a_certificate_that_is_out_of_date_is_explained() {
    let secrets = Secrets::new();
    secrets.issue_dated(-90, -1);
    assert_all_say(&secrets, "has a certificate that expired at 2").await;
    secrets.issue_dated(1, 90);
    assert_all_say(&secrets, "has a certificate that is not valid until 2").await;
}

#[tokio::test]
async fn an_expired_certificate_makes_a_server_unready_until_it_is_renewed() {
    let secrets = Secrets::new();
    let server = serve(&[], &format!("{ADMIN_PORT} {}", secrets.flags()));
    let held = secrets.client(&server, "read").await;
    let check = format!("status --check {}", client_flags(&secrets));

    secrets.issue_dated(-80, 10);
    until_logged(&server, "a certificate in --tls-cert expires at").await;
    until("the warning", async || {
        let status = held.status().await?;
        holds(status.ready && !status.replicas[0].warnings.is_empty(), &status)
    })
    .await;
    let status = server.run(&check).exits(1, &format!("{} has a warning", server.addr()));
    assert!(status.contains("--tls-cert expires at"), "{status}");
    let lifetime = value(&scrape(&server), r#"certificate_lifetime_seconds{file="tls-cert"}"#);
    assert_eq!(lifetime.map(|seconds| (seconds / 86400.0).round()), Some(90.0));

    secrets.issue_dated(-90, -1);
    until_value(&server, "ready", 0.0).await;
    until_logged(&server, "not ready: it has a certificate that expired").await;

    secrets.issue_dated(-1, 90);
    until_value(&server, "ready", 1.0).await;
    until("a sound server", async || holds(server.run(&check).code == Some(0), &server.log()))
        .await;
}

#[tokio::test]
async fn only_the_authority_that_signed_is_watched() {
    let ending = Secrets::with_authority_dated(-360, 5);
    until_logged(&ending.serve(), "a certificate in --tls-ca expires at").await;

    let secrets = Secrets::with_authority_dated(-1, 99);
    secrets.write("ca.crt", format!("{}\n{}", ending.read("ca.crt"), secrets.read("ca.crt")));
    let server = serve(&[], &format!("{ADMIN_PORT} {}", secrets.flags()));
    let lifetime = value(&scrape(&server), r#"certificate_lifetime_seconds{file="tls-ca"}"#);
    assert_eq!(lifetime.map(|seconds| (seconds / 86400.0).round()), Some(100.0));
}
