//! The steps of one search.

use std::sync::Arc;

use bloomsmith_binding::{self as binding, Error, Result};
use bloomsmith_client::Client;
use napi_derive::napi;
use serde_json::json;

use crate::jobs::Jobs;
use crate::outcome::Outcome;
use crate::packed_keys;

#[napi]
pub struct Searcher {
    open: Result<Arc<binding::Searcher>>,
    jobs: Arc<Jobs>,
}

impl Searcher {
    pub fn new(client: Result<Client>, request: &str, jobs: &Arc<Jobs>) -> Self {
        let open = client.and_then(|client| {
            Ok(Arc::new(binding::Searcher::new(client, binding::parse_search(request)?)))
        });
        Self { open, jobs: Arc::clone(jobs) }
    }
}

#[napi]
impl Searcher {
    /// After the last batch it gives all that was found, as JSON.
    #[napi]
    pub fn ask(&self, is_last: bool, data: &[u8], lengths: &[i32]) -> u32 {
        let open = self.open.clone();
        let batch = packed_keys::batch(data, lengths);
        self.jobs.start(async move {
            let searcher = open?;
            searcher.ask(batch).await?;
            if !is_last {
                return Ok(Outcome::default());
            }
            let found = searcher.finish();
            let found = json!({
                "maybe": found.maybe,
                "matches": Vec::from_iter(found.matches),
                "missing": found.missing,
                "filterCount": found.filter_count,
                "estimatedFpRate": found.estimated_fp_rate,
            });
            Ok(Outcome::text(found.to_string()))
        })
    }

    #[napi]
    pub fn close(&mut self) {
        self.open = Err(Error::closed("search"));
    }
}
