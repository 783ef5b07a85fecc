//! One replica's time as the writer of its cluster: one term of Raft.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::clock::WriterClock;
use crate::catalog::{Name, TenureId, Uid};
use crate::error::{Error, Result};
use crate::platform::Safeguard;
use crate::replication::{Replica, Term, WriterLocation};
use crate::store::{FilterEntry, Store};

/// How long an add waits for a command on its filter's name.
const COMMAND_WAIT: Duration = Duration::from_secs(2);

pub(super) struct Tenure {
    pub(super) store: Arc<Store>,
    pub(super) replica: Arc<Replica>,
    pub(super) term: Term,
    pub(super) id: TenureId,
    pub(super) began: Instant,
    pub(super) clock: WriterClock,
    pub(super) ended: CancellationToken,
    /// Names whose command other replicas may have applied, while this one has not.
    changing_names: watch::Sender<BTreeSet<Name>>,
    /// Shared by adds and commands from their decision to their end. A hand-over takes it alone.
    deciding: RwLock<()>,
    /// It has every key that was or will be acknowledged, of every filter.
    is_caught_up: AtomicBool,
    /// It has every bit that earlier writers set, even those that nobody acknowledged.
    has_inherited_all: AtomicBool,
    /// Its disk has refused a change, which another replica's may take.
    has_disk_refused: AtomicBool,
}

pub(super) fn name_has_changed() -> Error {
    Error::NoWriter("the name means another filter to the writer".into())
}

impl Tenure {
    pub(super) fn new(replica: Arc<Replica>, term: Term) -> Self {
        debug_assert_eq!(term.writer, replica.me.id, "only the winner of a term writes in it");
        let store = Arc::clone(&replica.me.store);
        Self {
            id: store.manifest.version(),
            clock: WriterClock::resume(&store),
            is_caught_up: AtomicBool::new(!store.platform.keeps(Safeguard::CatchUp)),
            store,
            replica,
            term,
            began: Instant::now(),
            ended: CancellationToken::new(),
            changing_names: watch::Sender::default(),
            deciding: RwLock::new(()),
            has_inherited_all: AtomicBool::new(false),
            has_disk_refused: AtomicBool::new(false),
        }
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.is_caught_up.load(SeqCst)
    }

    pub(super) fn note_caught_up(&self) {
        self.is_caught_up.store(true, SeqCst);
    }

    pub(super) fn has_inherited_all(&self) -> bool {
        self.has_inherited_all.load(SeqCst)
    }

    pub(super) fn note_inherited_all(&self) {
        self.has_inherited_all.store(true, SeqCst);
    }

    /// This only spares the cluster bits that could never be acknowledged. What keeps a deposed
    /// writer from acknowledging is that a majority is no longer in its term.
    pub(super) fn check_still_writer(&self) -> Result<()> {
        let writer = self.replica.leadership.writer();
        let is_writer = matches!(writer, Some(WriterLocation::Here(term)) if term == self.term);
        if is_writer && self.replica.membership.check_member().is_ok() {
            return Ok(());
        }
        Err(Error::writer_is_changing())
    }

    /// Fails during a hand-over.
    pub(super) fn begin_deciding(&self) -> Result<RwLockReadGuard<'_, ()>> {
        self.deciding.try_read().map_err(|_| Error::writer_is_changing())
    }

    /// Waits for the adds and commands that are being decided, and refuses more while the guard
    /// lives. Imports and merges can take too long to wait for, so they fail as the term ends.
    pub(super) async fn stop_deciding(&self) -> RwLockWriteGuard<'_, ()> {
        self.deciding.write().await
    }

    pub(super) fn set_changing_names(&self, names: BTreeSet<Name>) {
        self.changing_names.send_replace(names);
    }

    /// The filter of `uid`, if `name` means it.
    ///
    /// A majority can apply a clear before the writer does, and show it to a client. An add that
    /// the client sends then must not go to the old filter, so it waits for the command.
    pub(super) async fn resolve(&self, name: &Name, uid: Uid) -> Result<Arc<FilterEntry>> {
        if self.changing_names.borrow().contains(name) {
            let mut changing = self.changing_names.subscribe();
            let settled = changing.wait_for(|names| !names.contains(name));
            if timeout(COMMAND_WAIT, settled).await.is_err() {
                return Err(name_has_changed());
            }
        }
        self.store
            .filters
            .get(name)
            .ok()
            .filter(|entry| entry.uid == uid)
            .ok_or_else(name_has_changed)
    }

    /// `error` as the end of a call that has changed nothing. If only this replica is to blame, it
    /// is one after which the call waits for the next writer.
    pub(super) fn as_refusal(&self, error: Error) -> Error {
        match error {
            Error::Storage(_) if self.replica.leadership.best_successor().is_some() => {
                self.has_disk_refused.store(true, SeqCst);
                Error::NoWriter(error.to_string())
            }
            Error::NotReady(_) | Error::Outside(_) => Error::writer_is_changing(),
            error => error.before_any_change(),
        }
    }

    /// Whether its disk has refused a change since this was last asked.
    pub(super) fn take_disk_refusal(&self) -> bool {
        self.has_disk_refused.swap(false, SeqCst)
    }
}
