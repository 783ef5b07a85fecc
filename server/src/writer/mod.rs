//! The writer decides every change: adds, growth, merges, imports and commands.
//!
//! A single server is always its own writer. In a cluster it is Raft's leader, which runs the same
//! code with a [`Tenure`] beside it, and the other replicas forward to it.

mod adds;
mod batch;
mod flights;
mod forwarding;
mod queue;
mod router;
mod tenure;
mod transfers;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub(crate) use adds::{Adder, Answer};
pub(crate) use forwarding::service;
#[cfg(test)]
pub(crate) use forwarding::wire_forms;
pub(crate) use router::{Router, Sequence};
pub(crate) use transfers::MergeSource;

use crate::error::Result;
use crate::replication::Capacity;
use crate::store::{Command, Record, Store, Uid};
use queue::Queue;
use tenure::Tenure;

pub(crate) struct Writer {
    store: Arc<Store>,
    queue: Queue,
    /// None on a single server.
    tenure: Option<Arc<Tenure>>,
    /// For each filter, held from judging a merge into it until its bits are set.
    merge_locks: Mutex<BTreeMap<Uid, Weak<tokio::sync::Mutex<()>>>>,
}

impl Writer {
    pub(crate) fn alone(store: Arc<Store>, capacity: Capacity) -> Arc<Self> {
        let (queue, requests) = Queue::new();
        tokio::spawn(requests.decide_alone(Arc::clone(&store), capacity));
        Arc::new(Self { store, queue, tenure: None, merge_locks: Mutex::default() })
    }

    fn in_tenure(tenure: Arc<Tenure>) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(&tenure.store),
            queue: tenure.queue.clone(),
            tenure: Some(tenure),
            merge_locks: Mutex::default(),
        })
    }

    /// Returns the filter that `command` leaves or deletes.
    pub(crate) async fn execute(&self, command: Command) -> Result<Record> {
        let _deciding = self.tenure.as_ref().map(|tenure| tenure.begin_deciding()).transpose()?;
        self.queue.command(command, None).await
    }
}
