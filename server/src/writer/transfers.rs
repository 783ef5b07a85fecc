//! The one import and the one merge: verify and judge, stage in a cluster, then apply.

use std::sync::Arc;

use bloomsmith_filter::{MergeReport, SetAside};
use tokio::sync::OwnedMutexGuard;

use super::Writer;
use super::batch::{Held, check_memory};
use super::flights::Waiting;
use crate::error::{Error, Result};
use crate::store::{
    Command, Entry, MergeOptions, Name, Prepared, Record, Source, Spool, Store, Uid,
};

/// Where a merge takes its bits from.
pub(crate) enum MergeSource {
    Filter(Name),
    File(Spool),
}

impl Writer {
    /// Creates the filter `name` from a file.
    pub(crate) async fn import(&self, name: Name, file: Spool) -> Result<Record> {
        let uid = (self.store.platform().new_id)();
        let preparing = async {
            let read = |_: &_| Ok((file.header()?, file));
            let (header, file) = self.store.blocking(read).await?;
            self.check_memory(header.memory_bytes())?;
            let prepare = move |store: &Store| store.prepare_import(uid, file);
            let (record, prepared) = self.store.blocking(prepare).await?;
            Ok((record, self.stage(prepared, None).await?))
        };
        let (record, held) = preparing.await.map_err(|error| self.refusal(error))?;
        self.queue.command(Command::Create { name, record, or_keep: false }, Some(held)).await?;
        // It may have been deleted already.
        if let Some(entry) = self.store.entry(uid) {
            self.make_last(&entry).await?;
        }
        Ok(record)
    }

    /// Returns the target's uid too.
    pub(crate) async fn merge(
        &self,
        name: &Name,
        source: MergeSource,
        options: MergeOptions,
    ) -> Result<(Uid, MergeReport)> {
        let id = (self.store.platform().new_id)();
        let preparing = async {
            let (target, waiting) = self.get_whole(name).await?;
            let lock = self.lock_for_merge(target.uid).await;
            let source = match source {
                MergeSource::Filter(name) => Source::Local(self.get_whole(&name).await?.0),
                MergeSource::File(file) => Source::File(file),
            };
            let (source, _set_aside) =
                self.make_room(&target, waiting.as_ref(), source, options).await?;
            let entry = Arc::clone(&target);
            let judge = move |store: &Store| store.prepare_merge(id, &entry, source, options);
            let (report, prepared) = self.store.blocking(judge).await?;
            let held: Option<Held> = match prepared {
                Some(prepared) => {
                    Some(Box::new((self.stage(prepared, Some(target.uid)).await?, waiting, lock)))
                }
                None => None,
            };
            Ok((target, report, held))
        };
        let (target, report, held) = preparing.await.map_err(|error| self.refusal(error))?;
        if let Some(held) = held {
            self.queue.merge(target.uid, id, held).await?;
        }
        if !options.dry_run {
            self.make_last(&target).await?;
            target.rate_if_over_capacity(name);
        }
        Ok((target.uid, report))
    }

    /// The filter `name`, with every acknowledged key in this server's own bits.
    async fn get_whole(&self, name: &Name) -> Result<(Arc<Entry>, Option<Waiting>)> {
        let Some(tenure) = &self.tenure else { return Ok((self.store.get(name)?, None)) };
        let (entry, _) = tenure.replica.check(name, None, Some(tenure.term)).await?;
        let entry = entry.intact(name).map_err(|error| Error::NoWriter(error.to_string()))?;
        let waiting = tenure.flights.announce(tenure, &entry, 0);
        waiting.catch_up(tenure, &entry).await?;
        Ok((entry, Some(waiting)))
    }

    /// The next merge is judged once this one is applied, and first finishes it.
    async fn lock_for_merge(&self, uid: Uid) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.merge_locks.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&uid).and_then(std::sync::Weak::upgrade).unwrap_or_default();
            locks.insert(uid, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    /// In a cluster, sees that every member can hold the layers that the merge brings, and counts
    /// the keys of earlier writers in each, since they need not lie in the last.
    async fn make_room(
        &self,
        target: &Arc<Entry>,
        waiting: Option<&Waiting>,
        source: Source,
        options: MergeOptions,
    ) -> Result<(Source, Option<SetAside>)> {
        let (Some(tenure), Some(waiting)) = (&self.tenure, waiting) else {
            return Ok((source, None));
        };
        let (header, source) = self.store.blocking(|_| Ok((source.header()?, source))).await?;
        target.filter.check_compatible(&header)?;
        let needed = target.filter.bytes_after_merge(&header);
        if options.dry_run {
            self.check_memory(needed.saturating_sub(target.filter.size_bytes()).into())?;
        } else {
            waiting.claim_bytes(tenure, target, needed).await?;
        }
        Ok((source, Some(target.filter.set_aside_in_each(&header, waiting.inherited_keys()))))
    }

    /// A single server's own budget does this as it allocates.
    fn check_memory(&self, needed: u128) -> Result<()> {
        let Some(tenure) = &self.tenure else { return Ok(()) };
        check_memory(tenure.replica.capacity(), self.store.committed_bytes(), needed)
    }

    async fn stage(&self, prepared: Prepared, target: Option<Uid>) -> Result<Held> {
        Ok(match &self.tenure {
            None => Box::new(prepared),
            Some(tenure) => Box::new(tenure.replica.stage(tenure.term, prepared, target).await?),
        })
    }

    /// Returns once all bits of `entry` are in memory and on disk, in a cluster at a majority. Even
    /// a merge that adds none needs this: they may be from adds that are still on their way.
    async fn make_last(&self, entry: &Arc<Entry>) -> Result<()> {
        let merged = Arc::clone(entry);
        let finish = move |store: &Store| store.finish_merges(&merged);
        let lasting = async {
            self.store.blocking(finish).await?;
            match &self.tenure {
                None => self.store.blocking(Store::flush).await,
                Some(tenure) => tenure.replica.spread(entry, tenure.term).await,
            }
        };
        lasting.await.map_err(Error::after_a_change)
    }

    fn refusal(&self, error: Error) -> Error {
        match &self.tenure {
            Some(tenure) => tenure.refusal(error),
            None => error,
        }
    }
}
