//! The stream of one bulk call.

use std::sync::Arc;

use bloomsmith_binding::{self as binding, Error, Op, Result};
use bloomsmith_client::Filter;
use napi_derive::napi;

use crate::jobs::Jobs;
use crate::outcome::Outcome;
use crate::packed_keys;

#[napi]
pub struct Pipeline {
    open: Result<Arc<(binding::Pipeline, Filter)>>,
    jobs: Arc<Jobs>,
}

#[napi(object)]
pub struct Summary {
    pub key_count: f64,
    pub new_count: f64,
    pub uncertain: bool,
    pub over_capacity: Option<f64>,
}

impl Pipeline {
    pub fn start(filter: Result<Filter>, op: Op, jobs: &Arc<Jobs>) -> Self {
        let open = filter.map(|filter| {
            let pipeline = binding::Pipeline::start(filter.clone(), op, jobs.runtime());
            Arc::new((pipeline, filter))
        });
        Self { open, jobs: Arc::clone(jobs) }
    }

    fn pipeline(&self) -> Option<&binding::Pipeline> {
        self.open.as_deref().ok().map(|(pipeline, _)| pipeline)
    }
}

#[napi]
impl Pipeline {
    #[napi]
    pub fn send(&self, data: &[u8], lengths: &[i32]) {
        if let Some(pipeline) = self.pipeline() {
            pipeline.send(packed_keys::batch(data, lengths));
        }
    }

    /// One that could not start takes nothing, or an endless source would never be left.
    #[napi]
    pub fn is_full(&self) -> bool {
        self.pipeline().is_none_or(binding::Pipeline::is_full)
    }

    /// Gives the answers to the oldest batch.
    #[napi]
    pub fn next_answers(&self) -> u32 {
        let open = self.open.clone();
        self.jobs.start(async move {
            let (pipeline, filter) = &*open?;
            let codes = pipeline.next().await?.ok_or_else(|| Error::closed("stream"))?;
            Ok(Outcome::answers(codes, filter))
        })
    }

    #[napi]
    pub fn summary(&self) -> Summary {
        let summary = self.pipeline().map(binding::Pipeline::summary).unwrap_or_default();
        Summary {
            key_count: summary.key_count as f64,
            new_count: summary.new_count as f64,
            uncertain: summary.uncertain,
            over_capacity: summary.over_capacity,
        }
    }

    #[napi]
    pub fn close(&mut self) {
        self.open = Err(Error::closed("stream"));
    }
}
