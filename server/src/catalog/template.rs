//! What the names under a prefix become on their first add.

use std::num::NonZeroU64;

use bloomsmith_filter::Spec;
use serde::{Deserialize, Serialize};

use super::policy::Policy;

/// So many fit one reply.
pub(crate) const MAX_TEMPLATES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template {
    pub spec: Spec,
    pub policy: Policy,
    pub bounds: Bounds,
}

/// On all filters that a template covers, however they were made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub max_filters: Option<NonZeroU64>,
    pub max_total_bytes: Option<NonZeroU64>,
}
