//! Copies of the filters that the other errands change.

use super::errands::Errand;
use crate::filters::{LIVE, PLAIN, STAGING, SWELLING, WINDOWED};
use crate::seed::{millis, one_in, pause};

impl Errand {
    pub(super) async fn keep_a_copy(&self) {
        let cluster = &self.0.cluster;
        // One that knows a single replica stays with it, whatever that misses.
        let nodes = if one_in(2) { vec![self.node()] } else { cluster.wanted() };
        let Some(client) = self.0.sdk(&nodes).await else { return };
        let name = fastrand::choice([PLAIN, PLAIN, WINDOWED, SWELLING, LIVE, LIVE]).unwrap();
        let holders = if name == LIVE { vec![LIVE, STAGING] } else { vec![name] };
        let max_staleness = millis(250..700);
        let copy = client.filter(name).start_copy(max_staleness).unwrap();
        for _ in 0..30 {
            pause(50..200).await;
            let batches = cluster.history().acknowledged(&holders, 8);
            self.0.ask_copy(&copy, max_staleness, &batches);
        }
    }
}
