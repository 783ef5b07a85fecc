//! The rules that a filter lives by, which can be edited.

use std::num::NonZeroU64;

use bloomsmith_filter::WhenFull;
use serde::{Deserialize, Serialize};

/// What a filter does when full is policy too. Its place is in the spec, since files record it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_millis: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_ttl_millis: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_protected: bool,
}

/// What is None stays as it is, and 0 removes a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicyEdit {
    pub ttl_millis: Option<u64>,
    pub idle_ttl_millis: Option<u64>,
    pub max_bytes: Option<u64>,
    pub is_protected: Option<bool>,
    pub when_full: Option<WhenFull>,
}

impl Policy {
    pub(super) fn edited(self, edit: PolicyEdit) -> Self {
        Self {
            ttl_millis: edit.ttl_millis.map_or(self.ttl_millis, NonZeroU64::new),
            idle_ttl_millis: edit.idle_ttl_millis.map_or(self.idle_ttl_millis, NonZeroU64::new),
            max_bytes: edit.max_bytes.map_or(self.max_bytes, NonZeroU64::new),
            is_protected: edit.is_protected.unwrap_or(self.is_protected),
        }
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
