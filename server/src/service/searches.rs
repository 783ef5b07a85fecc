//! Searches: one batch, asked of many filters.

use std::sync::Arc;

use super::access::Caller;
use super::backend::{Backend, Consistency, PermittedSelection};
use super::keys::{KeyBatch, KeyForm};
use super::search_findings::SearchFindings;
use super::sharded::Sharded;
use crate::catalog::Name;
use crate::contract::{MAX_SEARCH_FILTERS, bitmap};
use crate::error::{Error, Result};
use crate::limits::KeyQuota;
use crate::metrics::Metrics;
use crate::store::Keys;

/// The keys that searches of the same filters may have at once. It is low, since even a search for
/// one key can select many filters.
const MAX_KEYS_PER_SELECTION: usize = 1 << 16;

pub(crate) struct Searches {
    backend: Arc<Backend>,
    sharded: Option<Arc<Sharded>>,
    metrics: Arc<Metrics>,
    quota: KeyQuota,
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
    pub(super) fn new(
        backend: Arc<Backend>,
        sharded: Option<Arc<Sharded>>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self { backend, sharded, metrics, quota: KeyQuota::new(MAX_KEYS_PER_SELECTION) }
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
        let _quota = self.quota.acquire(&quota_name(&filters), count).await;
        let findings = match &self.sharded {
            Some(sharded) => {
                sharded
                    .searches
                    .search(filters, keys, any_only, allows_missing, consistency)
                    .await?
            }
            None => self
                .backend
                .search(filters, keys, any_only, allows_missing, consistency)
                .await?
                .into(),
        };
        let reply = make_reply(findings, count, any_only);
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

/// The first name or prefix stands for all, so that one tenant's searches do not hold up another's.
fn quota_name(filters: &PermittedSelection) -> Name {
    let first = match filters {
        PermittedSelection::Names(permits) => permits.first().map(|it| it.name().as_str()),
        PermittedSelection::Prefix(permit) => permit.prefixes().first().map(String::as_str),
    };
    Name::trusted(first.unwrap_or_default().into())
}

fn make_reply(findings: SearchFindings, keys: usize, any_only: bool) -> SearchReply {
    let SearchFindings { filters, missing, bitmaps, rate } = findings;
    let filter_count = filters.len();
    let mut any = vec![0; keys.div_ceil(8)];
    let mut matches = Vec::new();
    for (name, found) in filters.into_iter().zip(bitmaps.chunks(any.len().max(1))) {
        bitmap::or_into(&mut any, found);
        if !any_only && found.iter().any(|&byte| byte != 0) {
            matches.push((name, found.to_vec()));
        }
    }
    SearchReply {
        maybe: bitmap::unpack(&any, keys).unwrap_or_default(),
        matches,
        missing,
        filter_count,
        rate,
    }
}
