//! What goes wrong, and when.

use std::collections::BTreeMap;

use bloomsmith_tests::{Fault, SimDisk};
use futures_util::future::{join, join_all};
use tokio::task::spawn_local;
use tokio::time::timeout;

use crate::calls::Client;
use crate::cluster::{Cluster, Trouble, Troubles};
use crate::filters::{Batch, PLAIN};
use crate::history::Reach;
use crate::machine::Machine;
use crate::seed::{Plant, millis, now, one_in, pause};
use crate::{mishaps, operator, workload};

/// Inflicts faults until `end`, and then mends all but lost disks.
pub async fn inflict(client: &Client, end: impl Future<Output = ()>) {
    let cluster = &client.cluster;
    let mischief = async {
        loop {
            episode(client).await;
            if one_in(2) {
                cluster.set_troubles(Vec::new());
                pause(100..1500).await;
            }
        }
    };
    let watch = async {
        loop {
            // First, since a process whose disk is lost still answers in that same step.
            pause(200..400).await;
            if !cluster.may_lose_disk.get() && operator::has_every_replica(client).await {
                cluster.note_all_ready();
            }
        }
    };
    tokio::select! {
        () = end => {}
        _ = async { tokio::join!(mischief, watch) } => {}
    }
    cluster.set_troubles(Vec::new());
    mishaps::mend(cluster);
    cluster.machines.iter().for_each(|machine| machine.disk.borrow().repair());
}

async fn episode(client: &Client) {
    let cluster = &*client.cluster;
    let machine = &cluster.machines[cluster.any()];
    match fastrand::u8(..if cluster.plant.is_some() { 15 } else { 28 }) {
        _ if cluster.is_sharded() && one_in(4) => cut_off_a_shard(cluster),
        _ if cluster.plant == Some(Plant::WipedVoter) => relay(cluster).await,
        _ if cluster.plant == Some(Plant::StaleRules) => oversleep(client).await,
        _ if cluster.plant.and_then(Plant::safeguard).is_some() => depose(client).await,
        12..15 => depose(client).await,
        15 | 16 => mishaps::wrong_clock(cluster, machine).await,
        17 => mishaps::wrong_names(cluster, machine.index).await,
        18 => mishaps::fill_disk(cluster, machine).await,
        19..22 => mishaps::roll_back(client).await,
        22 => mishaps::clone_disk(client, machine).await,
        23..26 => oversleep(client).await,
        26 | 27 => mishaps::wrong_clock_of_writer(client).await,
        0..3 => relay(cluster).await,
        3 => cluster.set_troubles(isolate(cluster, &minority(cluster))),
        4 => cluster.set_troubles(scattered(cluster)),
        5 | 6 => kill(cluster, machine),
        7 | 8 => lose_disk(cluster, machine),
        9 if one_in(2) => cluster.machines.iter().for_each(|machine| kill(cluster, machine)),
        9 if !machine.is_spared.get() => machine.stop(),
        10 => fail_disk(cluster, machine).await,
        _ => cluster.set_troubles(scattered(cluster)),
    }
    pause(100..1500).await;
}

/// One shard is sound in itself and out of the other's reach, or loses its majority.
fn cut_off_a_shard(cluster: &Cluster) {
    let group = cluster.any_group();
    if one_in(3) {
        cluster.history().count("shards killed");
        let survivors = fastrand::usize(..2);
        group[survivors..].iter().for_each(|&it| kill(cluster, &cluster.machines[it]));
        return;
    }
    cluster.history().count("partitions between shards");
    let mut troubles = isolate(cluster, &group);
    if one_in(2) {
        troubles.retain(|_| !one_in(3));
    }
    cluster.set_troubles(troubles);
}

/// Keys go to a bare majority. Then one of it suffers, and only that one links it to the next.
async fn relay(cluster: &Cluster) {
    let mut order = cluster.any_group();
    fastrand::shuffle(&mut order);
    let (first, rest) = order.split_at(order.len() / 2);
    cluster.set_troubles(isolate(cluster, first));
    pause(500..2000).await;
    let link = &cluster.machines[rest[0]];
    let second = &rest[1..];
    match fastrand::u8(..4) {
        _ if cluster.plant == Some(Plant::WipedVoter) => lose_disk(cluster, link),
        0 => lose_disk(cluster, link),
        1 | 2 => kill(cluster, link),
        _ => {}
    }
    cluster.set_troubles(isolate(cluster, second));
    pause(500..2000).await;
}

/// The writer is lost with keys in flight, and its successor may lack keys that it acknowledged.
async fn depose(client: &Client) {
    let cluster = &client.cluster;
    cluster.set_troubles(Vec::new());
    if !cluster.history().specs.contains_key(PLAIN) {
        return;
    }
    let tiny = workload::create_rated(client, None).await;
    let Some((tiny, writer)) = tiny.zip(operator::writer(client).await) else { return };
    let others: Vec<_> = cluster.group_of(writer).into_iter().filter(|&it| it != writer).collect();
    let Some(&laggard) = fastrand::choice(&others) else { return };
    // Tasks, since the end of the faults must not cut a call out of the history.
    let add = |node, name: &str, batch: &Batch| {
        let client = client.clone();
        let name = name.to_owned();
        let batch = [batch.clone()];
        spawn_local(async move { client.add(node, &name, &batch, Reach::Majority).await })
    };
    // The first two fill the first layer, which has most of the rate.
    let third = cluster.history().specs[&tiny].capacity / 3;
    let [first, in_flight, later, missed, raced] =
        [third, 2 * third, 9 * third, 3, 3].map(|keys| cluster.history().new_batch(keys));
    let _ = add(writer, &tiny, &first).await;

    cluster.set_troubles(vec![(writer, laggard, Trouble::Stall)]);
    let _ = add(writer, PLAIN, &missed).await;
    cluster.history().count("writers deposed");
    cluster.set_troubles(others.iter().map(|&other| (writer, other, Trouble::Stall)).collect());
    pause(10..20).await;
    add(writer, &tiny, &in_flight);
    add(writer, PLAIN, &raced);
    pause(20..200).await;
    if one_in(3) {
        kill(cluster, &cluster.machines[writer]);
    }
    // By then they no longer forward to it.
    pause(1000..1100).await;
    let other = fastrand::choice(&others).copied().unwrap();
    let after = [add(other, PLAIN, &missed), add(other, PLAIN, &raced), add(other, &tiny, &later)];
    let _ = timeout(millis(500..3000), join_all(after)).await;
    cluster.set_troubles(Vec::new());
}

/// A replica, which may be the writer, misses some edits. It is asked before and as it hears of them.
async fn oversleep(client: &Client) {
    let cluster = &client.cluster;
    cluster.set_troubles(Vec::new());
    let Some(rules) = workload::Rules::create(client).await else { return };
    let Some(writer) = operator::writer(client).await else { return };
    let sleeper = fastrand::choice(cluster.group_of(writer)).unwrap();
    let others = cluster.wanted().into_iter().filter(|&it| it != sleeper);
    let Some(editor) = fastrand::choice(others.collect::<Vec<_>>()) else { return };
    // Long enough for the rules to reach every replica.
    pause(50..100).await;
    if sleeper == writer {
        cluster.set_troubles(isolate(cluster, &[sleeper]));
        // By then the others no longer forward to it.
        pause(1000..1100).await;
    } else if one_in(4) {
        cluster.set_troubles(isolate(cluster, &[sleeper]));
    } else {
        // It still reaches a majority, which has the same filters.
        cluster.set_troubles(vec![(writer, sleeper, Trouble::Stall)]);
        if one_in(4) {
            kill(cluster, &cluster.machines[sleeper]);
        }
    }
    let Ok(edits) = timeout(millis(3000..4000), rules.edit(editor)).await else { return };
    cluster.history().count("edits slept through");
    let wake = async {
        pause(50..500).await;
        cluster.set_troubles(Vec::new());
        rules.check(sleeper, edits).await;
    };
    // A call on a connection that has lost data would hold up the other faults for long.
    let _ = timeout(millis(2000..3000), join(rules.check(sleeper, edits), wake)).await;
}

fn minority(cluster: &Cluster) -> Vec<usize> {
    (0..cluster.wanted().len().div_ceil(3)).map(|_| cluster.any()).collect()
}

pub fn isolate(cluster: &Cluster, side: &[usize]) -> Troubles {
    let trouble = [Trouble::Cut, Trouble::Stall, Trouble::Stall, Trouble::OneWay];
    let trouble = count(cluster, fastrand::choice(trouble).unwrap());
    let is_inward = one_in(2);
    let others = (0..cluster.machines.len()).filter(|it| !side.contains(it));
    let pairs = others.flat_map(|other| side.iter().map(move |&one| (one, other)));
    pairs
        .map(|(one, other)| if is_inward { (other, one, trouble) } else { (one, other, trouble) })
        .collect()
}

/// Troubles on single links, so that replicas disagree on who can be reached.
fn scattered(cluster: &Cluster) -> Troubles {
    let kinds =
        [Trouble::Cut, Trouble::OneWay, Trouble::Stall, Trouble::Slow(800), Trouble::Firewall];
    let pairs = (0..cluster.wanted().len()).map(|_| (cluster.any(), cluster.any()));
    let trouble = || count(cluster, fastrand::choice(kinds).unwrap());
    pairs.filter(|(one, other)| one != other).map(|(one, other)| (one, other, trouble())).collect()
}

fn count(cluster: &Cluster, trouble: Trouble) -> Trouble {
    cluster.history().count(match trouble {
        Trouble::Cut => "partitions",
        Trouble::OneWay | Trouble::Firewall | Trouble::Misnamed(_) => "one-way partitions",
        Trouble::Stall | Trouble::Slow(_) => "stalls",
    });
    trouble
}

/// Now, or in the middle of one of its next writes.
pub fn kill(cluster: &Cluster, machine: &Machine) {
    if machine.is_spared.get() || !machine.is_wanted.get() {
        return;
    }
    let disk = machine.disk.borrow();
    let cuts_power = one_in(2);
    cluster.history().count(if cuts_power { "power cuts" } else { "crashes" });
    match (cuts_power, one_in(2)) {
        (true, true) => disk.power_cut(),
        (true, false) => disk.cut_power_at(fastrand::u64(..6)),
        (false, true) => disk.crash(),
        (false, false) => disk.crash_at(fastrand::u64(..6)),
    }
    if one_in(3) {
        machine.down_until.set(now() + millis(300..3000));
    }
}

async fn fail_disk(cluster: &Cluster, machine: &Machine) {
    tracing::info!("the disk of {} fails", machine.host);
    cluster.history().count("failing disks");
    let disk = machine.disk.borrow().clone();
    let fault = if one_in(2) { Fault::Io } else { Fault::Full };
    disk.fail_from(fastrand::u64(..4), fault);
    pause(50..1000).await;
    disk.repair();
}

fn lose_disk(cluster: &Cluster, machine: &Machine) {
    if machine.is_spared.get() || !machine.is_wanted.get() || !cluster.may_lose_disk.take() {
        return;
    }
    cluster.history().disk_losses.push(now());
    machine.losses.set(machine.losses.get() + 1);
    let disk = machine.disk.borrow().clone();
    disk.power_cut();
    if cluster.plant.is_none() && one_in(2) {
        cluster.history().count("damaged disks");
        return damage(&disk);
    }
    tracing::info!("the disk of {} is wiped", machine.host);
    cluster.history().count("wiped disks");
    let mut files = BTreeMap::new();
    if cluster.plant == Some(Plant::WipedVoter) {
        files = machine.empty_files.borrow().clone();
        files.extend(disk.files().into_iter().filter(|(name, _)| name == "raft" || name == "runs"));
    }
    machine.replace_disk(&files);
}

/// Flips a bit near the start of a file. In the last write of a log it would pass for a torn end.
fn damage(disk: &SimDisk) {
    let is_fit = |(name, bytes): &(String, Vec<u8>)| {
        bytes.len() > if name.ends_with(".log") { 32 << 10 } else { 48 }
            && !name.contains("damaged")
    };
    let files: Vec<_> = disk.files().into_iter().filter(is_fit).collect();
    let (name, _) = fastrand::choice(files).unwrap();
    tracing::info!("{name} is damaged");
    disk.flip(&name, fastrand::usize(16..48), 1 << fastrand::u8(..8));
}
