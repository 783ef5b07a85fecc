//! Asking many filters at once.

use std::collections::{BTreeMap, BTreeSet};

use bloomsmith_client::{Client, ErrorKind, Found, KeyRef, Search};
use bloomsmith_proto::ErrorReason;
use bloomsmith_tests::wait::until_true;
use tonic::Code;

use crate::sdk::front::Front;
use crate::sdk::{exact, exact_ints, kind, start, words};

fn searches(front: &Front) -> usize {
    front.script().calls.iter().filter(|method| *method == "Search").count()
}

#[tokio::test]
async fn a_search_says_which_filters_may_have_each_key() {
    let (_server, client) = start().await;
    for (name, keys) in [("d:1", ["a", "b"]), ("d:2", ["b", "c"]), ("other", ["d", "e"])] {
        client.create(name, exact(100)).await.unwrap().add_all(keys).await.unwrap();
    }
    let keys = ["b", "d", "c"];
    let found = client.search(&Search::prefix("d:"), keys).await.unwrap();
    assert_eq!(found.maybe, [true, false, true]);
    assert_eq!(found.filters_by_key(), [vec!["d:1", "d:2"], vec![], vec!["d:2"]]);
    assert!(found.filter_count == 2 && found.estimated_fp_rate > 0.0, "{found:?}");
    assert_eq!(client.search(&Search::names(["d:2", "d:1"]), keys).await.unwrap(), found);

    let any = client.search(&Search::prefix("d:").any_only(), keys).await.unwrap();
    assert!(any.maybe == found.maybe && any.matches.is_empty(), "{any:?}");

    let names = Search::names(["d:1", "d:3"]);
    assert_eq!(kind(client.search(&names, keys).await), ErrorKind::FilterNotFound);
    assert_eq!(kind(client.search(&names, [""; 0]).await), ErrorKind::FilterNotFound);
    let found = client.search(&names.allow_missing(), keys).await.unwrap();
    assert_eq!((found.filter_count, found.missing), (1, BTreeSet::from(["d:3".into()])));
    let none = Search::prefix("none").allow_missing();
    assert_eq!(client.search(&none, [""; 0]).await.unwrap(), Found::default());
    assert_eq!(kind(client.search(&Search::names([""; 0]), keys).await), ErrorKind::InvalidRequest);
}

#[tokio::test]
async fn many_keys_go_in_calls_of_1000_and_keep_their_positions() {
    let (server, direct) = start().await;
    let mut due = BTreeMap::new();
    for (name, numbers) in [("early", 0..10), ("across", 990..3010), ("last", 6999..7001)] {
        let filter = direct.create(name, exact(5000)).await.unwrap();
        filter.bulk_add(words(numbers.clone())).await.unwrap();
        due.insert(name.to_owned(), Vec::from_iter(numbers));
    }
    let front = Front::start(server.addr());
    let client = Client::connect(&front.addr).await.unwrap();
    let found = client.search(&Search::prefix(""), words(0..7001)).await.unwrap();
    assert_eq!((&found.matches, found.filter_count, searches(&front)), (&due, 3, 8));
    let any = (0..7001).map(|key| due.values().any(|keys| keys.contains(&key)));
    assert!(found.maybe.into_iter().eq(any));

    client.search(&Search::prefix(""), words(0..2000)).await.unwrap();
    assert_eq!(searches(&front), 10);
}

#[tokio::test]
async fn keys_that_would_not_fit_one_message_are_split() {
    let (_server, client) = start().await;
    let keys: Vec<_> = (0..6_u8).map(|byte| vec![byte; 1 << 20]).collect();
    client.create("f", exact(100)).await.unwrap().add(&keys[4]).await.unwrap();
    let found = client.search(&Search::names(["f"]), &keys).await.unwrap();
    assert_eq!(found.maybe, [false, false, false, false, true, false]);
}

#[tokio::test]
async fn keys_of_the_wrong_type_fail_the_search_wherever_they_are() {
    let (_server, client) = start().await;
    client.create("f", exact_ints(100)).await.unwrap().add(7).await.unwrap();
    let search = Search::names(["f"]);
    assert_eq!(client.search(&search, [7, 8]).await.unwrap().maybe, [true, false]);
    for ints in [0, 1, 1000, 5500] {
        let keys = (0..ints).map(KeyRef::Int).chain([KeyRef::Bytes(b"7")]);
        assert_eq!(kind(client.search(&search, keys).await), ErrorKind::WrongKeyType);
    }
}

#[tokio::test]
async fn a_search_is_retried_while_the_server_is_unavailable() {
    let (server, direct) = start().await;
    direct.create("f", exact(5000)).await.unwrap().bulk_add(words(0..1500)).await.unwrap();
    let front = Front::start(server.addr());
    front.script().only_refuses = Some("Search");
    front.script().refusal = Some((Code::Unavailable, ErrorReason::NoMajority));
    let search = Search::names(["f"]);

    let impatient = Client::builder(&front.addr).retries(0).connect().await.unwrap();
    assert_eq!(kind(impatient.search(&search, ["word-0"]).await), ErrorKind::Unavailable);
    assert_eq!(searches(&front), 1);

    let client = Client::builder(&front.addr).retries(100).connect().await.unwrap();
    let recover = async {
        until_true("a refused try", async || searches(&front) > 1).await;
        front.script().refusal = None;
    };
    let (found, ()) = tokio::join!(client.search(&search, words(0..3000)), recover);
    assert_eq!(found.unwrap().matches["f"], Vec::from_iter(0..1500));
}
