//! How much a client may send ahead on one connection.
//!
//! Streams begin with wide windows, for throughput over a long link. Calls that wait their turn
//! leave those full, and if they held all of the connection's window, the call whose turn it is
//! could never receive its message. So well before that, every stream's window narrows for good,
//! and the connection's grows by as much as all streams can then hold.

use crate::limits::{Limits, MAX_STREAMS_PER_CONNECTION};

/// The windows narrow once this many wide streams are full.
const MAX_FULL_WIDE_STREAMS: u32 = 32;

/// The bounds of the smallest window that any stream gets.
const LEAST_STREAM_BYTES: u64 = 16 << 10;
const MOST_LEAST_STREAM_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub(in crate::grpc) struct Windows {
    /// What the wide streams may hold together.
    share_bytes: u32,
    least_stream_bytes: u32,
}

impl Windows {
    pub(in crate::grpc) fn new(granted_bytes: u32, limits: &Limits) -> Self {
        // Full windows of this size on every stream take about 1% of the memory.
        let for_each_stream = limits.memory_bytes / 96 / limits.streams.max(1) as u64;
        let least_stream_bytes =
            for_each_stream.clamp(LEAST_STREAM_BYTES, MOST_LEAST_STREAM_BYTES) as u32;
        let share_bytes = granted_bytes.max(least_stream_bytes * MAX_FULL_WIDE_STREAMS);
        Self { share_bytes, least_stream_bytes }
    }

    pub(super) fn wide_stream(self) -> u32 {
        self.share_bytes / MAX_FULL_WIDE_STREAMS
    }

    pub(super) fn wide_connection(self) -> u32 {
        self.share_bytes * 2
    }

    /// What is read between two sweeps. It is far less than the room that the connection's window
    /// has left at [`narrow_at_bytes`](Self::narrow_at_bytes), so a sweep comes before that is full.
    pub(super) fn sweep_bytes(self) -> u64 {
        self.wide_stream().into()
    }

    pub(super) fn narrow_at_bytes(self) -> usize {
        self.share_bytes as usize
    }

    pub(super) fn narrow_stream(self) -> u32 {
        (self.share_bytes / MAX_STREAMS_PER_CONNECTION).max(self.least_stream_bytes)
    }

    /// All that may have been sent on wide streams, all narrow streams, and room for one more.
    pub(super) fn narrow_connection(self) -> u32 {
        self.wide_connection() + (MAX_STREAMS_PER_CONNECTION + 1) * self.narrow_stream()
    }
}
