//! Two filters that both take adds and grow, and follow each other.

use std::time::Duration;

use anyhow::{bail, ensure};
use bloomsmith_client::{self as sdk, Follower, MergeFrom};
use tokio::time::timeout;

use crate::calls::Client;
use crate::filters::{Batch, exact_spec, variant};
use crate::history::Reach;
use crate::machine::sdk_addresses;
use crate::seed::{now, one_in, pause};

const NAMES: [&str; 2] = ["region-a", "region-b"];

const QUERY_TIME: Duration = Duration::from_secs(2);

pub struct Regions {
    sdk: sdk::Client,
    /// For each filter, the follower that it is the target of.
    followers: [Option<Follower>; 2],
    /// For each, what it has acknowledged.
    added: [Vec<Batch>; 2],
    /// The first may be cleared, which forgets its own keys and makes it take the other's again.
    is_first_cleared: bool,
}

impl Regions {
    /// Adds to both for `time`. Only some seeds have them.
    pub async fn work(client: &Client, time: Duration) -> Option<Self> {
        let cluster = &client.cluster;
        if cluster.plant.is_some() || cluster.is_tight || cluster.gains_a_shard || one_in(2) {
            return None;
        }
        let end = now() + time;
        for (number, name) in (0..).zip(NAMES) {
            let spec = variant(exact_spec(30), number, cluster.is_sharded());
            client.create(cluster.any(), name, spec).await?;
        }
        let sdk = client.sdk(&cluster.wanted()).await?;
        let mut regions = Self {
            sdk,
            followers: [None, None],
            added: Default::default(),
            is_first_cleared: false,
        };
        while now() < end {
            let side = fastrand::usize(..2);
            let batch = [cluster.history().new_batch(fastrand::u64(1..12))];
            if client.add(cluster.any(), NAMES[side], &batch, Reach::Majority).await {
                regions.added[side].extend(batch);
            }
            if !regions.is_first_cleared && one_in(100) {
                regions.is_first_cleared = true;
                client.clear(cluster.any(), NAMES[0], String::new()).await;
            }
            regions.caught_up_to(client, side);
            pause(0..300).await;
        }
        Some(regions)
    }

    /// Once the cluster is at rest, each must come to have all that the other has.
    pub async fn converge(mut self, client: &Client, limit: Duration) -> anyhow::Result<()> {
        // A report that was held up on its way tells of too short a lag.
        pause(500..600).await;
        let began = now();
        // Some of the replicas that it knew may have left.
        if let Some(sdk) = client.sdk(&client.cluster.wanted()).await {
            self.sdk = sdk;
        }
        if self.is_first_cleared {
            self.added[0].clear();
            client.cluster.history().count("followers of a cleared filter");
        }
        for (side, name) in NAMES.iter().enumerate() {
            while !(self.caught_up_to(client, side) >= Some(began) && self.check(side).await?) {
                if now() > began + limit {
                    let status = self.followers[side].as_ref().map(Follower::status);
                    bail!("stuck: {name} does not catch up: {status:?}");
                }
                pause(100..200).await;
            }
        }
        client.cluster.history().count("followers that converged");
        Ok(())
    }

    /// A follower whose very first call was refused is started again, as its operator would.
    fn caught_up_to(&mut self, client: &Client, target: usize) -> Option<Duration> {
        if let Some(Ok(status)) = self.followers[target].as_ref().map(Follower::status) {
            return now().checked_sub(status.lag?);
        }
        // At so low a rate, chance alone can double it.
        let mut from = MergeFrom::new(NAMES[1 - target]).stack().force();
        if !one_in(3) {
            from = from.peer(sdk_addresses(&client.cluster.wanted()));
        }
        self.followers[target] = self.sdk.filter(NAMES[target]).follow(from).ok();
        None
    }

    /// The target must have what the other acknowledged. False if it gave no answer.
    async fn check(&self, target: usize) -> anyhow::Result<bool> {
        let keys = self.added[1 - target].iter().cloned().flatten().map(u64::to_le_bytes);
        let filter = self.sdk.filter(NAMES[target]);
        let Ok(Ok(found)) = timeout(QUERY_TIME, filter.contains_all(keys)).await else {
            return Ok(false);
        };
        ensure!(!found.contains(&false), "{} has caught up, and lacks keys", NAMES[target]);
        Ok(true)
    }
}
