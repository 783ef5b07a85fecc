//! Which filters lack keys that another replica sent, because they did not fit.
//!
//! The note is on disk, since a restart does not bring the keys, and the filter would look whole.

use super::manifest::Event;
use super::{Store, Uid};
use crate::error::Result;

impl Store {
    /// Notes that bits of `uid` from the replica `from` were dropped. Blocks.
    pub(crate) fn note_dropped(&self, uid: Uid, from: u64, cause: String) -> Result<()> {
        if self.has_dropped(uid, from) {
            return Ok(());
        }
        tracing::error!(%uid, "cannot keep the keys that another replica sent: {cause}");
        self.record(Vec::new(), |_| Event::Dropped { uid, from, cause })
    }

    /// Ends that note, if there is one. The bits must be on disk first. Blocks.
    pub(crate) fn note_regained(&self, uid: Uid, from: u64) -> Result<()> {
        if !self.has_dropped(uid, from) {
            return Ok(());
        }
        self.record(Vec::new(), |_| Event::Regained { uid, from })
    }

    /// Why `uid` lacks keys, if it does.
    pub(crate) fn why_dropped(&self, uid: Uid) -> Option<String> {
        self.manifest.read().dropped.get(&uid)?.values().next().cloned()
    }

    /// Each filter that lacks keys, with each replica that sent them.
    pub(crate) fn all_dropped(&self) -> Vec<(Uid, u64)> {
        let manifest = self.manifest.read();
        let filters = manifest.dropped.iter();
        filters.flat_map(|(&uid, senders)| senders.keys().map(move |&from| (uid, from))).collect()
    }

    fn has_dropped(&self, uid: Uid, from: u64) -> bool {
        self.manifest.read().dropped.get(&uid).is_some_and(|senders| senders.contains_key(&from))
    }
}
