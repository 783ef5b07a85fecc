//! Setting a follower's bits with no file and no commit. That is for bits that need no memory and
//! keep the rate, even if a later writer gets them only by repair.

use std::sync::Arc;

use bloomsmith_filter::{LayerBits, WhenTooFull};

use super::tenure::Tenure;
use crate::error::{Error, Result};
use crate::store::{FilterEntry, Persistence, Store};

/// Says whether they were harmless, and so are now on every disk that must have them. `tenure` is
/// None on a single server. The caller keeps merges out.
pub(super) async fn set_if_harmless(
    store: Arc<Store>,
    tenure: Option<Arc<Tenure>>,
    entry: Arc<FilterEntry>,
    bits: Arc<[LayerBits]>,
    when_too_full: WhenTooFull,
) -> Result<bool> {
    let _deciding = tenure.as_deref().map(Tenure::begin_deciding).transpose()?;
    store.bits.wait_for_log().await;
    let (target, given, writer) = (Arc::clone(&entry), Arc::clone(&bits), tenure.clone());
    let set = move |store: &Store| {
        store.bits.finish_merges(&target)?;
        let patches = target.filter.patches();
        let lacking = given.iter().map(|it| patches.lacking(it)).collect::<Result<Vec<_>, _>>()?;
        let spare_keys = target.filter.growth().spare_keys().unwrap_or(u64::MAX);
        if !patches.is_harmless(&lacking, spare_keys, when_too_full) {
            return Ok(false);
        }
        writer.as_deref().map_or(Ok(()), Tenure::check_still_writer)?;
        lacking.iter().try_for_each(|it| store.bits.set_bits(&target, it, Persistence::Disk))?;
        if lacking.iter().any(|it| !it.bits.is_empty()) {
            target.note_write();
        }
        Ok(true)
    };
    let Some(tenure) = &tenure else {
        let is_set = store.blocking(set).await?;
        store.blocking(|store| store.bits.flush()).await?;
        return Ok(is_set);
    };
    let stored = async {
        let is_set = store.blocking(set).await.map_err(|error| tenure.as_refusal(error))?;
        if is_set {
            // All of them, since those that were here may be from adds that are still on their way.
            tenure.replica.whole_filters.spread_bits(entry, &bits, tenure.term).await?;
        }
        Ok(is_set)
    };
    stored
        .await
        .inspect_err(|_| tenure.replica.me.links.repair_everyone())
        .map_err(Error::after_a_change)
}
