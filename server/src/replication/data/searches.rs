//! Searching at a majority. One round trip confirms which filters are meant, and looks in all.

use std::sync::Arc;

use bloomsmith_proto::replica::{CheckRequest, SearchCheck};
use tokio::time::Instant;

use super::queries::{Queries, learn_hashers};
use super::quorum::RoundEnd;
use super::reliability::{check_reliable_from, check_undamaged};
use crate::contract::bitmap;
use crate::error::Result;
use crate::replication::protocol::encode_hash_lists;
use crate::store::{Search, SearchOutcome, Selected, Selection};

/// Which of the search's keys a majority may have in each of its filters.
pub(crate) async fn search_at_majority(
    queries: &Queries,
    search: &Arc<Search>,
) -> Result<SearchOutcome> {
    let store = &queries.me.store;
    let began = Instant::now();
    let mut other_hashers = Vec::new();
    // Under a prefix at which filters are made all the time, two replicas may never select alike.
    // They need not, once this one has all that a majority had after the call began.
    let mut is_catalog_confirmed = false;
    loop {
        let mut round = queries.quorum.round(Some(began), None)?;
        let selected = store.filters.select(&search.selection);
        let mut asked = SearchCheck { any_only: search.any_only, ..SearchCheck::default() };
        if !is_catalog_confirmed {
            ask_to_confirm(&mut asked, &search.selection, &selected);
        }
        let entries = || selected.filters.iter().map(|(_, entry)| entry);
        let slots = entries().map(|it| it.filter.replication().oldest_needed_slot()).collect();
        let was_undamaged = entries().try_for_each(|entry| check_undamaged(entry));

        let mut request = CheckRequest::default();
        // Even a refusal is confirmed, since it may follow from a catalog that is out of date.
        let mut reliability = Ok(());
        let found = match store.search(search, selected).await {
            Ok((outcome, mut hashed)) => {
                let entries = || outcome.selected.filters.iter().map(|(_, entry)| entry);
                hashed.hash_also(&*search.keys, &other_hashers)?;
                request.hashes = encode_hash_lists(&hashed);
                asked.uids = entries().flat_map(|entry| entry.uid.into_bytes()).collect();
                asked.oldest_slots = slots;
                let mut with_slots = entries().zip(&asked.oldest_slots);
                reliability = was_undamaged.and_then(|()| {
                    with_slots.try_for_each(|(it, slot)| check_reliable_from(it, *slot))
                });
                round = round.for_window(entries().filter_map(|it| it.shortest_window()).min());
                Ok(outcome)
            }
            Err(refusal) => Err(refusal),
        };
        request.search = Some(asked);
        request.stamp = Some(round.stamp());

        match queries.ask_to_check(&round, request, reliability).await {
            Ok(RoundEnd::Retry) => {
                queries.sync_catalog(None).await?;
                is_catalog_confirmed = true;
            }
            Ok(RoundEnd::Majority(replies)) => {
                if learn_hashers(&mut other_hashers, &replies)? {
                    continue;
                }
                let mut outcome = found?;
                for reply in &replies {
                    bitmap::or_into(&mut outcome.bitmaps, &reply.found);
                }
                return Ok(outcome);
            }
            Err(error) => {
                let mut filters = found.iter().flat_map(|outcome| &outcome.selected.filters);
                let loss = filters.find_map(|(name, _)| queries.damage.as_data_loss(name));
                return Err(loss.unwrap_or(error));
            }
        }
    }
}

fn ask_to_confirm(asked: &mut SearchCheck, selection: &Selection, selected: &Selected) {
    asked.digest = Some(selected.digest());
    match selection {
        Selection::Names(names) => {
            asked.names = names.iter().map(|it| it.as_str().into()).collect()
        }
        Selection::Prefixes(prefixes) => asked.prefixes.clone_from(prefixes),
    }
}
