//! Sharing the room in a layer among replicas that all write to it.
//!
//! A survey of a majority sees every acknowledged key, but not those that other replicas have in
//! flight. So each keeps at most a small share of the room in flight, and all shares together are
//! half of it.

use std::sync::Arc;
use std::time::Duration;

use super::Replica;
use super::adds::Part;
use super::queries::Survey;
use crate::error::Result;
use crate::store::{Entry, Uid};

/// An older survey may not know what others have added since.
const SURVEY_LIFE: Duration = Duration::from_millis(500);

/// How many surveys must call a layer full, if this replica's own bits do not.
const SURVEYS_TO_TRUST: u32 = 3;

/// About a sync, after which keys in flight have landed.
const PAUSE: Duration = Duration::from_millis(2);

/// Room in a layer, held until a majority has the keys that took it.
pub(super) struct Room<'a> {
    replica: &'a Replica,
    uid: Uid,
    keys: usize,
}

impl Replica {
    /// How many of `hashes` may be added now: at least one, unless there are none.
    pub(super) async fn take_room(
        &self,
        entry: &Arc<Entry>,
        hashes: Part,
        mut survey: Option<Survey>,
    ) -> Result<(usize, Option<Room<'_>>)> {
        while let Some(slot) = entry.filter.growing_slot() {
            let taken = self.take_room_in(slot, entry, &hashes, survey.take()).await?;
            // Room in a slot that has ended meanwhile says nothing of the one that takes the keys.
            if entry.filter.growing_slot() == Some(slot) {
                return Ok(taken);
            }
        }
        Ok((hashes.as_ref().len(), None))
    }

    async fn take_room_in(
        &self,
        slot: u64,
        entry: &Arc<Entry>,
        hashes: &Part,
        mut survey: Option<Survey>,
    ) -> Result<(usize, Option<Room<'_>>)> {
        let (all, mut surveys) = (hashes.as_ref().len(), 0);
        while entry.filter.growing_slot() == Some(slot) {
            let Survey { others, replicas, .. } = match survey.take() {
                Some(it) if it.slot == slot && it.asked_at.elapsed() < SURVEY_LIFE => it,
                _ => self.survey(entry.uid, slot).await?,
            };
            let room = entry.filter.room_beside(slot, &others, replicas);
            let share = room.map_or(0, |room| room.div_ceil(replicas * 2 - 1));
            if let Some(room) = self.claim(entry.uid, share, all..=all) {
                return Ok((all, Some(room)));
            }

            // Keys that are there already take no room, and must not make the filter grow.
            let (target, hashes) = (Arc::clone(entry), hashes.clone());
            let absent = move |_: &_| Ok(target.filter.would_take_room(slot, hashes.as_ref()));
            let absent = self.store.work_on(all, absent).await?;
            let positions = || absent.iter().enumerate().filter(|(_, it)| **it).map(|(at, _)| at);
            let wanted = positions().count();
            if wanted == 0 {
                break;
            }
            if let Some(room) = self.claim(entry.uid, share, 1..=wanted) {
                return Ok((positions().nth(room.keys).unwrap_or(all), Some(room)));
            }
            if room.is_some() {
                tokio::time::sleep(PAUSE).await;
            } else {
                surveys += 1;
                let (entry, trust) = (Arc::clone(entry), surveys % SURVEYS_TO_TRUST == 0);
                let open =
                    move |_: &_| Ok(entry.filter.make_room(slot, &others, replicas, trust)?);
                self.store.blocking(open).await?;
            }
        }
        Ok((all, None))
    }

    /// As much of `wanted` as is left of `share`.
    fn claim(
        &self,
        uid: Uid,
        share: usize,
        wanted: std::ops::RangeInclusive<usize>,
    ) -> Option<Room<'_>> {
        let mut in_flight = self.room_in_flight.lock();
        let keys =
            share.saturating_sub(in_flight.get(&uid).copied().unwrap_or(0)).min(*wanted.end());
        wanted.contains(&keys).then(|| {
            *in_flight.entry(uid).or_default() += keys;
            Room { replica: self, uid, keys }
        })
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        let mut in_flight = self.replica.room_in_flight.lock();
        match in_flight.get_mut(&self.uid) {
            Some(keys) if *keys > self.keys => *keys -= self.keys,
            _ => drop(in_flight.remove(&self.uid)),
        }
    }
}
