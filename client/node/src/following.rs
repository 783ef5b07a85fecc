//! What lasts until it is closed: a copy of a filter, and a follower.

use std::sync::{Arc, Mutex, Weak};

use bloomsmith_binding::{self as binding, Error, Result, parse_copy_options};
use bloomsmith_client::{self as sdk, Filter};
use napi_derive::napi;

use crate::jobs::{Jobs, lock};
use crate::outcome::{self, Outcome};
use crate::packed_keys;

/// Empty until the copy is complete, and an error once it or its client is closed.
pub type CopySlot = Mutex<Result<Option<sdk::LiveCopy>>>;

/// It answers null where the server must be asked.
#[napi]
pub struct LiveCopy {
    slot: Arc<CopySlot>,
    /// Until it is started.
    filter: Option<Result<Filter>>,
    jobs: Arc<Jobs>,
}

impl LiveCopy {
    pub fn new(filter: Result<Filter>, jobs: &Arc<Jobs>) -> Self {
        Self { slot: Arc::new(Mutex::new(Ok(None))), filter: Some(filter), jobs: Arc::clone(jobs) }
    }

    pub fn slot(&self) -> Weak<CopySlot> {
        Arc::downgrade(&self.slot)
    }

    fn read<T>(&self, read: impl FnOnce(&sdk::LiveCopy) -> Option<T>) -> Option<T> {
        lock(&self.slot).as_ref().ok()?.as_ref().and_then(read)
    }
}

#[napi]
impl LiveCopy {
    #[napi]
    pub fn start(&mut self, request: String) -> u32 {
        let filter = self.filter.take().unwrap_or_else(|| Err(Error::closed("copy")));
        let slot = Arc::clone(&self.slot);
        self.jobs.start(async move {
            let copy = filter?.copy(parse_copy_options(&request)?).await?;
            *lock(&slot).as_mut().map_err(|error| error.clone())? = Some(copy);
            Ok(Outcome::default())
        })
    }

    /// For text alone, which needs no packing.
    #[napi]
    pub fn try_text(&self, key: String) -> Option<bool> {
        self.read(|copy| copy.try_contains(key))
    }

    #[napi]
    pub fn try_batch(&self, data: &[u8], lengths: &[i32]) -> Option<String> {
        let answers =
            self.read(|copy| copy.try_contains_batch(&packed_keys::batch(data, lengths)))?;
        Some(answers.into_iter().map(|answer| char::from(u8::from(answer))).collect())
    }

    #[napi]
    pub fn age_ms(&self) -> Option<f64> {
        self.read(|copy| Some(copy.age()?.as_secs_f64() * 1000.0))
    }

    #[napi]
    pub fn size_bytes(&self) -> f64 {
        self.read(|copy| Some(copy.size_bytes() as f64)).unwrap_or(0.0)
    }

    /// As a job's errors are.
    #[napi]
    pub fn problem(&self) -> Option<String> {
        let problem = match &*lock(&self.slot) {
            Ok(copy) => copy.as_ref()?.problem()?.into(),
            Err(closed) => closed.clone(),
        };
        Some(outcome::describe(&[problem]))
    }

    #[napi]
    pub fn close(&self) {
        *lock(&self.slot) = Err(Error::closed("copy"));
    }
}

#[napi]
pub struct Follower {
    follower: Result<Arc<binding::Follower>>,
    jobs: Arc<Jobs>,
}

impl Follower {
    pub fn start(filter: Result<Filter>, request: &str, jobs: &Arc<Jobs>) -> Self {
        let _within_runtime = jobs.runtime().enter();
        let follower = filter.and_then(|filter| binding::Follower::start(&filter, request));
        Self { follower: follower.map(Arc::new), jobs: Arc::clone(jobs) }
    }
}

#[napi]
impl Follower {
    #[napi]
    pub fn next_status(&self) -> u32 {
        let follower = self.follower.clone();
        self.jobs.start(async move { follower?.next().await.map(Outcome::text) })
    }

    #[napi]
    pub fn close(&mut self) {
        self.follower = Err(Error::closed("follower"));
    }
}
