//! Asking many filters of this server for the keys of one batch.

use std::sync::Arc;

use bloomsmith_filter::{Hasher, MAX_HASHERS, Spec, combined_rate};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::entry::FilterEntry;
use super::hashing::{HashedKeys, Hashes, Keys};
use crate::catalog::{Name, Refusal};
use crate::contract::{MAX_BATCH_KEYS, MAX_SEARCH_FILTERS, MAX_SEARCH_PAIRS, bitmap};
use crate::error::{Error, Result};
use crate::quoted::Quoted;

/// Filters with a seed each would cost a list of hashes each, here and between replicas.
const MAX_SEARCH_HASHERS: usize = 64;

/// As many as the largest batch can need for one filter.
const MAX_SEARCH_HASHES: usize = MAX_BATCH_KEYS * MAX_HASHERS;

/// What a filter costs a search besides its keys, in keys.
const FILTER_COST_KEYS: usize = 64;

pub(crate) struct Search {
    pub(crate) selection: Selection,
    pub(crate) keys: Arc<dyn Keys>,
    pub(crate) any_only: bool,
    pub(crate) allows_missing: bool,
}

/// Which filters to ask. Each list is in order, and selects no filter twice.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Selection {
    Names(Vec<Name>),
    Prefixes(Vec<String>),
}

/// What a selection comes to in one state of the catalog.
#[derive(Default)]
pub(crate) struct Selected {
    /// In the order of their names. Past the limit, the rest are left out.
    pub(crate) filters: Vec<(Name, Arc<FilterEntry>)>,
    /// Each with the spec that a template has for it, if any.
    pub(crate) missing: Vec<(Name, Option<Spec>)>,
    /// A template may cover names with one of the prefixes.
    pub(crate) has_template: bool,
    pub(super) templates_revision: u64,
}

pub(crate) struct SearchOutcome {
    pub(crate) selected: Selected,
    /// For each filter, or for all together, a bitmap of the keys that it may have.
    pub(crate) bitmaps: Vec<u8>,
    pub(crate) rate: f64,
}

impl Selected {
    /// Equal on two replicas if a search means the same on both.
    pub(crate) fn digest(&self) -> u64 {
        let mut digest = Xxh3Default::new();
        digest.update(&self.templates_revision.to_le_bytes());
        for (name, entry) in &self.filters {
            digest.update(entry.uid.as_bytes());
            digest.update(name.as_str().as_bytes());
            digest.update(b" ");
        }
        digest.digest()
    }
}

impl Search {
    /// About the time that one of its filters takes for `keys`, in keys of a plain query.
    pub(crate) fn cost(entry: &FilterEntry, keys: usize) -> usize {
        entry.cost_of(keys) + FILTER_COST_KEYS
    }

    /// Looks in this server's own bits. Also gives the keys as they were hashed for that.
    pub(crate) fn look(&self, selected: Selected) -> Result<(SearchOutcome, HashedKeys)> {
        let mut hashed =
            self.check(selected.filters.len(), &selected.missing, selected.has_template)?;
        let mut bitmaps = Bitmaps::new(self.keys.count(), self.any_only);
        for (name, entry) in &selected.filters {
            let present = entry.filter.contains_by(|hasher| self.hash(&mut hashed, hasher));
            bitmaps.push(&present.map_err(|error| error.about(name))?);
        }
        let rate = combined_rate(selected.filters.iter().map(|(_, it)| it.filter.modelled_rate()));
        Ok((SearchOutcome { selected, bitmaps: bitmaps.into_bytes(), rate }, hashed))
    }

    /// Checks a selection of so many `filters`. Gives the keys as they were hashed for that.
    pub(crate) fn check(
        &self,
        filters: usize,
        missing: &[(Name, Option<Spec>)],
        has_template: bool,
    ) -> Result<HashedKeys> {
        self.check_size(filters)?;
        if !self.allows_missing {
            self.check_none_is_missing(missing, filters > 0 || has_template)?;
        }
        let mut hashed = HashedKeys::default();
        // A filter that its first add will create refuses the keys that it will refuse.
        for (name, spec) in missing {
            if let Some(spec) = spec {
                self.hash(&mut hashed, spec.hasher()).map_err(|error| error.about(name))?;
            }
        }
        Ok(hashed)
    }

    fn check_size(&self, filters: usize) -> Result<()> {
        let keys = self.keys.count();
        if filters > MAX_SEARCH_FILTERS {
            return Err(Error::InvalidRequest(format!(
                "the search has over {MAX_SEARCH_FILTERS} filters, which is the limit; give a \
                 longer prefix"
            )));
        }
        if filters * keys > MAX_SEARCH_PAIRS {
            return Err(Error::InvalidBatch(format!(
                "the search has {keys} keys for each of {filters} filters; the limit is \
                 {MAX_SEARCH_PAIRS} in all, so send fewer keys at a time"
            )));
        }
        Ok(())
    }

    fn check_none_is_missing(&self, missing: &[(Name, Option<Spec>)], has_any: bool) -> Result<()> {
        if let Some((name, _)) = missing.iter().find(|(_, spec)| spec.is_none()) {
            return Err(Refusal::NotFound(name.clone()).into());
        }
        match &self.selection {
            Selection::Prefixes(prefixes) if !has_any => {
                Err(Error::NoneWithPrefix(Quoted::new(&prefixes.join(" or "))))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn hash(&self, hashed: &mut HashedKeys, hasher: Hasher) -> Result<Hashes> {
        let hashes = hashed.get_or_hash(&*self.keys, hasher)?;
        let ways = hashed.lists().len();
        if ways > MAX_SEARCH_HASHERS || ways * hashes.len() > MAX_SEARCH_HASHES {
            return Err(Error::InvalidRequest(format!(
                "the filters hash keys in {ways} ways or more, one for each seed and scheme; a \
                 search takes up to {MAX_SEARCH_HASHERS}, and {MAX_SEARCH_HASHES} hashes in all"
            )));
        }
        Ok(hashes)
    }
}

/// The answers of one filter after another.
pub(crate) struct Bitmaps {
    bytes: Vec<u8>,
    any_only: bool,
}

impl Bitmaps {
    pub(crate) fn new(keys: usize, any_only: bool) -> Self {
        Self { bytes: vec![0; if any_only { keys.div_ceil(8) } else { 0 }], any_only }
    }

    pub(crate) fn push(&mut self, present: &[bool]) {
        let packed = bitmap::pack(present);
        if self.any_only {
            bitmap::or_into(&mut self.bytes, &packed);
        } else {
            self.bytes.extend(packed);
        }
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}
