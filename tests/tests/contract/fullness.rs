//! Past the capacity: growing, or saying that the rate has risen.

use crate::contract::support::*;

#[tokio::test]
async fn a_filter_grows_by_default_and_keeps_its_rate() {
    let server = Server::start();
    let filter = Remote::new(&server, "f", of_ints(sized(100, 0.01))).await;
    for start in (0..100_000).step_by(5000) {
        let reply = filter.add(ints(start..start + 5000)).await.unwrap();
        assert_eq!((reply.over_capacity, reply.estimated_fp_rate), (false, 0.0));
    }
    let info = filter.info().await;
    assert!(info.layers.len() > 1 && info.layers.is_sorted_by_key(|layer| layer.bits));
    assert_eq!(info.size_bytes * 8, info.layers.iter().map(|layer| layer.bits).sum::<u64>());
    assert!(!info.over_capacity && info.estimated_count.abs_diff(100_000) < 3000, "{info:?}");
    assert_eq!(filter.hits(ints(0..100_000)).await, 100_000);
    let false_positives = filter.hits(ints(-100_000..0)).await;
    assert!(false_positives <= 1000, "{false_positives}");

    assert_eq!(filter.add(ints(0..100_000)).await.unwrap().new_count, 0);
    assert_eq!(pb::FilterInfo { write_time: info.write_time, ..filter.info().await }, info);
}

#[tokio::test]
async fn an_overfull_filter_says_so_in_replies_in_info_and_once_in_the_log() {
    let server = Server::start();
    let spec = sized(1000, 0.01);
    for (name, spec) in [("fixed", degrading(spec)), ("java", guava(spec, pb::Funnel::Utf8))] {
        let filter = Remote::new(&server, name, spec).await;
        let reply = filter.add(words(0..1000)).await.unwrap();
        assert_eq!((reply.over_capacity, reply.estimated_fp_rate), (false, 0.0));
        let at_capacity = filter.info().await;
        assert!(!at_capacity.over_capacity);

        let reply = filter.add(words(1000..20_000)).await.unwrap();
        assert!(reply.over_capacity && reply.estimated_fp_rate > 0.99, "{name}");
        let messages = stream::iter([add_message(name, words(0..1))]);
        let mut replies = filter.stub().add_stream(messages).await.unwrap().into_inner();
        let reply = replies.message().await.unwrap().unwrap();
        assert!(reply.over_capacity && reply.estimated_fp_rate > 0.99, "{reply:?}");

        let info = filter.info().await;
        assert!(info.over_capacity && info.estimated_fp_rate > 0.99, "{info:?}");
        assert!((5000..100_000).contains(&info.estimated_count), "{info:?}");
        assert_eq!(info.size_bytes, at_capacity.size_bytes);
        assert_eq!(filter.hits(words(0..20_000)).await, 20_000);
    }

    let warnings = |name| {
        let log = server.log();
        log.lines().filter(|line| line.contains("over capacity") && line.contains(name)).count()
    };
    until_true("a warning", async || warnings("\"java\"") > 0).await;
    assert_eq!(warnings("\"fixed\""), 1);
}

#[tokio::test]
async fn bulk_add_remembers_that_an_earlier_filter_was_overfull() {
    let server = Server::start();
    let full = Remote::new(&server, "full", degrading(sized(100, 0.01))).await;
    Remote::new(&server, "roomy", exact(100)).await;
    let messages = [("full", 0..200), ("", 200..2000), ("roomy", 0..1)]
        .map(|(name, numbers)| bulk_message(name, words(numbers)));
    let summary = full.stub().bulk_add(stream::iter(messages)).await.unwrap().into_inner();
    assert!(summary.over_capacity && summary.estimated_fp_rate > 0.99, "{summary:?}");

    assert!(!full.clear("").await.unwrap().over_capacity);
    assert!(!full.add(words(0..1)).await.unwrap().over_capacity);
}
