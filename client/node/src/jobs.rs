//! The thread that runs the SDK, and the jobs on it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, thread};

use bloomsmith_binding::Result;
use futures_util::future::{AbortHandle, abortable};
use napi::Status;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::outcome::{Outcome, Report};

/// Keeps job numbers among V8's small integers.
const JOB_NUMBERS: u32 = 1 << 30;

pub type Reporter = ThreadsafeFunction<Report, (), Report, Status, false, true>;

pub struct Jobs {
    runtime: Handle,
    started: AtomicU32,
    running: Mutex<HashMap<u32, AbortHandle>>,
    /// None once the JavaScript thread has ended.
    host: Mutex<Option<Host>>,
}

struct Host {
    reporter: Reporter,
    /// Dropping it ends the runtime.
    _stop: oneshot::Sender<()>,
}

impl Jobs {
    pub fn new(reporter: Reporter) -> io::Result<Self> {
        // One thread keeps up with the one JavaScript thread, and wakes no others.
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        thread::Builder::new().name("bloomsmith".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
            runtime.shutdown_background();
        })?;
        Ok(Self {
            runtime: handle,
            started: AtomicU32::new(0),
            running: Mutex::default(),
            host: Mutex::new(Some(Host { reporter, _stop: stop })),
        })
    }

    pub fn runtime(&self) -> &Handle {
        &self.runtime
    }

    /// Returns the number that the outcome will be reported under.
    pub fn start(
        self: &Arc<Self>,
        work: impl Future<Output = Result<Outcome>> + Send + 'static,
    ) -> u32 {
        let (work, abort) = abortable(work);
        let job = self.register(abort);
        let jobs = Arc::clone(self);
        self.runtime.spawn(async move {
            if let Ok(result) = work.await {
                jobs.report(job, result.unwrap_or_else(Outcome::failure));
            }
        });
        job
    }

    pub fn cancel(&self, job: u32) {
        let abort = lock(&self.running).remove(&job);
        if let Some(abort) = abort {
            abort.abort();
        }
    }

    pub fn shut_down(&self) {
        lock(&self.host).take();
    }

    fn register(&self, abort: AbortHandle) -> u32 {
        let mut running = lock(&self.running);
        loop {
            let job = self.started.fetch_add(1, Relaxed) % JOB_NUMBERS;
            // A long job can outlast a whole round of numbers.
            if let Entry::Vacant(free) = running.entry(job) {
                free.insert(abort);
                return job;
            }
        }
    }

    fn report(&self, job: u32, outcome: Outcome) {
        lock(&self.running).remove(&job);
        if let Some(host) = &*lock(&self.host) {
            host.reporter.call(outcome.into_report(job), ThreadsafeFunctionCallMode::NonBlocking);
        }
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
