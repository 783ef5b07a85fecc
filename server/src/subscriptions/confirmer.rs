//! Finding what a name means, and a point of its feed by which this server had every key that was
//! acknowledged. Subscribers of one name share each *round* of that.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bloomsmith_filter::{Filter, Header, Pairing, Part};
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::catalog::{Name, Uid};
use crate::error::{Error, Result};
use crate::platform::Safeguard;
use crate::replication::{Displacement, FeedCursors, Replica};
use crate::store::{Feed, FilterEntry, Store};

/// Marks that are asked for within this share a round.
const MIN_ROUND_GAP: Duration = Duration::from_millis(5);

/// A replica reads the others' feeds this often even unasked, before they drop what it has not read.
const BUSY_ROUND_GAP: Duration = Duration::from_millis(100);
const IDLE_ROUND_GAP: Duration = Duration::from_secs(2);

pub(crate) struct Confirmers {
    pub(super) store: Arc<Store>,
    /// None on a single server.
    replica: Option<Arc<Replica>>,
    displacement: Arc<Displacement>,
    by_name: Mutex<BTreeMap<Name, Weak<Confirmer>>>,
}

/// Each subscriber of the name holds it.
pub(super) struct Confirmer {
    all: Arc<Confirmers>,
    pub(super) name: Name,
    rounds: Arc<Rounds>,
    _task: AbortOnDropHandle<()>,
}

struct Rounds {
    begun: AtomicU64,
    /// When the next must begin, if anyone waits for it.
    due: watch::Sender<Option<Instant>>,
    /// The number of the latest that has ended, and its outcome.
    ended: watch::Sender<Option<(u64, Result<Confirmed>)>>,
}

/// What a round found.
#[derive(Clone)]
pub(super) struct Confirmed {
    /// The same `Arc` for as long as the filter and its layers are the same.
    pub(super) layout: Arc<Pairing>,
    /// None if a template has yet to create the filter.
    pub(super) bits: Option<ConfirmedBits>,
}

#[derive(Clone)]
pub(super) struct ConfirmedBits {
    pub(super) uid: Uid,
    pub(super) part: Part,
    pub(super) feed: Arc<Feed>,
    /// Every key that was acknowledged before the round was here by then, in a layer of the layout.
    pub(super) offset: u64,
}

impl Confirmed {
    pub(super) fn uid(&self) -> Option<Uid> {
        self.bits.as_ref().map(|bits| bits.uid)
    }
}

impl Confirmers {
    pub(crate) fn new(
        store: Arc<Store>,
        replica: Option<Arc<Replica>>,
        displacement: Arc<Displacement>,
    ) -> Self {
        Self { store, replica, displacement, by_name: Mutex::default() }
    }

    /// Of all names.
    pub(crate) fn subscriber_count(&self) -> usize {
        self.by_name.lock().values().map(Weak::strong_count).sum()
    }

    pub(super) fn of(self: &Arc<Self>, name: Name) -> Arc<Confirmer> {
        let mut by_name = self.by_name.lock();
        if let Some(confirmer) = by_name.get(&name).and_then(Weak::upgrade) {
            return confirmer;
        }
        let rounds = Arc::new(Rounds {
            begun: AtomicU64::new(0),
            due: watch::Sender::new(None),
            ended: watch::Sender::new(None),
        });
        let task = tokio::spawn(Arc::clone(self).run(name.clone(), Arc::clone(&rounds)));
        let confirmer = Arc::new(Confirmer {
            all: Arc::clone(self),
            name: name.clone(),
            rounds,
            _task: AbortOnDropHandle::new(task),
        });
        by_name.insert(name, Arc::downgrade(&confirmer));
        confirmer
    }

    async fn run(self: Arc<Self>, name: Name, rounds: Arc<Rounds>) {
        let mut cursors = FeedCursors::default();
        let mut last: Option<Confirmed> = None;
        let mut gap = IDLE_ROUND_GAP;
        loop {
            if self.replica.is_some() {
                rounds.want_within(gap);
            }
            rounds.wait_until_due().await;
            // First, or a wish for the round after this one could be wiped out.
            rounds.due.send_replace(None);
            let number = rounds.begun.fetch_add(1, SeqCst) + 1;
            let outcome = self.confirm(&name, &mut cursors, last.as_ref()).await;
            if let Ok(confirmed) = &outcome {
                let offset = |it: &Confirmed| it.bits.as_ref().map(|bits| bits.offset);
                let is_idle = last.as_ref().is_some_and(|last| offset(last) == offset(confirmed));
                gap = if is_idle { IDLE_ROUND_GAP } else { BUSY_ROUND_GAP };
                last = Some(confirmed.clone());
            }
            rounds.ended.send_replace(Some((number, outcome)));
            sleep(MIN_ROUND_GAP).await;
        }
    }

    async fn confirm(
        &self,
        name: &Name,
        cursors: &mut FeedCursors,
        last: Option<&Confirmed>,
    ) -> Result<Confirmed> {
        self.displacement.check()?;
        // If it is cleared or replaced meanwhile, the name means another.
        let (header, bits) = loop {
            let found = match &self.replica {
                Some(replica) => replica.queries.get(name).await,
                None => self.store.filters.get(name),
            };
            match found {
                Ok(entry) => {
                    if let Some((header, bits)) = self.confirm_bits(&entry, cursors).await? {
                        break (header, Some(bits));
                    }
                }
                Err(error) => {
                    let spec = error.spec_to_create().ok_or(error)?;
                    let empty = Filter::unallocated(spec, &self.store.resources)?;
                    break (empty.patches().layout(), None);
                }
            }
        };
        let is_same = |last: &&Confirmed| {
            let before = last.layout.giver();
            last.uid() == bits.as_ref().map(|bits| bits.uid)
                && before.spec() == header.spec()
                && before.has_layers_of(&header)
        };
        let layout = match last.filter(is_same) {
            Some(last) => Arc::clone(&last.layout),
            None => Arc::new(Pairing::same(header)),
        };
        Ok(Confirmed { layout, bits })
    }

    /// None if the filter is gone.
    async fn confirm_bits(
        &self,
        entry: &FilterEntry,
        cursors: &mut FeedCursors,
    ) -> Result<Option<(Header, ConfirmedBits)>> {
        let view = entry.filter.replication();
        let oldest_slot = view.oldest_needed_slot();
        if let Some(replica) = &self.replica
            && self.store.platform.keeps(Safeguard::Mark)
            && !replica.feeds.catch_up(entry, oldest_slot, cursors).await?
        {
            return Ok(None);
        }
        let feed = self.store.feed_of(entry).await;
        // Before the layout, which then has every layer that the feed has named so far.
        let offset = feed.end();
        let header = entry.filter.patches().layout();
        if self.replica.is_some() && !view.keeps_slot(view.oldest_needed_slot()) {
            return Err(Error::Outside("its clock was ahead, and it has dropped keys".into()));
        }
        Ok(Some((
            header,
            ConfirmedBits { uid: entry.uid, part: entry.record().part(), feed, offset },
        )))
    }
}

impl Rounds {
    fn want_within(&self, patience: Duration) {
        let wanted = Instant::now() + patience;
        self.due.send_if_modified(|due| {
            let is_sooner = due.is_none_or(|due| wanted < due);
            if is_sooner {
                *due = Some(wanted);
            }
            is_sooner
        });
    }

    async fn wait_until_due(&self) {
        let mut due = self.due.subscribe();
        loop {
            let time = *due.borrow_and_update();
            if time.is_some_and(|time| time <= Instant::now()) {
                return;
            }
            tokio::select! {
                biased;
                Some(()) = OptionFuture::from(time.map(sleep_until)) => {}
                _ = due.changed() => {}
            }
        }
    }
}

impl Confirmer {
    /// The number of a round that begins after this call, and within about `patience`.
    pub(super) fn ask(&self, patience: Duration) -> u64 {
        let round = self.rounds.begun.load(SeqCst) + 1;
        self.rounds.want_within(patience);
        round
    }

    /// What that round or a later one found. Safe to cancel.
    pub(super) fn outcome(&self, round: u64) -> impl Future<Output = Result<Confirmed>> + use<> {
        let mut ended = self.rounds.ended.subscribe();
        async move {
            let ended =
                ended.wait_for(|it| it.as_ref().is_some_and(|(number, _)| *number >= round));
            match ended.await.as_deref() {
                Ok(Some((_, outcome))) => outcome.as_ref().cloned().map_err(Error::copy),
                Ok(None) | Err(_) => Err(Error::ShuttingDown),
            }
        }
    }
}

impl Drop for Confirmer {
    fn drop(&mut self) {
        let mut by_name = self.all.by_name.lock();
        // A new subscriber may have put another there.
        if by_name.get(&self.name).is_some_and(|it| it.strong_count() == 0) {
            by_name.remove(&self.name);
        }
    }
}
