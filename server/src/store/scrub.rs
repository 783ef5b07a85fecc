//! Reading the files now and then, so that damage is found while memory still has their contents.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use bloomsmith_filter::Origin;
use tokio::time::{Instant, sleep};

use super::durable::names;
use super::manifest::{BitsFile, Event};
use super::{Entry, Store, transfers};
use crate::error::Result;

/// The least time between two passes over all files.
pub(crate) const SCRUB_PAUSE: Duration = Duration::from_secs(10);

/// It rests this many times as long as it reads.
const SCRUB_SLOWNESS: u32 = 200;

impl Store {
    /// The log is left out, since no segment lasts much over an hour.
    pub(super) async fn scrub(self: &Arc<Self>) {
        loop {
            sleep(SCRUB_PAUSE).await;
            self.scrub_step(|store| Ok(store.manifest.scrub()?)).await;
            for uid in self.all_entries().into_iter().map(|it| it.uid).collect::<Vec<_>>() {
                let step = move |store: &Self| {
                    store.entry(uid).map_or(Ok(()), |it| store.scrub_files(&it))
                };
                self.scrub_step(step).await;
            }
        }
    }

    async fn scrub_step(self: &Arc<Self>, step: impl FnOnce(&Self) -> Result<()> + Send + 'static) {
        let timed = |store: &Self| {
            let began = Instant::now();
            step(store).map(|()| began.elapsed())
        };
        match self.blocking(timed).await {
            Ok(took) => sleep(took * SCRUB_SLOWNESS).await,
            Err(error) => tracing::error!("cannot write a damaged file anew: {error}"),
        }
    }

    fn scrub_files(&self, entry: &Entry) -> Result<()> {
        if entry.damage().is_some() {
            return Ok(());
        }
        for file in self.files_in_memory(entry) {
            // A checkpoint or a delete may have taken it meanwhile.
            if let Err(error) = self.verify(file)
                && self.files_in_memory(entry).contains(&file)
            {
                let path = self.platform.disk.path(&names::bits(file.id));
                tracing::error!("{} is damaged, and is written anew: {error}", path.display());
                entry.is_logged.store(true, SeqCst);
                return self.checkpoint();
            }
        }
        Ok(())
    }

    fn verify(&self, file: BitsFile) -> Result<()> {
        let file = self.platform.disk.open(&names::bits(file.id))?;
        transfers::reader(&*file, Origin::Native)?.write_native(std::io::sink())?;
        Ok(())
    }

    /// Ends the damage of filters whose memory has every key again. Blocks.
    pub(crate) fn note_refilled(&self, entries: &[Arc<Entry>]) -> Result<()> {
        entries.iter().for_each(|entry| entry.is_logged.store(true, SeqCst));
        self.checkpoint()?;
        let uids = entries.iter().map(|entry| entry.uid).collect();
        self.record(Vec::new(), |_| Event::Refilled { uids })?;
        entries.iter().for_each(|entry| entry.end_damage());
        Ok(())
    }
}
