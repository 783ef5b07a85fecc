//! What lasts until it is closed: a copy of a filter, and a follower.

use bloomsmith_client::{self as sdk, CopyOptions, Filter, json};
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::Result;
use crate::calls::MergeFields;
use crate::options::{parse_json, positive_seconds};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CopyFields {
    max_staleness_seconds: f64,
    max_bytes: Option<u64>,
}

/// From `max_staleness_seconds`, and `max_bytes` if it is given.
pub fn parse_copy_options(request: &str) -> Result<CopyOptions> {
    let CopyFields { max_staleness_seconds, max_bytes } = parse_json(request)?;
    let options =
        CopyOptions::max_staleness(positive_seconds("max_staleness", max_staleness_seconds)?);
    Ok(max_bytes.map_or(options, |max_bytes| options.max_bytes(max_bytes)))
}

/// It follows until it is dropped.
pub struct Follower(Mutex<sdk::Follower>);

impl Follower {
    /// `request` has the fields of a merge. Call it within the runtime.
    pub fn start(filter: &Filter, request: &str) -> Result<Self> {
        let from = parse_json::<MergeFields>(request)?.into_source()?;
        Ok(Self(filter.follow(from)?.into()))
    }

    /// The next status, as JSON.
    pub async fn next(&self) -> Result<String> {
        Ok(json::follow_status(&self.0.lock().await.next().await?).to_string())
    }
}
