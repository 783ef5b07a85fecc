//! Errands for filters that templates make, and for filters that expire.

use std::time::Duration;

use bloomsmith_proto as pb;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::errands::Errand;
use crate::filters::{AGING, Batch, IDLE, IDLE_TTL, TENANT, exact_spec};
use crate::history::Reach;
use crate::seed::{millis, now, one_in, pause};

/// The server's shortest lease. An idle time counts from its end.
const LEASE: Duration = Duration::from_secs(2);

impl Errand {
    /// Through every replica at once, a batch of its own and one that all share.
    pub(super) async fn race_first_adds(&self) {
        let name = self.unique(TENANT);
        let shared = self.fresh(1, 6);
        self.ask(&name, &shared).await;
        let made = self.0.get(self.node(), &name).await;
        assert!(made.is_none(), "a query created {name}");
        let add = async |node: usize| {
            pause(0..25).await;
            // A call to a machine that has been switched off for good would hang.
            if !self.0.cluster.machines[node].is_wanted.get() {
                return false;
            }
            let own = self.fresh(1, 30);
            let add = |batch| self.0.add(node, &name, batch, Reach::Majority);
            let (has_own, has_shared) = tokio::join!(add(&own), add(&shared));
            self.0.get(self.node(), &name).await;
            has_own || has_shared
        };
        // On shards, a copy begins with one empty part, and must find that the filter has more.
        let watch = async {
            if self.0.cluster.is_sharded() {
                self.watch_a_copy(&name, 10, || self.known(&[&name], 8)).await;
            }
        };
        let adds = join_all(self.0.cluster.wanted().into_iter().map(add));
        let (acknowledged, ()) = tokio::join!(adds, watch);
        if acknowledged.into_iter().filter(|&it| it).count() > 1 {
            self.0.cluster.history().count("races for a template's filter");
        }
        self.ask(&name, &self.known(&[&name], usize::MAX)).await;
    }

    /// Adds that keep a filter in use, or that come just as it is due to expire.
    pub(super) async fn race_expiry(&self) {
        let name = self.unique(IDLE);
        let due = now() + LEASE + IDLE_TTL;
        self.0.allow_expiry(&name, now() + IDLE_TTL);
        let first = self.fresh(1, 4);
        self.0.add(self.node(), &name, &first, Reach::Majority).await;
        let before = self.0.get(self.node(), &name).await;
        let is_in_use = one_in(3);
        while is_in_use && now() + IDLE_TTL < due {
            pause(500..800).await;
            self.0.add(self.node(), &name, &self.fresh(1, 4), Reach::Majority).await;
        }
        // The writer looks for what is due four times a second.
        sleep((due + millis(0..500)).saturating_sub(now() + Duration::from_millis(100))).await;
        join_all([(); 2].map(|()| self.add_and_watch(&name, &first))).await;
        let after = self.0.get(self.node(), &name).await;
        if let Some((before, after)) = before.zip(after).filter(|_| !is_in_use) {
            let is_kept = before.uid == after.uid;
            let outcome =
                if is_kept { "adds just before expiry" } else { "adds just after expiry" };
            self.0.cluster.history().count(outcome);
        }
    }

    /// Asks for new keys and `older` ones at once, and again late in the idle time.
    async fn add_and_watch(&self, name: &str, older: &[Batch]) {
        pause(0..60).await;
        let mut batches = self.fresh(1, 4);
        if self.0.add(self.node(), name, &batches, Reach::Majority).await {
            batches.extend_from_slice(older);
            for wait in [1..3, 500..800] {
                pause(wait).await;
                self.ask(name, &batches).await;
            }
        }
    }

    /// Looks for a filter until its time to live is over, which an update may have started again.
    pub(super) async fn watch_aging(&self) {
        let name = self.unique(AGING);
        let ttl = millis(1000..2500);
        let policy = pb::FilterPolicy { ttl: ttl.try_into().ok(), ..Default::default() };
        let mut due = now() + ttl;
        if self.0.create_with(self.node(), &name, exact_spec(20), Some(policy)).await.is_none() {
            return self.0.allow_expiry(&name, due);
        }
        if one_in(2) {
            pause(300..1200).await;
            let name = name.clone();
            let restart = pb::UpdateFilterRequest { name, ttl: policy.ttl, ..Default::default() };
            let later = now() + ttl;
            if self.0.update(self.node(), restart).await {
                due = later;
            }
        }
        self.0.allow_expiry(&name, due);
        while now() < due {
            if self.0.get(self.node(), &name).await.is_some() {
                self.0.cluster.history().count("answers within a time to live");
            }
            sleep((due.saturating_sub(now()) / 2).max(Duration::from_millis(50))).await;
        }
    }
}
