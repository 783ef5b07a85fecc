//! Tokens that have a role only under some prefixes.

use bloomsmith_client::{KeyType, MergeFrom, Search, Template};
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::remote::{from_local, from_peer, keys, sized};
use futures_util::future::join_all;
use futures_util::{TryStreamExt, stream};
use prost::Message;
use tonic::{Code, Status};

use crate::contract::searches::{allowing_missing, in_names, in_prefix};
use crate::contract::support::{
    Reason, add_message, bulk_message, held_open, query_message, refused,
};
use crate::security::roles::{declared, open};
use crate::security::support::*;

const TENANT: &str = "the-token-of-one-tenant";
const ADD_STREAM: &str = "/bloomsmith.v1.FilterService/AddStream";

/// A server whose scoped file gives [`TENANT`] some roles.
struct Site {
    secrets: Secrets,
    cluster: Cluster,
    admin: Client,
    tenant: Client,
}

impl Site {
    /// With `replicas` of 0 it is a single server, and with 1 it has the replicas' services too.
    async fn start(replicas: usize, grants: &[&str]) -> Self {
        let secrets = Secrets::new();
        grant(&secrets, grants);
        let mut cluster = Cluster::plan(1);
        let scoped = format!("--scoped-token-file={}", secrets.path("scoped"));
        cluster.launch(0, 0..replicas, &words(&format!("{} {scoped}", secrets.token_flags())));
        let admin = connect(&cluster[0], &secrets.read("admin")).await;
        let tenant = connect(&cluster[0], TENANT).await;
        until("the server to be ready", async || Ok(admin.list("").await?)).await;
        Self { secrets, cluster, admin, tenant }
    }

    async fn create(&self, names: &[&str]) {
        for name in names {
            self.admin.create(name, spec()).await.unwrap();
        }
    }

    /// Makes a call as the tenant, and reads every reply.
    async fn send<M: Message + 'static, const N: usize>(
        &self,
        path: &str,
        messages: [M; N],
    ) -> Result<(), Status> {
        let authorization = bearer();
        let replies = open(&self.cluster[0], path, Some(&authorization), stream::iter(messages));
        replies.await?.try_collect().await
    }

    /// Waits until the tenant's list of `prefix` is refused in this way, or not at all.
    async fn until_list(&self, prefix: &str, due: Option<ErrorKind>) {
        until("the scoped file to be reloaded", async || {
            let refusal = self.tenant.list(prefix).await.err().map(|error| error.kind());
            holds(refusal == due, &refusal)
        })
        .await;
    }
}

fn grant(secrets: &Secrets, grants: &[&str]) {
    let lines: Vec<_> = grants.iter().map(|grant| format!("{grant} {TENANT}")).collect();
    secrets.write("scoped", format!("# ROLE PREFIX TOKEN\n\n{}\n", lines.join("\n")));
}

async fn connect(server: &Server, token: &str) -> Client {
    Client::builder(server.addr()).token(Token::new(token).unwrap()).connect().await.unwrap()
}

fn bearer() -> String {
    format!("Bearer {TENANT}")
}

fn spec() -> Spec {
    Spec::capacity(1000).fp_rate(1e-12)
}

/// The outcomes of a call with `name` in each place that takes a name, and `a:own` in any other.
/// `None` if the call tells nothing of any filter. A new call must be added here.
async fn attempts(site: &Site, path: &str, name: &str) -> Option<Vec<Result<(), Status>>> {
    macro_rules! named {
        ($request:ident $(, $field:ident: $value:expr)*) => {
            pb::$request { name: name.into(), $($field: $value,)* ..Default::default() }
        };
    }
    macro_rules! each {
        ($($request:expr),+ $(,)?) => { vec![$(site.send(path, [$request]).await),+] };
    }
    let own = || String::from("a:own");
    let batch = || keys(["key"]);
    let spec = Some(sized(1000, 1e-12));
    let (service, method) = path[1..].split_once('/').unwrap();
    Some(match (service.rsplit('.').next().unwrap(), method) {
        ("FilterService", "CreateFilter") => each![named!(CreateFilterRequest, spec: spec)],
        ("FilterService", "GetFilter") => each![named!(GetFilterRequest)],
        ("FilterService", "UpdateFilter") => each![named!(UpdateFilterRequest, max_bytes: Some(1))],
        ("FilterService", "ClearFilter") => each![named!(ClearFilterRequest)],
        ("FilterService", "DeleteFilter") => each![named!(DeleteFilterRequest)],
        ("FilterService", "Add") => each![named!(AddRequest, batch: Some(batch()))],
        ("FilterService", "Contains") => each![named!(ContainsRequest, batch: Some(batch()))],
        ("FilterService", "Search") => each![
            in_names(&[name], batch()),
            in_names(&[&own(), name], batch()),
            allowing_missing(in_names(&[&own(), name], batch())),
            in_prefix(name, batch()),
            allowing_missing(in_prefix(name, batch())),
        ],
        ("FilterService", "AddStream") => each![add_message(name, batch())],
        ("FilterService", "ContainsStream") => each![query_message(name, batch())],
        ("FilterService", "BulkAdd") => each![bulk_message(name, batch())],
        ("FilterService", "ExportFilter") => each![named!(ExportFilterRequest)],
        ("FilterService", "ImportFilter") => {
            each![named!(ImportFilterRequest), named!(ImportFilterRequest, merge: true)]
        }
        ("FilterService", "RenameFilter") => each![
            named!(RenameFilterRequest, new_name: own(), replace: true),
            pb::RenameFilterRequest { name: own(), new_name: name.into(), ..Default::default() },
        ],
        ("FilterService", "Subscribe") => {
            let ask = Some(pb::subscribe_request::Ask::Mark(1));
            each![pb::SubscribeRequest { part: 0, part_count: 0, name: name.into(), ask }]
        }
        ("FilterService", "Follow") => each![
            named!(FollowRequest, source: own()),
            pb::FollowRequest { name: own(), source: name.into(), ..Default::default() },
        ],
        ("FilterService", "Merge") => each![
            named!(MergeRequest, source: own()),
            pb::MergeRequest { name: own(), ..from_local(name) },
            pb::MergeRequest { name: own(), stack: true, ..from_local(name) },
            pb::MergeRequest { name: own(), dry_run: true, ..from_local(name) },
            pb::MergeRequest { name: own(), ..from_peer(site.cluster[0].addr(), name) },
        ],
        ("FilterService", "ListFilters") => {
            each![pb::ListFiltersRequest { prefix: name.into(), ..Default::default() }]
        }
        ("FilterService", "ListTemplates") => {
            each![pb::ListTemplatesRequest { prefix: name.into(), consistency: 0 }]
        }
        ("FilterService", "SetTemplate") => {
            let template = pb::Template { prefix: name.into(), spec, ..Default::default() };
            each![pb::SetTemplateRequest { template: Some(template) }]
        }
        ("FilterService", "DeleteTemplate") => {
            each![pb::DeleteTemplateRequest { prefix: name.into() }]
        }
        ("ClusterService", "GetStatus" | "NoteBackup" | "RemoveReplicas" | "Recover")
        | ("ReplicaService" | "ShardService" | "WriterService", _) => each![()],
        ("Health", "Check" | "Watch") | ("ServerReflection", "ServerReflectionInfo") => {
            return None;
        }
        _ => panic!("{path} is not tried with a scoped token: add it here"),
    })
}

/// Tries every call on `b:f`, and returns all that its refusals say.
async fn refusals_of_every_call(site: &Site) -> Vec<String> {
    let mut refusals = Vec::new();
    for path in declared() {
        for outcome in attempts(site, &path, "b:f").await.unwrap_or_default() {
            assert!(outcome.is_err(), "{path} is open");
            let status = refused(outcome, Reason::Forbidden, &[]);
            refusals.push(format!("{path}: {} {:?}", status.message(), status.details()));
        }
    }
    refusals
}

#[tokio::test(flavor = "multi_thread")]
async fn every_call_refuses_a_token_scoped_elsewhere_alike_whether_or_not_the_filter_exists() {
    for replicas in [0, 1] {
        let site = Site::start(replicas, &["admin a:", "admin b:g"]).await;
        site.create(&["a:own"]).await;
        let if_missing = refusals_of_every_call(&site).await;

        site.admin.set_template(Template::new("b:f", spec())).await.unwrap();
        assert_eq!(refusals_of_every_call(&site).await, if_missing);
        assert!(site.admin.list("b:").await.unwrap().is_empty());

        site.admin.filter("b:f").add("secret").await.unwrap();
        let filters = site.admin.list("").await.unwrap();
        let templates = site.admin.list_templates("").await.unwrap();
        assert_eq!(refusals_of_every_call(&site).await, if_missing);
        assert_eq!(site.admin.list("").await.unwrap(), filters);
        assert_eq!(site.admin.list_templates("").await.unwrap(), templates);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_prefix_has_its_own_role() {
    const READS: &str =
        "Contains ContainsStream ExportFilter GetFilter ListFilters ListTemplates Search Subscribe";
    let writes = format!("{READS} Add AddStream BulkAdd");
    let changes = "ClearFilter CreateFilter DeleteFilter Follow ImportFilter Merge RenameFilter";
    let all_but_templates = format!("{writes} {changes} UpdateFilter");
    let site = Site::start(0, &["read r:", "write w:", "admin a:"]).await;
    for (name, due) in [("r:f", READS), ("w:f", &writes), ("a:f", &all_but_templates)] {
        for path in declared().iter().filter(|path| path.starts_with("/bloomsmith.v1.")) {
            let outcomes = attempts(&site, path, name).await.unwrap();
            let is_refused =
                outcomes[0].as_ref().is_err_and(|it| it.code() == Code::PermissionDenied);
            let method = path.rsplit('/').next().unwrap();
            assert_eq!(!is_refused, words(due).contains(&method), "{path} on {name}: {outcomes:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_merge_needs_only_to_read_its_source_and_a_rename_needs_admin_for_both_names() {
    let site = Site::start(0, &["read r:", "write w:", "admin a:"]).await;
    site.create(&["r:f", "a:f"]).await;
    site.admin.filter("r:f").add("shared").await.unwrap();
    let own = site.tenant.filter("a:f");
    own.merge(MergeFrom::new("r:f")).await.unwrap();
    assert_fails(own.rename("w:f").await, ErrorKind::Forbidden, "admin role for \"w:f\"");
    assert!(own.rename("a:g").await.unwrap().contains("shared").await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn each_message_of_a_stream_is_checked() {
    let site = Site::start(0, &["write a:"]).await;
    site.admin.set_template(Template::new("", spec())).await.unwrap();
    let path = |method| format!("/bloomsmith.v1.FilterService/{method}");
    let batches = [("a:f", "before"), ("b:f", "refused"), ("a:f", "after")];
    let adds = batches.map(|(name, key)| add_message(name, keys([key])));
    let bulk = batches.map(|(name, key)| bulk_message(name, keys([key])));
    let queries = batches.map(|(name, key)| query_message(name, keys([key])));
    for outcome in [
        site.send(ADD_STREAM, adds).await,
        site.send(&path("BulkAdd"), bulk).await,
        site.send(&path("ContainsStream"), queries).await,
    ] {
        refused(outcome, Reason::Forbidden, &["\"b:f\""]);
    }
    let present = site.admin.filter("a:f").contains_all(["before", "after"]).await.unwrap();
    assert_eq!(present, [true, false]);
    assert!(site.admin.list("b:").await.unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_are_cut_to_the_scopes() {
    let site = Site::start(0, &["read t:a:", "write t:c:"]).await;
    site.create(&["s", "t:a", "t:a:1", "t:a:2", "t:b:1", "t:c:1", "u"]).await;
    for (prefix, due) in [("", "t:a:1 t:a:2 t:c:1"), ("t:a", "t:a:1 t:a:2"), ("t:c:1", "t:c:1")] {
        let listed = site.tenant.list(prefix).await.unwrap();
        assert_eq!(listed.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(), words(due));
    }

    // A page token is a name, which a caller can make up.
    let mut stub = site.cluster[0].stub().await;
    for (page_token, name, next) in [("a", "t:a:1", "t:a:1"), ("t:a:2", "t:c:1", "")] {
        let page_token = page_token.into();
        let list = pb::ListFiltersRequest { page_size: 1, page_token, ..Default::default() };
        let mut request = tonic::Request::new(list);
        request.metadata_mut().insert("authorization", bearer().parse().unwrap());
        let page = stub.list_filters(request).await.unwrap().into_inner();
        assert_eq!((page.filters[0].name.as_str(), page.next_page_token.as_str()), (name, next));
    }

    for prefix in ["t:", "t:a:", "t:b:"] {
        site.admin.set_template(Template::new(prefix, spec())).await.unwrap();
    }
    let listed = site.tenant.list_templates("").await.unwrap();
    let counts = listed.iter().map(|it| (it.template.prefix.as_str(), it.filter_count));
    assert_eq!(counts.collect::<Vec<_>>(), [("t:", None), ("t:a:", Some(2))]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_search_by_prefix_is_cut_to_the_scopes_and_tells_nothing_of_the_rest() {
    for replicas in [0, 1] {
        let grants = ["read t:a:", "admin t:a:1", "write t:c:", "read v:own:"];
        let site = Site::start(replicas, &grants).await;
        let add = async |names: &[&str]| {
            site.create(names).await;
            for name in names {
                site.admin.filter(name).add("key").await.unwrap();
            }
        };
        let outcomes = async || {
            let search = async |prefix| {
                let outcome = site.tenant.search(&Search::prefix(prefix), ["key"]).await;
                outcome.map_err(|error| (error.kind(), error.message().to_owned()))
            };
            join_all(["", "t:a", "t:c:1", "v:"].map(search)).await
        };
        add(&["t:a:1", "t:a:2", "t:c:1"]).await;
        let alone = outcomes().await;
        for (outcome, due) in alone.iter().zip(["t:a:1 t:a:2 t:c:1", "t:a:1 t:a:2", "t:c:1"]) {
            let found = outcome.as_ref().unwrap();
            assert_eq!(found.filters_by_key(), [words(due)]);
            assert_eq!(found.filter_count as usize, words(due).len());
        }
        assert_eq!(alone[3].as_ref().unwrap_err().0, ErrorKind::FilterNotFound);

        add(&["s", "t:a", "t:b:1", "v:other"]).await;
        site.admin.create("t:ints", spec().key_type(KeyType::Int64)).await.unwrap();
        site.admin.set_template(Template::new("v:other:", spec())).await.unwrap();
        assert_eq!(outcomes().await, alone);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_fails_no_other_call_on_the_shared_stream() {
    for replicas in [0, 1] {
        let site = Site::start(replicas, &["write a:"]).await;
        site.admin.set_template(Template::new("", spec())).await.unwrap();
        let filters = ["a:1", "b:1", "a:2"].map(|name| site.tenant.filter(name));
        let calls = (0..60).map(async |number| {
            let filter = &filters[number % filters.len()];
            let key = number.to_string();
            let outcomes = (filter.add(&key).await, filter.contains(&key).await);
            if filter.name() == "b:1" {
                assert_fails(outcomes.0, ErrorKind::Forbidden, "write role for \"b:1\"");
                assert_fails(outcomes.1, ErrorKind::Forbidden, "read role for \"b:1\"");
            } else {
                assert!(outcomes.0.unwrap().is_new() && outcomes.1.unwrap());
            }
        });
        join_all(calls).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_file_is_reloaded_and_holds_for_streams_that_are_open() {
    let site = Site::start(0, &["write a:"]).await;
    site.create(&["a:f", "b:f"]).await;
    let (sender, messages) = held_open();
    sender.send(add_message("a:f", keys(["before"]))).unwrap();
    let mut replies = open(&site.cluster[0], ADD_STREAM, Some(&bearer()), messages).await.unwrap();
    replies.message().await.unwrap().unwrap();

    grant(&site.secrets, &["write b:"]);
    site.until_list("a:", Some(ErrorKind::Forbidden)).await;
    sender.send(add_message("b:f", keys(["granted"]))).unwrap();
    replies.message().await.unwrap().unwrap();
    sender.send(add_message("a:f", keys(["revoked"]))).unwrap();
    refused(replies.message().await, Reason::Forbidden, &["\"a:f\""]);

    grant(&site.secrets, &["write a:*"]);
    until_logged(&site.cluster[0], "line 3").await;
    assert!(site.tenant.filter("b:f").contains("granted").await.unwrap());
    assert!(!site.cluster[0].log().contains(TENANT));

    grant(&site.secrets, &[]);
    site.until_list("b:", Some(ErrorKind::Unauthenticated)).await;
}
