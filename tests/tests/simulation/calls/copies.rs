//! The real SDK, for its copies and followers.

use std::time::Duration;

use bloomsmith_client::{self as sdk, KeyBatch, LiveCopy};

use super::Client;
use super::keys::Subject;
use crate::filters::Batch;
use crate::history::{Reach, Span, UNKNOWN_DISK};
use crate::machine::{sdk_addresses, sdk_connector};
use crate::seed::now;

impl Client {
    /// None if none of `nodes` answers.
    pub async fn sdk(&self, nodes: &[usize]) -> Option<sdk::Client> {
        sdk::Client::builder(sdk_addresses(nodes)).connector(sdk_connector()).connect().await.ok()
    }

    /// What a copy says by itself must be right for a query that began `max_staleness` ago.
    pub fn ask_copy(&self, copy: &LiveCopy, max_staleness: Duration, batches: &[Batch]) {
        let keys: KeyBatch = batches.iter().cloned().flatten().map(u64::to_le_bytes).collect();
        let Some(flags) = copy.try_contains_batch(&keys) else {
            return self.cluster.history().count("copies that would ask the server");
        };
        let subject = Subject {
            is_add: false,
            is_transfer: false,
            name: copy.filter().name(),
            disk: UNKNOWN_DISK,
            reach: Reach::Copy,
        };
        let span = Span { begin: now().saturating_sub(max_staleness), end: now() };
        self.note(subject, batches, span, Ok(Some(flags)));
    }
}
