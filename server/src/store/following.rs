//! The store of a replica, whose catalog follows commands that the cluster has ordered.

use std::collections::HashSet;

use bloomsmith_filter::Filter;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::manifest::Event;
use super::{Catalog, Command, Entry, Record, Refusal, Store};
use crate::error::Result;

/// Who this disk is. It is stored with the keys, so a disk that loses them is someone else.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub replica: u64,
    pub cluster: Option<Uuid>,
    /// Its filters are to be those of a new cluster, so it joins no other.
    pub is_founder: bool,
}

/// How far the catalog has followed the cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agreed {
    pub version: u64,
    /// Whatever else was agreed, which means nothing to the store.
    pub state: serde_json::Value,
}

/// What one version does to the catalog.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Nothing,
    Command(Command),
    Adopt(Catalog),
}

impl Store {
    pub fn identity(&self) -> Option<Identity> {
        self.manifest.read().identity
    }

    /// None also forgets what was agreed. Blocks.
    pub(crate) fn set_identity(&self, identity: Option<Identity>) -> Result<()> {
        self.record(Vec::new(), |_| Event::Identity(identity))
    }

    /// Makes this replica one of `cluster`, unless it is of one already or is a founder. Blocks.
    pub(crate) fn join(&self, cluster: Uuid) -> Result<()> {
        let _turn = self.changing.lock();
        match self.identity().filter(|it| it.cluster.is_none() && !it.is_founder) {
            Some(free) => self.set_identity(Some(Identity { cluster: Some(cluster), ..free })),
            None => Ok(()),
        }
    }

    pub(crate) fn agreed(&self) -> Option<Agreed> {
        self.manifest.read().agreed.clone()
    }

    /// Never behind what a lookup that came before it found.
    pub(crate) fn version(&self) -> u64 {
        self.manifest.read().agreed.as_ref().map_or(0, |agreed| agreed.version)
    }

    /// Stores and applies `step`, and gives a command's outcome. A filter that does not fit the
    /// budget is taken all the same, and refuses its first write. Blocks.
    pub(crate) fn follow(
        &self,
        step: Step,
        agreed: Agreed,
    ) -> Result<Option<Result<Record, Refusal>>> {
        let _turn = self.changing.lock();
        let (mut records, mut retired, mut outcome) = (Vec::new(), Vec::new(), None);
        match &step {
            Step::Nothing => {}
            Step::Command(command) => {
                let change = self.manifest.read().catalog.check(command);
                records.extend(change.iter().map(|change| change.record));
                retired.extend(change.iter().flat_map(|change| change.retired));
                outcome = Some(change.map(|change| change.record));
            }
            Step::Adopt(catalog) => {
                records.extend(catalog.list("", "").map(|(_, record)| *record));
                let kept: HashSet<_> = records.iter().map(|record| record.uid).collect();
                retired.extend(self.entries.read().keys().filter(|uid| !kept.contains(uid)));
            }
        }
        for Record { uid, spec } in &records {
            let empty = Entry::new(*uid, Filter::unallocated(*spec, &self.resources)?, None);
            self.entries.write().entry(*uid).or_insert(empty);
        }
        self.record(Vec::new(), |_| Event::Follow { step, agreed })?;
        for uid in retired {
            // Freeing a large filter must not hold up lookups.
            let gone = self.entries.write().remove(&uid);
            drop(gone);
        }
        for entry in records.iter().filter_map(|record| self.entry(record.uid)) {
            let _ = entry.filter.allocate();
        }
        Ok(outcome)
    }
}
