//! Promises 1, 4 and 5, batch by batch, for the keys of one shard.

use std::collections::BTreeMap;
use std::time::Duration;

use super::names::Names;
use super::{FALSE_NEGATIVE, Findings, NEW_AGAIN, STALE_COPY, TWO_WINNERS};
use crate::filters::{FADING, WINDOW, is_exact};
use crate::history::{Answer, History, KeyCall, Reach, UNKNOWN_DISK};
use crate::machine::SKEW;

pub(super) const CHECKED: &str = "answers through another replica";

/// A call, with the uid of its filter if that is certain.
type Placed<'a> = (&'a KeyCall, Option<&'a str>);

pub(super) fn check(
    history: &History,
    calls: &[KeyCall],
    names: &Names<'_>,
    findings: &mut Findings,
) {
    let mut batches = BTreeMap::<_, Vec<Placed<'_>>>::new();
    for call in calls.iter().filter(|it| it.answer != Answer::NotFound) {
        let uid = names.meaning(&call.name, call.span).filter(|_| call.succeeded());
        batches.entry(call.batch.start).or_default().push((call, uid));
    }
    for calls in batches.values() {
        // From here on, a refused add is taken never to have been made.
        let (refused, adds): (Vec<_>, Vec<_>) = (calls.iter().copied())
            .filter(|(call, _)| call.is_add)
            .partition(|(add, _)| add.answer == Answer::Refused);
        for &(call, uid) in calls {
            if uid.is_some() && !call.flags().is_empty() {
                check_kept(history, (call, uid), &adds, findings);
                check_forgotten(history, (call, uid), &adds, findings);
                check_whole(history, call, &adds, findings);
                if adds.is_empty() && !refused.is_empty() && is_exact(&call.name) {
                    findings.count("answers after refusals");
                }
            }
        }
        check_races(history, &adds, findings);
    }
}

fn has_window(history: &History, call: &KeyCall) -> bool {
    call.name.starts_with(FADING)
        || history.specs.get(&call.name).is_some_and(|spec| spec.window.is_some())
}

/// A key that was acknowledged is neither absent nor new.
fn check_kept(
    history: &History,
    (call, uid): Placed<'_>,
    adds: &[Placed<'_>],
    findings: &mut Findings,
) {
    let binds = |add: &KeyCall| {
        let is_visible = match (add.reach, call.reach) {
            (Reach::Local, Reach::Settled) => history.survivors.contains(&add.disk),
            (Reach::Local, _) => add.disk == call.disk && add.disk != UNKNOWN_DISK,
            (_, reach) => reach != Reach::Local,
        };
        let is_young = !has_window(history, call) || call.span.end <= add.stored_at() + WINDOW;
        is_visible && is_young && add.span.precedes(call.span)
    };
    let Some((add, _)) = adds.iter().find(|(add, theirs)| *theirs == uid && binds(add)) else {
        return;
    };
    if call.is_add {
        findings.count("adds of acknowledged keys");
        findings.require(!call.flags().contains(&true), || {
            format!("{NEW_AGAIN} to {}, after {}", brief(call), brief(add))
        });
        return;
    }
    if call.reach == Reach::Copy {
        findings.count("answers of copies");
    } else if add.reach == Reach::Local {
        findings.count("answers for LOCAL keys");
    } else if add.disk != call.disk {
        findings.count(if call.reach == Reach::Majority { CHECKED } else { "answers at rest" });
    }
    findings.require(!call.flags().contains(&false), || {
        let fault = if call.reach == Reach::Copy { STALE_COPY } else { FALSE_NEGATIVE };
        format!("{fault} for {}, after {}", brief(call), brief(add))
    });
}

/// A key whose every add was refused, went to another uid, or has expired, is absent.
fn check_forgotten(
    history: &History,
    (query, uid): Placed<'_>,
    adds: &[Placed<'_>],
    findings: &mut Findings,
) {
    let is_windowed = has_window(history, query);
    let is_gone = |(add, theirs): &Placed<'_>| match theirs {
        _ if query.span.precedes(add.span) => true,
        None => false,
        Some(_) if *theirs != uid => true,
        Some(_) => is_windowed && expiry(history, add, query) < query.span.begin,
    };
    if !query.is_add && is_exact(&query.name) && adds.iter().all(is_gone) {
        findings.count(if is_windowed {
            "answers after expiry"
        } else {
            "answers after forgetting"
        });
        findings.require(!query.flags().contains(&true), || {
            format!("promise 1 or 5: forgotten or refused keys are in {}", brief(query))
        });
    }
}

/// When the keys of `add` must be gone. A server that doubts its clock, after a start or a step,
/// lets nothing expire early, for up to a key's longest life.
fn expiry(history: &History, add: &KeyCall, query: &KeyCall) -> Duration {
    const LIFE: Duration = Duration::from_millis(WINDOW.as_millis() as u64 * 5 / 4);
    // How often a server looks for slots in the future.
    const UPKEEP: Duration = Duration::from_millis(500);
    let steps = history.wrong_clocks.iter().map(|(_, at)| *at + UPKEEP);
    let starts = history.starts.iter().copied();
    let doubts = steps.chain(starts).filter(|at| *at < query.span.end + UPKEEP);
    let mut spells = history.wrong_clocks.chunks(2);
    if spells.any(|spell| spell[0].1 < query.span.end && query.span.begin < spell[1].1) {
        return Duration::MAX;
    }
    doubts.fold(add.span.end, Duration::max) + LIFE + SKEW
}

/// At rest, a batch is there whole or not at all, whatever became of its add, merge or import. Only
/// an add that was not acknowledged at a majority can lose its one disk while repair spreads it.
fn check_whole(history: &History, query: &KeyCall, adds: &[Placed<'_>], findings: &mut Findings) {
    let may_be_torn = |(add, _): &Placed<'_>| {
        let is_safe = add.is_transfer || (add.succeeded() && add.reach == Reach::Majority);
        !is_safe && history.disk_losses.iter().any(|at| *at > add.span.begin)
    };
    if !adds.is_empty() && adds.iter().all(may_be_torn) {
        return;
    }
    if query.reach == Reach::Settled && is_exact(&query.name) && !has_window(history, query) {
        let flags = query.flags();
        findings.require(flags.iter().all(|flag| *flag == flags[0]), || {
            format!("promise 3: only a part of its keys is in {}", brief(query))
        });
    }
}

/// Of racing adds at a majority, at most one is told new, and one is unless some add's fate is unknown.
fn check_races(history: &History, adds: &[Placed<'_>], findings: &mut Findings) {
    let is_decided = |(add, uid): &&Placed<'_>| uid.is_some() && add.reach == Reach::Majority;
    let decided: Vec<_> = adds.iter().filter(is_decided).collect();
    for (index, (one, uid)) in decided.iter().enumerate() {
        for (other, _) in decided[..index].iter().filter(|(_, theirs)| theirs == uid) {
            let span = one.span.end.max(other.span.end) - one.span.begin.min(other.span.begin);
            if !one.span.overlaps(other.span) || (has_window(history, one) && span > WINDOW) {
                continue;
            }
            let are_both_new = one.flags().iter().zip(other.flags()).any(|(a, b)| *a && *b);
            findings.require(!are_both_new, || {
                format!("{TWO_WINNERS}: {} and {}", brief(one), brief(other))
            });
        }
    }
    let [(first, uid @ Some(_)), rest @ ..] = adds else { return };
    if is_exact(&first.name) && adds.iter().all(|(add, it)| it == uid && !add.flags().is_empty()) {
        if rest.iter().any(|(other, _)| other.span.overlaps(first.span)) {
            findings.count("racing first adds");
        }
        let is_new = |key| adds.iter().any(|(add, _)| add.flags()[key]);
        findings.require((0..first.flags().len()).all(is_new), || {
            format!("promise 4: every add was told seen, starting with {}", brief(first))
        });
    }
}

pub(super) fn brief(KeyCall { is_add, name, batch, disk, reach, span, .. }: &KeyCall) -> String {
    let kind = if *is_add { "add" } else { "query" };
    format!(
        "the {reach:?} {kind} of {batch:?} in {name} on n{} at {:?}..{:?}",
        disk.0, span.begin, span.end
    )
}
