//! Copies of the filters that the other errands change.

use super::errands::Errand;
use crate::filters::{Batch, LIVE, PLAIN, STAGING, SWELLING, WINDOWED};
use crate::seed::{millis, one_in, pause};

impl Errand {
    pub(super) async fn keep_a_copy(&self) {
        let name = fastrand::choice([PLAIN, PLAIN, WINDOWED, SWELLING, LIVE, LIVE]).unwrap();
        let holders = if name == LIVE { vec![LIVE, STAGING] } else { vec![name] };
        self.watch_a_copy(name, 30, || self.known(&holders, 8)).await;
    }

    /// Asks a new copy of `name` so many `times` for `batches`.
    pub(super) async fn watch_a_copy(
        &self,
        name: &str,
        times: u32,
        batches: impl Fn() -> Vec<Batch>,
    ) {
        let cluster = &self.0.cluster;
        // One that knows a single replica stays with it, whatever that misses.
        let nodes = if one_in(2) { vec![self.node()] } else { cluster.wanted() };
        let Some(client) = self.0.sdk(&nodes).await else { return };
        let max_staleness = millis(250..700);
        let copy = client.filter(name).start_copy(max_staleness).unwrap();
        for _ in 0..times {
            pause(50..200).await;
            // One by one, since a copy of a sharded filter may be fresh for some keys alone.
            for batch in batches() {
                self.0.ask_copy(&copy, max_staleness, &[batch]);
            }
        }
    }
}
