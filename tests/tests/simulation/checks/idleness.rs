//! Filters with an idle time to live: each acknowledged add keeps its filter for that long.

use std::time::Duration;

use super::keys::brief;
use super::{EXPIRED_IN_USE, Findings};
use crate::filters::{IDLE, IDLE_TTL};
use crate::history::{Answer, History, KeyCall, Reach};

/// The longest way of a reply from a server to the client.
const REPLY_TIME: Duration = Duration::from_millis(20);

pub(super) fn check(history: &History, findings: &mut Findings) {
    let calls = history.key_calls.iter().filter(|it| it.name.starts_with(IDLE));
    let (mut adds, queries): (Vec<_>, Vec<_>) = calls.partition(|it| it.is_add);
    adds.retain(|add| add.succeeded());
    adds.sort_by_key(|add| add.span.end);
    for (index, add) in adds.iter().enumerate() {
        let kept_until = kept_until(add, &adds[index + 1..]);
        let is_bound = |query: &&&KeyCall| {
            let is_answered = query.succeeded() || query.answer == Answer::NotFound;
            let is_in_time = add.span.precedes(query.span) && query.span.end < kept_until;
            query.batch == add.batch && query.reach == Reach::Majority && is_answered && is_in_time
        };
        for query in queries.iter().filter(is_bound) {
            findings.count("answers within an idle time");
            findings.require(query.succeeded() && !query.flags().contains(&false), || {
                format!("{EXPIRED_IN_USE}: {}, after {}", brief(query), brief(add))
            });
        }
    }
}

/// Until when the filter that took `add` must live. The `later` adds that come in time prolong that.
fn kept_until(add: &KeyCall, later: &[&KeyCall]) -> Duration {
    let prolong = |until: Duration, next: &&KeyCall| match next.span.end < until {
        true => until.max(next.stored_at() + IDLE_TTL - REPLY_TIME),
        false => until,
    };
    let to_same_name = later.iter().filter(|it| it.name == add.name);
    to_same_name.fold(add.stored_at() + IDLE_TTL - REPLY_TIME, prolong)
}
