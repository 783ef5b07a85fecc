//! What the server needs from the machine. Tests replace each part with a simulated one.

mod clock;
mod direct;
mod disk;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

#[cfg(test)]
pub(crate) use clock::StoredSetting;
pub use clock::{Reading, SteadyClock};
pub(crate) use disk::Cursor;
pub use disk::{Disk, File};
use tokio::task::JoinError;
use tonic::transport::{Channel, Endpoint};
use uuid::Uuid;

#[derive(Clone)]
pub struct Platform {
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<SteadyClock>,
    /// Never the same twice, on any replica.
    pub new_id: Arc<dyn Fn() -> Uuid + Send + Sync>,
    /// A channel to another replica, which connects when it is first used.
    pub dial: Arc<dyn Fn(Endpoint) -> Channel + Send + Sync>,
    pub workers: Workers,
    /// Never set by the program. The simulation sets it, to show that its checks can fail.
    pub left_out: Option<Safeguard>,
}

/// A step of the writer's protocol whose absence no test can fake from outside.
#[derive(Clone, Copy, PartialEq)]
pub enum Safeguard {
    /// Replicas refuse a writer whose term is over.
    Fence,
    /// A new writer asks a majority until it has caught up.
    CatchUp,
    /// A new writer leaves space in layers for the keys that earlier ones had in flight.
    SetAside,
    /// An add is acknowledged only within its filter's lease.
    Lease,
    /// A replica answers by a policy or a template only if a majority has the same.
    Revision,
    /// A replica gives a subscriber a mark only once it has all that a majority has.
    Mark,
    /// A rename removes the parts of the filter that it replaces from the other shards first.
    RemoveReplaced,
}

/// Where long work runs. Such work never waits for a task, so a simulation can run it in place.
#[derive(Clone, Copy)]
pub enum Workers {
    Threads,
    /// On the caller's thread, after a pause that stands for the time that it would take.
    InPlace(fn() -> Duration),
}

impl Platform {
    /// The real machine. Creates and locks `data_dir`.
    #[expect(clippy::disallowed_methods, reason = "this is where ids come from")]
    pub fn system(data_dir: &Path) -> io::Result<Self> {
        Ok(Self {
            disk: Arc::new(disk::Directory::lock(data_dir)?),
            clock: Arc::new(SteadyClock::system()),
            new_id: Arc::new(Uuid::new_v4),
            dial: Arc::new(|endpoint| endpoint.connect_lazy()),
            workers: Workers::Threads,
            left_out: None,
        })
    }

    /// A random number that is never the same twice, for all practical purposes.
    pub(crate) fn new_number(&self) -> u64 {
        let (high, low) = (self.new_id)().as_u64_pair();
        high ^ low
    }

    pub(crate) fn keeps(&self, safeguard: Safeguard) -> bool {
        self.left_out != Some(safeguard)
    }
}

impl Workers {
    /// Runs `work` without blocking the async runtime.
    pub(crate) async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        match self {
            Self::Threads => tokio::task::spawn_blocking(work).await,
            Self::InPlace(pause) => {
                tokio::time::sleep(pause()).await;
                Ok(work())
            }
        }
    }
}
