//! A call that is ready to be made, by blocking or through a [`Port`](crate::port::Port).

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bloomsmith_binding::{Result, within};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::engine::Engine;
use crate::error::{begun_before_fork, misuse, to_exception};
use crate::process_local::ProcessLocal;

/// How long a blocking call goes without looking for signals.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// What a call gives to Python.
pub enum Value {
    Nothing,
    Answer(u8),
    Bytes(Bytes),
    Text(String),
    Object(MakeObject),
}

/// Runs once the interpreter is held.
type MakeObject = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

impl Value {
    pub fn object(object: impl for<'py> IntoPyObject<'py> + Send + 'static) -> Self {
        Self::Object(Box::new(|py| object.into_py_any(py)))
    }
}

impl From<Option<Bytes>> for Value {
    fn from(bytes: Option<Bytes>) -> Self {
        bytes.map_or(Self::Nothing, Self::Bytes)
    }
}

pub fn to_python(py: Python<'_>, outcome: Result<Value>) -> PyResult<Py<PyAny>> {
    match outcome {
        Ok(Value::Nothing) => Ok(py.None()),
        Ok(Value::Answer(answer)) => answer.into_py_any(py),
        Ok(Value::Bytes(bytes)) => PyBytes::new(py, &bytes).into_py_any(py),
        Ok(Value::Text(text)) => text.into_py_any(py),
        Ok(Value::Object(make)) => make(py),
        Err(error) => Err(to_exception(py, error)),
    }
}

/// A future and the engine that it needs. Dropping it cancels the call.
pub struct Job {
    pub future: BoxFuture<'static, Result<Value>>,
    pub engine: Arc<Engine>,
}

/// It can be made once. The mutex is never locked: it only makes the class `Sync`.
#[pyclass(module = "bloomsmith._native")]
pub struct Call(Mutex<Option<Job>>);

impl Call {
    pub fn new(
        engine: Arc<Engine>,
        future: impl Future<Output = Result<Value>> + Send + 'static,
    ) -> Self {
        Self(Some(Job { future: future.boxed(), engine }).into())
    }

    /// Takes the job, limited to `timeout` seconds.
    pub fn take(&mut self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Job> {
        let job = self.0.get_mut().ok().and_then(Option::take);
        let mut job = job.ok_or_else(|| to_exception(py, misuse("the call was already made")))?;
        if let Some(seconds) = timeout {
            let limit = to_duration(seconds)?;
            // Nothing is sent once the time is up.
            let future = if limit.is_zero() { pending().boxed() } else { job.future };
            job.future = within(Some(limit), future).boxed();
        }
        Ok(job)
    }
}

#[pymethods]
impl Call {
    /// Makes the call with the interpreter released. A signal handler that raises cancels it.
    fn wait(&mut self, py: Python<'_>, timeout: Option<f64>) -> PyResult<Py<PyAny>> {
        let mut job = self.take(py, timeout)?;
        loop {
            let Job { future, engine } = &mut job;
            let slice = async { tokio::time::timeout(SIGNAL_INTERVAL, future).await };
            if let Ok(outcome) = py.detach(|| engine.block_on(slice)) {
                return to_python(py, outcome);
            }
            // A signal handler may fork.
            let held = ProcessLocal::new(job);
            py.check_signals()?;
            job = held.into_inner().ok_or_else(|| to_exception(py, begun_before_fork()))?;
        }
    }
}

/// A time below zero has already passed, as when it is what is left of a deadline.
fn to_duration(seconds: f64) -> PyResult<Duration> {
    if seconds.is_nan() {
        return Err(PyValueError::new_err("the timeout is not a number"));
    }
    Ok(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX))
}
