//! The `clock` file. A start cannot tell time that has passed from a clock that is ahead, so slots
//! go on expiring from the time at which the last run ended.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::files::{names, note};
use super::parts::Store;
use crate::error::Result;
use crate::platform::Platform;

const CLOCK_POLL_PERIOD: Duration = Duration::from_millis(250);

/// After a crash, keys stay longer by up to this, or by a twentieth of the shortest window.
const LONGEST_SAVE_PERIOD: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct ClockFile {
    store: Arc<Store>,
    /// The save at a stop can overlap one that is still on its thread.
    saving: Arc<Mutex<()>>,
}

struct LastSave {
    at: Instant,
    clock_changes: u64,
}

impl ClockFile {
    /// Must come before the store is opened, which drops expired slots. Blocks.
    pub(crate) fn load(platform: &Platform) {
        platform.clock.resume(note::read(&*platform.disk, names::CLOCK).unwrap_or_default());
    }

    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self { store, saving: Arc::default() }
    }

    /// Keeps the file fresh, until it is dropped.
    pub(crate) async fn keep_saved(self) {
        let clock = &self.store.platform.clock;
        if self.store.filters.shortest_window().is_none() {
            clock.confirm_downtime();
        }
        let mut last_save: Option<LastSave> = None;
        loop {
            let window = self.store.filters.shortest_window();
            let period = window.map(|window| LONGEST_SAVE_PERIOD.min(window / 20));
            let clock_changes = clock.changes();
            let is_due = last_save.as_ref().is_none_or(|last| {
                last.clock_changes != clock_changes
                    || period.is_some_and(|period| last.at.elapsed() >= period)
            });
            // An older file only keeps keys longer, and the log reports a failing disk.
            if is_due && self.save().await.is_ok() {
                last_save = Some(LastSave { at: Instant::now(), clock_changes });
            }
            sleep(CLOCK_POLL_PERIOD).await;
        }
    }

    pub(crate) async fn save(&self) -> Result<()> {
        let saving = Arc::clone(&self.saving);
        let save = move |store: &Store| {
            let _one_at_a_time = saving.lock();
            let longest =
                store.filters.all().iter().filter_map(|entry| entry.longest_window()).max();
            // A key lasts for up to a quarter more than its window.
            let span = longest.unwrap_or_default() * 5 / 4;
            let settings = store.platform.clock.recent_settings(span);
            Ok(note::write(&*store.platform.disk, names::CLOCK, &settings)?)
        };
        self.store.blocking(save).await
    }
}
