//! Raft's state machine: the store's catalog, and the view. Each entry is on disk before anyone
//! hears that it was applied, so a restart never takes back a fence or a catalog change.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{RaftSnapshotBuilder, Snapshot, SnapshotMeta};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::applied::Applied;
use super::persist::persist;
use super::types::Types;
use crate::catalog::{Catalog, Change, Claims};
use crate::replication::protocol::{
    LogEntry, LogId, Payload, Proposal, SnapshotData, StoredVoters, View,
};
use crate::store::{Agreed, Store};

/// What is agreed besides the catalog and the claims. It is stored in the same write as they are.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct MachineState {
    applied: Option<LogId>,
    voters: StoredVoters,
    view: Option<View>,
}

pub(crate) struct StateMachine {
    store: Arc<Store>,
    state: MachineState,
    published: watch::Sender<Applied>,
}

impl StateMachine {
    pub(super) fn open(
        store: Arc<Store>,
        published: watch::Sender<Applied>,
    ) -> serde_json::Result<Self> {
        let state = store
            .manifest
            .agreed()
            .map(|agreed| serde_json::from_value(agreed.state))
            .transpose()?;
        let machine = Self { store, state: state.unwrap_or_default(), published };
        machine.publish();
        Ok(machine)
    }

    async fn save(&mut self, changes: Vec<Change>) -> io::Result<()> {
        let agreed = Agreed { version: self.version(), state: serde_json::to_value(&self.state)? };
        let changes = Arc::new(changes);
        persist(&self.store, move |store| store.changes.apply(&changes, Some(agreed))).await;
        self.publish();
        Ok(())
    }

    fn version(&self) -> u64 {
        self.state.applied.map_or(0, |last| last.index + 1)
    }

    fn publish(&self) {
        self.published.send_modify(|applied| {
            debug_assert!(applied.version <= self.version(), "what is applied is never taken back");
            let old = applied.view.as_deref();
            let new = self.state.view.as_ref();
            if let Some(view) = new
                && old.is_none_or(|old| old.epoch != view.epoch)
            {
                tracing::info!(view.epoch, ?view.members, ?view.next, "the membership changed");
            }
            if old != new {
                applied.view = new.cloned().map(Arc::new);
            }
            applied.version = self.version();
            applied.last_entry_term = self.state.applied.map(|last| last.term);
        });
    }

    fn snapshot_meta(&self) -> SnapshotMetaOf<Types> {
        SnapshotMeta {
            last_log_id: self.state.applied.map(Into::into),
            last_membership: self.state.voters.clone().into(),
        }
    }

    fn snapshot(&self) -> SnapshotOf<Types, SnapshotData> {
        Snapshot {
            meta: self.snapshot_meta(),
            snapshot: SnapshotData {
                catalog: self.store.manifest.catalog(Catalog::clone),
                claims: self.store.manifest.claims(Claims::clone),
                view: self.state.view.clone(),
            },
        }
    }
}

pub(crate) fn stored_view(store: &Store) -> Option<View> {
    serde_json::from_value::<MachineState>(store.manifest.agreed()?.state).ok()?.view
}

/// Applies `proposal` to the view, and says what it does to the catalog.
fn apply_proposal(view: &mut Option<View>, proposal: Proposal) -> Vec<Change> {
    let Some(current) = view else {
        let Proposal::Found { catalog, members, next, limits, former_cluster } = proposal else {
            return Vec::new();
        };
        *view = Some(View { epoch: 1, members, next, limits, former_cluster, ..View::default() });
        return vec![Change::Adopt { catalog, claims: Claims::default() }];
    };
    match proposal {
        Proposal::Changes(changes) => return changes,
        Proposal::Catalog(command) => return vec![Change::Command(command)],
        Proposal::Limits(limits) => current.limits = limits,
        Proposal::BeginMembership { epoch, next } if epoch == current.epoch => {
            current.begin_change(next)
        }
        Proposal::CommitMembership { epoch } if epoch == current.epoch => current.commit_change(),
        Proposal::Leave(replicas) => current.mark_leaving(&replicas),
        // Decided on a view that has changed since.
        Proposal::Found { .. }
        | Proposal::BeginMembership { .. }
        | Proposal::CommitMembership { .. } => {}
    }
    Vec::new()
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = SnapshotMark;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.state.applied.map(Into::into), self.state.voters.clone().into()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let LogEntry { log_id, payload } = entry.into();
            self.state.applied = Some(log_id);
            let changes = match payload {
                Payload::Blank => Vec::new(),
                Payload::Normal(proposal) => apply_proposal(&mut self.state.view, *proposal),
                Payload::Membership(membership) => {
                    self.state.voters = StoredVoters { log_id: Some(log_id), membership };
                    Vec::new()
                }
            };
            self.save(changes).await?;
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotMark {
        SnapshotMark(self.snapshot_meta())
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        image: SnapshotData,
    ) -> io::Result<()> {
        let SnapshotData { catalog, claims, view } = image;
        // Before the first view, a catalog is its founder's alone.
        let adopt = view.is_some().then_some(Change::Adopt { catalog, claims });
        let applied = meta.last_log_id.map(Into::into);
        self.state = MachineState { applied, voters: (&meta.last_membership).into(), view };
        self.save(adopt.into_iter().collect()).await
    }

    /// The state is always on disk, so it is its own snapshot.
    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<Types, SnapshotData>>> {
        Ok(self.state.applied.map(|_| self.snapshot()))
    }
}

/// How far Raft may drop its log. Raft uses only the meta of a snapshot that it has had built, and
/// asks for the current one when it must send one, so the catalog is not copied here.
pub(crate) struct SnapshotMark(SnapshotMetaOf<Types>);

impl RaftSnapshotBuilder<Types> for SnapshotMark {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, SnapshotData>> {
        Ok(Snapshot { meta: self.0.clone(), snapshot: SnapshotData::default() })
    }
}
