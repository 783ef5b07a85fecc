//! Asking many filters for the same keys.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use bloomsmith_proto::limits::{MAX_SEARCH_FILTERS, MAX_SEARCH_PAIRS};
use bloomsmith_proto::{SearchRequest, SearchResponse, bitmap};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::connection::Stub;
use crate::session::Session;
use crate::wire_enum::WireEnum;
use crate::{Error, Key, KeyBatch, Result};

/// As many as the server takes, however many filters there are.
const KEYS_PER_CALL: usize = MAX_SEARCH_PAIRS / MAX_SEARCH_FILTERS;

/// Enough to hide a round trip.
const CALLS_AT_ONCE: usize = 4;

/// Which filters a [`Client::search`](crate::Client::search) asks, and what it answers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Search {
    names: Vec<String>,
    prefix: Option<String>,
    any_only: bool,
    allow_missing: bool,
}

impl Search {
    /// The filters of these names: from 1 to 10,000.
    pub fn names(names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let names = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        Self { names, prefix: None, any_only: false, allow_missing: false }
    }

    /// Every filter whose name starts with `prefix`: up to 10,000.
    pub fn prefix(prefix: impl AsRef<str>) -> Self {
        Self { prefix: Some(prefix.as_ref().to_owned()), ..Self::names([""; 0]) }
    }

    /// Only says whether any filter may have each key, and not which.
    pub fn any_only(self) -> Self {
        Self { any_only: true, ..self }
    }

    /// Passes over names that mean no filter, and takes a prefix that matches none. Otherwise those
    /// are [`FilterNotFound`](crate::ErrorKind::FilterNotFound), unless a template covers them.
    pub fn allow_missing(self) -> Self {
        Self { allow_missing: true, ..self }
    }
}

/// What a search found.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Found {
    /// For each key, in order: false if none of the filters has it.
    pub maybe: Vec<bool>,
    /// Each filter that may have some keys, and their positions in order. Empty with
    /// [`any_only`](Search::any_only).
    pub matches: BTreeMap<String, Vec<usize>>,
    /// The names that mean no filter.
    pub missing: BTreeSet<String>,
    /// How many filters were asked.
    pub filter_count: u32,
    /// The chance that a key which none of them has gets "maybe" from some.
    pub estimated_fp_rate: f64,
}

impl Found {
    /// For each key, the names of the filters that may have it, in byte order.
    pub fn filters_by_key(&self) -> Vec<Vec<&str>> {
        let mut by_key = vec![Vec::new(); self.maybe.len()];
        for (name, positions) in &self.matches {
            for &position in positions {
                if let Some(names) = by_key.get_mut(position) {
                    names.push(name.as_str());
                }
            }
        }
        by_key
    }

    /// Adds what the same search found for the keys that follow these.
    pub fn append(&mut self, later: Found) {
        let first = self.maybe.len();
        for (name, positions) in later.matches {
            self.matches.entry(name).or_default().extend(positions.iter().map(|at| first + at));
        }
        self.maybe.extend(later.maybe);
        self.missing.extend(later.missing);
        self.filter_count = self.filter_count.max(later.filter_count);
        self.estimated_fp_rate = self.estimated_fp_rate.max(later.estimated_fp_rate);
    }

    fn from_reply(reply: SearchResponse) -> Self {
        let matches = reply.matches.into_iter();
        Self {
            maybe: reply.maybe,
            matches: matches
                .map(|found| (found.name, bitmap::positions(&found.maybe_bitmap).collect()))
                .collect(),
            missing: reply.missing.into_iter().collect(),
            filter_count: reply.filter_count,
            estimated_fp_rate: reply.estimated_fp_rate,
        }
    }
}

pub(crate) async fn run<K: Key>(
    session: &Session,
    search: &Search,
    mut keys: impl Iterator<Item = K>,
) -> Result<Found> {
    let mut next_batch = move || {
        let mut batch = KeyBatch::new();
        while batch.len() < KEYS_PER_CALL && !batch.is_full() {
            let Some(key) = keys.next() else { break };
            batch.push(key);
        }
        batch
    };
    // With no keys, an empty batch still finds out whether the filters exist.
    let first = next_batch();
    let rest = iter::repeat_with(next_batch).take_while(|batch| !batch.is_empty());
    let calls =
        stream::iter(iter::once(first).chain(rest)).map(|batch| ask(session, search, batch));
    let mut replies = calls.buffered(CALLS_AT_ONCE);
    let mut found = replies.try_next().await?.unwrap_or_default();
    while let Some(later) = replies.try_next().await? {
        found.append(later);
    }
    Ok(found)
}

async fn ask(session: &Session, search: &Search, mut batch: KeyBatch) -> Result<Found> {
    batch.check_one_type()?;
    let Search { names, prefix, any_only, allow_missing } = search.clone();
    let consistency = session.consistency.to_wire();
    let key_count = batch.len();
    let batch = Some(batch.freeze());
    let request = SearchRequest { names, prefix, batch, any_only, allow_missing, consistency };
    let send = |mut stub: Stub, request| async move { stub.search(request).await };
    let reply = session.connection().call(&request, send).await?;
    let fits = |bitmap: &[u8]| bitmap.len() == key_count.div_ceil(8);
    if reply.maybe.len() != key_count || !reply.matches.iter().all(|it| fits(&it.maybe_bitmap)) {
        return Err(Error::bad_reply("does not have one answer for each key"));
    }
    Ok(Found::from_reply(reply))
}
