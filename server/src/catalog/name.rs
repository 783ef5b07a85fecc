//! The two ways to refer to a filter.

use std::borrow::Borrow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::contract::MAX_NAME_BYTES;
use crate::quoted::Quoted;

/// Identifies a filter's bits. It is random and never reused, so old bits cannot return under a
/// name that is.
pub type Uid = uuid::Uuid;

/// A valid filter name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(Arc<str>);

#[derive(Debug, thiserror::Error)]
#[error(
    "{field} is {value}, but must be 1 to {MAX_NAME_BYTES} printable ASCII characters \
     without spaces"
)]
pub struct InvalidName {
    field: &'static str,
    value: Quoted,
}

impl Name {
    /// `field` is where the request had it.
    pub fn new(field: &'static str, name: String) -> Result<Self, InvalidName> {
        let printable = || name.bytes().all(|byte| byte.is_ascii_graphic());
        if (1..=MAX_NAME_BYTES).contains(&name.len()) && printable() {
            return Ok(Self(name.into()));
        }
        Err(InvalidName { field, value: Quoted::new(&name) })
    }

    /// A name that another replica has checked, or that never reaches the catalog.
    pub(crate) fn trusted(name: String) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn quoted(&self) -> Quoted {
        Quoted::new(&self.0)
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}
