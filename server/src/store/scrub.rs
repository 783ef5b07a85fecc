//! Reading the files now and then, so that damage is found while memory still has their contents.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::files::names;
use super::manifest::BitsFile;
use super::parts::Store;
use super::spool::read_bits_file;
use crate::catalog::Uid;
use crate::error::Result;

/// The least time between two passes over all files.
pub(crate) const SCRUB_PAUSE: Duration = Duration::from_secs(10);

/// It rests this many times as long as it reads.
const SCRUB_REST_FACTOR: u32 = 200;

/// The log is left out, since no segment lasts much over an hour.
pub(super) async fn keep_scrubbing(store: &Arc<Store>) {
    loop {
        sleep(SCRUB_PAUSE).await;
        run_and_rest(store, |store| Ok(store.manifest.scrub()?)).await;
        // Only the uids, so that a slow pass does not keep deleted filters in memory.
        let uids: Vec<Uid> = store.filters.all().iter().map(|entry| entry.uid).collect();
        for uid in uids {
            run_and_rest(store, move |store| scrub_filter(store, uid)).await;
        }
    }
}

async fn run_and_rest(
    store: &Arc<Store>,
    step: impl FnOnce(&Store) -> Result<()> + Send + 'static,
) {
    let timed = |store: &Store| {
        let began = Instant::now();
        step(store)?;
        Ok(began.elapsed())
    };
    match store.blocking(timed).await {
        Ok(took) => sleep(took * SCRUB_REST_FACTOR).await,
        Err(error) => tracing::error!("cannot write a damaged file anew: {error}"),
    }
}

fn scrub_filter(store: &Store, uid: Uid) -> Result<()> {
    let Some(entry) = store.filters.by_uid(uid) else { return Ok(()) };
    if entry.damage().is_some() {
        return Ok(());
    }
    for file in store.checkpoints.files_in_memory(&entry) {
        // A checkpoint or a delete may have taken it meanwhile.
        if let Err(error) = verify(store, file)
            && store.checkpoints.files_in_memory(&entry).contains(&file)
        {
            let path = store.platform.disk.path(&names::bits(file.id));
            tracing::error!("{} is damaged, and is written anew: {error}", path.display());
            entry.set_dirty();
            return store.checkpoints.run();
        }
    }
    Ok(())
}

fn verify(store: &Store, bits: BitsFile) -> Result<()> {
    let file = store.platform.disk.open(&names::bits(bits.id))?;
    read_bits_file(&*file, bits)?.write_native(std::io::sink())?;
    Ok(())
}
