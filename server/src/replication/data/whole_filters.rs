//! Whole filters at a majority: pulling what it has, and spreading what this replica has.

use std::sync::Arc;

use bloomsmith_proto::replica::Stamp;
use tokio::time::Instant;

use super::quorum::{Miss, Quorum, RoundEnd};
use super::reliability::check_reliable;
use super::repair::Repair;
use crate::catalog::Uid;
use crate::error::Result;
use crate::replication::protocol::{ControlRequest, Pulled, Term};
use crate::replication::transport::Contact;
use crate::store::{FilterEntry, Persistence, Store};

pub(crate) struct WholeFilters {
    pub(crate) store: Arc<Store>,
    pub(crate) quorum: Arc<Quorum>,
    pub(crate) repair: Arc<Repair>,
}

impl WholeFilters {
    /// Takes the bits that a majority has of `entry`, and says whether the filter still exists.
    /// With a `term`, no earlier writer can acknowledge a key that is not among them.
    pub(crate) async fn pull(&self, entry: &Arc<FilterEntry>, term: Option<Term>) -> Result<bool> {
        let uid = entry.uid;
        let exists = || self.store.filters.by_uid(uid).is_some();
        let mut first_failure = None;
        while exists() {
            let round = self.quorum.round(first_failure, term)?.for_window(entry.shortest_window());
            let stamp = round.stamp();
            let asked = round.ask(|contact| pull_from(contact, stamp, uid));
            let entry = Arc::clone(entry);
            let own = self.store.blocking(move |store| {
                check_reliable(&entry)?;
                store.bits.finish_merges(&entry)
            });
            if let RoundEnd::Majority(_) = round.gather(own, asked, None).await? {
                return Ok(exists());
            }
            first_failure.get_or_insert_with(Instant::now);
        }
        Ok(false)
    }

    /// Returns once a majority that is still in `term` has on disk every bit that `entries` have now.
    pub(crate) async fn spread(&self, entries: &[Arc<FilterEntry>], term: Term) -> Result<()> {
        let shortest_window = entries.iter().filter_map(|entry| entry.shortest_window()).min();
        let mut first_failure = None;
        loop {
            let round = self.quorum.round(first_failure, Some(term))?.for_window(shortest_window);
            for entry in entries {
                round.repair_skewed_later(entry.uid);
            }
            let stamp = round.stamp();
            let asked = round.ask(|contact| self.start_push(contact, entries.to_vec(), stamp));
            let own = self.store.blocking(|store| store.bits.flush());
            if let RoundEnd::Majority(_) = round.gather(own, asked, None).await? {
                return Ok(());
            }
            first_failure.get_or_insert_with(Instant::now);
        }
    }

    /// A task does it, so that the slowest replica gets its bits too.
    fn start_push(
        &self,
        contact: Arc<Contact>,
        entries: Vec<Arc<FilterEntry>>,
        stamp: Stamp,
    ) -> impl Future<Output = Result<(), Miss>> + use<> {
        let deliveries: Vec<_> =
            entries.iter().map(|entry| contact.backlog.track_delivery(entry.uid)).collect();
        let repair = Arc::clone(&self.repair);
        let task = tokio::spawn(async move {
            repair.push_all(&contact, entries, stamp, Persistence::Disk).await?;
            for delivery in deliveries {
                delivery.confirm();
            }
            Ok(())
        });
        async { task.await.map_err(|error| error.to_string())? }
    }
}

/// Has `contact` put its bits of `uid` in this replica's memory.
pub(super) async fn pull_from(contact: Arc<Contact>, stamp: Stamp, uid: Uid) -> Result<(), Miss> {
    let Stamp { epoch, version, term } = stamp;
    let request = ControlRequest::Pull { epoch, version, term: term.map(Into::into), uid };
    match contact.control(&request).await? {
        Pulled::Done => Ok(()),
        Pulled::Differs(version) => Err(Miss::Differs(version)),
        Pulled::Failed(why) => Err(Miss::Failed(why)),
    }
}
