//! What this replica does for the calls of another, and whether it then counts in that one's
//! majority.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{Error as FilterError, KeyHash, LayerId, Placement};
use bloomsmith_proto::replica::{self as wire, Stamp, Verdict};
use futures_util::TryStreamExt;
use tokio::time::{Instant, timeout};
use tonic::Streaming;

use super::digests::{LinePosition, digest_differing_leaves};
use super::quorum::Miss;
use super::reliability::{check_reliable, check_reliable_from, check_undamaged};
use super::repair::Repair;
use crate::catalog::{Name, PreparedId, Uid};
use crate::error::{Error, Result};
use crate::replication::control::standing::StandingCheck;
use crate::replication::control::this_replica::ThisReplica;
use crate::replication::protocol::{
    Pulled, ReplicaId, Standing, decode_bits, decode_hash_lists, encode_bits, hasher_bytes,
    key_count, uid_bytes,
};
use crate::store::{
    Bitmaps, FilterEntry, Keys, MergeOptions, Persistence, PlannedSource, Search, Selection, Spool,
    Store, Ticket,
};

/// How long a request waits for this replica to apply what its sender has.
const APPLY_WAIT: Duration = Duration::from_millis(500);

/// Once that has not helped, the requests that are queued behind do not wait too, for this long.
const NO_WAITING_TIME: Duration = Duration::from_secs(1);

/// The state of one call or stream from another replica.
pub(crate) struct Responder {
    me: Arc<ThisReplica>,
    standing: Arc<StandingCheck>,
    repair: Arc<Repair>,
    sender: ReplicaId,
    no_waiting_until: Option<Instant>,
    has_taken_keys: bool,
}

/// A write whose bits are set. Its verdict stands once its keys are on disk.
pub(crate) struct AppliedWrite {
    verdict: Verdict,
    ticket: Option<Ticket>,
}

impl AppliedWrite {
    pub(crate) async fn into_response(mut self) -> wire::WriteResponse {
        if let Some(ticket) = self.ticket
            && let Err(error) = ticket.durable().await
        {
            self.verdict.failure = error.to_string();
        }
        wire::WriteResponse { verdict: Some(self.verdict) }
    }
}

impl Drop for Responder {
    /// The sender may have died with keys that only this replica got.
    fn drop(&mut self) {
        if self.has_taken_keys {
            self.me.links.repair_everyone();
        }
    }
}

impl Responder {
    pub(crate) fn new(
        me: Arc<ThisReplica>,
        standing: Arc<StandingCheck>,
        repair: Arc<Repair>,
        sender: ReplicaId,
    ) -> Self {
        Self { me, standing, repair, sender, no_waiting_until: None, has_taken_keys: false }
    }

    /// Confirms what the name means, and looks for keys. A request with no name confirms only that
    /// this replica has the sender's version.
    pub(crate) async fn check(&mut self, request: wire::CheckRequest) -> wire::CheckResponse {
        let stamp = request.stamp.unwrap_or_default();
        if let Some(search) = request.search {
            return self.check_search(stamp, search, request.hashes).await;
        }
        // None if the sender has no filter of that name.
        let uid = Uid::from_slice(&request.uid).ok();
        let name = (!request.name.is_empty()).then(|| Name::trusted(request.name.clone()));
        let has_same_catalog = |store: &Store| match &name {
            Some(name) => store.manifest.catalog(|catalog| {
                let record = catalog.get(name).ok();
                let revision = record.map_or(catalog.templates_revision(), |it| it.life.revision);
                record.map(|record| record.uid) == uid
                    && request.revision.is_none_or(|theirs| theirs == revision)
            }),
            None => store.manifest.version() >= stamp.version,
        };
        if !self.agrees(stamp, has_same_catalog).await {
            return without_keys(self.differs());
        }
        let Some(uid) = uid else { return without_keys(self.counts_if(Ok(()))) };
        // It may have been deleted since the name was confirmed.
        let Some(entry) = self.me.store.filters.by_uid(uid) else {
            return without_keys(self.differs());
        };
        self.look(vec![(entry, request.oldest_slot)], request.hashes, false).await
    }

    /// Confirms which filters a search means, and looks in all of them.
    async fn check_search(
        &mut self,
        stamp: Stamp,
        search: wire::SearchCheck,
        hashes: Vec<wire::HashList>,
    ) -> wire::CheckResponse {
        let wire::SearchCheck { uids, oldest_slots, any_only, digest, names, prefixes } = search;
        let selection = if names.is_empty() {
            Selection::Prefixes(prefixes)
        } else {
            Selection::Names(names.into_iter().map(Name::trusted).collect())
        };
        let has_same_catalog = |store: &Store| match digest {
            Some(theirs) => store.filters.select(&selection).digest() == theirs,
            None => store.manifest.version() >= stamp.version,
        };
        if !self.agrees(stamp, has_same_catalog).await {
            return without_keys(self.differs());
        }
        let filters =
            uids.as_chunks().0.iter().zip(oldest_slots).map(|(uid, slot)| {
                Some((self.me.store.filters.by_uid(Uid::from_bytes(*uid))?, slot))
            });
        match filters.collect() {
            Some(filters) => self.look(filters, hashes, any_only).await,
            None => without_keys(self.differs()),
        }
    }

    /// Looks for keys in `filters`, each of which must have kept a slot and those after it.
    async fn look(
        &self,
        filters: Vec<(Arc<FilterEntry>, u64)>,
        hashes: Vec<wire::HashList>,
        any_only: bool,
    ) -> wire::CheckResponse {
        let count = key_count(&hashes);
        if count > 0
            && let Err(error) = self.check_clock_for_bases(&filters)
        {
            return without_keys(self.counts_if(Err(error)));
        }
        let cost = filters.iter().map(|(entry, _)| Search::cost(entry, count)).sum();
        let look = move |_: &_| {
            let malformed = || Error::InvalidRequest("the hashes are malformed".into());
            let keys = decode_hash_lists(&hashes).ok_or_else(malformed)?;
            let mut found = Bitmaps::new(count, any_only);
            for (entry, oldest_slot) in filters {
                check_undamaged(&entry)?;
                if count > 0 {
                    found.push(&entry.filter.contains_by(|hasher| keys.hash(hasher))?);
                }
                check_reliable_from(&entry, oldest_slot)?;
            }
            Ok(found.into_bytes().into())
        };
        let outcome = self.me.store.work_on_batch(cost, look).await;
        let counts = without_keys(self.counts_if(Ok(())));
        match outcome {
            Ok(found) => wire::CheckResponse { found, ..counts },
            Err(Error::NotHashed(hasher)) => {
                wire::CheckResponse { needed_hasher: hasher_bytes(hasher), ..counts }
            }
            Err(error) => without_keys(self.counts_if(Err(error))),
        }
    }

    /// The sender compares clocks only for the windows that it knows of.
    fn check_clock_for_bases(&self, filters: &[(Arc<FilterEntry>, u64)]) -> Result<()> {
        let windows = filters.iter().filter_map(|(entry, _)| entry.filter.base_windows());
        let Some((shortest, _)) = windows.min() else { return Ok(()) };
        let sender = self.me.links.trusted_contact(self.sender);
        if sender.is_some_and(|it| self.repair.clocks.skew_problem(&it, Some(shortest)).is_none()) {
            return Ok(());
        }
        Err(Error::ClusterState(
            "its clock may differ by over a twentieth of a base's window".into(),
        ))
    }

    /// Sets the bits of an add that the sender has decided.
    ///
    /// This is one half of the fence against a deposed writer; `RaftLog::save_vote` is the other.
    /// This replica counts only if it is still in the sender's term *after* it has set the bits. So
    /// if it counts, the bits were here before it voted for any successor, and the successor gets
    /// them from here. If it has voted, it does not count. A successor needs the votes of a
    /// majority, so the old writer can get none for a key that the successor could miss.
    pub(crate) async fn write(&mut self, request: wire::WriteRequest) -> AppliedWrite {
        let stamp = request.stamp.unwrap_or_default();
        let uid = Uid::from_slice(&request.uid).unwrap_or_default();
        let knows_filter = |store: &Store| {
            store.manifest.version() >= stamp.version || store.manifest.is_stored(uid)
        };
        if !self.agrees(stamp, knows_filter).await {
            return AppliedWrite { verdict: self.differs(), ticket: None };
        }
        self.has_taken_keys = true;
        let Some(entry) = self.me.store.filters.by_uid(uid) else {
            // The filter is gone, and a query that meets this replica will learn so.
            return AppliedWrite { verdict: self.counts_if(Ok(())), ticket: None };
        };
        let (outcome, ticket) = match self.set_bits(entry, stamp, request).await {
            Ok(ticket) => (Ok(()), Some(ticket)),
            Err(error) => (Err(error), None),
        };
        // The fence. It holds for the epoch too, since a new member copies as a new writer does.
        AppliedWrite { verdict: self.verdict_now(stamp, outcome), ticket }
    }

    async fn set_bits(
        &self,
        entry: Arc<FilterEntry>,
        stamp: Stamp,
        request: wire::WriteRequest,
    ) -> Result<Ticket> {
        let store = &self.me.store;
        store.bits.wait_for_log().await;
        let uid = entry.uid;
        let keys = request.layers.len();
        let last_layer =
            request.layers.iter().copied().max().map(|index| LayerId { slot: request.slot, index });
        let must_allocate =
            last_layer.is_some_and(|layer| !entry.filter.replication().has_layer(layer));
        let raft = Arc::clone(&self.me.raft);
        let set = move |store: &Store| {
            // This is not the fence. It keeps the rate: during the waits above, a later writer may
            // have got all of this replica's bits, and then sets nothing aside for more.
            if stamp.term.is_some_and(|term| !raft.is_in_term(term.into())) {
                return Err(Error::writer_is_changing());
            }
            let placement = Placement { slot: request.slot, layers: request.layers.into() };
            let ticket =
                store.bits.repeat_add(&entry, KeyHash::all_in(&request.hashes), &placement)?;
            check_reliable_from(&entry, placement.slot)?;
            Ok(ticket)
        };
        let outcome = if must_allocate || !store.bits.has_space_for(keys) {
            store.blocking(set).await
        } else {
            store.work_on_batch(keys, set).await
        };
        if let Err(error) = &outcome
            && is_lack_of_memory(error)
        {
            let sender = self.sender;
            let cause = error.to_string();
            store.blocking(move |store| store.manifest.note_dropped(uid, sender, cause)).await?;
        }
        outcome
    }

    /// A step of a repair: says where this replica's bits differ.
    pub(crate) async fn compare(
        &mut self,
        request: wire::CompareRequest,
    ) -> Result<wire::CompareResponse> {
        self.wait_for_catalog(request.stamp.unwrap_or_default()).await?;
        let compare = move |store: &Store| Ok(digest_differing_leaves(store, &request.branches));
        Ok(wire::CompareResponse { leaves: self.me.store.blocking(compare).await? })
    }

    /// A step of a repair: takes the lines that differed.
    pub(crate) async fn mend(&mut self, request: wire::MendRequest) -> Result<wire::MendResponse> {
        let stamp = request.stamp.unwrap_or_default();
        self.wait_for_catalog(stamp).await?;
        self.me.store.bits.wait_for_log().await;
        let sender = self.sender;
        let refused =
            self.me.store.blocking(move |store| take_lines(store, sender, &request)).await?;
        let verdict = Some(self.verdict_now(stamp, Ok(())));
        Ok(wire::MendResponse { verdict, refused: refused.into_iter().map(uid_bytes).collect() })
    }

    /// Repairs one filter of the sender's, in its memory at least.
    pub(crate) async fn pull(&mut self, stamp: Stamp, uid: Uid) -> Pulled {
        let has_filter = |store: &Store| {
            // A writer needs the merges of those before it too, which come with the version.
            let has_merges = stamp.term.is_none() || store.manifest.version() >= stamp.version;
            store.manifest.is_stored(uid) && has_merges
        };
        let agrees = self.agrees(stamp, has_filter).await;
        let version = self.me.version();
        let Some(entry) = self.me.store.filters.by_uid(uid).filter(|_| agrees) else {
            return Pulled::Differs(version);
        };
        let Some(contact) = self.me.links.trusted_contact(self.sender) else {
            return Pulled::Failed("it cannot reach this replica".into());
        };
        if let Err(error) = check_reliable(&entry) {
            return Pulled::Failed(error.to_string());
        }
        match self.repair.push_all(&contact, vec![entry], stamp, Persistence::Memory).await {
            Ok(()) => Pulled::Done,
            Err(Miss::Differs(_)) => Pulled::Differs(version),
            Err(Miss::Failed(why)) => Pulled::Failed(why),
        }
    }

    /// Gives what a filter has gained since the sender last asked.
    pub(crate) async fn read_feed(
        &mut self,
        request: wire::ReadFeedRequest,
    ) -> wire::ReadFeedResponse {
        let stamp = request.stamp.unwrap_or_default();
        let uid = Uid::from_slice(&request.uid).unwrap_or_default();
        let agrees = self.agrees(stamp, |store| store.manifest.is_stored(uid)).await;
        let Some(entry) = self.me.store.filters.by_uid(uid).filter(|_| agrees) else {
            return wire::ReadFeedResponse { verdict: Some(self.differs()), ..Default::default() };
        };
        let was_undamaged = check_undamaged(&entry);
        let feed = self.me.store.feed_of(&entry).await;
        let end = feed.end();
        let after = request.after.filter(|after| after.feed == feed.id);
        let changes = after.and_then(|after| feed.read(after.offset, end));
        let outcome = was_undamaged
            .and_then(|()| check_reliable_from(&entry, request.oldest_slot))
            .and_then(|()| self.check_clock_for_bases(&[(entry, request.oldest_slot)]));
        wire::ReadFeedResponse {
            verdict: Some(self.counts_if(outcome)),
            end: Some(wire::FeedPosition { feed: feed.id, offset: end }),
            has_gap: changes.is_none(),
            bits: changes.iter().flatten().map(|bits| encode_bits(uid, bits)).collect(),
        }
    }

    /// Keeps the files of imports or of a merge, until Raft says what becomes of them.
    pub(crate) async fn stage(
        &mut self,
        mut requests: Streaming<wire::StageRequest>,
    ) -> Result<Verdict> {
        let first = requests.message().await?.unwrap_or_default();
        let stamp = first.stamp.unwrap_or_default();
        if !self.agrees(stamp, |store| store.manifest.version() >= stamp.version).await {
            return Ok(self.differs());
        }
        let files = first.files.iter().map(read_staged_file).collect::<Result<_>>()?;
        let target = Uid::from_slice(&first.target).ok();
        let store = &self.me.store;
        let spool = store.spool_pieces(requests.map_ok(|request| request.data).err_into()).await?;
        let outcome = store.blocking(move |store| stage_files(store, spool, files, target)).await;
        Ok(self.verdict_now(stamp, outcome))
    }

    /// After this, a filter of the sender's that is not here has been deleted.
    async fn wait_for_catalog(&mut self, stamp: Stamp) -> Result<()> {
        self.agrees(stamp, |store| store.manifest.version() >= stamp.version).await;
        if self.me.version() < stamp.version {
            return Err(Error::NotReady(" yet: its catalog is behind"));
        }
        Ok(())
    }

    /// Whether this replica [is current](Self::is_current) and `holds`, if need be after a wait for Raft.
    async fn agrees(&mut self, stamp: Stamp, holds: impl Fn(&Store) -> bool) -> bool {
        if self.is_current(stamp) && holds(&self.me.store) {
            return true;
        }
        let may_wait = self.no_waiting_until.is_none_or(|until| until < Instant::now());
        if may_wait
            && timeout(APPLY_WAIT, self.me.raft.wait_for_version(stamp.version)).await.is_err()
        {
            self.no_waiting_until = Some(Instant::now() + NO_WAITING_TIME);
        }
        self.is_current(stamp) && holds(&self.me.store)
    }

    /// Whether this replica may count, and has the sender's epoch, and its term if it is a writer.
    fn is_current(&self, stamp: Stamp) -> bool {
        if self.standing.current() != Standing::Sound || !self.standing.is_witnessed() {
            return false;
        }
        let applied = self.me.raft.applied();
        applied.is_in_epoch(stamp.epoch)
            && stamp.term.is_none_or(|term| applied.is_in_term(term.into()))
    }

    /// For work that has changed something here, so that the stamp must hold after it too.
    fn verdict_now(&self, stamp: Stamp, outcome: Result<()>) -> Verdict {
        Verdict { differs: !self.is_current(stamp), ..self.counts_if(outcome) }
    }

    fn counts_if(&self, outcome: Result<()>) -> Verdict {
        let failure = outcome.err().map(|error| error.to_string()).unwrap_or_default();
        Verdict { version: self.me.version(), differs: false, failure }
    }

    fn differs(&self) -> Verdict {
        Verdict { version: self.me.version(), differs: true, failure: String::new() }
    }
}

fn without_keys(verdict: Verdict) -> wire::CheckResponse {
    wire::CheckResponse { verdict: Some(verdict), ..Default::default() }
}

/// Returns the filters whose lines did not fit. Blocks.
fn take_lines(
    store: &Store,
    sender: ReplicaId,
    request: &wire::MendRequest,
) -> Result<BTreeSet<Uid>> {
    let persistence = if request.in_memory { Persistence::Memory } else { Persistence::Disk };
    let mut refused = BTreeSet::new();
    let mut note = |uid, outcome: Result<()>| match outcome {
        Err(error) if is_lack_of_memory(&error) => {
            refused.insert(uid);
            store.manifest.note_dropped(uid, sender, error.to_string())
        }
        outcome => outcome,
    };
    for lines in &request.lines {
        let Some(start) = LinePosition::find(store, lines.place.as_ref()) else { continue };
        let LinePosition { entry, layer, line } = &start;
        note(entry.uid, store.bits.or_lines(entry, layer, *line, &lines.words, persistence))?;
    }
    for bits in &request.bits {
        let malformed = || Error::InvalidRequest("the bits are malformed".into());
        let (uid, bits) = decode_bits(bits).ok_or_else(malformed)?;
        let Some(entry) = store.filters.by_uid(uid) else { continue };
        note(uid, store.bits.set_bits(&entry, &bits, persistence))?;
    }
    if persistence == Persistence::Disk {
        store.bits.flush()?;
        for uid in request.finished.iter().filter_map(|uid| Uid::from_slice(uid).ok()) {
            store.manifest.note_regained(uid, sender)?;
        }
    }
    Ok(refused)
}

fn read_staged_file(file: &wire::StagedFile) -> Result<(PreparedId, Range<u64>)> {
    let id = Uid::from_slice(&file.id).map_err(|error| Error::InvalidRequest(error.to_string()))?;
    Ok((id, file.start..file.end))
}

/// `target` is that of a merge, which has one file. Blocks.
fn stage_files(
    store: &Store,
    spool: Spool,
    mut files: Vec<(PreparedId, Range<u64>)>,
    target: Option<Uid>,
) -> Result<()> {
    let staged = store.manifest.staged();
    files.retain(|(id, _)| !staged.contains(id));
    let Some(&(id, _)) = files.first() else { return Ok(()) };
    let Some(target) = target else {
        // The writer has judged them.
        let imports = store.preparer.prepare_imports(spool, files, |_| Ok(()))?;
        let prepared = imports.into_iter().map(|import| Ok(import?.1)).collect::<Result<_>>()?;
        return store.changes.stage(prepared);
    };
    if let Some(target) = store.filters.by_uid(target) {
        // The writer has planned and judged it.
        let options = MergeOptions { force: true, ..MergeOptions::default() };
        let (_, prepared) =
            store.preparer.prepare_merge(id, &target, PlannedSource::File(spool), options)?;
        if let Some(prepared) = prepared {
            return store.changes.stage(vec![prepared]);
        }
    }
    // The bits are here, but perhaps from adds that are not yet on disk.
    store.bits.flush()
}

/// A replica that had no memory for some bits must not answer from the rest on its own.
fn is_lack_of_memory(error: &Error) -> bool {
    matches!(error, Error::Filter(FilterError::OverBudget { .. } | FilterError::OutOfMemory { .. }))
}
