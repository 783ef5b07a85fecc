//! Deleting filters whose time is up, and keeping those that take adds.
//!
//! An idle time counts from the end of a *lease*, which is in the catalog. An add is acknowledged
//! only before that end, and has the lease renewed first if little of it is left. Renewals and
//! expiries go through one queue, so of two that race the second sees the first.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::clock::WriterClock;
use super::queue::{MAX_GROUP, Queue};
use crate::catalog::{Catalog, Command, Moment, Name, Record, RunningTime, WallTime};
use crate::error::Result;
use crate::platform::Safeguard;
use crate::store::{FilterEntry, Store};

/// The time that an add has at least, from its start to its acknowledgement.
const MIN_LEASE_LEFT_MILLIS: u64 = 1000;

const LOOK_PERIOD: Duration = Duration::from_millis(250);

/// Looking at very many filters must not take a core.
const LOOK_PAUSE_PER_FILTER: Duration = Duration::from_micros(20);

/// The running time is stored this often, or ten times in the shortest time to live. A crash or a
/// change of writer puts expiry off by as much.
const MAX_TIME_NOTE_GAP_MILLIS: u64 = 10_000;
const TIME_NOTES_PER_TTL: u64 = 10;

/// A filter's last write is stored this seldom, and not for a smaller difference than the next.
const WRITE_NOTE_GAP_MILLIS: u64 = 60_000;
const SMALLEST_WRITE_NOTE_MILLIS: u64 = 5000;

pub(crate) struct Expiry {
    pub(super) store: Arc<Store>,
    pub(super) queue: Queue,
    pub(super) clock: WriterClock,
}

/// What a look at every filter found.
#[derive(Default)]
struct Findings {
    due: Vec<Command>,
    shortest_ttl_millis: Option<u64>,
}

impl Expiry {
    pub(crate) fn needs_renewal(&self, entry: &FilterEntry) -> bool {
        let is_short = |end| end < self.clock.running_time() + MIN_LEASE_LEFT_MILLIS;
        self.lease_end(entry).is_some_and(is_short)
    }

    /// It fails with [`is_filter_gone`](crate::error::Error::is_filter_gone) if it comes too late.
    pub(super) async fn renew_if_needed(&self, name: &Name, entry: &FilterEntry) -> Result<()> {
        if self.needs_renewal(entry) {
            self.queue.command(Command::Renew { name: name.clone(), uid: entry.uid }, None).await?;
        }
        Ok(())
    }

    /// After this, an add to `entry` may not be acknowledged.
    pub(super) fn deadline(&self, entry: &FilterEntry) -> Option<Instant> {
        self.lease_end(entry).map(|end| self.clock.instant_of(end))
    }

    /// Runs until it is dropped.
    pub(super) async fn run(self: Arc<Self>) {
        tokio::join!(self.clock.keep_ticking(&self.store), self.keep_looking());
    }

    async fn keep_looking(&self) {
        let mut has_noted_time = false;
        loop {
            sleep(LOOK_PERIOD.max(LOOK_PAUSE_PER_FILTER * self.store.filters.count() as u32)).await;
            let clock = self.clock.clone();
            let look = move |store: &Store| Ok(look_at_filters(store, clock.now(store)));
            let Ok(findings) = self.store.blocking(look).await else { continue };
            // What fails is found again by the next look.
            for commands in findings.due.chunks(MAX_GROUP) {
                join_all(commands.iter().map(|command| self.send(command))).await;
            }
            let Some(ttl) = findings.shortest_ttl_millis else { continue };
            let gap = MAX_TIME_NOTE_GAP_MILLIS.min(ttl / TIME_NOTES_PER_TTL);
            let noted = self.store.manifest.catalog(Catalog::time).running;
            // The first note also ties the running time to the wall clock again.
            if !has_noted_time || self.clock.running_time() >= noted + gap {
                has_noted_time = self.queue.note_time().await.is_ok();
            }
        }
    }

    async fn send(&self, command: &Command) {
        let outcome = self.queue.command(command.clone(), None).await;
        if let (Command::Expire { name, .. }, Ok(Some(_))) = (command, outcome) {
            tracing::info!(filter = name.as_str(), "the filter has expired");
        }
    }

    fn lease_end(&self, entry: &FilterEntry) -> Option<u64> {
        entry.lease_end().filter(|_| self.store.platform.keeps(Safeguard::Lease))
    }
}

/// Blocks.
fn look_at_filters(store: &Store, now: Moment) -> Findings {
    let mut findings = Findings::default();
    let keeps_leases = store.platform.keeps(Safeguard::Lease);
    store.filters.for_each(|name, entry| {
        let record = entry.record();
        let Record { uid, policy, .. } = record;
        let ttls = [policy.ttl_millis, policy.idle_ttl_millis].into_iter().flatten().map(u64::from);
        findings.shortest_ttl_millis = ttls.chain(findings.shortest_ttl_millis).min();
        let is_unleased = |end| is_after_lease(entry.written(now.wall), end, now);
        if keeps_leases && record.lease_end().is_some_and(is_unleased) {
            findings.due.push(Command::Renew { name: name.clone(), uid });
        } else if record.expires_at().is_some_and(|time| time <= now.running) {
            findings.due.push(Command::Expire { name: name.clone(), uid });
        } else if let Some(time) = write_to_note(&record, entry, now.wall) {
            findings.due.push(Command::NoteWritten { name: name.clone(), uid, time });
        }
    });
    findings
}

/// A replica that has not yet heard of an idle time to live takes `local` adds with no lease, and
/// copies their keys here. Repair is no write, so old keys keep nothing alive.
fn is_after_lease(written: WallTime, lease_end: RunningTime, now: Moment) -> bool {
    // A write that seems to lie ahead would renew again and again.
    let age = now.wall.checked_sub(written);
    age.is_some_and(|age| age < now.running.saturating_sub(lease_end))
}

fn write_to_note(record: &Record, entry: &FilterEntry, now: WallTime) -> Option<WallTime> {
    let (noted, written) = (record.life.written, entry.written(now));
    let is_due = now.abs_diff(noted) >= WRITE_NOTE_GAP_MILLIS;
    (is_due && written >= noted + SMALLEST_WRITE_NOTE_MILLIS).then_some(written)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_write_between_the_end_of_the_lease_and_now_renews() {
        let now = Moment { running: 5000, wall: 105_000 };
        assert!(is_after_lease(103_001, 3000, now));
        assert!(is_after_lease(now.wall, 3000, now));
        assert!(!is_after_lease(103_000, 3000, now));
        assert!(!is_after_lease(0, 3000, now));
        assert!(!is_after_lease(now.wall + 1, 3000, now));
        assert!(!is_after_lease(now.wall, 7000, now));
    }
}
