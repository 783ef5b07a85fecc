//! Raft's log and vote: the `raft` file.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogState, RaftLogReader};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep};

use super::applied::Applied;
use super::persist::persist;
use super::types::Types;
use crate::catalog::Change;
use crate::replication::protocol::{LogEntry, LogId, Payload, Proposal, Vote};
use crate::store::files::ledger::{self, Ledger, LedgerState, Unreadable};
use crate::store::files::names;
use crate::store::{SCRUB_PAUSE, Store};

/// An election stores this many votes one after another. On slow disks that outlasts the election
/// timeout, and a new candidacy would undo each election before it ends.
const VOTES_STORED_PER_ELECTION: u32 = 4;
const LONGEST_ELECTION_HOLD: Duration = Duration::from_secs(10);

#[derive(Clone, Default, Serialize, Deserialize)]
struct RaftLogContents {
    vote: Option<Vote>,
    purged: Option<LogId>,
    entries: BTreeMap<u64, LogEntry>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RaftLogEvent {
    Vote(Vote),
    Append(Vec<LogEntry>),
    TruncateFrom(u64),
    Purge(LogId),
}

impl LedgerState for RaftLogContents {
    type Event = RaftLogEvent;
    type Effect = ();

    fn apply(&mut self, event: RaftLogEvent) {
        match event {
            RaftLogEvent::Vote(vote) => {
                let last_term = self.vote.map(|last| last.term);
                debug_assert!(last_term <= Some(vote.term), "a replica never returns to a term");
                self.vote = Some(vote);
            }
            RaftLogEvent::Append(all) => {
                self.entries.extend(all.into_iter().map(|it| (it.log_id.index, it)))
            }
            RaftLogEvent::TruncateFrom(index) => {
                self.entries.split_off(&index);
            }
            RaftLogEvent::Purge(last) => {
                self.entries = self.entries.split_off(&(last.index + 1));
                self.purged = Some(last);
            }
        }
    }

    fn is_for_adds(event: &RaftLogEvent) -> bool {
        let RaftLogEvent::Append(entries) = event else { return false };
        entries.iter().all(|entry| match &entry.payload {
            Payload::Normal(proposal) => {
                matches!(&**proposal, Proposal::Changes(all) if all.iter().all(Change::is_for_adds))
            }
            _ => false,
        })
    }
}

/// The file, before Raft runs on it.
pub(crate) struct RaftLogFile(Ledger<RaftLogContents>);

impl RaftLogFile {
    /// The log in the data directory, if it has one. Blocks.
    pub(crate) fn open(store: &Store) -> Result<Option<Self>, Unreadable> {
        Ok(ledger::read(&*store.platform.disk, names::RAFT)?.map(|it| Self::of(store, it)))
    }

    /// An empty log, in place of any other. Blocks.
    pub(crate) fn create(store: &Store) -> io::Result<Self> {
        let log = Self::of(store, RaftLogContents::default());
        log.0.save().map(|()| log)
    }

    /// Makes durable what a killed process left only readable. Blocks.
    pub(crate) fn save(&self, store: &Store) -> io::Result<()> {
        let disk = &store.platform.disk;
        // A full disk has no room for a new file, but can sync the old.
        self.0.save().or_else(|_| disk.open(names::RAFT)?.sync().and_then(|()| disk.sync()))
    }

    fn of(store: &Store, contents: RaftLogContents) -> Self {
        Self(Ledger::new(Arc::clone(&store.platform.disk), names::RAFT, contents))
    }
}

type OnStored = Box<dyn FnOnce() + Send>;

/// Entries are readable at once and stored by a task, so the leader's sync overlaps the others'.
#[derive(Clone)]
pub(super) struct RaftLog {
    contents: Arc<Mutex<RaftLogContents>>,
    unstored: mpsc::UnboundedSender<(RaftLogEvent, OnStored)>,
    published: watch::Sender<Applied>,
    /// This replica starts no election before then.
    pub(super) election_hold: watch::Sender<Instant>,
}

impl RaftLog {
    /// The future stores what the log is given, until every clone of it is dropped.
    pub(super) fn new(
        store: Arc<Store>,
        file: RaftLogFile,
        published: watch::Sender<Applied>,
    ) -> (Self, impl Future<Output = ()>) {
        let contents = file.0.read().clone();
        published.send_modify(|applied| applied.vote = contents.vote);
        let (unstored, queue) = mpsc::unbounded_channel();
        let file = Arc::new(file);
        let storing = async move {
            tokio::select! {
                biased;
                () = store_events(&store, &file, queue) => {}
                () = keep_scrubbing(&store, &file) => {}
            }
        };
        let election_hold = watch::Sender::new(Instant::now());
        (Self { contents: Arc::new(contents.into()), unstored, published, election_hold }, storing)
    }

    fn submit(
        &self,
        event: RaftLogEvent,
        on_stored: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        self.contents.lock().apply(event.clone());
        self.unstored.send((event, Box::new(on_stored))).map_err(|_| stopped())
    }

    async fn commit(&self, event: RaftLogEvent) -> io::Result<()> {
        let (done, is_done) = oneshot::channel();
        self.submit(event, move || {
            // Raft may have stopped meanwhile.
            let _ = done.send(());
        })?;
        is_done.await.map_err(|_| stopped())
    }
}

async fn store_events(
    store: &Arc<Store>,
    file: &Arc<RaftLogFile>,
    mut queue: mpsc::UnboundedReceiver<(RaftLogEvent, OnStored)>,
) {
    while let Some((event, on_stored)) = queue.recv().await {
        let file = Arc::clone(file);
        persist(store, move |_| Ok(file.0.commit(event)?)).await;
        on_stored();
    }
}

async fn keep_scrubbing(store: &Arc<Store>, file: &Arc<RaftLogFile>) {
    loop {
        sleep(SCRUB_PAUSE).await;
        let file = Arc::clone(file);
        // After a failure, the next write makes the file anew.
        let _ = store.blocking(move |_| Ok(file.0.scrub()?)).await;
    }
}

fn stopped() -> io::Error {
    io::Error::other("the replica has stopped")
}

impl RaftLogReader<Types> for RaftLog {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let contents = self.contents.lock();
        let from =
            contents.entries.range((range.start_bound().cloned(), std::ops::Bound::Unbounded));
        let within = from.take_while(|(index, _)| range.contains(index));
        Ok(within.map(|(_, entry)| entry.clone().into()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.contents.lock().vote.map(Into::into))
    }
}

impl RaftLogStorage<Types> for RaftLog {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.contents.lock();
        let last = contents.entries.last_key_value().map(|(_, entry)| entry.log_id);
        Ok(LogState {
            last_purged_log_id: contents.purged.map(Into::into),
            last_log_id: last.or(contents.purged).map(Into::into),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    /// This is one half of the fence against a deposed writer; `Responder::write` is the other.
    /// Raft answers a candidate only after this returns. By then the vote is on disk and published,
    /// so a replica that has helped to elect a writer counts for no earlier one, even after a restart.
    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        let vote = Vote::from(*vote);
        let began = Instant::now();
        self.election_hold.send_replace(began + LONGEST_ELECTION_HOLD);
        self.commit(RaftLogEvent::Vote(vote)).await?;
        let hold = (began.elapsed() * VOTES_STORED_PER_ELECTION).min(LONGEST_ELECTION_HOLD);
        self.election_hold.send_replace(Instant::now() + hold);
        self.published.send_modify(|applied| applied.vote = Some(vote));
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>, IntoIter: Send> + Send,
    {
        let entries = entries.into_iter().map(Into::into).collect();
        self.submit(RaftLogEvent::Append(entries), move || flushed.io_completed(Ok(())))
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.commit(RaftLogEvent::TruncateFrom(last.map_or(0, |last| last.index + 1))).await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.commit(RaftLogEvent::Purge(last.into())).await
    }
}
