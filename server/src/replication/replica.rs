//! [`Replica`]: the parts put together, for one run.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::{SetOnce, mpsc};
use tokio::time::sleep;

use super::control::clocks::Clocks;
use super::control::greeter::Greeter;
use super::control::leadership::Leadership;
use super::control::membership::Membership;
use super::control::membership_changes::MembershipChanges;
use super::control::recovery::{Recovery, Restart};
use super::control::reports::Reporter;
use super::control::runs::RunsFile;
use super::control::standing::StandingCheck;
use super::control::status::{OwnStatus, StatusNotes};
use super::control::this_replica::ThisReplica;
use super::control::watchdog::Watchdog;
use super::data::damage::Damage;
use super::data::feeds::Feeds;
use super::data::queries::Queries;
use super::data::quorum::Quorum;
use super::data::repair::Repair;
use super::data::staging::Staging;
use super::data::whole_filters::WholeFilters;
use super::data::writes::Writes;
use super::displacement::Displacement;
use super::open::{has_files_set_aside, open_identity};
use super::raft::RaftNode;
use super::transport::{Dialer, Links};
use crate::limits::StorageLimits;
use crate::security::Security;
use crate::store::Store;

const CLEAN_UP_PERIOD: Duration = Duration::from_millis(100);

pub(crate) struct ReplicaConfig {
    /// `--replicas`.
    pub(crate) listed: BTreeSet<String>,
    pub(crate) limits: StorageLimits,
    pub(crate) security: Arc<Security>,
    pub(crate) displacement: Arc<Displacement>,
    pub(crate) restart: Restart,
}

/// This replica's part in its cluster. Each field uses only those above it.
pub(crate) struct Replica {
    pub(crate) raft: Arc<RaftNode>,
    pub(crate) me: Arc<ThisReplica>,
    security: Arc<Security>,
    pub(super) displacement: Arc<Displacement>,
    runs: Arc<RunsFile>,

    pub(crate) leadership: Arc<Leadership>,
    pub(super) standing: Arc<StandingCheck>,
    pub(crate) membership: Arc<Membership>,
    pub(crate) clocks: Arc<Clocks>,
    pub(crate) status: Arc<OwnStatus>,
    pub(crate) reporter: Reporter,
    pub(crate) membership_changes: MembershipChanges,
    pub(crate) recovery: Arc<Recovery>,

    pub(crate) repair: Arc<Repair>,
    pub(crate) whole_filters: WholeFilters,
    pub(crate) feeds: Feeds,
    pub(crate) damage: Arc<Damage>,
    pub(crate) queries: Queries,
    pub(crate) writes: Writes,
    pub(crate) staging: Arc<Staging>,
}

impl Replica {
    pub(crate) async fn start(
        store: Arc<Store>,
        config: ReplicaConfig,
    ) -> anyhow::Result<Arc<Self>> {
        let ReplicaConfig { listed, limits, security, displacement, restart } = config;
        let invited_runs = match &restart {
            Restart::AsFounder { invited_runs } => invited_runs.clone(),
            Restart::AsJoiner | Restart::Unchanged => Vec::new(),
        };
        let run_id = store.platform.new_number();
        let read_disk = {
            let store = Arc::clone(&store);
            move || {
                let is_rebuilding = has_files_set_aside(&store)?;
                let (identity, log) =
                    open_identity(&store, &restart).context("cannot store the cluster's state")?;
                let runs = RunsFile::open(store, identity.replica, run_id);
                anyhow::Ok((identity.replica, log, runs, is_rebuilding))
            }
        };
        let (id, log, runs, is_rebuilding) = store.platform.workers.run(read_disk).await??;
        let links = Arc::new(Links::default());
        let raft = Arc::new(RaftNode::start(id, &store, log, Arc::clone(&links)).await?);
        let me = ThisReplica {
            id,
            run_id,
            listed,
            limits,
            is_rebuilding,
            invited_runs,
            store,
            links,
            raft,
        };
        Ok(Arc::new(Self::assemble(Arc::new(me), Arc::new(runs), security, displacement)))
    }

    fn assemble(
        me: Arc<ThisReplica>,
        runs: Arc<RunsFile>,
        security: Arc<Security>,
        displacement: Arc<Displacement>,
    ) -> Self {
        let leadership = Arc::new(Leadership::new(me.clone()));
        let standing = Arc::new(StandingCheck::new(me.clone(), leadership.clone(), runs.clone()));
        let membership = Arc::new(Membership {
            me: me.clone(),
            standing: standing.clone(),
            displacement: displacement.clone(),
        });
        let clocks = Arc::new(Clocks { me: me.clone() });
        let status = Arc::new(OwnStatus {
            me: me.clone(),
            displacement: displacement.clone(),
            runs: runs.clone(),
            leadership: leadership.clone(),
            standing: standing.clone(),
            membership: membership.clone(),
            clocks: clocks.clone(),
            security: security.clone(),
            notes: StatusNotes::default(),
        });
        let reporter = Reporter {
            me: me.clone(),
            leadership: leadership.clone(),
            clocks: clocks.clone(),
            status: status.clone(),
        };
        let membership_changes = MembershipChanges {
            me: me.clone(),
            standing: standing.clone(),
            membership: membership.clone(),
            status: status.clone(),
        };
        let recovery = Arc::new(Recovery {
            me: me.clone(),
            leadership: leadership.clone(),
            membership: membership.clone(),
            status: status.clone(),
            restart: SetOnce::new(),
        });

        let quorum = Arc::new(Quorum {
            me: me.clone(),
            leadership: leadership.clone(),
            membership: membership.clone(),
            clocks: clocks.clone(),
        });
        let repair = Arc::new(Repair {
            me: me.clone(),
            standing: standing.clone(),
            clocks: clocks.clone(),
            status: status.clone(),
        });
        let whole_filters = WholeFilters {
            store: me.store.clone(),
            quorum: quorum.clone(),
            repair: repair.clone(),
        };
        let feeds = Feeds { store: me.store.clone(), quorum: quorum.clone() };
        let damage = Arc::new(Damage { me: me.clone(), quorum: quorum.clone() });
        let queries = Queries {
            me: me.clone(),
            membership: membership.clone(),
            clocks: clocks.clone(),
            quorum: quorum.clone(),
            damage: damage.clone(),
            quickest: Default::default(),
        };
        let writes = Writes {
            me: me.clone(),
            leadership: leadership.clone(),
            quorum: quorum.clone(),
            took_local_add: AtomicBool::new(false),
        };
        let staging = Arc::new(Staging {
            me: me.clone(),
            leadership: leadership.clone(),
            quorum,
            undecided: Mutex::default(),
        });
        Self {
            raft: me.raft.clone(),
            me,
            security,
            displacement,
            runs,
            leadership,
            standing,
            membership,
            clocks,
            status,
            reporter,
            membership_changes,
            recovery,
            repair,
            whole_filters,
            feeds,
            damage,
            queries,
            writes,
            staging,
        }
    }

    /// Keeps in touch, repairs and follows the membership, until it is dropped.
    pub(crate) async fn run(self: Arc<Self>) {
        let (new_contacts, contacts_to_repair) = mpsc::unbounded_channel();
        let greeter = Arc::new(Greeter {
            me: self.me.clone(),
            dialer: Dialer {
                platform: self.me.store.platform.clone(),
                security: self.security.clone(),
            },
            standing: self.standing.clone(),
            membership: self.membership.clone(),
            clocks: self.clocks.clone(),
            status: self.status.clone(),
            new_contacts,
        });
        let watchdog = Watchdog {
            me: self.me.clone(),
            leadership: self.leadership.clone(),
            standing: self.standing.clone(),
            clocks: self.clocks.clone(),
            status: self.status.clone(),
            recovery: self.recovery.clone(),
        };
        tokio::join!(
            greeter.run(),
            self.repair.run(contacts_to_repair),
            self.membership_changes.run(),
            self.runs.keep_saved(),
            self.raft.pace_elections(),
            watchdog.run(),
            self.damage.refill_all(),
            self.keep_cleaning_up(),
        );
    }

    /// What fails here is tried again in the next pass.
    async fn keep_cleaning_up(&self) {
        loop {
            if let Ok(view) = self.membership.view_as_member() {
                let _ = self.repair.forget_drops_of_former_members(&view).await;
            }
            let _ = self.staging.sweep().await;
            sleep(CLEAN_UP_PERIOD).await;
        }
    }

    pub(crate) async fn stop(&self) {
        self.raft.stop().await;
        self.runs.save().await;
    }
}

#[cfg(test)]
mod tests {
    use bloomsmith_filter::Budget;

    use super::*;
    use crate::platform::Platform;
    use crate::replication::open_store;

    /// Nothing from outside can stop Raft, so no test of whole servers has this.
    #[tokio::test]
    async fn a_replica_whose_raft_has_stopped_says_so_and_starts_again() {
        let directory = tempfile::tempdir().unwrap();
        let platform = Platform::system(directory.path()).unwrap();
        let store = open_store(&platform, &Budget::new(1 << 20)).unwrap();
        let config = ReplicaConfig {
            listed: BTreeSet::new(),
            limits: StorageLimits::default(),
            security: Arc::default(),
            displacement: Arc::default(),
            restart: Restart::Unchanged,
        };
        let replica = Replica::start(store, config).await.unwrap();
        replica.raft.stop().await;
        tokio::spawn(Arc::clone(&replica).run());
        assert!(matches!(replica.recovery.restart_wanted().await, Restart::Unchanged));
        assert!(replica.status.hello().problem.unwrap().contains("its Raft has stopped"));
    }
}
