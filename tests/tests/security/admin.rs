//! Health and metrics on the admin port.

use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use bloomsmith_client::{MergeFrom, WhenFull};
use bloomsmith_tests::cluster::Cluster;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::cli::run::feed;
use crate::security::support::*;

const ODD_NAME: &str = r#"a"}\n,b="c"#;

async fn serving(server: &Server) -> [bool; 4] {
    let mut health = HealthClient::new(channel(&admin_addr(server)).await);
    let mut serving = [false; 4];
    for (serves, name) in serving.iter_mut().zip(["", "local", "started", "alive"]) {
        let reply = health.check(HealthCheckRequest { service: name.into() }).await.unwrap();
        *serves = reply.get_ref().status() == ServingStatus::Serving;
    }
    serving
}

#[tokio::test(flavor = "multi_thread")]
async fn health_and_gauges_follow_the_majority() {
    let mut cluster = Cluster::plan(2);
    cluster.launch(0, 0..2, &[ADMIN_PORT]);
    let until_serving = async |server: &Server, due| {
        until("the health", async || {
            let serving = serving(server).await;
            holds(serving == due, &serving)
        })
        .await;
    };
    until_serving(&cluster[0], [false, false, true, true]).await;

    cluster.launch(1, 0..2, &[]);
    cluster.settle(0..2).await;
    until_serving(&cluster[0], [true; 4]).await;
    let other = format!("{{replica=\"{}\"}}", cluster.name(1));
    let series = ["has_majority", "ready", &format!("replica_up{other}")];
    assert_eq!(series.map(|it| value(&scrape(&cluster[0]), it)), [Some(1.0); 3]);

    cluster[1].kill();
    until_serving(&cluster[0], [false, true, true, true]).await;
    let page = scrape(&cluster[0]);
    assert_eq!(series.map(|it| value(&page, it)), [Some(0.0); 3], "{page}");
    assert!(value(&page, &format!("replica_lag_seconds{other}")).unwrap() > 0.0, "{page}");
}

#[tokio::test]
async fn the_port_has_nothing_else_and_idle_connections_do_not_close_it() {
    let secrets = Secrets::new();
    let server = serve(&[], &format!("{ADMIN_PORT} {}", secrets.flags()));
    let addr = admin_addr(&server);
    let _idle: Vec<_> = (0..100).map(|_| TcpStream::connect(&addr).unwrap()).collect();
    assert!(serving(&server).await[3]);
    assert_eq!(get(&addr, "/").0, "HTTP/1.0 404 Not Found");
    let mut stub = pb::filter_service_client::FilterServiceClient::new(channel(&addr).await);
    stub.list_filters(pb::ListFiltersRequest::default()).await.unwrap_err();
}

/// A server that has taken 1,000 keys, answered 2, and refused a call.
async fn busy_server(secrets: &Secrets) -> Server {
    let server = serve(&[], &format!("{ADMIN_PORT} --max-memory=64MiB {}", secrets.flags()));
    assert_eq!(value(&scrape(&server), r#"keys_total{operation="add"}"#), Some(0.0));
    let admin = secrets.client(&server, "admin").await;
    let filter = admin.create(ODD_NAME, Spec::capacity(2000).fp_rate(0.01)).await.unwrap();
    filter.add_all((0..1000).map(|it| format!("private-{it}"))).await.unwrap();
    filter.contains_all(["private-a", "private-b"]).await.unwrap();
    secrets.client(&server, "read").await.create("f", Spec::capacity(1)).await.err().unwrap();
    server
}

#[tokio::test]
async fn metrics_count_what_happened_and_hold_no_key_or_secret() {
    let secrets = Secrets::new();
    let server = busy_server(&secrets).await;
    let filter = r#"{filter="a\"}\\n,b=\"c"}"#;
    let due = [
        (r#"keys_total{operation="add"}"#, 1000.0..=1000.0),
        (r#"keys_total{operation="contains"}"#, 2.0..=2.0),
        (r#"batch_duration_seconds_count{operation="contains"}"#, 1.0..=1.0),
        (r#"calls_total{code="Ok",method="CreateFilter"}"#, 1.0..=1.0),
        (r#"calls_total{code="PermissionDenied",method="CreateFilter"}"#, 1.0..=1.0),
        (r#"call_duration_seconds_count{method="CreateFilter"}"#, 2.0..=2.0),
        ("fsync_duration_seconds_count", 2.0..=f64::MAX),
        ("disk_errors_total", 0.0..=0.0),
        ("writable", 1.0..=1.0),
        ("filters", 1.0..=1.0),
        ("memory_used_bytes", 2000.0..=1e6),
        ("memory_limit_bytes", 67_108_864.0..=67_108_864.0),
        (&format!("filter_keys{filter}"), 900.0..=1100.0),
        (&format!("filter_fill_ratio{filter}"), 0.45..=0.55),
        (&format!("filter_fp_rate{filter}"), 1e-9..=0.01),
        (&format!("filter_target_fp_rate{filter}"), 0.01..=0.01),
    ];
    // A call is counted just after its reply.
    for (series, range) in due {
        until(series, async || {
            let page = scrape(&server);
            holds(value(&page, series).is_some_and(|it| range.contains(&it)), &page)
        })
        .await;
    }
    let page = scrape(&server);
    assert!(!page.contains("private") && ROLES.iter().all(|it| !page.contains(&secrets.read(it))));
}

#[tokio::test]
async fn at_most_100_filters_have_series_and_the_overfull_come_first() {
    let server = serve(&[], ADMIN_PORT);
    let client = Client::connect(server.addr()).await.unwrap();
    let create = |number| client.create(format!("f{number}"), Spec::capacity(10_000));
    futures_util::future::try_join_all((0..110).map(create)).await.unwrap();
    let tiny =
        client.create("tiny", Spec::capacity(10).when_full(WhenFull::Degrade)).await.unwrap();
    tiny.add_all((0..5000).map(|it| it.to_string())).await.unwrap();

    let page = scrape(&server);
    assert_eq!(value(&page, "filters"), Some(111.0));
    assert_eq!(value(&page, "filters_over_capacity"), Some(1.0));
    assert_eq!(page.matches("bloomsmith_filter_size_bytes{").count(), 100);
    assert!(value(&page, r#"filter_fp_rate{filter="tiny"}"#).unwrap() > 0.01);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics() {
    let page = scrape(&busy_server(&Secrets::new()).await);
    feed(Command::new("promtool").args(["check", "metrics"]), page).ok();
}

#[tokio::test]
async fn copies_and_followers_count_only_until_they_are_dropped() {
    let server = Server::start_with(&[ADMIN_PORT]);
    let client = Client::connect(server.addr()).await.unwrap();
    let source = client.create("a", Spec::capacity(100)).await.unwrap();
    let target = client.create("b", Spec::capacity(100)).await.unwrap();
    let copy = source.copy(Duration::from_secs(1)).await.unwrap();
    let from = MergeFrom::new("a").peer(server.addr());
    target.merge(from.clone()).await.unwrap();
    let mut follower = target.follow(from).unwrap();
    while follower.next().await.unwrap().lag.is_none() {}
    until_value(&server, "subscriptions", 2.0).await;
    let lag = format!(r#"follow_lag_seconds{{filter="b",peer="{}",source="a"}}"#, server.addr());
    assert!(value(&scrape(&server), &lag).unwrap() > 0.0);

    drop((copy, follower));
    until_value(&server, "subscriptions", 0.0).await;
    until("the lag to go", async || {
        let page = scrape(&server);
        holds(value(&page, &lag).is_none(), &page)
    })
    .await;
}
