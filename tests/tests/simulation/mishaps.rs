//! What operators and machines get wrong: clocks, names, copies of disks and their size.

use std::sync::atomic::Ordering::SeqCst;

use bloomsmith_tests::SimDisk;
use futures_util::future::join_all;

use crate::calls::Client;
use crate::cluster::{Cluster, Trouble};
use crate::faults::{isolate, kill};
use crate::machine::Machine;
use crate::operator;
use crate::seed::{now, one_in, pause};

/// One machine's clock steps, or is wrong at a start, and is mended later.
pub async fn wrong_clock(cluster: &Cluster, machine: &Machine) {
    // A lone server has nothing to compare its clock with.
    if !cluster.may_lose_disk.get() {
        return;
    }
    let size = fastrand::choice([500, 3000, 20_000, 7_200_000]).unwrap();
    let error = if one_in(2) { size } else { -size };
    tracing::info!("the clock of {} is off by {error} ms", machine.host);
    cluster.history().count("wrong clocks");
    machine.clock_error.store(error, SeqCst);
    cluster.history().wrong_clocks.push((machine.index, now()));
    if one_in(2) {
        kill(cluster, machine);
    }
    pause(300..3000).await;
    machine.clock_error.store(0, SeqCst);
    cluster.history().wrong_clocks.push((machine.index, now()));
}

/// The writer decides what has expired, so its clock matters most.
pub async fn wrong_clock_of_writer(client: &Client) {
    if let Some(writer) = operator::writer(client).await {
        wrong_clock(&client.cluster, &client.cluster.machines[writer]).await;
    }
}

/// While a replica restarts, its name leads some others to another machine.
pub async fn wrong_names(cluster: &Cluster, misnamed: usize) {
    cluster.history().count("wrong names");
    let misled = cluster.wanted().into_iter().filter(|_| !one_in(3));
    cluster
        .set_troubles(misled.map(|it| (it, misnamed, Trouble::Misnamed(cluster.any()))).collect());
    kill(cluster, &cluster.machines[misnamed]);
    pause(500..3000).await;
}

/// Something else takes most or all of the free space.
pub async fn fill_disk(cluster: &Cluster, machine: &Machine) {
    tracing::info!("the disk of {} is full", machine.host);
    cluster.history().count("full disks");
    let disk = machine.disk.borrow().clone();
    disk.set_capacity(Some(disk.used_bytes() + fastrand::choice([0, 1 << 20, 5 << 20]).unwrap()));
    if one_in(3) {
        kill(cluster, machine);
    }
    pause(300..2000).await;
    disk.set_capacity(None);
}

/// Keys go to a bare majority. Then a disk of it is put back from a snapshot, and only that one
/// links it to the next.
pub async fn roll_back(client: &Client) {
    let cluster = &client.cluster;
    let mut order = cluster.any_group();
    fastrand::shuffle(&mut order);
    let (first, rest) = order.split_at(order.len() / 2);
    let machine = &cluster.machines[rest[0]];
    let second = &rest[1..];
    if machine.is_spared.get() || !cluster.may_lose_disk.get() {
        return;
    }
    cluster.set_troubles(Vec::new());
    let snapshot = machine.disk.borrow().files();
    machine.disk.borrow().crash();
    pause(400..500).await;
    // A rollback that no replica in reach has witnessed is the stated blind spot.
    while !is_witnessed(client).await {
        pause(200..300).await;
    }
    pause(600..700).await;

    cluster.set_troubles(isolate(cluster, first));
    pause(500..1500).await;
    if machine.is_spared.get() || !machine.is_wanted.get() || !cluster.may_lose_disk.take() {
        return;
    }
    tracing::info!("the disk of {} is rolled back", machine.host);
    cluster.history().count("disks rolled back");
    machine.is_doomed.set(true);
    cluster.history().disk_losses.push(now());
    machine.replace_disk(&snapshot);
    cluster.set_troubles(isolate(cluster, second));
    pause(500..2000).await;
}

/// Whether every replica has been in touch with every other since its last start.
async fn is_witnessed(client: &Client) -> bool {
    let nodes = client.cluster.wanted();
    let statuses = join_all(nodes.iter().map(|&node| client.status(node))).await;
    statuses.into_iter().all(|it| it.is_ok_and(|it| operator::count_ready(&it) == nodes.len()))
}

/// A copy of a replica's disk is started elsewhere, as in a restore drill.
pub async fn clone_disk(client: &Client, original: &Machine) {
    let cluster = &client.cluster;
    let is_member = client.status(original.index).await.is_ok_and(|it| it.ready);
    if !cluster.may_lose_disk.get() || !is_member {
        return;
    }
    tracing::info!("the disk of {} is cloned", original.host);
    cluster.history().count("cloned disks");
    let twin = cluster.twin();
    twin.replace_disk(&original.disk.borrow().files());
    *twin.replicas.borrow_mut() = [twin.address()].into();
    let addresses_of = |shard| match shard == original.shard {
        true => [twin.address()].into(),
        false => cluster.addresses(&cluster.group(shard)),
    };
    *twin.shards.borrow_mut() =
        original.shards.borrow().as_ref().and_then(|_| cluster.shard_list(addresses_of));
    twin.is_wanted.set(true);
    if one_in(2) {
        kill(cluster, original);
    }
    for _ in 0..fastrand::u8(2..8) {
        pause(400..500).await;
        if client.status(twin.index).await.is_ok_and(|it| it.ready) {
            cluster.history().violations.push("a twin was ready".into());
        }
    }
    stop_twin(cluster);
}

fn stop_twin(cluster: &Cluster) {
    cluster.twin().is_wanted.set(false);
    cluster.twin().disk.borrow().crash();
}

/// Ends a mishap that the end of the faults has cut short.
pub fn mend(cluster: &Cluster) {
    stop_twin(cluster);
    for machine in &cluster.machines {
        SimDisk::set_capacity(&machine.disk.borrow(), None);
        if machine.clock_error.swap(0, SeqCst) != 0 {
            cluster.history().wrong_clocks.push((machine.index, now()));
        }
    }
}
