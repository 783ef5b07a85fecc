//! Trouble shows in the log, the metrics and `status`, before it hurts and while it does.

use bloomsmith_client::KeyType;
use bloomsmith_tests::cluster::Cluster;

use crate::cli::run::Cli;
use crate::security::support::*;

async fn until_check_says(server: &Server, phrase: &str) {
    until(phrase, async || {
        let ended = server.run("status --check");
        let said = format!("{}{}", String::from_utf8_lossy(&ended.stdout), ended.stderr);
        holds(ended.code == Some(1) && said.contains(phrase), &said)
    })
    .await;
}

#[tokio::test]
async fn a_growth_that_will_not_fit_is_told_before_adds_are_refused() {
    let server = serve(&[], &format!("{ADMIN_PORT} --max-memory=50KiB"));
    let client = Client::connect(server.addr()).await.unwrap();
    let filter = client.create("f", Spec::capacity(10_000).key_type(KeyType::Int64)).await.unwrap();
    server.run("status --check").ok();

    filter.bulk_add(0..9000).await.unwrap();
    until_check_says(&server, r#"the filter "f" will soon need"#).await;
    let refused = r#"refused_adds_total{cause="memory"}"#;
    assert_eq!(value(&scrape(&server), "filters_unable_to_grow"), Some(1.0));
    assert_eq!(value(&scrape(&server), refused), Some(0.0));

    for _ in 0..10 {
        assert_fails(filter.add_all(9000..12_000).await, ErrorKind::MemoryExhausted, "budget");
        assert_fails(filter.bulk_add(9000..12_000).await, ErrorKind::MemoryExhausted, "budget");
    }
    assert_eq!(value(&scrape(&server), refused), Some(20.0));
    until_check_says(&server, "adds were refused in the last minute").await;
    until_logged(&server, "calls and batches failed").await;

    filter.delete().await.unwrap();
    until_logged(&server, r#"is over topic="growth""#).await;
    for phrase in ["will soon need", "adds were refused"] {
        assert_eq!(server.log().matches(phrase).count(), 1, "{}", server.log());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn status_has_each_replicas_own_figures_and_warnings() {
    let mut cluster = Cluster::plan(2);
    let began = std::time::Instant::now();
    cluster.launch(0, 0..2, &["--max-memory=2MiB"]);
    until_logged(&cluster[0], "WARN").await;
    assert!(began.elapsed().as_secs() >= 10, "a replica has time to join: {}", cluster[0].log());
    until_logged(&cluster[0], "only 0 of the 2 listed replicas are members").await;
    until_logged(&cluster[0], "this server is not ready").await;
    cluster.launch(1, 0..2, &["--max-memory=1MiB"]);
    until("sound replicas", async || {
        let ended = cluster[0].run("status --check");
        holds(ended.code == Some(0), &ended.stderr)
    })
    .await;

    cluster[0].run("create f --capacity 750k").ok();
    until_check_says(&cluster[0], &format!("{}: filters take", cluster.name(1))).await;
    let status = cluster[0].run("status --json").json();
    for replica in status["replicas"].as_array().unwrap() {
        let limit = if replica["called"] == true { 2 << 20 } else { 1 << 20 };
        assert_eq!(replica["memory_limit_bytes"], limit);
        assert_eq!(replica["version"], env!("CARGO_PKG_VERSION"));
        assert!(replica["memory_bytes"].as_u64() > Some(900_000), "{replica}");
        assert!(replica["disk_free_bytes"].as_u64() > Some(0), "{replica}");
    }

    cluster[1].kill();
    until_check_says(&cluster[0], &format!("{} is unreachable", cluster.name(1))).await;
}

#[tokio::test]
async fn a_reader_notes_a_backup() {
    let secrets = Secrets::new();
    let server = serve(&[], &format!("{ADMIN_PORT} {}", secrets.flags()));
    let noted = || value(&scrape(&server), "last_backup_timestamp_seconds").unwrap() as u64;
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert_eq!(noted(), 0);
    let before = now();
    secrets.client(&server, "read").await.note_backup().await.unwrap();
    assert!((before..=now()).contains(&noted()));
    until_logged(&server, "finished a backup").await;
}
