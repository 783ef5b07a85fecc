//! Imports and merges are whole or not at all, because their file is on a majority's disks before
//! Raft hears of them, and no replica sets a bit of it before Raft has agreed.

use std::collections::{BTreeMap, BTreeSet};
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::WhenTooFull;
use bloomsmith_proto::replica::{StageRequest, Stamp, Verdict};
use bytes::Bytes;
use futures_util::future::{BoxFuture, Shared, join_all};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;
use tonic::Streaming;

use super::leadership::Lead;
use super::links::{Contact, Control, Owed};
use super::quorum::{Miss, judge};
use super::responder::Responder;
use super::{Replica, Term, uid_bytes};
use crate::error::{Error, Result};
use crate::store::{MergeOptions, Prepared, PreparedId, Source, Store, Uid};

/// After this, the sweep leaves a file for its next turn.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(1);

/// The files that this replica, as a writer, may still propose.
pub(super) type Awaited = Arc<Mutex<BTreeSet<PreparedId>>>;

/// Replicas keep a staged file while this lives. It must outlive the proposal that names the file.
pub(crate) struct Staged {
    awaited: Awaited,
    id: PreparedId,
    /// To the replicas that did not get the file, in case the caller goes before it has spread.
    owed: Vec<Owed>,
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.awaited.lock().remove(&self.id);
    }
}

/// The answer to [`Control::AskStaged`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fate {
    Open,
    /// If it is not applied by this version, it never will be.
    SettledBy(u64),
}

type Upload = Shared<BoxFuture<'static, Result<(), Miss>>>;

impl Replica {
    /// Puts the file of `prepared` on a majority's disks. `target` is that of a merge.
    pub(crate) async fn stage(
        self: &Arc<Self>,
        term: Term,
        mut prepared: Prepared,
        target: Option<Uid>,
    ) -> Result<Staged> {
        let id = prepared.id;
        self.awaited.lock().insert(id);
        let mut staged = Staged { awaited: Arc::clone(&self.awaited), id, owed: Vec::new() };
        self.store.blocking(move |store| store.stage(&mut prepared)).await?;

        let began = Instant::now();
        let mut failed_at = None;
        let mut uploads = BTreeMap::<_, Upload>::new();
        loop {
            let round = self.round(failed_at, Some(term))?;
            let asked = round.ask(|contact| {
                let start = || self.upload(Arc::clone(&contact), round.stamp(), id, target);
                uploads.entry(contact.id).or_insert_with(start).clone()
            });
            if round.gather(ready(Ok(())), asked, None).await?.is_some() {
                break;
            }
            uploads.retain(|_, upload| !matches!(upload.peek(), Some(Err(_))));
            failed_at.get_or_insert_with(Instant::now);
        }
        // The others are nearly done, and would otherwise need all of it again by repair.
        let _ = timeout(began.elapsed() / 2, join_all(uploads.values().cloned())).await;
        let has_file = |id| matches!(uploads.get(&id).and_then(Shared::peek), Some(Ok(())));
        for contact in self.links.contacts().iter().filter(|it| !has_file(it.id)) {
            staged.owed.push(contact.owe(target.unwrap_or(id)));
        }
        Ok(staged)
    }

    fn upload(
        &self,
        contact: Arc<Contact>,
        stamp: Stamp,
        id: PreparedId,
        target: Option<Uid>,
    ) -> Upload {
        let store = Arc::clone(&self.store);
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let file = store.blocking(move |store| store.open_staged(id)).await;
            let pieces = store.read_pieces(file.map_err(|error| error.to_string())?);
            let first = StageRequest {
                stamp: Some(stamp),
                id: uid_bytes(id),
                target: target.map(uid_bytes).unwrap_or_default(),
                data: Default::default(),
            };
            let mut stub = contact.data.clone();
            let reply = contact.call(stub.stage(stage_requests(first, pieces))).await?;
            judge(reply.verdict.as_ref())
        }));
        task.map(|done| done.map_err(|error| error.to_string())?).boxed().shared()
    }

    /// Frees the staged files that the writer has given up, or never knew.
    pub(super) async fn sweep_staged(&self) -> Result<()> {
        for id in self.store.staged() {
            let is_needless = async {
                let fate = match self.writer()? {
                    Lead::Here(term) => self.fate_of(term, id),
                    Lead::At(term, writer) => {
                        writer.control(&Control::AskStaged { term, id }).await.ok()?
                    }
                };
                let Fate::SettledBy(version) = fate else { return None };
                self.reach(version).await;
                Some(())
            };
            if let Ok(Some(())) = timeout(SWEEP_TIMEOUT, is_needless).await {
                self.store.blocking(move |store| store.unstage(id)).await?;
            }
        }
        Ok(())
    }

    pub(super) fn fate_of(&self, term: Term, id: PreparedId) -> Fate {
        // Only a writer in office has applied all that those before it proposed.
        if self.own_term() != Some(term) || self.awaited.lock().contains(&id) {
            return Fate::Open;
        }
        Fate::SettledBy(self.store.version())
    }
}

fn stage_requests(
    first: StageRequest,
    pieces: BoxStream<'static, Bytes>,
) -> impl Stream<Item = StageRequest> + Send {
    stream::iter([first]).chain(pieces.map(|data| StageRequest { data, ..Default::default() }))
}

impl Responder {
    pub(super) async fn stage(
        &mut self,
        mut requests: Streaming<StageRequest>,
    ) -> Result<Option<Verdict>> {
        let first = requests.message().await?.unwrap_or_default();
        let stamp = first.stamp.unwrap_or_default();
        if !self.agree(stamp, |store| store.version() >= stamp.version).await {
            return Ok(self.verdict(false, Ok(())));
        }
        let id = Uid::from_slice(&first.id).map_err(|it| Error::InvalidRequest(it.to_string()))?;
        let target = Uid::from_slice(&first.target).ok();
        let store = &self.replica.store;
        let file = store.spool_pieces(requests.map_ok(|request| request.data).err_into()).await?;
        let stage = move |store: &Store| {
            if store.staged().contains(&id) {
                return Ok(());
            }
            let prepared = match target.map(|uid| store.entry(uid)) {
                None => Some(store.prepare_import(id, file)?.1),
                // The writer has judged it.
                Some(Some(target)) => {
                    let options =
                        MergeOptions { when_too_full: WhenTooFull::Force, dry_run: false };
                    store.prepare_merge(id, &target, Source::File(file), options)?.1
                }
                Some(None) => None,
            };
            match prepared {
                Some(mut prepared) => store.stage(&mut prepared),
                // The bits are here, but perhaps from adds that are not yet on disk.
                None => store.flush(),
            }
        };
        let outcome = store.blocking(stage).await;
        Ok(self.verdict(self.is_current(stamp), outcome))
    }
}
