//! A client, which has an engine and connections of its own in each process that uses it.

use std::hash::{BuildHasher, RandomState};
use std::process;
use std::sync::{Arc, Mutex};

use bloomsmith_binding::{self as binding, Result, parse_consistency};
use bloomsmith_client::{self as sdk, ClientBuilder, Consistency};
use pyo3::prelude::*;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;

use crate::call::{Call, Value};
use crate::engine::Engine;
use crate::error::to_exception;
use crate::locks::lock;
use crate::process_local::ProcessLocal;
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

    fn start_upload(&self, py: Python<'_>, request: String) -> PyResult<Call> {
        let session = self.session(py)?;
        Ok(Call::new(Arc::clone(&session.engine), async move {
            let client = session.client().await?.clone();
            let upload = binding::Upload::start(client, &request, &Handle::current())?;
            Ok(Value::object(Upload(Transfer::new(upload, &session.engine))))
        }))
    }

    /// The calls in progress keep the engine until they end.
    fn close(&self) {
        lock(&self.session).take();
    }
}
