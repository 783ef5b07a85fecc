//! The flags that make or change a policy. The server judges their values.

use std::time::Duration;

use anyhow::{Result, ensure};
use bloomsmith_client::{Policy, WhenFull};
use clap::{ArgGroup, Args};

use super::spec::choice;
use crate::values;

#[derive(Args, Debug)]
pub struct PolicyArgs {
    /// Delete the filter this long after it is created, such as 90s, 24h or 7d
    #[arg(long, value_name = "DURATION", value_parser = lifetime)]
    ttl: Option<Duration>,
    /// Delete the filter this long after its latest add. Queries do not renew it
    #[arg(long, value_name = "DURATION", value_parser = lifetime)]
    idle_ttl: Option<Duration>,
    /// Refuse adds that would grow the filter past this much memory, such as 16MiB
    #[arg(long, value_name = "SIZE", value_parser = cap)]
    max_bytes: Option<u64>,
    /// Refuse to clear, delete or replace the filter
    #[arg(long)]
    protect: bool,
}

impl PolicyArgs {
    pub fn to_policy(&self) -> Policy {
        let mut policy = Policy::default();
        policy.ttl = self.ttl;
        policy.idle_ttl = self.idle_ttl;
        policy.max_bytes = self.max_bytes;
        policy.protect = self.protect;
        policy
    }
}

/// A limit's new value. `None` removes the limit.
#[derive(Clone, Copy, Debug)]
struct NewLimit<T>(Option<T>);

#[derive(Args, Debug)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub struct Update {
    /// The filter's name
    pub name: String,
    /// Print the result as JSON
    #[arg(long, display_order = 99)]
    pub json: bool,
    /// Delete the filter this long from now, or "none"
    #[arg(long, group = "change", value_name = "DURATION", value_parser = or_none(lifetime))]
    ttl: Option<NewLimit<Duration>>,
    /// Delete the filter once it has had no add for this long, or "none"
    #[arg(long, group = "change", value_name = "DURATION", value_parser = or_none(lifetime))]
    idle_ttl: Option<NewLimit<Duration>>,
    /// Refuse adds that would grow the filter past this much memory, or "none"
    #[arg(long, group = "change", value_name = "SIZE", value_parser = or_none(cap))]
    max_bytes: Option<NewLimit<u64>>,
    /// Refuse to clear, delete or replace the filter
    #[arg(long, group = "change")]
    protect: bool,
    /// Allow that again
    #[arg(long, group = "change", conflicts_with = "protect")]
    unprotect: bool,
    /// Past the capacity, add layers or let the rate rise
    #[arg(long, group = "change", value_parser = choice(WhenFull::ALL, WhenFull::as_str))]
    when_full: Option<WhenFull>,
}

impl Update {
    pub fn to_update(&self) -> bloomsmith_client::Update {
        let mut update = bloomsmith_client::Update::default();
        if let Some(NewLimit(ttl)) = self.ttl {
            update = update.ttl(ttl);
        }
        if let Some(NewLimit(idle_ttl)) = self.idle_ttl {
            update = update.idle_ttl(idle_ttl);
        }
        if let Some(NewLimit(max_bytes)) = self.max_bytes {
            update = update.max_bytes(max_bytes);
        }
        if self.protect || self.unprotect {
            update = update.protect(self.protect);
        }
        if let Some(when_full) = self.when_full {
            update = update.when_full(when_full);
        }
        update
    }
}

/// Zero could mean "at once" or "never".
fn lifetime(text: &str) -> Result<Duration> {
    let lifetime = values::duration(text).map_err(anyhow::Error::msg)?;
    ensure!(!lifetime.is_zero(), "it must be more than zero, such as 24h");
    Ok(lifetime)
}

pub fn cap(text: &str) -> Result<u64> {
    let bytes = values::memory(text).map_err(anyhow::Error::msg)?.as_u64();
    ensure!(bytes > 0, "it must be more than zero, such as 16MiB");
    Ok(bytes)
}

fn or_none<T>(parse: fn(&str) -> Result<T>) -> impl Fn(&str) -> Result<NewLimit<T>> + Clone {
    move |text| {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(NewLimit(None));
        }
        let limit = parse(text).map_err(|error| anyhow::anyhow!("{error}; \"none\" removes it"))?;
        Ok(NewLimit(Some(limit)))
    }
}
