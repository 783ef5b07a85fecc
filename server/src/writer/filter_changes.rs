//! Changes to whole filters: the one command, the one import and the one merge. A file is verified
//! and judged, then staged in a cluster, and only then applied.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use bloomsmith_filter::{Header, LayerBits, MergeReport, WhenTooFull};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;
use tokio_util::task::AbortOnDropHandle;

use super::clock::WriterClock;
use super::committer::commit_alone;
use super::expiry::Expiry;
use super::harmless_bits::set_if_harmless;
use super::in_flight::{Announcement, InFlight};
use super::queue::{Held, Queue};
use super::tenure::Tenure;
use crate::catalog::{Command, Name, Policy, PreparedId, Record, Share, Step, Uid, is_default};
use crate::error::{Error, Result};
use crate::limits::StorageLimits;
use crate::store::{
    ComingBases, FilterEntry, Hold, Keys, LocalSource, MergeOptions, Prepared, Spool, Store,
};

pub(crate) struct FilterChanges {
    pub(super) store: Arc<Store>,
    queue: Queue,
    pub(crate) expiry: Arc<Expiry>,
    /// None on a single server.
    in_flight: Option<Arc<InFlight>>,
    /// A cluster's writer runs that itself.
    _expiring: Option<AbortOnDropHandle<()>>,
    /// For each filter, held from judging a merge into it until that is applied.
    merge_locks: Mutex<BTreeMap<Uid, Weak<tokio::sync::Mutex<()>>>>,
}

/// A filter to create, and where its native file lies in a spool.
#[derive(Serialize, Deserialize)]
pub(crate) struct Import {
    pub(crate) name: Name,
    pub(crate) range: Range<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) policy: Policy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) part: Option<ImportedPart>,
}

/// What makes an import that of one part of a sharded filter.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ImportedPart {
    pub(crate) uid: Uid,
    pub(crate) share: Share,
    pub(crate) step: Step,
}

/// Keeps the files of changes, until it is known of all whether they were applied.
type KeptFiles = Arc<dyn Send + Sync>;

/// Where a merge takes its bits from.
pub(crate) enum MergeSource {
    Filter(Name),
    File(Spool),
}

/// [`MergeSource`], or what a comparison has left on this server.
pub(super) enum ReadySource {
    Given(MergeSource),
    /// It is of use only to the target with this uid.
    Compared(Uid, LocalSource),
}

pub(crate) struct MergeOutcome {
    pub(crate) target: Uid,
    /// The source, if it was subscribed to.
    pub(crate) pulled: Option<Uid>,
    pub(crate) report: MergeReport,
}

/// A merge that can no longer be refused.
struct JudgedMerge {
    target: Arc<FilterEntry>,
    report: MergeReport,
    /// None if there is nothing to apply.
    held: Option<Held>,
    /// The new layers count by themselves only once their bits are set, which is after the commit.
    hold: Option<Arc<(Option<Hold>, ComingBases)>>,
}

impl FilterChanges {
    pub(crate) fn alone(store: Arc<Store>, limits: StorageLimits) -> Self {
        let (queue, requests) = Queue::new();
        let clock = WriterClock::resume(&store);
        tokio::spawn(commit_alone(requests, Arc::clone(&store), limits, clock.clone()));
        let changes = Self::new(store, queue, clock, None);
        let expiring = tokio::spawn(Arc::clone(&changes.expiry).run());
        Self { _expiring: Some(AbortOnDropHandle::new(expiring)), ..changes }
    }

    pub(super) fn in_cluster(queue: Queue, in_flight: Arc<InFlight>) -> Self {
        let Tenure { store, clock, .. } = &*in_flight.tenure;
        Self::new(Arc::clone(store), queue, clock.clone(), Some(Arc::clone(&in_flight)))
    }

    fn new(
        store: Arc<Store>,
        queue: Queue,
        clock: WriterClock,
        in_flight: Option<Arc<InFlight>>,
    ) -> Self {
        let expiry = Arc::new(Expiry { store: Arc::clone(&store), queue: queue.clone(), clock });
        Self { store, queue, expiry, in_flight, _expiring: None, merge_locks: Mutex::default() }
    }

    /// Returns the filter that `command` leaves or deletes, if any.
    pub(crate) async fn execute(&self, command: Command) -> Result<Option<Record>> {
        let _deciding = self.tenure().map(Tenure::begin_deciding).transpose()?;
        self.queue.command(command, None).await
    }

    /// On a single server, the filter `name` if an add to it needs no change to the catalog first.
    pub(crate) fn get_if_ready_for_add(&self, name: &Name) -> Result<Option<Arc<FilterEntry>>> {
        match self.store.filters.get(name) {
            Ok(entry) => Ok(Some(entry).filter(|entry| !self.expiry.needs_renewal(entry))),
            Err(error) if error.spec_to_create().is_some() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// On a single server, the filter `name`, once it is created and its lease renewed.
    pub(crate) async fn make_ready_for_add(
        &self,
        name: &Name,
        keys: &Arc<dyn Keys>,
    ) -> Result<Arc<FilterEntry>> {
        loop {
            match keys.check_found(name, self.store.filters.get(name)) {
                Ok(entry) => match self.expiry.renew_if_needed(name, &entry).await {
                    Err(error) if error.is_filter_gone() => {}
                    renewed => return renewed.map(|()| entry),
                },
                Err(error) => {
                    let spec = error.spec_to_create().ok_or(error)?;
                    // Keys that it would refuse must not create it.
                    self.store.hash(vec![spec.hasher()], Arc::clone(keys)).await?;
                    let uid = (self.store.platform.new_id)();
                    self.execute(Command::CreateByTemplate { name: name.clone(), uid }).await?;
                }
            }
        }
    }

    /// Creates a filter from each file in `spool`, and says what became of each. A single server
    /// takes one at a time.
    pub(crate) async fn import(
        &self,
        imports: Vec<Import>,
        spool: Spool,
    ) -> Result<Vec<Result<Record>>> {
        let prepared = self.prepare_imports(&imports, spool).await;
        let (records, files) = prepared.map_err(|error| self.as_refusal(error))?;
        let create = |(Import { name, policy, part, .. }, record): (Import, Result<Record>)| {
            let held: Held = Box::new(Arc::clone(&files));
            async move {
                let share = part.map(|part| part.share);
                let record =
                    Record { policy, share, ..record.map_err(|error| self.as_refusal(error))? };
                let mut create = Command::Create { name, record, or_keep: false };
                if let Some(ImportedPart { step, .. }) = part {
                    create = Command::Step { step, command: create.into() };
                }
                self.queue.command(create, Some(held)).await?.ok_or_else(Error::unanswered_import)
            }
        };
        let outcomes = join_all(imports.into_iter().zip(records).map(create)).await;
        drop(files);

        // One may have been deleted already.
        let created = outcomes.iter().flatten().filter_map(|it| self.store.filters.by_uid(it.uid));
        let Err(error) = self.make_durable(created.collect()).await else { return Ok(outcomes) };
        let error = error.after_a_change();
        Ok(outcomes.into_iter().map(|outcome| outcome.and(Err(error.copy()))).collect())
    }

    pub(crate) async fn merge(
        &self,
        name: &Name,
        source: MergeSource,
        options: MergeOptions,
    ) -> Result<MergeOutcome> {
        self.merge_ready(name, ReadySource::Given(source), options).await
    }

    pub(super) async fn merge_ready(
        &self,
        name: &Name,
        source: ReadySource,
        options: MergeOptions,
    ) -> Result<MergeOutcome> {
        let id = (self.store.platform.new_id)();
        let judged = self.judge_merge(id, name, source, options).await;
        let JudgedMerge { target, report, held, hold: _hold } =
            judged.map_err(|error| self.as_refusal(error))?;
        if let Some(held) = held {
            self.queue.merge(target.uid, id, held).await?;
        }
        if !options.dry_run {
            self.make_durable(vec![Arc::clone(&target)]).await.map_err(Error::after_a_change)?;
            self.expiry.renew_if_needed(name, &target).await.map_err(Error::after_a_change)?;
            // For its line in the log.
            target.rate_if_over_capacity(name);
        }
        Ok(MergeOutcome { target: target.uid, pulled: None, report })
    }

    /// The short way for a follower's `bits`, which is like an add. It says whether it could take
    /// them, and the target's rate. If not, they need a merge.
    pub(super) async fn take_bits(
        &self,
        name: &Name,
        uid: Uid,
        bits: Arc<[LayerBits]>,
        when_too_full: WhenTooFull,
    ) -> Result<(bool, f64)> {
        let (target, _) = self.get_caught_up(name).await.map_err(|error| self.as_refusal(error))?;
        target.check_uid(name, uid)?;
        let mut is_taken = true;
        if !bits.is_empty() {
            self.expiry.renew_if_needed(name, &target).await?;
            let lock = self.lock_for_merge(uid).await;
            let tenure = self.in_flight.as_ref().map(|it| Arc::clone(&it.tenure));
            let (store, entry) = (Arc::clone(&self.store), Arc::clone(&target));
            // A task, since bits that are set must go on to the other replicas.
            is_taken = tokio::spawn(async move {
                let _lock = lock;
                set_if_harmless(store, tenure, entry, bits, when_too_full).await
            })
            .await??;
            self.expiry.renew_if_needed(name, &target).await.map_err(Error::after_a_change)?;
            target.rate_if_over_capacity(name);
        }
        Ok((is_taken, target.filter.modelled_rate()))
    }

    /// `error` as the end of a call that has changed nothing.
    pub(crate) fn as_refusal(&self, error: Error) -> Error {
        match self.tenure() {
            Some(tenure) => tenure.as_refusal(error),
            None => error,
        }
    }

    async fn prepare_imports(
        &self,
        imports: &[Import],
        spool: Spool,
    ) -> Result<(Vec<Result<Record>>, KeptFiles)> {
        let new_id = &self.store.platform.new_id;
        let uid_of = |import: &Import| import.part.map_or_else(&**new_id, |part| part.uid);
        let files = imports.iter().map(|import| (uid_of(import), import.range.clone())).collect();
        let limit = self.memory_limit();
        let prepare = move |store: &Store| {
            let check = |header: &Header| store.room.check_fits(header.memory_bytes(), limit);
            store.preparer.prepare_imports(spool, files, check)
        };
        let mut records = Vec::new();
        let mut all_prepared = Vec::new();
        for outcome in self.store.blocking(prepare).await? {
            records.push(outcome.map(|(record, prepared)| {
                all_prepared.push(prepared);
                record
            }));
        }
        Ok((records, self.stage(all_prepared, None).await?))
    }

    async fn judge_merge(
        &self,
        id: PreparedId,
        name: &Name,
        source: ReadySource,
        options: MergeOptions,
    ) -> Result<JudgedMerge> {
        let (target, announced) = self.get_caught_up(name).await?;
        options.check_target(name, &target)?;
        if !options.dry_run {
            self.expiry.renew_if_needed(name, &target).await?;
        }
        let lock = self.lock_for_merge(target.uid).await;
        let source = match source {
            ReadySource::Given(MergeSource::Filter(name)) => {
                let (source, _) = self.get_caught_up(&name).await?;
                options.check_source(&name, source.uid)?;
                source.check_part(&name, options.part)?;
                options.check_hash(target.filter.spec(), source.filter.spec())?;
                LocalSource::Filter(source)
            }
            ReadySource::Given(MergeSource::File(file)) => LocalSource::File(file),
            ReadySource::Compared(uid, source) => target.check_uid(name, uid).map(|()| source)?,
        };
        let entry = Arc::clone(&target);
        let plan = move |store: &Store| {
            if let LocalSource::File(file) = &source {
                options.check_hash(entry.filter.spec(), file.header()?.spec())?;
            }
            let planned = store.preparer.plan_merge(&entry, source, options)?;
            let header = planned.header()?;
            Ok((ComingBases::admit(entry, &header)?, header, planned))
        };
        let (coming_bases, header, source) = self.store.blocking(plan).await?;
        let hold = self.make_room_for_merge(&target, announced.as_ref(), &header, options).await?;
        // The keys of earlier writers need not lie in the last layer.
        let inherited_keys = announced.as_ref().map(Announcement::inherited_keys);
        let _set_aside =
            inherited_keys.map(|keys| target.filter.growth().set_aside_in_each(&header, keys));
        let entry = Arc::clone(&target);
        let judge = move |store: &Store| store.preparer.prepare_merge(id, &entry, source, options);
        let (report, prepared) = self.store.blocking(judge).await?;
        let Some(prepared) = prepared else {
            return Ok(JudgedMerge { target, report, held: None, hold: None });
        };
        let staged = self.stage(vec![prepared], Some(target.uid)).await?;
        let hold = Some(Arc::new((hold, coming_bases)));
        let held: Held = Box::new((staged, announced, lock, hold.clone()));
        Ok(JudgedMerge { target, report, held: Some(held), hold })
    }

    /// The filter `name`, with every acknowledged key in this server's own bits.
    pub(super) async fn get_caught_up(
        &self,
        name: &Name,
    ) -> Result<(Arc<FilterEntry>, Option<Announcement>)> {
        let Some(in_flight) = &self.in_flight else {
            return Ok((self.store.filters.get(name)?, None));
        };
        let tenure = &in_flight.tenure;
        let entry = tenure.replica.queries.look_up(name, None, Some(tenure.term)).await?.entry;
        // A writer with damage hands over, and the next one may have a sound copy.
        entry.check_intact(name).map_err(|error| Error::NoWriter(error.to_string()))?;
        let announced = in_flight.announce(&entry, 0);
        in_flight.catch_up(&announced, &entry).await?;
        Ok((entry, Some(announced)))
    }

    /// The next merge is judged once this one is applied, and first finishes it.
    async fn lock_for_merge(&self, uid: Uid) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.merge_locks.lock();
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = locks.get(&uid).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(uid, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    /// Sees that the layers which the merge brings fit: in a cluster by a claim, and on a single
    /// server by the hold that is returned.
    async fn make_room_for_merge(
        &self,
        target: &FilterEntry,
        announced: Option<&Announcement>,
        source: &Header,
        options: MergeOptions,
    ) -> Result<Option<Hold>> {
        let room = &self.store.room;
        let needed = target.filter.growth().bytes_after_merge(source);
        let Some((in_flight, announced)) = self.in_flight.as_ref().zip(announced) else {
            return room.hold_growth(target, needed).map(Some);
        };
        if options.dry_run {
            room.hold_claim(target, needed, 0, self.memory_limit())?;
        } else {
            in_flight.claim_bytes(announced, target, needed).await?;
        }
        Ok(None)
    }

    /// What every server can hold.
    pub(super) fn memory_limit(&self) -> u64 {
        let common = |tenure: &Tenure| tenure.replica.membership.common_limits().memory_bytes;
        self.tenure().map_or(self.store.resources.budget.limit(), common)
    }

    async fn stage(&self, prepared: Vec<Prepared>, target: Option<Uid>) -> Result<KeptFiles> {
        let Some(tenure) = self.tenure() else { return Ok(Arc::new(prepared)) };
        Ok(Arc::new(tenure.replica.staging.stage(tenure.term, prepared, target).await?))
    }

    /// Returns once all bits of `entries` are in memory and on disk, in a cluster at a majority. Even
    /// a merge that adds none needs this: they may be from adds that are still on their way.
    async fn make_durable(&self, entries: Vec<Arc<FilterEntry>>) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let finish = move |store: &Store| {
            entries.iter().try_for_each(|entry| store.bits.finish_merges(entry))?;
            Ok(entries)
        };
        let entries = self.store.blocking(finish).await?;
        match self.tenure() {
            None => self.store.blocking(|store| store.bits.flush()).await,
            Some(tenure) => tenure.replica.whole_filters.spread(&entries, tenure.term).await,
        }
    }

    fn tenure(&self) -> Option<&Tenure> {
        self.in_flight.as_ref().map(|in_flight| &*in_flight.tenure)
    }
}
