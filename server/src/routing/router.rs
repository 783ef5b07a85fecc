//! Sending each change to the writer of the moment.
//!
//! A change that was certainly not applied is sent again, here, until a writer takes it. One whose
//! fate is unknown never is: only its caller can mark it as a retry.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{Hasher, Placement};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::forwarder::Forwarder;
use super::sequence::{BatchState, OrderedRoute, Sequence, SequencedBatch};
use super::wire_forms::AtVersion;
use crate::catalog::{Command, Name, Record, Uid};
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::limits::KeyQuota;
use crate::replication::{Contact, Replica, Term, WriterLocation};
use crate::store::{FilterEntry, HashedKeys, Keys, MergeOptions, Spool, Store};
use crate::subscriptions::Sources;
use crate::writer::{
    AddOutcome, ElectedWriter, FollowProgress, HashedBatch, Import, MergeOutcome, MergeSource,
    Pull, WriterRole,
};

/// For each filter, the keys that this replica's callers may have on their way to the writer.
const MAX_KEYS_FORWARDED_PER_FILTER: usize = 1 << 19;

/// For how long a change is sent again while writers refuse it.
const RESEND_TIMEOUT: Duration = Duration::from_secs(4);

/// Raft tells of no heartbeat, so the return of a silent writer is looked for this often.
const WRITER_POLL_PERIOD: Duration = Duration::from_millis(10);

/// How long a reply waits for this replica to apply what the writer has.
const APPLY_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Router {
    store: Arc<Store>,
    replica: Arc<Replica>,
    role: Arc<WriterRole>,
    /// To the last writer that was another replica.
    forwarder: Mutex<Option<Arc<Forwarder>>>,
    quota: KeyQuota,
}

enum Route {
    Here(Arc<ElectedWriter>),
    Remote(Arc<Forwarder>),
}

impl Router {
    pub(crate) fn new(replica: Arc<Replica>, role: Arc<WriterRole>) -> Self {
        Self {
            store: Arc::clone(&replica.me.store),
            replica,
            role,
            forwarder: Mutex::default(),
            quota: KeyQuota::new(MAX_KEYS_FORWARDED_PER_FILTER),
        }
    }

    /// Waits until a batch of `keys` may be sent, and makes it the next of `sequence`.
    pub(crate) async fn admit(
        &self,
        sequence: &mut Sequence,
        name: &Name,
        keys: usize,
    ) -> SequencedBatch {
        sequence.push(self.quota.acquire(name, self.store.filters.hash_count(name, keys)).await)
    }

    pub(crate) async fn add(
        &self,
        name: Name,
        keys: Arc<dyn Keys>,
        mut sequenced: SequencedBatch,
    ) -> Result<AddOutcome> {
        let (batch, outcome) = self.send_until_taken(name, keys, &mut sequenced).await?;
        // Replies go out in order, so only then is it known how late this one is.
        sequenced.earlier.wait_until_applied().await.map_err(Error::after_a_change)?;
        let add_again = || async {
            let route = self.ordered_route().await?;
            route.send(batch.clone()).await
        };
        let outcome = outcome.renew_if_late(add_again).await?;
        sequenced.set_state(BatchState::Applied);
        Ok(outcome)
    }

    async fn send_until_taken(
        &self,
        name: Name,
        keys: Arc<dyn Keys>,
        sequenced: &mut SequencedBatch,
    ) -> Result<(HashedBatch, AddOutcome)> {
        let mut refused_on = None;
        let mut first_refusal = None;
        // Of bases that the writer has, and this replica may lack.
        let mut other_hashers: Vec<Hasher> = Vec::new();
        loop {
            let (entry, mut hashes) = self.hash(&name, &keys, refused_on.is_none()).await?;
            hashes.hash_also(&*keys, &other_hashers)?;
            let present_here = self.find_unshared(&entry, &hashes).await?;
            let batch = HashedBatch { name: name.clone(), uid: entry.uid, hashes };
            let route = match sequenced.earlier.route_to_follow(refused_on.as_ref()).await? {
                Some(route) => route,
                None => self.ordered_route().await?,
            };
            let reply = route.send(batch.clone());
            sequenced.set_state(BatchState::Sent(Arc::clone(&route)));
            match reply.await {
                Ok(mut outcome) => {
                    outcome.mark_seen(&present_here);
                    if let OrderedRoute::Remote(_) = *route {
                        self.keep_own_copy(entry, &batch.hashes, &outcome.placement).await;
                    }
                    return Ok((batch, outcome));
                }
                Err(error) => {
                    sequenced.set_state(BatchState::Unsent);
                    if let Error::NotHashed(hasher) = error {
                        other_hashers.push(hasher);
                    }
                    self.pause_before_resending(error, &mut first_refusal).await?;
                    refused_on = Some(route);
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
    ) -> Result<(Arc<FilterEntry>, HashedKeys)> {
        let mut found = None;
        if is_first_try {
            found = self.hash_for(name, self.store.filters.get(name), keys).await.ok();
        }
        let (entry, hashes) = match found {
            Some(found) => found,
            None => {
                let agreed = self.replica.queries.get(name).await;
                self.hash_for(name, agreed.map_err(Error::before_any_change), keys).await?
            }
        };
        match entry {
            Some(entry) => Ok((entry, hashes)),
            None => self.create_by_template(name, keys).await,
        }
    }

    /// The filter is None if it is yet to be created, which keys that it would refuse must not do.
    async fn hash_for(
        &self,
        name: &Name,
        found: Result<Arc<FilterEntry>>,
        keys: &Arc<dyn Keys>,
    ) -> Result<(Option<Arc<FilterEntry>>, HashedKeys)> {
        let (hashers, entry) = match keys.check_found(name, found) {
            Ok(entry) => (entry.filter.hashers(), Some(entry)),
            Err(error) => (vec![error.spec_to_create().ok_or(error)?.hasher()], None),
        };
        Ok((entry, self.store.hash(hashers, Arc::clone(keys)).await?))
    }

    /// The writer's filter or template may be another than the one that the keys were checked for.
    async fn create_by_template(
        &self,
        name: &Name,
        keys: &Arc<dyn Keys>,
    ) -> Result<(Arc<FilterEntry>, HashedKeys)> {
        let uid = (self.store.platform.new_id)();
        let create = Command::CreateByTemplate { name: name.clone(), uid };
        let record = self.execute(create).await.map_err(Error::before_any_change)?;
        let entry = record.and_then(|record| self.store.filters.by_uid(record.uid));
        let entry = entry.ok_or_else(|| Error::NoWriter("the new filter is not here".into()))?;
        let hashes = self.store.hash(entry.filter.hashers(), Arc::clone(keys)).await?;
        Ok((entry, hashes))
    }

    /// Which keys this replica has, if it may have `local` adds that the writer lacks. They are
    /// acknowledged, so they must not be new through here.
    async fn find_unshared(
        &self,
        entry: &Arc<FilterEntry>,
        hashes: &HashedKeys,
    ) -> Result<Vec<bool>> {
        if !self.replica.writes.may_have_unshared_keys() {
            return Ok(Vec::new());
        }
        self.store.contains(Arc::clone(entry), Arc::new(hashes.clone())).await
    }

    /// So that a `local` query here finds what was added through here. The writer's own copy of the
    /// keys has nearly always come first.
    async fn keep_own_copy(
        &self,
        entry: Arc<FilterEntry>,
        hashes: &HashedKeys,
        placement: &Placement,
    ) {
        let present = self.store.contains(Arc::clone(&entry), Arc::new(hashes.clone())).await;
        if present.is_ok_and(|present| present.contains(&false))
            && let Ok(hashes) = hashes.hash(entry.filter.spec().hasher())
        {
            let placement = placement.clone();
            // A replica that cannot take them says so when the writer's copy comes.
            let _ = self
                .store
                .blocking(move |store| store.bits.repeat_add(&entry, &hashes, &placement))
                .await;
        }
    }

    /// Returns the filter that `command` leaves or deletes, if any.
    pub(crate) async fn execute(&self, command: Command) -> Result<Option<Record>> {
        let mut first_refusal = None;
        loop {
            match self.send_command(self.route().await?, &command).await {
                Ok(record) => return Ok(record),
                Err(error) => self.pause_before_resending(error, &mut first_refusal).await?,
            }
        }
    }

    async fn send_command(&self, route: Route, command: &Command) -> Result<Option<Record>> {
        match route {
            Route::Here(elected) => elected.changes.execute(command.clone()).await,
            Route::Remote(forwarder) => {
                Ok(self.once_applied(forwarder.execute(command).await?).await)
            }
        }
    }

    /// Says what became of each import.
    pub(crate) async fn import(
        &self,
        imports: Vec<Import>,
        spool: Spool,
    ) -> Result<Vec<Result<Record>>> {
        let forwarder = match self.route().await? {
            Route::Here(elected) => return elected.changes.import(imports, spool).await,
            Route::Remote(forwarder) => forwarder,
        };
        let imported = self.once_applied(forwarder.import(imports, spool).await?).await;
        let outcomes: Vec<Result<Record>> = imported.into_iter().map(Into::into).collect();
        let created = outcomes.iter().flatten().map(|record| record.uid);
        // Unless it was too slow to be given the file, this replica has the bits already.
        let lacking = created.filter(|&uid| !self.store.manifest.has_files(uid));
        join_all(lacking.map(|uid| self.pull_own_copy(uid))).await;
        Ok(outcomes)
    }

    pub(crate) async fn merge(
        &self,
        name: &Name,
        source: MergeSource,
        options: MergeOptions,
    ) -> Result<MergeOutcome> {
        match self.route().await? {
            Route::Here(elected) => elected.changes.merge(name, source, options).await,
            Route::Remote(forwarder) => {
                Ok(self.once_merged(forwarder.merge(name, source, options).await?, options).await)
            }
        }
    }

    pub(crate) async fn pull(&self, pull: &Pull, sources: &Sources) -> Result<MergeOutcome> {
        match self.route().await? {
            Route::Here(elected) => pull.merge(&elected.changes, sources).await,
            Route::Remote(forwarder) => {
                Ok(self.once_merged(forwarder.pull(pull).await?, pull.options).await)
            }
        }
    }

    /// It ends with an error when the writer changes.
    pub(crate) async fn follow(
        &self,
        pull: &Pull,
        sources: &Sources,
        report: &(impl Fn(FollowProgress) + Sync),
    ) -> Result<Infallible> {
        match self.route().await? {
            Route::Here(elected) => pull.follow(&elected.changes, sources, report).await,
            Route::Remote(forwarder) => forwarder.follow(pull, report).await,
        }
    }

    async fn once_merged(
        &self,
        merged: AtVersion<MergeOutcome>,
        options: MergeOptions,
    ) -> MergeOutcome {
        let outcome = self.once_applied(merged).await;
        if !options.dry_run {
            self.pull_own_copy(outcome.target).await;
        }
        outcome
    }

    /// So that the reply, and a `local` query here, see the bits. A majority has them either way.
    async fn pull_own_copy(&self, uid: Uid) {
        if let Some(entry) = self.store.filters.by_uid(uid) {
            let _ = self.replica.whole_filters.pull(&entry, None).await;
        }
    }

    /// The writer's result, once this replica has applied it too. It stands even if that is late.
    async fn once_applied<T>(&self, decided: AtVersion<T>) -> T {
        let _ = timeout(APPLY_TIMEOUT, self.replica.raft.wait_for_version(decided.version)).await;
        decided.result
    }

    /// Returns `error` unless the change may be sent again.
    async fn pause_before_resending(
        &self,
        error: Error,
        first_refusal: &mut Option<Instant>,
    ) -> Result<()> {
        let first_refusal = first_refusal.get_or_insert_with(Instant::now);
        if error.reason() != ErrorReason::NoWriter || first_refusal.elapsed() > RESEND_TIMEOUT {
            return Err(error);
        }
        self.wait_for_news().await;
        Ok(())
    }

    async fn wait_for_news(&self) {
        let _ = timeout(WRITER_POLL_PERIOD, self.replica.raft.changed()).await;
    }

    async fn ordered_route(&self) -> Result<Arc<OrderedRoute>> {
        Ok(Arc::new(match self.route().await? {
            Route::Here(elected) => OrderedRoute::Here(elected, Mutex::default()),
            Route::Remote(forwarder) => OrderedRoute::Remote(forwarder.new_order()),
        }))
    }

    /// Waits out an election, and fails at once if there is more to it.
    async fn route(&self) -> Result<Route> {
        let Replica { membership, leadership, .. } = &*self.replica;
        let began = Instant::now();
        loop {
            membership.check_member()?;
            membership.check_majority_in_reach().map_err(Error::before_any_change)?;
            match leadership.writer() {
                Some(WriterLocation::Here(term)) => {
                    if let Ok(elected) = self.role.writer_in(term).await {
                        return Ok(Route::Here(elected));
                    }
                }
                Some(WriterLocation::Remote(term, contact)) => {
                    return Ok(Route::Remote(self.forwarder_to(term, contact)));
                }
                None => leadership.check_writer_in_reach()?,
            }
            if began.elapsed() > RESEND_TIMEOUT {
                return Err(Error::writer_is_changing());
            }
            self.wait_for_news().await;
        }
    }

    fn forwarder_to(&self, term: Term, contact: Arc<Contact>) -> Arc<Forwarder> {
        let mut current = self.forwarder.lock();
        current.take_if(|forwarder| !forwarder.leads_to(term));
        let open = || Forwarder::open(Arc::clone(&self.replica), term, contact);
        Arc::clone(current.get_or_insert_with(open))
    }
}
