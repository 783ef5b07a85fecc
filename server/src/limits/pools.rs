//! The pools of one server. Calls that must not hold each other up queue for different ones.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::pool::Pool;

const STALL_CHECK_PERIOD: Duration = Duration::from_millis(100);

pub(crate) struct Pools {
    /// The requests of every call but queries.
    pub(crate) changes: MessagePools,
    /// Apart, so that queries do not queue behind adds. Large replies count here until they are sent.
    pub(crate) queries: MessagePools,
    /// One unit for each, since each holds a few buffers.
    pub(crate) imports_and_merges: Arc<Pool>,
    /// Apart from those, so that a backup does not wait behind imports.
    pub(crate) exports: Arc<Pool>,
}

/// Bytes of messages, from their first byte until they have been applied.
pub(crate) struct MessagePools {
    pub(crate) large: Arc<Pool>,
    /// The largest queue apart, so that clients stalled in those hold up no others.
    pub(crate) huge: Arc<Pool>,
}

impl Pools {
    /// `memory_bytes` is that of the container or the machine.
    pub(crate) fn new(memory_bytes: u64) -> Self {
        let share = |parts: u64, least, most| (memory_bytes / parts).clamp(least, most) as usize;
        let byte_pool = || Pool::new("bytes in flight", share(32, 8 << 20, 1 << 30));
        let message_pools = || MessagePools { large: byte_pool(), huge: byte_pool() };
        Self {
            changes: message_pools(),
            queries: message_pools(),
            imports_and_merges: Pool::new("imports and merges", share(128 << 20, 4, 64)),
            exports: Pool::new("exports", share(32 << 20, 4, 256)),
        }
    }

    /// The client's link is busy, so its large messages and replies are slow and not stalled.
    pub(crate) fn note_progress(&self, client: &CancellationToken) {
        for MessagePools { large, huge } in [&self.changes, &self.queries] {
            large.note_progress(client);
            huge.note_progress(client);
        }
    }

    /// Closes the connections of clients that hold others up, until it is dropped.
    pub(crate) async fn hang_up_on_stalled_clients(self: Arc<Self>) {
        let Self { changes, queries, imports_and_merges, exports } = &*self;
        let all = [
            &changes.large,
            &changes.huge,
            &queries.large,
            &queries.huge,
            imports_and_merges,
            exports,
        ];
        loop {
            for pool in all {
                pool.hang_up_on_stalled_clients();
            }
            tokio::time::sleep(STALL_CHECK_PERIOD).await;
        }
    }
}
