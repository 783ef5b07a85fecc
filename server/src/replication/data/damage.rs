//! Getting the keys of a damaged filter back from the other replicas. Until then this replica
//! counts in no majority for it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::quorum::Quorum;
use super::whole_filters::pull_from;
use crate::catalog::Name;
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::replication::control::this_replica::ThisReplica;
use crate::replication::protocol::{ReplicaId, View, is_majority};
use crate::store::FilterEntry;

const REFILL_RETRY_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Damage {
    pub(crate) me: Arc<ThisReplica>,
    pub(crate) quorum: Arc<Quorum>,
}

impl Damage {
    /// Ends once no filter is damaged. Damage is found only at a start.
    pub(crate) async fn refill_all(&self) {
        let store = &self.me.store;
        while !store.manifest.damaged().is_empty() {
            let mut refilled = Vec::new();
            for uid in store.manifest.damaged() {
                if let Some(entry) = store.filters.by_uid(uid)
                    && self.refill(&entry).await
                {
                    refilled.push(entry);
                }
            }
            let count = refilled.len();
            if count > 0
                && store
                    .blocking(move |store| store.checkpoints.save_refilled(&refilled))
                    .await
                    .is_ok()
            {
                tracing::info!(count, "damaged filters were refilled from the other replicas");
                self.me.links.greet_everyone();
            }
            sleep(REFILL_RETRY_PAUSE).await;
        }
    }

    /// Says whether the filter has every acknowledged key again.
    async fn refill(&self, entry: &FilterEntry) -> bool {
        let Ok(round) = self.quorum.round(None, None) else { return false };
        let round = round.for_window(entry.shortest_window());
        let stamp = round.stamp();
        let asked = round.ask(|contact| pull_from(contact, stamp, entry.uid));
        let (asked_ids, pulls): (Vec<_>, Vec<_>) = asked.into_iter().unzip();
        if !have_every_key(&asked_ids, round.view()) {
            return false;
        }
        let outcomes = asked_ids.into_iter().zip(join_all(pulls).await);
        let givers: Vec<_> =
            outcomes.filter(|(_, outcome)| outcome.is_ok()).map(|(id, _)| id).collect();
        have_every_key(&givers, round.view())
    }

    /// Fails if `entry` is damaged. That is a loss only if the others cannot refill it.
    pub(crate) fn check_intact(&self, entry: &FilterEntry, name: &Name) -> Result<()> {
        if entry.damage().is_none() {
            return Ok(());
        }
        let message =
            format!("this replica's copy of {} is damaged, and is not refilled yet", name.quoted());
        let not_ready = Error::Relayed { reason: ErrorReason::NotReady, message };
        Err(self.as_data_loss(name).unwrap_or(not_ready))
    }

    /// The error for calls on `name`, if it is damaged on a majority.
    pub(super) fn as_data_loss(&self, name: &Name) -> Option<Error> {
        let entry = self.me.store.filters.get_even_damaged(name).ok()?;
        let view = self.me.raft.view()?;
        let is_damaged_on = |id| {
            if id == self.me.id {
                return entry.damage().is_some();
            }
            self.me
                .links
                .trusted_contact(id)
                .is_some_and(|it| it.hello().damaged.contains(&entry.uid))
        };
        if !is_majority(&view.members, is_damaged_on) {
            return None;
        }
        let cause = entry.damage().unwrap_or_else(|| "damage on a majority's disks".into());
        Some(Error::DataLoss { name: name.quoted(), cause })
    }
}

/// Each acknowledged key is on a majority. If all the other members together are none, that
/// majority includes one of `replicas`.
fn have_every_key(replicas: &[ReplicaId], view: &View) -> bool {
    !is_majority(&view.members, |id| !replicas.contains(&id))
}
