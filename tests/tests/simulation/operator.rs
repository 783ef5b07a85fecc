//! Starting and resizing the cluster, and seeing that it comes to rest.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use bloomsmith_proto as pb;
use futures_util::future::{join_all, try_join_all};

use crate::calls::Client;
use crate::cluster::Cluster;
use crate::filters::expires;
use crate::seed::{Layout, Plant, now, one_in, pause};

const TIGHT_BUDGET: u64 = 400 << 10;
const TIGHT_FILTERS: usize = 24;

#[derive(Clone, Copy, Debug)]
pub enum Story {
    Three,
    OneToThree,
    ThreeToFive,
    FiveToThree,
    TwoShardsOfThree,
    SecondShardAdded,
}

impl Story {
    pub fn pick(layout: Layout, plant: Option<Plant>) -> Self {
        let all = [Self::Three, Self::OneToThree, Self::ThreeToFive, Self::FiveToThree];
        match layout {
            Layout::TwoShards => return Self::TwoShardsOfThree,
            Layout::SecondShardAdded => return Self::SecondShardAdded,
            Layout::Unsharded => {}
        }
        // The planted disk is a copy of one that was a member from the start, and a writer's
        // faults need a formed cluster.
        if plant.is_some_and(|it| it == Plant::WipedVoter || it.safeguard().is_some()) {
            Self::Three
        } else {
            fastrand::choice(all).unwrap()
        }
    }

    pub fn machines(self) -> usize {
        match self {
            Self::Three | Self::OneToThree => 3,
            Self::ThreeToFive | Self::FiveToThree => 5,
            Self::TwoShardsOfThree | Self::SecondShardAdded => 6,
        }
    }

    pub fn begin(self, cluster: &Cluster) {
        tracing::info!("the story is {self:?}");
        let mut all: Vec<_> = (0..self.machines()).collect();
        fastrand::shuffle(&mut all);
        if cluster.is_tight {
            // The first to start has the least, or it could take more than those that join can hold.
            for (rank, machine) in all.iter().map(|&it| &cluster.machines[it]).enumerate() {
                let extra = if rank == 0 { 0 } else { fastrand::u64(..3) };
                let budget = TIGHT_BUDGET + extra * (64 << 10);
                machine.budget.set(budget / u64::from(cluster.shard_count));
                machine.max_filters.set(TIGHT_FILTERS + extra as usize * 4);
            }
        }
        match self {
            Self::OneToThree => cluster.machines[all[0]].is_wanted.set(true),
            Self::Three | Self::ThreeToFive => enlist(cluster, &all[..3]),
            Self::FiveToThree => enlist(cluster, &all),
            Self::TwoShardsOfThree => enlist_in_shards(cluster, &all),
            Self::SecondShardAdded => enlist(cluster, &[0, 1, 2]),
        }
    }

    pub async fn unfold(self, client: &Client) {
        pause(500..6000).await;
        let cluster = &client.cluster;
        let all = (0..self.machines()).collect::<Vec<_>>();
        let old = cluster.wanted();
        let resized = match self {
            Self::Three | Self::TwoShardsOfThree => return,
            Self::OneToThree | Self::ThreeToFive => {
                enlist(cluster, &all);
                restart(cluster, &old).await;
                if old.len() == 1 { "resized 1 to 3" } else { "resized 3 to 5" }
            }
            Self::SecondShardAdded => {
                enlist_in_shards(cluster, &all);
                restart(cluster, &old).await;
                "shards added"
            }
            Self::FiveToThree => {
                shrink(client, all).await;
                "resized 5 to 3"
            }
        };
        cluster.history().count(resized);
    }
}

/// Starts `members`, each with all of them as its `--replicas` from its next start on.
fn enlist(cluster: &Cluster, members: &[usize]) {
    for machine in members.iter().map(|&it| &cluster.machines[it]) {
        *machine.replicas.borrow_mut() = cluster.addresses(members);
        machine.is_wanted.set(true);
    }
}

fn enlist_in_shards(cluster: &Cluster, members: &[usize]) {
    let machines = || members.iter().map(|&it| &cluster.machines[it]);
    machines().for_each(|machine| machine.is_wanted.set(true));
    machines().for_each(|machine| machine.replicas.borrow_mut().clear());
    let list = cluster.shard_list(|shard| cluster.addresses(&cluster.group(shard)));
    machines().for_each(|machine| machine.shards.borrow_mut().clone_from(&list));
}

async fn restart(cluster: &Cluster, members: &[usize]) {
    for &member in members {
        pause(0..1500).await;
        cluster.machines[member].stop();
    }
}

async fn shrink(client: &Client, mut all: Vec<usize>) {
    fastrand::shuffle(&mut all);
    let cluster = &client.cluster;
    let (leaving, staying) = all.split_at(2);
    // A removed replica that restarts joins again, so these two suffer only the network's faults.
    for machine in leaving.iter().map(|&it| &cluster.machines[it]) {
        machine.is_spared.set(true);
        machine.disk.borrow().repair();
    }
    for &node in leaving {
        let is_stopping = || {
            cluster.machines[node].process.borrow().as_ref().is_none_or(|it| it.stop.is_cancelled())
        };
        while !client.status(node).await.is_ok_and(|it| it.ready) || is_stopping() {
            pause(100..200).await;
        }
    }
    let request =
        pb::RemoveReplicasRequest { addresses: Vec::from_iter(cluster.addresses(leaving)) };
    while client.operate(cluster.any()).remove_replicas(request.clone()).await.is_err() {
        pause(100..300).await;
    }
    tracing::info!("{leaving:?} are removed");
    pause(0..2000).await;
    for machine in leaving.iter().map(|&it| &cluster.machines[it]) {
        machine.is_wanted.set(false);
        machine.disk.borrow().crash();
    }
    if one_in(2) {
        enlist(cluster, staying);
        restart(cluster, staying).await;
    }
}

/// The machine that some machine takes for the writer of its own shard.
pub async fn writer(client: &Client) -> Option<usize> {
    let machines = &client.cluster.machines;
    let asked = &machines[client.cluster.any()];
    let status = client.status(asked.index).await.ok()?;
    let is_writer = |it: &pb::ReplicaStatus| it.leader && shard_of(it) == asked.shard;
    let writer = status.replicas.into_iter().find(is_writer)?;
    machines.iter().position(|machine| machine.address() == writer.address)
}

fn shard_of(replica: &pb::ReplicaStatus) -> u16 {
    replica.shard.unwrap_or(0) as u16
}

/// Whether every machine is a ready member of a cluster.
pub async fn has_every_replica(client: &Client) -> bool {
    let cluster = &client.cluster;
    let staying = cluster.wanted().into_iter().filter(|&it| !cluster.machines[it].is_spared.get());
    let statuses = join_all(staying.map(|node| client.status(node))).await;
    let is_whole = |it: &pb::GetStatusResponse| {
        let is_damaged = it.replicas.iter().any(|it| it.called && it.problem.contains("damaged"));
        it.ready && !it.cluster_id.is_empty() && !is_damaged
    };
    statuses.iter().all(|it| it.as_ref().is_ok_and(is_whole))
}

pub fn count_ready(status: &pb::GetStatusResponse) -> usize {
    status.replicas.iter().filter(|it| it.state() == pb::ReplicaState::Ready).count()
}

/// Waits until the members are those wanted, and all are ready and have the same filters,
/// of which none is left to expire or to change.
pub async fn settle(client: &Client, time_allowed: Duration) -> anyhow::Result<()> {
    let deadline = now() + time_allowed;
    while let Err(error) = check_at_rest(client).await {
        if now() > deadline {
            return Err(anyhow!("stuck: {error:#}: {}", describe(client).await));
        }
        pause(300..400).await;
    }
    client.cluster.note_all_ready();
    Ok(())
}

async fn check_at_rest(client: &Client) -> anyhow::Result<()> {
    let cluster = &client.cluster;
    let nodes = cluster.wanted();
    let statuses = try_join_all(nodes.iter().map(|&node| client.status(node))).await?;
    for (&node, status) in nodes.iter().zip(&statuses) {
        let group = || cluster.group_of(node).into_iter().map(|it| &cluster.machines[it]);
        let budget = group().map(|it| it.budget.get()).min().unwrap();
        let max_filters = group().map(|it| it.max_filters.get()).min().unwrap() as u64;
        let members: Vec<_> = status.replicas.iter().filter(|it| !it.id.is_empty()).collect();
        let is_ready = |it: &&pb::ReplicaStatus| it.state() == pb::ReplicaState::Ready;
        ensure!(status.ready && !status.changing, "n{node} is not ready, or is changing");
        ensure!(!status.cluster_id.is_empty(), "n{node} is alone");
        ensure!(members.iter().all(|it| it.problem.is_empty()), "n{node} sees a problem");
        ensure!(status.memory_bytes <= budget, "n{node} holds more than some member can");
        ensure!(status.filter_count <= max_filters, "n{node} has too many filters");
        ensure!(
            members.len() == nodes.len() && members.iter().all(is_ready),
            "n{node} does not see just the wanted members, all ready"
        );
    }
    for &node in &nodes {
        let filters = client.list_locally(node).await?;
        let left: Vec<_> = filters.iter().map(|it| &it.name).filter(|it| expires(it)).collect();
        ensure!(left.is_empty(), "{left:?} have not expired on n{node}");
    }
    let catalogs = try_join_all(nodes.iter().map(|&node| client.digests(node))).await?;
    let group_size = nodes.len() / usize::from(cluster.shard_count);
    for (at, (&node, catalog)) in nodes.iter().zip(&catalogs).enumerate() {
        let difference: Vec<_> = catalog.symmetric_difference(&catalogs[0]).collect();
        ensure!(difference.is_empty(), "n{node} and n{} differ in {difference:?}", nodes[0]);
        let filters = client.list_locally(node).await?;
        let shard = u32::from(cluster.machines[node].shard);
        let parts = filters.iter().filter(|it| it.part_count.max(1) > shard).count();
        ensure!(statuses[at].filter_count == parts as u64, "n{node} has a hidden filter");
        // It lists the parts of the replicas that have its place in each shard.
        let counterparts = statuses.iter().skip(at % group_size).step_by(group_size);
        let held: u64 = counterparts.map(|it| it.memory_bytes).sum();
        let listed: u64 = filters.iter().map(|filter| filter.size_bytes).sum();
        ensure!(held == listed, "n{node} holds {held} bytes, and lists {listed}");
    }
    if cluster.is_sharded() {
        check_changes_ended(cluster)?;
    }
    Ok(())
}

/// What broke off between shards must end with no call to finish it.
fn check_changes_ended(cluster: &Cluster) -> anyhow::Result<()> {
    let first = cluster.machines[0].catalog()?;
    for node in cluster.wanted() {
        let catalog = cluster.machines[node].catalog()?;
        let open: Vec<_> = catalog.sharding().open_changes().collect();
        ensure!(open.is_empty(), "n{node} has unfinished changes: {open:?}");
        ensure!(catalog.templates() == first.templates(), "n{node} has other templates than n0");
    }
    Ok(())
}

/// What each machine says of the cluster.
pub async fn describe(client: &Client) -> String {
    let mut text = String::new();
    for node in client.cluster.wanted() {
        let replica = |it: &pb::ReplicaStatus| {
            let lead = if it.leader { " (leader)" } else { "" };
            format!("{} {} {:?}{lead} {}", it.address, it.id, it.state(), it.problem)
        };
        let status = client.status(node).await;
        let replicas = status.map(|it| it.replicas.iter().map(replica).collect::<Vec<_>>());
        text += &format!("\n  n{node}: {replicas:?}");
    }
    text
}
