//! Finding where a filter's parts are, and finding out again when a part says otherwise.
//!
//! What the first shard has said is kept, and may be out of date. That does no harm, since a part
//! serves only a caller who names its uid.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use bloomsmith_filter::Hasher;
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::sender::{Patience, TaskSender, may_pass};
use super::split::Split;
use super::tasks::{Located, Location, Task};
use crate::catalog::{Name, Refusal, Uid};
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::service::backend::Consistency;
use crate::store::{Keys, Selection, Store, usable_hashers};

/// They take about 30 MB. With more, all are forgotten.
const MAX_KNOWN_FILTERS: usize = 100_000;

/// A part that is missing this often, while the first shard goes on naming it, is lost.
const MISSES_OF_A_LOST_PART: u32 = 4;

pub(super) struct Locator {
    pub(super) store: Arc<Store>,
    pub(super) sender: Arc<TaskSender>,
    known: RwLock<HashMap<Name, Arc<KnownFilter>>>,
    /// Rises whenever one is forgotten.
    forgotten: AtomicU64,
}

/// A location, and what adds have learnt of its filter.
pub(super) struct KnownFilter {
    pub(super) location: Location,
    /// As the first part last told it.
    pub(super) lease_end: Mutex<Option<Instant>>,
    /// Its last add was refused, as for a cap.
    pub(super) is_refusing: AtomicBool,
}

/// The tries of one piece of work on the parts of filters.
#[derive(Default)]
pub(super) struct Tries {
    patience: Patience,
    /// The filter whose part was last missing, and how often in a row.
    misses: Option<(Uid, u32)>,
    /// Of bases that a shard has, and that the first shard's replica did not know of.
    pub(super) other_hashers: Vec<Hasher>,
}

impl Locator {
    pub(super) fn new(store: Arc<Store>, sender: Arc<TaskSender>) -> Self {
        Self { store, sender, known: RwLock::default(), forgotten: AtomicU64::new(0) }
    }

    pub(super) fn known(&self, name: &Name) -> Option<Arc<KnownFilter>> {
        self.known.read().get(name).cloned()
    }

    /// While this stays the same, so does what each known name is taken to mean.
    pub(super) fn forgotten_count(&self) -> u64 {
        self.forgotten.load(SeqCst)
    }

    pub(super) async fn select(
        &self,
        selection: Selection,
        consistency: Consistency,
    ) -> Result<Located> {
        self.sender.read(0, &Task::Locate { selection, consistency }).await
    }

    /// Asks the first shard.
    pub(super) async fn locate(&self, name: &Name, consistency: Consistency) -> Result<Location> {
        let mut located = self.select(Selection::Names(vec![name.clone()]), consistency).await?;
        located.filters.pop().ok_or_else(|| match located.missing.pop() {
            Some((name, Some(spec))) => Refusal::NotYetCreated(name, spec).into(),
            _ => Refusal::NotFound(name.clone()).into(),
        })
    }

    /// Hashes `keys` for the filter `name`, and shares them out among its parts.
    pub(super) async fn split(
        &self,
        name: &Name,
        keys: &Arc<dyn Keys>,
        consistency: Consistency,
        tries: &Tries,
    ) -> Result<(Arc<KnownFilter>, Split)> {
        // Another call may have put back what is out of date, and a second miss must not rest on that.
        if let Some(known) = self.known(name).filter(|_| tries.misses.is_none()) {
            // Only what the first shard says now can refuse the keys.
            match self.split_for(&known.location, keys, tries).await {
                Ok(split) => return Ok((known, split)),
                Err(_) => self.forget(&known.location),
            }
        }
        let known = self.remember(self.locate(name, consistency).await?);
        let split = self.split_for(&known.location, keys, tries).await?;
        Ok((known, split))
    }

    /// Does `work` on the filter `name`, and again if that has changed meanwhile.
    pub(super) async fn with_location<T, F: Future<Output = Result<T>>>(
        &self,
        name: &Name,
        consistency: Consistency,
        work: impl Fn(Location) -> F,
    ) -> Result<T> {
        let mut tries = Tries::default();
        loop {
            let location = self.locate(name, consistency).await?;
            match work(location.clone()).await {
                Err(error) if error.is_filter_gone() => {
                    self.prepare_retry(&mut tries, &location, consistency, error).await?;
                }
                outcome => return outcome,
            }
        }
    }

    /// Returns once another try may do better than the one that failed with `error`, or else fails.
    pub(super) async fn prepare_retry(
        &self,
        tries: &mut Tries,
        location: &Location,
        consistency: Consistency,
        error: Error,
    ) -> Result<()> {
        let is_outdated = error.is_filter_gone() || matches!(error, Error::NotHashed(_));
        if is_outdated {
            self.forget(location);
        }
        if let Error::NotHashed(hasher) = error {
            tries.other_hashers.push(hasher);
        }
        if error.is_filter_gone() && consistency == Consistency::Majority {
            let before =
                tries.misses.filter(|(uid, _)| *uid == location.uid).map_or(0, |(_, count)| count);
            tries.misses = Some((location.uid, before + 1));
            if before + 1 >= MISSES_OF_A_LOST_PART {
                return Err(lost_part(&location.name, &error));
            }
        }
        if (is_outdated || may_pass(&error)) && tries.patience.pause().await {
            return Ok(());
        }
        // Only the first shard may say that there is no such filter.
        Err(if error.is_filter_gone() {
            Refusal::Changing(location.name.clone()).into()
        } else {
            error
        })
    }

    async fn split_for(
        &self,
        location: &Location,
        keys: &Arc<dyn Keys>,
        tries: &Tries,
    ) -> Result<Split> {
        let hashers = usable_hashers(&location.hashers, &tries.other_hashers);
        let (keys, part_count) = (Arc::clone(keys), location.part_count);
        let key_count = keys.count();
        self.store.work_on_batch(key_count, move |_| Split::new(&*keys, &hashers, part_count)).await
    }

    fn remember(&self, location: Location) -> Arc<KnownFilter> {
        let mut known = self.known.write();
        if let Some(same) = known.get(&location.name).filter(|it| it.location.uid == location.uid) {
            return Arc::clone(same);
        }
        if known.len() >= MAX_KNOWN_FILTERS || known.contains_key(&location.name) {
            self.forgotten.fetch_add(1, SeqCst);
        }
        if known.len() >= MAX_KNOWN_FILTERS {
            known.clear();
        }
        let filter = Arc::new(KnownFilter {
            location,
            lease_end: Mutex::default(),
            is_refusing: false.into(),
        });
        known.insert(filter.location.name.clone(), Arc::clone(&filter));
        filter
    }

    fn forget(&self, location: &Location) {
        let mut known = self.known.write();
        if known.get(&location.name).is_some_and(|it| it.location.uid == location.uid) {
            self.forgotten.fetch_add(1, SeqCst);
            known.remove(&location.name);
        }
    }
}

fn lost_part(name: &Name, cause: &Error) -> Error {
    let message = format!(
        "the filter {} has lost keys, since {cause}; delete it, and restore it from a backup",
        name.quoted()
    );
    Error::Relayed { reason: ErrorReason::DataLoss, message }
}
