//! The flags of the client commands.

use crate::cli::run::{Cli, feed, server_with_filter};
use crate::security::support::*;

fn flags(secrets: &Secrets, prefix: &str, role: &str) -> String {
    format!(
        "--{prefix}tls-ca {} --{prefix}token-file {}",
        secrets.path("ca.crt"),
        secrets.path(role)
    )
}

#[test]
fn tls_and_a_token_come_from_flags_or_variables() {
    let secrets = Secrets::new();
    let server = secrets.serve();
    let ca = secrets.path("ca.crt");
    let token = secrets.read("admin");
    server.run(&format!("{} create f --capacity 10", flags(&secrets, "", "admin"))).ok();
    server.run(&format!("add f a {}", flags(&secrets, "", "read"))).exits(1, "the write role");
    server.run("list").exits(1, "speaks TLS");
    server.run(&format!("list --tls-ca {ca}")).exits(1, "--token-file, or set BLOOMSMITH_TOKEN");
    let misnamed = server.run(&format!("list --tls-ca {ca} --tls-server-name a.test"));
    assert!(misnamed.stderr.contains("--tls-server-name"), "{}", misnamed.stderr);
    misnamed.exits(1, "another name");

    let list = |name: &str, value: &str| {
        feed(server.cmd("list").env("BLOOMSMITH_TLS_CA", &ca).env(name, value), "")
    };
    assert!(list("BLOOMSMITH_TOKEN", &token).ok().contains("\nf "));
    list("BLOOMSMITH_TOKEN", "").exits(1, "needs a token");
    list("BLOOMSMITH_TOKEN", " ").exits(1, "BLOOMSMITH_TOKEN: the token is empty");
    secrets.write("edited", format!("\u{feff}{token}\r\n{}\r\n", random_token()));
    list("BLOOMSMITH_TOKEN_FILE", &secrets.path("edited")).ok();
    let mut piped = server.cmd(&format!("list --tls-ca {ca} --token-file /dev/stdin"));
    feed(&mut piped, &token).ok();
}

#[test]
fn system_roots_are_used_for_tls_and_for_https() {
    let secrets = Secrets::new();
    let stranger = Secrets::new();
    let server = secrets.serve();
    for flags in ["--tls".into(), format!("--server https://{}", server.addr())] {
        let list = |roots: &Secrets| {
            let mut command = server.cmd(&format!("list {flags}"));
            command.env("SSL_CERT_FILE", roots.path("ca.crt"));
            feed(command.env("BLOOMSMITH_TOKEN", secrets.read("read")), "")
        };
        list(&secrets).exits(0, "");
        list(&stranger).exits(1, "unknown authority");
    }
}

#[test]
fn merge_passes_on_the_peers_tls_and_token() {
    let secrets = Secrets::new();
    let peer = secrets.serve();
    let server = Server::start();
    let admin = flags(&secrets, "", "admin");
    peer.run(&format!("create f --capacity 99 {admin}")).ok();
    peer.run(&format!("add f a {admin}")).ok();
    server.run("create f --capacity 99").ok();
    let merge = format!("merge f --from f {}", flags(&secrets, "peer-", "read"));
    server.run(&merge).exits(2, "--peer <ADDR>");
    let merge = format!("{merge} --peer {}", peer.addr());
    server.run(&format!("{merge} --peer-tls-server-name a.test")).exits(1, "another name");
    server.run(&merge).ok();
    assert_eq!(server.run("contains f a").ok(), "maybe\ta\n");
}

#[test]
fn expect_turns_the_answers_into_an_exit_status() {
    let server = server_with_filter("");
    server.run("add f a b").ok();
    server.run("contains f a b --expect maybe").ok();
    server.run("contains f c --expect no").ok();
    let printed = server.run("contains f a c --expect maybe").exits(3, "1 key did not have");
    assert_eq!(printed, "maybe\ta\nno\tc\n");
    server.run("contains f a b c --expect no").exits(3, "2 keys did not have");
    server.run("contains typo a --expect no").exits(1, "typo");

    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    let ended = server.cmd("contains f c --expect maybe").stdout(closed).output().unwrap();
    assert_eq!(ended.status.code(), Some(3));
}

#[test]
fn the_admin_port_is_not_taken_for_a_proxy_with_a_limit() {
    let server = serve(&[], ADMIN_PORT);
    let ended = admin_addr(&server).run("list");
    assert!(!ended.stderr.contains("limit"), "{}", ended.stderr);
    ended.exits(1, "does not serve the API: it may be the server's admin port");
}
