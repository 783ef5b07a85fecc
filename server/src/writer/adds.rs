//! The one add: set the bits, which alone can be refused, then make them last.

use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{Error as FilterError, Placement, Spec};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::flights::Flight;
use super::tenure::Tenure;
use crate::error::{Error, Result};
use crate::replication::Replica;
use crate::store::{Entry, Hashes, Keys, Name, Store, Ticket, Uid};

/// For how long an add to a window is repeated, if each try takes longer than its slot lasts.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(5);

/// Who must have an add's keys before it is acknowledged.
#[derive(Clone)]
enum Reach {
    OwnDisk,
    /// The replica's own disk. The others are sent the keys, and not waited for.
    Local(Arc<Replica>),
    Majority(Arc<Tenure>),
}

#[derive(Clone)]
pub(crate) struct Adder {
    store: Arc<Store>,
    reach: Reach,
}

/// What an add came to.
pub(crate) struct Answer {
    pub(crate) new: Vec<bool>,
    pub(crate) placement: Placement,
    pub(crate) rate_over_capacity: Option<f64>,
    /// With a window, the end of the keys' slot.
    pub(crate) acknowledge_by: Option<Instant>,
}

impl Answer {
    /// Keys that were `present` elsewhere before the add are not new.
    pub(super) fn rule_out(&mut self, present: Vec<bool>) {
        self.new.iter_mut().zip(present).for_each(|(new, present)| *new &= !present);
    }

    /// A window counts from the acknowledgement, so keys whose slot has ended by now are added
    /// `again`, to the slot that is open.
    pub(crate) async fn renewed<F: Future<Output = Result<Self>>>(
        mut self,
        again: impl Fn() -> F,
    ) -> Result<Self> {
        let began = Instant::now();
        while self.acknowledge_by.is_some_and(|end| end <= Instant::now()) {
            if began.elapsed() > RENEWAL_TIMEOUT {
                let why = "storing the keys takes longer than a fifth of the filter's window";
                return Err(Error::Interrupted(why.into()));
            }
            self = Self { new: self.new, ..again().await.map_err(Error::after_a_change)? };
        }
        Ok(self)
    }
}

/// An add whose bits are set.
pub(crate) struct Placed {
    pub(crate) answer: Answer,
    pub(crate) ticket: Ticket,
    pub(crate) hashes: Hashes,
    flight: Option<Flight>,
}

impl Adder {
    /// For a single server, or for a `local` add on its `replica`.
    pub(crate) fn on_own_disk(store: Arc<Store>, replica: Option<Arc<Replica>>) -> Self {
        Self { store, reach: replica.map_or(Reach::OwnDisk, Reach::Local) }
    }

    /// Sets the bits. After an error none has changed. `abandoned` ends the waits before that.
    pub(crate) async fn place(
        &self,
        name: &Name,
        entry: &Arc<Entry>,
        keys: Arc<dyn Keys>,
        abandoned: Option<&CancellationToken>,
    ) -> Result<Placed> {
        let mut needed_bytes = 0;
        loop {
            let (mut flight, tenure) = match &self.reach {
                Reach::Majority(tenure) => {
                    let boarding = tenure.flights.board(tenure, entry, &keys, needed_bytes);
                    (Some(unless(abandoned, boarding).await?), Some(Arc::clone(tenure)))
                }
                _ => (None, None),
            };
            let max_bytes = flight.as_ref().map_or(u64::MAX, |flight| flight.max_bytes);
            let unhashed = Arc::clone(&keys);
            let hashes = move |spec: &Spec| {
                if let Some(tenure) = &tenure {
                    tenure.check_in_office()?;
                    tenure.replica.check_clock_for_add(spec.window)?;
                }
                unhashed.hash(spec)
            };
            let (added, ticket, hashes) =
                match self.store.add_batch(entry, keys.count(), max_bytes, hashes).await {
                    Err(Error::Filter(FilterError::OverCap { needed, .. })) => {
                        needed_bytes = needed;
                        continue;
                    }
                    outcome => outcome?,
                };
            flight.iter_mut().for_each(Flight::take_off);
            if let Reach::Local(replica) = &self.reach {
                replica.write_unawaited(entry.uid, &hashes, &added.placement);
            }
            let time_left = entry.filter.time_left_in(added.placement.slot);
            let answer = Answer {
                new: added.new,
                placement: added.placement,
                rate_over_capacity: entry.rate_if_over_capacity(name),
                acknowledge_by: time_left.map(|left| Instant::now() + left),
            };
            return Ok(Placed { answer, ticket, hashes, flight });
        }
    }

    /// Returns once the keys are on every disk that must have them.
    pub(crate) async fn confirm(&self, uid: Uid, placed: Placed) -> Result<Answer> {
        let Placed { answer, ticket, hashes, flight } = placed;
        let stored = match &self.reach {
            Reach::Majority(tenure) => {
                tenure.replica.write(tenure.term, uid, &hashes, &answer.placement, &ticket).await
            }
            _ => ticket.durable().await,
        };
        stored.map_err(Error::after_a_change)?;
        flight.into_iter().for_each(Flight::land);
        Ok(answer)
    }
}

/// A batch's place among those of its stream. Their waits overlap, but they are applied in order,
/// and none after one that was refused.
#[derive(Default)]
pub(super) struct Turn {
    previous: Option<oneshot::Receiver<()>>,
    done: Option<oneshot::Sender<()>>,
}

impl Turn {
    /// The next batch's turn. `self` stands for the batches so far.
    pub(super) fn next(&mut self) -> Self {
        let (done, is_done) = oneshot::channel();
        Self { previous: self.previous.replace(is_done), done: Some(done) }
    }

    async fn wait(&mut self) -> Result<()> {
        let Some(previous) = self.previous.take() else { return Ok(()) };
        previous.await.map_err(|_| Error::NoWriter("an earlier batch was refused".into()))
    }

    fn pass(self) {
        if let Some(done) = self.done {
            let _ = done.send(());
        }
    }
}

/// Keys for the writer of a cluster, hashed for the filter of `uid`.
#[derive(Clone)]
pub(super) struct HashedBatch {
    pub(super) name: Name,
    pub(super) uid: Uid,
    pub(super) hashes: Hashes,
}

impl Tenure {
    /// Adds at a majority. Dropping this stops the add, unless its bits are being set.
    pub(super) async fn add(self: Arc<Self>, batch: HashedBatch, turn: Turn) -> Result<Answer> {
        let abandoned = CancellationToken::new();
        let _abandon = abandoned.clone().drop_guard();
        // A task, since bits that are set must go on to the other replicas.
        let task = tokio::spawn(async move { self.add_to_end(batch, turn, &abandoned).await });
        task.await.unwrap_or_else(|error| Err(Error::Interrupted(error.to_string())))
    }

    async fn add_to_end(
        self: Arc<Self>,
        HashedBatch { name, uid, hashes }: HashedBatch,
        mut turn: Turn,
        abandoned: &CancellationToken,
    ) -> Result<Answer> {
        let keys: Arc<dyn Keys> = Arc::new(hashes);
        let preparing = async {
            let entry = self.resolve(&name, uid).await?;
            let waiting = self.flights.announce(&self, &entry, keys.count());
            // Before any bit is set, or the keys of this very add could be found there.
            let mut present = Vec::new();
            if !waiting.is_caught_up() {
                let keys = Some(Arc::clone(&keys));
                let (checked, found) = self.replica.check(&name, keys, Some(self.term)).await?;
                if checked.uid != uid {
                    return Err(super::tenure::renamed());
                }
                present = found;
            }
            turn.wait().await?;
            let admitted = self.admission.admit(&name, keys.count()).await;
            Ok((entry, waiting, present, admitted))
        };
        let prepared = unless(Some(abandoned), preparing).await;
        let (entry, waiting, present, _admitted) = prepared.map_err(|it| self.refusal(it))?;

        let _deciding = self.begin_deciding()?;
        let reach = Reach::Majority(Arc::clone(&self));
        let adder = Adder { store: Arc::clone(&self.store), reach };
        let placed = adder.place(&name, &entry, keys, Some(abandoned)).await;
        let mut placed = placed.map_err(|error| self.refusal(error))?;
        turn.pass();
        drop(waiting);
        placed.answer.rule_out(present);
        adder.confirm(uid, placed).await
    }
}

async fn unless<T>(
    abandoned: Option<&CancellationToken>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(abandoned) = abandoned else { return work.await };
    let gone = || Err(Error::NoWriter("its caller has gone".into()));
    abandoned.run_until_cancelled(work).await.unwrap_or_else(gone)
}
