//! The ways back for a replica that cannot serve: joining again by itself, and `recover`.
//!
//! Either way it starts over under a new id, in the same process. It keeps its bits, which are a
//! part of the truth whatever else is wrong. After a recovery, repair spreads them.

use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use tokio::time::{Instant, sleep};

use super::Replica;
use super::links::Hello;
use super::standing::{Fault, Standing};
use crate::error::{Error, Result};

const PERIOD: Duration = Duration::from_millis(100);

/// What greetings show for this long is no passing state: one that is older has been replaced.
const PATIENCE: Duration = Duration::from_secs(5);

/// Keeps a Raft that stops at once from being started without a pause.
const RAFT_RESTART_PAUSE: Duration = Duration::from_secs(2);

/// How a replica starts again within its process.
#[derive(Clone)]
pub(crate) enum Restart {
    Unchanged,
    AsJoiner,
    /// `summoned` are the runs of other replicas that are to join it.
    AsFounder {
        summoned: Vec<u64>,
    },
}

impl Replica {
    /// Resolves when this replica is to start again.
    pub(crate) async fn restart_wanted(&self) -> Restart {
        self.restart.wait().await.clone()
    }

    /// Looks for what keeps this replica from serving, and mends what it can.
    pub(super) async fn keep_watch(&self) {
        let started = Instant::now();
        let mut was_on_time = true;
        let mut wanted = None::<(u64, Instant)>;
        let mut ahead = None::<(u64, Instant)>;
        let mut behind = None::<(u64, Instant)>;
        loop {
            self.look_for_twin(started);
            self.confirm_clock();
            let clock = self.check_clock(self.store.shortest_window());
            if let (Err(Error::Outside(why)), true) = (&clock, was_on_time) {
                tracing::error!("this replica is unready: {why}");
            }
            was_on_time = clock.is_ok();
            let hellos: Vec<_> = self.links.contacts().iter().map(|it| it.hello()).collect();
            let version = self.store.version();
            // A greeting may be from before its sender lost its majority, with this replica.
            let is_wanted = hellos.iter().any(|hello| self.is_wanted_by(hello));
            let should_join = has_lasted(&mut wanted, is_wanted, version)
                || hellos.iter().any(|hello| self.is_summoned_by(hello));
            if should_join && self.store.check_writable().is_ok() {
                let _ = self.restart.set(Restart::AsJoiner);
            }

            let is_behind =
                self.links.contacts().iter().any(|it| it.is_fellow && it.version() > version);
            let is_stuck = has_lasted(&mut behind, is_behind, version);
            if has_lasted(&mut ahead, self.is_past_the_writer(), version) {
                self.go_out(Fault::Diverged);
            }
            let fatal = self.raft.metrics().borrow_watched().running_state.clone().err();
            *self.raft_problem.lock() = match &fatal {
                Some(fatal) => Some(format!("its Raft has stopped: {fatal}")),
                None => is_stuck.then(|| "its catalog is stuck behind the others'".into()),
            };
            if let Some(fatal) = fatal {
                tracing::error!("Raft has stopped, and will be started again: {fatal}");
                sleep(RAFT_RESTART_PAUSE).await;
                let _ = self.restart.set(Restart::Unchanged);
            }
            sleep(if self.standing() == Standing::Unchecked { PERIOD / 10 } else { PERIOD }).await;
        }
    }

    /// Whether an operator has had `other` recover, and so has accepted the loss.
    fn is_summoned_by(&self, other: &Hello) -> bool {
        let is_free =
            || self.store.identity().is_some_and(|it| it.cluster.is_none() && !it.is_founder);
        other.summoned.contains(&self.boot) && !is_free() && !self.health().majority
    }

    /// Whether `other` shows that this replica loses nothing by starting over.
    fn is_wanted_by(&self, other: &Hello) -> bool {
        let cluster = self.cluster();
        let is_wanted = cluster.is_some()
            && other.is_ready
            && self.links.own_address().is_some_and(|own| other.listed.contains(&own));
        match other.cluster == cluster {
            true => is_wanted && self.check_not_out().is_err(),
            false => is_wanted && other.former_cluster == cluster && !self.can_serve(),
        }
    }

    /// Whether its cluster works, or will once it has elected a writer.
    fn can_serve(&self) -> bool {
        self.view_as_member().is_ok() && self.reaches_majority()
    }

    /// Whether a filter is damaged elsewhere, and cannot be refilled for want of a member.
    fn has_last_sound_copy(&self) -> bool {
        let is_away = |id: &u64| *id != self.id && self.links.fellow(*id).is_none();
        self.view().is_some_and(|view| view.members.keys().any(is_away))
            && self.links.contacts().iter().any(|it| it.is_fellow && !it.hello().damaged.is_empty())
    }

    /// Says what founding a new cluster from this replica keeps and loses, and does it if `accept_loss`.
    pub(crate) fn recover(&self, accept_loss: bool) -> Result<String> {
        let refusal = |why: String| {
            Err(Error::ClusterState(format!("cannot recover from this replica: {why}")))
        };
        let me = self.hello();
        let clusters = |it: &Hello| [it.cluster, it.former_cluster].into_iter().flatten();
        if clusters(&me).next().is_none() && !me.is_rebuilding {
            return refusal("it has never been in a cluster, so it is no survivor".into());
        }
        let mut others = self.links.contacts();
        others.retain(|it| self.listed.contains(&it.address));
        let is_kin =
            |hello: &Hello| clusters(hello).any(|theirs| clusters(&me).any(|ours| ours == theirs));
        let is_working = (self.can_serve() && self.writer().is_some())
            || others.iter().any(|it| is_kin(&it.hello()) && it.hello().is_ready);
        if is_working && !self.has_last_sound_copy() {
            return refusal(
                "it reaches a majority, which rebuilds the other replicas by itself".into(),
            );
        }
        if let Err(error) = self.store.check_disk() {
            return refusal(error.to_string());
        }
        let rivals =
            others.iter().filter(|it| is_kin(&it.hello()) || clusters(&me).next().is_none());
        let rivals: Vec<_> = rivals.map(|it| (it.hello(), it.version())).collect();
        if let Some(better) = better_survivor((&me, self.store.version()), &rivals) {
            let address = better.address.as_deref().unwrap_or("another replica");
            return refusal(format!(
                "{address} has a newer catalog or sounder filters, so run it there"
            ));
        }

        others.retain(|it| is_kin(&it.hello()));
        let is_lost = |address: &&String| {
            Some(*address) != me.address.as_ref()
                && !others.iter().any(|it| it.address == **address && it.hello().has_filters)
        };
        let lost: Vec<&str> = self.listed.iter().filter(is_lost).map(String::as_str).collect();
        let lost = match lost.is_empty() {
            true => String::new(),
            false => format!(" Nothing is taken from {}.", lost.join(", ")),
        };
        let filters = match self.store.catalog(|catalog| catalog.len()) {
            1 => "1 filter".into(),
            count => format!("{count} filters"),
        };
        let consequences = format!(
            "This replica founds a new cluster from its {filters}, once every listed replica runs. \
             Those of its --replicas that are of its old cluster and run now join it, and bring the keys that they \
             have of these filters.{lost} Whatever none of these disks has is lost: such keys will \
             be reported absent, and filters created, cleared, renamed or deleted meanwhile will be \
             as they were before."
        );
        if accept_loss {
            tracing::warn!("recovering: {consequences}");
            let summoned = others.iter().map(|it| it.hello().boot).collect();
            let _ = self.restart.set(Restart::AsFounder { summoned });
        }
        Ok(consequences)
    }
}

/// Whether something has held for long, at one version. `since` remembers from call to call.
fn has_lasted(since: &mut Option<(u64, Instant)>, holds: bool, version: u64) -> bool {
    *since = holds.then(|| since.filter(|it| it.0 == version).unwrap_or((version, Instant::now())));
    since.is_some_and(|(_, began)| began.elapsed() > PATIENCE)
}

/// The best of `rivals` to found a cluster from, if it is better than `own`. Each comes with the
/// version in its greeting.
fn better_survivor<'a>(own: (&Hello, u64), rivals: &'a [(Hello, u64)]) -> Option<&'a Hello> {
    let has_view = |hello: &Hello| hello.epoch > 0;
    let origin = |hello: &Hello| if has_view(hello) { hello.cluster } else { hello.former_cluster };
    let origins: Vec<_> =
        rivals.iter().map(|(hello, _)| hello).chain([own.0]).filter_map(origin).collect();
    let rank = |hello: &Hello, version| {
        // Versions start again in a recovered cluster.
        let is_successor =
            has_view(hello) && hello.former_cluster.is_some_and(|it| origins.contains(&it));
        let version = if has_view(hello) { Some(version) } else { hello.former_version };
        (hello.has_filters, is_successor, hello.damaged.is_empty(), version, hello.is_founder)
    };
    let best = rivals.iter().max_by_key(|(hello, version)| rank(hello, *version))?;
    (rank(&best.0, best.1) > rank(own.0, own.1)).then_some(&best.0)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use bloomsmith_filter::Budget;

    use super::*;
    use crate::platform::Platform;
    use crate::replication::{Capacity, open_store};

    /// Nothing from outside can stop Raft, so no test of whole servers has this.
    #[tokio::test]
    async fn a_replica_whose_raft_has_stopped_says_so_and_starts_again() {
        let directory = tempfile::tempdir().unwrap();
        let platform = Platform::system(directory.path(), Arc::default()).unwrap();
        let store = open_store(&platform, &Budget::new(1 << 20)).unwrap();
        let starting = Replica::start(store, [].into(), Capacity::default(), Restart::Unchanged);
        let replica = starting.await.unwrap();
        replica.raft.shutdown().await.unwrap();
        tokio::spawn(Arc::clone(&replica).keep_up());
        assert!(matches!(replica.restart_wanted().await, Restart::Unchanged));
        assert!(replica.hello().problem.unwrap().contains("its Raft has stopped"));
    }
}
