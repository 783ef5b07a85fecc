//! The `clock` file. A start cannot tell time that has passed from a clock that is ahead, so slots
//! go on expiring from the time at which the last run ended.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Store;
use super::durable::{names, note};
use crate::platform::Platform;

const POLL: Duration = Duration::from_millis(250);

/// After a crash, keys stay longer by up to this, or by a twentieth of the shortest window.
const LONGEST_PERIOD: Duration = Duration::from_secs(60);

/// Must come before the store is opened, which drops expired slots. Blocks.
pub(crate) fn resume_clock(platform: &Platform) {
    platform.clock.resume(note::read(&*platform.disk, names::CLOCK).unwrap_or_default());
}

impl Store {
    /// Keeps the file fresh, until it is dropped.
    pub(crate) async fn keep_clock_file(self: Arc<Self>) {
        let clock = &self.platform.clock;
        if self.shortest_window().is_none() {
            clock.confirm_downtime();
        }
        let mut saved = None::<(Instant, u64)>;
        loop {
            let period = self.shortest_window().map(|window| LONGEST_PERIOD.min(window / 20));
            let changes = clock.changes();
            let is_due = |(at, saved_changes): (Instant, u64)| {
                saved_changes != changes || period.is_some_and(|period| at.elapsed() >= period)
            };
            // An older file only keeps keys longer, and the log reports a failing disk.
            if saved.is_none_or(is_due)
                && self.blocking(|store| Ok(store.save_clock()?)).await.is_ok()
            {
                saved = Some((Instant::now(), changes));
            }
            sleep(POLL).await;
        }
    }

    /// Blocks.
    pub(crate) fn save_clock(&self) -> io::Result<()> {
        let _one_at_a_time = self.saving_clock.lock();
        let entries = self.all_entries();
        let longest = entries.iter().filter_map(|it| it.filter.spec().window).max();
        let settings = self.platform.clock.recent_settings(longest.unwrap_or_default() * 5 / 4);
        note::write(&*self.platform.disk, names::CLOCK, &settings)
    }
}
