//! The filter that a call is for. A `Filter` and the streams that it returns each hold one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::lane::{Lane, Op, PendingReply};
use crate::reply::Outcome;
use crate::session::Session;
use crate::{Answer, Error, ErrorKind, KeyBatch, Reply, Result};

/// A filter's name, the way to its server, and what the latest add said of its rate.
#[derive(Clone)]
pub(crate) struct NamedFilter {
    pub session: Session,
    pub name: Arc<str>,
    /// The bits of an `f64`: the rate if over capacity, otherwise 0.
    excess_rate: Arc<AtomicU64>,
}

impl NamedFilter {
    pub fn new(session: Session, name: &str) -> Self {
        Self { session, name: name.into(), excess_rate: Arc::default() }
    }

    pub fn over_capacity(&self) -> Option<f64> {
        let rate = f64::from_bits(self.excess_rate.load(Ordering::Relaxed));
        (rate > 0.0).then_some(rate)
    }

    pub fn note_over_capacity(&self, rate: Option<f64>) {
        self.excess_rate.store(rate.unwrap_or(0.0).to_bits(), Ordering::Relaxed);
    }

    /// Queues a batch on `lane`, unless the wire could not carry it faithfully.
    pub fn submit(&self, lane: &Lane, batch: KeyBatch) -> Result<PendingReply> {
        // In a stream an empty name means that of the message before: another caller's filter.
        if self.name.is_empty() {
            return Err(Error::new(ErrorKind::InvalidName, "the filter's name is empty"));
        }
        batch.check_one_type()?;
        Ok(lane.submit(Arc::clone(&self.name), batch))
    }

    pub fn receive<A: Answer>(&self, op: Op, batch: KeyBatch, outcome: Outcome) -> Reply<A> {
        if op != Op::Contains {
            self.note_over_capacity(outcome.over_capacity);
        }
        Reply::new(batch, outcome)
    }
}
