//! The way in: one bridge for each JavaScript thread.

use std::sync::Arc;

use bloomsmith_binding::builder;
use napi::Env;
use napi::bindgen_prelude::Function;
use napi_derive::napi;

use crate::client::Client;
use crate::jobs::Jobs;
use crate::outcome::{Outcome, Report, Value};

#[napi]
pub struct Bridge {
    jobs: Arc<Jobs>,
}

#[napi]
impl Bridge {
    #[napi(constructor)]
    pub fn new(env: &Env, on_outcome: Function<'_, Report, ()>) -> napi::Result<Self> {
        // Weak, since JavaScript holds its event loop open for just as long as a job is pending.
        let reporter = on_outcome.build_threadsafe_function::<Report>().weak::<true>().build()?;
        let jobs = Arc::new(Jobs::new(reporter)?);
        // Hooks run last to first, so jobs stop reporting before Node frees the reporter.
        env.add_env_cleanup_hook(Arc::clone(&jobs), |jobs| jobs.shut_down())?;
        Ok(Self { jobs })
    }

    #[napi]
    pub fn connect(&self, settings: String) -> u32 {
        let builder = builder(&settings);
        let jobs = Arc::clone(&self.jobs);
        self.jobs.start(async move {
            let client = Client::new(builder?.connect().await?, jobs);
            Ok(Outcome::of(Value::C(client)))
        })
    }

    #[napi]
    pub fn cancel(&self, job: u32) {
        self.jobs.cancel(job);
    }
}
