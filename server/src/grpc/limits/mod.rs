//! What bounds the memory that clients can make the server hold. docs/limits.md has the reasons
//! for the numbers.

mod layer;
mod messages;
mod pool;
mod replies;

use std::sync::Arc;

use tokio::sync::Semaphore;

pub(super) use layer::Admission;
pub(super) use messages::{Messages, Received};
pub(super) use pool::{Lease, Pool};

/// The limits of one server.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Of the container or the machine. Pools are shares of it.
    pub memory_bytes: u64,
    /// Connections that are served.
    pub connections: usize,
    /// Calls in progress, on all connections together.
    pub streams: usize,
    /// Names in the catalog.
    pub filters: usize,
}

impl Limits {
    /// Limits for clients that share half of `memory_bytes`. Filters get the other half.
    pub fn for_memory(memory_bytes: u64) -> Self {
        let each = |bytes: u64, most: u64| (memory_bytes / bytes).clamp(64, most) as usize;
        Self {
            memory_bytes,
            connections: each(512 << 10, 1 << 16),
            streams: each(1536 << 10, 1 << 16),
            filters: each(16 << 10, 1_000_000),
        }
    }
}

/// What is left of the limits.
pub(super) struct Allowances {
    pub(super) limits: Limits,
    pub(super) streams: Arc<Semaphore>,
    pub(super) changes: MessagePools,
    /// Apart, so that queries do not queue behind adds. Large replies count here until they are sent.
    pub(super) queries: MessagePools,
    /// Imports and merges, each of which holds a few buffers.
    pub(super) intakes: Arc<Pool>,
    /// Apart from merges, which could otherwise take every turn from the exports that they need.
    pub(super) exports: Arc<Pool>,
}

/// Bytes of messages, from their first byte until they have been applied.
pub(super) struct MessagePools {
    pub(super) large: Arc<Pool>,
    /// The largest queue apart, so that clients stalled in those hold up no others.
    pub(super) huge: Arc<Pool>,
}

impl Allowances {
    pub(super) fn pools(&self) -> impl Iterator<Item = &Pool> {
        let Self { changes, queries, intakes, exports, .. } = self;
        [&changes.large, &changes.huge, &queries.large, &queries.huge, intakes, exports]
            .into_iter()
            .map(AsRef::as_ref)
    }

    pub(super) fn new(limits: Limits) -> Self {
        let share =
            |parts: u64, least, most| (limits.memory_bytes / parts).clamp(least, most) as usize;
        let pool = || Pool::new("bytes in flight", share(32, 8 << 20, 1 << 30));
        let pools = || MessagePools { large: pool(), huge: pool() };
        Self {
            limits,
            streams: Arc::new(Semaphore::new(limits.streams.min(Semaphore::MAX_PERMITS))),
            changes: pools(),
            queries: pools(),
            intakes: Pool::new("imports and merges", share(128 << 20, 4, 64)),
            exports: Pool::new("exports", share(32 << 20, 4, 256)),
        }
    }
}
