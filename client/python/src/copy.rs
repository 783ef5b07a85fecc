//! A filter's bits in this process.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bloomsmith_binding::{self as binding, Result, parse_copy_options};
use bloomsmith_client::{self as sdk, CopyOptions, KeyBatch};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};
use tokio::time::sleep;

use crate::call::{Call, Value};
use crate::error::to_exception;
use crate::filter::Filter;
use crate::keys::{self, batch_of};
use crate::locks::lock;
use crate::process_local::ProcessLocal;

/// After a fork, between the child's tries to connect.
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

/// Empty until the SDK's copy has started.
type Slot = Arc<OnceLock<sdk::LiveCopy>>;

/// It answers `None` where the server must be asked. It ends with its client.
#[pyclass(frozen, module = "bloomsmith._native")]
pub struct LiveCopy {
    filter: Py<Filter>,
    options: CopyOptions,
    /// `None` once closed. Locked only along with the interpreter, and so never during a fork.
    slot: Mutex<Option<ProcessLocal<Slot>>>,
}

impl LiveCopy {
    fn read<T>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(&sdk::LiveCopy) -> Option<T>,
    ) -> PyResult<Option<T>> {
        if self.filter.get().is_closed() {
            self.close();
            return Err(to_exception(py, binding::Error::closed("client")));
        }
        let mut slot = lock(&self.slot);
        let Some(local) = &mut *slot else {
            drop(slot);
            return Err(to_exception(py, binding::Error::closed("copy")));
        };
        if let Some(slot) = local.get() {
            return Ok(slot.get().and_then(read));
        }
        let fresh = Slot::default();
        *local = ProcessLocal::new(Arc::clone(&fresh));
        drop(slot);
        self.restart_in_child(py, &fresh)?;
        Ok(None)
    }

    /// The parent's task is not here, so the child gets a copy of its own.
    fn restart_in_child(&self, py: Python<'_>, slot: &Slot) -> PyResult<()> {
        let target = self.filter.get().target(py)?;
        let (slot, options) = (Arc::downgrade(slot), self.options);
        Arc::clone(&target.session.engine).spawn(async move {
            while let Some(slot) = slot.upgrade() {
                let started: Result<_> =
                    async { Ok(target.filter().await?.start_copy(options)?) }.await;
                if let Ok(copy) = started {
                    slot.get_or_init(|| copy);
                    return;
                }
                sleep(RECONNECT_PAUSE).await;
            }
        });
        Ok(())
    }
}

#[pymethods]
impl LiveCopy {
    #[new]
    fn new(py: Python<'_>, filter: Py<Filter>, request: &str) -> PyResult<Self> {
        let options = parse_copy_options(request).map_err(|error| to_exception(py, error))?;
        Ok(Self { filter, options, slot: Mutex::new(Some(ProcessLocal::new(Slot::default()))) })
    }

    /// Waits until it is complete.
    fn start(&self, py: Python<'_>) -> PyResult<Call> {
        let slot =
            lock(&self.slot).as_ref().and_then(ProcessLocal::get).cloned().unwrap_or_default();
        let options = self.options;
        self.filter.get().prepare(py, async move |target| {
            let copy = target.filter().await?.copy(options).await?;
            slot.get_or_init(|| copy);
            Ok(Value::Nothing)
        })
    }

    #[pyo3(signature = (key, /))]
    fn try_contains(&self, key: &Bound<'_, PyAny>) -> PyResult<Option<bool>> {
        if let Ok(text) = key.cast_exact::<PyString>() {
            let text = keys::utf8(text)?;
            return self.read(key.py(), |copy| copy.try_contains(text));
        }
        let mut batch = KeyBatch::new();
        keys::push(&mut batch, key)?;
        self.read(key.py(), |copy| copy.try_contains(batch.iter().next()?))
    }

    fn try_contains_all(&self, keys: &Bound<'_, PyList>) -> PyResult<Option<Vec<bool>>> {
        let batch = batch_of(keys)?;
        self.read(keys.py(), |copy| copy.try_contains_batch(&batch))
    }

    fn age(&self, py: Python<'_>) -> PyResult<Option<f64>> {
        self.read(py, |copy| Some(copy.age()?.as_secs_f64()))
    }

    fn size_bytes(&self, py: Python<'_>) -> PyResult<u64> {
        Ok(self.read(py, |copy| Some(copy.size_bytes()))?.unwrap_or(0))
    }

    fn problem(&self, py: Python<'_>) -> PyResult<Option<PyErr>> {
        Ok(self.read(py, sdk::LiveCopy::problem)?.map(|problem| to_exception(py, problem.into())))
    }

    fn close(&self) {
        lock(&self.slot).take();
    }
}
