//! Raft's log and vote: the `raft` file.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogState, RaftLogReader};
use serde::{Deserialize, Serialize};

use super::{Types, persist};
use crate::store::Store;
use crate::store::durable::ledger::{self, Ledger, State, Unreadable};
use crate::store::durable::names;

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    entries: BTreeMap<u64, EntryOf<Types>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Vote(VoteOf<Types>),
    Append(Vec<EntryOf<Types>>),
    TruncateFrom(u64),
    Purge(LogIdOf<Types>),
}

impl State for Contents {
    type Event = Event;
    type Effect = ();

    fn apply(&mut self, event: Event) {
        match event {
            Event::Vote(vote) => self.vote = Some(vote),
            Event::Append(all) => {
                self.entries.extend(all.into_iter().map(|it| (it.log_id.index, it)))
            }
            Event::TruncateFrom(index) => drop(self.entries.split_off(&index)),
            Event::Purge(last) => {
                self.entries = self.entries.split_off(&(last.index + 1));
                self.purged = Some(last);
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Log {
    store: Arc<Store>,
    ledger: Arc<Ledger<Contents>>,
}

impl Log {
    /// The log in the data directory, if it has one. Blocks.
    pub(crate) fn open(store: &Arc<Store>) -> Result<Option<Self>, Unreadable> {
        Ok(ledger::read(&*store.platform().disk, names::RAFT)?.map(|it| Self::of(store, it)))
    }

    /// An empty log, in place of any other. Blocks.
    pub(crate) fn create(store: &Arc<Store>) -> io::Result<Self> {
        let log = Self::of(store, Contents::default());
        log.save().map(|()| log)
    }

    /// Makes durable what a killed process left only readable. Blocks.
    pub(crate) fn save(&self) -> io::Result<()> {
        self.ledger.save()
    }

    fn of(store: &Arc<Store>, contents: Contents) -> Self {
        let ledger = Ledger::new(Arc::clone(&store.platform().disk), names::RAFT, contents);
        Self { store: Arc::clone(store), ledger: Arc::new(ledger) }
    }

    async fn commit(&self, event: Event) -> io::Result<()> {
        let ledger = Arc::clone(&self.ledger);
        persist(&self.store, move |_| Ok(ledger.commit(event)?)).await;
        Ok(())
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let contents = self.ledger.read();
        let from =
            contents.entries.range((range.start_bound().cloned(), std::ops::Bound::Unbounded));
        Ok(from.take_while(|(index, _)| range.contains(index)).map(|(_, it)| it.clone()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.ledger.read().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.ledger.read();
        let last = contents.entries.last_key_value().map(|(_, entry)| entry.log_id);
        Ok(LogState { last_purged_log_id: contents.purged, last_log_id: last.or(contents.purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.commit(Event::Vote(*vote)).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>, IntoIter: Send> + Send,
    {
        flushed.io_completed(self.commit(Event::Append(entries.into_iter().collect())).await);
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.commit(Event::TruncateFrom(last.map_or(0, |last| last.index + 1))).await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.commit(Event::Purge(last)).await
    }
}
