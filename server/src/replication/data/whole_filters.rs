//! Whole filters at a majority: pulling what it has, and spreading what this replica has.

use std::sync::Arc;

use bloomsmith_filter::LayerBits;
use bloomsmith_proto::replica::Stamp;
use tokio::time::Instant;

use super::quorum::{Miss, Quorum, RoundEnd};
use super::reliability::check_reliable;
use super::repair::Repair;
use crate::catalog::Uid;
use crate::error::Result;
use crate::replication::protocol::{ControlRequest, Pulled, Term, encode_bits};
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
        let push = |contact: Arc<Contact>, stamp| {
            let (repair, entries) = (Arc::clone(&self.repair), entries.to_vec());
            async move { repair.push_all(&contact, entries, stamp, Persistence::Disk).await }
        };
        self.spread_by(entries, term, push).await
    }

    /// Like [`spread`](Self::spread), for only these bits.
    pub(crate) async fn spread_bits(
        &self,
        entry: Arc<FilterEntry>,
        bits: &[LayerBits],
        term: Term,
    ) -> Result<()> {
        let bits: Vec<_> = bits.iter().map(|bits| encode_bits(entry.uid, bits)).collect();
        let push = |contact: Arc<Contact>, stamp| {
            let bits = bits.clone();
            async move { Repair::push_bits(&contact, bits, stamp).await }
        };
        self.spread_by(&[entry], term, push).await
    }

    async fn spread_by<F: Future<Output = Result<(), Miss>> + Send + 'static>(
        &self,
        entries: &[Arc<FilterEntry>],
        term: Term,
        push: impl Fn(Arc<Contact>, Stamp) -> F,
    ) -> Result<()> {
        let shortest_window = entries.iter().filter_map(|entry| entry.shortest_window()).min();
        let mut first_failure = None;
        loop {
            let round = self.quorum.round(first_failure, Some(term))?.for_window(shortest_window);
            for entry in entries {
                round.repair_skewed_later(entry.uid);
            }
            let stamp = round.stamp();
            let asked = round
                .ask(|contact| start_push(&contact, entries, push(Arc::clone(&contact), stamp)));
            let own = self.store.blocking(|store| store.bits.flush());
            if let RoundEnd::Majority(_) = round.gather(own, asked, None).await? {
                return Ok(());
            }
            first_failure.get_or_insert_with(Instant::now);
        }
    }
}

/// A task does it, so that the slowest replica gets its bits too.
fn start_push<F: Future<Output = Result<(), Miss>> + Send + 'static>(
    contact: &Contact,
    entries: &[Arc<FilterEntry>],
    push: F,
) -> impl Future<Output = Result<(), Miss>> + use<F> {
    let deliveries: Vec<_> =
        entries.iter().map(|entry| contact.backlog.track_delivery(entry.uid)).collect();
    let task = tokio::spawn(async move {
        push.await?;
        for delivery in deliveries {
            delivery.confirm();
        }
        Ok(())
    });
    async { task.await.map_err(|error| error.to_string())? }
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
