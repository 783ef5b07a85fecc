//! The log of administrative calls.

use bloomsmith_client::{ImportOptions, MergeFrom};
use serde_json::Value;

use crate::cli::run::Cli;
use crate::security::support::*;

/// The call, filters, role and outcome of each line. Its address must be a loopback one.
fn audited(server: &Server) -> Vec<String> {
    let log = server.log();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let describe = |line: Value| {
        assert!(line["address"].as_str().unwrap().starts_with("127."), "{line}");
        ["call", "filters", "role", "outcome"].map(|field| line[field].as_str().unwrap()).join("|")
    };
    lines.filter(|line| line["message"] == "administrative call").map(describe).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn administrative_calls_are_logged_with_their_role_and_address() {
    let secrets = Secrets::new();
    let server = serve(&[], &format!("{} --log-format json", secrets.flags()));
    let address = server.addr().trim_end_matches(['"', '}']);
    let client = async |token: &str| {
        let builder = Client::builder(address).tls(secrets.tls());
        builder.token(Token::new(token).unwrap()).connect().await.unwrap()
    };
    let spec = Spec::capacity(10);
    client(&random_token()).await.create("f", spec).await.unwrap_err();
    client(&secrets.read("write")).await.create("f", spec).await.unwrap_err();
    let admin = client(&secrets.read("admin")).await;
    let filter = admin.create("f", spec).await.unwrap();
    filter.add("key").await.unwrap();
    admin.create("f", Spec::capacity(20)).await.unwrap_err();
    filter.rename("g").await.unwrap().delete().await.unwrap();

    let mut expected = [
        "CreateFilter||write|PermissionDenied",
        "CreateFilter|f|admin|Ok",
        "CreateFilter|f|admin|AlreadyExists",
        "RenameFilter|f g|admin|Ok",
        "DeleteFilter|g|admin|Ok",
    ];
    // A line is written just after its reply, so the next call's may come first.
    expected.sort_unstable();
    until("every line", async || {
        let mut lines = audited(&server);
        lines.sort();
        holds(lines == expected, &lines)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_line_has_the_switches_and_the_replicas_of_its_call() {
    let server = Server::start();
    server.run("create f --capacity 10").ok();
    let file = server.run("export f -").bytes();
    server.feed("import g -", &file).ok();
    server.feed("import g - --merge", &file).ok();
    server.run("merge g --from f --dry-run").ok();
    server.run("merge g --from f --force").ok();
    let client = Client::connect(server.addr()).await.unwrap();
    client.filter("g").merge(MergeFrom::new("f").stack()).await.unwrap();
    client.import("g", &file[..], ImportOptions::native().merge().stack()).await.unwrap();
    server.run("rename g f --replace").ok();
    server.run("remove-replicas a:1 b:1").exits(1, "without --replicas");
    server.run("recover --accept-loss").exits(1, "without --replicas");
    for fields in [
        r#"call="ImportFilter" filters="g" options="" role"#,
        r#"call="ImportFilter" filters="g" options="merge" role"#,
        r#"call="Merge" filters="g f" options="dry_run" role"#,
        r#"call="Merge" filters="g f" options="force" role"#,
        r#"call="Merge" filters="g f" options="stack" role"#,
        r#"call="ImportFilter" filters="g" options="merge stack" role"#,
        r#"call="RenameFilter" filters="g f" options="replace" role"#,
        r#"call="RemoveReplicas" filters="" options="" replicas="a:1 b:1" role"#,
        r#"call="Recover" filters="" options="accept_loss" role"#,
    ] {
        until_logged(&server, fields).await;
    }
}
