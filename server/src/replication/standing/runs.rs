//! The `runs` file: how far this disk has got, and how far it has seen the others get. A disk that
//! is put back from a copy lacks a mark that another replica remembers of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::Fault;
use crate::replication::view::{ReplicaId, View};
use crate::store::Store;
use crate::store::durable::{names, note};

/// A mark from before this many starts is taken on trust.
const MAX_RUNS: usize = 256;

const POLL: Duration = Duration::from_millis(50);

/// How often a disk that is taking changes gets a new mark.
const MARK_PERIOD: Duration = Duration::from_secs(1);

/// A point in the life of a disk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// Counts the starts.
    start: u64,
    /// Tells a run from that of a copy with as many starts.
    boot: u64,
    /// Counts the periods of the run in which the disk took changes.
    step: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::replication) struct Contents {
    owner: ReplicaId,
    /// The last mark of each run, oldest first.
    runs: Vec<Mark>,
    witnessed: BTreeMap<ReplicaId, Mark>,
    fault: Option<Fault>,
}

/// The last write of the file.
struct Saved {
    contents: Contents,
    /// The store's, at that time.
    progress: (u64, u64),
    at: Instant,
}

pub(in crate::replication) struct Runs {
    boot: u64,
    /// Its `runs` are on disk. The rest may be on its way there.
    contents: Mutex<Contents>,
    saved: Mutex<Option<Saved>>,
    saving: Mutex<()>,
}

impl Runs {
    /// Blocks.
    pub(in crate::replication) fn open(store: &Store, owner: ReplicaId, boot: u64) -> Self {
        let stored = note::read::<Contents>(&*store.platform().disk, names::RUNS);
        let contents = stored
            .filter(|it| it.owner == owner)
            .unwrap_or(Contents { owner, ..Contents::default() });
        let runs = Self {
            boot,
            contents: contents.into(),
            saved: Mutex::default(),
            saving: Mutex::default(),
        };
        runs.save(store);
        runs
    }

    /// None until this run is on disk.
    pub(in crate::replication) fn mark(&self) -> Option<Mark> {
        self.contents.lock().runs.last().copied().filter(|last| last.boot == self.boot)
    }

    pub(in crate::replication) fn witnessed(&self) -> BTreeMap<ReplicaId, Mark> {
        self.contents.lock().witnessed.clone()
    }

    pub(super) fn has_passed(&self, mark: Mark) -> bool {
        let runs = &self.contents.lock().runs;
        match runs.iter().find(|run| run.start == mark.start) {
            Some(run) => run.boot == mark.boot && run.step >= mark.step,
            None => runs.first().is_some_and(|oldest| mark.start < oldest.start),
        }
    }

    pub(super) fn witness(&self, replica: ReplicaId, mark: Mark, view: Option<&View>) {
        let witnessed = &mut self.contents.lock().witnessed;
        witnessed.retain(|id, _| view.is_none_or(|view| view.includes(*id)));
        witnessed.insert(replica, mark);
    }

    pub(in crate::replication) fn fault(&self) -> Option<Fault> {
        self.contents.lock().fault
    }

    pub(super) fn note_fault(&self, fault: Fault) {
        self.contents.lock().fault = Some(fault);
    }

    /// Keeps the file fresh, until it is dropped.
    pub(in crate::replication) async fn keep_saved(self: Arc<Self>, store: &Arc<Store>) {
        loop {
            sleep(POLL).await;
            if self.is_due(store) && !self.save_soon(store).await {
                sleep(MARK_PERIOD).await;
            }
        }
    }

    pub(in crate::replication) async fn save_soon(self: &Arc<Self>, store: &Arc<Store>) -> bool {
        let runs = Arc::clone(self);
        store.blocking(move |store| Ok(runs.save(store))).await.unwrap_or(false)
    }

    /// Another replica's start is stored at once, and its steps can wait.
    fn is_due(&self, store: &Store) -> bool {
        let now = self.contents.lock().clone();
        let Some(Saved { contents: saved, progress, at }) = &*self.saved.lock() else {
            return true;
        };
        let boots = |it: &Contents| it.witnessed.values().map(|mark| mark.boot).collect::<Vec<_>>();
        let has_changed = now != *saved || store.progress() != *progress;
        (boots(&now), now.fault) != (boots(saved), saved.fault)
            || (has_changed && at.elapsed() >= MARK_PERIOD)
    }

    /// Says whether it could. On a disk that takes nothing, the marks stay as they are.
    fn save(&self, store: &Store) -> bool {
        let _one_at_a_time = self.saving.lock();
        let progress = store.progress();
        let has_progressed =
            self.saved.lock().as_ref().is_some_and(|saved| saved.progress != progress);
        let mut next = self.contents.lock().clone();
        match next.runs.last_mut() {
            Some(last) if last.boot == self.boot => last.step += u64::from(has_progressed),
            last => {
                let start = last.map_or(0, |last| last.start.saturating_add(1));
                next.runs.push(Mark { start, boot: self.boot, step: 0 });
                next.runs.drain(..next.runs.len().saturating_sub(MAX_RUNS));
            }
        }
        if note::write(&*store.platform().disk, names::RUNS, &next).is_err() {
            return false;
        }
        self.contents.lock().runs.clone_from(&next.runs);
        *self.saved.lock() = Some(Saved { contents: next, progress, at: Instant::now() });
        true
    }
}
