//! Getting the keys of a damaged filter back from the other replicas. Until then this replica
//! counts in no majority for it.

use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::ErrorReason;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::Replica;
use super::transfers::pull_from;
use super::view::is_majority;
use crate::error::{Error, Result};
use crate::store::{Entry, Name};

const RETRY: Duration = Duration::from_millis(250);

impl Replica {
    /// Ends once no filter is damaged. Damage is found only at a start.
    pub(super) async fn refill_damaged(&self) {
        while !self.store.damaged().is_empty() {
            let mut refilled = Vec::new();
            for entry in self.store.damaged().into_iter().filter_map(|uid| self.store.entry(uid)) {
                if self.refill(&entry).await {
                    refilled.push(entry);
                }
            }
            let count = refilled.len();
            if count > 0
                && self.store.blocking(move |store| store.note_refilled(&refilled)).await.is_ok()
            {
                tracing::info!(count, "damaged filters were refilled from the other replicas");
                self.links.greet_everyone();
            }
            sleep(RETRY).await;
        }
    }

    /// Says whether those that gave their bits have every acknowledged key between them, which they
    /// do if the rest are no majority.
    async fn refill(&self, entry: &Arc<Entry>) -> bool {
        let Ok(round) = self.round(None, None).map(|round| round.for_filter(entry)) else {
            return false;
        };
        let stamp = round.stamp();
        let asked = round.ask(|contact| pull_from(contact, stamp, entry.uid));
        let is_enough =
            |givers: &[u64]| !is_majority(&round.view().members, |id| !givers.contains(&id));
        if !is_enough(&asked.iter().map(|(id, _)| *id).collect::<Vec<_>>()) {
            return false;
        }
        let given = asked.into_iter().map(|(id, pull)| async move { pull.await.ok().map(|()| id) });
        is_enough(&join_all(given).await.into_iter().flatten().collect::<Vec<_>>())
    }

    /// `entry`, unless it is damaged. That is a loss only if the others cannot refill it.
    pub(crate) fn intact(&self, entry: Arc<Entry>, name: &Name) -> Result<Arc<Entry>> {
        if entry.damage().is_none() {
            return Ok(entry);
        }
        let message =
            format!("this replica's copy of {} is damaged, and is not refilled yet", name.quoted());
        Err(self.explain_loss(name, Error::Relayed { reason: ErrorReason::NotReady, message }))
    }

    /// The error for a call on `name` that no majority could answer.
    pub(super) fn explain_loss(&self, name: &Name, error: Error) -> Error {
        let (Ok(entry), Some(view)) = (self.store.get_even_damaged(name), self.view()) else {
            return error;
        };
        let is_damaged = |id| match id == self.id {
            true => entry.damage().is_some(),
            false => {
                self.links.fellow(id).is_some_and(|it| it.hello().damaged.contains(&entry.uid))
            }
        };
        if !is_majority(&view.members, is_damaged) {
            return error;
        }
        let cause = entry.damage().unwrap_or_else(|| "damage on a majority's disks".into());
        Error::DataLoss { name: name.quoted(), cause }
    }
}

/// Check before looking: a refill may end in between.
pub(super) fn check_intact(entry: &Entry) -> Result<()> {
    let damaged = |_| Err(Error::ClusterState("its copy of the filter is damaged".into()));
    entry.damage().map_or(Ok(()), damaged)
}

/// Fails if this replica's copy may lack keys that it has acknowledged, from `oldest_slot` on.
pub(super) fn check_whole(entry: &Entry, oldest_slot: u64) -> Result<()> {
    check_intact(entry)?;
    match entry.filter.keeps_slot(oldest_slot) {
        true => Ok(()),
        false => {
            Err(Error::ClusterState("its clock is or was ahead, and it has dropped keys".into()))
        }
    }
}
