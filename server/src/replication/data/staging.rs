//! Imports and merges are whole or not at all, because their file is on a majority's disks before
//! Raft hears of them, and no replica sets a bit of it before Raft has agreed.

use std::collections::{BTreeMap, BTreeSet};
use std::future::ready;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_proto::replica::{StageRequest, StagedFile};
use bytes::Bytes;
use futures_util::future::{BoxFuture, Shared, join_all};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::quorum::{Miss, Quorum, RoundEnd, check_verdict};
use crate::catalog::{PreparedId, Uid};
use crate::error::Result;
use crate::replication::control::leadership::{Leadership, WriterLocation};
use crate::replication::control::this_replica::ThisReplica;
use crate::replication::protocol::{ControlRequest, ReplicaId, StagedFate, Term, uid_bytes};
use crate::replication::transport::{Contact, Delivery};
use crate::store::Prepared;

/// After this, the sweep leaves a file for its next pass.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Staging {
    pub(crate) me: Arc<ThisReplica>,
    pub(crate) leadership: Arc<Leadership>,
    pub(crate) quorum: Arc<Quorum>,
    /// The files that this replica, as a writer, may still propose.
    pub(crate) undecided: Mutex<BTreeSet<PreparedId>>,
}

/// Replicas keep staged files while this lives. It must outlive the proposals that name them.
pub(crate) struct Staged {
    staging: Arc<Staging>,
    ids: Vec<PreparedId>,
    /// Never confirmed, so the replicas that did not get the file get its bits by repair, once the
    /// change has been decided and this is dropped.
    missed_deliveries: Vec<Delivery>,
}

impl Drop for Staged {
    fn drop(&mut self) {
        let mut undecided = self.staging.undecided.lock();
        for id in &self.ids {
            undecided.remove(id);
        }
    }
}

/// Shared, so that it goes on from one round to the next.
type Upload = Shared<BoxFuture<'static, Result<(), Miss>>>;

impl Staging {
    /// Puts the files of `prepared`, which are of one spool, on a majority's disks. `target` is
    /// that of a merge.
    pub(crate) async fn stage(
        self: &Arc<Self>,
        term: Term,
        prepared: Vec<Prepared>,
        target: Option<Uid>,
    ) -> Result<Staged> {
        let ids: Vec<_> = prepared.iter().map(|prepared| prepared.id).collect();
        self.undecided.lock().extend(&ids);
        let mut staged = Staged { staging: Arc::clone(self), ids, missed_deliveries: Vec::new() };
        let Some(&first_id) = staged.ids.first() else { return Ok(staged) };
        let first_request = StageRequest {
            files: prepared.iter().map(staged_file).collect(),
            target: target.map(uid_bytes).unwrap_or_default(),
            ..StageRequest::default()
        };
        self.me.store.blocking(|store| store.changes.stage(prepared)).await?;

        let began = Instant::now();
        let uploads = self.upload_to_majority(term, first_id, first_request).await?;
        // The others are nearly done, and would otherwise need all of it again by repair.
        let _ = timeout(began.elapsed() / 2, join_all(uploads.values().cloned())).await;
        for contact in self.me.links.contacts() {
            let has_file = matches!(uploads.get(&contact.id).and_then(Shared::peek), Some(Ok(())));
            if !has_file {
                let track = |id: &Uid| contact.backlog.track_delivery(target.unwrap_or(*id));
                staged.missed_deliveries.extend(staged.ids.iter().map(track));
            }
        }
        Ok(staged)
    }

    /// Returns all uploads, of which some may still be running.
    async fn upload_to_majority(
        &self,
        term: Term,
        id: PreparedId,
        mut first_request: StageRequest,
    ) -> Result<BTreeMap<ReplicaId, Upload>> {
        let mut first_failure = None;
        let mut uploads = BTreeMap::<ReplicaId, Upload>::new();
        loop {
            let round = self.quorum.round(first_failure, Some(term))?;
            first_request.stamp = Some(round.stamp());
            let asked = round.ask(|contact| {
                let upload = uploads.entry(contact.id);
                upload
                    .or_insert_with(|| self.start_upload(contact, id, first_request.clone()))
                    .clone()
            });
            if let RoundEnd::Majority(_) = round.gather(ready(Ok(())), asked, None).await? {
                return Ok(uploads);
            }
            uploads.retain(|_, upload| !matches!(upload.peek(), Some(Err(_))));
            first_failure.get_or_insert_with(Instant::now);
        }
    }

    fn start_upload(
        &self,
        contact: Arc<Contact>,
        id: PreparedId,
        first_request: StageRequest,
    ) -> Upload {
        let store = Arc::clone(&self.me.store);
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let file = store.blocking(move |store| store.preparer.open_prepared(id)).await?;
            let requests = stage_requests(first_request, store.read_pieces(file));
            let reply = contact.call(contact.data_stub.clone().stage(requests)).await?;
            check_verdict(reply.verdict.as_ref())
        }));
        task.map(|joined| joined.map_err(|error| error.to_string())?).boxed().shared()
    }

    /// Frees the staged files that the writer has given up, or never knew.
    pub(crate) async fn sweep(&self) -> Result<()> {
        for id in self.me.store.manifest.staged() {
            if timeout(SWEEP_TIMEOUT, self.is_settled(id)).await.unwrap_or(false) {
                self.me.store.blocking(move |store| store.changes.unstage(id)).await?;
            }
        }
        Ok(())
    }

    /// Whether `id` has been applied here, or never will be.
    async fn is_settled(&self, id: PreparedId) -> bool {
        let fate = match self.leadership.writer() {
            None => StagedFate::Open,
            Some(WriterLocation::Here(term)) => self.fate_of(term, id),
            Some(WriterLocation::Remote(term, writer)) => {
                let question = ControlRequest::AskStaged { term, id };
                writer.control(&question).await.unwrap_or(StagedFate::Open)
            }
        };
        let StagedFate::SettledBy(version) = fate else { return false };
        self.me.raft.wait_for_version(version).await;
        true
    }

    pub(crate) fn fate_of(&self, term: Term, id: PreparedId) -> StagedFate {
        // Only a writer in its own term has applied all that those before it proposed.
        if self.me.raft.own_term() != Some(term) || self.undecided.lock().contains(&id) {
            return StagedFate::Open;
        }
        StagedFate::SettledBy(self.me.version())
    }
}

fn staged_file(prepared: &Prepared) -> StagedFile {
    let Range { start, end } = prepared.range();
    StagedFile { id: uid_bytes(prepared.id), start, end }
}

fn stage_requests(
    first: StageRequest,
    pieces: BoxStream<'static, Bytes>,
) -> impl Stream<Item = StageRequest> + Send {
    stream::iter([first]).chain(pieces.map(|data| StageRequest { data, ..Default::default() }))
}
