//! Raft's state machine: the store's catalog, and the view. Each entry is on disk before anyone
//! hears that it was applied, so a restart never takes back a fence or a catalog change.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, SnapshotMeta, StoredMembership};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Outcome, Proposal, Types, persist};
use crate::replication::Applied;
use crate::replication::view::View;
use crate::store::{Agreed, Catalog, Step, Store};

#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    applied: Option<LogIdOf<Types>>,
    voters: StoredMembershipOf<Types>,
    view: Option<View>,
}

/// What a snapshot holds: no bits, since those come by repair.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Image {
    catalog: Catalog,
    view: Option<View>,
}

pub(crate) struct Machine {
    store: Arc<Store>,
    state: State,
    published: watch::Sender<Applied>,
}

impl Machine {
    pub(super) fn open(store: Arc<Store>) -> serde_json::Result<(Self, watch::Receiver<Applied>)> {
        let state =
            store.agreed().map(|agreed| serde_json::from_value(agreed.state)).transpose()?;
        let (published, applied) = watch::channel(Applied::default());
        let machine = Self { store, state: state.unwrap_or_default(), published };
        machine.publish();
        Ok((machine, applied))
    }

    async fn follow(&mut self, step: Step) -> io::Result<Outcome> {
        let agreed = Agreed { version: self.version(), state: serde_json::to_value(&self.state)? };
        self.published.send_modify(|applied| applied.is_applying = true);
        let outcome = persist(&self.store, move |store| store.follow(step, agreed)).await;
        self.publish();
        Ok(outcome)
    }

    fn version(&self) -> u64 {
        self.state.applied.map_or(0, |last| last.index + 1)
    }

    fn publish(&self) {
        self.published.send_modify(|applied| {
            let (old, new) = (applied.view.as_deref(), self.state.view.as_ref());
            if old != new {
                new.inspect(|view| tracing::info!(?view, "the membership is now"));
                applied.view = new.cloned().map(Arc::new);
            }
            (applied.version, applied.is_applying) = (self.version(), false);
        });
    }

    fn snapshot(&self) -> SnapshotOf<Types, Image> {
        let State { applied, voters, view } = self.state.clone();
        Snapshot {
            meta: SnapshotMeta { last_log_id: applied, last_membership: voters },
            snapshot: Image { catalog: self.store.catalog(Catalog::clone), view },
        }
    }
}

pub(crate) fn stored_view(store: &Store) -> Option<View> {
    serde_json::from_value::<State>(store.agreed()?.state).ok()?.view
}

/// Applies `proposal` to the view, and says what it does to the catalog.
fn decide(view: &mut Option<View>, proposal: Proposal) -> Step {
    match (view, proposal) {
        (view @ None, Proposal::Found { catalog, members, next }) => {
            *view = Some(View { epoch: 1, members, next, ..View::default() });
            return Step::Adopt(catalog);
        }
        (Some(_), Proposal::Catalog(command)) => return Step::Command(command),
        (Some(view), Proposal::Change { epoch, next }) if epoch == view.epoch => {
            view.dismissed.retain(|id| !next.iter().any(|next| next.contains_key(id)));
            (view.epoch, view.next) = (epoch + 1, next);
        }
        (Some(view), Proposal::Commit { epoch }) if epoch == view.epoch => {
            if let Some(next) = view.next.take() {
                view.dismissed.extend(view.leaving.extract_if(.., |id| !next.contains_key(id)));
                (view.epoch, view.members) = (epoch + 1, next);
            }
        }
        (Some(view), Proposal::Leave(replicas)) => {
            let goes = |id| replicas.contains(id) || view.leaving.contains(id);
            if !view.members.keys().all(goes) {
                view.leaving = view.members.keys().filter(|id| goes(id)).copied().collect();
            }
        }
        _ => {}
    }
    Step::Nothing
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
    type SnapshotBuilder = Taken;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.state.applied, self.state.voters.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.state.applied = Some(entry.log_id);
            let step = match entry.payload {
                EntryPayload::Blank => Step::Nothing,
                EntryPayload::Normal(proposal) => decide(&mut self.state.view, proposal),
                EntryPayload::Membership(voters) => {
                    self.state.voters = StoredMembership::new(self.state.applied, voters);
                    Step::Nothing
                }
            };
            let outcome = self.follow(step).await?;
            if let Some(responder) = responder {
                responder.send(outcome);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Taken {
        Taken(self.snapshot())
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        image: Image,
    ) -> io::Result<()> {
        // Before the first view, a catalog is its founder's alone.
        let step = if image.view.is_some() { Step::Adopt(image.catalog) } else { Step::Nothing };
        self.state = State {
            applied: meta.last_log_id,
            voters: meta.last_membership.clone(),
            view: image.view,
        };
        self.follow(step).await.map(drop)
    }

    /// The state is always on disk, so it is its own snapshot.
    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Image>>> {
        Ok(self.state.applied.map(|_| self.snapshot()))
    }
}

pub(crate) struct Taken(SnapshotOf<Types, Image>);

impl RaftSnapshotBuilder<Types> for Taken {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Image>> {
        Ok(self.0.clone())
    }
}
