//! A query, through the parts that have its keys.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};

use super::locator::{Locator, Tries};
use super::split::Split;
use super::tasks::Location;
use crate::catalog::Name;
use crate::error::{Error, Result};
use crate::limits::KeyQuota;
use crate::service::access::{Permit, Read};
use crate::service::backend::{Consistency, Pending, absent_if_not_yet_created};
use crate::shards::{PartKeys, Purpose, ShardServer};
use crate::store::Keys;

/// For each filter, the keys that may be on their way to its parts.
const MAX_KEYS_ASKED_PER_FILTER: usize = 1 << 18;

pub(in crate::service) struct Queries {
    locator: Arc<Locator>,
    own_parts: Arc<dyn ShardServer>,
    quota: KeyQuota,
}

impl Queries {
    pub(super) fn new(locator: Arc<Locator>, own_parts: Arc<dyn ShardServer>) -> Self {
        Self { locator, own_parts, quota: KeyQuota::new(MAX_KEYS_ASKED_PER_FILTER) }
    }

    /// As `Backend::contains`.
    pub(in crate::service) async fn contains<T: Send + 'static>(
        self: &Arc<Self>,
        filter: Permit<Read>,
        keys: Arc<dyn Keys>,
        consistency: Consistency,
        make_reply: impl FnOnce(Vec<bool>) -> T + Send + 'static,
    ) -> Result<Pending<T>> {
        self.locator.sender.shards.seat()?;
        let (queries, name) = (Arc::clone(self), filter.into_name());
        let quota = self.quota.acquire(&name, keys.count()).await;
        Ok(Pending::spawn(async move {
            let _quota = quota;
            let found = queries.ask_until_answered(&name, keys, consistency).await;
            found.map(make_reply).map_err(Error::before_any_change)
        }))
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
            match self.ask(&known.location, &split, consistency).await {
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
        consistency: Consistency,
    ) -> Result<Vec<Vec<bool>>> {
        let shards = &self.locator.sender.shards;
        let mut asked = Vec::with_capacity(split.parts.len());
        for &(shard, ref hashes) in &split.parts {
            let (name, uid) = location.name_and_uid();
            let keys = PartKeys {
                name,
                uid,
                hashes: hashes.clone(),
                is_local: consistency == Consistency::Local,
            };
            let answer: BoxFuture<'_, _> = if shard == shards.own_shard() {
                self.own_parts.contains(keys)
            } else {
                shards.batch_link(shard, Purpose::Read)?.contains(&keys).boxed()
            };
            asked.push(answer.map(move |answer| answer.map_err(|error| error.on_shard(shard))));
        }
        try_join_all(asked).await
    }
}
