//! Which name means which filter: a state machine, driven by commands and by nothing else.
//! Nothing here does I/O, so the same commands give the same catalog on every replica.

mod change;
mod claims;
mod command;
mod moment;
mod name;
mod policy;
mod prefix;
mod record;
mod sharding;
mod template;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use bloomsmith_filter::{Scheme, Size, Spec};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use change::{Change, PreparedId};
pub use claims::{Claim, ClaimChange, Claims, TenureId};
pub use command::{Advance, Command};
pub use moment::{Moment, RunningTime, WallTime};
pub(crate) use moment::{millis, wall_time};
pub use name::{InvalidName, Name, Uid};
pub(crate) use policy::is_default;
pub use policy::{Policy, PolicyEdit};
pub(crate) use prefix::longest_prefix;
pub use prefix::{InvalidPrefix, Prefix};
pub use record::{Life, Record, Share};
pub use sharding::{ChangeId, OpenChange, Phase, Plan, Seat, Sharding, Step};
pub(crate) use template::MAX_TEMPLATES;
pub use template::{Bounds, Template};

/// Why a command, or a lookup, does not apply.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no filter named {}", .0.quoted())]
    NotFound(Name),
    /// An add would create it with this spec.
    #[error("there is no filter named {}; an add would create it", .0.quoted())]
    NotYetCreated(Name, Spec),
    #[error("there is no template with the prefix {}", .0.quoted())]
    NoTemplate(Prefix),
    #[error("the filter named {} is protected; update it with --unprotect first", .0.quoted())]
    Protected(Name),
    #[error("a filter named {} already exists, with {}", .0.quoted(), describe(.1))]
    Exists(Name, Spec),
    #[error("the filter named {} has uid {actual}, not the expected {expected}", name.quoted())]
    UidMismatch { name: Name, expected: Uid, actual: Uid },
    #[error(
        "a change to the filter named {} has not reached every shard yet; try again, and see \
         `bloomsmith status` if this lasts",
        .0.quoted()
    )]
    Changing(Name),
    #[error("the filter named {} is sharded, and this server was started without --shards", .0.quoted())]
    Sharded(Name),
}

/// Fails if `name` means another filter than the one expected, if any.
pub(crate) fn check_uid(name: &Name, expected: Option<Uid>, actual: Uid) -> Result<(), Refusal> {
    match expected {
        Some(expected) if expected != actual => {
            Err(Refusal::UidMismatch { name: name.clone(), expected, actual })
        }
        _ => Ok(()),
    }
}

fn describe(spec: &Spec) -> String {
    let size = match spec.size {
        Size::Capacity { capacity, fp_rate } => format!("capacity {capacity}, fp_rate {fp_rate}"),
        Size::Raw { bits, hashes } => format!("{bits} bits, {hashes} hashes"),
    };
    let window = spec.window.map_or("no window".into(), |window| format!("window {window:?}"));
    let scheme = match spec.scheme {
        Scheme::Native { key_type, seed } => format!("key_type {key_type}, seed {seed}"),
        Scheme::Guava { funnel, .. } => format!("a Guava scheme, funnel {funnel:?}"),
        scheme => format!("scheme {}", scheme.name()),
    };
    format!("{size}, {scheme} and {window}").to_lowercase()
}

/// What a command does.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommandEffect {
    /// The filter that it leaves, or that it deletes. None for a command that changes no filter.
    pub record: Option<Record>,
    /// The uid that no name has afterwards.
    pub retired: Option<Uid>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    /// Shared with the filters in memory, and with snapshots.
    records: BTreeMap<Name, Arc<Record>>,
    rules: Rules,
}

/// What holds for all names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Rules {
    templates: BTreeMap<Prefix, Template>,
    /// Counts the changes to the templates.
    revision: u64,
    /// As a writer last told it.
    time: Moment,
    #[serde(default, skip_serializing_if = "is_default")]
    sharding: Sharding,
}

impl Catalog {
    pub(crate) fn get(&self, name: &Name) -> Result<&Arc<Record>, Refusal> {
        self.records.get(name).ok_or_else(|| match self.template_for(name) {
            Some(template) => Refusal::NotYetCreated(name.clone(), template.spec),
            None => Refusal::NotFound(name.clone()),
        })
    }

    pub(crate) fn template_for(&self, name: &Name) -> Option<&Template> {
        longest_prefix(&self.rules.templates, name.as_str()).map(|(_, template)| template)
    }

    pub fn templates(&self) -> &BTreeMap<Prefix, Template> {
        &self.rules.templates
    }

    pub(crate) fn templates_revision(&self) -> u64 {
        self.rules.revision
    }

    pub fn sharding(&self) -> &Sharding {
        &self.rules.sharding
    }

    pub(crate) fn time(&self) -> Moment {
        self.rules.time
    }

    pub(crate) fn set_time(&mut self, time: Moment) {
        self.rules.time = time;
    }

    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    pub(crate) fn check_free(&self, name: &Name) -> Result<(), Refusal> {
        match self.records.get(name) {
            Some(record) => Err(Refusal::Exists(name.clone(), record.whole_spec())),
            None => Ok(()),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty() && self.rules.templates.is_empty() && is_default(self.sharding())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, &Arc<Record>)> {
        self.records.iter()
    }

    /// The records whose names start with `prefix` and come after `after`, in order.
    pub(crate) fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: &str,
    ) -> impl Iterator<Item = (&'a Name, &'a Arc<Record>)> + use<'a> {
        let from = if after < prefix { Bound::Included(prefix) } else { Bound::Excluded(after) };
        let rest = self.records.range::<str, _>((from, Bound::Unbounded));
        rest.take_while(move |(name, _)| name.as_str().starts_with(prefix))
    }

    /// What `command` would do at the time `now`.
    pub fn check(&self, command: &Command, now: Moment) -> Result<CommandEffect, Refusal> {
        match command {
            Command::BeginChange { command, .. } => {
                self.check_begin(command, now)?;
            }
            Command::BeginImport { name, .. } => {
                self.check_not_changing(name)?;
                self.check_free(name)?;
            }
            Command::Advance { id, name, advance } => {
                self.check_advance(*id, name, *advance)?;
                let record = self.imported_record(name, *advance).map(|it| it.created(now));
                return Ok(CommandEffect { record, retired: None });
            }
            Command::Step { step, .. } if self.sharding().is_spent(*step) => {}
            // The first shard has judged it. This one may have missed the end of a protection.
            Command::Step { command, .. } => match self.check_despite_protection(command, now) {
                // This shard has lost its part, which must not keep the change from ending.
                Err(
                    Refusal::NotFound(_) | Refusal::NotYetCreated(..) | Refusal::UidMismatch { .. },
                ) => {}
                outcome => return outcome,
            },
            Command::Renew { .. } | Command::NoteWritten { .. } => {
                return self.check_here(command, now);
            }
            Command::Expire { name, .. } => {
                self.check_not_changing(name)?;
                return self.check_here(command, now);
            }
            command => {
                command.names().try_for_each(|name| self.check_whole(name))?;
                return self.check_here(command, now);
            }
        }
        Ok(CommandEffect::default())
    }

    /// What `command` would do on the first shard, if a change to do it on all were opened now.
    pub(crate) fn check_begin(
        &self,
        command: &Command,
        now: Moment,
    ) -> Result<CommandEffect, Refusal> {
        command.names().try_for_each(|name| self.check_not_changing(name))?;
        self.check_here(command, now)
    }

    /// The first part that an open clear or rename leaves, whether or not its step is taken here.
    pub(crate) fn record_left_by(&self, change: &OpenChange) -> Option<Record> {
        let record_of = |name| self.records.get(name).map(|record| **record);
        match &change.plan {
            Plan::Clear { new_uid, .. } => {
                Some(Record { uid: *new_uid, ..record_of(&change.name)? })
            }
            Plan::Rename { new_name, .. } => record_of(&change.name).or(record_of(new_name)),
            _ => None,
        }
    }

    /// What `command` would do to this catalog's own records.
    fn check_here(&self, command: &Command, now: Moment) -> Result<CommandEffect, Refusal> {
        let effect = self.check_despite_protection(command, now)?;
        let emptied = match command {
            Command::Clear { name, .. } | Command::Delete { name, .. } => name,
            Command::Rename { new_name, .. } if effect.retired.is_some() => new_name,
            _ => return Ok(effect),
        };
        if self.get(emptied)?.policy.is_protected {
            return Err(Refusal::Protected(emptied.clone()));
        }
        Ok(effect)
    }

    fn check_despite_protection(
        &self,
        command: &Command,
        now: Moment,
    ) -> Result<CommandEffect, Refusal> {
        let (record, retired) = match command {
            Command::Create { name, record, or_keep } => match self.records.get(name) {
                Some(same) if *or_keep && is_same_filter(same.whole_spec(), record.spec) => {
                    (**same, None)
                }
                _ => {
                    self.check_free(name)?;
                    (record.created(now), None)
                }
            },
            Command::CreateByTemplate { name, uid } => {
                match (self.records.get(name), self.template_for(name)) {
                    (Some(existing), _) => (**existing, None),
                    (None, Some(&Template { spec, policy, .. })) => {
                        (Record { policy, ..Record::new(*uid, spec) }.created(now), None)
                    }
                    (None, None) => return Err(Refusal::NotFound(name.clone())),
                }
            }
            Command::Clear { name, expected, new_uid } => {
                let old = self.get_expected(name, *expected)?;
                (Record { uid: *new_uid, ..old }.renewed(now), Some(old.uid))
            }
            Command::Rename { name, expected, new_name, replace } => {
                let record = self.get_expected(name, *expected)?;
                let is_taken = name != new_name && self.records.contains_key(new_name);
                if is_taken && !replace {
                    self.check_free(new_name)?;
                }
                let replaced = is_taken.then(|| self.get_expected(new_name, None)).transpose()?;
                (record, replaced.map(|replaced| replaced.uid))
            }
            Command::Delete { name, expected } => {
                let record = self.get_expected(name, *expected)?;
                (record, Some(record.uid))
            }
            Command::Expire { name, uid } => (self.get_expected(name, Some(*uid))?, Some(*uid)),
            Command::RemovePart { name } => {
                let record = **self.get(name)?;
                (record, Some(record.uid))
            }
            Command::Update { name, edit } => (self.get(name)?.edited(*edit, now), None),
            Command::Renew { name, uid } => {
                (self.get_expected(name, Some(*uid))?.renewed(now), None)
            }
            Command::NoteWritten { name, uid, time } => {
                let mut record = self.get_expected(name, Some(*uid))?;
                record.life.written = *time;
                (record, None)
            }
            Command::DeleteTemplate { prefix } if !self.rules.templates.contains_key(prefix) => {
                return Err(Refusal::NoTemplate(prefix.clone()));
            }
            Command::SetTemplate { .. }
            | Command::DeleteTemplate { .. }
            | Command::TakeSeat(_)
            | Command::BeginChange { .. }
            | Command::BeginImport { .. }
            | Command::Advance { .. }
            | Command::Step { .. } => {
                return Ok(CommandEffect::default());
            }
        };
        Ok(CommandEffect { record: Some(record), retired })
    }

    pub(crate) fn apply(&mut self, command: Command) -> Result<CommandEffect, Refusal> {
        let effect = self.check(&command, self.rules.time)?;
        self.apply_checked(command, effect);
        Ok(effect)
    }

    fn apply_checked(&mut self, command: Command, effect: CommandEffect) {
        let Rules { templates, revision, time: now, sharding } = &mut self.rules;
        match command {
            Command::Create { name, .. }
            | Command::CreateByTemplate { name, .. }
            | Command::Clear { name, .. }
            | Command::Update { name, .. }
            | Command::Renew { name, .. }
            | Command::NoteWritten { name, .. } => self.put(name, effect.record),
            Command::Rename { name, new_name, .. } => {
                self.records.remove(&name);
                self.put(new_name, effect.record);
            }
            Command::Delete { name, .. } | Command::RemovePart { name } => {
                self.records.remove(&name);
            }
            // The first part goes at once, so that no add can renew its lease.
            Command::Expire { name, uid } => {
                if let Some(Share { part, .. }) = self.records.remove(&name).and_then(|it| it.share)
                {
                    sharding.begin(uid, name, part.count, Plan::Delete { uid }, *now);
                }
            }
            Command::SetTemplate { prefix, template } => {
                templates.insert(prefix, template);
                *revision += 1;
            }
            Command::DeleteTemplate { prefix } => {
                templates.remove(&prefix);
                *revision += 1;
            }
            Command::TakeSeat(seat) => sharding.take_seat(seat),
            Command::BeginChange { id, command, part_count } => {
                self.begin(id, &command, part_count)
            }
            Command::BeginImport { id, name, part_count } => {
                sharding.begin(id, name, part_count, Plan::Import { signs_of_life: 0 }, *now);
            }
            Command::Advance { name, advance, .. } => match advance {
                Advance::SignOfLife => sharding.change_plan(&name, |plan| {
                    if let Plan::Import { signs_of_life } = plan {
                        *signs_of_life += 1;
                    }
                }),
                Advance::Undo => sharding.change_plan(&name, |plan| *plan = Plan::Undo),
                Advance::End | Advance::EndUndone => {
                    sharding.end(&name);
                    self.put(name, effect.record);
                }
            },
            Command::Step { step, command } => {
                sharding.note_taken(step);
                if effect.record.is_some() {
                    self.apply_checked(*command, effect);
                }
            }
        }
    }

    fn put(&mut self, name: Name, record: Option<Record>) {
        let Some(record) = record else { return };
        if let Some(share) = record.share {
            self.rules.sharding.note_parts(share.part.count);
        }
        self.records.insert(name, Arc::new(record));
    }

    /// Opens nothing for a create that keeps the filter which is there.
    fn begin(&mut self, id: ChangeId, command: &Command, new_part_count: u16) {
        let now = self.rules.time;
        let (Some(name), Ok(CommandEffect { record: Some(record), retired })) =
            (command.names().next(), self.check_here(command, now))
        else {
            return;
        };
        let parts_of = |name| self.records.get(name).map_or(0, |record| record.part().count);
        let mut part_count = parts_of(name);
        let plan = match command {
            // By the name and not by the uid, which a create that was sent twice finds there.
            _ if !self.records.contains_key(name) => {
                part_count = record.spec.part_count_on(new_part_count);
                Plan::Create { record }
            }
            Command::Delete { .. } => Plan::Delete { uid: record.uid },
            Command::Clear { new_uid, .. } => {
                Plan::Clear { old_uid: retired.unwrap_or_default(), new_uid: *new_uid }
            }
            Command::Update { edit, .. } => Plan::Update { edit: *edit },
            Command::Rename { new_name, .. } if new_name != name => {
                let replaced_parts = parts_of(new_name);
                Plan::Rename { uid: record.uid, new_name: new_name.clone(), replaced_parts }
            }
            _ => return,
        };
        self.rules.sharding.begin(id, name.clone(), part_count, plan, now);
    }

    fn check_advance(&self, id: ChangeId, name: &Name, advance: Advance) -> Result<(), Refusal> {
        let applies = |change: &OpenChange| match advance {
            Advance::Undo => change.is_making(),
            Advance::SignOfLife | Advance::End => change.plan != Plan::Undo,
            Advance::EndUndone => change.plan == Plan::Undo,
        };
        match self.sharding().open_change(name) {
            Some(change) if change.id == id && applies(change) => Ok(()),
            _ => Err(Refusal::Changing(name.clone())),
        }
    }

    /// The first part of an import that `advance` ends. Its times start only then.
    fn imported_record(&self, name: &Name, advance: Advance) -> Option<Record> {
        let is_import = matches!(self.sharding().open_change(name)?.plan, Plan::Import { .. });
        self.records
            .get(name)
            .map(|record| **record)
            .filter(|_| is_import && advance == Advance::End)
    }

    fn check_not_changing(&self, name: &Name) -> Result<(), Refusal> {
        match self.sharding().open_change(name) {
            Some(_) => Err(Refusal::Changing(name.clone())),
            None => Ok(()),
        }
    }

    /// A command that is not a step must not change one part alone.
    fn check_whole(&self, name: &Name) -> Result<(), Refusal> {
        self.check_not_changing(name)?;
        match self.records.get(name) {
            Some(record) if record.share.is_some() => Err(Refusal::Sharded(name.clone())),
            _ => Ok(()),
        }
    }

    fn get_expected(&self, name: &Name, expected: Option<Uid>) -> Result<Record, Refusal> {
        let record = **self.get(name)?;
        check_uid(name, expected, record.uid).map(|()| record)
    }
}

/// What they do when full is policy, which may have been edited since. The rule of growth is that
/// of the release which made them.
fn is_same_filter(existing: Spec, asked: Spec) -> bool {
    existing == Spec { when_full: existing.when_full, growth: existing.growth, ..asked }
}

/// The first release stored the records alone, as an object. With rules it is an array of both.
impl Serialize for Catalog {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if is_default(&self.rules) {
            return self.records.serialize(serializer);
        }
        (&self.records, &self.rules).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Catalog {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherForm)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Catalog;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a catalog")
    }

    fn visit_map<A: MapAccess<'de>>(self, records: A) -> Result<Catalog, A::Error> {
        let records = Deserialize::deserialize(MapAccessDeserializer::new(records))?;
        Ok(Catalog { records, rules: Rules::default() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, both: A) -> Result<Catalog, A::Error> {
        let (records, rules) = Deserialize::deserialize(SeqAccessDeserializer::new(both))?;
        Ok(Catalog { records, rules })
    }
}
