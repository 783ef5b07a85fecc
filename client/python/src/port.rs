//! How an event loop makes calls: their outcomes wait in a queue, and a socket says when there are
//! some. So no other thread ever needs the interpreter.

use std::io::{Read, Write};
use std::mem;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use bloomsmith_binding::Result;
use futures_util::future::{AbortHandle, AbortRegistration, Abortable};
use pyo3::prelude::*;

use crate::call::{Call, Job, Value, to_python};
use crate::error::{begun_before_fork, to_exception};
use crate::locks::lock;
use crate::process_local::ProcessLocal;

/// The calls of one event loop, whatever their clients.
#[pyclass(frozen, module = "bloomsmith._native")]
pub struct Port {
    queues: ProcessLocal<Arc<Queues>>,
    #[pyo3(get)]
    descriptor: RawFd,
}

struct Queues {
    unstarted: Mutex<Vec<Queued>>,
    finished: Mutex<Vec<(u64, Result<Value>)>>,
    reader: UnixStream,
    writer: UnixStream,
}

struct Queued {
    id: u64,
    job: Job,
    cancellation: AbortRegistration,
}

/// Names one call, to cancel it.
#[pyclass(frozen, module = "bloomsmith._native")]
pub struct Ticket(AbortHandle);

#[pymethods]
impl Port {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        let descriptor = reader.as_raw_fd();
        let queues =
            Queues { unstarted: Mutex::default(), finished: Mutex::default(), reader, writer };
        Ok(Self { queues: ProcessLocal::new(Arc::new(queues)), descriptor })
    }

    fn is_inherited(&self) -> bool {
        self.queues.get().is_none()
    }

    /// Queues a call for the next `flush`.
    fn queue(
        &self,
        py: Python<'_>,
        id: u64,
        mut call: PyRefMut<'_, Call>,
        timeout: Option<f64>,
    ) -> PyResult<Ticket> {
        let queues = self.queues.get().ok_or_else(|| to_exception(py, begun_before_fork()))?;
        let job = call.take(py, timeout)?;
        let (handle, cancellation) = AbortHandle::new_pair();
        lock(&queues.unstarted).push(Queued { id, job, cancellation });
        Ok(Ticket(handle))
    }

    fn cancel(&self, ticket: &Ticket) {
        if !self.is_inherited() {
            ticket.0.abort();
        }
    }

    /// Starts the queued calls. Each engine is woken once, so that its calls share a message.
    fn flush(&self) {
        let Some(queues) = self.queues.get() else { return };
        let mut calls = mem::take(&mut *lock(&queues.unstarted));
        while let Some(first) = calls.first() {
            let engine = Arc::clone(&first.job.engine);
            let is_its_own = |call: &mut Queued| Arc::ptr_eq(&call.job.engine, &engine);
            let own: Vec<_> = calls.extract_if(.., is_its_own).collect();
            let queues = Arc::clone(queues);
            engine.spawn(async move {
                for call in own {
                    tokio::spawn(Arc::clone(&queues).run(call));
                }
            });
        }
    }

    /// The id of each call that has ended, with its value or its exception.
    fn take_finished(&self, py: Python<'_>) -> Vec<(u64, Py<PyAny>)> {
        let Some(queues) = self.queues.get() else { return Vec::new() };
        // Read first, so that the signal of a later outcome is never lost.
        let _ = (&queues.reader).read(&mut [0; 64]);
        let finished = mem::take(&mut *lock(&queues.finished));
        let convert = |outcome| {
            to_python(py, outcome).unwrap_or_else(|error| error.into_value(py).into_any())
        };
        finished.into_iter().map(|(id, outcome)| (id, convert(outcome))).collect()
    }
}

impl Queues {
    async fn run(self: Arc<Self>, call: Queued) {
        // The engine must last until the loop has been told, even if its client is closed.
        let Job { future, engine: _engine } = call.job;
        let Ok(outcome) = Abortable::new(future, call.cancellation).await else { return };
        let is_first = {
            let mut finished = lock(&self.finished);
            finished.push((call.id, outcome));
            finished.len() == 1
        };
        if is_first {
            // Lets the other calls of the same reply finish before the loop wakes.
            tokio::task::yield_now().await;
            // If the socket is full, the loop will wake anyway.
            let _ = (&self.writer).write(&[0]);
        }
    }
}
