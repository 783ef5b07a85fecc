//! The two ways to refer to a filter.

use std::borrow::Borrow;

use bloomsmith_proto::limits::MAX_NAME_BYTES;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Quoted, Result};

/// Identifies a filter's bits. It is random and never reused, so old bits cannot return under a
/// name that is.
pub type Uid = uuid::Uuid;

/// A valid filter name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(String);

impl Name {
    /// `field` is where the request had it.
    pub fn new(field: &'static str, name: String) -> Result<Self> {
        let printable = || name.bytes().all(|byte| byte.is_ascii_graphic());
        if (1..=MAX_NAME_BYTES).contains(&name.len()) && printable() {
            return Ok(Self(name));
        }
        Err(Error::InvalidName { field, value: Quoted::new(&name) })
    }

    /// A name that another replica has checked.
    pub(crate) fn trusted(name: String) -> Self {
        Self(name)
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
