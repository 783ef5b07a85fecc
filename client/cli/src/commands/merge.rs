//! `merge`, from one source after another.

use anyhow::Result;
use bloomsmith_client::{Client, MergeFrom, MergeReport, json};
use indicatif::HumanCount;
use serde_json::Value;

use super::follow;
use crate::args::Merge;
use crate::describe;
use crate::output::{report, warn};
use crate::progress::with_spinner;

pub async fn run(client: &Client, args: Merge) -> Result<()> {
    let target = client.filter(&args.target.name);
    if args.follow {
        let sources = args.from.iter().map(|source| Ok((source.as_str(), request(&args, source)?)));
        let sources = sources.collect::<Result<_>>()?;
        return follow::run(&target, sources, args.peer.as_deref(), args.target.json).await;
    }
    // They are printed last, so that a closed pipe cannot end the command between two merges.
    let mut reports = Vec::new();
    for source in &args.from {
        match with_spinner(target.merge(request(&args, source)?)).await {
            Ok(merged) => reports.push(merged),
            Err(error) if args.from.len() == 1 => return Err(error.into()),
            Err(error) => {
                return Err(anyhow::Error::new(error).context(stopped(&args, reports.len())));
            }
        }
    }

    warn_of_rate(&args, &reports);
    if args.dry_run && reports.len() > 1 {
        warn("a dry run judges each source alone: together they give a higher rate");
    }
    let merges = || args.from.iter().zip(&reports);
    let json = match &reports[..] {
        [only] => to_json(&args, only),
        _ => merges()
            .map(|(source, merged)| {
                let mut json = to_json(&args, merged);
                json["source"] = source.as_str().into();
                json
            })
            .collect(),
    };
    let lines: Vec<_> = merges().map(|(source, merged)| to_text(&args, source, merged)).collect();
    report(args.target.json, json, lines.join("\n"))
}

fn request(args: &Merge, source: &str) -> Result<MergeFrom> {
    let mut request = MergeFrom::new(source);
    if let Some(peer) = &args.peer {
        request = args.peer_security.apply(request.peer(peer))?;
    }
    if args.stack {
        request = request.stack();
    }
    if args.dry_run {
        request = request.dry_run();
    }
    if args.force {
        request = request.force();
    }
    Ok(request)
}

/// What became of each source, when the one at `failed` did not merge.
fn stopped(args: &Merge, failed: usize) -> String {
    let Merge { target, from, .. } = args;
    let mut text = match &from[..failed] {
        [] => String::new(),
        done => format!("{} {} into {}, but ", verb(args), done.join(", "), target.name),
    };
    text += &format!("stopped at {}", from[failed]);
    if let untried @ [_, ..] = &from[failed + 1..] {
        text += &format!(", and did not try {}", untried.join(", "));
    }
    text
}

fn warn_of_rate(Merge { target, dry_run, .. }: &Merge, reports: &[MergeReport]) {
    let Some(merged) = reports.iter().rfind(|merged| merged.over_capacity) else { return };
    let bases = merged.base_count as usize;
    if *dry_run {
        warn(format!("{} would be {}", target.name, describe::excess(bases)));
    } else {
        warn(describe::over_capacity(&target.name, merged.estimated_fp_rate, bases));
    }
}

fn to_json(args: &Merge, merged: &MergeReport) -> Value {
    let mut json = json::merge_report(merged);
    json["name"] = args.target.name.as_str().into();
    json["dry_run"] = args.dry_run.into();
    json
}

fn to_text(args: &Merge, source: &str, merged: &MergeReport) -> String {
    format!(
        "{} {source} into {}: {} new bits, {}{}",
        verb(args),
        args.target.name,
        HumanCount(merged.added_bits),
        describe::fullness(merged.estimated_count, merged.estimated_fp_rate),
        describe::with_bases(merged.base_count as usize),
    )
}

fn verb(args: &Merge) -> &'static str {
    if args.dry_run { "would merge" } else { "merged" }
}
