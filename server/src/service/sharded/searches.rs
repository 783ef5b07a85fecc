//! A search, through the parts of its filters.

use std::sync::Arc;

use bloomsmith_filter::{Hasher, combined_rate};
use futures_util::future::try_join_all;

use super::locator::{Locator, Tries};
use super::split::Split;
use super::tasks::{Located, Location, Task};
use crate::contract::bitmap;
use crate::error::{Error, Result};
use crate::routing::wire_forms::malformed;
use crate::service::backend::{Consistency, PermittedSelection};
use crate::service::search_findings::SearchFindings;
use crate::shards::Piece;
use crate::store::{Bitmaps, HashedKeys, Keys, Search};

pub(in crate::service) struct Searches {
    pub(super) locator: Arc<Locator>,
}

/// Filters in all of which a key belongs to the same shard, so that one task asks them all.
struct Group {
    /// Their positions among the search's filters, in order.
    members: Vec<usize>,
    split: Split,
}

/// What the parts of a group's filters on one shard said.
struct PartFindings {
    bitmaps: Vec<u8>,
    rate: f64,
}

impl Searches {
    /// As `Backend::search`.
    pub(in crate::service) async fn search(
        &self,
        filters: PermittedSelection,
        keys: Arc<dyn Keys>,
        any_only: bool,
        allows_missing: bool,
        consistency: Consistency,
    ) -> Result<SearchFindings> {
        let search = Arc::new(Search {
            selection: filters.into_selection(),
            keys,
            any_only,
            allows_missing,
        });
        let mut tries = Tries::default();
        loop {
            let located =
                Arc::new(self.locator.select(search.selection.clone(), consistency).await?);
            let (asked, found, other_hashers) =
                (search.clone(), located.clone(), tries.other_hashers.clone());
            let grouping = move |_: &_| make_groups(&asked, &found, &other_hashers);
            let groups = self.locator.store.work_on_batch(search.keys.count(), grouping).await?;
            let asking =
                groups.iter().map(|group| self.ask(group, &located.filters, any_only, consistency));
            let error = match try_join_all(asking).await {
                Ok(answers) => {
                    let cost = search.keys.count() * located.filters.len();
                    let joining = move |_: &_| join(&search, &located, &groups, &answers);
                    return self.locator.store.work_on_batch(cost, joining).await;
                }
                Err(error) => error,
            };
            // The message names the filter, which may be any of them.
            let named = located
                .filters
                .iter()
                .find(|it| error.to_string().contains(&it.name.quoted().to_string()));
            let Some(location) = named.or(located.filters.first()) else { return Err(error) };
            self.locator.prepare_retry(&mut tries, location, consistency, error).await?;
        }
    }

    async fn ask(
        &self,
        group: &Group,
        locations: &[Location],
        any_only: bool,
        consistency: Consistency,
    ) -> Result<Vec<PartFindings>> {
        let filters = group.members.iter().map(|&at| locations[at].name_and_uid()).collect();
        let task = &Piece::of(&Task::Search { filters, any_only, consistency })?;
        let asks = group.split.parts.iter().map(|(shard, hashes)| async move {
            self.locator.sender.check_can_answer(*shard, consistency)?;
            let reply = self
                .locator
                .sender
                .read_piece(*shard, task.clone().with_hashes(hashes.clone()))
                .await?;
            Ok::<_, Error>(PartFindings { rate: reply.value()?, bitmaps: reply.data.into() })
        });
        try_join_all(asks).await
    }
}

fn make_groups(search: &Search, located: &Located, other_hashers: &[Hasher]) -> Result<Vec<Group>> {
    let mut hashed = search.check(located.filters.len(), &located.missing, located.has_template)?;
    // All that are whole go together, since their hash picks no shard.
    let sharding =
        |it: &Location| (it.part_count, it.hashers.first().copied().filter(|_| it.part_count > 1));
    let mut by_sharding: Vec<(_, Vec<usize>, HashedKeys)> = Vec::new();
    for (position, location) in located.filters.iter().enumerate() {
        let known = by_sharding.iter().position(|(it, ..)| *it == sharding(location));
        let at = known.unwrap_or_else(|| {
            by_sharding.push((sharding(location), Vec::new(), HashedKeys::default()));
            by_sharding.len() - 1
        });
        let (_, members, needed) = &mut by_sharding[at];
        members.push(position);
        for &hasher in &location.hashers {
            search.hash(&mut hashed, hasher).map_err(|error| error.about(&location.name))?;
            needed.get_or_hash(&hashed, hasher)?;
        }
    }
    let split = |((part_count, _), members, mut needed): ((u16, _), _, HashedKeys)| {
        needed.hash_also(&*search.keys, other_hashers)?;
        Ok(Group { members, split: Split::new(&needed, &needed.hashers(), part_count)? })
    };
    by_sharding.into_iter().map(split).collect()
}

fn join(
    search: &Search,
    located: &Located,
    groups: &[Group],
    answers: &[Vec<PartFindings>],
) -> Result<SearchFindings> {
    let mut by_filter = vec![Vec::new(); located.filters.len()];
    for (group, answers) in groups.iter().zip(answers) {
        // With `any_only`, the first stands for all.
        let bitmap_count = if search.any_only { 1 } else { group.members.len() };
        for (number, &member) in group.members.iter().enumerate().take(bitmap_count) {
            let of_part = |((_, keys), answer): (&(u16, HashedKeys), &PartFindings)| {
                let length = keys.count().div_ceil(8);
                let found = answer.bitmaps.get(number * length..(number + 1) * length)?;
                bitmap::unpack(found, keys.count())
            };
            let flags = group.split.parts.iter().zip(answers).map(of_part).collect::<Option<_>>();
            by_filter[member] = group.split.join(flags.ok_or_else(|| malformed("its length"))?);
        }
    }
    let mut bitmaps = Bitmaps::new(search.keys.count(), search.any_only);
    by_filter.iter().filter(|flags| !flags.is_empty()).for_each(|flags| bitmaps.push(flags));
    let mean_rate = |parts: &Vec<PartFindings>| {
        parts.iter().map(|it| it.rate).sum::<f64>() / parts.len() as f64
    };
    Ok(SearchFindings {
        filters: located.filters.iter().map(|it| it.name.clone()).collect(),
        missing: located.missing.iter().map(|(name, _)| name.clone()).collect(),
        bitmaps: bitmaps.into_bytes(),
        rate: combined_rate(answers.iter().map(mean_rate)),
    })
}
