//! A client, which has an engine and connections of its own in each process that uses it.

use std::hash::{BuildHasher, RandomState};
use std::process;
use std::sync::{Arc, Mutex};

use bloomsmith_binding::{self as binding, Result, parse_consistency};
use bloomsmith_client::{self as sdk, ClientBuilder, Consistency};
use pyo3::prelude::*;
use pyo3::types::PyList;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use crate::call::{Call, Value};
use crate::engine::Engine;
use crate::error::to_exception;
use crate::keys::batch_of;
use crate::locks::lock;
use crate::process_local::ProcessLocal;
use crate::search::{Searcher, Selection};
use crate::transfers::{Transfer, Upload};

/// What a client has in one process.
pub struct Session {
    builder: ClientBuilder,
    client: OnceCell<sdk::Client>,
    pub engine: Arc<Engine>,
}

impl Session {
    fn start(builder: ClientBuilder) -> PyResult<ProcessLocal<Arc<Self>>> {
        let engine = Arc::new(Engine::start()?);
        Ok(ProcessLocal::new(Arc::new(Self { builder, client: OnceCell::new(), engine })))
    }

    /// Connects on its first use.
    async fn client(&self) -> Result<&sdk::Client> {
        // Boxed, or every call's future would be as large as this one.
        let connect = || Box::pin(self.builder.clone().connect());
        Ok(self.client.get_or_try_init(connect).await?)
    }

    pub async fn client_at(&self, consistency: Consistency) -> Result<sdk::Client> {
        Ok(self.client().await?.with_consistency(consistency))
    }
}

#[pyclass(frozen, module = "bloomsmith._native")]
pub struct Client {
    builder: ClientBuilder,
    /// `None` once closed. Locked only along with the interpreter, and so never during a fork.
    session: Mutex<Option<ProcessLocal<Arc<Session>>>>,
}

impl Client {
    pub fn is_closed(&self) -> bool {
        lock(&self.session).is_none()
    }

    pub fn session(&self, py: Python<'_>) -> PyResult<Arc<Session>> {
        let mut guard = lock(&self.session);
        while let Some(session) = &mut *guard {
            if let Some(session) = session.get() {
                return Ok(Arc::clone(session));
            }
            // Otherwise all children of one parent would pick the same replica.
            fastrand::seed(RandomState::new().hash_one(process::id()));
            *session = Session::start(self.builder.clone())?;
        }
        drop(guard);
        Err(to_exception(py, binding::Error::closed("client")))
    }
}

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python<'_>, settings: &str) -> PyResult<Self> {
        let builder = binding::builder(settings).map_err(|error| to_exception(py, error))?;
        let session = Mutex::new(Some(Session::start(builder.clone())?));
        Ok(Self { builder, session })
    }

    /// Gives the consistency that the settings chose.
    fn connect(&self, py: Python<'_>) -> PyResult<Call> {
        let session = self.session(py)?;
        Ok(Call::new(Arc::clone(&session.engine), async move {
            Ok(Value::Text(session.client().await?.consistency().to_string()))
        }))
    }

    fn call(&self, py: Python<'_>, consistency: String, request: String) -> PyResult<Call> {
        let session = self.session(py)?;
        Ok(Call::new(Arc::clone(&session.engine), async move {
            let client = session.client_at(parse_consistency(&consistency)?).await?;
            binding::call(&client, &request).await.map(Value::Text)
        }))
    }

    /// Gives the names of the filters that may have the key.
    fn search_one(
        &self,
        consistency: String,
        selection: Selection,
        key: Bound<'_, PyAny>,
    ) -> PyResult<Call> {
        let session = self.session(key.py())?;
        let search = selection.into_search(key.py(), false)?;
        let key = batch_of([key])?;
        Ok(Call::new(Arc::clone(&session.engine), async move {
            let client = session.client_at(parse_consistency(&consistency)?).await?;
            let found = binding::search_batch(&client, &search, key).await?;
            Ok(Value::object(Vec::from_iter(found.matches.into_keys())))
        }))
    }

    fn start_search(
        &self,
        py: Python<'_>,
        consistency: String,
        selection: Selection,
        any_only: bool,
    ) -> PyResult<Call> {
        let session = self.session(py)?;
        let search = selection.into_search(py, any_only)?;
        Ok(Call::new(Arc::clone(&session.engine), async move {
            let client = session.client_at(parse_consistency(&consistency)?).await?;
            let transfer = Transfer::new(binding::Searcher::new(client, search), &session.engine);
            Ok(Value::object(Searcher { transfer, any_only }))
        }))
    }

    fn start_upload(&self, request: String, expected: &Bound<'_, PyList>) -> PyResult<Call> {
        let session = self.session(expected.py())?;
        let expected = batch_of(expected)?;
        Ok(Call::new(Arc::clone(&session.engine), async move {
            let client = session.client().await?.clone();
            let upload = binding::Upload::start(client, &request, expected, &Handle::current())?;
            Ok(Value::object(Upload(Transfer::new(upload, &session.engine))))
        }))
    }

    /// The calls in progress keep the engine until they end.
    fn close(&self) {
        lock(&self.session).take();
    }
}
