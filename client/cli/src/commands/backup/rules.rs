//! Policies and templates, as an index holds them.

use std::time::Duration;

use anyhow::{Context, Result};
use bloomsmith_client::{Funnel, KeyType, Policy, Scheme, Spec, Template, WhenFull, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize, Default)]
pub struct SavedPolicy {
    ttl_seconds: Option<f64>,
    idle_ttl_seconds: Option<f64>,
    max_bytes: Option<u64>,
    protect: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SavedTemplate {
    spec: Value,
    policy: SavedPolicy,
    max_filters: Option<u64>,
    max_total_bytes: Option<u64>,
}

/// What [`json::spec`] writes.
#[derive(Deserialize)]
struct SavedSpec {
    capacity: Option<u64>,
    fp_rate: Option<f64>,
    bits: Option<u64>,
    hashes: Option<u32>,
    when_full: Option<String>,
    window_seconds: Option<f64>,
    key_type: Option<String>,
    seed: u64,
    scheme: Option<String>,
    funnel: Option<String>,
}

impl SavedPolicy {
    pub fn new(policy: &Policy) -> Self {
        Self {
            ttl_seconds: policy.ttl.map(|ttl| ttl.as_secs_f64()),
            idle_ttl_seconds: policy.idle_ttl.map(|ttl| ttl.as_secs_f64()),
            max_bytes: policy.max_bytes,
            protect: policy.protect,
        }
    }

    pub fn to_policy(&self) -> Result<Policy> {
        let mut policy = Policy::default();
        policy.ttl = duration(self.ttl_seconds)?;
        policy.idle_ttl = duration(self.idle_ttl_seconds)?;
        policy.max_bytes = self.max_bytes;
        policy.protect = self.protect;
        Ok(policy)
    }
}

impl SavedTemplate {
    pub fn new(template: &Template) -> Self {
        Self {
            spec: json::spec(&template.spec),
            policy: SavedPolicy::new(&template.policy),
            max_filters: template.max_filters,
            max_total_bytes: template.max_total_bytes,
        }
    }

    pub fn to_template(&self, prefix: &str) -> Result<Template> {
        let mut template = Template::new(prefix, SavedSpec::deserialize(&self.spec)?.into_spec()?);
        template.max_filters = self.max_filters;
        template.max_total_bytes = self.max_total_bytes;
        Ok(template.policy(self.policy.to_policy()?))
    }
}

impl SavedSpec {
    fn into_spec(self) -> Result<Spec> {
        let mut spec = Spec::capacity(0).seed(self.seed);
        spec.capacity = self.capacity;
        spec.fp_rate = self.fp_rate;
        spec.bits = self.bits;
        spec.hashes = self.hashes;
        spec.when_full = named(self.when_full, WhenFull::ALL, WhenFull::as_str)?;
        spec.window = duration(self.window_seconds)?;
        spec.key_type = named(self.key_type, KeyType::ALL, KeyType::as_str)?;
        spec.scheme = named(self.scheme, Scheme::ALL, Scheme::as_str)?;
        spec.funnel = named(self.funnel, Funnel::ALL, Funnel::as_str)?;
        Ok(spec)
    }
}

/// To the nearest millisecond, since a float of many seconds is not exact to the nanosecond.
fn duration(seconds: Option<f64>) -> Result<Option<Duration>> {
    let Some(seconds) = seconds else { return Ok(None) };
    let nearly = Duration::try_from_secs_f64(seconds)?;
    let millis = (nearly.as_nanos() + 500_000) / 1_000_000;
    Ok(Some(Duration::from_millis(millis.try_into()?)))
}

fn named<T: Copy>(
    text: Option<String>,
    all: &[T],
    name: fn(T) -> &'static str,
) -> Result<Option<T>> {
    let Some(text) = text else { return Ok(None) };
    let value = all.iter().copied().find(|&value| name(value) == text);
    Ok(Some(value.with_context(|| format!("this program does not know {text:?}"))?))
}
