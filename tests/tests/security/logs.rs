//! What the log holds, and what it never does.

use bloomsmith_client::MergeFrom;

use crate::security::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn no_level_logs_a_key_or_a_secret() {
    let secrets = Secrets::new();
    let levels = "BLOOMSMITH_LOG=trace,h2::codec=trace,h2::hpack=trace,[Connection]=trace";
    let mut server = serve(&[levels], &secrets.flags());
    let key = random_token();
    let wrong = random_token();
    let filter =
        secrets.client(&server, "admin").await.create("f", Spec::capacity(9)).await.unwrap();
    filter.add(&key).await.unwrap();
    secrets.client(&server, "write").await.filter("missing").add(&key).await.unwrap_err();
    assert!(filter.contains(&key).await.unwrap());
    for (token, is_known) in [(&wrong, false), (&secrets.read("read"), true)] {
        let from = MergeFrom::new("f").peer(server.addr()).peer_tls(secrets.tls());
        let merged = filter.merge(from.peer_token(Token::new(token).unwrap())).await;
        assert_eq!(merged.is_ok(), is_known);
    }
    Client::connect(server.addr()).await.unwrap_err();
    until_logged(&server, "a connection failed to open").await;
    server.stop();
    until_logged(&server, "shutting down").await;

    let log = server.log();
    let private_key = secrets.read("tls.key");
    let tokens = ROLES.map(|role| secrets.read(role));
    for secret in tokens.iter().chain([&key, &wrong]).map(String::as_str).chain(private_key.lines())
    {
        assert!(!log.contains(secret), "{secret} is in {log}");
    }
    // A library could write them in any encoding.
    assert!(!log.contains("TRACE"), "{log}");
}

#[tokio::test]
async fn json_has_one_object_a_line_with_its_fields() {
    let server = serve(&[], "--log-format json");
    let client = Client::connect(server.addr().trim_end_matches(['"', '}'])).await.unwrap();
    let name = r#"a"b\n"#;
    let spec = Spec::capacity(10).when_full(bloomsmith_client::WhenFull::Degrade);
    client
        .create(name, spec)
        .await
        .unwrap()
        .add_all((0..5000).map(|it| it.to_string()))
        .await
        .unwrap();
    until_logged(&server, "over capacity").await;

    let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
    let log = server.log();
    let lines: Vec<_> = log.lines().map(parse).collect();
    assert!(lines.iter().all(|it| it["timestamp"].is_string() && it["message"].is_string()));
    assert!(lines.iter().any(|it| it["level"] == "WARN" && it["filter"] == name), "{log}");
}

#[test]
fn the_start_says_whether_tls_and_tokens_are_on() {
    assert!(Server::start().log().contains("TLS is off, and clients need no token"));
    assert!(Secrets::new().serve().log().contains("TLS is on, and clients need a token"));
}
