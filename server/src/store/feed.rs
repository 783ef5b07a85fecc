//! The latest changes to a filter's bits, for those who keep a copy of them. It is in memory only,
//! and is short. A reader that misses some of it finds a *gap*, and compares the bits instead.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bloomsmith_filter::{LayerBits, LineBits};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// About 600,000 keys.
const MAX_FEED_BYTES: usize = 8 << 20;

/// How long changes are kept, and a feed that nobody reads.
const MAX_AGE: Duration = Duration::from_secs(10);

/// Changes to one layer that follow each other share a segment, up to this many.
const MAX_JOINED_BITS: usize = 4096;

/// A reader that keeps finding gaps spends at most a fifth of its time comparing.
const PAUSE_PER_COMPARISON: u32 = 4;
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// What the feeds of all filters may take together.
pub(crate) struct FeedMemory {
    limit: usize,
    used: AtomicUsize,
}

impl FeedMemory {
    /// `budget` is that of the filters.
    pub(super) fn new(budget: u64) -> Self {
        let limit = (budget / 16).clamp(MAX_FEED_BYTES as u64, 1 << 30) as usize;
        Self { limit, used: AtomicUsize::new(0) }
    }
}

pub(crate) struct Feed {
    /// Offsets mean nothing in another feed.
    pub(crate) id: u64,
    memory: Arc<FeedMemory>,
    record: Mutex<Record>,
    grown: watch::Sender<()>,
}

/// An *offset* counts the [`LineBits`] that came before it, and one for each gap.
struct Record {
    segments: VecDeque<Segment>,
    /// Of the first segment.
    start: u64,
    end: u64,
    bytes: usize,
    /// Its end when it was last used, and when that was.
    last_use: (u64, Instant),
    is_closed: bool,
}

struct Segment {
    start: u64,
    began: Instant,
    changes: LayerBits,
}

impl Segment {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.changes.bits.capacity() * size_of::<LineBits>()
    }
}

impl Feed {
    pub(super) fn new(id: u64, memory: Arc<FeedMemory>) -> Self {
        let record = Record {
            segments: VecDeque::new(),
            start: 0,
            end: 0,
            bytes: 0,
            last_use: (0, Instant::now()),
            is_closed: false,
        };
        Self { id, memory, record: record.into(), grown: watch::Sender::new(()) }
    }

    /// The offset after all that it has.
    pub(crate) fn end(&self) -> u64 {
        let mut record = self.record.lock();
        record.last_use = (record.end, Instant::now());
        record.end
    }

    /// Tells of each change and each gap.
    pub(crate) fn watch(&self) -> watch::Receiver<()> {
        self.grown.subscribe()
    }

    /// The changes from offset `from` up to `to`. None if there is a gap after `from`.
    pub(crate) fn read(&self, from: u64, to: u64) -> Option<Vec<LayerBits>> {
        let record = self.record.lock();
        if record.is_closed || from < record.start {
            return None;
        }
        let first = record.segments.partition_point(|it| it.start <= from).saturating_sub(1);
        let segments = record.segments.range(first..).take_while(|it| it.start < to);
        let parts =
            segments.map(|Segment { start, changes: LayerBits { layer, bits }, .. }| {
                let index = |offset: u64| (offset.saturating_sub(*start) as usize).min(bits.len());
                let part = bits.get(index(from)..index(to)).unwrap_or_default();
                LayerBits { layer: *layer, bits: part.to_vec() }
            });
        Some(parts.filter(|part| !part.bits.is_empty()).collect())
    }

    /// How many changes at once are worth keeping. None while every reader is too far behind.
    pub(super) fn room(&self) -> Option<usize> {
        let most = MAX_FEED_BYTES / size_of::<LineBits>();
        let record = self.record.lock();
        (record.end - record.last_use.0 < most as u64).then_some(most)
    }

    /// None makes a gap.
    pub(super) fn push(&self, changes: Option<Vec<LayerBits>>) {
        let mut record = self.record.lock();
        let (end, bytes) = (record.end, record.bytes);
        match changes {
            Some(changes) => changes.into_iter().for_each(|it| record.append(it)),
            None => {
                record.drop_while(|_, _| true);
                record.end += 1;
                record.start = record.end;
            }
        }
        let by_others = self.memory.used.load(Relaxed).saturating_sub(bytes);
        let most = MAX_FEED_BYTES.min(self.memory.limit.saturating_sub(by_others));
        record.drop_while(|_, bytes| bytes > most);
        self.recount(bytes, record.bytes);
        let has_grown = record.end > end;
        drop(record);
        if has_grown {
            self.grown.send_replace(());
        }
    }

    /// Drops old changes, and says whether the feed has gone unused.
    pub(super) fn tidy(&self) -> bool {
        let mut record = self.record.lock();
        let bytes = record.bytes;
        record.drop_while(|segment, _| segment.began.elapsed() > MAX_AGE);
        record.segments.shrink_to_fit();
        self.recount(bytes, record.bytes);
        record.last_use.1.elapsed() > MAX_AGE
    }

    /// It takes no more changes, so every reader has a gap.
    pub(super) fn close(&self) {
        self.record.lock().is_closed = true;
        self.push(None);
    }

    fn recount(&self, before: usize, after: usize) {
        self.memory.used.fetch_add(after.wrapping_sub(before), Relaxed);
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(self.record.get_mut().bytes, Relaxed);
    }
}

impl Record {
    fn append(&mut self, mut changes: LayerBits) {
        let count = changes.bits.len();
        let now = Instant::now();
        let can_join = |last: &&mut Segment| {
            last.changes.layer == changes.layer
                && last.changes.bits.len() + count <= MAX_JOINED_BITS
                && now - last.began < MAX_AGE / 10
        };
        if let Some(last) = self.segments.back_mut().filter(can_join) {
            self.bytes -= last.bytes();
            last.changes.bits.append(&mut changes.bits);
            self.bytes += last.bytes();
        } else if count > 0 {
            changes.bits.shrink_to_fit();
            let segment = Segment { start: self.end, began: now, changes };
            self.bytes += segment.bytes();
            self.segments.push_back(segment);
        }
        self.end += count as u64;
    }

    /// `must_go` is given the oldest segment, and the bytes of all.
    fn drop_while(&mut self, must_go: impl Fn(&Segment, usize) -> bool) {
        while let Some(oldest) = self.segments.pop_front_if(|it| must_go(it, self.bytes)) {
            self.bytes -= oldest.bytes();
            self.start = oldest.start + oldest.changes.bits.len() as u64;
        }
    }
}

/// Spaces out the comparisons of one reader, so that one who cannot keep up does not take the server.
#[derive(Default)]
pub(crate) struct ComparisonPace {
    not_before: Option<Instant>,
}

impl ComparisonPace {
    pub(crate) async fn wait(&self) {
        if let Some(not_before) = self.not_before {
            sleep_until(not_before).await;
        }
    }

    /// A comparison has just ended.
    pub(crate) fn note(&mut self, began: Instant) {
        let pause = MAX_PAUSE.min(began.elapsed() * PAUSE_PER_COMPARISON);
        self.not_before = Some(Instant::now() + pause);
    }
}

#[cfg(test)]
mod tests {
    use bloomsmith_filter::LayerId;

    use super::*;

    fn changes(index: u8, values: std::ops::Range<u8>) -> LayerBits {
        let layer = LayerId { slot: 0, index }.into();
        LayerBits { layer, bits: values.map(|value| [value; 13]).collect() }
    }

    #[test]
    fn any_stretch_reads_back_until_a_gap() {
        let feed = Feed::new(1, Arc::new(FeedMemory::new(0)));
        feed.push(Some(vec![changes(0, 0..2), changes(0, 2..4), changes(1, 4..6)]));
        assert_eq!(feed.read(1, 5).unwrap(), [changes(0, 1..4), changes(1, 4..5)]);
        assert_eq!(feed.read(6, 6).unwrap(), []);
        feed.push(None);
        assert!(feed.read(6, feed.end()).is_none());
        let after_gap = feed.end();
        feed.push(Some(vec![changes(0, 7..8)]));
        assert_eq!(feed.read(after_gap, feed.end()).unwrap(), [changes(0, 7..8)]);
    }

    #[test]
    fn feeds_stay_within_their_memory_and_an_unread_one_wants_nothing() {
        let memory = Arc::new(FeedMemory::new(0));
        let feeds = [1, 2].map(|id| Feed::new(id, Arc::clone(&memory)));
        for _ in 0..5000 {
            feeds.iter().for_each(|feed| feed.push(Some(vec![changes(0, 0..200)])));
            assert!(memory.used.load(Relaxed) <= memory.limit);
        }
        assert!(feeds[0].read(0, 1).is_none() && feeds[0].room().is_none());
        feeds[0].end();
        assert!(feeds[0].room().is_some());
        drop(feeds);
        assert_eq!(memory.used.load(Relaxed), 0);
    }
}
