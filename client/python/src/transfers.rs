//! The calls that take many steps: bulk keys, imports, exports and followers.

use std::sync::Arc;

use bloomsmith_binding::{self as binding, Result};
use bytes::Bytes;
use futures_util::FutureExt;
use pyo3::prelude::*;
use tokio::task::yield_now;

use crate::call::{Call, Value};
use crate::engine::Engine;
use crate::error::{begun_before_fork, misuse, to_exception};
use crate::keys::KeyBuffer;
use crate::process_local::ProcessLocal;

/// The state that the steps of a call share, until it is closed.
pub struct Transfer<T>(Option<ProcessLocal<(Arc<T>, Arc<Engine>)>>);

impl<T> Transfer<T> {
    pub fn new(state: T, engine: &Arc<Engine>) -> Self {
        Self(Some(ProcessLocal::new((Arc::new(state), Arc::clone(engine)))))
    }

    fn parts(&self, py: Python<'_>) -> PyResult<&(Arc<T>, Arc<Engine>)> {
        let open = self.0.as_ref().ok_or_else(|| to_exception(py, misuse("the call has ended")))?;
        open.get().ok_or_else(|| to_exception(py, begun_before_fork()))
    }

    pub fn state(&self, py: Python<'_>) -> PyResult<&T> {
        Ok(&self.parts(py)?.0)
    }

    pub fn step<F>(&self, py: Python<'_>, step: impl FnOnce(Arc<T>) -> F) -> PyResult<Call>
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        let (state, engine) = self.parts(py)?;
        Ok(Call::new(Arc::clone(engine), step(Arc::clone(state))))
    }

    pub fn close(&mut self) {
        self.0 = None;
    }
}

#[pyclass(module = "bloomsmith._native")]
pub struct Pipeline(pub Transfer<binding::Pipeline>);

#[pymethods]
impl Pipeline {
    /// Sends one batch, and gives the oldest batch's answers if they have come.
    fn send(&self, mut keys: PyRefMut<'_, KeyBuffer>) -> PyResult<Call> {
        let batch = keys.take_batch();
        self.0.step(keys.py(), async move |pipeline| {
            pipeline.send(batch);
            // So that the server works on it while Python makes the next.
            yield_now().await;
            let answers = pipeline.next().now_or_never().unwrap_or(Ok(None))?;
            Ok(answers.map(Bytes::from).into())
        })
    }

    /// Waits for the oldest batch's answers.
    fn receive(&self, py: Python<'_>) -> PyResult<Call> {
        self.0.step(py, async |pipeline| Ok(pipeline.next().await?.map(Bytes::from).into()))
    }

    fn is_full(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.0.state(py)?.is_full())
    }

    fn is_idle(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.0.state(py)?.unanswered() == 0)
    }

    fn summary(&self, py: Python<'_>) -> PyResult<(u64, u64, bool, Option<f64>)> {
        let summary = self.0.state(py)?.summary();
        Ok((summary.key_count, summary.new_count, summary.uncertain, summary.over_capacity))
    }

    fn close(&mut self) {
        self.0.close();
    }
}

#[pyclass(module = "bloomsmith._native")]
pub struct Upload(pub Transfer<binding::Upload>);

#[pymethods]
impl Upload {
    fn write(&self, py: Python<'_>, piece: &[u8]) -> PyResult<Call> {
        let piece = Bytes::copy_from_slice(piece);
        self.0.step(py, async move |upload| upload.write(piece).await.map(|()| Value::Nothing))
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Call> {
        self.0.step(py, async |upload| upload.finish().await.map(Value::Text))
    }

    fn close(&mut self) {
        self.0.close();
    }
}

#[pyclass(module = "bloomsmith._native")]
pub struct Download(pub Transfer<binding::Download>);

#[pymethods]
impl Download {
    fn read(&self, py: Python<'_>) -> PyResult<Call> {
        self.0.step(py, async |download| Ok(download.next().await?.into()))
    }

    fn close(&mut self) {
        self.0.close();
    }
}

#[pyclass(module = "bloomsmith._native")]
pub struct Follower(pub Transfer<binding::Follower>);

#[pymethods]
impl Follower {
    fn next_status(&self, py: Python<'_>) -> PyResult<Call> {
        self.0.step(py, async |follower| follower.next().await.map(Value::Text))
    }

    fn close(&mut self) {
        self.0.close();
    }
}
