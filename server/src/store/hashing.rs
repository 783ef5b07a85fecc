//! Keys that are yet to be hashed. How depends on their filter, which is found later.

use std::ops::Deref;
use std::sync::Arc;

use bloomsmith_filter::{Hasher, KeyHash};
use bytes::Bytes;

use super::entry::FilterEntry;
use crate::catalog::{Name, Refusal, Uid};
use crate::error::{Error, Result};

/// The keys of one batch.
pub(crate) trait Keys: Send + Sync + 'static {
    fn count(&self) -> usize;
    fn hash(&self, hasher: Hasher) -> Result<Hashes>;

    /// Gives `visit` the same hashes, in one run or several. Short runs stay in the cache.
    fn hash_in_runs(&self, hasher: Hasher, visit: &mut dyn FnMut(&[KeyHash])) -> Result<()> {
        visit(&self.hash(hasher)?);
        Ok(())
    }

    /// Set for the keys of one part, which must reach no other filter and create none.
    fn only_for(&self) -> Option<Uid> {
        None
    }

    /// The outcome of looking up `name`, unless the keys are only for another filter.
    fn check_found(
        &self,
        name: &Name,
        found: Result<Arc<FilterEntry>>,
    ) -> Result<Arc<FilterEntry>> {
        match (self.only_for(), found) {
            (Some(uid), Ok(entry)) => entry.check_uid(name, uid).map(|()| entry),
            (Some(_), Err(error)) if error.spec_to_create().is_some() => {
                Err(Refusal::NotFound(name.clone()).into())
            }
            (_, found) => found,
        }
    }
}

/// The keys of one batch, hashed in one way. They go into a message, and come out, with no copy.
#[derive(Clone, Default)]
pub(crate) struct Hashes(Bytes);

/// Lends a list to [`Bytes`].
struct HashOwner(Vec<KeyHash>);

impl Hashes {
    pub(crate) fn from_bytes(bytes: Bytes) -> Self {
        Self(bytes)
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        self.0.clone()
    }
}

impl From<Vec<KeyHash>> for Hashes {
    fn from(hashes: Vec<KeyHash>) -> Self {
        Self(Bytes::from_owner(HashOwner(hashes)))
    }
}

impl AsRef<[u8]> for HashOwner {
    fn as_ref(&self) -> &[u8] {
        KeyHash::bytes_of(&self.0)
    }
}

impl Deref for Hashes {
    type Target = [KeyHash];

    fn deref(&self) -> &[KeyHash] {
        KeyHash::all_in(&self.0)
    }
}

impl AsRef<[KeyHash]> for Hashes {
    fn as_ref(&self) -> &[KeyHash] {
        self
    }
}

/// The keys of one batch, in each way in which they have been hashed. That is all that other
/// replicas get of them.
#[derive(Clone, Default)]
pub(crate) struct HashedKeys(Vec<(Hasher, Hashes)>);

impl HashedKeys {
    /// None unless all lists are equally long.
    pub(crate) fn from_lists(lists: Vec<(Hasher, Hashes)>) -> Option<Self> {
        let are_alike = lists.array_windows().all(|[one, next]| one.1.len() == next.1.len());
        are_alike.then_some(Self(lists))
    }

    pub(crate) fn lists(&self) -> &[(Hasher, Hashes)] {
        &self.0
    }

    pub(crate) fn hashers(&self) -> Vec<Hasher> {
        self.0.iter().map(|(hasher, _)| *hasher).collect()
    }

    /// Hashes `keys`, unless it has them in this way already.
    pub(crate) fn get_or_hash(&mut self, keys: &dyn Keys, hasher: Hasher) -> Result<Hashes> {
        if let Ok(hashes) = self.hash(hasher) {
            return Ok(hashes);
        }
        let hashes = keys.hash(hasher)?;
        self.0.push((hasher, hashes.clone()));
        Ok(hashes)
    }

    /// Adds those of `hashers` that are [usable](usable_hashers) beside its own.
    pub(crate) fn hash_also(&mut self, keys: &dyn Keys, hashers: &[Hasher]) -> Result<()> {
        for hasher in usable_hashers(&self.hashers(), hashers) {
            self.get_or_hash(keys, hasher)?;
        }
        Ok(())
    }

    /// Leaves out the keys that are `present`.
    pub(crate) fn without(&self, present: &[bool]) -> Self {
        let absent_of = |hashes: &Hashes| {
            let absent = hashes.iter().zip(present).filter(|(_, is_present)| !**is_present);
            absent.map(|(hash, _)| *hash).collect::<Vec<_>>().into()
        };
        Self(self.0.iter().map(|(hasher, hashes)| (*hasher, absent_of(hashes))).collect())
    }
}

impl Keys for HashedKeys {
    fn count(&self) -> usize {
        self.0.first().map_or(0, |(_, hashes)| hashes.len())
    }

    fn hash(&self, hasher: Hasher) -> Result<Hashes> {
        let found = self.0.iter().find(|(known, _)| *known == hasher);
        found.map(|(_, hashes)| hashes.clone()).ok_or(Error::NotHashed(hasher))
    }
}

/// `own`, and each further one of `others` that takes the same type of key as the first. Any other
/// was asked for by a filter that the name no longer means.
pub(crate) fn usable_hashers(own: &[Hasher], others: &[Hasher]) -> Vec<Hasher> {
    let mut usable = own.to_vec();
    for &other in others {
        let takes_the_keys = usable.first().is_none_or(|it| it.key_type() == other.key_type());
        if takes_the_keys && !usable.contains(&other) {
            usable.push(other);
        }
    }
    usable
}
