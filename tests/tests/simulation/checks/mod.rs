//! The promises, checked on a whole history.

mod idleness;
mod keys;
mod names;
mod parts;
mod revocations;

use anyhow::ensure;
use xxhash_rust::xxh3::xxh3_64;

use crate::cluster::Cluster;
use crate::outcome::{FINGERPRINT, Tally};

pub const FALSE_NEGATIVE: &str = "promise 1: a false negative";
pub const STALE_COPY: &str = "a copy broke its bound";
pub const RATE_RUINED: &str = "promise 2: the rate is ruined";
pub const NEW_AGAIN: &str = "promise 4: an acknowledged key was new";
pub const TWO_WINNERS: &str = "promise 4: two racing adds were new";
pub const EXPIRED_IN_USE: &str = "a filter expired within the idle time of an add";
pub const LOST_IN_SWAP: &str = "promise 1: a revoked token was lost";
pub const OLD_RULES: &str = "an answer by rules that had been edited";

/// What the checks found, and how much they had to look at.
#[derive(Default)]
struct Findings {
    violations: Vec<String>,
    tally: Tally,
}

impl Findings {
    fn count(&mut self, what: &str) {
        *self.tally.entry(what.into()).or_default() += 1;
    }

    fn require(&mut self, holds: bool, otherwise: impl FnOnce() -> String) {
        self.violations.extend((!holds).then(otherwise));
    }
}

pub fn run(cluster: &Cluster) -> anyhow::Result<Tally> {
    let history = &mut *cluster.history();
    let names = names::Names::of(history);
    let mut findings = Findings::default();
    for calls in parts::split(&history.key_calls, cluster) {
        keys::check(history, &calls, &names, &mut findings);
    }
    revocations::check(history, &mut findings);
    names.check(&mut findings);
    idleness::check(history, &mut findings);
    let Findings { mut violations, mut tally } = findings;
    violations.dedup_by(|one, other| one.get(..24) == other.get(..24));
    violations.append(&mut history.violations);
    ensure!(violations.is_empty(), "{}", violations.join("\n"));
    ensure!(tally.contains_key(keys::CHECKED), "the history is vacuous");

    tally.insert(FINGERPRINT.into(), xxh3_64(format!("{:?}", history.sightings).as_bytes()));
    tally.append(&mut history.tally);
    Ok(tally)
}
