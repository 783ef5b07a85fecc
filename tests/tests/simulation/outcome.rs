//! What seeds counted, and what must hold of all of them together.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::ensure;

use crate::filters::GROWING_RATE;
use crate::seed::Layout;

/// How often each thing happened in one seed.
pub type Tally = BTreeMap<String, u64>;

/// A hash of the history, which shows whether a seed repeats.
pub const FINGERPRINT: &str = "fingerprint";
pub const PROBES: &str = "absent keys probed";
pub const HITS: &str = "false positives";

/// A run that never met one of these has too few seeds.
const EXPECTED: [&str; 58] = [
    "answers of copies",
    "copies that would ask the server",
    "followers of a cleared filter",
    "followers that converged",
    "merges from a peer",
    "pulls that broke",
    "adds just after expiry",
    "adds just before expiry",
    "adds refused for a cap",
    "answers after edits",
    "answers within a time to live",
    "answers within an idle time",
    "edits slept through",
    "races for a template's filter",
    "cloned disks",
    "disks rolled back",
    "full disks",
    "wrong clocks",
    "wrong names",
    "answers after refusals",
    "calls interrupted",
    "calls refused for memory",
    "calls refused for want of a writer",
    "creates refused for their number",
    "merges refused as too full",
    "rates of small filters",
    "unions both ways",
    "writers deposed",
    "adds of acknowledged keys",
    "answers after expiry",
    "answers after forgetting",
    "answers for LOCAL keys",
    "answers through another replica",
    "calls cancelled",
    "calls refused for want of a majority",
    "crashes",
    "damaged disks",
    "exports",
    "failing disks",
    "imports",
    "layers grown",
    "lifecycle calls",
    "merges",
    "one-way partitions",
    "partitions",
    "power cuts",
    "racing creates won",
    "racing first adds",
    "resized 1 to 3",
    "resized 3 to 5",
    "resized 5 to 3",
    "rings of stacks",
    "searches by names",
    "searches by prefix",
    "merges into filters with bases",
    "imports as bases",
    "stalls",
    "wiped disks",
];

/// The same for the seeds on shards. They are few, so this has only what most of them meet.
const EXPECTED_ON_SHARDS: &[&str] = &[
    "adds of acknowledged keys",
    "answers after edits",
    "answers after expiry",
    "answers after forgetting",
    "answers for revoked tokens",
    "answers of copies",
    "answers of copies for revoked tokens",
    "answers within a time to live",
    "answers within an idle time",
    "calls interrupted",
    "calls refused for want of a writer",
    "exports",
    "imports that raced changes",
    "lifecycle calls",
    "lifecycle calls cut short",
    "merges",
    "partitions between shards",
    "races for a template's filter",
    "racing first adds",
    "rates of small filters",
    "revocation lists swapped",
    "searches by names",
    "searches by prefix",
];

const EXPECTED_WITH_A_NEW_SHARD: &[&str] = &[
    "answers at rest",
    "answers for revoked tokens",
    "filters with parts on a new shard",
    "lifecycle calls",
    "revocation lists swapped",
    "shards added",
];

#[derive(Default)]
pub struct Totals {
    seeds: u64,
    sums: Tally,
    worst_rate: f64,
}

impl Totals {
    pub fn add(&mut self, tally: &Tally) {
        self.seeds += 1;
        self.worst_rate = self.worst_rate.max(rate(tally));
        for (what, count) in tally.iter().filter(|(what, _)| *what != FINGERPRINT) {
            *self.sums.entry(what.clone()).or_default() += count;
        }
    }

    pub fn check(&self, layout: Layout) -> anyhow::Result<()> {
        let expected = match layout {
            Layout::Unsharded => &EXPECTED,
            Layout::TwoShards => EXPECTED_ON_SHARDS,
            Layout::SecondShardAdded => EXPECTED_WITH_A_NEW_SHARD,
        };
        for &what in expected {
            let is_met = self.sums.get(what).is_some_and(|&it| it > 0);
            ensure!(is_met, "there were no {what} in {} seeds", self.seeds);
        }
        let rate = rate(&self.sums);
        ensure!(rate <= GROWING_RATE, "promise 2: the mean rate is {rate}");
        Ok(())
    }
}

fn rate(tally: &Tally) -> f64 {
    let count = |what| tally.get(what).copied().unwrap_or(0) as f64;
    count(HITS) / count(PROBES)
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sums.iter().try_for_each(|(what, count)| writeln!(f, "{count:>10} {what}"))?;
        let mean = rate(&self.sums);
        let worst = self.worst_rate;
        writeln!(f, "rate: {GROWING_RATE} asked, {mean:.5} on average, {worst:.5} at worst")?;
        write!(f, "{} seeds passed", self.seeds)
    }
}
