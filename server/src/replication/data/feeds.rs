//! Keeping one filter up with a majority, at a cost that follows its changes.
//!
//! It gives what a pull does. The first time, each other replica is pulled from, and its feed's end
//! from before that is noted. After that, only what its feed has gained is needed.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;

use bloomsmith_proto::replica::{FeedPosition, ReadFeedRequest};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;

use super::quorum::{Miss, Quorum, RoundEnd, check_verdict};
use super::reliability::check_undamaged;
use super::whole_filters::pull_from;
use crate::catalog::Uid;
use crate::error::{Error, Result};
use crate::replication::protocol::{ReplicaId, decode_bits, uid_bytes};
use crate::replication::transport::Contact;
use crate::store::{ComparisonPace, FilterEntry, Persistence, Store};

pub(crate) struct Feeds {
    pub(crate) store: Arc<Store>,
    pub(crate) quorum: Arc<Quorum>,
}

/// How far this replica has got in the others' feeds of one filter.
#[derive(Default)]
pub(crate) struct FeedCursors {
    uid: Uid,
    by_replica: BTreeMap<ReplicaId, Arc<Mutex<Cursor>>>,
}

#[derive(Default)]
struct Cursor {
    /// This replica has all that the other had by then.
    position: Option<FeedPosition>,
    pace: ComparisonPace,
}

impl Feeds {
    /// Takes the bits that a majority has of `entry`, and says whether the filter still exists. No
    /// slot from `oldest_slot` on may have been dropped there.
    pub(crate) async fn catch_up(
        &self,
        entry: &FilterEntry,
        oldest_slot: u64,
        cursors: &mut FeedCursors,
    ) -> Result<bool> {
        let uid = entry.uid;
        if cursors.uid != uid {
            *cursors = FeedCursors { uid, by_replica: BTreeMap::new() };
        }
        let mut first_failure = None;
        while self.store.filters.by_uid(uid).is_some() {
            let round = self.quorum.round(first_failure, None)?.for_window(entry.shortest_window());
            let stamp = Some(round.stamp());
            let request = ReadFeedRequest { stamp, uid: uid_bytes(uid), oldest_slot, after: None };
            let asked = round.ask(|contact| {
                let cursor = Arc::clone(cursors.by_replica.entry(contact.id).or_default());
                let (store, request) = (Arc::clone(&self.store), request.clone());
                async move {
                    let cursor = cursor.lock_owned().await;
                    // A task, so that the slowest replica's cursor keeps up too.
                    let task = tokio::spawn(read_feed(store, contact, uid, request, cursor));
                    task.await.map_err(|error| error.to_string())?
                }
            });
            let own = ready(check_undamaged(entry));
            if let RoundEnd::Majority(_) = round.gather(own, asked, None).await? {
                return Ok(true);
            }
            first_failure.get_or_insert_with(Instant::now);
        }
        Ok(false)
    }
}

async fn read_feed(
    store: Arc<Store>,
    contact: Arc<Contact>,
    uid: Uid,
    request: ReadFeedRequest,
    mut cursor: OwnedMutexGuard<Cursor>,
) -> Result<(), Miss> {
    let stamp = request.stamp.unwrap_or_default();
    let request = ReadFeedRequest { after: cursor.position, ..request };
    let reply = contact.call(contact.data_stub.clone().read_feed(request)).await?;
    check_verdict(reply.verdict.as_ref())?;
    if reply.has_gap {
        cursor.pace.wait().await;
        let began = Instant::now();
        pull_from(contact, stamp, uid).await?;
        cursor.pace.note(began);
    } else if !reply.bits.is_empty() {
        let take = move |store: &Store| {
            let Some(entry) = store.filters.by_uid(uid) else { return Ok(()) };
            reply.bits.iter().try_for_each(|bits| {
                let malformed = || Error::InvalidRequest("its bits are malformed".into());
                let (_, bits) = decode_bits(bits).ok_or_else(malformed)?;
                store.bits.set_bits(&entry, &bits, Persistence::Memory)
            })
        };
        store.blocking(take).await?;
    }
    cursor.position = reply.end;
    Ok(())
}
