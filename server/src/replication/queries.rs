//! Reading at a majority: the name's uid is confirmed, and keys that are absent here are looked
//! for there, in one round trip.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::KeyHash;
use bloomsmith_proto::bitmap;
use bloomsmith_proto::replica::{CheckRequest, CheckResponse};
use bytes::Bytes;
use tokio::time::Instant;

use super::quorum::{Miss, Round, judge};
use super::refill::{check_intact, check_whole};
use super::{Replica, Term, hash_bytes, uid_bytes};
use crate::error::{Error, Result};
use crate::store::{Entry, Keys, Name};

const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

impl Replica {
    /// The filter that `name` means by this replica's own state.
    pub(crate) fn get_locally(&self, name: &Name) -> Result<Arc<Entry>> {
        self.check_member()?;
        let entry = self.intact(self.store.get_even_damaged(name)?, name)?;
        self.check_clock(entry.filter.spec().window)?;
        match self.store.why_dropped(entry.uid) {
            Some(cause) => Err(Error::Incomplete { name: name.quoted(), cause }),
            None => Ok(entry),
        }
    }

    /// The filter that `name` means at a majority.
    pub(crate) async fn get(&self, name: &Name) -> Result<Arc<Entry>> {
        Ok(self.check(name, None, None).await?.0)
    }

    /// The filter that `name` means, and which of `keys` a majority may have in it. With a `term`,
    /// no earlier writer can acknowledge one that is absent.
    ///
    /// Even a refusal is confirmed first, since it may follow from a catalog that is out of date.
    pub(crate) async fn check(
        &self,
        name: &Name,
        keys: Option<Arc<dyn Keys>>,
        term: Option<Term>,
    ) -> Result<(Arc<Entry>, Vec<bool>)> {
        self.displacement.check()?;
        let began = Instant::now();
        loop {
            let mut round = self.round(Some(began), term)?;
            let mut own = Ok(());
            let mut request = CheckRequest { name: name.as_str().into(), ..Default::default() };
            let local = async {
                let entry = self.store.get_even_damaged(name)?;
                own = check_intact(&entry);
                request.uid = uid_bytes(entry.uid);
                request.oldest_slot = entry.filter.oldest_needed_slot();
                let (present, absent) = self.look(Arc::clone(&entry), keys.clone()).await?;
                request.hashes = absent;
                Ok::<_, Error>((entry, present))
            };
            let local = local.await;
            if let Ok((entry, _)) = &local {
                own = own.and_then(|()| check_whole(entry, request.oldest_slot));
                // What a name means does not depend on the time.
                if keys.is_some() {
                    round = round.for_filter(entry);
                }
            }
            request.stamp = Some(round.stamp());
            let replies = round.check(request, own).await;
            let Some(replies) = replies.map_err(|error| self.explain_loss(name, error))? else {
                continue;
            };

            let (entry, mut present) = local?;
            note_found(&mut present, &replies);
            return Ok((entry, present));
        }
    }

    /// Returns once a majority has applied all that this replica has, and this replica all that
    /// they have. With a `term`, they were still in it.
    pub(crate) async fn barrier(&self, term: Option<Term>) -> Result<()> {
        self.displacement.check()?;
        let began = Instant::now();
        loop {
            let round = self.round(Some(began), term)?;
            let request = CheckRequest { stamp: Some(round.stamp()), ..Default::default() };
            if let Some(replies) = round.check(request, Ok(())).await? {
                let newest =
                    replies.iter().filter_map(|it| Some(it.verdict.as_ref()?.version)).max();
                let caught_up =
                    tokio::time::timeout(CHECK_TIMEOUT * 2, self.reach(newest.unwrap_or(0)));
                let behind = |_| Error::NoMajority("this replica is behind their catalog".into());
                return caught_up.await.map_err(behind);
            }
        }
    }

    /// Which of `keys` this replica has, and the hashes of those that it lacks.
    async fn look(
        &self,
        entry: Arc<Entry>,
        keys: Option<Arc<dyn Keys>>,
    ) -> Result<(Vec<bool>, Bytes)> {
        let Some(keys) = keys else { return Ok(Default::default()) };
        let count = keys.count();
        let look = move |_: &_| {
            let hashes = keys.hash(entry.filter.spec())?;
            let present = entry.filter.contains_hashes(&hashes);
            let absent = hashes.iter().zip(&present).filter(|(_, present)| !**present);
            let absent: Vec<KeyHash> = absent.map(|(hash, _)| *hash).collect();
            Ok((present, hash_bytes(&absent)))
        };
        self.store.work_on(count, look).await
    }
}

impl Round<'_> {
    /// `own` says whether this replica counts.
    async fn check(
        &self,
        request: CheckRequest,
        own: Result<()>,
    ) -> Result<Option<Vec<CheckResponse>>> {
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
        self.gather(ready(own), asked, Some(CHECK_TIMEOUT)).await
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
