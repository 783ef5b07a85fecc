//! The way in: one bridge for each JavaScript thread.

use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::Function;
use napi_derive::napi;

use crate::client::Client;
use crate::jobs::Jobs;
use crate::outcome::Report;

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
    pub fn client(&self) -> Client {
        Client::new(Arc::clone(&self.jobs))
    }

    #[napi]
    pub fn cancel(&self, job: u32) {
        self.jobs.cancel(job);
    }
}
