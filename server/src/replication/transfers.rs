//! Whole filters at a majority: pulling what it has, and spreading what this replica has.

use std::sync::Arc;

use bloomsmith_proto::replica::Stamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::links::{Contact, Control};
use super::quorum::Miss;
use super::refill::check_whole;
use super::repair::Depth;
use super::responder::Responder;
use super::{Replica, Term};
use crate::error::Result;
use crate::store::{Entry, Name, Store, Uid};

/// The answer to [`Control::Pull`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Pulled {
    Done,
    Differs(u64),
    Failed(String),
}

impl Replica {
    /// The filter `name`, once this replica has every key that was acknowledged.
    pub(crate) async fn get_whole(&self, name: &Name) -> Result<Arc<Entry>> {
        loop {
            let entry = self.get(name).await?;
            if self.pull(&entry, None).await? {
                return Ok(entry);
            }
        }
    }

    /// Takes the bits that a majority has of `entry`, unless it is deleted first. With a `term`, no
    /// earlier writer can acknowledge a key that is not among them.
    pub(crate) async fn pull(&self, entry: &Arc<Entry>, term: Option<Term>) -> Result<bool> {
        let uid = entry.uid;
        let mut failed_at = None;
        while self.store.entry(uid).is_some() {
            let round = self.round(failed_at, term)?.for_filter(entry);
            let stamp = round.stamp();
            let asked = round.ask(|contact| pull_from(contact, stamp, uid));
            let entry = Arc::clone(entry);
            let own = self.store.blocking(move |store| {
                check_whole(&entry, entry.filter.oldest_needed_slot())?;
                store.finish_merges(&entry)
            });
            if round.gather(own, asked, None).await?.is_some() {
                return Ok(self.store.entry(uid).is_some());
            }
            failed_at.get_or_insert_with(Instant::now);
        }
        Ok(false)
    }

    /// Returns once a majority that is still in `term` has on disk every bit that `entry` has now.
    pub(crate) async fn spread(self: &Arc<Self>, entry: &Arc<Entry>, term: Term) -> Result<()> {
        let mut failed_at = None;
        loop {
            let round = self.round(failed_at, Some(term))?.for_filter(entry);
            round.owe_the_skewed(entry.uid);
            let stamp = round.stamp();
            let asked = round.ask(|contact| {
                let owed = contact.owe(entry.uid);
                let replica = Arc::clone(self);
                let entry = Arc::clone(entry);
                // A task, so that the slowest replica gets its bits too.
                let push = tokio::spawn(async move {
                    replica
                        .push_one(&contact, entry, stamp, Depth::Disk)
                        .await
                        .inspect(|()| owed.arrived())
                });
                async { push.await.map_err(|error| error.to_string())? }
            });
            if round.gather(self.store.blocking(Store::flush), asked, None).await?.is_some() {
                return Ok(());
            }
            failed_at.get_or_insert_with(Instant::now);
        }
    }

    async fn push_one(
        &self,
        contact: &Contact,
        entry: Arc<Entry>,
        stamp: Stamp,
        depth: Depth,
    ) -> Result<(), Miss> {
        match self.push(contact, vec![entry], stamp, depth).await?.is_empty() {
            true => Ok(()),
            false => Err(Miss::Failed(
                "the filter does not fit in memory there, or the clocks differ".into(),
            )),
        }
    }

    /// A replica that has left sends nothing more, and its leaving made the others send all.
    pub(super) async fn forget_drops_of_former_members(&self) -> Result<()> {
        let view = self.view_as_member()?;
        for (uid, from) in self.store.all_dropped() {
            if !view.includes(from) {
                self.store.blocking(move |store| store.note_regained(uid, from)).await?;
            }
        }
        Ok(())
    }
}

/// Has `contact` put its bits of `uid` in this replica's memory.
pub(super) async fn pull_from(contact: Arc<Contact>, stamp: Stamp, uid: Uid) -> Result<(), Miss> {
    let Stamp { epoch, version, term } = stamp;
    match contact
        .control(&Control::Pull { epoch, version, term: term.map(Into::into), uid })
        .await?
    {
        Pulled::Done => Ok(()),
        Pulled::Differs(version) => Err(Miss::Differs(version)),
        Pulled::Failed(why) => Err(Miss::Failed(why)),
    }
}

impl Responder {
    pub(super) async fn pull(&mut self, stamp: Stamp, uid: Uid) -> Pulled {
        // A writer needs the merges of those before it too, which come with the version.
        let is_current = |store: &Store| stamp.term.is_none() || store.version() >= stamp.version;
        let agrees = self.agree(stamp, |store| store.is_stored(uid) && is_current(store)).await;
        let version = self.replica.store.version();
        let Some(entry) = self.replica.store.entry(uid).filter(|_| agrees) else {
            return Pulled::Differs(version);
        };
        let Some(contact) = self.replica.links.fellow(self.from) else {
            return Pulled::Failed("it cannot reach this replica".into());
        };
        if let Err(error) = check_whole(&entry, entry.filter.oldest_needed_slot()) {
            return Pulled::Failed(error.to_string());
        }
        match self.replica.push_one(&contact, entry, stamp, Depth::Memory).await {
            Ok(()) => Pulled::Done,
            Err(Miss::Differs(_)) => Pulled::Differs(version),
            Err(Miss::Failed(why)) => Pulled::Failed(why),
        }
    }
}
