//! Reading at a majority: the name's uid is confirmed, and keys that are absent here are looked
//! for there, in one round trip.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{Fullness, KeyHash};
use bloomsmith_proto::bitmap;
use bloomsmith_proto::replica::{CheckRequest, CheckResponse};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::Replica;
use super::quorum::{Miss, Round, judge};
use crate::error::{Error, Result};
use crate::store::{Entry, Keys, Name, Uid};

const PATIENCE: Duration = Duration::from_secs(2);

/// The keys that this replica's calls may have in flight: enough to hide a sync, and at least the
/// largest batch.
pub(super) const MAX_KEYS_IN_FLIGHT: usize = 1 << 19;

/// What a batch costs in flight besides its keys, in keys.
const BATCH_OVERHEAD: usize = 64;

/// What a majority knows of a batch.
pub(super) struct Checked {
    pub(super) entry: Arc<Entry>,
    pub(super) hashes: Arc<[KeyHash]>,
    pub(super) present: Vec<bool>,
    pub(super) survey: Option<Survey>,
}

/// How full a majority found a slot.
pub(super) struct Survey {
    pub(super) slot: u64,
    pub(super) others: Vec<Fullness>,
    pub(super) replicas: usize,
    pub(super) asked_at: Instant,
}

impl Replica {
    /// Waits until a batch of `keys` may be put in flight.
    pub(crate) async fn admit(&self, keys: usize) -> Option<OwnedSemaphorePermit> {
        let weight = (keys + BATCH_OVERHEAD).min(MAX_KEYS_IN_FLIGHT) as u32;
        Arc::clone(&self.keys_in_flight).acquire_many_owned(weight).await.ok()
    }

    /// The filter that `name` means by this replica's own state.
    pub(crate) fn get_locally(&self, name: &Name) -> Result<Arc<Entry>> {
        self.check_member()?;
        let entry = self.store.get(name)?;
        match self.store.why_dropped(entry.uid) {
            Some(cause) => Err(Error::Incomplete { name: name.quoted(), cause }),
            None => Ok(entry),
        }
    }

    /// The filter that `name` means at a majority.
    pub(crate) async fn get(&self, name: &Name) -> Result<Arc<Entry>> {
        Ok(self.check(name, None, false).await?.entry)
    }

    pub(crate) async fn contains(&self, name: &Name, keys: Arc<dyn Keys>) -> Result<Vec<bool>> {
        Ok(self.check(name, Some(keys), false).await?.present)
    }

    /// Returns once a majority has applied all that this replica has, and this replica all that
    /// they have.
    pub(crate) async fn barrier(&self) -> Result<()> {
        let began = Instant::now();
        loop {
            let round = self.round(began)?;
            let request = CheckRequest { stamp: round.stamp(), ..Default::default() };
            if let Some(replies) = round.check(request).await? {
                let newest =
                    replies.iter().filter_map(|it| Some(it.verdict.as_ref()?.version)).max();
                let caught_up = tokio::time::timeout(PATIENCE * 2, self.reach(newest.unwrap_or(0)));
                let behind = |_| Error::NoMajority("this replica is behind their catalog".into());
                return caught_up.await.map_err(behind);
            }
        }
    }

    /// Even a refusal is confirmed first, since it may follow from a catalog that is out of date.
    pub(super) async fn check(
        &self,
        name: &Name,
        keys: Option<Arc<dyn Keys>>,
        to_add: bool,
    ) -> Result<Checked> {
        let began = Instant::now();
        loop {
            let round = self.round(began)?;
            let entry = self.store.get(name);
            let mut request = CheckRequest { name: name.as_str().into(), ..Default::default() };
            let asked_at = Instant::now();
            let local = match entry {
                Err(error) => Err(error),
                Ok(entry) => {
                    request.uid = uid_bytes(entry.uid);
                    request.oldest_slot = entry.filter.oldest_needed_slot();
                    request.fullness_of_slot = entry.filter.growing_slot().filter(|_| to_add);
                    self.look(entry, keys.clone()).await
                }
            };
            let local = local.map(|(checked, absent)| (request.hashes = absent.into(), checked).1);
            let slot = request.fullness_of_slot;
            request.stamp = round.stamp();
            let Some(replies) = round.check(request).await? else { continue };

            let mut checked = local?;
            note_found(&mut checked.present, &replies);
            checked.survey = slot.map(|slot| survey(slot, &round, asked_at, replies));
            return Ok(checked);
        }
    }

    /// How full a majority finds `slot` of a filter, whatever its name is by now.
    pub(super) async fn survey(&self, uid: Uid, slot: u64) -> Result<Survey> {
        let began = Instant::now();
        loop {
            let (round, asked_at) = (self.round(began)?, Instant::now());
            let (stamp, uid) = (round.stamp(), uid_bytes(uid));
            let request = CheckRequest {
                stamp,
                uid,
                fullness_of_slot: Some(slot),
                oldest_slot: slot,
                ..Default::default()
            };
            if let Some(replies) = round.check(request).await? {
                return Ok(survey(slot, &round, asked_at, replies));
            }
        }
    }

    /// What this replica knows of `keys`, and the hashes of those that it lacks.
    async fn look(
        &self,
        entry: Arc<Entry>,
        keys: Option<Arc<dyn Keys>>,
    ) -> Result<(Checked, Vec<u8>)> {
        let count = keys.as_ref().map_or(0, |keys| keys.count());
        let look = move |_: &_| {
            let hashes =
                keys.map(|keys| keys.hash(entry.filter.spec())).transpose()?.unwrap_or_default();
            let present = entry.filter.contains_hashes(&hashes);
            let absent = hashes.iter().zip(&present).filter(|(_, present)| !**present);
            let mut bytes = Vec::new();
            KeyHash::write_all(&absent.map(|(hash, _)| *hash).collect::<Vec<_>>(), &mut bytes);
            Ok((Checked { entry, hashes: hashes.into(), present, survey: None }, bytes))
        };
        self.store.work_on(count, look).await
    }
}

impl Round<'_> {
    async fn check(&self, request: CheckRequest) -> Result<Option<Vec<CheckResponse>>> {
        let bitmap_bytes = (request.hashes.len() / 16).div_ceil(8);
        let asked = self.ask(|contact| {
            let reply = contact.checks.send(request.clone(), |_| {});
            async move {
                let reply = reply.await?;
                judge(reply.verdict.as_ref())?;
                if reply.found.len() != bitmap_bytes {
                    return Err(Miss::Failed("its reply has the wrong length".into()));
                }
                Ok(reply)
            }
        });
        self.gather(ready(Ok(())), asked, Some(PATIENCE)).await
    }
}

/// Sets the flag of each absent key that a reply found.
fn note_found(present: &mut [bool], replies: &[CheckResponse]) {
    let mut found = vec![0; replies.first().map_or(0, |reply| reply.found.len())];
    for reply in replies {
        found.iter_mut().zip(&reply.found).for_each(|(any, byte)| *any |= byte);
    }
    if found.iter().any(|&byte| byte != 0) {
        let answers = bitmap::unpack(&found, found.len() * 8).into_iter().flatten();
        present
            .iter_mut()
            .filter(|present| !**present)
            .zip(answers)
            .for_each(|(flag, it)| *flag = it);
    }
}

fn survey(slot: u64, round: &Round<'_>, asked_at: Instant, replies: Vec<CheckResponse>) -> Survey {
    let fullness =
        |it: CheckResponse| Fullness { index: it.last_layer as u8, sample: it.sample.into() };
    Survey {
        slot,
        others: replies.into_iter().map(fullness).collect(),
        replicas: round.size(),
        asked_at,
    }
}

pub(super) fn uid_bytes(uid: Uid) -> bytes::Bytes {
    uid.as_bytes().to_vec().into()
}
