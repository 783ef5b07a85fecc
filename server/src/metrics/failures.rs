//! Calls and adds that fail through no fault of the caller.

use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, Opts, Registry};

use super::registry::register;
use crate::contract::ErrorReason;
use crate::error::Error;

/// The reasons for which a retry does not help an add, each with its label.
const REFUSAL_CAUSES: [(ErrorReason, &str); 3] = [
    (ErrorReason::MemoryExhausted, "memory"),
    (ErrorReason::StorageFailed, "disk"),
    (ErrorReason::DataLoss, "damage"),
];

pub(crate) struct Failures {
    server_errors: IntCounter,
    /// All are there from the start, or Prometheus would miss the first increase of each.
    refused_adds: [(ErrorReason, IntCounter); REFUSAL_CAUSES.len()],
    last_refusal: Mutex<String>,
    /// Apart, since a cap that holds is no trouble for the server.
    capped_adds: IntCounter,
}

impl Failures {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let errors = IntCounter::new("server_errors_total", "Calls that the server failed.");
        let refused = Opts::new("refused_adds_total", "Batches that the server could not hold.");
        let refused = register(registry, IntCounterVec::new(refused, &["cause"]))?;
        let capped =
            IntCounter::new("capped_adds_total", "Batches that a cap or a template refused.");
        Ok(Self {
            capped_adds: register(registry, capped)?,
            server_errors: register(registry, errors)?,
            refused_adds: REFUSAL_CAUSES
                .map(|(reason, cause)| (reason, refused.with_label_values(&[cause]))),
            last_refusal: Mutex::default(),
        })
    }

    pub(super) fn note_call(&self, code: &str) {
        if matches!(
            code,
            "Unavailable"
                | "ResourceExhausted"
                | "DeadlineExceeded"
                | "DataLoss"
                | "Internal"
                | "Unknown"
        ) {
            self.server_errors.inc();
        }
    }

    pub(crate) fn note_failed_add(&self, error: &Error) {
        let error = if let Error::PartlyAdded(cause) = error { cause } else { error };
        self.capped_adds.inc_by((error.reason() == ErrorReason::OverCap).into());
        let refusals = self.refused_adds.iter().find(|(reason, _)| *reason == error.reason());
        if let Some((_, count)) = refusals {
            *self.last_refusal.lock() = error.to_string();
            count.inc();
        }
    }

    pub(crate) fn server_errors(&self) -> u64 {
        self.server_errors.get()
    }

    pub(crate) fn refused_adds(&self) -> u64 {
        self.refused_adds.iter().map(|(_, count)| count.get()).sum()
    }

    pub(crate) fn last_refusal(&self) -> String {
        self.last_refusal.lock().clone()
    }
}
