//! Keeping a filter's rate and the memory budget across changes of writer.
//!
//! Keys are *in flight* from when the writer sets their bits until a majority has them. If it is
//! lost meanwhile, they can come back by repair into layers that its successor has filled. A layer
//! can take a few keys beyond its capacity with little harm: its *spare keys*. So:
//!
//! - Before it has more than those in flight, or lets a filter grow, a writer *claims* the keys and
//!   the memory through Raft. A successor *inherits* the claim, and sets aside as much.
//! - A successor may lack acknowledged keys too, so it cannot tell how full a layer is. Until it has
//!   *caught up* on a filter, it adds no more than the spare keys.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::SetAside;
use parking_lot::Mutex;

use super::queue::{ClaimRequest, Queue};
use super::tenure::Tenure;
use crate::catalog::{ClaimChange, Uid};
use crate::error::Result;
use crate::platform::Safeguard;
use crate::store::{FilterEntry, Keys};

/// Enough to hide a sync and a round trip, and at least the largest batch. All filters together may
/// have twice as many.
pub(super) const MAX_KEYS_IN_FLIGHT_PER_FILTER: u64 = 1 << 18;

/// An earlier writer may have set bits until this long after its successor took over.
const MAX_WRITER_OVERLAP: Duration = Duration::from_secs(3);

/// What one writer knows of each filter that it has written to.
pub(super) struct InFlight {
    pub(super) tenure: Arc<Tenure>,
    queue: Queue,
    by_uid: Mutex<BTreeMap<Uid, Arc<FilterState>>>,
}

struct FilterState {
    counts: Mutex<Counts>,
    /// Held by the one add or merge that catches up or claims for all. Taken before `counts`.
    preparing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Counts {
    /// Adds and merges that count on the claim, and have not set their bits yet.
    announced_changes: usize,
    /// Their keys.
    announced_keys: u64,
    /// Keys that may be set, or are, and are not known to be at a majority.
    in_flight: u64,
    /// The part of `in_flight` whose write failed.
    failed: u64,
    /// The most keys announced and in flight since claims were last lowered.
    peak_keys: u64,
    claimed_keys: u64,
    claimed_bytes: u64,
    /// What earlier writers claimed, until all that they left is here and at a majority.
    inherited_keys: u64,
    inherited_bytes: u64,
    /// What is kept free in layers for `inherited_keys`, and in which slot.
    set_aside: Option<(u64, SetAside)>,
    is_caught_up: bool,
    added_before_caught_up: u64,
}

/// An add or a merge that is on its way to a filter. No claim is lowered meanwhile.
pub(super) struct Announcement {
    state: Arc<FilterState>,
    keys: u64,
}

/// Leave to set the bits of some keys, which count as in flight from now on.
pub(super) struct AddPermit {
    state: Arc<FilterState>,
    keys: u64,
    /// The size to which they may grow the filter.
    pub(super) max_bytes: u64,
    /// Their bits are set, and no majority is known to have them.
    is_unconfirmed: bool,
}

impl InFlight {
    pub(super) fn new(tenure: Arc<Tenure>, queue: Queue) -> Self {
        Self { tenure, queue, by_uid: Mutex::default() }
    }

    pub(super) fn announce(&self, entry: &FilterEntry, keys: usize) -> Announcement {
        let state = self.state_of(entry.uid);
        let mut counts = state.counts.lock();
        counts.is_caught_up |= self.tenure.is_caught_up();
        counts.announced_changes += 1;
        counts.announced_keys += keys as u64;
        counts.peak_keys = counts.peak_keys.max(counts.announced_keys + counts.in_flight);
        drop(counts);
        Announcement { state, keys: keys as u64 }
    }

    /// Waits until `keys` may be set, in a filter that may then take `needed_bytes`.
    pub(super) async fn permit_add(
        &self,
        entry: &Arc<FilterEntry>,
        keys: &Arc<dyn Keys>,
        needed_bytes: u64,
    ) -> Result<AddPermit> {
        let state = self.state_of(entry.uid);
        let all = keys.count() as u64;
        if let Some(permit) = self.try_permit(&state, entry, all, needed_bytes) {
            return Ok(permit);
        }
        let _preparing = state.preparing.lock().await;
        loop {
            // Keys that are there already fill no layer, so looking for them may spare a claim.
            let absent = self.count_absent(entry, keys).await?;
            if let Some(permit) = self.try_permit(&state, entry, absent, needed_bytes) {
                return Ok(permit);
            }
            if state.counts.lock().must_catch_up(absent, spare_keys(entry)) {
                self.pull_once(&state, entry).await?;
                continue;
            }
            let request =
                self.claim_for_add(&state.counts.lock(), entry, all, absent, needed_bytes);
            if let Err(refusal) = self.claim(&state, request).await {
                self.drop_unused_key_claim(&mut state.counts.lock(), entry.uid);
                return Err(refusal);
            }
            if let Some(permit) = self.try_permit(&state, entry, absent, needed_bytes) {
                return Ok(permit);
            }
        }
    }

    /// Returns once the writer has every key of `entry` that was or will be acknowledged.
    pub(super) async fn catch_up(
        &self,
        announced: &Announcement,
        entry: &Arc<FilterEntry>,
    ) -> Result<()> {
        let _preparing = announced.state.preparing.lock().await;
        self.pull_once(&announced.state, entry).await
    }

    /// Returns once `entry` may grow to `needed_bytes`.
    pub(super) async fn claim_bytes(
        &self,
        announced: &Announcement,
        entry: &FilterEntry,
        needed_bytes: u64,
    ) -> Result<()> {
        let state = &announced.state;
        let _preparing = state.preparing.lock().await;
        let keys = {
            let counts = state.counts.lock();
            if needed_bytes <= counts.claimed_bytes.max(entry.filter.size_bytes()) {
                return Ok(());
            }
            counts.claimed_keys
        };
        let tenure = self.tenure.id;
        self.claim(
            state,
            ClaimRequest { uid: entry.uid, tenure, keys, needed_bytes, ample_bytes: 0 },
        )
        .await
    }

    /// A filter that this writer has created lacks nothing.
    pub(super) fn note_created(&self, uid: Uid) {
        if !self.tenure.is_caught_up() {
            self.state_of(uid).counts.lock().is_caught_up = true;
        }
    }

    /// All that earlier writers left is here and at a majority, so nothing needs to be kept for it.
    pub(super) fn drop_inheritance(&self) {
        for (_, state) in self.all() {
            let mut counts = state.counts.lock();
            counts.inherited_keys = 0;
            counts.inherited_bytes = 0;
            counts.set_aside = None;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all().iter().all(|(_, state)| state.counts.lock().in_flight == 0)
    }

    /// Keys that are in flight from now on need a new claim.
    pub(super) fn forget_claimed_keys(&self) {
        for (_, state) in self.all() {
            state.counts.lock().claimed_keys = 0;
        }
    }

    /// Gets keys whose write failed to a majority after all.
    pub(super) async fn spread_failed(&self) -> Result<()> {
        for (uid, state) in self.all() {
            let failed = state.counts.lock().failed;
            if failed == 0 {
                continue;
            }
            if let Some(entry) = self.tenure.store.filters.by_uid(uid) {
                self.tenure.replica.whole_filters.spread(&[entry], self.tenure.term).await?;
            }
            let mut counts = state.counts.lock();
            counts.failed -= failed;
            counts.in_flight -= failed;
        }
        Ok(())
    }

    /// Gives back what filters have claimed and have not needed since the last call.
    pub(super) fn lower_claims(&self) {
        let store = &self.tenure.store;
        self.by_uid.lock().retain(|uid, state| self.must_remember(*uid, state));
        let agreed: Vec<_> = store
            .manifest
            .claims(|claims| claims.iter().map(|(uid, it)| (uid, it.clone())).collect());
        for (uid, claim) in agreed {
            let Some(entry) = store.filters.by_uid(uid) else { continue };
            let state = self.state_of(uid);
            let mut counts = state.counts.lock();
            if counts.announced_changes > 0 {
                continue;
            }
            // Twice the peak, so that a steady load needs no new claim.
            let peak = std::mem::take(&mut counts.peak_keys).max(counts.in_flight);
            let keys =
                if peak > spare_keys(&entry) { counts.claimed_keys.min(2 * peak) } else { 0 };
            let needed_bytes = entry.filter.growth().bytes_after_keys(2 * peak);
            let bytes = needed_bytes.max(counts.inherited_bytes).min(counts.claimed_bytes);
            // A small change in the keys is not worth the claim that would undo it.
            if bytes < claim.bytes || 2 * keys < claim.keys_of(self.tenure.id) {
                self.lower_claim(&mut counts, uid, bytes, keys);
            }
        }
    }

    /// False if a state made afresh would do as well, so that idle filters cost nothing here.
    fn must_remember(&self, uid: Uid, state: &Arc<FilterState>) -> bool {
        let store = &self.tenure.store;
        let is_in_use = Arc::strong_count(state) > 1 || state.counts.lock().in_flight > 0;
        let has_claim = || store.manifest.claims(|claims| claims.get(uid).is_some());
        let is_granted = || state.counts.lock().has_claim();
        store.filters.by_uid(uid).is_some()
            && (is_in_use || !self.tenure.is_caught_up() || is_granted() || has_claim())
    }

    fn try_permit(
        &self,
        state: &Arc<FilterState>,
        entry: &FilterEntry,
        keys: u64,
        needed_bytes: u64,
    ) -> Option<AddPermit> {
        let permit = |keys, max_bytes| {
            Some(AddPermit { state: Arc::clone(state), keys, max_bytes, is_unconfirmed: false })
        };
        let promised = entry.promised_bytes();
        // A filter that never grows keeps no rate, and needs no more than it was promised.
        let Some(spare) = entry.filter.growth().spare_keys() else { return permit(0, promised) };
        let mut counts = state.counts.lock();
        counts.is_caught_up |= self.tenure.is_caught_up();
        if counts.must_catch_up(keys, spare)
            || counts.must_claim_keys(keys, spare)
            || needed_bytes > counts.claimed_bytes.max(promised)
        {
            return None;
        }
        self.set_aside_inheritance(&mut counts, entry);
        if !counts.is_caught_up {
            counts.added_before_caught_up += keys;
        }
        counts.in_flight += keys;
        permit(keys, counts.claimed_bytes.max(promised))
    }

    /// Enough for the batches that wait behind this one too, so that one claim serves all. Of this
    /// batch, `absent` of `all` keys are new, and theirs are taken to be alike.
    fn claim_for_add(
        &self,
        counts: &Counts,
        entry: &FilterEntry,
        all: u64,
        absent: u64,
        needed_bytes: u64,
    ) -> ClaimRequest {
        let coming = (counts.announced_keys.saturating_mul(absent) / all.max(1)).max(absent);
        let keys = if counts.must_claim_keys(absent, spare_keys(entry)) {
            let ample = (2 * (counts.in_flight + coming)).min(MAX_KEYS_IN_FLIGHT_PER_FILTER);
            ample.max(counts.in_flight + absent)
        } else {
            counts.claimed_keys
        };
        ClaimRequest {
            uid: entry.uid,
            tenure: self.tenure.id,
            keys,
            needed_bytes: needed_bytes.max(counts.claimed_bytes),
            ample_bytes: entry.filter.growth().bytes_after_keys(coming.max(keys)),
        }
    }

    /// The caller holds `preparing`.
    async fn claim(&self, state: &FilterState, request: ClaimRequest) -> Result<()> {
        debug_assert!(state.preparing.try_lock().is_err(), "one claim at a time for a filter");
        let keys = request.keys;
        let bytes = self.queue.claim(request).await?;
        let mut counts = state.counts.lock();
        counts.claimed_keys = keys;
        counts.claimed_bytes = bytes;
        Ok(())
    }

    /// After a refused add. Or a successor would set aside for keys that were never added.
    fn drop_unused_key_claim(&self, counts: &mut Counts, uid: Uid) {
        if counts.claimed_keys > counts.in_flight {
            self.lower_claim(counts, uid, counts.claimed_bytes, counts.in_flight);
        }
    }

    /// It is queued under the lock of `counts`, so that any later claim for the filter comes after it.
    fn lower_claim(&self, counts: &mut Counts, uid: Uid, bytes: u64, keys: u64) {
        debug_assert!(
            bytes <= counts.claimed_bytes && keys <= counts.claimed_keys,
            "more needs a majority first"
        );
        counts.claimed_bytes = bytes;
        counts.claimed_keys = keys;
        self.queue.lower_claim(ClaimChange::Set { uid, bytes, tenure: self.tenure.id, keys });
    }

    /// The caller holds `preparing`.
    async fn pull_once(&self, state: &FilterState, entry: &Arc<FilterEntry>) -> Result<()> {
        if !state.counts.lock().is_caught_up {
            self.tenure.replica.whole_filters.pull(entry, Some(self.tenure.term)).await?;
        }
        let mut counts = state.counts.lock();
        counts.is_caught_up = true;
        self.set_aside_inheritance(&mut counts, entry);
        Ok(())
    }

    /// The inherited keys went to the layers that were open after the acknowledged ones had filled
    /// theirs. So which layers those are is known only once this writer has caught up.
    fn set_aside_inheritance(&self, counts: &mut Counts, entry: &FilterEntry) {
        let is_due = counts.inherited_keys > 0 && counts.is_caught_up;
        if !is_due || !self.tenure.store.platform.keeps(Safeguard::SetAside) {
            return;
        }
        let slot = entry.filter.growth().current_slot();
        if counts.set_aside.as_ref().is_some_and(|(its_slot, _)| *its_slot == slot) {
            return;
        }
        // A slot lasts a fifth of the window, and no earlier writer reached one that began this late.
        let is_later_slot =
            |window: Duration| self.tenure.began.elapsed() > window / 5 + MAX_WRITER_OVERLAP;
        counts.set_aside = if entry.window().is_some_and(is_later_slot) {
            None
        } else {
            Some((slot, entry.filter.growth().set_aside(counts.inherited_keys)))
        };
    }

    async fn count_absent(&self, entry: &Arc<FilterEntry>, keys: &Arc<dyn Keys>) -> Result<u64> {
        // With a window, any key may go to a new slot.
        if entry.window().is_some() {
            return Ok(keys.count() as u64);
        }
        let entry = Arc::clone(entry);
        let hashes = keys.hash(entry.filter.spec().hasher())?;
        let count = hashes.len();
        self.tenure
            .store
            .work_on_batch(count, move |_| Ok(entry.filter.growth().count_absent(&hashes)))
            .await
    }

    fn state_of(&self, uid: Uid) -> Arc<FilterState> {
        let start = || {
            let claim = self.tenure.store.manifest.claims(|claims| claims.get(uid).cloned());
            let claim = claim.unwrap_or_default();
            let mut counts = Counts { claimed_bytes: claim.bytes, ..Counts::default() };
            if !self.tenure.has_inherited_all() {
                counts.inherited_keys = claim.keys_before(self.tenure.id);
                counts.inherited_bytes = claim.bytes;
            }
            Arc::new(FilterState {
                counts: counts.into(),
                preparing: tokio::sync::Mutex::default(),
            })
        };
        Arc::clone(self.by_uid.lock().entry(uid).or_insert_with(start))
    }

    fn all(&self) -> Vec<(Uid, Arc<FilterState>)> {
        self.by_uid.lock().iter().map(|(uid, state)| (*uid, Arc::clone(state))).collect()
    }
}

impl Counts {
    fn has_claim(&self) -> bool {
        self.claimed_keys > 0 || self.claimed_bytes > 0
    }

    fn must_catch_up(&self, keys: u64, spare: u64) -> bool {
        keys > 0 && !self.is_caught_up && self.added_before_caught_up + keys > spare
    }

    fn must_claim_keys(&self, keys: u64, spare: u64) -> bool {
        keys > 0 && self.in_flight + keys > spare.max(self.claimed_keys)
    }
}

impl Announcement {
    pub(super) fn is_caught_up(&self) -> bool {
        self.state.counts.lock().is_caught_up
    }

    /// The keys that earlier writers may have left on a minority.
    pub(super) fn inherited_keys(&self) -> u64 {
        self.state.counts.lock().inherited_keys
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        let mut counts = self.state.counts.lock();
        counts.announced_changes -= 1;
        counts.announced_keys -= self.keys;
    }
}

impl AddPermit {
    pub(super) fn note_bits_set(&mut self) {
        self.is_unconfirmed = true;
    }

    pub(super) fn note_at_majority(mut self) {
        self.is_unconfirmed = false;
    }
}

impl Drop for AddPermit {
    fn drop(&mut self) {
        let mut counts = self.state.counts.lock();
        if self.is_unconfirmed {
            counts.failed += self.keys;
        } else {
            counts.in_flight -= self.keys;
        }
        debug_assert!(counts.failed <= counts.in_flight, "failed keys stay in flight");
    }
}

fn spare_keys(entry: &FilterEntry) -> u64 {
    entry.filter.growth().spare_keys().unwrap_or(u64::MAX)
}
