//! The calls on one filter.

use std::sync::{Arc, Mutex};

use bloomsmith_binding::{
    self as binding, Op, Result, answer_batch, answer_one, call_filter, parse_consistency,
};
use bloomsmith_client::{self as sdk, Consistency, KeyBatch};
use pyo3::prelude::*;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::task::yield_now;

use crate::call::{Call, Value};
use crate::client::{Client, Session};
use crate::error::to_exception;
use crate::keys::{self, KeyBuffer};
use crate::locks::lock;
use crate::process_local::ProcessLocal;
use crate::transfers::{Download, Follower, Pipeline, Transfer};

#[pyclass(frozen, module = "bloomsmith._native")]
pub struct Filter {
    client: Py<Client>,
    name: Arc<str>,
    consistency: Consistency,
    /// Kept, since it remembers whether the filter is over capacity.
    handle: Mutex<ProcessLocal<Arc<OnceCell<sdk::Filter>>>>,
}

/// What one call needs to reach the filter.
pub struct Target {
    pub session: Arc<Session>,
    name: Arc<str>,
    consistency: Consistency,
    handle: Arc<OnceCell<sdk::Filter>>,
}

impl Target {
    pub async fn filter(&self) -> Result<&sdk::Filter> {
        let open = async || Ok(self.session.client_at(self.consistency).await?.filter(&self.name));
        self.handle.get_or_try_init(open).await
    }

    /// The runtime may have stood still for a moment. This lets it notice a stream that broke
    /// meanwhile, since an add that is sent into one can only be answered "unknown".
    async fn filter_for(&self, op: Op) -> Result<&sdk::Filter> {
        if op == Op::Add {
            // Once to read the sockets, and once to run the tasks that this wakes.
            yield_now().await;
            yield_now().await;
        }
        self.filter().await
    }
}

impl Filter {
    fn handle(&self) -> Arc<OnceCell<sdk::Filter>> {
        let mut handle = lock(&self.handle);
        if let Some(handle) = handle.get() {
            return Arc::clone(handle);
        }
        let fresh = Arc::default();
        *handle = ProcessLocal::new(Arc::clone(&fresh));
        fresh
    }

    pub fn is_closed(&self) -> bool {
        self.client.get().is_closed()
    }

    pub fn target(&self, py: Python<'_>) -> PyResult<Target> {
        let session = self.client.get().session(py)?;
        let name = Arc::clone(&self.name);
        Ok(Target { session, name, consistency: self.consistency, handle: self.handle() })
    }

    pub fn prepare<F>(&self, py: Python<'_>, call: impl FnOnce(Target) -> F) -> PyResult<Call>
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        let target = self.target(py)?;
        Ok(Call::new(Arc::clone(&target.session.engine), call(target)))
    }
}

#[pymethods]
impl Filter {
    #[new]
    fn new(py: Python<'_>, client: Py<Client>, name: &str, consistency: &str) -> PyResult<Self> {
        let consistency = parse_consistency(consistency).map_err(|it| to_exception(py, it))?;
        let handle = Mutex::new(ProcessLocal::new(Arc::default()));
        Ok(Self { client, name: name.into(), consistency, handle })
    }

    fn answer_one(&self, is_add: bool, key: &Bound<'_, PyAny>) -> PyResult<Call> {
        let op = op(is_add);
        let mut batch = KeyBatch::new();
        keys::push(&mut batch, key)?;
        self.prepare(key.py(), async move |target| {
            answer_one(target.filter_for(op).await?, op, batch).await.map(Value::Answer)
        })
    }

    fn answer_batch(&self, is_add: bool, mut keys: PyRefMut<'_, KeyBuffer>) -> PyResult<Call> {
        let op = op(is_add);
        let batch = keys.take_batch();
        self.prepare(keys.py(), async move |target| {
            let answers = answer_batch(target.filter_for(op).await?, op, batch).await?;
            Ok(Value::Bytes(answers.into()))
        })
    }

    fn start_pipeline(&self, py: Python<'_>, is_add: bool) -> PyResult<Call> {
        let op = op(is_add);
        self.prepare(py, async move |target| {
            let filter = target.filter_for(op).await?.clone();
            let pipeline = binding::Pipeline::start(filter, op, &Handle::current());
            Ok(Value::object(Pipeline(Transfer::new(pipeline, &target.session.engine))))
        })
    }

    fn start_download(&self, py: Python<'_>, request: String) -> PyResult<Call> {
        self.prepare(py, async move |target| {
            let download = binding::Download::start(target.filter().await?, &request).await?;
            Ok(Value::object(Download(Transfer::new(download, &target.session.engine))))
        })
    }

    fn start_follower(&self, py: Python<'_>, request: String) -> PyResult<Call> {
        self.prepare(py, async move |target| {
            let follower = binding::Follower::start(target.filter().await?, &request)?;
            Ok(Value::object(Follower(Transfer::new(follower, &target.session.engine))))
        })
    }

    fn call(&self, py: Python<'_>, request: String) -> PyResult<Call> {
        self.prepare(py, async move |target| {
            call_filter(target.filter().await?, &request).await.map(Value::Text)
        })
    }

    fn over_capacity(&self) -> Option<f64> {
        self.handle().get()?.over_capacity()
    }
}

fn op(is_add: bool) -> Op {
    if is_add { Op::Add } else { Op::Contains }
}
