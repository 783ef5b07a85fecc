//! What the store does in the background.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::parts::Store;
use super::scrub::keep_scrubbing;
use crate::error::Result;

const TIDY_PERIOD: Duration = Duration::from_millis(250);

/// Looking at very many filters must not take a core.
const TIDY_PAUSE_PER_FILTER: Duration = Duration::from_micros(50);

/// A checkpoint that frees this much runs as soon as it frees more than it writes. That bounds the
/// log, and so the time to start, and at most doubles the bytes written.
const URGENT_CHECKPOINT_BYTES: u64 = 256 << 20;

/// A smaller one, or one after a failure, waits this long after the last.
const MIN_CHECKPOINT_GAP: Duration = Duration::from_secs(2);

/// Even a checkpoint that frees less than it writes runs now and then, so that the keys of deleted
/// filters do not stay in the log for ever.
const MAX_CHECKPOINT_GAP: Duration = Duration::from_secs(3600);

/// Writes the log, frees expired slots, finishes merges, makes checkpoints and verifies files,
/// until it is dropped.
pub async fn run_upkeep(store: Arc<Store>) {
    tokio::join!(keep_writing_log(&store), keep_tidying(&store), keep_scrubbing(&store));
}

async fn keep_writing_log(store: &Arc<Store>) {
    loop {
        store.log.wait_for_work().await;
        let flush = |store: &Store| {
            while store.log.flush() {}
            Ok(())
        };
        // A failure goes to the tickets.
        let _ = store.blocking(flush).await;
    }
}

async fn keep_tidying(store: &Arc<Store>) {
    let mut last_checkpoint = Instant::now();
    let mut pause = TIDY_PERIOD;
    loop {
        sleep(pause).await;
        let began = Instant::now();
        let gap = last_checkpoint.elapsed();
        pause = TIDY_PERIOD.max(TIDY_PAUSE_PER_FILTER * store.filters.count() as u32);
        let step = move |store: &Store| {
            tidy(store);
            checkpoint_if_due(store, gap)
        };
        match store.blocking(step).await {
            Ok(false) => {}
            Ok(true) => last_checkpoint = began,
            Err(error) => {
                tracing::error!("cannot write a checkpoint, and will try again: {error}");
                pause = MIN_CHECKPOINT_GAP.max(began.elapsed() * 4);
            }
        }
    }
}

fn tidy(store: &Store) {
    let now = store.wall_time();
    for entry in store.filters.all() {
        entry.written(now);
        entry.filter.expire();
        entry.changes.tidy();
        if entry.damage().is_none() && entry.window().is_none() {
            // Its memory may not have been free when it was made, and must not go to another.
            let _ = entry.filter.allocate();
        }
        // A failure reaches whoever needs the bits, since they try this too.
        let _ = store.bits.finish_merges(&entry);
        store.room.recount_if_stale(&entry);
    }
    store.manifest.empty_trash();
    store.filters.find_shortest_window();
    store.space.measure(store.filters.count());
}

/// Says whether it made one. `gap` is the time since the last.
fn checkpoint_if_due(store: &Store, gap: Duration) -> Result<bool> {
    let estimate = store.checkpoints.estimate();
    let is_needed = store.log.failure().is_some()
        || store.unlogged.has_unsaved_skips()
        || store.disk_guard.is_log_crowding();
    let is_worth_it = estimate.freed_bytes > estimate.cost_bytes
        && (estimate.freed_bytes >= URGENT_CHECKPOINT_BYTES || gap >= MIN_CHECKPOINT_GAP);
    let is_overdue = estimate.freed_bytes > 0 && gap >= MAX_CHECKPOINT_GAP;
    let is_due = is_needed || is_worth_it || is_overdue;
    if is_due {
        store.checkpoints.run()?;
    }
    Ok(is_due)
}
