//! Joining small imports. Each import costs every replica a synced file and several calls, which is
//! far more than its bits do. So those that wait go to the writer as one file, a *pack*.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::router::Router;
use crate::catalog::{Name, Policy, Record};
use crate::error::{Error, Result};
use crate::store::Store;
use crate::writer::Import;

/// As many again can wait, so small imports take at most 8 MiB.
const MAX_FILES_PER_PACK: usize = 256;

pub(crate) struct Packer(mpsc::Sender<(SmallImport, Replier)>);

pub(crate) struct SmallImport {
    pub(crate) name: Name,
    /// In the native format.
    pub(crate) file: Vec<u8>,
    /// The shortest of its chains'.
    pub(crate) window: Option<Duration>,
    pub(crate) policy: Policy,
}

type Replier = oneshot::Sender<Result<Record>>;

impl Packer {
    pub(crate) fn start(store: Arc<Store>, router: Arc<Router>) -> Self {
        let (sender, waiting) = mpsc::channel(MAX_FILES_PER_PACK);
        tokio::spawn(keep_packing(store, router, waiting));
        Self(sender)
    }

    /// `memory` stands for the file's, and is dropped once the file has a place in the queue.
    pub(crate) async fn import(&self, import: SmallImport, memory: impl Send) -> Result<Record> {
        let (replier, reply) = oneshot::channel();
        self.0.send((import, replier)).await.map_err(|_| Error::ShuttingDown)?;
        drop(memory);
        reply.await.map_err(|_| Error::unanswered_import())?
    }
}

/// Ends when the packer is dropped.
async fn keep_packing(
    store: Arc<Store>,
    router: Arc<Router>,
    mut waiting: mpsc::Receiver<(SmallImport, Replier)>,
) {
    let mut taken = Vec::new();
    while waiting.recv_many(&mut taken, MAX_FILES_PER_PACK).await > 0 {
        // Apart, since wrong clocks fail a pack by its window.
        let mut by_window = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (import, replier) in taken.drain(..).filter(|(_, replier)| !replier.is_closed()) {
            by_window.entry(import.window).or_default().extend([(import, replier)]);
        }
        for (imports, repliers) in by_window.into_values() {
            let outcomes = match send_pack(&store, &router, imports).await {
                Ok(outcomes) => outcomes,
                Err(error) => repliers.iter().map(|_| Err(error.copy())).collect(),
            };
            for (replier, outcome) in repliers.into_iter().zip(outcomes) {
                // The caller may have gone.
                let _ = replier.send(outcome);
            }
        }
    }
}

async fn send_pack(
    store: &Arc<Store>,
    router: &Router,
    small_imports: Vec<SmallImport>,
) -> Result<Vec<Result<Record>>> {
    let write_pack = |store: &Store| {
        let mut pack = store.manifest.new_spool()?;
        let mut imports = Vec::new();
        for SmallImport { name, file, policy, .. } in small_imports {
            let start = pack.whole().end;
            pack.write_all(&file)?;
            imports.push(Import { name, range: start..pack.whole().end, policy, part: None });
        }
        Ok((imports, pack))
    };
    let (imports, pack) = store.blocking(write_pack).await?;
    router.import(imports, pack).await
}
