//! The link between those who set a filter's bits and its feed.
//!
//! Bits are set first and recorded second. So whoever notes a feed's end and then reads the bits
//! misses nothing: the rest comes after that end. A setter may also leave out bits that another has
//! set and has yet to record, which is why [`Changes::settled_feed`] waits for all.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bloomsmith_filter::LayerBits;
use tokio::time::sleep;

use super::feed::Feed;

const SETTER_POLL_PERIOD: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Changes {
    /// Few filters have one.
    feed: ArcSwapOption<Feed>,
    /// New setters count on one side, so that the other can be seen to empty with no lock.
    setters: [AtomicU32; 2],
    open_side: AtomicBool,
}

/// Lasts from before some bits are set until they are recorded.
pub(super) struct Setter<'a> {
    count: &'a AtomicU32,
    feed: Option<Arc<Feed>>,
}

impl Changes {
    pub(super) fn begin(&self) -> Setter<'_> {
        let count = &self.setters[usize::from(self.open_side.load(SeqCst))];
        count.fetch_add(1, SeqCst);
        Setter { count, feed: self.feed.load_full() }
    }

    /// The feed, which `open` makes if there is none. Every bit that was set before this call has
    /// been recorded in it, or was there before it.
    pub(super) async fn settled_feed(&self, open: impl Fn() -> Feed) -> Arc<Feed> {
        let feed = loop {
            match self.feed.load_full() {
                Some(feed) => break feed,
                None => drop(self.feed.compare_and_swap(&None::<Arc<_>>, Some(Arc::new(open())))),
            }
        };
        for side in [false, true] {
            while self.setters[usize::from(side)].load(SeqCst) > 0 {
                self.open_side.store(!side, SeqCst);
                sleep(SETTER_POLL_PERIOD).await;
            }
        }
        feed
    }

    pub(super) fn tidy(&self) {
        let is_unused = |feed: &Arc<Feed>| feed.tidy() && Arc::strong_count(feed) == 1;
        if self.feed.load().as_ref().is_some_and(is_unused) {
            self.close();
        }
    }

    pub(super) fn close(&self) {
        if let Some(feed) = self.feed.load_full() {
            // First, so that no reader trusts it once setters have ceased to find it.
            feed.close();
            self.feed.compare_and_swap(&Some(feed), None);
        }
    }
}

impl Setter<'_> {
    /// What `find` gives, if the feed wants it. `find` is told the most that is worth giving.
    pub(super) fn if_wanted<T>(&self, find: impl FnOnce(usize) -> Option<T>) -> Option<T> {
        find(self.feed.as_ref()?.room()?)
    }

    /// With None, readers find a gap.
    pub(super) fn record(self, changes: Option<Vec<LayerBits>>) {
        if let Some(feed) = &self.feed {
            feed.push(changes);
        }
    }
}

impl Drop for Setter<'_> {
    fn drop(&mut self) {
        self.count.fetch_sub(1, SeqCst);
    }
}
