//! Creating, describing, changing and removing sharded filters.

use std::sync::Arc;

use bloomsmith_filter::Spec;
use futures_util::future::try_join_all;

use super::locator::Locator;
use super::sender::Patience;
use super::tasks::{Location, Task};
use crate::catalog::{Command, Name, Policy, PolicyEdit, Record, Uid};
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::service::access::{Admin, Permit, PrefixPermit, Right};
use crate::service::backend::Consistency;
use crate::service::info::FilterInfo;

/// A part that is missing from this many pages in a row is lost.
const MISSES_OF_A_LOST_PART: u32 = 4;

pub(in crate::service) struct Lifecycle {
    pub(super) locator: Arc<Locator>,
}

/// How to describe a filter.
#[derive(Clone, Copy, Default)]
struct Detail {
    with_digest: bool,
    allows_damage: bool,
    consistency: Consistency,
}

impl Lifecycle {
    /// Also says whether the filter is new.
    pub(in crate::service) async fn create(
        &self,
        filter: &Permit<Admin>,
        spec: Spec,
        policy: Policy,
    ) -> Result<(FilterInfo, bool)> {
        let record = Record { policy, ..Record::new(self.new_uid(), spec) };
        let create = Command::Create { name: filter.name().clone(), record, or_keep: true };
        let left = self.change(create).await?.ok_or_else(names_no_filter)?;
        if left.uid != record.uid {
            return Ok((self.describe_kept(filter, left).await?, false));
        }
        Ok((self.describe_changed(filter.name(), left).await?, true))
    }

    pub(in crate::service) async fn get<R: Right>(
        &self,
        filter: &Permit<R>,
        consistency: Consistency,
        with_digest: bool,
    ) -> Result<FilterInfo> {
        let detail = Detail { with_digest, allows_damage: false, consistency };
        let describe = |it: Location| self.describe(it.name_and_uid(), it.part_count, detail);
        self.locator.with_location(filter.name(), consistency, describe).await
    }

    /// Fails for a filter that has lost a part.
    pub(super) async fn locate_every_part(&self, name: &Name) -> Result<Location> {
        let detail = Detail { allows_damage: true, ..Detail::default() };
        let check = |it: Location| async move {
            self.describe(it.name_and_uid(), it.part_count, detail).await.map(|_| it)
        };
        self.locator.with_location(name, Consistency::Majority, check).await
    }

    /// Up to `limit` filters, whose names come after `after`.
    pub(in crate::service) async fn list(
        &self,
        filters: &PrefixPermit,
        after: &str,
        limit: usize,
        consistency: Consistency,
    ) -> Result<Vec<FilterInfo>> {
        let page = Task::Page {
            prefixes: filters.prefixes().to_vec(),
            after: after.into(),
            limit,
            consistency,
        };
        let mut patience = Patience::default();
        let (mut lacking_before, mut misses) = (Vec::new(), 0);
        loop {
            let locations: Vec<Location> = self.locator.sender.read(0, &page).await?;
            let parts = self.describe_parts(&locations, consistency).await?;
            let is_lacking = |(_, parts): &(_, &Vec<Option<_>>)| parts.iter().any(Option::is_none);
            let lacking: Vec<_> =
                locations.iter().zip(&parts).filter(is_lacking).map(|(it, _)| it.uid).collect();
            misses = if lacking == lacking_before { misses + 1 } else { 1 };
            let are_lost = consistency == Consistency::Majority && misses >= MISSES_OF_A_LOST_PART;
            if lacking.is_empty() || are_lost {
                return Ok(parts.into_iter().filter_map(join_remaining).collect());
            }
            if !patience.pause().await {
                return Err(Error::NoWriter(
                    "filters change faster than they can be listed".into(),
                ));
            }
            lacking_before = lacking;
        }
    }

    pub(in crate::service) async fn update(
        &self,
        filter: &Permit<Admin>,
        edit: PolicyEdit,
    ) -> Result<FilterInfo> {
        self.change_and_describe(filter, Command::Update { name: filter.name().clone(), edit })
            .await
    }

    pub(in crate::service) async fn clear(
        &self,
        filter: &Permit<Admin>,
        expected: Option<Uid>,
    ) -> Result<FilterInfo> {
        // A clear would not bring a lost part back. Any other trouble is for the change to meet.
        if let Err(error) = self.locate_every_part(filter.name()).await
            && error.reason() == ErrorReason::DataLoss
        {
            return Err(error);
        }
        let clear =
            Command::Clear { name: filter.name().clone(), expected, new_uid: self.new_uid() };
        self.change_and_describe(filter, clear).await
    }

    pub(in crate::service) async fn rename(
        &self,
        filter: &Permit<Admin>,
        expected: Option<Uid>,
        new_name: &Permit<Admin>,
        replace: bool,
    ) -> Result<FilterInfo> {
        let rename = Command::Rename {
            name: filter.name().clone(),
            expected,
            new_name: new_name.name().clone(),
            replace,
        };
        self.change_and_describe(new_name, rename).await
    }

    pub(in crate::service) async fn delete(
        &self,
        filter: &Permit<Admin>,
        expected: Option<Uid>,
    ) -> Result<()> {
        self.change(Command::Delete { name: filter.name().clone(), expected }).await.map(drop)
    }

    /// The filter that a change has left, whose first part has `record`. It is an empty stand-in if
    /// it has been changed again since.
    pub(super) async fn describe_changed(&self, name: &Name, record: Record) -> Result<FilterInfo> {
        let detail = Detail { allows_damage: true, ..Detail::default() };
        match self.describe((name.clone(), record.uid), record.part().count, detail).await {
            Err(error) if error.is_filter_gone() => Ok(FilterInfo::stand_in(name.clone(), record)),
            described => described.map_err(Error::after_a_change),
        }
    }

    /// As [`describe_changed`](Self::describe_changed), but it fails for a filter that has lost keys.
    async fn describe_kept(&self, filter: &Permit<Admin>, record: Record) -> Result<FilterInfo> {
        match self.get(filter, Consistency::Majority, false).await {
            Ok(info) if info.uid == record.uid => Ok(info),
            Err(error) if !error.is_filter_gone() => Err(error),
            _ => Ok(FilterInfo::stand_in(filter.name().clone(), record)),
        }
    }

    async fn change(&self, command: Command) -> Result<Option<Record>> {
        self.locator.sender.change_once(0, &Task::Change(command)).await
    }

    async fn change_and_describe(
        &self,
        filter: &Permit<Admin>,
        command: Command,
    ) -> Result<FilterInfo> {
        let record = self.change(command).await?.ok_or_else(names_no_filter)?;
        self.describe_changed(filter.name(), record).await
    }

    async fn describe(
        &self,
        filter: (Name, Uid),
        part_count: u16,
        detail: Detail,
    ) -> Result<FilterInfo> {
        let Detail { with_digest, allows_damage, consistency } = detail;
        let task = Task::Describe { filter, with_digest, allows_damage, consistency };
        let parts =
            try_join_all((0..part_count).map(|shard| self.locator.sender.read(shard, &task)))
                .await?;
        FilterInfo::of_parts(parts).ok_or_else(names_no_filter)
    }

    /// For each filter, each of its parts that its shard has.
    async fn describe_parts(
        &self,
        locations: &[Location],
        consistency: Consistency,
    ) -> Result<Vec<Vec<Option<FilterInfo>>>> {
        let on_shard =
            |shard| (0..locations.len()).filter(move |&at| locations[at].part_count > shard);
        let asks = (0..locations.iter().map(|it| it.part_count).max().unwrap_or(0)).map(
            |shard| async move {
                let filters = on_shard(shard).map(|at| locations[at].name_and_uid()).collect();
                self.locator
                    .sender
                    .read::<Vec<_>>(shard, &Task::DescribeAll { filters, consistency })
                    .await
            },
        );
        let mut by_filter: Vec<_> = locations.iter().map(|_| Vec::new()).collect();
        for (shard, parts) in (0..).zip(try_join_all(asks).await?) {
            on_shard(shard).zip(parts).for_each(|(at, part)| by_filter[at].push(part));
        }
        Ok(by_filter)
    }

    fn new_uid(&self) -> Uid {
        (self.locator.store.platform.new_id)()
    }
}

/// A filter that has lost a part counts as damaged.
fn join_remaining(parts: Vec<Option<FilterInfo>>) -> Option<FilterInfo> {
    let loss = parts
        .iter()
        .position(Option::is_none)
        .map(|shard| format!("the loss of its part on shard {shard}"));
    let mut info = FilterInfo::of_parts(parts.into_iter().flatten().collect())?;
    info.damage = loss.or(info.damage);
    Some(info)
}

fn names_no_filter() -> Error {
    Error::Interrupted("the first shard named no filter".into())
}
