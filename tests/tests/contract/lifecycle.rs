//! Create, get, list, clear, rename and delete.

use futures_util::future::join_all;

use crate::contract::support::*;

#[tokio::test]
async fn creating_again_keeps_the_keys_whether_it_succeeds_or_not() {
    let server = Server::start();
    let filter = filled(&server, "f", sized(1000, 0.01), 0..100).await;
    let before = filter.info().await;

    let by_default = pb::FilterSpec { capacity: 1000, ..Default::default() };
    for same in [by_default, before.spec.unwrap(), degrading(by_default)] {
        let reply = filter.create(same).await.unwrap();
        assert!(!reply.created);
        assert_eq!(reply.filter.unwrap().uid, before.uid);
    }
    refused(filter.create(sized(2000, 0.01)).await, Reason::FilterExists, &["\"f\"", "1000"]);
    for other in [sized(1000, 0.02), of_ints(by_default)] {
        refused(filter.create(other).await, Reason::FilterExists, &["\"f\""]);
    }
    assert_eq!(filter.info().await, before);
}

#[tokio::test]
async fn of_racing_creates_one_creates() {
    let server = Server::start();
    let filter = Remote::at(&server, "f").await;
    let replies = join_all((0..16).map(|_| filter.create(exact(100_000)))).await;
    let replies: Vec<_> = replies.into_iter().map(Result::unwrap).collect();
    assert_eq!(replies.iter().filter(|reply| reply.created).count(), 1);
    let uid = filter.info().await.uid;
    assert!(replies.into_iter().all(|reply| reply.filter.unwrap().uid == uid));
}

#[tokio::test]
async fn info_describes_the_bits() {
    let server = Server::start();
    let filter = filled(&server, "f", sized(10_000, 0.01), 0..5000).await;
    let info = filter.info().await;
    assert_eq!((&*info.name, info.digest.len(), info.layers.len()), ("f", 16, 1));
    let layer = info.layers[0];
    assert_eq!(info.size_bytes * 8, layer.bits);
    assert!((5000..=5000 * u64::from(layer.hashes)).contains(&layer.set_bits), "{layer:?}");
    assert!(info.estimated_count.abs_diff(5000) < 100, "{info:?}");
    assert!(info.estimated_fp_rate > 0.0 && info.estimated_fp_rate < 0.01 && !info.over_capacity);

    let request = pb::GetFilterRequest { name: "f".into(), with_digest: false, consistency: 0 };
    let plain = filter.stub().get_filter(request).await.unwrap().into_inner().filter;
    assert_eq!(plain, Some(pb::FilterInfo { digest: Default::default(), ..info }));
}

#[tokio::test]
async fn the_digest_depends_on_the_bits_alone() {
    let server = Server::start();
    let forwards = filled(&server, "forwards", exact(1000), 0..200).await;
    let backwards = filled(&server, "backwards", degrading(exact(1000)), 100..200).await;
    assert_ne!(forwards.info().await.digest, backwards.info().await.digest);
    backwards.add(words(0..100)).await.unwrap();
    assert_eq!(forwards.info().await.digest, backwards.info().await.digest);
}

#[tokio::test]
async fn clear_forgets_the_keys_and_the_growth_under_a_new_uid() {
    let server = Server::start();
    let filter = Remote::new(&server, "f", exact(100)).await;
    let empty = filter.info().await;
    filter.add(words(0..1000)).await.unwrap();

    let pb::FilterInfo { uid, write_time, .. } = filter.clear("").await.unwrap();
    assert_ne!(uid, empty.uid);
    assert_eq!(filter.info().await, pb::FilterInfo { uid, write_time, ..empty });
    assert_eq!(filter.add(words(0..1000)).await.unwrap().new_count, 1000);
}

#[tokio::test]
async fn a_deleted_filter_does_not_return_with_its_name() {
    let server = Server::start();
    let filter = filled(&server, "f", exact(100), 0..100).await;
    let uid = filter.info().await.uid;
    filter.delete(&uid).await.unwrap();
    refused(filter.get().await, Reason::FilterNotFound, &["\"f\""]);

    assert_ne!(filter.create(exact(100)).await.unwrap().filter.unwrap().uid, uid);
    assert_eq!(filter.hits(words(0..100)).await, 0);
}

#[tokio::test]
async fn a_stale_uid_cannot_wipe_newer_keys() {
    let server = Server::start();
    let filter = Remote::new(&server, "f", exact(100)).await;
    let stale = filter.info().await.uid;
    let current = filter.clear(&stale).await.unwrap().uid;
    filter.add(words(0..10)).await.unwrap();
    let before = filter.info().await;

    let both = [&*stale, &*current];
    refused(filter.clear(&stale).await, Reason::UidMismatch, &both);
    refused(filter.delete(&stale).await, Reason::UidMismatch, &both);
    refused(filter.rename("g", true, &stale).await, Reason::UidMismatch, &both);
    refused(filter.delete("seven").await, Reason::InvalidRequest, &["expected_uid", "seven"]);
    assert_eq!(filter.info().await, before);
    assert_eq!(filter.rename("g", false, &current).await.unwrap().uid, current);
}

#[tokio::test]
async fn rename_keeps_the_uid_and_replaces_only_on_request() {
    let server = Server::start();
    let old = filled(&server, "old", exact(100), 0..10).await;
    let taken = filled(&server, "taken", exact(500), 10..20).await;
    let before = old.info().await;
    let taken_before = taken.info().await;

    refused(old.rename("taken", false, "").await, Reason::FilterExists, &["\"taken\""]);
    for replace in [false, true] {
        old.rename("old", replace, "").await.unwrap();
    }
    assert_eq!((old.info().await, taken.info().await), (before.clone(), taken_before));

    assert_eq!(old.rename("taken", true, "").await.unwrap().name, "taken");
    assert_eq!(taken.info().await, pb::FilterInfo { name: "taken".into(), ..before });
    refused(old.get().await, Reason::FilterNotFound, &["\"old\""]);
}

#[tokio::test]
async fn a_name_is_text_and_never_a_path() {
    let server = Server::start();
    let printable: String = ('!'..='~').collect();
    let mut names = [".", "..", "a/b", "A", "a", "%2e", &printable, &"x".repeat(200)];
    for (number, name) in names.into_iter().enumerate() {
        filled(&server, name, exact(10), number..number + 1).await;
    }
    for name in names {
        assert_eq!(Remote::at(&server, name).await.hits(words(0..10)).await, 1, "{name}");
    }
    names.sort_unstable();
    assert_eq!(page(&server, "", 0, "").await.0, names);
}

/// The names on a page, and its token.
async fn page(server: &Server, prefix: &str, page_size: u32, token: &str) -> (Vec<String>, String) {
    let request = pb::ListFiltersRequest {
        prefix: prefix.into(),
        page_size,
        page_token: token.into(),
        consistency: 0,
    };
    let page = server.stub().await.list_filters(request).await.unwrap().into_inner();
    assert!(page.filters.iter().all(|info| info.digest.is_empty() && info.spec.is_some()));
    (page.filters.into_iter().map(|info| info.name).collect(), page.next_page_token)
}

#[tokio::test]
async fn pages_follow_a_prefix_and_survive_changes_between_them() {
    let server = Server::start();
    assert_eq!(page(&server, "", 0, "").await, (vec![], String::new()));
    for name in ["c", "b:2", "b:10", "a", "b:Z", "b:a", "b"] {
        Remote::new(&server, name, exact(1)).await;
    }
    let (first, token) = page(&server, "b:", 2, "").await;
    assert_eq!(first, ["b:10", "b:2"]);

    Remote::at(&server, "b:2").await.delete("").await.unwrap();
    Remote::new(&server, "b:0", exact(1)).await;
    let (last, token) = page(&server, "b:", 2, &token).await;
    assert_eq!((last, &*token), (vec!["b:Z".into(), "b:a".into()], ""));
    assert_eq!(page(&server, "d", 2, "").await, (vec![], String::new()));
}
