//! Whole filters at a majority. A merge or an import is made here and then pushed to a majority,
//! and an export or a merge first pulls what a majority has.

use std::future::ready;
use std::sync::Arc;

use bloomsmith_filter::{MergeReport, WhenTooFull};
use bloomsmith_proto::replica::Stamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Replica;
use super::links::Control;
use super::quorum::{Miss, Round};
use super::responder::Responder;
use crate::error::Result;
use crate::store::{Command, Entry, MergeOptions, Name, Record, Source, Spool, Uid};

/// The answer to [`Control::Pull`].
#[derive(Serialize, Deserialize)]
pub(super) enum Pulled {
    Done,
    Differs(u64),
    Failed(String),
}

impl Replica {
    /// The filter `name`, once this replica has every key that was acknowledged.
    pub(crate) async fn get_whole(&self, name: &Name) -> Result<Arc<Entry>> {
        let mut failed_at = None;
        loop {
            let entry = self.get(name).await?;
            let round = self.long_round(failed_at)?;
            let (Stamp { epoch, version }, uid) = (round.stamp().unwrap_or_default(), entry.uid);
            let asked = round.ask(|contact| async move {
                match contact.control(&Control::Pull { epoch, version, uid }).await? {
                    Pulled::Done => Ok(()),
                    Pulled::Differs(version) => Err(Miss::Differs(version)),
                    Pulled::Failed(why) => Err(Miss::Failed(why)),
                }
            });
            // A filter that was deleted meanwhile took no more bits.
            if round.gather(ready(Ok(())), asked, None).await?.is_some()
                && self.store.entry(uid).is_some()
            {
                return Ok(entry);
            }
            failed_at.get_or_insert_with(Instant::now);
        }
    }

    /// It must run to its end, so spawn it.
    pub(crate) async fn merge(
        self: &Arc<Self>,
        target: Arc<Entry>,
        source: Source,
        options: MergeOptions,
    ) -> Result<MergeReport> {
        let entry = Arc::clone(&target);
        let report = self.store.blocking(move |store| store.merge(&entry, source, options)).await?;
        if options.dry_run {
            return Ok(report);
        }
        let mut failed_at = None;
        while self.spread(&target, self.long_round(failed_at)?).await?.is_none() {
            failed_at.get_or_insert_with(Instant::now);
        }
        Ok(report)
    }

    async fn spread(
        self: &Arc<Self>,
        entry: &Arc<Entry>,
        round: Round<'_>,
    ) -> Result<Option<Vec<()>>> {
        let stamp = round.stamp().unwrap_or_default();
        let asked = round.ask(|contact| {
            let (replica, entry, owed) =
                (Arc::clone(self), Arc::clone(entry), contact.owe(entry.uid));
            // A task, so that the slowest replica gets its bits too.
            let push = tokio::spawn(async move {
                replica.push_one(&contact, entry, stamp).await.inspect(|()| owed.arrived())
            });
            async { push.await.map_err(|error| error.to_string())? }
        });
        round.gather(self.store.blocking(|store| store.flush()), asked, None).await
    }

    async fn push_one(
        &self,
        contact: &super::links::Contact,
        entry: Arc<Entry>,
        stamp: Stamp,
    ) -> Result<(), Miss> {
        match self.push(contact, vec![entry], stamp).await?.is_empty() {
            true => Ok(()),
            false => Err(Miss::Failed("the filter does not fit in memory there".into())),
        }
    }

    /// Builds the filter under a hidden name, and gives it `name` once a majority has its bits.
    /// It must run to its end, so spawn it.
    pub(crate) async fn import(
        self: &Arc<Self>,
        name: Name,
        file: Spool,
        record: Record,
    ) -> Result<Arc<Entry>> {
        self.importing.lock().insert(record.uid);
        let _importing = scopeguard::guard((), |()| _ = self.importing.lock().remove(&record.uid));
        let hidden = Name::hidden(&format!("{}/{}", self.id, record.uid));
        let entry =
            self.execute(Command::Create { name: hidden.clone(), record, or_keep: false }).await?;
        let options = MergeOptions { when_too_full: WhenTooFull::Force, dry_run: false };
        self.merge(entry, Source::File(file), options).await?;
        let rename =
            Command::Rename { name: hidden, expected: None, new_name: name, replace: false };
        self.execute(rename).await
    }

    /// Deletes the hidden filters of imports that failed here, or whose replica is gone.
    pub(super) async fn sweep_imports(&self) -> Result<()> {
        let view = self.view_as_member()?;
        let is_abandoned = |name: &Name, uid: Uid| match name
            .as_str()
            .trim_start()
            .split('/')
            .next()
            .and_then(|owner| owner.parse().ok())
        {
            Some(owner) if owner == self.id => !self.importing.lock().contains(&uid),
            owner => self.raft.is_leader() && owner.is_none_or(|owner| !view.includes(owner)),
        };
        for (name, entry) in self.store.list(" ", "", usize::MAX) {
            if is_abandoned(&name, entry.uid) {
                self.execute(Command::Delete { name, expected: None }).await?;
            }
        }
        // A replica that has left sends nothing more, and its leaving made the others send all.
        for (uid, from) in self.store.all_dropped() {
            if !view.includes(from) {
                self.store.blocking(move |store| store.note_regained(uid, from)).await?;
            }
        }
        Ok(())
    }
}

impl Responder {
    pub(super) async fn pull(&mut self, stamp: Stamp, uid: Uid) -> Pulled {
        let agrees = self.agree(stamp, |store| store.entry(uid).is_some()).await;
        let version = self.replica.store.version();
        let Some(entry) = self.replica.store.entry(uid).filter(|_| agrees) else {
            return Pulled::Differs(version);
        };
        let Some(contact) = self.replica.links.contact(self.from).filter(|it| it.is_fellow) else {
            return Pulled::Failed("it cannot reach this replica".into());
        };
        match self.replica.push_one(&contact, entry, stamp).await {
            Ok(()) => Pulled::Done,
            Err(Miss::Differs(_)) => Pulled::Differs(version),
            Err(Miss::Failed(why)) => Pulled::Failed(why),
        }
    }
}
