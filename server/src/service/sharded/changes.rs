//! Taking a create, clear, update, rename or delete through all shards, from the first.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::Part;
use futures_util::future::{join_all, try_join_all};
use tokio::time::{Instant, sleep};

use super::sender::{TaskSender, may_pass};
use super::tasks::Task;
use crate::catalog::{
    Advance, ChangeId, Command, Name, OpenChange, Phase, Plan, Record, Refusal, Step,
};
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::platform::Safeguard;
use crate::service::backend::{Backend, Consistency};
use crate::store::Store;

/// A change that is in another's way for this long is finished by that other.
const PATIENCE_WITH_OTHERS: Duration = Duration::from_secs(1);
/// For an import, from its last sign of life.
const PATIENCE_WITH_OTHERS_IMPORTS: Duration = Duration::from_secs(5);
const POLL_PERIOD: Duration = Duration::from_millis(5);

pub(super) struct Changes {
    pub(super) store: Arc<Store>,
    pub(super) backend: Arc<Backend>,
    pub(super) sender: Arc<TaskSender>,
}

/// What a command finds, once no change to its names is open.
enum Way {
    Clear,
    /// The same change had broken off, and is now finished. It left this first part, if any.
    Done(Option<Record>),
}

impl Changes {
    /// Returns the first part of the filter that `command` leaves or deletes.
    pub(super) async fn make(self: Arc<Self>, mut command: Command) -> Result<Option<Record>> {
        // An add may send it twice, and a filter that was deleted in between must not get its uid back.
        if let Command::CreateByTemplate { uid, .. } = &mut command {
            *uid = (self.store.platform.new_id)();
        }
        let id = (self.store.platform.new_id)();
        loop {
            if let Way::Done(record) = self.clear_the_way(&command).await? {
                return Ok(record);
            }
            let part_count = self.sender.shards.part_count_for_new_filters();
            let ready = self.check_can_begin(&command, part_count).await;
            let begin = Command::BeginChange { id, command: command.clone().into(), part_count };
            let (changes, command) = (Arc::clone(&self), command.clone());
            let outcome = match ready {
                Ok(Some(kept)) => return Ok(Some(kept)),
                // A task, so that a caller who leaves does not leave it half done.
                Ok(None) => {
                    tokio::spawn(async move { changes.begin_and_finish(id, begin, &command).await })
                        .await?
                }
                Err(error) => Err(error),
            };
            match outcome {
                // Another has begun first.
                Err(error) if error.reason() == ErrorReason::Busy => {}
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn begin_import(
        &self,
        id: ChangeId,
        name: Name,
        part_count: u16,
    ) -> Result<Step> {
        let begin = Command::BeginImport { id, name: name.clone(), part_count };
        self.clear_the_way(&begin).await?;
        self.check_shards(part_count, true).await?;
        self.execute_here(begin).await?;
        let change = self.find_open(id, &name).await?.ok_or(Refusal::Changing(name))?;
        Ok(self.step_of(&change, Phase::Apply))
    }

    pub(super) async fn end_import(
        &self,
        id: ChangeId,
        name: Name,
        has_succeeded: bool,
    ) -> Result<()> {
        let change = self.find_open(id, &name).await?.ok_or(Refusal::Changing(name))?;
        if has_succeeded {
            self.advance(&change, Advance::End).await
        } else {
            self.undo(&change).await
        }
    }

    /// Takes all steps and ends `change`, unless someone else does first. An import is undone.
    /// A create that a shard refuses is undone too, and gives that refusal.
    pub(super) async fn finish(&self, change: &OpenChange) -> Result<()> {
        let name = || change.name.clone();
        let apply = |command: Command| self.take_steps_first_last(change, command);
        match &change.plan {
            Plan::Import { .. } | Plan::Undo => return self.undo(change).await,
            Plan::Create { record } => self.create(change, *record).await?,
            Plan::Delete { .. } => apply(Command::RemovePart { name: name() }).await?,
            &Plan::Clear { old_uid, new_uid } => {
                apply(Command::Clear { name: name(), expected: Some(old_uid), new_uid }).await?;
            }
            &Plan::Update { edit } => apply(Command::Update { name: name(), edit }).await?,
            Plan::Rename { new_name, replaced_parts, .. } => {
                self.rename(change, new_name, *replaced_parts).await?
            }
        }
        self.advance(change, Advance::End).await
    }

    async fn begin_and_finish(
        &self,
        id: ChangeId,
        begin: Command,
        command: &Command,
    ) -> Result<Option<Record>> {
        let record = self.execute_here(begin).await?;
        let Some(name) = command.names().next() else { return Ok(record) };
        let is_made = record.is_some_and(|record| Some(record.uid) == command.created_uid());
        if let Some(change) = self.find_open(id, name).await.map_err(broke_off)? {
            match self.finish(&change).await {
                Ok(()) if is_made => {
                    return Ok(
                        record.map(|it| it.of_part(Part { index: 0, count: change.part_count }))
                    );
                }
                // Busy means that someone else has ended it.
                Err(error) if error.reason() != ErrorReason::Busy => return Err(error),
                _ => {}
            }
        }
        if !is_made {
            return Ok(record);
        }
        // That other may have undone it.
        self.sync_catalog().await.map_err(broke_off)?;
        let is_open = self.store.manifest.catalog(|it| it.sharding().open_change(name).is_some());
        let made =
            self.record_of(name).filter(|it| !is_open && Some(it.uid) == command.created_uid());
        made.map(Some).ok_or_else(|| Error::Interrupted("another call has changed the name".into()))
    }

    /// Waits until no change to the names of `command` is open.
    async fn clear_the_way(&self, command: &Command) -> Result<Way> {
        let mut awaited: Option<(OpenChange, Instant)> = None;
        loop {
            self.sync_catalog().await.map_err(Error::before_any_change)?;
            let open = self.store.manifest.catalog(|catalog| {
                let change = command.names().find_map(|it| catalog.sharding().open_change(it))?;
                // Now, since the name may mean another filter as soon as the change has ended.
                Some((change.clone(), catalog.record_left_by(change)))
            });
            let Some((change, left)) = open else { return Ok(Way::Clear) };
            awaited.take_if(|(first_seen, _)| first_seen.id != change.id);
            let (first_seen, since) = awaited.get_or_insert((change.clone(), Instant::now()));
            let patience = match change.plan {
                // It is running, and finishing it would undo it.
                Plan::Import { .. } if change != *first_seen => {
                    return Err(Refusal::Changing(change.name).into());
                }
                Plan::Import { .. } => PATIENCE_WITH_OTHERS_IMPORTS,
                _ => PATIENCE_WITH_OTHERS,
            };
            if since.elapsed() < patience {
                sleep(POLL_PERIOD).await;
                continue;
            }
            let is_same = does_the_same(&change, command);
            match self.finish(&change).await {
                Ok(()) if is_same => return Ok(Way::Done(left)),
                Err(error) if error.is_uncertain() && is_same => return Err(error),
                Err(error) if error.is_uncertain() => {
                    let why = format!(
                        "an earlier change to {} is in the way, and {error}",
                        change.name.quoted()
                    );
                    return Err(Error::Relayed { reason: ErrorReason::NoWriter, message: why });
                }
                _ => {}
            }
        }
    }

    /// Refuses what would break off, or be refused. Returns the filter that a create keeps.
    async fn check_can_begin(
        &self,
        command: &Command,
        new_part_count: u16,
    ) -> Result<Option<Record>> {
        let effect = self.store.manifest.catalog(|it| it.check_begin(command, it.time()))?;
        let part_count = match (command.created_uid(), effect.record) {
            (Some(uid), Some(kept)) if uid != kept.uid => return Ok(Some(kept)),
            (Some(_), Some(new)) => new.spec.part_count_on(new_part_count),
            _ => command
                .names()
                .filter_map(|name| Some(self.record_of(name)?.part().count))
                .max()
                .unwrap_or(1),
        };
        // A delete that waits for a disk does no harm, and it frees the others.
        let needs_disk = !matches!(command, Command::Delete { .. });
        self.check_shards(part_count, needs_disk).await.map(|()| None)
    }

    /// Without it, a change could take a filter away until this server's disk is mended.
    pub(super) async fn check_own_disk(&self) -> Result<()> {
        self.store.blocking(|store| store.disk_guard.check_takes_changes()).await
    }

    async fn check_shards(&self, count: u16, needs_disk: bool) -> Result<()> {
        if needs_disk {
            self.check_own_disk().await.map_err(on_first_shard)?;
        }
        let check = Task::Check { needs_disk };
        let checks = (1..count).map(|shard| self.sender.read::<()>(shard, &check));
        try_join_all(checks).await.map(drop)
    }

    async fn create(&self, change: &OpenChange, whole: Record) -> Result<()> {
        let creates = Part::all(change.part_count).map(|part| {
            let create = Command::Create {
                name: change.name.clone(),
                record: whole.of_part(part),
                or_keep: false,
            };
            self.take_step(part.index, self.step_of(change, Phase::Apply), create)
        });
        let errors = join_all(creates).await.into_iter().filter_map(Result::err);
        let is_refusal = |error: &Error| !may_pass(error) && !error.is_shard_down();
        match errors.max_by_key(is_refusal) {
            None => Ok(()),
            Some(error) if is_refusal(&error) => self.undo(change).await.and(Err(error)),
            Some(error) => Err(broke_off(error)),
        }
    }

    /// The old filter's parts go before any new one has their name, since a key may belong to
    /// another shard in each. On the first shard the name never means nothing, which a template
    /// would make an empty filter.
    async fn rename(
        &self,
        change: &OpenChange,
        new_name: &Name,
        replaced_parts: u16,
    ) -> Result<()> {
        let remove = Command::RemovePart { name: new_name.clone() };
        let remove_replaced =
            || self.take_steps(change, Phase::RemoveReplaced, 1..replaced_parts, &remove);
        if self.store.platform.keeps(Safeguard::RemoveReplaced) {
            remove_replaced().await?;
        }
        let (name, new_name) = (change.name.clone(), new_name.clone());
        let rename = Command::Rename { name, expected: None, new_name, replace: true };
        self.take_steps(change, Phase::Apply, 0..1, &rename).await?;
        self.take_steps(change, Phase::Apply, 1..change.part_count, &rename).await
    }

    async fn undo(&self, change: &OpenChange) -> Result<()> {
        self.advance(change, Advance::Undo).await?;
        let remove = Command::RemovePart { name: change.name.clone() };
        self.take_steps(change, Phase::Undo, 0..change.part_count, &remove).await?;
        match self.advance(change, Advance::EndUndone).await {
            Err(error) if error.reason() == ErrorReason::Busy => Ok(()),
            outcome => outcome,
        }
    }

    /// The first part keeps the time, so an idle time must start there only once all parts have it.
    async fn take_steps_first_last(&self, change: &OpenChange, command: Command) -> Result<()> {
        self.take_steps(change, Phase::Apply, 1..change.part_count, &command).await?;
        self.take_steps(change, Phase::Apply, 0..1, &command).await
    }

    async fn take_steps(
        &self,
        change: &OpenChange,
        phase: Phase,
        shards: Range<u16>,
        command: &Command,
    ) -> Result<()> {
        let step = self.step_of(change, phase);
        let steps = shards.map(|shard| self.take_step(shard, step, command.clone()));
        join_all(steps).await.into_iter().collect::<Result<()>>().map_err(broke_off)
    }

    async fn take_step(&self, shard: u16, step: Step, command: Command) -> Result<()> {
        let command = Command::Step { step, command: command.into() };
        if shard == 0 {
            return self.execute_here(command).await.map(drop);
        }
        self.sender.change(shard, &Task::Execute(command)).await
    }

    /// Fails as busy if the change is no longer as that needs it.
    async fn advance(&self, change: &OpenChange, advance: Advance) -> Result<()> {
        let command = Command::Advance { id: change.id, name: change.name.clone(), advance };
        match self.execute_here(command).await {
            Err(error) if error.reason() != ErrorReason::Busy => Err(broke_off(error)),
            outcome => outcome.map(drop),
        }
    }

    /// None if it has ended.
    async fn find_open(&self, id: ChangeId, name: &Name) -> Result<Option<OpenChange>> {
        let find = || {
            self.store
                .manifest
                .catalog(|it| it.sharding().open_change(name).filter(|it| it.id == id).cloned())
        };
        if find().is_none() {
            self.sync_catalog().await?;
        }
        Ok(find())
    }

    async fn execute_here(&self, command: Command) -> Result<Option<Record>> {
        self.backend.execute_for_shards(command).await.map_err(on_first_shard)
    }

    async fn sync_catalog(&self) -> Result<()> {
        self.backend.sync_catalog(Consistency::Majority).await.map_err(on_first_shard)
    }

    fn step_of(&self, change: &OpenChange, phase: Phase) -> Step {
        self.store.manifest.catalog(|catalog| catalog.sharding().step_of(change, phase))
    }

    fn record_of(&self, name: &Name) -> Option<Record> {
        self.store.manifest.catalog(|catalog| catalog.get(name).ok().map(|record| **record))
    }
}

fn does_the_same(change: &OpenChange, command: &Command) -> bool {
    let (uid, expected) = match (&change.plan, command) {
        (Plan::Delete { uid }, Command::Delete { expected, .. })
        | (Plan::Clear { old_uid: uid, .. }, Command::Clear { expected, .. }) => (uid, expected),
        (
            Plan::Rename { uid, new_name: begun, .. },
            Command::Rename { name, expected, new_name, .. },
        ) if change.name == *name && begun == new_name => (uid, expected),
        _ => return false,
    };
    expected.is_none_or(|it| it == *uid)
}

fn on_first_shard(error: Error) -> Error {
    error.on_shard(0)
}

fn broke_off(error: Error) -> Error {
    let message = format!(
        "the change has not reached every shard, and will be finished when it can be: {error}"
    );
    Error::Relayed { reason: ErrorReason::Interrupted, message }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Uid;

    #[test]
    fn a_change_that_another_began_is_the_same_only_for_the_uid_that_is_expected() {
        let [name, new_name] = ["a", "b"].map(|it| Name::trusted(it.into()));
        let [uid, other, new_uid] = [1, 2, 3].map(Uid::from_u128);
        for (expected, is_same) in [(None, true), (Some(uid), true), (Some(other), false)] {
            let pairs = [
                (Plan::Delete { uid }, Command::Delete { name: name.clone(), expected }),
                (
                    Plan::Clear { old_uid: uid, new_uid },
                    Command::Clear { name: name.clone(), expected, new_uid },
                ),
                (
                    Plan::Rename { uid, new_name: new_name.clone(), replaced_parts: 0 },
                    Command::Rename {
                        name: name.clone(),
                        expected,
                        new_name: new_name.clone(),
                        replace: false,
                    },
                ),
            ];
            for (plan, command) in pairs {
                let (id, name) = (ChangeId::nil(), name.clone());
                let open = OpenChange { id, number: 1, name, part_count: 2, plan };
                assert_eq!(does_the_same(&open, &command), is_same, "{open:?}, {expected:?}");
            }
        }
    }
}
