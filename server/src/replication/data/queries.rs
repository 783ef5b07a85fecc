//! Reading at a majority. An acknowledged key is on a majority, so any majority has a replica with
//! it. One round trip confirms the name's uid, and looks there for the keys that are absent here.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::Hasher;
use bloomsmith_proto::replica::{CheckRequest, CheckResponse, HashList};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::damage::Damage;
use super::quorum::{Miss, Quorum, Round, RoundEnd, check_verdict};
use super::reliability::{check_reliable_from, check_undamaged};
use crate::catalog::{Catalog, Name};
use crate::contract::bitmap;
use crate::error::{Error, Result};
use crate::platform::Safeguard;
use crate::replication::control::clocks::Clocks;
use crate::replication::control::membership::Membership;
use crate::replication::control::this_replica::ThisReplica;
use crate::replication::protocol::{ReplicaId, Term, encode_hash_lists, key_count, uid_bytes};
use crate::replication::transport::Contact;
use crate::store::{FilterEntry, HashedKeys, Keys};

const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// How long a check goes only to the quickest replicas. It is what a frozen one costs, once.
const HEAD_START: Duration = Duration::from_millis(1);

/// For this replica to apply what a majority has.
const CATALOG_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Queries {
    pub(crate) me: Arc<ThisReplica>,
    pub(crate) membership: Arc<Membership>,
    pub(crate) clocks: Arc<Clocks>,
    pub(crate) quorum: Arc<Quorum>,
    pub(crate) damage: Arc<Damage>,
    /// The others in the latest majority.
    pub(crate) quickest: Mutex<Vec<ReplicaId>>,
}

/// A filter, and for each key whether it may be in it.
pub(crate) struct Lookup {
    pub(crate) entry: Arc<FilterEntry>,
    pub(crate) present: Vec<bool>,
}

/// What this replica found by itself.
struct OwnLookup {
    lookup: Lookup,
    /// Whether its "absent" counts towards the majority.
    reliability: Result<()>,
}

impl Queries {
    /// The filter that `name` means by this replica's own state.
    pub(crate) fn get_locally(&self, name: &Name) -> Result<Arc<FilterEntry>> {
        self.membership.check_member()?;
        let entry = self.me.store.filters.get_even_damaged(name)?;
        self.check_answers_alone(name, &entry)?;
        Ok(entry)
    }

    /// Fails if this replica's own copy is known to lack keys.
    pub(crate) fn check_answers_alone(&self, name: &Name, entry: &FilterEntry) -> Result<()> {
        self.damage.check_intact(entry, name)?;
        self.clocks.check_own_clock(entry.shortest_window())?;
        match self.me.store.manifest.why_dropped(entry.uid) {
            Some(cause) => Err(Error::Incomplete { name: name.quoted(), cause }),
            None => Ok(()),
        }
    }

    /// The filter that `name` means at a majority.
    pub(crate) async fn get(&self, name: &Name) -> Result<Arc<FilterEntry>> {
        Ok(self.look_up(name, None, None).await?.entry)
    }

    /// The filter that `name` means, and which of `keys` a majority may have in it. With a `term`,
    /// no earlier writer can acknowledge one that is absent.
    pub(crate) async fn look_up(
        &self,
        name: &Name,
        keys: Option<Arc<dyn Keys>>,
        term: Option<Term>,
    ) -> Result<Lookup> {
        let began = Instant::now();
        let mut other_hashers = Vec::new();
        loop {
            let mut round = self.quorum.round(Some(began), term)?;
            let mut request = CheckRequest { name: name.as_str().into(), ..Default::default() };
            let looking = self.look_here(name, keys.clone(), other_hashers.clone(), &mut request);
            let (found, reliability) = match looking.await {
                Ok(OwnLookup { lookup, reliability }) => (Ok(lookup), reliability),
                // Even a refusal is confirmed, since it may follow from a catalog that is out of date.
                Err(refusal) => (Err(refusal), Ok(())),
            };
            // What a name means does not depend on the time.
            if let (Ok(lookup), Some(_)) = (&found, &keys) {
                round = round.for_window(lookup.entry.shortest_window());
            }
            request.stamp = Some(round.stamp());
            match self.ask_to_check(&round, request, reliability).await {
                Ok(RoundEnd::Retry) => {}
                Ok(RoundEnd::Majority(replies)) => {
                    if learn_hashers(&mut other_hashers, &replies)? {
                        continue;
                    }
                    let mut lookup = found?;
                    note_found_elsewhere(&mut lookup.present, &replies);
                    return Ok(lookup);
                }
                Err(error) => return Err(self.damage.as_data_loss(name).unwrap_or(error)),
            }
        }
    }

    /// Returns once a majority has applied all that this replica has, and this replica all that
    /// they have. With a `term`, they were still in it.
    pub(crate) async fn sync_catalog(&self, term: Option<Term>) -> Result<()> {
        let began = Instant::now();
        let replies = loop {
            let round = self.quorum.round(Some(began), term)?;
            let request = CheckRequest { stamp: Some(round.stamp()), ..Default::default() };
            if let RoundEnd::Majority(replies) = self.ask_to_check(&round, request, Ok(())).await? {
                break replies;
            }
        };
        let versions = replies.iter().filter_map(|reply| Some(reply.verdict.as_ref()?.version));
        let applying = self.me.raft.wait_for_version(versions.max().unwrap_or(0));
        let behind = |_| Error::NoMajority("this replica is behind their catalog".into());
        timeout(CATALOG_TIMEOUT, applying).await.map_err(behind)
    }

    /// Puts in `request` what the others are to confirm: the uid or the templates, and the keys that
    /// are absent here or else the policy.
    async fn look_here(
        &self,
        name: &Name,
        keys: Option<Arc<dyn Keys>>,
        other_hashers: Vec<Hasher>,
        request: &mut CheckRequest,
    ) -> Result<OwnLookup> {
        let store = &self.me.store;
        let checks_revision = store.platform.keeps(Safeguard::Revision);
        // Before the look-up, so that no older template than a majority's can answer.
        request.revision =
            checks_revision.then(|| store.manifest.catalog(Catalog::templates_revision));
        let entry = store.filters.get_even_damaged(name)?;
        // Whether a filter has a key does not depend on its policy.
        request.revision =
            (checks_revision && keys.is_none()).then(|| entry.record().life.revision);
        request.uid = uid_bytes(entry.uid);
        request.oldest_slot = entry.filter.replication().oldest_needed_slot();
        let was_undamaged = check_undamaged(&entry);
        let mut present = Vec::new();
        if let Some(keys) = keys {
            let entry = Arc::clone(&entry);
            let cost = entry.cost_of(keys.count());
            let looking =
                store.work_on_batch(cost, move |_| find_absent(&entry, &*keys, &other_hashers));
            (present, request.hashes) = looking.await?;
        }
        let reliability =
            was_undamaged.and_then(|()| check_reliable_from(&entry, request.oldest_slot));
        Ok(OwnLookup { lookup: Lookup { entry, present }, reliability })
    }

    /// Asks just enough replicas for a majority, and the rest if one of those is slow or fails.
    /// `own` says whether this replica counts.
    pub(super) async fn ask_to_check(
        &self,
        round: &Round<'_>,
        request: CheckRequest,
        own: Result<()>,
    ) -> Result<RoundEnd<CheckResponse>> {
        let mut first = self.quickest.lock().clone();
        first.retain(|&id| round.contact_to_ask(id).is_some());
        let counts = |id| if id == self.me.id { own.is_ok() } else { first.contains(&id) };
        let are_enough = round.view().is_quorum(counts);
        let (request, missed) = (&request, &CancellationToken::new());
        let asked = round.ask(|contact| {
            let is_spare = are_enough && !first.contains(&contact.id);
            async move {
                if is_spare {
                    let _ = timeout(HEAD_START, missed.cancelled()).await;
                }
                let reply = check(&contact, request).await.inspect_err(|_| missed.cancel())?;
                Ok((contact.id, reply))
            }
        });
        let RoundEnd::Majority(replies) =
            round.gather(ready(own), asked, Some(CHECK_TIMEOUT)).await?
        else {
            return Ok(RoundEnd::Retry);
        };
        let (quickest, replies) = replies.into_iter().unzip();
        *self.quickest.lock() = quickest;
        Ok(RoundEnd::Majority(replies))
    }
}

/// Which of `keys` the filter has, and the hashes of those that it lacks.
fn find_absent(
    entry: &FilterEntry,
    keys: &dyn Keys,
    other_hashers: &[Hasher],
) -> Result<(Vec<bool>, Vec<HashList>)> {
    let mut hashed = HashedKeys::default();
    let present = entry.filter.contains_by(|hasher| hashed.get_or_hash(keys, hasher))?;
    if !present.contains(&false) {
        return Ok((present, Vec::new()));
    }
    hashed.hash_also(keys, other_hashers)?;
    let absent = encode_hash_lists(&hashed.without(&present));
    Ok((present, absent))
}

/// Notes the hashers of bases that other replicas have and this one lacks, and says whether the keys
/// must be sent again with them.
pub(super) fn learn_hashers(known: &mut Vec<Hasher>, replies: &[CheckResponse]) -> Result<bool> {
    let needing = replies.iter().find(|reply| !reply.needed_hasher.is_empty());
    let Some(reply) = needing else { return Ok(false) };
    match Hasher::from_bytes(&reply.needed_hasher).filter(|hasher| !known.contains(hasher)) {
        Some(hasher) => known.push(hasher),
        None => return Err(Error::NoMajority("a replica needs a hash that it was given".into())),
    }
    Ok(true)
}

async fn check(contact: &Contact, request: &CheckRequest) -> Result<CheckResponse, Miss> {
    let reply = contact.checks.send(request.clone(), |_| {}).await?;
    check_verdict(reply.verdict.as_ref())?;
    let bitmaps =
        request.search.as_ref().filter(|it| !it.any_only).map_or(1, |it| it.oldest_slots.len());
    let expected_bytes = bitmaps * key_count(&request.hashes).div_ceil(8);
    if reply.needed_hasher.is_empty() && reply.found.len() != expected_bytes {
        return Err(Miss::Failed("its reply has the wrong length".into()));
    }
    Ok(reply)
}

/// Each reply has one bit for each key that was absent here, in their order.
fn note_found_elsewhere(present: &mut [bool], replies: &[CheckResponse]) {
    let mut found = vec![0; replies.first().map_or(0, |reply| reply.found.len())];
    for reply in replies {
        bitmap::or_into(&mut found, &reply.found);
    }
    if found.iter().all(|&byte| byte == 0) {
        return;
    }
    let answers = bitmap::unpack(&found, found.len() * 8).unwrap_or_default();
    let absent_here = present.iter_mut().filter(|is_present| !**is_present);
    for (is_present, is_found) in absent_here.zip(answers) {
        *is_present = is_found;
    }
}
