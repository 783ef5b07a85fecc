//! Asking many filters at once.

use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bloomsmith_client::{Client, Found, KeyBatch, Search};
use serde::Deserialize;

use crate::options::parse_json;
use crate::{Error, Result};

/// Which filters to ask, as a program gives that.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SearchFields<S> {
    /// Either these, or `prefix`.
    pub names: Option<Vec<S>>,
    /// Empty means all filters.
    pub prefix: Option<S>,
    /// See [`Search::any_only`].
    pub any_only: Option<bool>,
    /// See [`Search::allow_missing`].
    pub allow_missing: Option<bool>,
}

impl<S: AsRef<str>> SearchFields<S> {
    /// Fails unless it has just one of `names` and `prefix`.
    pub fn into_search(self) -> Result<Search> {
        let mut search = match (self.names, self.prefix) {
            (Some(names), None) => Search::names(names),
            (None, Some(prefix)) => Search::prefix(prefix),
            _ => return Err(Error::invalid("a search needs either names or a prefix, not both")),
        };
        if self.any_only == Some(true) {
            search = search.any_only();
        }
        if self.allow_missing == Some(true) {
            search = search.allow_missing();
        }
        Ok(search)
    }
}

/// `request` has the fields of [`SearchFields`].
pub fn parse_search(request: &str) -> Result<Search> {
    parse_json::<SearchFields<String>>(request)?.into_search()
}

/// What the filters have of one batch.
pub async fn search_batch(client: &Client, search: &Search, keys: KeyBatch) -> Result<Found> {
    keys.check_one_type()?;
    Ok(client.search(search, Vec::from_iter(keys.iter())).await?)
}

/// A search whose keys the language reads a batch at a time, so that a deadline can end it.
pub struct Searcher {
    client: Client,
    search: Search,
    found: Mutex<Found>,
}

impl Searcher {
    /// Makes no call yet.
    pub fn new(client: Client, search: Search) -> Self {
        Self { client, search, found: Mutex::default() }
    }

    /// Looks for the next keys. Wait for each batch before asking for another.
    pub async fn ask(&self, keys: KeyBatch) -> Result<()> {
        // A search with no keys at all still finds out whether the filters exist.
        if keys.is_empty() && !self.found().maybe.is_empty() {
            return Ok(());
        }
        let later = search_batch(&self.client, &self.search, keys).await?;
        self.found().append(later);
        Ok(())
    }

    /// Takes what all the batches found.
    pub fn finish(&self) -> Found {
        mem::take(&mut *self.found())
    }

    fn found(&self) -> MutexGuard<'_, Found> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
