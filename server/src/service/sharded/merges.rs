//! Merging sharded filters, each part with its counterpart.

use std::convert::Infallible;
use std::sync::Arc;

use bloomsmith_filter::{MergeReport, Part};
use futures_util::future::{join_all, try_join_all};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::adds::Adds;
use super::lifecycle::Lifecycle;
use super::locator::Locator;
use super::tasks::{Location, Task};
use crate::catalog::{Refusal, Uid};
use crate::contract::ErrorReason;
use crate::error::{Error, Result};
use crate::routing::wire_forms::{Followed, Merged};
use crate::service::info::load_of_parts;
use crate::shards::{Piece, Purpose};
use crate::store::MergeOptions;
use crate::writer::{FollowProgress, MergeOutcome, Pull};

pub(in crate::service) struct Merges {
    pub(super) locator: Arc<Locator>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) adds: Arc<Adds>,
}

impl Merges {
    pub(in crate::service) async fn merge(&self, pull: &Pull) -> Result<MergeReport> {
        let (target, source_uid) = self.locate_both(pull).await?;
        let options = MergeOptions { target_uid: Some(target.uid), source_uid, ..pull.options };
        let mut pull = Pull { options, ..pull.clone() };
        let parts = Part::all(target.part_count);
        if options.dry_run || target.part_count > 1 {
            // So that no part is changed by a merge which another refuses.
            let judging = parts.clone().map(|part| self.merge_part(&pull, part, true));
            let judged = try_join_all(judging).await.map_err(Error::before_any_change)?;
            pull.options.source_uid = source_uid.or(common_source(&pull, &judged)?);
            if options.dry_run {
                return Ok(join(&judged));
            }
        }
        let outcomes = join_all(parts.map(|part| self.merge_part(&pull, part, false))).await;
        let is_changed =
            outcomes.iter().any(|it| it.as_ref().err().is_none_or(Error::is_uncertain));
        match outcomes.into_iter().collect::<Result<Vec<_>>>() {
            Ok(outcomes) => self.renew_after_merge(&target).await.map(|()| join(&outcomes)),
            Err(error) if is_changed => Err(error.after_a_change()),
            Err(error) => Err(error),
        }
    }

    /// The first part keeps the idle time, and its own merge may have ended long before the last.
    pub(super) async fn renew_after_merge(&self, target: &Location) -> Result<()> {
        if target.part_count == 1 {
            return Ok(());
        }
        let renewed = self.adds.renew_lease(target).await;
        renewed.map(drop).map_err(|error| as_overtaken(error).after_a_change())
    }

    /// As `Backend::follow`.
    pub(in crate::service) async fn follow(
        &self,
        pull: &Pull,
        report: &(impl Fn(FollowProgress) + Sync),
    ) -> Result<Infallible> {
        let (mut target, _) = self.locate_both(pull).await?;
        let follow_part = |part: Part| {
            let task = Piece::of(&Task::Follow(for_part(pull, part, false)))?;
            let replies = self.locator.sender.stream(
                part.index,
                Purpose::Change,
                task,
                stream::empty().boxed(),
            )?;
            Ok(replies.map(move |reply| {
                Ok::<_, Error>((part.index, reply?.value::<Followed>()?.into_progress()?))
            }))
        };
        let mut replies = stream::select_all(
            Part::all(target.part_count).map(follow_part).collect::<Result<Vec<_>>>()?,
        );
        let mut latest = vec![None; target.part_count.into()];
        let mut reported_rate = None;
        while let Some((index, progress)) = replies.try_next().await? {
            latest[usize::from(index)] = Some(progress);
            let Some(whole) = progress_of_all(&latest).filter(|_| index == 0) else { continue };
            // Keys that come to other parts put off an idle expiry too.
            if reported_rate.replace(whole.rate) != Some(whole.rate) && target.part_count > 1 {
                match self.adds.renew_lease(&target).await {
                    Err(error) if error.is_filter_gone() => {
                        (target, _) = self.locate_both(pull).await?
                    }
                    renewed => drop(renewed?),
                }
            }
            report(whole);
        }
        Err(Error::ShuttingDown)
    }

    async fn merge_part(&self, pull: &Pull, part: Part, dry_run: bool) -> Result<MergeOutcome> {
        let task = Task::Merge(for_part(pull, part, dry_run));
        match self.locator.sender.change::<Merged>(part.index, &task).await {
            Ok(merged) => Ok(merged.into()),
            Err(error) => Err(as_overtaken(error)),
        }
    }

    /// The target, and the uid of a source here, which must have as many parts. A peer checks its own.
    async fn locate_both(&self, pull: &Pull) -> Result<(Location, Option<Uid>)> {
        let target = self.lifecycle.locate_every_part(&pull.target).await?;
        if pull.source.peer.is_some() {
            return Ok((target, None));
        }
        match self.lifecycle.locate_every_part(&pull.source.name).await? {
            source if source.part_count == target.part_count => Ok((target, Some(source.uid))),
            source => {
                Err(Error::other_part_count(&source.name, source.part_count, target.part_count))
            }
        }
    }
}

/// A part that is gone since its filter was located says only that another try is due.
pub(super) fn as_overtaken(error: Error) -> Error {
    if !error.is_filter_gone() {
        return error;
    }
    let message = format!("a filter was replaced during the merge, so try again: {error}");
    Error::Relayed { reason: ErrorReason::Busy, message }
}

/// The filter that every part has pulled from a peer.
fn common_source(pull: &Pull, outcomes: &[MergeOutcome]) -> Result<Option<Uid>> {
    let first = outcomes.first().and_then(|it| it.pulled);
    if outcomes.iter().all(|it| it.pulled == first) {
        return Ok(first);
    }
    Err(Refusal::Changing(pull.source.name.clone()).into())
}

fn for_part(pull: &Pull, part: Part, dry_run: bool) -> Pull {
    Pull { options: MergeOptions { part, dry_run, ..pull.options }, ..pull.clone() }
}

fn join(outcomes: &[MergeOutcome]) -> MergeReport {
    let reports = || outcomes.iter().map(|it| it.report);
    MergeReport {
        added_bits: reports().map(|it| it.added_bits).sum(),
        load: load_of_parts(reports().map(|it| it.load)),
        bases: reports().map(|it| it.bases).max().unwrap_or(0),
    }
}

/// None until each part has reported.
fn progress_of_all(parts: &[Option<FollowProgress>]) -> Option<FollowProgress> {
    let parts: Vec<_> = parts.iter().copied().collect::<Option<_>>()?;
    let rate = parts.iter().map(|it| it.rate).sum::<f64>() / parts.len() as f64;
    Some(FollowProgress { as_of: parts.iter().map(|it| it.as_of).min()?, rate })
}
