//! A client, and the calls that start from it.

use std::sync::{Arc, OnceLock, Weak};

use bloomsmith_binding::{self as binding, Error, Op, Result, answer_batch, answer_each};
use bloomsmith_client::{self as sdk, Consistency, Filter};
use napi_derive::napi;

use crate::files::{Download, Upload};
use crate::following::{CopySlot, Follower, LiveCopy};
use crate::jobs::{Jobs, lock};
use crate::outcome::Outcome;
use crate::packed_keys;
use crate::pipeline::Pipeline;
use crate::search::Searcher;

/// Filters are named anew in each call, so that no JavaScript object holds a closed client open.
#[napi]
pub struct Client {
    /// Empty until it has connected, and an error once it is closed.
    client: Result<Arc<OnceLock<sdk::Client>>>,
    /// They end with it.
    copies: Vec<Weak<CopySlot>>,
    jobs: Arc<Jobs>,
}

/// Which filter a call is for: its name, and whether its consistency is local.
type Target = (String, bool);

impl Client {
    pub fn new(jobs: Arc<Jobs>) -> Self {
        Self { client: Ok(Arc::default()), copies: Vec::new(), jobs }
    }

    fn connected(&self) -> Result<&sdk::Client> {
        self.client.as_ref().map_err(Error::clone)?.get().ok_or_else(|| Error::closed("client"))
    }

    fn at_level(&self, is_local: bool) -> Result<sdk::Client> {
        let level = if is_local { Consistency::Local } else { Consistency::Majority };
        Ok(self.connected()?.with_consistency(level))
    }

    fn filter(&self, (name, is_local): Target) -> Result<Filter> {
        Ok(self.at_level(is_local)?.filter(name))
    }
}

#[napi]
impl Client {
    #[napi]
    pub fn connect(&self, settings: String) -> u32 {
        let builder = binding::builder(&settings);
        let cell = self.client.clone();
        self.jobs.start(async move {
            let client = builder?.connect().await?;
            cell?.get_or_init(|| client);
            Ok(Outcome::default())
        })
    }

    #[napi]
    pub fn is_local(&self) -> bool {
        self.connected().is_ok_and(|client| client.consistency() == Consistency::Local)
    }

    /// Jobs that have started hold the connection until they end.
    #[napi]
    pub fn close(&mut self) {
        self.client = Err(Error::closed("client"));
        for copy in self.copies.drain(..).filter_map(|copy| copy.upgrade()) {
            *lock(&copy) = Err(Error::closed("client"));
        }
    }

    #[napi]
    pub fn call(&self, is_local: bool, request: String) -> u32 {
        let client = self.at_level(is_local);
        self.jobs.start(async move { binding::call(&client?, &request).await.map(Outcome::text) })
    }

    #[napi]
    pub fn call_filter(&self, target: Target, request: String) -> u32 {
        let filter = self.filter(target);
        self.jobs
            .start(async move { binding::call_filter(&filter?, &request).await.map(Outcome::text) })
    }

    /// Each key succeeds or fails alone.
    #[napi]
    pub fn answer_each(&self, target: Target, is_add: bool, data: &[u8], lengths: &[i32]) -> u32 {
        let filter = self.filter(target);
        let (data, lengths) = (data.to_vec(), lengths.to_vec());
        self.jobs.start(async move {
            let filter = filter?;
            let results =
                answer_each(&filter, op(is_add), packed_keys::keys(&data, &lengths)).await;
            Ok(Outcome::separate_answers(results, &filter))
        })
    }

    #[napi]
    pub fn answer_batch(&self, target: Target, is_add: bool, data: &[u8], lengths: &[i32]) -> u32 {
        let filter = self.filter(target);
        let batch = packed_keys::batch(data, lengths);
        self.jobs.start(async move {
            let filter = filter?;
            let codes = answer_batch(&filter, op(is_add), batch).await?;
            Ok(Outcome::answers(codes, &filter))
        })
    }

    #[napi]
    pub fn pipeline(&self, target: Target, is_add: bool) -> Pipeline {
        Pipeline::start(self.filter(target), op(is_add), &self.jobs)
    }

    #[napi]
    pub fn searcher(&self, is_local: bool, request: String) -> Searcher {
        Searcher::new(self.at_level(is_local), &request, &self.jobs)
    }

    /// The keys are those that the file must have.
    #[napi]
    pub fn upload(&self, request: String, data: &[u8], lengths: &[i32]) -> Upload {
        let expected = packed_keys::batch(data, lengths);
        Upload::start(self.connected().cloned(), &request, expected, &self.jobs)
    }

    #[napi]
    pub fn copy(&mut self, target: Target) -> LiveCopy {
        let copy = LiveCopy::new(self.filter(target), &self.jobs);
        self.copies.retain(|copy| copy.strong_count() > 0);
        self.copies.push(copy.slot());
        copy
    }

    #[napi]
    pub fn follower(&self, target: Target, request: String) -> Follower {
        Follower::start(self.filter(target), &request, &self.jobs)
    }

    #[napi]
    pub fn download(&self, target: Target) -> Download {
        Download::new(self.filter(target), &self.jobs)
    }
}

fn op(is_add: bool) -> Op {
    if is_add { Op::Add } else { Op::Contains }
}
