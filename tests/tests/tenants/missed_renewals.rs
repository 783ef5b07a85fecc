//! Idle filters whose adds could not renew them.

use std::time::Instant;

use bloomsmith_client::{ErrorKind, Policy, Update};
use bloomsmith_tests::cluster::own_address;
use bloomsmith_tests::wait::until_true;
use bloomsmith_tests::{Fault, Server, SimDisk};
use rustix::process::Signal;
use tokio::time::sleep;

use crate::cluster::machines::Machines;
use crate::cluster::support::{assert_fails, assert_has};
use crate::tenants::support::{SECOND, connect, create, until_expired};

#[tokio::test]
async fn the_time_in_which_a_server_is_frozen_does_not_count() {
    let server = Server::start();
    let client = connect(&server).await;
    let filter = create(&client, "f", Policy::default().idle_ttl(SECOND * 5)).await;
    filter.add(1).await.unwrap();
    server.signal(Signal::STOP);
    sleep(SECOND * 8).await;
    server.signal(Signal::CONT);
    // Once this one has gone, the server has looked at every filter.
    until_expired(&create(&client, "brief", Policy::default().ttl(SECOND)).await).await;
    assert_has(&filter, 1..2).await;
    until_expired(&filter).await;
}

async fn outlasts_a_bad_disk(spoil: fn(&SimDisk), mend: fn(&SimDisk)) {
    let machines = Machines::new(1);
    machines.start([0], 0..0);
    let client = machines[0].client().await;
    let filter = create(&client, "f", Policy::default().idle_ttl(SECOND * 8)).await;
    let once = machines[0].once("f").await;
    filter.add(1).await.unwrap();
    spoil(&machines[0].disk());
    until_true("an add to fail", async || once.add(1).await.is_err()).await;
    for _ in 0..11 {
        sleep(SECOND).await;
        assert_fails(once.add(1).await, ErrorKind::StorageFailed);
    }
    mend(&machines[0].disk());
    machines[0].until("the disk to take keys", |status| status.ready).await;
    until_expired(&create(&client, "brief", Policy::default().ttl(SECOND)).await).await;
    assert_has(&filter, 1..2).await;
    until_expired(&filter).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_time_in_which_the_disk_is_full_does_not_count() {
    outlasts_a_bad_disk(|disk| disk.set_capacity(Some(0)), |disk| disk.set_capacity(None)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_time_in_which_the_disk_fails_does_not_count() {
    outlasts_a_bad_disk(|disk| disk.fail_from(0, Fault::Io), SimDisk::repair).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_local_add_by_a_replica_that_missed_the_idle_ttl_renews_once_it_reaches_the_writer() {
    let machines = Machines::three_of(3).await;
    let filter = create(&machines[0].client().await, "f", Policy::default()).await;
    machines[2].until("the filter", |status| status.filter_count == 1).await;
    // From now on it reaches the others, and they do not reach it.
    let nowhere = own_address();
    for machine in &machines[..2] {
        machine.names.lock().unwrap().wrong.insert(machines[2].address.clone(), nowhere.clone());
    }
    machines.kill([2]);
    let idle_ttl = SECOND * 10;
    let update = Update::default().idle_ttl(idle_ttl);
    until_true("the update", async || filter.update(update).await.is_ok()).await;
    machines.start([2], 0..3);
    // The lease of the update ends meanwhile.
    sleep(SECOND * 4).await;

    let stale = machines[2].local("f").await;
    assert_eq!(stale.info().await.unwrap().expires_at, None);
    let start = Instant::now();
    stale.add(1).await.unwrap();
    until_expired(&filter).await;
    assert!(start.elapsed() >= idle_ttl);
}
