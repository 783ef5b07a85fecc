//! The recipe for a revocation list, whose swap takes several steps on shards.

use bloomsmith_proto as pb;
use futures_util::future::Shared;
use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;

use super::errands::Errand;
use crate::calls::Client;
use crate::filters::{Batch, REVOKED, REVOKED_NEXT, exact_spec, guava_spec};
use crate::history::Reach;
use crate::seed::{now, one_in, pause};

const CAPACITY: u64 = 200;

/// How many of the latest tokens are asked for at a time.
const TOKENS_ASKED: usize = 8;

#[derive(Clone)]
pub struct Revocations(Client);

impl Revocations {
    /// Revokes tokens, asks for them, and rebuilds the list again and again, until `end`.
    pub async fn work(client: &Client, end: Shared<impl Future<Output = ()>>) {
        if !client.cluster.is_sharded() {
            return;
        }
        let recipe = Self(client.impatient());
        let mut running = JoinSet::new();
        let start = |()| {
            running.spawn_local(recipe.clone().revoke_and_ask());
            pause(0..250)
        };
        let rebuild = async |()| {
            recipe.rebuild().await;
            pause(0..300).await;
        };
        // A rebuild that has begun goes on, since the end must not cut a call out of the history.
        let until_end = || stream::repeat(()).take_until(end.clone());
        let copies = stream::repeat(()).then(|()| recipe.watch()).take_until(end.clone()).count();
        tokio::join!(until_end().for_each(start), until_end().for_each(rebuild), copies);
        running.join_all().await;
    }

    fn node(&self) -> usize {
        self.0.cluster.any()
    }

    /// A token is a single key, so that its calls need one shard alone.
    async fn revoke_and_ask(self) {
        let token = self.0.cluster.history().new_batch(1);
        self.0.cluster.history().tokens.push(token.clone());
        let is_staged = self.add(REVOKED_NEXT, &token).await
            || self.0.cluster.history().was_not_found(REVOKED_NEXT, &token);
        if is_staged && self.add(REVOKED, &token).await {
            self.0.cluster.history().revocations.push((token, now()));
        }
        pause(1..3).await;
        let latest = self.latest_revoked();
        let asked = if one_in(2) { &latest[..] } else { &latest[..latest.len().min(1)] };
        if !asked.is_empty() {
            self.0.contains(self.node(), REVOKED, asked, Reach::Majority).await;
        }
    }

    async fn watch(&self) {
        pause(100..300).await;
        Errand(self.0.clone()).watch_a_copy(REVOKED, 40, || self.latest_revoked()).await;
    }

    fn latest_revoked(&self) -> Vec<Batch> {
        let history = self.0.cluster.history();
        let latest = history.revocations.iter().rev().take(TOKENS_ASKED);
        latest.map(|(token, _)| token.clone()).collect()
    }

    async fn add(&self, name: &str, token: &Batch) -> bool {
        self.0.add(self.node(), name, std::slice::from_ref(token), Reach::Majority).await
    }

    /// The new list has another hash or stays whole, so that tokens move between shards.
    async fn rebuild(&self) {
        let Self(client) = self;
        let spec = match one_in(3) {
            true => guava_spec(CAPACITY),
            false => pb::FilterSpec { seed: fastrand::u64(..3), ..exact_spec(CAPACITY) },
        };
        // If this fails, the create keeps what is there or is refused. Neither loses a token.
        client.delete(self.node(), REVOKED_NEXT, String::new()).await;
        let created = client.create(self.node(), REVOKED_NEXT, spec).await;
        let Some(staging) = created.and_then(|reply| reply.filter) else { return };
        let tokens = client.cluster.history().tokens.clone();
        if client.add_at_once(self.node(), REVOKED_NEXT, &tokens, Reach::Majority).await
            && client.replace(self.node(), REVOKED_NEXT, REVOKED, staging.uid).await
        {
            client.cluster.history().count("revocation lists swapped");
        }
    }
}
