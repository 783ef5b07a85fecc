//! `merge --follow`, from all sources at once.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bloomsmith_client::{Filter, FollowStatus, MergeFrom, json};
use futures_util::future::try_join_all;

use super::signals::interruption;
use crate::describe;
use crate::output::{warn, write};

/// A line is printed this often, and whenever the source is lost or regained.
const REPORT_PERIOD: Duration = Duration::from_secs(10);

/// Returns at Ctrl-C or SIGTERM, or when one source fails for good.
pub async fn run(
    target: &Filter,
    sources: Vec<(&str, MergeFrom)>,
    peer: Option<&str>,
    as_json: bool,
) -> Result<()> {
    let interrupted = interruption()?;
    let all = sources.into_iter().map(|(source, from)| async move {
        let shown = peer.map_or(source.into(), |peer| format!("{source} at {peer}"));
        let context = || format!("cannot follow {shown}");
        follow(target, source, &shown, from, as_json).await.with_context(context)
    });
    tokio::select! {
        () = interrupted => Ok(()),
        outcome = try_join_all(all) => outcome.map(drop),
    }
}

async fn follow(
    target: &Filter,
    source: &str,
    shown: &str,
    from: MergeFrom,
    as_json: bool,
) -> Result<Infallible> {
    let mut follower = target.follow(from)?;
    let mut last_report = Instant::now();
    let mut last_state = (false, None);
    loop {
        let status = follower.next().await?;
        let state = (status.lag.is_some(), status.problem.as_ref().map(|it| it.kind()));
        if state == last_state && last_report.elapsed() < REPORT_PERIOD {
            continue;
        }
        (last_state, last_report) = (state, Instant::now());
        if let Some(problem) = &status.problem {
            warn(format!("cannot follow {shown}, and will try again: {problem}"));
        }
        let mut json = json::follow_status(&status);
        json["name"] = target.name().into();
        json["source"] = source.into();
        // One line for each, since there is no end to wait for.
        let line = if as_json { json.to_string() } else { to_text(target.name(), shown, &status) };
        write(format!("{line}\n").as_bytes())?;
    }
}

fn to_text(target: &str, source: &str, status: &FollowStatus) -> String {
    match status.lag.zip(status.estimated_fp_rate) {
        None => format!("{target} has not caught up with {source} yet"),
        Some((lag, rate)) => format!(
            "{target} is {:.2} s behind {source}, at a rate of {}",
            lag.as_secs_f64(),
            describe::rate(rate)
        ),
    }
}
