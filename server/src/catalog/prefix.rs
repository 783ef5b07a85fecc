//! The start that many names share.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::contract::MAX_NAME_BYTES;
use crate::quoted::Quoted;

/// A valid name, or empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Prefix(Arc<str>);

#[derive(Debug, thiserror::Error)]
pub enum InvalidPrefix {
    #[error("must be up to {MAX_NAME_BYTES} printable ASCII characters without spaces")]
    NotAName,
    /// It would silently match nothing.
    #[error("is not a pattern: leave out the * at its end")]
    Pattern,
}

impl Prefix {
    pub fn new(prefix: &str) -> Result<Self, InvalidPrefix> {
        if prefix.len() > MAX_NAME_BYTES || !prefix.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(InvalidPrefix::NotAName);
        }
        if prefix.ends_with('*') {
            return Err(InvalidPrefix::Pattern);
        }
        Ok(Self(prefix.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn quoted(&self) -> Quoted {
        Quoted::new(&self.0)
    }
}

impl Borrow<str> for Prefix {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// The entry of `map` with the longest prefix that `name` starts with.
pub(crate) fn longest_prefix<'a, T>(
    map: &'a BTreeMap<Prefix, T>,
    mut name: &str,
) -> Option<(&'a Prefix, &'a T)> {
    loop {
        let before = (Bound::Unbounded, Bound::Included(name));
        let (prefix, value) = map.range::<str, _>(before).next_back()?;
        if name.starts_with(prefix.as_str()) {
            return Some((prefix, value));
        }
        // No prefix of the name sorts after this one, so none is longer than what they share.
        let shared = name.bytes().zip(prefix.as_str().bytes()).take_while(|(a, b)| a == b).count();
        name = name.get(..shared)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_is_found_among_any_others() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut word =
            || (0..random.usize(..6)).map(|_| random.char('a'..='c')).collect::<String>();
        for _ in 0..500 {
            let map: BTreeMap<_, _> = (0..8).map(|_| (Prefix::new(&word()).unwrap(), ())).collect();
            let name = word();
            let fitting = map.keys().filter(|prefix| name.starts_with(prefix.as_str()));
            let expected = fitting.max_by_key(|prefix| prefix.as_str().len());
            assert_eq!(longest_prefix(&map, &name).map(|(prefix, ())| prefix), expected);
        }
    }
}
