//! Searches: one batch, asked of many filters.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::access::Caller;
use super::backend::{Backend, Consistency, PermittedSelection};
use super::keys::{KeyBatch, KeyForm};
use crate::catalog::Name;
use crate::contract::{MAX_BATCH_KEYS, MAX_SEARCH_FILTERS, bitmap};
use crate::error::{Error, Result};
use crate::metrics::Metrics;
use crate::store::{Keys, SearchOutcome};

/// What a search may hold besides its keys, in keys. A small request can select many filters.
const SEARCH_OVERHEAD_KEYS: usize = 1024;

pub(crate) struct Searches {
    backend: Arc<Backend>,
    metrics: Arc<Metrics>,
    /// Bounds the searches that run at once, by their keys.
    quota: Semaphore,
}

pub(crate) struct SearchRequest {
    pub(crate) names: Vec<String>,
    pub(crate) prefix: Option<String>,
    pub(crate) keys: KeyForm,
    pub(crate) any_only: bool,
    pub(crate) allows_missing: bool,
    pub(crate) consistency: Consistency,
}

pub(crate) struct SearchReply {
    /// For each key, whether any filter may have it.
    pub(crate) maybe: Vec<bool>,
    /// The filters that may have any key, each with a bitmap of those.
    pub(crate) matches: Vec<(Name, Vec<u8>)>,
    pub(crate) missing: Vec<Name>,
    pub(crate) filter_count: usize,
    pub(crate) rate: f64,
}

impl Searches {
    pub(super) fn new(backend: Arc<Backend>, metrics: Arc<Metrics>) -> Self {
        Self { backend, metrics, quota: Semaphore::new(MAX_BATCH_KEYS + SEARCH_OVERHEAD_KEYS) }
    }

    pub(crate) async fn search(
        &self,
        caller: &Caller,
        request: SearchRequest,
    ) -> Result<SearchReply> {
        let SearchRequest { names, prefix, keys, any_only, allows_missing, consistency } = request;
        let filters = authorize(caller, names, prefix)?;
        let keys = Arc::new(KeyBatch::new(keys, None)?);
        let count = keys.count();
        let timer = self.metrics.time_query(count);
        // The semaphore is never closed.
        let _quota = self.quota.acquire_many((count + SEARCH_OVERHEAD_KEYS) as u32).await;
        let searching = self.backend.search(filters, keys, any_only, allows_missing, consistency);
        let reply = make_reply(searching.await?, count, any_only);
        timer.note_answered();
        Ok(reply)
    }
}

fn authorize(
    caller: &Caller,
    names: Vec<String>,
    prefix: Option<String>,
) -> Result<PermittedSelection> {
    match (names.len(), prefix) {
        (0, Some(prefix)) => caller.authorize_prefix(prefix).map(PermittedSelection::Prefix),
        (1..=MAX_SEARCH_FILTERS, None) => {
            let permits = names.into_iter().map(|name| caller.authorize("one of names", name));
            permits.collect::<Result<_>>().map(PermittedSelection::Names)
        }
        (0, None) | (_, Some(_)) => {
            Err(Error::InvalidRequest("a search needs either names or a prefix, not both".into()))
        }
        (count, None) => Err(Error::InvalidRequest(format!(
            "the search has {count} names; the limit is {MAX_SEARCH_FILTERS}"
        ))),
    }
}

fn make_reply(outcome: SearchOutcome, keys: usize, any_only: bool) -> SearchReply {
    let SearchOutcome { selected, bitmaps, rate } = outcome;
    let filter_count = selected.filters.len();
    let mut any = vec![0; keys.div_ceil(8)];
    let mut matches = Vec::new();
    for ((name, _), found) in selected.filters.into_iter().zip(bitmaps.chunks(any.len().max(1))) {
        bitmap::or_into(&mut any, found);
        if !any_only && found.iter().any(|&byte| byte != 0) {
            matches.push((name, found.to_vec()));
        }
    }
    SearchReply {
        maybe: bitmap::unpack(&any, keys).into_iter().flatten().collect(),
        matches,
        missing: selected.missing.into_iter().map(|(name, _)| name).collect(),
        filter_count,
        rate,
    }
}
