//! Small imports that arrive together, and so share a file.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use bloomsmith_client::{Client, Consistency, ErrorKind, FileFormat, ImportOptions, KeyType, Spec};
use bloomsmith_tests::Server;
use bloomsmith_tests::cluster::Cluster;
use bloomsmith_tests::wait::{holds, until};
use futures_util::future::join_all;

use crate::cluster::support::{assert_fails, exact, hits};

const FILTERS: u64 = 40;

/// The filter `f{n}` has the key `n` alone.
async fn small_files() -> Vec<(String, Vec<u8>)> {
    let server = Server::start();
    let client = Client::connect(server.addr()).await.unwrap();
    let make = async |key: u64| {
        let name = format!("f{key}");
        let spec = Spec::capacity(100).fp_rate(1e-12).key_type(KeyType::Int64);
        let filter = client.create(&name, spec).await.unwrap();
        filter.add(key).await.unwrap();
        let mut file = Vec::new();
        filter.export_to(&mut file, FileFormat::Native).await.unwrap();
        (name, file)
    };
    join_all((0..FILTERS).map(make)).await
}

/// The first import is still on its way when the others arrive, so they make one pack or a few.
async fn import_together(
    cluster: &Cluster,
    replica: usize,
    files: &[(String, Vec<u8>)],
) -> Vec<bloomsmith_client::Result<()>> {
    let client = cluster.client(replica).await;
    cluster.network().delay(Duration::from_millis(20));
    let import = async |(name, file): &(String, Vec<u8>)| {
        client.import(name, &file[..], ImportOptions::native()).await.map(drop)
    };
    let outcomes = join_all(files.iter().map(import)).await;
    cluster.network().delay(Duration::ZERO);
    outcomes
}

fn bits_files(server: &Server) -> Vec<PathBuf> {
    let paths = fs::read_dir(server.data_dir()).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "bits")).collect()
}

async fn local_client(cluster: &Cluster, replica: usize) -> Client {
    cluster.client(replica).await.with_consistency(Consistency::Local)
}

async fn assert_has_own_key_alone(client: &Client, key: u64) {
    let filter = client.filter(format!("f{key}"));
    assert_eq!((hits(&filter, key..key + 1).await, hits(&filter, 0..FILTERS).await), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_import_fails_alone() {
    let cluster = Cluster::plan(3).with_network().start().await;
    let [_, follower, _] = cluster.by_role().await;
    let mut files = small_files().await;
    let middle = files[20].1.len() / 2;
    files[20].1[middle] ^= 1;
    files.push(files[30].clone());

    let mut outcomes = import_together(&cluster, follower, &files).await;
    let twins = [outcomes.pop().unwrap(), outcomes.remove(30)];
    assert_fails(outcomes.remove(20), ErrorKind::InvalidFile);
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
    let failures: Vec<_> = twins.iter().filter_map(|it| Some(it.as_ref().err()?.kind())).collect();
    assert_eq!(failures, [ErrorKind::FilterExists]);
    let local = local_client(&cluster, follower).await;
    for key in (0..FILTERS).filter(|&key| key != 20) {
        assert_has_own_key_alone(&local, key).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pack_stays_on_disk_until_its_last_filter_is_deleted() {
    let mut cluster = Cluster::plan(3).with_network().start().await;
    let [writer, ..] = cluster.by_role().await;
    let outcomes = import_together(&cluster, writer, &small_files().await).await;
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
    assert!(bits_files(&cluster[writer]).len() < FILTERS as usize / 2);

    // Its file is its own, so once that is gone, the trash has been emptied after the deletes.
    let client = cluster.client(writer).await;
    let mut file = Vec::new();
    let large = client.create("large", exact()).await.unwrap();
    large.export_to(&mut file, FileFormat::Native).await.unwrap();
    large.delete().await.unwrap();
    let packs = bits_files(&cluster[writer]);
    client.import("large", &file[..], ImportOptions::native()).await.unwrap();
    for key in (0..FILTERS).step_by(2) {
        client.filter(format!("f{key}")).delete().await.unwrap();
    }
    large.delete().await.unwrap();
    until("the trash to be emptied", async || {
        let files = bits_files(&cluster[writer]);
        holds(files.iter().all(|file| packs.contains(file)), &files)
    })
    .await;

    // Alone, so that no repair can hide what its disk lacks.
    (0..3).for_each(|replica| cluster[replica].kill());
    cluster.restart(writer);
    let local = local_client(&cluster, writer).await;
    for key in (1..FILTERS).step_by(2) {
        assert_has_own_key_alone(&local, key).await;
    }

    (0..3).filter(|&other| other != writer).for_each(|other| cluster.restart(other));
    cluster.settle(0..3).await;
    let client = cluster.client(writer).await;
    for key in (1..FILTERS).step_by(2) {
        client.filter(format!("f{key}")).delete().await.unwrap();
    }
    until("the packs to go", async || {
        let files = bits_files(&cluster[writer]);
        holds(files.is_empty(), &files)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_in_a_pack_costs_one_filter() {
    let mut cluster = Cluster::plan(3).with_network().start().await;
    let [writer, ..] = cluster.by_role().await;
    let outcomes = import_together(&cluster, writer, &small_files().await).await;
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
    (0..3).for_each(|replica| cluster[replica].kill());

    let size = |path: &PathBuf| fs::metadata(path).unwrap().len();
    let pack = bits_files(&cluster[writer]).into_iter().max_by_key(size).unwrap();
    let mut bytes = fs::read(&pack).unwrap();
    bytes.pop();
    fs::write(&pack, bytes).unwrap();

    cluster.restart(writer);
    let local = local_client(&cluster, writer).await;
    let listed = local.list("").await.unwrap();
    let (damaged, sound): (Vec<_>, Vec<_>) = listed.iter().partition(|it| it.damage.is_some());
    assert_eq!((damaged.len(), sound.len()), (1, FILTERS as usize - 1));
    for info in sound {
        assert_has_own_key_alone(&local, info.name[1..].parse().unwrap()).await;
    }
}
