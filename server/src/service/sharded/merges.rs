//! Merging sharded filters, each part with its counterpart.

use std::convert::Infallible;
use std::sync::Arc;

use bloomsmith_filter::{MergeReport, Part};
use futures_util::future::{join_all, try_join_all};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::adds::Adds;
use super::locator::Locator;
use super::tasks::{Location, Task};
use crate::error::{Error, Result};
use crate::routing::wire_forms::{Followed, Merged};
use crate::service::backend::Consistency;
use crate::service::info::load_of_parts;
use crate::shards::{Piece, Purpose};
use crate::store::MergeOptions;
use crate::writer::{FollowProgress, MergeOutcome, Pull};

pub(in crate::service) struct Merges {
    pub(super) locator: Arc<Locator>,
    pub(super) adds: Arc<Adds>,
}

impl Merges {
    pub(in crate::service) async fn merge(&self, pull: &Pull) -> Result<MergeReport> {
        let target = self.locate_target(pull).await?;
        let merge_part = |part, dry_run| async move {
            let task = Task::Merge(for_part(pull, part, dry_run));
            Ok::<_, Error>(
                MergeOutcome::from(self.locator.sender.change::<Merged>(part.index, &task).await?)
                    .report,
            )
        };
        let parts = Part::all(target.part_count);
        if pull.options.dry_run || target.part_count > 1 {
            // So that no part is changed by a merge which another refuses.
            let judged = try_join_all(parts.clone().map(|part| merge_part(part, true))).await;
            let reports = judged.map_err(Error::before_any_change)?;
            if pull.options.dry_run {
                return Ok(join(&reports));
            }
        }
        let outcomes = join_all(parts.map(|part| merge_part(part, false))).await;
        let is_changed =
            outcomes.iter().any(|it| it.as_ref().err().is_none_or(Error::is_uncertain));
        match outcomes.into_iter().collect::<Result<Vec<_>>>() {
            Ok(reports) => Ok(join(&reports)),
            Err(error) if is_changed => Err(error.after_a_change()),
            Err(error) => Err(error),
        }
    }

    /// As `Backend::follow`.
    pub(in crate::service) async fn follow(
        &self,
        pull: &Pull,
        report: &(impl Fn(FollowProgress) + Sync),
    ) -> Result<Infallible> {
        let mut target = self.locate_target(pull).await?;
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
                        target = self.locate_target(pull).await?
                    }
                    renewed => drop(renewed?),
                }
            }
            report(whole);
        }
        Err(Error::ShuttingDown)
    }

    /// A source here must have as many parts. A peer checks its own.
    async fn locate_target(&self, pull: &Pull) -> Result<Location> {
        let target = self.locator.locate(&pull.target, Consistency::Majority).await?;
        if pull.source.peer.is_some() {
            return Ok(target);
        }
        match self.locator.locate(&pull.source.name, Consistency::Majority).await? {
            source if source.part_count == target.part_count => Ok(target),
            source => {
                Err(Error::other_part_count(&source.name, source.part_count, target.part_count))
            }
        }
    }
}

fn for_part(pull: &Pull, part: Part, dry_run: bool) -> Pull {
    Pull { options: MergeOptions { part, dry_run, ..pull.options }, ..pull.clone() }
}

fn join(reports: &[MergeReport]) -> MergeReport {
    MergeReport {
        added_bits: reports.iter().map(|it| it.added_bits).sum(),
        load: load_of_parts(reports.iter().map(|it| it.load)),
        bases: reports.iter().map(|it| it.bases).max().unwrap_or(0),
    }
}

/// None until each part has reported.
fn progress_of_all(parts: &[Option<FollowProgress>]) -> Option<FollowProgress> {
    let parts: Vec<_> = parts.iter().copied().collect::<Option<_>>()?;
    let rate = parts.iter().map(|it| it.rate).sum::<f64>() / parts.len() as f64;
    Some(FollowProgress { as_of: parts.iter().map(|it| it.as_of).min()?, rate })
}
