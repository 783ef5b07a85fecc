//! An add, through the parts that have its keys.
//!
//! The batches of one call follow each other to each part without waiting. When one has to be sent
//! again, it and all new ones wait for those before them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::locator::{KnownFilter, Locator, Tries};
use super::split::Split;
use super::tasks::{Location, Task};
use crate::catalog::{Command, Name, Record};
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::service::access::{Permit, Write};
use crate::service::backend::Consistency;
use crate::shards::{AddOrder, PartKeys, Purpose, RemoteSequence, ShardServer};
use crate::store::{HashedKeys, Keys};
use crate::writer::AddOutcome;

/// An update can shorten a lease, but never to less than this.
const LONGEST_TRUSTED_LEASE: Duration = Duration::from_secs(1);
const MIN_LEASE_LEFT: Duration = Duration::from_millis(300);

pub(in crate::service) struct Adds {
    pub(super) locator: Arc<Locator>,
    pub(super) own_parts: Arc<dyn ShardServer>,
}

/// The batches of one call so far.
#[derive(Default)]
pub(super) struct AddSequence {
    lanes: Lanes,
    earlier: Earlier,
    /// The locator's, when the last was sent.
    forgotten_count: u64,
    last_went_alone: bool,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    sent_batches: u64,
    /// A part has refused a batch, and so will refuse all behind it in its lane.
    is_disturbed: bool,
    has_failed: bool,
}

/// Tells when all batches before one are applied.
#[derive(Default)]
struct Earlier(Option<watch::Receiver<bool>>);

/// For each shard that has been sent keys, a way there that keeps batches in order.
type Lanes = BTreeMap<u16, Lane>;

enum Lane {
    Own(AddOrder),
    Remote(RemoteSequence),
}

/// What each part that was sent keys will say.
type Replies = Vec<BoxFuture<'static, (u16, Result<AddOutcome>)>>;

/// One batch on its way.
struct Batch {
    name: Name,
    keys: Arc<dyn Keys>,
    consistency: Consistency,
    filter: Arc<KnownFilter>,
    split: Split,
    /// Of the parts that have taken their keys.
    outcomes: BTreeMap<u16, AddOutcome>,
    has_taken_keys: bool,
    has_new_keys: bool,
}

impl Adds {
    /// As `Backend::must_prepare_add`.
    pub(in crate::service) fn must_prepare(&self, filter: &Permit<Write>) -> bool {
        self.locator.known(filter.name()).is_none()
    }

    /// Finds or creates the filter. If that fails, so will the add.
    pub(in crate::service) async fn prepare(&self, filter: &Permit<Write>, keys: &Arc<dyn Keys>) {
        let _ = self.split(filter.name(), keys, Consistency::Majority, &Tries::default()).await;
    }

    /// Returns once the next batch of the call may start. What it returns must run meanwhile.
    pub(super) async fn start(
        self: &Arc<Self>,
        name: Name,
        keys: Arc<dyn Keys>,
        consistency: Consistency,
        sequence: &mut AddSequence,
    ) -> Result<impl Future<Output = Result<AddOutcome>> + use<>> {
        self.locator.sender.shards.seat()?;
        let batch = self.new_batch(name, keys, consistency).await?;
        // A refusal is certain only if no later batch has been sent.
        let goes_alone = batch.filter.is_refusing.load(Relaxed);
        let number = sequence.admit(self.locator.forgotten_count(), goes_alone).await?;
        let replies = self.send(&batch, &mut sequence.lanes)?;

        let (applied, next_earlier) = watch::channel(false);
        let earlier = std::mem::replace(&mut sequence.earlier, Earlier(Some(next_earlier)));
        let (adds, progress) = (Arc::clone(self), Arc::clone(&sequence.progress));
        Ok(async move {
            let outcome = adds.finish(batch, replies, earlier, &progress, number).await?;
            applied.send_replace(true);
            Ok(outcome)
        })
    }

    /// Puts off the idle expiry of the filter, as an add would. Says until when adds need no more.
    pub(super) async fn renew_lease(&self, location: &Location) -> Result<Option<Instant>> {
        let no_keys = location.hashers.iter().map(|&hasher| (hasher, Vec::new().into())).collect();
        let hashes = HashedKeys::from_lists(no_keys).unwrap_or_default();
        let mut lanes = Lanes::new();
        self.open_lanes(&mut lanes, [0], Consistency::Majority)?;
        let keys = location.part_keys(&hashes, Consistency::Majority);
        let sent = self.send_part(&mut lanes, 0, keys, &(Arc::new(hashes) as Arc<dyn Keys>));
        let latest = Instant::now() + LONGEST_TRUSTED_LEASE;
        Ok(sent.await.1?.acknowledge_by.map(|end| end.min(latest)))
    }

    async fn new_batch(
        &self,
        name: Name,
        keys: Arc<dyn Keys>,
        consistency: Consistency,
    ) -> Result<Batch> {
        let (filter, split) = self.split(&name, &keys, consistency, &Tries::default()).await?;
        Ok(Batch {
            name,
            keys,
            consistency,
            filter,
            split,
            outcomes: BTreeMap::new(),
            has_taken_keys: false,
            has_new_keys: false,
        })
    }

    /// Creates the filter if a template says so.
    async fn split(
        &self,
        name: &Name,
        keys: &Arc<dyn Keys>,
        consistency: Consistency,
        tries: &Tries,
    ) -> Result<(Arc<KnownFilter>, Split)> {
        let Locator { store, sender, .. } = &*self.locator;
        let mut consistency = consistency;
        loop {
            let spec = match self.locator.split(name, keys, consistency, tries).await {
                Ok(found) => return Ok(found),
                Err(error) => error.spec_to_create().ok_or(error)?,
            };
            // Keys that it would refuse must not create it.
            store.hash(vec![spec.hasher()], Arc::clone(keys)).await?;
            let create =
                Command::CreateByTemplate { name: name.clone(), uid: (store.platform.new_id)() };
            let created = sender.change::<Option<Record>>(0, &Task::Change(create)).await;
            created.map_err(Error::before_any_change)?;
            consistency = Consistency::Majority;
        }
    }

    /// Sends each part that has not taken its keys those keys, or else sends none.
    fn send(&self, batch: &Batch, lanes: &mut Lanes) -> Result<Replies> {
        let due =
            || batch.split.parts.iter().filter(|(shard, _)| !batch.outcomes.contains_key(shard));
        let due_shards = due().map(|(shard, _)| *shard);
        self.open_lanes(lanes, due_shards, batch.consistency).map_err(nothing_was_added)?;
        let location = &batch.filter.location;
        Ok(due()
            .map(|(shard, hashes)| {
                let keys = location.part_keys(hashes, batch.consistency);
                self.send_part(lanes, *shard, keys, &batch.keys)
            })
            .collect())
    }

    fn open_lanes(
        &self,
        lanes: &mut Lanes,
        due: impl IntoIterator<Item = u16>,
        consistency: Consistency,
    ) -> Result<()> {
        let shards = &self.locator.sender.shards;
        let seat = shards.seat()?;
        for shard in due {
            self.locator.sender.check_can_answer(shard, consistency)?;
            if shard != seat.shard && !lanes.contains_key(&shard) {
                let link = shards.batch_link(seat, shard, Purpose::Change)?;
                lanes.insert(shard, Lane::Remote(link.new_sequence()));
            }
        }
        Ok(())
    }

    /// The lane must be open, unless it is this server's own.
    fn send_part(
        &self,
        lanes: &mut Lanes,
        shard: u16,
        keys: PartKeys,
        whole_batch: &Arc<dyn Keys>,
    ) -> BoxFuture<'static, (u16, Result<AddOutcome>)> {
        let tag = move |outcome: Result<_>| (shard, outcome.map_err(|error| error.on_shard(shard)));
        match lanes.entry(shard).or_insert_with(|| Lane::Own(AddOrder::default())) {
            Lane::Own(order) => self.own_parts.add(keys, order.next_turn()).map(tag).boxed(),
            Lane::Remote(sequence) => sequence.add(&keys, whole_batch).map(tag).boxed(),
        }
    }

    /// `number` is the batch's in its call, from 1.
    async fn finish(
        &self,
        mut batch: Batch,
        replies: Replies,
        mut earlier: Earlier,
        progress: &Mutex<Progress>,
        number: u64,
    ) -> Result<AddOutcome> {
        let disturb = || progress.lock().is_disturbed = true;
        let added = self.see_through(&mut batch, replies, &mut earlier, &disturb).await;
        let is_refused = added.as_ref().is_err_and(Error::is_for_lack_of_room);
        batch.filter.is_refusing.store(is_refused, Relaxed);
        let outcome = added.map_err(|error| {
            let mut progress = progress.lock();
            progress.has_failed = true;
            // Or a batch with keys of a part that has room could never be told of the refusal.
            let has_changed = if is_refused { batch.has_new_keys } else { batch.has_taken_keys };
            let is_alone = !has_changed && progress.sent_batches == number;
            if is_alone { error } else { Error::PartlyAdded(error.into()) }
        })?;
        // Replies go out in order, so only then is it known how late this one is.
        earlier.wait().await.map_err(Error::after_a_change)?;
        let add_again = || async {
            let mut again = self
                .new_batch(batch.name.clone(), Arc::clone(&batch.keys), batch.consistency)
                .await?;
            let replies = self.send(&again, &mut Lanes::new())?;
            self.see_through(&mut again, replies, &mut Earlier::default(), &|| ()).await
        };
        outcome.renew_if_late(add_again).await
    }

    /// Waits for `replies`, and sends keys again for as long as that may help.
    async fn see_through(
        &self,
        batch: &mut Batch,
        mut replies: Replies,
        earlier: &mut Earlier,
        disturb: &(impl Fn() + Sync),
    ) -> Result<AddOutcome> {
        let mut tries = Tries::default();
        while let Some(error) = batch.take(join_all(replies).await) {
            disturb();
            // Only the caller can mark keys as a retry.
            if error.is_uncertain() {
                return Err(error);
            }
            earlier.wait().await?;
            self.locator
                .prepare_retry(&mut tries, &batch.filter.location, batch.consistency, error)
                .await?;
            let (filter, split) =
                self.split(&batch.name, &batch.keys, batch.consistency, &tries).await?;
            if filter.location.uid != batch.filter.location.uid {
                batch.outcomes.clear();
            }
            (batch.filter, batch.split) = (filter, split);
            replies = self.send(batch, &mut Lanes::new())?;
        }
        let mut outcome = batch.join();
        if outcome.is_leased_elsewhere {
            let lease_end = self.lease_end(&batch.filter).await?;
            outcome.acknowledge_by = outcome.acknowledge_by.into_iter().chain(lease_end).min();
        }
        Ok(outcome)
    }

    async fn lease_end(&self, filter: &KnownFilter) -> Result<Option<Instant>> {
        let known = *filter.lease_end.lock();
        if known.is_some_and(|end| end > Instant::now() + MIN_LEASE_LEFT) {
            return Ok(known);
        }
        let renewed = self.renew_lease(&filter.location).await?;
        *filter.lease_end.lock() = renewed;
        Ok(renewed)
    }
}

impl AddSequence {
    /// Waits until the next batch may be sent, and gives its number.
    async fn admit(&mut self, forgotten_count: u64, goes_alone: bool) -> Result<u64> {
        // Earlier batches may have gone to parts that are no more, and be yet to hear of it.
        let is_outdated =
            std::mem::replace(&mut self.forgotten_count, forgotten_count) != forgotten_count;
        let follows_lone = std::mem::replace(&mut self.last_went_alone, goes_alone);
        // A new lane could overtake a batch that the old one has refused.
        let has_ended = |lane: &Lane| matches!(lane, Lane::Remote(remote) if remote.has_ended());
        let is_disturbed = self.progress.lock().is_disturbed || self.lanes.values().any(has_ended);
        if is_outdated || goes_alone || follows_lone || is_disturbed {
            self.earlier.wait().await?;
            self.lanes.clear();
            self.progress.lock().is_disturbed = false;
        }
        let mut progress = self.progress.lock();
        if progress.has_failed {
            return Err(Error::earlier_batch_failed());
        }
        progress.sent_batches += 1;
        Ok(progress.sent_batches)
    }
}

impl Earlier {
    async fn wait(&mut self) -> Result<()> {
        let Some(last) = &mut self.0 else { return Ok(()) };
        last.wait_for(|&is_applied| is_applied)
            .await
            .map(drop)
            .map_err(|_| Error::earlier_batch_failed())
    }
}

impl Batch {
    /// Keeps the outcomes, and returns the gravest error.
    fn take(&mut self, replies: Vec<(u16, Result<AddOutcome>)>) -> Option<Error> {
        let mut errors = Vec::new();
        for (shard, reply) in replies {
            match reply {
                Ok(outcome) => {
                    self.has_taken_keys |= !outcome.new.is_empty();
                    self.has_new_keys |= outcome.new.contains(&true);
                    self.outcomes.insert(shard, outcome);
                }
                Err(error) => errors.push(error),
            }
        }
        errors
            .into_iter()
            .max_by_key(|error| (error.is_uncertain(), error.reason() != ErrorReason::NoWriter))
    }

    /// Every part must have its outcome.
    fn join(&mut self) -> AddOutcome {
        let outcomes = std::mem::take(&mut self.outcomes);
        let all = || outcomes.values();
        let acknowledge_by = all().filter_map(|it| it.acknowledge_by).min();
        let rate_over_capacity = all().filter_map(|it| it.rate_over_capacity).reduce(f64::max);
        let is_leased_elsewhere = all().any(|it| it.is_leased_elsewhere);
        let new = self.split.join(outcomes.into_values().map(|it| it.new).collect());
        AddOutcome {
            new,
            placement: Default::default(),
            rate_over_capacity,
            acknowledge_by,
            is_leased_elsewhere,
        }
    }
}

fn nothing_was_added(error: Error) -> Error {
    const NOTE: &str = "no key was sent";
    match error {
        Error::ShardDown { shard, cause } => {
            Error::ShardDown { shard, cause: format!("{cause}; {NOTE}") }
        }
        _ => Error::Relayed { reason: error.reason(), message: format!("{error}; {NOTE}") },
    }
}
