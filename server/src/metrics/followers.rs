//! The lag of each follower that runs through this server.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::{GaugeVec, Opts, Registry};
use tokio::time::Instant;

use super::registry::register;

/// The target, the source and the peer.
type Labels = [String; 3];

pub(crate) struct Followers {
    lag: GaugeVec,
    running: Mutex<Vec<Arc<Follower>>>,
}

/// It is shown from when it has first caught up, until it is dropped.
pub(crate) struct Follower {
    labels: Labels,
    as_of: Mutex<Option<Instant>>,
}

impl Follower {
    /// The target has all that the source had by then.
    pub(crate) fn note(&self, as_of: Instant) {
        *self.as_of.lock() = Some(as_of);
    }
}

impl Followers {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let help = "How far a follower's target is behind its source.";
        let lag =
            GaugeVec::new(Opts::new("follow_lag_seconds", help), &["filter", "source", "peer"]);
        Ok(Self { lag: register(registry, lag)?, running: Mutex::default() })
    }

    pub(crate) fn track(&self, target: &str, source: &str, peer: &str) -> Arc<Follower> {
        let labels = [target, source, peer].map(String::from);
        let follower = Arc::new(Follower { labels, as_of: Mutex::default() });
        let mut running = self.running.lock();
        running.retain(is_running);
        running.push(Arc::clone(&follower));
        follower
    }

    /// Runs `gather` while the gauge is up to date.
    pub(super) fn with_gauge_set<T>(&self, gather: impl FnOnce() -> T) -> T {
        let mut running = self.running.lock();
        running.retain(is_running);
        let mut latest = BTreeMap::<&Labels, Instant>::new();
        for follower in running.iter() {
            if let Some(as_of) = *follower.as_of.lock() {
                latest
                    .entry(&follower.labels)
                    .and_modify(|it| *it = as_of.max(*it))
                    .or_insert(as_of);
            }
        }
        self.lag.reset();
        for (labels, as_of) in latest {
            self.lag.with_label_values(labels).set(as_of.elapsed().as_secs_f64());
        }
        gather()
    }
}

fn is_running(follower: &Arc<Follower>) -> bool {
    Arc::strong_count(follower) > 1
}
