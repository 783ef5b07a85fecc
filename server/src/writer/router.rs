//! Getting a replica's changes to whichever replica is the writer.
//!
//! A change that was certainly not applied is sent again, here, until a writer takes it. One whose
//! fate is unknown never is: only its caller can mark it as a retry.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bloomsmith_filter::{MergeReport, Placement};
use bloomsmith_proto::ErrorReason;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::adds::{Answer, HashedBatch, Turn};
use super::forwarding::{Forwarder, RemoteSequence};
use super::tenure::Tenure;
use super::{MergeSource, Writer};
use crate::admission::{Admission, Admitted};
use crate::error::{Error, Result};
use crate::replication::{Lead, Replica, Term, not_the_writer};
use crate::store::{Command, Entry, Hashes, Keys, MergeOptions, Name, Record, Spool, Store, Uid};

/// For each filter, the keys that this replica's callers may have on their way to the writer.
const MAX_KEYS_FORWARDED_PER_FILTER: usize = 1 << 19;

/// For how long a change is sent again while writers refuse it.
const RETRY_TIMEOUT: Duration = Duration::from_secs(4);

/// Raft tells of no heartbeat, so the return of a silent writer is looked for this often.
const POLL: Duration = Duration::from_millis(10);

const UPKEEP_PERIOD: Duration = Duration::from_millis(100);

/// How long a forwarded change waits for this replica to take office, once it is elected.
const INAUGURATION_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a reply waits for this replica to apply what the writer has.
const APPLY_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Router {
    pub(super) store: Arc<Store>,
    pub(super) replica: Arc<Replica>,
    /// Set while this replica is the writer.
    office: watch::Sender<Option<Office>>,
    forwarder: Mutex<Option<Arc<Forwarder>>>,
    admission: Admission,
}

#[derive(Clone)]
pub(super) struct Office {
    pub(super) writer: Arc<Writer>,
    pub(super) tenure: Arc<Tenure>,
}

enum Route {
    Here(Office),
    There(Arc<Forwarder>),
}

/// A way to one writer that keeps batches in order.
enum Conduit {
    Here(Arc<Tenure>, Mutex<Turn>),
    There(RemoteSequence),
}

/// How far a batch has got, for the one behind it.
#[derive(Clone)]
enum Progress {
    Unsent,
    /// The next may follow on this conduit at once: if this one is refused, so is that.
    Sent(Arc<Conduit>),
    Applied,
}

/// The batches of one call so far.
#[derive(Default)]
pub(crate) struct Sequence(Option<watch::Receiver<Progress>>);

/// A batch's place in its sequence. Dropping it before it is applied refuses all behind it.
pub(crate) struct Place {
    previous: Sequence,
    progress: watch::Sender<Progress>,
    _admitted: Admitted,
}

impl Sequence {
    /// Waits until every batch so far has been applied.
    pub(crate) async fn applied(&mut self) -> Result<()> {
        self.until(|progress| matches!(progress, Progress::Applied)).await.map(drop)
    }

    async fn until(&mut self, holds: impl FnMut(&Progress) -> bool) -> Result<Progress> {
        let Some(last) = &mut self.0 else { return Ok(Progress::Applied) };
        let progress = last.wait_for(holds).await.map(|progress| progress.clone());
        progress.map_err(|_| Error::NoWriter("an earlier batch failed".into()))
    }
}

impl Router {
    pub(crate) fn new(store: Arc<Store>, replica: Arc<Replica>) -> Arc<Self> {
        Arc::new(Self {
            store,
            replica,
            office: watch::Sender::new(None),
            forwarder: Mutex::default(),
            admission: Admission::new(MAX_KEYS_FORWARDED_PER_FILTER),
        })
    }

    /// Acts as the writer whenever Raft says so, until it is dropped.
    pub(crate) async fn keep_up(self: Arc<Self>) {
        loop {
            match self.replica.own_term() {
                Some(term) => self.hold_office(term).await,
                None => _ = timeout(UPKEEP_PERIOD, self.replica.changed()).await,
            }
        }
    }

    async fn hold_office(&self, term: Term) {
        tracing::info!(term = term.number, "this replica is now the writer");
        let tenure = Tenure::begin(Arc::clone(&self.store), Arc::clone(&self.replica), term);
        let writer = Writer::in_tenure(Arc::clone(&tenure));
        self.office.send_replace(Some(Office { writer, tenure: Arc::clone(&tenure) }));
        let _leave = scopeguard::guard((), |()| {
            tenure.ended.cancel();
            self.office.send_replace(None);
        });
        let stay_while_fit = async {
            while self.replica.own_term() == Some(term) {
                if tenure.was_failed_by_disk.swap(false, SeqCst) || !self.replica.is_fit_to_write()
                {
                    tenure.hand_over().await;
                }
                sleep(UPKEEP_PERIOD).await;
            }
        };
        tokio::select! {
            biased;
            () = self.replica.term_ended(term) => {}
            () = stay_while_fit => {}
            () = tenure.keep_up() => {}
        }
    }

    /// Before a stop: hands over if it is the writer, and never becomes that again.
    pub(crate) async fn step_down(&self) {
        self.replica.withdraw();
        let office = self.office.borrow().clone();
        match (office, self.replica.heir()) {
            (Some(office), _) => office.tenure.hand_over().await,
            (None, Some(heir)) => self.replica.hand_over(heir).await,
            (None, None) => {}
        }
    }

    /// This replica as the writer of `term`, which it may be about to become.
    pub(super) async fn office_in(&self, term: Term) -> Result<Office> {
        let is_it =
            |office: &Option<Office>| office.as_ref().is_some_and(|it| it.tenure.term == term);
        let mut office = self.office.subscribe();
        let found = async { office.wait_for(is_it).await.ok()?.clone() };
        let found = tokio::select! {
            biased;
            found = found => found,
            () = self.replica.term_ended(term) => None,
            () = sleep(INAUGURATION_TIMEOUT) => None,
        };
        found.ok_or_else(not_the_writer)
    }

    /// Waits until a batch of `keys` may be sent, and gives it the next place in `sequence`.
    pub(crate) async fn admit(&self, sequence: &mut Sequence, name: &Name, keys: usize) -> Place {
        let admitted = self.admission.admit(name, keys).await;
        let (progress, receiver) = watch::channel(Progress::Unsent);
        Place { previous: Sequence(sequence.0.replace(receiver)), progress, _admitted: admitted }
    }

    pub(crate) async fn add(
        &self,
        name: Name,
        keys: Arc<dyn Keys>,
        mut place: Place,
    ) -> Result<Answer> {
        let (batch, mut answer) = self.send_until_taken(name, keys, &mut place).await?;
        // Replies go out in order, so only then is it known how late this one is.
        place.previous.applied().await.map_err(Error::after_a_change)?;
        answer = answer
            .renewed(|| async {
                let conduit = self.conduit().await?;
                conduit.send(batch.clone()).await
            })
            .await?;
        place.progress.send_replace(Progress::Applied);
        Ok(answer)
    }

    async fn send_until_taken(
        &self,
        name: Name,
        keys: Arc<dyn Keys>,
        place: &mut Place,
    ) -> Result<(HashedBatch, Answer)> {
        let mut refused_on: Option<Arc<Conduit>> = None;
        let mut refused_since = None;
        loop {
            let (entry, hashes) = self.hash(&name, &keys, refused_on.is_none()).await?;
            let batch = HashedBatch { name: name.clone(), uid: entry.uid, hashes };
            let own_keys = self.find_unshared(&entry, &batch.hashes).await?;
            let may_follow = |previous: &Progress| match previous {
                Progress::Unsent => false,
                Progress::Sent(theirs) => !refused_on.iter().any(|ours| Arc::ptr_eq(ours, theirs)),
                Progress::Applied => true,
            };
            let conduit = match place.previous.until(may_follow).await? {
                Progress::Sent(conduit) => conduit,
                _ => self.conduit().await?,
            };
            let reply = conduit.send(batch.clone());
            place.progress.send_replace(Progress::Sent(Arc::clone(&conduit)));
            match reply.await {
                Ok(mut answer) => {
                    answer.rule_out(own_keys);
                    if let Conduit::There(_) = *conduit {
                        self.keep_own_copy(&entry, &batch.hashes, &answer.placement).await;
                    }
                    return Ok((batch, answer));
                }
                Err(error) => {
                    place.progress.send_replace(Progress::Unsent);
                    self.pause_before_retry(error, &mut refused_since).await?;
                    refused_on = Some(conduit);
                }
            }
        }
    }

    /// The writer checks the name, so this replica's own catalog will do for a first try. Only a
    /// majority's can refuse the keys.
    async fn hash(
        &self,
        name: &Name,
        keys: &Arc<dyn Keys>,
        is_first_try: bool,
    ) -> Result<(Arc<Entry>, Hashes)> {
        if is_first_try
            && let Ok(entry) = self.store.get(name)
            && let Ok(hashes) = self.store.hash(&entry, Arc::clone(keys)).await
        {
            return Ok((entry, hashes));
        }
        let entry = self.replica.get(name).await.map_err(Error::before_any_change)?;
        let hashes = self.store.hash(&entry, Arc::clone(keys)).await?;
        Ok((entry, hashes))
    }

    /// Which keys this replica has, if it may have `local` adds that the writer lacks. They are
    /// acknowledged, so they must not be new through here.
    async fn find_unshared(&self, entry: &Arc<Entry>, hashes: &Hashes) -> Result<Vec<bool>> {
        match self.replica.may_have_unshared_keys() {
            true => self.find(entry, hashes).await,
            false => Ok(Vec::new()),
        }
    }

    async fn find(&self, entry: &Arc<Entry>, hashes: &Hashes) -> Result<Vec<bool>> {
        let entry = Arc::clone(entry);
        let hashes = Arc::clone(hashes);
        self.store.work_on(hashes.len(), move |_| Ok(entry.filter.contains_hashes(&hashes))).await
    }

    /// So that a `local` query here finds what was added through here. The writer's own copy of the
    /// keys has nearly always come first.
    async fn keep_own_copy(&self, entry: &Arc<Entry>, hashes: &Hashes, placement: &Placement) {
        if self.find(entry, hashes).await.is_ok_and(|found| found.contains(&false)) {
            let entry = Arc::clone(entry);
            let hashes = Arc::clone(hashes);
            let placement = placement.clone();
            let insert = move |store: &Store| store.insert(&entry, &hashes, &placement);
            // A replica that cannot take them says so when the writer's copy comes.
            let _ = self.store.blocking(insert).await;
        }
    }

    /// Returns the filter that `command` leaves or deletes.
    pub(crate) async fn execute(&self, command: Command) -> Result<Record> {
        let mut refused_since = None;
        loop {
            let outcome = match self.route().await? {
                Route::Here(office) => office.writer.execute(command.clone()).await,
                Route::There(writer) => self.follow(writer.execute(&command).await).await,
            };
            match outcome {
                Ok(record) => return Ok(record),
                Err(error) => self.pause_before_retry(error, &mut refused_since).await?,
            }
        }
    }

    pub(crate) async fn import(&self, name: Name, file: Spool) -> Result<Record> {
        match self.route().await? {
            Route::Here(office) => office.writer.import(name, file).await,
            Route::There(writer) => {
                let record = self.follow(writer.import(&self.store, name, file).await).await?;
                self.pull_own_copy(record.uid).await;
                Ok(record)
            }
        }
    }

    /// Returns the target's uid too.
    pub(crate) async fn merge(
        &self,
        name: &Name,
        source: MergeSource,
        options: MergeOptions,
    ) -> Result<(Uid, MergeReport)> {
        match self.route().await? {
            Route::Here(office) => office.writer.merge(name, source, options).await,
            Route::There(writer) => {
                let merged = writer.merge(&self.store, name, source, options).await;
                let (uid, report) = self.follow(merged).await?;
                if !options.dry_run {
                    self.pull_own_copy(uid).await;
                }
                Ok((uid, report))
            }
        }
    }

    /// So that the reply, and a `local` query here, see the bits. A majority has them either way.
    async fn pull_own_copy(&self, uid: Uid) {
        if let Some(entry) = self.store.entry(uid) {
            let _ = self.replica.pull(&entry, None).await;
        }
    }

    /// The writer's result, once this replica has the version that came with it.
    async fn follow<T>(&self, outcome: Result<(T, u64)>) -> Result<T> {
        let (result, version) = outcome?;
        let _ = timeout(APPLY_TIMEOUT, self.replica.reach(version)).await;
        Ok(result)
    }

    /// Returns `error` unless the change may be sent again.
    async fn pause_before_retry(&self, error: Error, since: &mut Option<Instant>) -> Result<()> {
        let since = since.get_or_insert_with(Instant::now);
        if error.reason() != ErrorReason::NoWriter || since.elapsed() > RETRY_TIMEOUT {
            return Err(error);
        }
        let _ = timeout(POLL, self.replica.changed()).await;
        Ok(())
    }

    async fn conduit(&self) -> Result<Arc<Conduit>> {
        Ok(Arc::new(match self.route().await? {
            Route::Here(office) => Conduit::Here(office.tenure, Mutex::default()),
            Route::There(writer) => Conduit::There(writer.sequence()),
        }))
    }

    /// Waits out an election, and fails at once if there is more to it.
    async fn route(&self) -> Result<Route> {
        let began = Instant::now();
        loop {
            self.replica.check_member()?;
            self.replica.check_majority_in_reach().map_err(Error::before_any_change)?;
            match self.replica.writer() {
                Some(Lead::Here(term)) => {
                    if let Ok(office) = self.office_in(term).await {
                        return Ok(Route::Here(office));
                    }
                }
                Some(Lead::At(term, contact)) => {
                    let mut current = self.forwarder.lock();
                    current.take_if(|forwarder| !forwarder.leads_to(term));
                    let open = || Forwarder::open(Arc::clone(&self.replica), term, contact);
                    return Ok(Route::There(Arc::clone(current.get_or_insert_with(open))));
                }
                None => self.replica.check_writer_in_reach()?,
            }
            if began.elapsed() > RETRY_TIMEOUT {
                return Err(not_the_writer());
            }
            let _ = timeout(POLL, self.replica.changed()).await;
        }
    }
}

impl Conduit {
    /// Gives `batch` its place now.
    fn send(&self, batch: HashedBatch) -> BoxFuture<'static, Result<Answer>> {
        match self {
            Self::Here(tenure, order) => Arc::clone(tenure).add(batch, order.lock().next()).boxed(),
            Self::There(sequence) => sequence.add(batch).boxed(),
        }
    }
}
