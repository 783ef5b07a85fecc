//! Deciding a group of requests against the catalog and the limits, so that they can share one write.

use std::collections::{BTreeMap, BTreeSet};

use bloomsmith_filter::{Filter, Part, Spec};
use bytesize::ByteSize;

use super::clock::WriterClock;
use super::queue::{ChangeRequest, ClaimRequest, Held, Replier, send_reply};
use crate::catalog::{
    Change, ClaimChange, Command, CommandEffect, MAX_TEMPLATES, Moment, Name, Prefix, Record,
    Template, Uid,
};
use crate::error::{Error, Result};
use crate::limits::StorageLimits;
use crate::store::Store;

/// Decisions that their callers may hear only once the group's write has succeeded.
#[derive(Default)]
pub(super) struct HeldReplies(Vec<HeldReply>);

/// Is given the error with which the group failed, if it did.
type HeldReply = Box<dyn FnOnce(Option<&Error>) + Send>;

impl HeldReplies {
    fn push<T: Send + 'static>(&mut self, reply: Replier<T>, decision: Result<T>) {
        self.0.push(Box::new(move |failure| {
            let outcome = match (failure, decision) {
                (None, decision) => decision,
                (Some(failure), Ok(_)) => Err(failure.copy()),
                // The refusal may follow from a catalog that is out of date, but it changed nothing.
                (Some(failure), Err(_)) => Err(failure.copy().before_any_change()),
            };
            send_reply(reply, outcome);
        }));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn send(self, outcome: &Result<()>) {
        for reply in self.0 {
            reply(outcome.as_ref().err());
        }
    }
}

#[derive(Default)]
pub(super) struct Decisions {
    pub(super) changes: Vec<Change>,
    /// Those whose records the changes touch.
    pub(super) names: BTreeSet<Name>,
    pub(super) new_uids: Vec<Uid>,
    /// Due once a majority has stored the changes.
    pub(super) claim_replies: HeldReplies,
    /// Due once a majority has applied them.
    pub(super) replies: HeldReplies,
    pub(super) held: Vec<Held>,
    /// Commands that depend on what an earlier one of the group changes.
    pub(super) postponed: Vec<ChangeRequest>,
}

/// Blocks.
pub(super) fn decide(
    store: &Store,
    limits: StorageLimits,
    clock: &WriterClock,
    requests: Vec<ChangeRequest>,
) -> Decisions {
    let mut decider = Decider {
        store,
        limits,
        now: clock.now(store),
        has_noted_time: false,
        filter_count: store.manifest.filter_count(),
        changes_template: false,
        renewed: BTreeMap::new(),
        decisions: Decisions::default(),
    };
    for request in requests {
        if !request.is_abandoned() {
            decider.decide(request);
        }
    }
    decider.decisions
}

/// What the changes so far free counts from the next group on.
struct Decider<'a> {
    store: &'a Store,
    limits: StorageLimits,
    now: Moment,
    has_noted_time: bool,
    /// As it will be after the changes so far.
    filter_count: usize,
    changes_template: bool,
    renewed: BTreeMap<Name, Uid>,
    decisions: Decisions,
}

impl Decider<'_> {
    fn decide(&mut self, request: ChangeRequest) {
        match request {
            // One renewal serves all the adds that wait for it.
            ChangeRequest::Command { command: Command::Renew { name, uid }, reply, .. }
                if self.renewed.get(&name) == Some(&uid) =>
            {
                self.decisions.replies.push(reply, Ok(None));
            }
            ChangeRequest::Command { ref command, .. } if self.must_wait(command) => {
                self.decisions.postponed.push(request);
            }
            ChangeRequest::Command { command, import, reply } => {
                let decision = self.decide_command(command, import);
                self.decisions.replies.push(reply, decision);
            }
            // It was judged when it was prepared.
            ChangeRequest::Merge { uid, prepared, held, reply } => {
                self.decisions.changes.push(Change::Merge { uid, prepared });
                self.decisions.held.push(held);
                self.decisions.replies.push(reply, Ok(()));
            }
            ChangeRequest::Claim { claim, reply } => match self.decide_claim(claim) {
                Ok(bytes) => self.decisions.claim_replies.push(reply, Ok(bytes)),
                Err(refusal) => send_reply(reply, Err(refusal)),
            },
            ChangeRequest::LowerClaim { change, reply } => {
                self.decisions.changes.push(Change::Claim(change));
                self.decisions.claim_replies.push(reply, Ok(()));
            }
            ChangeRequest::NoteTime { reply } => {
                self.note_time();
                self.decisions.claim_replies.push(reply, Ok(()));
            }
        }
    }

    /// Each command is checked against the catalog as it was before the group.
    fn must_wait(&self, command: &Command) -> bool {
        let changed = &self.decisions.names;
        self.changes_template
            || (command.prefix().is_some() && !changed.is_empty())
            || command.names().any(|name| changed.contains(name))
    }

    fn note_time(&mut self) {
        if !self.has_noted_time {
            self.has_noted_time = true;
            self.decisions.changes.push(Change::Time(self.now));
        }
    }

    /// Returns the filter that it leaves or deletes, if any.
    fn decide_command(&mut self, command: Command, import: Option<Held>) -> Result<Option<Record>> {
        let CommandEffect { record, retired } =
            self.store.manifest.catalog(|catalog| match &command {
                Command::BeginChange { command, .. } => catalog.check_begin(command, self.now),
                command => catalog.check(command, self.now),
            })?;
        let is_step = matches!(command, Command::Step { .. });
        match (command.inner(), record) {
            (Command::Create { name, .. } | Command::CreateByTemplate { name, .. }, Some(made)) => {
                // Otherwise the filter exists already, so nothing changes.
                if command.created_uid() != Some(made.uid) {
                    return Ok(record);
                }
                match command {
                    Command::BeginChange { part_count, .. } => {
                        self.check_first_part(name, made, part_count)?
                    }
                    _ => self.decide_create(name, made, import)?,
                }
            }
            (Command::Clear { new_uid, .. }, Some(_))
                if !matches!(command, Command::BeginChange { .. }) =>
            {
                self.decisions.new_uids.push(*new_uid);
            }
            // The first shard has judged these for all, and they cannot be taken back.
            (Command::Rename { .. } | Command::Update { .. }, _) if is_step => {}
            (Command::Rename { new_name, .. }, Some(record)) => {
                self.decide_rename(record.uid, new_name, retired)?;
            }
            (Command::Update { edit, .. }, Some(edited)) => {
                edited.spec.validate()?;
                if edit.max_bytes.is_some() {
                    self.check_cap(edited)?;
                }
            }
            (Command::Renew { name, uid }, _) => {
                self.renewed.insert(name.clone(), *uid);
            }
            // A renewal or an update may have come first.
            (Command::Expire { .. }, Some(record))
                if record.expires_at().is_none_or(|time| time > self.now.running) =>
            {
                return Ok(None);
            }
            (Command::SetTemplate { prefix, template }, _) => {
                self.check_template(prefix, template)?
            }
            _ => {}
        }
        self.note_time();
        self.changes_template = command.prefix().is_some();
        self.decisions.names.extend(command.names().cloned());
        self.decisions.changes.push(Change::Command(command));
        Ok(record)
    }

    /// Spares the other shards a create that this one would refuse.
    fn check_first_part(&self, name: &Name, whole: Record, shards: u16) -> Result<()> {
        let record = whole.of_part(Part { index: 0, count: whole.spec.part_count_on(shards) });
        self.check_takes_another()?;
        self.check_cap(record)?;
        let bytes = self.bytes_at_capacity(record.spec)?;
        let limit = self.limits.memory_bytes;
        self.store.room.check_fits(bytes, limit)?;
        self.store.room.hold_filter(name, &record, bytes as u64, 0, limit).map(drop)
    }

    fn check_takes_another(&self) -> Result<()> {
        if self.filter_count >= self.limits.filters {
            return Err(Error::TooManyFilters(self.limits.filters));
        }
        Ok(())
    }

    fn decide_create(&mut self, name: &Name, record: Record, import: Option<Held>) -> Result<()> {
        self.check_takes_another()?;
        let Store { room, preparer, .. } = self.store;
        let limit = self.limits.memory_bytes;
        let promised = self.bytes_at_capacity(record.spec)?;
        let prepared = match import {
            Some(held) => held,
            None => {
                self.check_cap(record)?;
                // First, so that a refusal does not wait for the memory.
                room.check_fits(promised, limit)?;
                Box::new(preparer.prepare_create(record)?)
            }
        };
        let (allocated, base_bytes) = preparer.prepared_bytes(record.uid);
        let bytes =
            allocated.max((promised + u128::from(base_bytes)).try_into().unwrap_or(u64::MAX));
        let hold = room.hold_filter(name, &record, bytes, allocated, limit)?;
        self.filter_count += 1;
        self.decisions.held.push(Box::new((prepared, hold)));
        self.decisions.new_uids.push(record.uid);
        Ok(())
    }

    fn decide_rename(&mut self, uid: Uid, new_name: &Name, replaced: Option<Uid>) -> Result<()> {
        let Store { room, filters, .. } = self.store;
        if let Some(entry) = filters.by_uid(uid) {
            let replaced = replaced.and_then(|uid| filters.by_uid(uid));
            let hold = room.hold_rename(&entry, new_name, replaced.as_deref())?;
            self.decisions.held.push(Box::new(hold));
        }
        Ok(())
    }

    fn check_template(&self, prefix: &Prefix, template: &Template) -> Result<()> {
        let is_one_too_many = self.store.manifest.catalog(|catalog| {
            catalog.templates().len() >= MAX_TEMPLATES && !catalog.templates().contains_key(prefix)
        });
        if is_one_too_many {
            return Err(Error::OverCap(format!(
                "the limit of {MAX_TEMPLATES} templates is reached"
            )));
        }
        let Template { spec, policy, bounds } = *template;
        let count = spec.part_count_on(self.store.filters.shard_count());
        let record =
            Record { policy, ..Record::new(Uid::nil(), spec) }.of_part(Part { index: 0, count });
        self.check_cap(record)?;
        self.check_holds_one("max_total_bytes", bounds.max_total_bytes.map(u64::from), record)?;
        let memory = record.whole_bytes(self.limits.memory_bytes);
        let field =
            if count == 1 { "the server's --max-memory" } else { "all shards' --max-memory" };
        self.check_holds_one(field, Some(memory), record)
    }

    fn check_cap(&self, record: Record) -> Result<()> {
        self.check_holds_one("max_bytes", record.policy.max_bytes.map(u64::from), record)
    }

    /// Refuses a `limit` that the filter of `record` passes while it is within its capacity.
    fn check_holds_one(&self, field: &str, limit: Option<u64>, record: Record) -> Result<()> {
        let Some(limit) = limit else { return Ok(()) };
        let needed =
            record.whole_bytes(self.bytes_at_capacity(record.spec)?.try_into().unwrap_or(u64::MAX));
        if needed <= limit {
            return Ok(());
        }
        Err(Error::InvalidSpec(format!(
            "{field} is {}, but a filter of this spec needs {} ({needed} bytes)",
            ByteSize(limit),
            ByteSize(needed)
        )))
    }

    fn bytes_at_capacity(&self, spec: Spec) -> Result<u128> {
        Ok(Filter::unallocated(spec, &self.store.resources)?.growth().bytes_at_capacity())
    }

    /// Returns the bytes granted.
    fn decide_claim(&mut self, claim: ClaimRequest) -> Result<u64> {
        let ClaimRequest { uid, tenure, keys, needed_bytes, ample_bytes } = claim;
        // The claim of a filter that is gone is dropped as it is applied.
        let mut bytes = needed_bytes;
        if let Some(entry) = self.store.filters.by_uid(uid) {
            let limit = self.limits.memory_bytes;
            let (granted, hold) = self.store.room.hold_claim(&entry, bytes, ample_bytes, limit)?;
            self.decisions.held.push(Box::new(hold));
            bytes = granted;
        }
        self.decisions.changes.push(Change::Claim(ClaimChange::Set { uid, bytes, tenure, keys }));
        Ok(bytes)
    }
}
