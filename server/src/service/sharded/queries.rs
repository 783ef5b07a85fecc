//! A query, through the parts that have its keys.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::locator::{Locator, Tries};
use super::split::Split;
use super::tasks::Location;
use crate::catalog::Name;
use crate::error::{Error, Result};
use crate::service::backend::{Consistency, absent_if_not_yet_created};
use crate::shards::{Purpose, ShardServer};
use crate::store::Keys;

pub(super) struct Queries {
    pub(super) locator: Arc<Locator>,
    pub(super) own_parts: Arc<dyn ShardServer>,
}

impl Queries {
    /// Each key's "maybe".
    pub(super) async fn contains(
        self: Arc<Self>,
        name: Name,
        keys: Arc<dyn Keys>,
        consistency: Consistency,
    ) -> Result<Vec<bool>> {
        self.locator.sender.shards.seat()?;
        self.ask_until_answered(&name, keys, consistency).await.map_err(Error::before_any_change)
    }

    async fn ask_until_answered(
        &self,
        name: &Name,
        keys: Arc<dyn Keys>,
        consistency: Consistency,
    ) -> Result<Vec<bool>> {
        let locator = &self.locator;
        let mut tries = Tries::default();
        loop {
            let (known, split) = match locator.split(name, &keys, consistency, &tries).await {
                Ok(found) => found,
                Err(error) => return absent_if_not_yet_created(&locator.store, error, keys).await,
            };
            match self.ask(&known.location, &split, &keys, consistency).await {
                Ok(answers) => return Ok(split.join(answers)),
                Err(error) => {
                    locator.prepare_retry(&mut tries, &known.location, consistency, error).await?
                }
            }
        }
    }

    async fn ask(
        &self,
        location: &Location,
        split: &Split,
        whole_batch: &Arc<dyn Keys>,
        consistency: Consistency,
    ) -> Result<Vec<Vec<bool>>> {
        let shards = &self.locator.sender.shards;
        let seat = shards.seat()?;
        let mut asked = Vec::with_capacity(split.parts.len());
        for &(shard, ref hashes) in &split.parts {
            self.locator.sender.check_can_answer(shard, consistency)?;
            let keys = location.part_keys(hashes, consistency);
            let answer: BoxFuture<'_, _> = if shard == shards.own_shard() {
                self.own_parts.contains(keys)
            } else {
                shards.batch_link(seat, shard, Purpose::Read)?.contains(&keys, whole_batch).boxed()
            };
            asked.push(answer.map(move |answer| answer.map_err(|error| error.on_shard(shard))));
        }
        // All of them, or a retry would queue behind its own requests at a slow shard.
        join_all(asked).await.into_iter().collect()
    }
}
