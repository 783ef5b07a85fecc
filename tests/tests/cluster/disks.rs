//! Disks that are full, slow or damaged, and foundings that break off.

use std::time::Duration;

use bloomsmith_client::{
    ClusterStatus, Consistency, ErrorKind, FileFormat, ImportOptions, KeyType, ReplicaStatus, Spec,
};
use bloomsmith_tests::Fault;
use bloomsmith_tests::wait::{holds, until};

use crate::cluster::machines::{Files, Machine, Machines};
use crate::cluster::support::{assert_fails, assert_has, exact, has_problem};

fn sized(capacity: u64) -> Spec {
    Spec::capacity(capacity).key_type(KeyType::Int64)
}

/// The files of bits, smallest first.
fn bits_files(machine: &Machine) -> Vec<String> {
    let mut files: Vec<_> =
        machine.disk().files().into_iter().filter(|it| it.0.ends_with(".bits")).collect();
    files.sort_by_key(|(_, bytes)| bytes.len());
    files.into_iter().map(|(name, _)| name).collect()
}

/// Makes `f0`, `f1` and `f2`, each larger than the last, with keys 0 to 999 in a file on each disk.
async fn three_filters_in_files(machines: &[Machine]) {
    let client = machines[0].client().await;
    let mut filters = Vec::new();
    for number in 0..3 {
        filters
            .push(client.create(format!("f{number}"), sized(10_000 * (number + 1))).await.unwrap());
    }
    // A log this short never pays for a checkpoint, so the files stay as they are.
    let is_at_rest = |machine: &Machine| {
        let files = machine.disk().files();
        let log = files.iter().filter(|(name, _)| name.ends_with(".log"));
        log.map(|(_, bytes)| bytes.len()).sum::<usize>() < 256 << 10
            && bits_files(machine).len() == 3
    };
    until("a checkpoint on each", async || {
        for filter in &filters {
            filter.add_all((0..1000).cycle().take(40_000)).await?;
        }
        tokio::time::sleep(Duration::from_millis(2500)).await;
        holds(machines.iter().all(is_at_rest), &())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_replica_refills_its_damaged_filter_and_keeps_the_rest() {
    let machines = Machines::three_of(3).await;
    three_filters_in_files(&machines).await;
    let id = machines[0].id().await;
    machines.kill(0..3);
    for (number, machine) in machines.iter().enumerate() {
        machine.disk().flip(&bits_files(machine)[number], 500, 1);
    }
    // Without the third, no majority has a sound copy of either.
    machines.start(0..2, 0..3);
    assert_has(&machines[0].client().await.filter("f2"), 0..1000).await;
    assert_fails(machines[1].once("f0").await.contains(0).await, ErrorKind::Unavailable);
    let local = machines[0].once("f0").await.with_consistency(Consistency::Local);
    assert_fails(local.contains(0).await, ErrorKind::Unavailable);

    machines.start([2], 0..3);
    machines.settle(0..3).await;
    assert_eq!(machines[0].id().await, id);
    machines.kill(0..3);
    for (number, machine) in machines.iter().enumerate() {
        machines.start([number], 0..3);
        assert_has(&machine.local(&format!("f{number}")).await, 0..1000).await;
        machine.kill();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_sound_copy_of_a_filter_comes_back_by_recovery() {
    let machines = Machines::three_of(3).await;
    three_filters_in_files(&machines).await;
    machines.kill(0..3);
    machines[0].disk().flip(&bits_files(&machines[0])[0], 500, 1);
    machines[2].put_disk(&Files::new());
    machines.start(0..3, 0..3);
    let sees_damage =
        |it: &ClusterStatus| it.ready && it.replicas.iter().any(has_problem("damaged"));
    machines[1].until("the damage", sees_damage).await;
    machines[1].client().await.recover(true).await.unwrap();
    machines.settle(0..3).await;
    assert_has(&machines[0].local("f0").await, 0..1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_sound_copy_comes_back_when_the_lost_member_is_replaced_at_another_address() {
    let machines = Machines::three_of(4).await;
    three_filters_in_files(&machines[..3]).await;
    machines.kill(0..3);
    machines[1].disk().flip(&bits_files(&machines[1])[0], 500, 1);
    machines.start(1..4, 1..4);
    let sees_damage =
        |it: &ClusterStatus| it.ready && it.replicas.iter().any(has_problem("damaged"));
    machines[2].until("the damage", sees_damage).await;
    machines[2].client().await.recover(true).await.unwrap();
    machines.settle(1..4).await;
    assert_has(&machines[1].local("f0").await, 0..1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn recovery_is_refused_while_a_member_that_is_only_down_can_refill_a_filter() {
    let machines = Machines::three_of(3).await;
    three_filters_in_files(&machines).await;
    machines.kill(0..3);
    machines[0].disk().flip(&bits_files(&machines[0])[0], 500, 1);
    machines.start(0..2, 0..3);
    let sees_damage =
        |it: &ClusterStatus| it.ready && it.replicas.iter().any(has_problem("damaged"));
    for running in 0..2 {
        machines[running].until("the damage", sees_damage).await;
        let client = machines[running].client().await;
        assert_fails(client.recover(true).await, ErrorKind::ClusterState);
    }
    machines.start([2], 0..3);
    machines.settle(0..3).await;
    assert_has(&machines[0].local("f0").await, 0..1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lone_replica_serves_its_sound_filters() {
    let machines = Machines::new(1);
    machines.start([0], 0..1);
    three_filters_in_files(&machines).await;
    machines.kill([0]);
    machines[0].disk().flip(&bits_files(&machines[0])[0], 500, 1);
    machines[0].disk().flip("raft", 41, 1);
    machines.start([0], 0..1);
    let client = machines[0].client().await;
    client.filter("f1").add(1000).await.unwrap();
    assert_has(&client.filter("f1"), 0..1001).await;
    assert_fails(client.filter("f0").contains(0).await, ErrorKind::DataLoss);
    assert_fails(client.filter("f0").add(0).await, ErrorKind::DataLoss);
    client.filter("f0").clear().await.unwrap();
    machines.settle(0..1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn files_that_are_damaged_while_it_runs_are_written_anew() {
    let machines = Machines::new(1);
    machines.start([0], 0..1);
    three_filters_in_files(&machines).await;
    let id = machines[0].id().await;
    let disk = machines[0].disk();
    let damaged =
        [bits_files(&machines[0]).remove(0), "catalog".into(), "raft".into()].map(|name| {
            disk.flip(&name, 41, 1);
            (disk.read(&name).unwrap()[41], name)
        });
    let is_mended =
        |(byte, name): &(u8, String)| disk.read(name).is_none_or(|bytes| bytes[41] != *byte);
    until("the files to be mended", async || holds(damaged.iter().all(is_mended), &damaged)).await;
    machines.start([0], 0..1);
    assert_has(&machines[0].client().await.filter("f0"), 0..1000).await;
    assert_eq!(machines[0].id().await, id);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_log_never_fills_the_disk_and_a_delete_always_has_room() {
    let machines = Machines::new(1);
    machines[0].disk().set_capacity(Some(8 << 20));
    machines.start([0], 0..0);
    let client = machines[0].client().await;
    // A checkpoint of so many filters would not pay before the log had 12 MiB.
    for number in 0..50 {
        client.create(number.to_string(), sized(10_000)).await.unwrap();
    }
    let keys = || (0..9000).chain(0..9000);
    for number in (0..50).chain(0..50) {
        client.filter(number.to_string()).add_all(keys()).await.unwrap();
    }
    let refusal = client.create("large", sized(2_000_000)).await.unwrap_err();
    assert!(refusal.message().contains("enlarge it, or delete filters"), "{refusal}");

    let growing = client.create("growing", sized(10_000)).await.unwrap();
    assert_fails(growing.bulk_add(0..5_000_000).await, ErrorKind::StorageFailed);
    assert_has(&growing, 0..10_000).await;
    growing.delete().await.unwrap();
    client.filter("0").add(9000).await.unwrap();
    machines.start([0], 0..0);
    assert_has(&client.filter("0"), 0..9001).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn on_full_disks_replicas_start_answer_and_export_every_key() {
    let machines = Machines::three_of(3).await;
    let filter = machines[0].client().await.create("f", exact()).await.unwrap();
    machines[2].until("the filter", |it| it.filter_count == 1).await;
    machines.kill([2]);
    filter.bulk_add(0..1000).await.unwrap();
    machines.kill(0..2);
    machines.iter().for_each(|machine| machine.disk().set_capacity(Some(0)));
    machines.start(0..3, 0..3);

    machines[2].until_unready("disk").await;
    let client = machines[2].client().await;
    assert_has(&client.filter("f"), 0..1000).await;
    let mut file = Vec::new();
    client.filter("f").export_to(&mut file, FileFormat::Native).await.unwrap();

    machines.iter().for_each(|machine| machine.disk().set_capacity(None));
    machines.settle(0..3).await;
    client.import("copy", &file[..], ImportOptions::default()).await.unwrap();
    assert_has(&client.filter("copy"), 0..1000).await;
    // What it took for the export is on its disk too by now.
    machines.kill(0..3);
    machines.start([2], 0..3);
    assert_has(&client.with_consistency(Consistency::Local).filter("f"), 0..1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_whose_syncs_outlast_the_election_timeout_elect_a_writer() {
    let machines = Machines::three_of(3).await;
    let filter = machines[0].client().await.create("f", exact()).await.unwrap();
    machines.kill(0..3);
    machines.iter().for_each(|machine| machine.disk().set_sync_time(Duration::from_millis(500)));
    machines.start(0..2, 0..3);
    filter.add(1).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_newcomer_gets_past_an_old_membership_that_lacks_the_present_writer() {
    let machines = Machines::new(4);
    machines.start([0], 0..1);
    machines.settle(0..1).await;
    let client = machines[0].client().await;
    client.create("early", exact()).await.unwrap();
    // A newcomer applies these one by one, while the membership is still that of one replica.
    for _ in 0..40 {
        client.create("f", exact()).await.unwrap().delete().await.unwrap();
    }
    machines.start(0..3, 0..3);
    machines.settle(0..3).await;
    machines.kill([0]);
    machines[1].client().await.create("f", exact()).await.unwrap();

    // The others do not list it, as in a StatefulSet that has just been scaled up.
    machines[3].disk().set_sync_time(Duration::from_millis(100));
    machines.start([0], 0..3);
    machines.start([3], 0..4);
    machines[3].until("the first filter", |status| status.filter_count > 0).await;
    machines.kill([3]);
    machines[3].disk().set_sync_time(Duration::ZERO);
    machines.start([3], 0..4);
    machines[3].until("it to be ready", |status| status.ready).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_cannot_store_its_catalog_is_unready_until_it_can() {
    let machines = Machines::three_of(3).await;
    machines[2].disk().fail_from(0, Fault::Io);
    machines[0].client().await.create("f", exact()).await.unwrap();
    machines[2].until_unready("").await;
    machines[2].disk().repair();
    machines.settle(0..3).await;
}

async fn founder() -> Machines {
    let machines = Machines::new(3);
    machines.start([0], 0..0);
    let client = machines[0].client().await;
    client.create("f", sized(2_000_000)).await.unwrap().bulk_add(0..1000).await.unwrap();
    machines.kill([0]);
    machines
}

#[tokio::test(flavor = "multi_thread")]
async fn a_founder_outlasts_the_loss_of_both_replicas_that_were_joining() {
    let machines = founder().await;
    machines[1..].iter().for_each(|it| *it.budget.lock().unwrap() = 1 << 20);
    machines.start(0..3, 0..3);
    machines[1].until_unready("dropped keys").await;
    for machine in &machines[1..] {
        machine.put_disk(&Files::new());
        *machine.budget.lock().unwrap() = 256 << 20;
    }
    machines.start(1..3, 0..3);
    machines.settle(0..3).await;
    assert_has(&machines[2].local("f").await, 0..1000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_founder_keeps_its_filters_wherever_it_crashes_and_its_volume_goes_missing() {
    let machines = founder().await;
    let original = machines[0].disk().files();
    for point in (10..130).step_by(12) {
        machines[1..].iter().for_each(|machine| machine.put_disk(&Files::new()));
        machines[0].put_disk(&original);
        machines[0].disk().crash_at(point);
        machines.start(0..3, 0..3);
        let disk = machines[0].disk();
        let client = machines[1].client().await;
        until("the crash", async || {
            holds(disk.runs_ended() > 0 || client.status().await?.ready, &point)
        })
        .await;

        machines.kill([0]);
        let volume = disk.files();
        machines[0].put_disk(&Files::new());
        machines.start([0], 0..3);
        let is_decided = |it: &ClusterStatus| {
            it.ready
                || it
                    .replicas
                    .iter()
                    .any(|it| it.problem.as_ref().is_some_and(|it| it.contains("taken into")))
        };
        machines[0].until("the empty disk to join or wait", is_decided).await;
        machines[0].put_disk(&volume);
        machines.start([0], 0..3);

        // If the three empty disks have begun a cluster, it stays out until they are emptied again.
        let is_foreign = |it: &ReplicaStatus| has_problem("it is of another cluster")(it);
        let is_in_or_out = |it: &ClusterStatus| it.ready || it.replicas.iter().any(is_foreign);
        let status = machines[0]
            .until("the founder to serve or stay out", |it| {
                is_in_or_out(it) || it.replicas.iter().any(has_problem("filters of its own"))
            })
            .await;
        if !status.ready {
            machines[1..].iter().for_each(|machine| machine.put_disk(&Files::new()));
            machines.start(1..3, 0..3);
        }
        assert_has(&machines[1].client().await.filter("f"), 0..1000).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_replica_has_imports_on_its_disk() {
    let machines = Machines::three_of(3).await;
    let client = machines[0].client().await;
    let replicas = client.status().await.unwrap().replicas;
    let is_writer = replicas.iter().any(|replica| replica.called && replica.leader);
    let slow = if is_writer { 1 } else { 0 };
    let client = machines[2].client().await;
    let source = client.create("source", sized(100)).await.unwrap();
    source.add(1).await.unwrap();
    let mut file = Vec::new();
    source.export_to(&mut file, FileFormat::Native).await.unwrap();

    // Raft's create reaches it while it is still staging the file.
    machines[slow].disk().set_sync_time(Duration::from_millis(50));
    let names: Vec<_> = (0..8).map(|number| format!("copy{number}")).collect();
    for name in &names {
        client.import(name, &file[..], ImportOptions::native()).await.unwrap();
        let copy = machines[slow].local(name).await;
        until("its own bits", async || holds(copy.contains(1).await?, name)).await;
    }
    machines[slow].disk().set_sync_time(Duration::ZERO);
    // This syncs its log, with any bits that came by repair.
    machines[slow].local("source").await.add(3).await.unwrap();

    machines.kill(0..3);
    machines.start([slow], 0..3);
    let local = machines[slow].client().await.with_consistency(Consistency::Local);
    for name in &names {
        assert!(local.filter(name).contains(1).await.unwrap(), "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_whose_disk_hangs_says_so() {
    let machines = Machines::three_of(3).await;
    let client = machines[0].client().await;
    client.create("hung", sized(100)).await.unwrap();
    let local = machines[0].local("hung").await;
    until("the filter", async || holds(!local.contains(1).await?, &())).await;
    machines[0].disk().set_sync_time(Duration::from_secs(15));
    let add = tokio::spawn(async move { local.add(1).await });
    machines[0].until_unready("has hung").await;
    machines[0].disk().set_sync_time(Duration::ZERO);
    add.abort();
}
