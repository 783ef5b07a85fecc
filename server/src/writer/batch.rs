//! Deciding the requests that have queued up, so that they can share one write.

use std::collections::BTreeSet;

use bloomsmith_filter::{Error as FilterError, Filter};
use tokio::sync::oneshot;

use crate::error::{Error, Result};
use crate::replication::Capacity;
use crate::store::{
    Change, ClaimChange, Command, Name, Prepared, PreparedId, Record, Store, TenureId, Uid,
};

/// Whatever must live until it is known whether a change was applied.
pub(super) type Held = Box<dyn Send>;

pub(super) struct ClaimRequest {
    pub(super) uid: Uid,
    pub(super) tenure: TenureId,
    pub(super) keys: u64,
    pub(super) needed_bytes: u64,
    /// Granted instead while memory is plentiful, which saves later claims.
    pub(super) ample_bytes: u64,
}

pub(super) enum Request {
    /// With `import`, a create whose filter is prepared.
    Command {
        command: Command,
        import: Option<Held>,
        reply: oneshot::Sender<Result<Record>>,
    },
    Merge {
        uid: Uid,
        prepared: PreparedId,
        held: Held,
        reply: oneshot::Sender<Result<()>>,
    },
    /// The reply has the bytes granted.
    Claim {
        claim: ClaimRequest,
        reply: oneshot::Sender<Result<u64>>,
    },
    WithdrawClaim {
        change: ClaimChange,
        reply: oneshot::Sender<Result<()>>,
    },
}

impl Request {
    pub(super) fn refuse(self, error: Error) {
        match self {
            Self::Command { reply, .. } => drop(reply.send(Err(error))),
            Self::Claim { reply, .. } => drop(reply.send(Err(error))),
            Self::Merge { reply, .. } | Self::WithdrawClaim { reply, .. } => {
                drop(reply.send(Err(error)));
            }
        }
    }
}

/// Tells a caller its decision, or else the error with which the batch failed.
pub(super) type Reply = Box<dyn FnOnce(Option<&Error>) + Send>;

#[derive(Default)]
pub(super) struct Batch {
    pub(super) changes: Vec<Change>,
    /// Those that it gives a meaning or takes one from.
    pub(super) names: BTreeSet<Name>,
    pub(super) new_uids: Vec<Uid>,
    /// Due once a majority has stored the changes.
    pub(super) claim_replies: Vec<Reply>,
    /// Due once a majority has applied them.
    pub(super) replies: Vec<Reply>,
    pub(super) held: Vec<Held>,
    /// Commands on a name that an earlier one changes. They go first in the next batch.
    pub(super) postponed: Vec<Request>,
}

struct Decider<'a> {
    store: &'a Store,
    capacity: Capacity,
    /// Both as they will be after the changes so far. What those free counts from the next batch on.
    filters: usize,
    committed_bytes: u64,
    batch: Batch,
}

impl Batch {
    /// Blocks.
    pub(super) fn decide(store: &Store, capacity: Capacity, requests: Vec<Request>) -> Self {
        let mut decider = Decider {
            store,
            capacity,
            filters: store.catalog(|catalog| catalog.len()),
            committed_bytes: store.committed_bytes(),
            batch: Self::default(),
        };
        requests.into_iter().for_each(|request| decider.take(request));
        decider.batch
    }
}

/// Refuses `needed` more bytes, unless they fit in `capacity` beside the `committed` ones.
pub(super) fn check_memory(capacity: Capacity, committed: u64, needed: u128) -> Result<()> {
    let limit = capacity.memory_bytes;
    let free = limit.saturating_sub(committed);
    if needed > u128::from(free) {
        return Err(FilterError::OverBudget { needed, free, limit }.into());
    }
    Ok(())
}

impl Decider<'_> {
    fn take(&mut self, request: Request) {
        match request {
            Request::Command { ref reply, .. } if reply.is_closed() => {}
            Request::Merge { ref reply, .. } if reply.is_closed() => {}
            Request::Claim { ref reply, .. } if reply.is_closed() => {}
            Request::Command { ref command, .. }
                if command.names().any(|name| self.batch.names.contains(name)) =>
            {
                self.batch.postponed.push(request);
            }
            Request::Command { command, import, reply } => {
                let decision = self.command(command, import);
                self.batch.replies.push(reply_with(reply, decision));
            }
            Request::Merge { uid, prepared, held, reply } => {
                self.batch.changes.push(Change::Merge { uid, prepared });
                self.batch.held.push(held);
                self.batch.replies.push(reply_with(reply, Ok(())));
            }
            Request::Claim { claim, reply } => match self.claim(claim) {
                Ok(bytes) => self.batch.claim_replies.push(reply_with(reply, Ok(bytes))),
                refusal => drop(reply.send(refusal)),
            },
            Request::WithdrawClaim { change, reply } => {
                self.batch.changes.push(Change::Claim(change));
                self.batch.claim_replies.push(reply_with(reply, Ok(())));
            }
        }
    }

    fn command(&mut self, command: Command, import: Option<Held>) -> Result<Record> {
        let record = self.store.catalog(|catalog| catalog.check(&command))?.record;
        match &command {
            Command::Create { record: asked, .. } if asked.uid != record.uid => return Ok(record),
            Command::Create { .. } => {
                if self.filters >= self.capacity.filters {
                    return Err(Error::TooManyFilters(self.capacity.filters));
                }
                let held = match import {
                    Some(held) => self.check_import(record).map(|()| held)?,
                    None => Box::new(self.allocate(record)?),
                };
                self.filters += 1;
                self.batch.held.push(held);
                self.batch.new_uids.push(record.uid);
            }
            Command::Clear { .. } => self.batch.new_uids.push(record.uid),
            Command::Rename { .. } | Command::Delete { .. } => {}
        }
        self.batch.names.extend(command.names().cloned());
        self.batch.changes.push(Change::Command(command));
        Ok(record)
    }

    fn allocate(&mut self, record: Record) -> Result<Prepared> {
        let needed = Filter::unallocated(record.spec, self.store.resources())?.bytes_at_capacity();
        check_memory(self.capacity, self.committed_bytes, needed)?;
        let prepared = self.store.prepare_filter(record)?;
        // A window takes its memory slot by slot.
        if record.spec.window.is_none() {
            self.committed_bytes += needed as u64;
        }
        Ok(prepared)
    }

    /// An import is in memory already, but claims may have been granted while it was loaded.
    fn check_import(&self, record: Record) -> Result<()> {
        let own = self.store.prepared_bytes(record.uid);
        check_memory(self.capacity, self.committed_bytes.saturating_sub(own), own.into())
    }

    fn claim(&mut self, claim: ClaimRequest) -> Result<u64> {
        let ClaimRequest { uid, tenure, keys, needed_bytes, ample_bytes } = claim;
        let size = self.store.entry(uid).map_or(0, |entry| entry.filter.size_bytes());
        let counted =
            self.store.claims(|claims| claims.get(uid).map_or(0, |it| it.bytes)).max(size);
        let more = |bytes: u64| bytes.saturating_sub(counted);
        check_memory(self.capacity, self.committed_bytes, more(needed_bytes).into())?;
        let is_plentiful = self.committed_bytes.saturating_add(more(ample_bytes))
            <= self.capacity.memory_bytes / 2;
        let bytes = needed_bytes.max(if is_plentiful { ample_bytes } else { 0 });
        self.committed_bytes += more(bytes);
        self.batch.changes.push(Change::Claim(ClaimChange::Set { uid, bytes, tenure, keys }));
        Ok(bytes)
    }
}

fn reply_with<T: Send + 'static>(reply: oneshot::Sender<Result<T>>, decision: Result<T>) -> Reply {
    Box::new(move |failure| {
        let outcome = match (failure, decision) {
            (None, decision) => decision,
            (Some(failure), Ok(_)) => Err(failure.copy()),
            // It may follow from a catalog that is out of date, but it changed nothing.
            (Some(failure), Err(_)) => Err(failure.copy().before_any_change()),
        };
        // The caller may have gone.
        let _ = reply.send(outcome);
    })
}
