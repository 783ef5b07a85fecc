//! Adding at a majority: check, apply here, then send every hash with its layer to all.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{KeyHash, Placement};
use bloomsmith_proto::replica::{WriteRequest, WriteResponse};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Replica;
use super::queries::{Checked, uid_bytes};
use super::quorum::{Miss, Round, judge};
use crate::error::{Error, Result};
use crate::store::{Entry, Keys, Name, Ticket, Uid};

/// Longer than a query's, since it waits for disks.
const PATIENCE: Duration = Duration::from_secs(5);

/// A batch's place among those of its stream. Their checks overlap, but they are applied in order,
/// and none after one that failed.
#[derive(Default)]
pub(crate) struct Turn {
    previous: Option<oneshot::Receiver<()>>,
    done: Option<oneshot::Sender<()>>,
}

impl Turn {
    /// The next batch's turn. `self` stands for the batches so far.
    pub(crate) fn next(&mut self) -> Self {
        let (done, is_done) = oneshot::channel();
        Self { previous: self.previous.replace(is_done), done: Some(done) }
    }

    async fn wait(&mut self) -> Result<()> {
        let Some(previous) = self.previous.take() else { return Ok(()) };
        previous.await.map_err(|_| Error::NoMajority("an earlier batch failed".into()))
    }

    fn pass(&mut self) {
        if let Some(done) = self.done.take() {
            let _ = done.send(());
        }
    }
}

/// Some of a batch's hashes.
#[derive(Clone)]
pub(super) struct Part(Arc<[KeyHash]>, Range<usize>);

impl AsRef<[KeyHash]> for Part {
    fn as_ref(&self) -> &[KeyHash] {
        &self.0[self.1.clone()]
    }
}

impl Replica {
    /// Returns the filter, and which keys were new. It must run to its end, so spawn it.
    pub(crate) async fn add(
        &self,
        name: &Name,
        keys: Arc<dyn Keys>,
        mut turn: Turn,
    ) -> Result<(Arc<Entry>, Vec<bool>)> {
        let checked = self.check(name, Some(keys), true).await;
        turn.wait().await?;
        let Checked { entry, hashes, present, mut survey } = checked?;
        let mut new = Vec::with_capacity(hashes.len());
        loop {
            let rest = Part(Arc::clone(&hashes), new.len()..hashes.len());
            let (count, _room) = self.take_room(&entry, rest, survey.take()).await?;
            let part = || Part(Arc::clone(&hashes), new.len()..new.len() + count);
            let (own, part) = (part(), part());
            let (added, ticket) = self.store.add_batch(&entry, count, |_| Ok(own)).await?;
            new.extend(added.new);
            let is_last = new.len() == hashes.len();
            if is_last {
                turn.pass();
            }
            self.replicate(entry.uid, part.as_ref(), added.placement, &ticket).await?;
            if is_last {
                // Not new if a majority had it before anything was written.
                new.iter_mut().zip(present).for_each(|(new, present)| *new &= !present);
                return Ok((entry, new));
            }
        }
    }

    /// Like [`add`](Self::add), on this replica alone. It sends the keys on without waiting.
    pub(crate) async fn add_locally(
        &self,
        name: &Name,
        keys: Arc<dyn Keys>,
        mut turn: Turn,
    ) -> Result<(Arc<Entry>, Vec<bool>)> {
        turn.wait().await?;
        let entry = self.get_locally(name)?;
        let (count, spec) = (keys.count(), *entry.filter.spec());
        let hashes: Arc<[KeyHash]> =
            self.store.work_on(count, move |_| keys.hash(&spec)).await?.into();
        let own = Arc::clone(&hashes);
        let (added, ticket) = self.store.add_batch(&entry, count, |_| Ok(own)).await?;
        turn.pass();
        // A later membership is owed everything anyway.
        if let Ok(round) = self.round(Instant::now()) {
            drop(round.write(entry.uid, &write_request(entry.uid, &hashes, added.placement)));
        }
        ticket.durable().await.map(|()| (entry, added.new))
    }

    async fn replicate(
        &self,
        uid: Uid,
        hashes: &[KeyHash],
        placement: Placement,
        own: &Ticket,
    ) -> Result<()> {
        let (request, began) = (write_request(uid, hashes, placement), Instant::now());
        loop {
            let round = self
                .round(began)
                .map_err(|_| Error::NoMajority("this replica was removed".into()))?;
            if round
                .gather(own.durable(), round.write(uid, &request), Some(PATIENCE))
                .await?
                .is_some()
            {
                return Ok(());
            }
        }
    }
}

fn write_request(
    uid: Uid,
    hashes: &[KeyHash],
    Placement { slot, layers }: Placement,
) -> WriteRequest {
    let mut bytes = Vec::new();
    KeyHash::write_all(hashes, &mut bytes);
    WriteRequest {
        stamp: None,
        uid: uid_bytes(uid),
        hashes: bytes.into(),
        slot,
        layers: layers.into(),
    }
}

impl Round<'_> {
    fn write(
        &self,
        uid: Uid,
        request: &WriteRequest,
    ) -> Vec<(u64, impl Future<Output = Result<(), Miss>> + use<>)> {
        let stamp = self.stamp();
        self.ask(|contact| {
            let owed = contact.owe(uid);
            let settle = |reply: &WriteResponse| {
                if judge(reply.verdict.as_ref()).is_ok() {
                    owed.arrived();
                }
            };
            let reply = contact.writes.send(WriteRequest { stamp, ..request.clone() }, settle);
            async move { judge(reply.await?.verdict.as_ref()) }
        })
    }
}
