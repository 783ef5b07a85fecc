//! What shards do in the background: take their seats, finish changes that broke off or that an
//! expiry has opened, keep the templates alike, and notice lost parts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::changes::Changes;
use super::tasks::Task;
use crate::catalog::{Catalog, ChangeId, Command, OpenChange, Plan, Seat};
use crate::service::monitor::{LostParts, Monitor};

const LOOK_PERIOD: Duration = Duration::from_millis(100);

/// For how long a change is left to whoever began it.
const PATIENCE: Duration = Duration::from_secs(2);
const PATIENCE_WITH_IMPORTS: Duration = Duration::from_secs(15);

/// A change that has not moved for this long shows in `status` and the metrics.
const STUCK_AFTER: Duration = Duration::from_secs(20);

/// An edit that arrives late can spoil a shard's copy of the templates, so it is made again this often.
const TEMPLATE_COPY_PERIOD: Duration = Duration::from_secs(10);

/// Longer than a shard takes to tell how many filters it has.
const COUNT_PERIOD: Duration = Duration::from_secs(2);
const COUNT_PAUSE_PER_FILTER: Duration = Duration::from_micros(20);

/// A delete and a create between two counts can look like a loss.
const SHORT_COUNTS_OF_A_LOSS: usize = 3;

/// Many filters may expire at once, and their steps then share writes.
const CHANGES_AT_ONCE: usize = 64;

pub(crate) struct Steward {
    pub(super) changes: Arc<Changes>,
    pub(super) monitor: Monitor,
}

impl Steward {
    /// Runs until it is dropped.
    pub(crate) async fn run(self: Arc<Self>) {
        self.take_seat().await;
        if self.changes.sender.shards.own_shard() == 0 {
            tokio::join!(
                self.keep_finishing_changes(),
                self.keep_copying_templates(),
                self.keep_counting_parts()
            );
        }
    }

    async fn take_seat(&self) {
        let Changes { store, backend, sender } = &*self.changes;
        let shards = &sender.shards;
        while shards.stored_seat().is_none() {
            // Without a majority, a catalog that seems empty may not be.
            if backend.sync_catalog(Default::default()).await.is_ok()
                && let Ok(cluster) = shards.cluster_to_join()
            {
                // The replicas' id stays, so that clients which know it can go on.
                let cluster = cluster
                    .or(self.monitor.replicas_cluster_id())
                    .unwrap_or_else(&*store.platform.new_id);
                let seat = Seat { cluster, shard: shards.own_shard() };
                if backend.execute_for_shards(Command::TakeSeat(seat)).await.is_ok() {
                    continue;
                }
            }
            sleep(LOOK_PERIOD).await;
        }
        tracing::info!("this server is of shard {} of {}", shards.own_shard(), shards.count());
    }

    async fn keep_finishing_changes(&self) {
        // Each as it was first seen in its present state, and when.
        let mut seen: BTreeMap<ChangeId, (OpenChange, Instant)> = BTreeMap::new();
        loop {
            sleep(LOOK_PERIOD).await;
            let open: Vec<_> = self
                .changes
                .store
                .manifest
                .catalog(|it| it.sharding().open_changes().cloned().collect());
            let with_age = |change: OpenChange| {
                let since = seen
                    .get(&change.id)
                    .filter(|(before, _)| *before == change)
                    .map(|(_, since)| *since);
                (change.id, (change, since.unwrap_or_else(Instant::now)))
            };
            seen = open.into_iter().map(with_age).collect();
            let stuck = seen.values().filter(|(_, since)| since.elapsed() > STUCK_AFTER);
            self.monitor
                .post_unfinished_changes(stuck.map(|(change, _)| change.name.clone()).collect());
            if self.monitor.is_writer() {
                let due = seen
                    .values()
                    .filter(|(change, since)| since.elapsed() >= patience_with(change));
                let due: Vec<_> = due.map(|(change, _)| change.clone()).collect();
                // What fails is found again by the next look.
                let finish = |change| async move { drop(self.changes.finish(&change).await) };
                stream::iter(due).for_each_concurrent(CHANGES_AT_ONCE, finish).await;
            }
        }
    }

    /// A shard that has lost its disks is sound by itself. Only the first knows what it should have.
    async fn keep_counting_parts(&self) {
        let Changes { store, sender, .. } = &*self.changes;
        let count_due = || store.manifest.catalog(|it| parts_due(it, sender.shards.count()));
        let mut due_before = count_due();
        let mut short_counts = 0;
        loop {
            let filter_count = store.manifest.filter_count() as u32;
            sleep(COUNT_PERIOD.max(COUNT_PAUSE_PER_FILTER * filter_count)).await;
            let due = count_due();
            let shortfall = |(shard, (&before, &now)): (u16, (&usize, &usize))| {
                let count = before.min(now).saturating_sub(sender.shards.filter_count_of(shard)?);
                Some(LostParts { shard, count }).filter(|_| count > 0)
            };
            let by_shard = (0..).zip(due_before.iter().zip(&due)).skip(1);
            // A replica that is behind may still list filters that are gone.
            let is_current = self.monitor.health().majority;
            let worst = by_shard.filter_map(shortfall).max_by_key(|it| it.count);
            short_counts = if worst.is_some() && is_current { short_counts + 1 } else { 0 };
            self.monitor.post_lost_parts(worst.filter(|_| short_counts >= SHORT_COUNTS_OF_A_LOSS));
            due_before = due;
        }
    }

    async fn keep_copying_templates(&self) {
        let Changes { store, sender, .. } = &*self.changes;
        // For each shard, the revision that it was last given, and when.
        let mut copied: Vec<Option<(u64, Instant)>> = vec![None; sender.shards.count().into()];
        loop {
            sleep(LOOK_PERIOD * 5).await;
            let revision = store.manifest.catalog(Catalog::templates_revision);
            let is_fresh = |(given, at): (u64, Instant)| {
                given == revision && at.elapsed() < TEMPLATE_COPY_PERIOD
            };
            for (shard, copied) in (0..).zip(&mut copied).skip(1) {
                // One that comes back may have lost them.
                if !self.monitor.is_writer() || !sender.shards.is_up(shard) {
                    *copied = None;
                } else if !copied.is_some_and(is_fresh) {
                    let all =
                        store.manifest.catalog(|it| it.templates().clone().into_iter().collect());
                    let outcome = sender.change::<()>(shard, &Task::ReplaceTemplates(all)).await;
                    *copied = outcome.ok().map(|()| (revision, Instant::now()));
                }
            }
        }
    }
}

/// For each shard, how many filters have a part there, apart from those that are being changed.
fn parts_due(catalog: &Catalog, shard_count: u16) -> Vec<usize> {
    let mut due = vec![0; shard_count.into()];
    let settled = catalog.iter().filter(|(name, _)| catalog.sharding().open_change(name).is_none());
    for (_, record) in settled {
        due.iter_mut().take(record.part().count.into()).for_each(|count| *count += 1);
    }
    due
}

fn patience_with(change: &OpenChange) -> Duration {
    match change.plan {
        Plan::Import { .. } => PATIENCE_WITH_IMPORTS,
        // Nobody else takes the steps of an expiry, and a delete's are cheap to repeat.
        Plan::Delete { .. } => LOOK_PERIOD,
        _ => PATIENCE,
    }
}
