//! A client's Tokio runtime, and which thread drives it.
//!
//! A blocking caller drives the runtime itself, which saves two switches of thread for each call.
//! While there are no such callers a keeper thread does, so that pings are answered and broken
//! streams are noticed. Under asyncio the keeper does all the work. It never touches Python.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, thread};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;

/// The keeper takes over after this long without a blocking call.
const IDLE_TIME: Duration = Duration::from_millis(5);

/// Dropping it ends the keeper, and with it every connection.
pub struct Engine(Arc<Shared>);

struct Shared {
    runtime: Runtime,
    keeper_drives: AtomicBool,
    dismiss_keeper: Notify,
    was_used: AtomicBool,
    is_stopped: AtomicBool,
}

impl Engine {
    pub fn start() -> io::Result<Self> {
        let shared = Arc::new(Shared {
            runtime: Builder::new_current_thread().enable_all().build()?,
            keeper_drives: AtomicBool::new(false),
            dismiss_keeper: Notify::new(),
            was_used: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
        });
        let kept = Arc::clone(&shared);
        thread::Builder::new().name("bloomsmith".into()).spawn(move || kept.keep())?;
        Ok(Self(shared))
    }

    /// Runs a future on this thread. Of several callers, Tokio lets one drive for all.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.0.was_used.store(true, Ordering::Relaxed);
        if self.0.keeper_drives.swap(false, Ordering::Relaxed) {
            self.0.dismiss_keeper.notify_one();
        }
        self.0.runtime.block_on(future)
    }

    pub fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        self.0.runtime.spawn(future);
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.0.is_stopped.store(true, Ordering::Release);
        self.0.dismiss_keeper.notify_one();
    }
}

impl Shared {
    fn keep(&self) {
        while !self.is_stopped.load(Ordering::Acquire) {
            if self.was_used.swap(false, Ordering::Relaxed) {
                thread::sleep(IDLE_TIME);
            } else {
                self.keeper_drives.store(true, Ordering::Relaxed);
                self.runtime.block_on(self.dismiss_keeper.notified());
            }
        }
    }
}
