//! A filter of format version 1 under a server whose new filters grow by another rule.

use std::fs;

use bloomsmith_client::{self as sdk, Client, Filter, MergeFrom};
use bloomsmith_filter::{Growth, Spec};
use bloomsmith_tests::Server;

use crate::durability::golden;
use crate::durability::machine::{keys, kinds};

/// Enough for a layer after the first MiB, where the two rules part.
const KEYS: u32 = 1_000_000;

async fn layer_bits(filter: &Filter) -> Vec<u64> {
    filter.info().await.unwrap().layers.iter().map(|layer| layer.bits).collect()
}

fn bits_by(growth: Growth, layers: usize) -> Vec<u64> {
    let spec = Spec { growth, ..kinds()[1] };
    (0..layers as u8).map(|index| spec.geometry(index).unwrap().bits()).collect()
}

#[tokio::test]
async fn an_old_filter_grows_as_it_did_and_merges_both_ways_with_a_new_one() {
    let mut server = Server::start();
    server.wipe();
    for (name, bytes) in golden::read(&golden::root().join("v1")) {
        fs::write(server.data_dir().join(name), bytes).unwrap();
    }
    server.restart();
    let client = Client::connect(server.addr()).await.unwrap();
    let stored = client.filter("grown").info_with_digest().await.unwrap();

    let spec = sdk::Spec::capacity(50).fp_rate(0.01);
    let old = client.create("grown", spec).await.unwrap();
    let kept = old.info_with_digest().await.unwrap();
    assert_eq!((kept.uid, kept.digest), (stored.uid, stored.digest));

    let new = client.create("new", spec).await.unwrap();
    old.bulk_add(keys(250..KEYS)).await.unwrap();
    new.bulk_add(keys(KEYS..2 * KEYS)).await.unwrap();
    let [steep, gentle] = [layer_bits(&old).await, layer_bits(&new).await];
    assert_eq!(steep, bits_by(Growth::Steep, steep.len()));
    assert_eq!(gentle, bits_by(Growth::Gentle, gentle.len()));
    assert_ne!(steep, bits_by(Growth::Gentle, steep.len()));

    let pairs = [(&old, "new"), (&new, "grown")];
    for is_first in [true, false] {
        for (target, source) in pairs {
            let report = target.merge(MergeFrom::new(source)).await.unwrap();
            assert_eq!((report.base_count, report.added_bits > 0), (1, is_first));
        }
    }

    server.restart();
    let client = Client::connect(server.addr()).await.unwrap();
    for (name, layers) in [("grown", steep), ("new", gentle)] {
        let filter = client.filter(name);
        assert_eq!(layer_bits(&filter).await, layers);
        let answers = filter.contains_all(keys(0..2 * KEYS).step_by(7)).await.unwrap();
        assert!(!answers.contains(&false), "{name}");
    }
}
