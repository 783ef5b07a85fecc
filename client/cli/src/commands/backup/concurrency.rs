//! How many filters move at once.
//!
//! A server hangs up on a transfer that stalls while others wait for their turn. So the many that
//! are small are held whole in memory, where no slow store can stall them, and the large ones go
//! afterwards, too few to wait for each other.

use bloomsmith_proto::limits::MAX_PACKED_FILE_BYTES;
use futures_util::{Stream, StreamExt, stream};

pub const SMALL_BYTES: u64 = 1 << 20;

/// A cluster is the faster the more of these it has at once.
const TINY_BYTES: u64 = MAX_PACKED_FILE_BYTES as u64;

/// Half of the streams that the smallest server takes, so that its other clients have room.
const TINY_AT_ONCE: usize = 128;

/// The most imports that any server takes at once.
const SMALL_AT_ONCE: usize = 64;

/// The smallest server takes this many imports, and as many exports.
const LARGE_AT_ONCE: usize = 4;

/// Does `work` for each filter, and gives the outcomes as they come.
pub fn for_each_filter<T, F: Future>(
    filters: impl IntoIterator<Item = T>,
    bytes: impl Fn(&T) -> u64,
    work: impl Fn(T) -> F + Copy,
) -> impl Stream<Item = F::Output> {
    let (small, large): (Vec<_>, Vec<_>) =
        filters.into_iter().partition(|filter| bytes(filter) <= SMALL_BYTES);
    let (tiny, small): (Vec<_>, Vec<_>) =
        small.into_iter().partition(|filter| bytes(filter) <= TINY_BYTES);
    let tiny = stream::iter(tiny).map(work).buffer_unordered(TINY_AT_ONCE);
    let small = stream::iter(small).map(work).buffer_unordered(SMALL_AT_ONCE);
    let large = stream::iter(large).map(work).buffer_unordered(LARGE_AT_ONCE);
    tiny.chain(small).chain(large)
}
