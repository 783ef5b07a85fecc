//! The recipe for a revocation list: once a token is revoked, no swap of the list loses it.

use std::collections::BTreeMap;

use super::keys::brief;
use super::{Findings, LOST_IN_SWAP};
use crate::filters::REVOKED;
use crate::history::{Answer, History, Reach};

pub(super) fn check(history: &History, findings: &mut Findings) {
    let revoked: BTreeMap<_, _> =
        history.revocations.iter().map(|(token, at)| (token.start, *at)).collect();
    for query in history.key_calls.iter().filter(|it| !it.is_add && it.name == REVOKED) {
        let Some(at) = revoked.get(&query.batch.start).filter(|at| **at < query.span.begin) else {
            continue;
        };
        if query.succeeded() || query.answer == Answer::NotFound {
            findings.count(match query.reach {
                Reach::Copy => "answers of copies for revoked tokens",
                _ => "answers for revoked tokens",
            });
            findings.require(query.flags() == [true], || {
                format!("{LOST_IN_SWAP}: {}, after its revocation at {at:?}", brief(query))
            });
        }
    }
}
