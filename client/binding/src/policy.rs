//! Reading policies, and changes to them.

use std::time::Duration;

use bloomsmith_client::{Policy, Update, WhenFull};
use serde::{Deserialize, Deserializer};

use crate::Result;
use crate::options::{Fields, choose_if_given, parse_fields, positive_seconds};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyFields {
    ttl_seconds: Option<f64>,
    idle_ttl_seconds: Option<f64>,
    max_bytes: Option<u64>,
    protect: Option<bool>,
}

/// What is left out stays as it is. A null removes a time or the cap.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct UpdateFields {
    #[serde(default, deserialize_with = "even_if_null")]
    ttl_seconds: Option<Option<f64>>,
    #[serde(default, deserialize_with = "even_if_null")]
    idle_ttl_seconds: Option<Option<f64>>,
    #[serde(default, deserialize_with = "even_if_null")]
    max_bytes: Option<Option<u64>>,
    protect: Option<bool>,
    when_full: Option<String>,
}

pub(crate) fn parse_policy(fields: Option<Fields>) -> Result<Policy> {
    let fields: PolicyFields = parse_fields(fields.unwrap_or_default())?;
    let mut policy = Policy::default();
    policy.ttl = time_if_given("ttl", fields.ttl_seconds)?;
    policy.idle_ttl = time_if_given("idle ttl", fields.idle_ttl_seconds)?;
    policy.max_bytes = fields.max_bytes;
    policy.protect = fields.protect == Some(true);
    Ok(policy)
}

impl UpdateFields {
    pub(crate) fn into_update(self) -> Result<Update> {
        let mut update = Update::default();
        if let Some(seconds) = self.ttl_seconds {
            update = update.ttl(time_if_given("ttl", seconds)?);
        }
        if let Some(seconds) = self.idle_ttl_seconds {
            update = update.idle_ttl(time_if_given("idle ttl", seconds)?);
        }
        if let Some(bytes) = self.max_bytes {
            update = update.max_bytes(bytes);
        }
        if let Some(protect) = self.protect {
            update = update.protect(protect);
        }
        if let Some(when_full) = choose_if_given("when_full", WhenFull::ALL, self.when_full)? {
            update = update.when_full(when_full);
        }
        Ok(update)
    }
}

fn time_if_given(what: &str, seconds: Option<f64>) -> Result<Option<Duration>> {
    seconds.map(|seconds| positive_seconds(what, seconds)).transpose()
}

/// Serde would otherwise read a null as a field that was left out.
fn even_if_null<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    field: D,
) -> std::result::Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}
