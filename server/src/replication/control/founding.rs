//! Forming a cluster. That happens only when every listed replica is running and none is of a
//! cluster, so replicas that lost their disks cannot start an empty one beside the real one.
//!
//! The founder first starts Raft, and once that has a leader proposes the first view.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::this_replica::ThisReplica;
use crate::catalog::Catalog;
use crate::replication::protocol::{Hello, Members, Proposal, ReplicaId};
use crate::store::Identity;

/// What each listed replica says of itself, in the order of their addresses.
type Listed<'a> = Vec<(&'a String, &'a Hello)>;

/// Takes the next step, if it is this replica's to take. An error says what it waits for. `hellos`
/// are of all replicas in touch, and of this one, whose own is `own`.
pub(super) async fn take_step(
    me: &Arc<ThisReplica>,
    own: &Hello,
    hellos: &[Hello],
) -> anyhow::Result<()> {
    ensure!(own.address.is_some(), "waiting to find this server among the addresses of --replicas");
    let mut listed = Listed::new();
    for address in &me.listed {
        let hello = hellos.iter().find(|hello| hello.address.as_ref() == Some(address));
        let hello = hello.with_context(|| format!("waiting for the replica at {address}"))?;
        listed.push((address, hello));
    }

    if me.raft.is_initialized().await? {
        // A founder with filters is the only voter, so one whose place another takes had none.
        let is_founder_gone = listed.iter().all(|(_, hello)| !hello.is_founder);
        let stands_in = is_founder_gone && me.raft.is_leader() && !own.has_filters;
        if own.is_founder || stands_in {
            propose_first_view(me, own, &listed).await?;
        }
        return Ok(());
    }

    ensure!(
        own.is_founder || own.cluster.is_none(),
        "waiting for the founder of its cluster, as is usual at a first start; if that is gone for good, see `bloomsmith recover`"
    );
    for (address, hello) in &listed {
        check_can_join(own, address, hello)?;
    }
    if choose_founder(&listed)? == me.id {
        start_raft(me, own, &listed).await?;
    }
    Ok(())
}

fn check_can_join(own: &Hello, address: &str, hello: &Hello) -> anyhow::Result<()> {
    if hello.cluster.is_some() && hello.cluster != own.cluster {
        ensure!(own.is_founder, "waiting to be taken into the cluster of {address}");
        ensure!(
            hello.cluster != own.former_cluster,
            "waiting for {address} to leave the old cluster; if it does not, repeat `bloomsmith recover` here"
        );
        bail!(
            "this server has filters of its own, and {address} is of another cluster; empty one of their data directories"
        );
    }
    ensure!(hello.listed == own.listed, "waiting for {address} to have the same --replicas");
    let has_other_filters =
        hello.former_cluster.is_some() && hello.former_cluster != own.former_cluster;
    ensure!(
        !(own.is_founder && has_other_filters),
        "{address} has filters of another cluster; empty its data directory"
    );
    Ok(())
}

/// Every replica comes to the same choice: the one with filters, or else the first.
fn choose_founder(listed: &Listed<'_>) -> anyhow::Result<ReplicaId> {
    let founders: Vec<_> = listed.iter().filter(|(_, hello)| hello.is_founder).collect();
    match founders[..] {
        [] => {
            let has_left = |hello: &Hello| hello.is_rebuilding || hello.former_cluster.is_some();
            ensure!(
                !listed.iter().any(|(_, hello)| has_left(hello)),
                "a replica has left a cluster that no other is of; see `bloomsmith recover`"
            );
            Ok(listed.first().map_or(0, |(_, first)| first.id))
        }
        [(_, founder)] => Ok(founder.id),
        [(one, first), (other, second), ..] => {
            if first.former_cluster.is_some() && first.former_cluster == second.former_cluster {
                bail!(
                    "{one} and {other} are both recovering; repeat `bloomsmith recover` on one of them"
                );
            }
            bail!(
                "{one} and {other} both have filters of their own; empty all data directories but one"
            )
        }
    }
}

async fn start_raft(me: &ThisReplica, own: &Hello, listed: &Listed<'_>) -> anyhow::Result<()> {
    let identity = Identity {
        replica: me.id,
        cluster: Some(own.cluster.unwrap_or_else(|| (me.store.platform.new_id)())),
        is_founder: true,
        former_cluster: own.former_cluster,
        former_version: own.former_version,
    };
    me.store.blocking(move |store| store.manifest.set_identity(Some(identity))).await?;
    me.links.greet_everyone();
    // Empty replicas with a vote could outvote the only one that has the filters.
    let voters =
        listed.iter().map(|(_, hello)| hello.id).filter(|id| !own.has_filters || *id == me.id);
    me.raft.initialize(voters.collect()).await
}

async fn propose_first_view(
    me: &ThisReplica,
    own: &Hello,
    listed: &Listed<'_>,
) -> anyhow::Result<()> {
    let everyone: Members =
        listed.iter().map(|(address, hello)| (hello.id, (*address).clone())).collect();
    let catalog = me.store.manifest.catalog(Catalog::clone);
    let mut members = everyone.clone();
    if !catalog.is_empty() {
        // The others lack its keys, so they join as any new member does.
        members.retain(|id, _| *id == me.id);
    }
    let next = (everyone != members).then_some(everyone);
    let limits = listed.iter().map(|(_, hello)| (hello.id, hello.limits)).collect();
    let former_cluster = own.former_cluster;
    Ok(me.raft.propose(Proposal::Found { catalog, members, next, limits, former_cluster }).await?)
}
