//! Filters that their first add creates.

use std::time::Duration;

use bloomsmith_client::{Client, ErrorKind, Policy, Spec, Template};
use bloomsmith_tests::Server;
use futures_util::future::join_all;

use crate::cluster::support::{assert_has, exact, hits};
use crate::security::support::{ADMIN_PORT, Secrets, assert_fails, until_value};
use crate::tenants::support::{connect, create, fill_to_the_cap};

async fn filter_counts(client: &Client) -> Vec<u64> {
    let templates = client.list_templates("").await.unwrap();
    templates.iter().map(|it| it.filter_count.unwrap()).collect()
}

#[tokio::test]
async fn the_longest_prefix_wins_and_templates_outlast_a_kill() {
    let mut server = Server::start();
    let client = connect(&server).await;
    let policy = Policy::default().ttl(Duration::from_secs(3600)).protect();
    let short = client.set_template(Template::new("t:", Spec::capacity(10))).await.unwrap();
    let long = Template::new("t:big:", Spec::capacity(5000)).policy(policy).max_filters(9);
    let long = client.set_template(long).await.unwrap();
    client.filter("t:big:0").add("before").await.unwrap();

    server.restart();
    let client = connect(&server).await;
    assert_eq!(client.list_templates("t:big:1").await.unwrap()[1].template, long.template);
    assert!(client.filter("t:big:0").contains("before").await.unwrap());
    for (name, due) in [("t:", &short), ("t:big", &short), ("t:big:1", &long), ("t:c", &short)] {
        assert!(client.filter(name).add("key").await.unwrap().is_new());
        let info = client.filter(name).info().await.unwrap();
        assert_eq!((info.spec, info.policy), (due.template.spec, due.template.policy), "{name}");
    }
    assert_eq!(filter_counts(&client).await, [3, 2]);
    assert_fails(client.filter("t").add("key").await, ErrorKind::FilterNotFound, "\"t\"");
    assert_fails(client.filter("u:1").contains("key").await, ErrorKind::FilterNotFound, "\"u:1\"");
}

#[tokio::test]
async fn the_write_role_creates_and_neither_a_query_nor_a_refused_batch_does() {
    let secrets = Secrets::new();
    let server = secrets.serve();
    let admin = secrets.client(&server, "admin").await;
    admin.set_template(Template::new("t:", exact())).await.unwrap();
    let reading = secrets.client(&server, "read").await.filter("t:1");
    let writing = secrets.client(&server, "write").await.filter("t:1");
    assert_eq!(hits(&reading, 0..10).await + hits(&writing, 0..10).await, 0);
    assert_fails(reading.add(1).await, ErrorKind::Forbidden, "write");
    assert_fails(reading.contains("text").await, ErrorKind::WrongKeyType, "");
    assert_fails(writing.add("text").await, ErrorKind::WrongKeyType, "");
    assert_fails(reading.info().await, ErrorKind::FilterNotFound, "an add would create it");
    assert!(admin.list("").await.unwrap().is_empty());

    writing.bulk_add(0..10).await.unwrap();
    assert_has(&reading, 0..10).await;
}

#[tokio::test]
async fn an_edit_or_a_deletion_of_a_template_leaves_its_filters() {
    let server = Server::start();
    let client = connect(&server).await;
    for (name, capacity) in [("t:old", 10), ("t:new", 20)] {
        client.set_template(Template::new("t:", Spec::capacity(capacity))).await.unwrap();
        client.filter(name).add("key").await.unwrap();
    }
    client.delete_template("t:").await.unwrap();
    let filters = client.list("").await.unwrap();
    assert_eq!(filters.iter().map(|it| it.spec.capacity).collect::<Vec<_>>(), [Some(20), Some(10)]);
    assert!(client.filter("t:old").contains("key").await.unwrap());
    assert_fails(client.filter("t:3").add("key").await, ErrorKind::FilterNotFound, "\"t:3\"");
    assert_fails(client.delete_template("t:").await, ErrorKind::FilterNotFound, "no template");
}

#[tokio::test]
async fn a_template_that_cannot_work_is_refused() {
    let server = Server::start();
    let client = connect(&server).await;
    let valid = || Template::new("t:", exact());
    for (template, kind, phrase) in [
        (Template::new("t:*", exact()), ErrorKind::InvalidRequest, "not a pattern"),
        (Template::new("two words", exact()), ErrorKind::InvalidRequest, "without spaces"),
        (Template::new("t:", exact().fp_rate(2.0)), ErrorKind::InvalidSpec, "rate"),
        (valid().policy(Policy::default().max_bytes(100)), ErrorKind::InvalidSpec, "100 B"),
        (valid().max_filters(0), ErrorKind::InvalidSpec, "max_filters"),
    ] {
        assert_fails(client.set_template(template).await, kind, phrase);
    }
    assert!(client.list_templates("").await.unwrap().is_empty());
}

#[tokio::test]
async fn racing_first_adds_fill_a_template_exactly_and_fail_no_other_call() {
    let server = Server::start_with(&[ADMIN_PORT]);
    let client = connect(&server).await;
    create(&client, "t:by-hand", Policy::default()).await;
    client.set_template(Template::new("t:", exact()).max_filters(10)).await.unwrap();
    let outside = create(&client, "outside", Policy::default()).await;
    let calls = (0..30).map(async |number| {
        let filter = client.filter(format!("t:{number}"));
        let (first_add, other) = tokio::join!(filter.add(1), outside.add(number));
        assert!(other.unwrap().is_new());
        first_add.map_err(|error| assert_eq!(error.kind(), ErrorKind::OverCap, "{error}"))
    });
    assert_eq!(join_all(calls).await.iter().flatten().count(), 9);
    until_value(&server, "capped_adds_total", 21.0).await;
    until_value(&server, "template_fill_ratio{prefix=\"t:\"}", 1.0).await;

    // Every other way in is shut too, but a replacement takes no new place.
    assert_fails(client.create("t:more", exact()).await, ErrorKind::OverCap, "--max-filters");
    assert_fails(outside.rename("t:more").await, ErrorKind::OverCap, "--max-filters");
    outside.rename_replacing("t:by-hand").await.unwrap().delete().await.unwrap();
    client.filter("t:more").add(1).await.unwrap();
    assert_eq!(filter_counts(&client).await, [10]);

    until_value(&server, "calls_total{code=\"OverCap\",method=\"CreateFilter\"}", 1.0).await;
    until_value(&server, "server_errors_total", 0.0).await;
}

#[tokio::test]
async fn a_bound_on_bytes_refuses_growth_and_new_filters_also_after_a_kill() {
    const BOUND: u64 = 400_000;
    let mut server = Server::start();
    let client = connect(&server).await;
    client.set_template(Template::new("t:", exact()).max_total_bytes(BOUND)).await.unwrap();
    let acknowledged = fill_to_the_cap(&client.filter("t:large"), "--max-total-bytes").await;

    server.restart();
    let client = connect(&server).await;
    let first_adds = (0..6).map(async |number| client.filter(format!("t:{number}")).add(1).await);
    let refusal = join_all(first_adds).await.into_iter().find(Result::is_err).unwrap();
    assert_fails(refusal, ErrorKind::OverCap, "--max-total-bytes");
    let taken = client.list("").await.unwrap().iter().map(|it| it.size_bytes).sum();
    assert_eq!(client.list_templates("").await.unwrap()[0].total_bytes, Some(taken));
    assert!(taken <= BOUND);
    assert_has(&client.filter("t:large"), 0..acknowledged).await;
}
