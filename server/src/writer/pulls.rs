//! Merging from a subscription: once, or for as long as the caller waits.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bloomsmith_filter::{Budget, FileError, Header, LayerBits, Pairing, Patch, Update};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::comparison::Comparison;
use super::filter_changes::{FilterChanges, MergeOutcome, ReadySource};
use crate::catalog::{Name, Refusal, Uid};
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::store::{Difference, FilterEntry, LocalSource, MergeOptions};
use crate::subscriptions::{Source, SourceLink, Sources};

/// How often a follower asks for a mark. It stores what has come at each.
const MARK_PERIOD: Duration = Duration::from_millis(100);

/// Or sooner, once this many bits wait.
const MAX_WAITING_BITS: usize = 1 << 18;

/// A merge whose source is subscribed to.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pull {
    pub(crate) target: Name,
    pub(crate) source: Source,
    pub(crate) options: MergeOptions,
}

#[derive(Clone, Copy)]
pub(crate) struct FollowProgress {
    /// The target has every key that the source acknowledged before this.
    pub(crate) as_of: Instant,
    pub(crate) rate: f64,
}

impl Pull {
    pub(crate) async fn merge(
        &self,
        changes: &FilterChanges,
        sources: &Sources,
    ) -> Result<MergeOutcome> {
        self.until_target_lasts(|| async {
            let pulled = self.pull_difference(changes, sources).await;
            let (uid, source) = pulled.map_err(|error| changes.as_refusal(error))?;
            let outcome = changes.merge_ready(&self.target, source, self.options).await?;
            Ok(MergeOutcome { pulled: Some(uid), ..outcome })
        })
        .await
    }

    pub(crate) async fn follow(
        &self,
        changes: &FilterChanges,
        sources: &Sources,
        report: &(impl Fn(FollowProgress) + Sync),
    ) -> Result<Infallible> {
        self.until_target_lasts(|| async {
            let target = self.find_target(changes).await?.uid;
            let link = sources
                .open(&self.source, self.options.part, MARK_PERIOD)
                .await
                .map_err(as_mistake)?;
            let waiting = Vec::new();
            Follower { pull: self, changes, link, target, layout: None, waiting, due_mark: None }
                .run(report)
                .await
        })
        .await
    }

    /// What was compared with a target is of no use once that is cleared or replaced.
    async fn until_target_lasts<T, F: Future<Output = Result<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let takes_any_target = self.options.target_uid.is_none();
        loop {
            match attempt().await {
                Err(error) if error.reason() == ErrorReason::UidMismatch && takes_any_target => {}
                outcome => return outcome.map_err(|error| self.source.blame(error)),
            }
        }
    }

    /// Also gives the uid of the source.
    async fn pull_difference(
        &self,
        changes: &FilterChanges,
        sources: &Sources,
    ) -> Result<(Uid, ReadySource)> {
        let target = self.find_target(changes).await?.uid;
        let mut link = sources.open(&self.source, self.options.part, MARK_PERIOD).await?;
        let mut current = None;
        loop {
            current = match (link.next().await?, current) {
                (Update::Layout { uid, header, .. }, _) => {
                    let source = Uid::from_u128(uid.ok_or_else(|| self.source_is_missing())?);
                    self.options.check_source(&self.source.name, source)?;
                    let rules = self.options.rules(Some(source), target);
                    let entry = self.target_for(changes, target, &header).await?;
                    entry.filter.check_mergeable(&header, rules)?;
                    let pairing = Arc::new(entry.filter.pair_for_merge(header.clone(), rules));
                    Some((
                        source,
                        Comparison::begin(&changes.store, target, pairing, &header).await?,
                    ))
                }
                (Update::Branches { first, digests }, Some((source, comparison))) => {
                    let differing = comparison.answer(first, digests).await?;
                    link.answer(differing);
                    Some((source, comparison))
                }
                (Update::Patches(patches), Some((source, comparison))) => {
                    Some((source, comparison.take(patches).await?))
                }
                (Update::Mark(_), Some((source, comparison))) => {
                    let pairing = Arc::clone(&comparison.pairing);
                    let difference =
                        Difference { file: comparison.finish().await?, pairing, source };
                    let difference = LocalSource::Difference(difference);
                    return Ok((source, ReadySource::Compared(target, difference)));
                }
                (_, None) => return Err(FileError::BadPatch.into()),
            };
        }
    }

    async fn find_target(&self, changes: &FilterChanges) -> Result<Arc<FilterEntry>> {
        let found = changes.get_caught_up(&self.target).await;
        let (target, _) = found.map_err(|error| changes.as_refusal(error))?;
        self.options.check_target(&self.target, &target)?;
        Ok(target)
    }

    /// The target, if it is still that of `uid`, and a source with these layers could ever fit.
    async fn target_for(
        &self,
        changes: &FilterChanges,
        uid: Uid,
        source: &Header,
    ) -> Result<Arc<FilterEntry>> {
        // The target ends at least as large as the source, so this bounds what is spooled.
        Budget::new(changes.memory_limit()).reserve(source.memory_bytes())?;
        let entry = self.find_target(changes).await?;
        entry.check_uid(&self.target, uid)?;
        self.options.check_hash(entry.filter.spec(), source.spec())?;
        Ok(entry)
    }

    fn source_is_missing(&self) -> Error {
        match &self.source.peer {
            Some(peer) => peer.lacks(&self.source.name),
            None => Refusal::NotFound(self.source.name.clone()).into(),
        }
    }
}

/// A follower takes a peer's failure for a passing one, and would try for ever with a wrong token.
fn as_mistake(error: Error) -> Error {
    match error {
        Error::PeerFailed { is_access_denied: true, .. } => Error::InvalidRequest(format!(
            "{error}; check the peer's token and TLS, as given with --peer-token-file and --peer-tls"
        )),
        error => error,
    }
}

struct Follower<'a> {
    pull: &'a Pull,
    changes: &'a FilterChanges,
    link: SourceLink,
    target: Uid,
    /// The source's layers, and the same as the target names them.
    layout: Option<(Arc<Pairing>, Header)>,
    /// Not yet stored. There is one for each layer.
    waiting: Vec<LayerBits>,
    /// It holds once they are.
    due_mark: Option<u64>,
}

impl Follower<'_> {
    async fn run(mut self, report: &(impl Fn(FollowProgress) + Sync)) -> Result<Infallible> {
        let mut comparison: Option<Comparison> = None;
        loop {
            // Marks that have piled up share one write.
            let ready = self.link.next().now_or_never().transpose()?;
            let is_crowded =
                self.waiting.iter().map(|it| it.bits.len()).sum::<usize>() >= MAX_WAITING_BITS;
            if is_crowded || (ready.is_none() && self.due_mark.is_some()) {
                self.store_waiting(report).await?;
            }
            let update = match ready {
                Some(update) => update,
                None => self.link.next().await?,
            };
            comparison = match (update, comparison) {
                (Update::Layout { uid, header, begins_comparison }, _) => {
                    self.store_waiting(report).await?;
                    self.take_layout(uid.map(Uid::from_u128), header).await?;
                    if begins_comparison { Some(self.begin_file().await?) } else { None }
                }
                (Update::Branches { first, digests }, Some(comparison)) => {
                    let differing = comparison.answer(first, digests).await?;
                    self.link.answer(differing);
                    Some(comparison)
                }
                (Update::Branches { .. }, None) => return Err(FileError::BadPatch.into()),
                (Update::Patches(patches), Some(comparison)) => {
                    Some(comparison.take(patches).await?)
                }
                (Update::Patches(patches), None) => {
                    patches.into_iter().try_for_each(|(layer, patch)| self.queue(layer, patch))?;
                    None
                }
                (Update::Mark(mark), comparison) => {
                    if let Some(comparison) = comparison {
                        self.merge(comparison).await?;
                    }
                    self.due_mark = Some(mark);
                    None
                }
            };
        }
    }

    async fn take_layout(&mut self, source: Option<Uid>, header: Header) -> Result<()> {
        let entry = self.pull.target_for(self.changes, self.target, &header).await?;
        let rules = self.pull.options.rules(source, self.target);
        let pairing = entry.filter.pair_for_following(header, rules)?;
        let header = pairing.as_taken(*entry.filter.spec());
        self.layout = Some((Arc::new(pairing), header));
        Ok(())
    }

    fn queue(&mut self, position: usize, patch: Patch) -> Result<()> {
        let layer = self.layout.as_ref().and_then(|(pairing, _)| pairing.in_taker(position));
        let layer = layer.ok_or(FileError::BadPatch)?;
        let mut bits = patch.into_bits().ok_or(FileError::BadPatch)?;
        match self.waiting.iter_mut().find(|it| it.layer == layer) {
            Some(waiting) => waiting.bits.append(&mut bits),
            None => self.waiting.push(LayerBits { layer, bits }),
        }
        Ok(())
    }

    async fn store_waiting(&mut self, report: &(impl Fn(FollowProgress) + Sync)) -> Result<()> {
        let Pull { target: name, options, .. } = self.pull;
        if self.waiting.is_empty() && self.due_mark.is_none() {
            return Ok(());
        }
        let bits: Arc<[_]> = std::mem::take(&mut self.waiting).into();
        let rule = options.when_too_full();
        let taking = self.changes.take_bits(name, self.target, Arc::clone(&bits), rule);
        let (is_taken, mut rate) = taking.await?;
        if !is_taken {
            let file = self.begin_file().await?.take_bits(bits).await?;
            rate = self.merge(file).await?.report.load.estimated_fp_rate;
        }
        if let Some(as_of) = self.due_mark.take().and_then(|mark| self.link.asked_at(mark)) {
            report(FollowProgress { as_of, rate });
        }
        Ok(())
    }

    async fn begin_file(&mut self) -> Result<Comparison> {
        let (pairing, header) = self.layout.as_ref().ok_or(FileError::BadPatch)?;
        Comparison::begin(&self.changes.store, self.target, Arc::clone(pairing), header).await
    }

    async fn merge(&mut self, file: Comparison) -> Result<MergeOutcome> {
        let source = ReadySource::Compared(self.target, LocalSource::Planned(file.finish().await?));
        self.changes.merge_ready(&self.pull.target, source, self.pull.options).await
    }
}
