//! What the updaters of one copy share.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::oneshot;

use super::state::State;
use crate::{Error, ErrorKind, Filter, Result};

pub(super) struct Task {
    /// At majority consistency.
    pub filter: Filter,
    pub max_bytes: u64,
    pub state: Arc<State>,
    /// Told once every part has had a mark, or of an error that ends the wait for that.
    pub first_outcome: Mutex<Option<oneshot::Sender<Result<()>>>>,
}

impl Task {
    pub fn check_fits(&self, needed: u128) -> Result<()> {
        let (name, max_bytes) = (self.filter.name(), self.max_bytes);
        if needed <= max_bytes.into() {
            return Ok(());
        }
        let message =
            format!("a copy of {name:?} needs {needed} bytes, and its max_bytes is {max_bytes}");
        Err(Error::new(ErrorKind::MemoryExhausted, message))
    }

    pub fn tell_if_complete(&self) {
        self.tell(|| self.state.age().map(|_| Ok(())));
    }

    pub fn tell_failure(&self, error: &Error) {
        self.tell(|| Some(Err(error.clone().with_uncertainty(false))));
    }

    /// `outcome` is asked only until there has been one.
    fn tell(&self, outcome: impl FnOnce() -> Option<Result<()>>) {
        let mut waiting = self.first_outcome.lock().unwrap_or_else(PoisonError::into_inner);
        if waiting.is_some()
            && let Some(outcome) = outcome()
            && let Some(waiting) = waiting.take()
        {
            // Nobody may be waiting.
            let _ = waiting.send(outcome);
        }
    }
}
